// A parallel loop that lanes share, a while loop, and a variable, in code that
// every role runs.
//
// RUN: %execute %s
//
// PY: for kernel in kernels():
// PY:   for count in (0, 1, 77):
// PY:     x, out = integers(count, dtype=np.int32) * 9, blank(32, 4, dtype=np.int32)
// PY:     kernel(x, out)
// PY:     seen = [5, *x[1::2]]
// PY:     check(out, [[sum(seen), min(seen), max(seen), count.bit_length()]] * 32)

attn.kernel @control_flow(%x: memref<?xi32>, %out: memref<32x4xi32>) {
  %warp = attn.role "warp" warps = 1
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %five = arith.constant 5 : i32
  %count = memref.dim %x, %c0 : memref<?xi32>
  %found:3 = scf.parallel (%i) = (%c1) to (%count) step (%c2)
      init (%five, %five, %five) -> (i32, i32, i32) {
    %element = memref.load %x[%i] : memref<?xi32>
    scf.reduce(%element, %element, %element : i32, i32, i32) {
    ^bb0(%a: i32, %b: i32):
      %sum = arith.addi %a, %b : i32
      scf.reduce.return %sum : i32
    }, {
    ^bb0(%a: i32, %b: i32):
      %least = arith.minsi %a, %b : i32
      scf.reduce.return %least : i32
    }, {
    ^bb0(%a: i32, %b: i32):
      %most = arith.maxsi %a, %b : i32
      scf.reduce.return %most : i32
    }
  }
  %halvings = memref.alloca() : memref<index>
  memref.store %c0, %halvings[] : memref<index>
  %none = scf.while (%left = %count) : (index) -> index {
    %more = arith.cmpi ne, %left, %c0 : index
    scf.condition(%more) %left : index
  } do {
  ^bb0(%left: index):
    %before = memref.load %halvings[] : memref<index>
    %after = arith.addi %before, %c1 : index
    memref.store %after, %halvings[] : memref<index>
    %half = arith.divui %left, %c2 : index
    scf.yield %half : index
  }
  attn.on %warp {
    %thread = attn.thread_id
    %bits = memref.load %halvings[] : memref<index>
    %bits32 = arith.index_cast %bits : index to i32
    memref.store %found#0, %out[%thread, %c0] : memref<32x4xi32>
    memref.store %found#1, %out[%thread, %c1] : memref<32x4xi32>
    memref.store %found#2, %out[%thread, %c2] : memref<32x4xi32>
    memref.store %bits32, %out[%thread, %c3] : memref<32x4xi32>
  }
}

func.func @main(%x: memref<?xi32>, %out: memref<32x4xi32>) {
  %c1 = arith.constant 1 : index
  attn.launch @control_flow(%x, %out) grid(%c1)
      : memref<?xi32>, memref<32x4xi32>
  return
}
