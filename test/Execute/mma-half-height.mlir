// Two products of 64 rows share the same TMEM columns, in alternate groups of
// 16 lanes.
//
// RUN: %execute %s
//
// PY: for kernel in kernels("sm_100a"):
// PY:   a, b, out = integers(128, 64), integers(40, 64), blank(2, 64, 40)
// PY:   kernel(a.astype(bf16), b.astype(bf16), out)
// PY:   check(out.reshape(128, 40), a @ b.T)

!matrix = memref<?x64xbf16>
!a = !attn.smem<128x64xbf16, swizzle = 128>
!half = !attn.smem<64x64xbf16, swizzle = 128, of 128>
!b = !attn.smem<40x64xbf16, swizzle = 128>
!both = !attn.tmem<2 x 64x40xf32>
!d = !attn.tmem<64x40xf32>
!product = tensor<64x40xf32, #attn.layout<fragment>>
!row = tensor<64xi32, #attn.layout<fragment>>

attn.kernel @mma_half_height(%A: !matrix, %B: !matrix, %out: memref<2x64x40xf32>) {
  %a = attn.smem.region "a" : !a
  %b = attn.smem.region "b" : !b
  %both = attn.tmem.tile "both" : !both
  %landed = attn.barrier "landed" arrivals = 4
  %done = attn.barrier "done" arrivals = 1
  %group = attn.role "group" warps = 4
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c64 = arith.constant 64 : index
  attn.on %group {
    attn.tma.load %A[%c0, %c0] box [128, 64] into %a signal barrier %landed : !matrix, !a
    attn.tma.load %B[%c0, %c0] box [40, 64] into %b signal barrier %landed : !matrix, !b
    attn.barrier.arrive %landed
    attn.barrier.wait %landed parity %c0
    scf.for %i = %c0 to %c2 step %c1 {
      %first = arith.muli %i, %c64 : index
      %half = attn.slice %a[%first, %c0] : !a to !half
      %d = attn.stage %both[%i : index] : !both
      attn.mma %d, %half, transposed %b : !d, !half, !b
    }
    attn.barrier.arrive %done by mma
    attn.barrier.wait %done parity %c0
    scf.for %i = %c0 to %c2 step %c1 {
      %d = attn.stage %both[%i : index] : !both
      %product = attn.tmem.load %d : !d -> !product
      %row = attn.tile.iota 0 : !row
      attn.tile.scatter %product, %out[%i, %row, %c0 : index, !row, index]
          : !product, memref<2x64x40xf32>
    }
  }
}

func.func @main(%A: !matrix, %B: !matrix, %out: memref<2x64x40xf32>) {
  %c1 = arith.constant 1 : index
  attn.launch @mma_half_height(%A, %B, %out) grid(%c1)
      : !matrix, !matrix, memref<2x64x40xf32>
  return
}
