// C = A * transpose(B) on SM100, with one persistent CTA on each SM. Two
// pipelines join three roles: operands go from TMA to the tensor cores, and
// products go from tensor memory to a warpgroup that stores them. There are two
// accumulators, so the next tile is multiplied while the last one is stored.
//
//   fa-run examples/gemm_sm100.mlir a=ones b=ones --expect c=256

!matrix = memref<?x?xbf16>
!ring = !attn.smem<6 x 128x64xbf16, swizzle = 128>
!operand = !attn.smem<128x64xbf16, swizzle = 128>
!output = !attn.smem<128x128xbf16, swizzle = 128>
!accumulators = !attn.tmem<2 x 128x128xf32>
!accumulator = !attn.tmem<128x128xf32>
!sums = tensor<128x128xf32, #attn.layout<lane_fragment>>
!rounded = tensor<128x128xbf16, #attn.layout<lane_fragment>>

attn.kernel @gemm(%A: !matrix, %B: !matrix, %C: !matrix, %tiles: index,
                  %across: index) target = sm_100a {
  %a = attn.smem.region "a" : !ring
  %b = attn.smem.region "b" : !ring
  %c = attn.smem.region "c" : !output
  %sums = attn.tmem.tile "sums" : !accumulators
  %operands = attn.pipeline "operands" stages = 6
  %products = attn.pipeline "products" stages = 2
  %store = attn.role "store" warps = 4
  %load = attn.role "load" warps = 1
  %multiply = attn.role "multiply" warps = 1

  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %c128 = arith.constant 128 : index
  %depth = memref.dim %A, %c1 : !matrix
  %first = attn.cluster_id x
  %step = attn.cluster_count x

  // Every role runs this loop, each at its own pace.
  scf.for %tile = %first to %tiles step %step {
    %y = arith.divui %tile, %across : index
    %x = arith.remui %tile, %across : index
    %row = arith.muli %y, %c128 : index
    %column = arith.muli %x, %c128 : index

    attn.on %load {
      scf.for %k = %c0 to %depth step %c64 {
        %slot = attn.acquire %operands
        %a_tile = attn.stage %a[%slot] : !ring
        %b_tile = attn.stage %b[%slot] : !ring
        attn.tma.load %A[%row, %k] box [128, 64] into %a_tile signal %slot
            : !matrix, !operand
        attn.tma.load %B[%column, %k] box [128, 64] into %b_tile signal %slot
            : !matrix, !operand
        attn.commit %slot
      }
    }

    attn.on %multiply {
      %product = attn.acquire %products
      %sum = attn.stage %sums[%product] : !accumulators
      scf.for %k = %c0 to %depth step %c64 {
        %slot = attn.wait %operands
        %a_tile = attn.stage %a[%slot] : !ring
        %b_tile = attn.stage %b[%slot] : !ring
        %started = arith.cmpi ne, %k, %c0 : index
        attn.mma %sum, %a_tile, transposed %b_tile accumulate %started
            : !accumulator, !operand, !operand
        attn.release %slot by mma
      }
      attn.commit %product by mma
    }

    attn.on %store {
      %product = attn.wait %products
      %sum = attn.stage %sums[%product] : !accumulators
      %values = attn.tmem.load %sum : !accumulator -> !sums
      attn.release %product
      %rounded = arith.truncf %values : !sums to !rounded
      // The last tile's store may still be reading %c.
      attn.tma.wait
      attn.sync
      attn.tile.store %rounded, %c : !rounded, !output
      attn.proxy_fence
      attn.sync
      attn.tma.store %C[%row, %column] box [128, 128] from %c : !matrix, !output
    }
  }
}

func.func @matmul(%a: !matrix {attn.name = "a"}, %b: !matrix {attn.name = "b"},
                  %c: !matrix {attn.name = "c"}) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c128 = arith.constant 128 : index
  %m = memref.dim %c, %c0 : !matrix
  %n = memref.dim %c, %c1 : !matrix
  %k = memref.dim %a, %c1 : !matrix
  %some = arith.cmpi sgt, %k, %c0 : index
  cf.assert %some, "a needs at least one column"
  %down = arith.ceildivsi %m, %c128 : index
  %across = arith.ceildivsi %n, %c128 : index
  %tiles = arith.muli %down, %across : index
  %sms = attn.sm_count
  %ctas = arith.minsi %tiles, %sms : index
  attn.launch @gemm(%a, %b, %c, %tiles, %across) grid(%ctas)
      : !matrix, !matrix, !matrix, index, index
  return
}
