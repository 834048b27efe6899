// bf16 values are compared as they are and after widening. LLVM's own
// instruction for that is one that ptxas refuses.
//
// RUN: %execute --assemble %s
//
// PY: for kernel in kernels():
// PY:   x, out = random(2, 32, dtype=bf16), blank(2, 32, dtype=np.int32)
// PY:   x[0, 0] = np.nan
// PY:   kernel(x, out)
// PY:   wide = x.astype(float)
// PY:   check(out, [~(wide[0] >= wide[1]), wide[0] > 0])

attn.kernel @compare_bf16(%x: memref<2x32xbf16>, %out: memref<2x32xi32>) {
  %warp = attn.role "warp" warps = 1
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  attn.on %warp {
    %thread = attn.thread_id
    %a = memref.load %x[%c0, %thread] : memref<2x32xbf16>
    %b = memref.load %x[%c1, %thread] : memref<2x32xbf16>
    %less = arith.cmpf ult, %a, %b : bf16
    %wide = arith.extf %a : bf16 to f32
    %zero = arith.constant 0.0 : f32
    %positive = arith.cmpf ogt, %wide, %zero : f32
    %first = arith.extui %less : i1 to i32
    %second = arith.extui %positive : i1 to i32
    memref.store %first, %out[%c0, %thread] : memref<2x32xi32>
    memref.store %second, %out[%c1, %thread] : memref<2x32xi32>
  }
}

func.func @main(%x: memref<2x32xbf16>, %out: memref<2x32xi32>) {
  %c1 = arith.constant 1 : index
  attn.launch @compare_bf16(%x, %out) grid(%c1)
      : memref<2x32xbf16>, memref<2x32xi32>
  return
}
