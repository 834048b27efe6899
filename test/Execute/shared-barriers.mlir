// Several roles on each side of one pipeline: TMA and a warpgroup fill each
// slot together, and two consumers read it. Each consumer hands its result on
// through a ring of its own.
//
// RUN: %execute %s
//
// PY: for kernel in kernels():
// PY:   x, out = integers(5, 128), blank(2, 5, 128)
// PY:   kernel(x, out)
// PY:   made = np.arange(5)[:, None] * np.arange(128)
// PY:   check(out, [x + made, x - made])

!ring = !attn.smem<2 x 1x128xf32>
!row = !attn.smem<1x128xf32>
!values = tensor<128xf32, #attn.layout<rows>>
!integers = tensor<128xi32, #attn.layout<rows>>

attn.kernel @shared_barriers(%x: memref<?x128xf32>, %out: memref<2x?x128xf32>) {
  %loaded = attn.smem.region "loaded" : !ring
  %made = attn.smem.region "made" : !ring
  %results = attn.smem.region "results" : !attn.smem<4 x 1x128xf32>
  %inputs = attn.pipeline "inputs" stages = 2
  %outputs = attn.pipeline "outputs" stages = 2 rings = 2
  %make = attn.role "make" warps = 4
  %combine = attn.role "combine" warps = 4 instances = 2
  %load = attn.role "load" warps = 1
  %store = attn.role "store" warps = 1
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %steps = memref.dim %x, %c0 : memref<?x128xf32>
  scf.for %step = %c0 to %steps step %c1 {
    attn.on %load {
      %slot = attn.acquire %inputs
      %row = attn.stage %loaded[%slot] : !ring
      attn.tma.load %x[%step, %c0] box [1, 128] into %row signal %slot : memref<?x128xf32>, !row
      attn.commit %slot
    }
    attn.on %make {
      %slot = attn.acquire %inputs
      %row = attn.stage %made[%slot] : !ring
      %number = arith.index_cast %step : index to i32
      %numbers = attn.tile.broadcast %number : i32 to !integers
      %lanes = attn.tile.iota 0 : !integers
      %products = arith.muli %numbers, %lanes : !integers
      %values = arith.sitofp %products : !integers to !values
      attn.tile.store %values, %row : !values, !row
      attn.commit %slot
    }
    attn.on %combine {
      %instance = attn.instance
      %slot = attn.wait %inputs
      %a_row = attn.stage %loaded[%slot] : !ring
      %b_row = attn.stage %made[%slot] : !ring
      %a = attn.tile.load %a_row : !row -> !values
      %b = attn.tile.load %b_row : !row -> !values
      attn.release %slot
      %adds = arith.cmpi eq, %instance, %c0 : index
      %sum = arith.addf %a, %b : !values
      %difference = arith.subf %a, %b : !values
      %result = arith.select %adds, %sum, %difference : !values
      %own = attn.acquire %outputs[%instance]
      %row = attn.stage %results[%own] : !attn.smem<4 x 1x128xf32>
      attn.tile.store %result, %row : !values, !row
      attn.proxy_fence
      attn.commit %own
    }
    attn.on %store {
      %first = attn.wait %outputs[%c0]
      %second = attn.wait %outputs[%c1]
      %sum = attn.stage %results[%first] : !attn.smem<4 x 1x128xf32>
      %difference = attn.stage %results[%second] : !attn.smem<4 x 1x128xf32>
      attn.tma.store %out[%c0, %step, %c0] box [1, 1, 128] from %sum : memref<2x?x128xf32>, !row
      attn.tma.store %out[%c1, %step, %c0] box [1, 1, 128] from %difference
          : memref<2x?x128xf32>, !row
      attn.tma.wait
      attn.release %first
      attn.release %second
    }
  }
}

func.func @main(%x: memref<?x128xf32>, %out: memref<2x?x128xf32>) {
  %c1 = arith.constant 1 : index
  attn.launch @shared_barriers(%x, %out) grid(%c1)
      : memref<?x128xf32>, memref<2x?x128xf32>
  return
}
