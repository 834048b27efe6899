// A pair at M = 128, with K split over the substages of a pipeline. Each CTA
// gets 64 rows, whose right half lies in lanes 64 to 127.
//
// RUN: %execute %s
//
// PY: for kernel in kernels("sm_100a"):
// PY:   a, b, out = integers(128, 128), integers(128, 128), blank(2, 128, 64)
// PY:   kernel(a.astype(bf16), b.astype(bf16), out)
// PY:   check(out, (a @ b.T).reshape(2, 64, 2, 64).swapaxes(1, 2).reshape(2, 128, 64))

!matrix = memref<128x128xbf16>
!tile = !attn.smem<64x128xbf16, swizzle = 128>
!chunk = !attn.smem<64x64xbf16, swizzle = 128>
!d = !attn.tmem<64x128xf32, folded>
!product = tensor<128x64xf32, #attn.layout<rows>>
!row = tensor<128xi32, #attn.layout<rows>>

attn.kernel @mma_pair_folded(%A: !matrix,
                             %B: !matrix,
                             %out: memref<2x128x64xf32>) cluster = 2 pair {
  %a = attn.smem.region "a" : !tile
  %b = attn.smem.region "b" : !tile
  %d = attn.tmem.tile "d" : !d
  %chunks = attn.pipeline "chunks" stages = 1 substages = 2 one_way scope = pair
  %done = attn.pipeline "done" stages = 1 one_way scope = pair
  %store = attn.role "store" warps = 4
  %load = attn.role "load" warps = 1
  %multiply = attn.role "multiply" warps = 1 leader
  %c0 = arith.constant 0 : index
  %c64 = arith.constant 64 : index
  %c128 = arith.constant 128 : index
  scf.for %k = %c0 to %c128 step %c64 {
    %a_chunk = attn.slice %a[%c0, %k] : !tile to !chunk
    %b_chunk = attn.slice %b[%c0, %k] : !tile to !chunk
    attn.on %load {
      %rank = attn.cta_rank
      %first = arith.muli %rank, %c64 : index
      %slot = attn.acquire %chunks
      attn.tma.load %A[%first, %k] box [64, 64] into %a_chunk signal %slot : !matrix, !chunk
      attn.tma.load %B[%first, %k] box [64, 64] into %b_chunk signal %slot : !matrix, !chunk
      attn.commit %slot
    }
    attn.on %multiply {
      %slot = attn.wait %chunks
      %started = arith.cmpi ne, %k, %c0 : index
      attn.mma %d, %a_chunk, transposed %b_chunk accumulate %started : !d, !chunk, !chunk
    }
  }
  attn.on %multiply {
    %slot = attn.acquire %done
    attn.commit %slot by mma
  }
  attn.on %store {
    %slot = attn.wait %done
    %lanes = attn.view %d : !d to !attn.tmem<128x64xf32>
    %product = attn.tmem.load %lanes : !attn.tmem<128x64xf32> -> !product
    %rank = attn.cta_rank
    %row = attn.tile.iota 0 : !row
    attn.tile.scatter %product, %out[%rank, %row, %c0 : index, !row, index]
        : !product, memref<2x128x64xf32>
  }
}

func.func @main(%A: !matrix, %B: !matrix, %out: memref<2x128x64xf32>) {
  %c1 = arith.constant 1 : index
  attn.launch @mma_pair_folded(%A, %B, %out) grid(%c1)
      : !matrix, !matrix, memref<2x128x64xf32>
  return
}
