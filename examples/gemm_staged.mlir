// C = A * transpose(B) with operands that threads move, for any target. While
// mma.sync works through one block of K, a k-tile at a time, the next block is
// on its way into staging registers. It then goes to the other stage of shared
// memory, so each block needs one barrier. Two warpgroups share B.
//
//   fa-run examples/gemm_staged.mlir a=ones b=ones --expect c=256

!matrix = memref<?x?xbf16>
!a_stages = !attn.smem<4 x 128x64xbf16, xor = (3, 0, 3)>
!a_tile = !attn.smem<128x64xbf16, xor = (3, 0, 3)>
!b_stages = !attn.smem<2 x 128x64xbf16, swizzle = 128>
!b_tile = !attn.smem<128x64xbf16, swizzle = 128>
!b_half = !attn.smem<64x64xbf16, swizzle = 128, of 128>
!c_halves = !attn.smem<2 x 128x128xbf16, swizzle = 128>
!c_half = !attn.smem<128x128xbf16, swizzle = 128>
!a_staged = !attn.staged<128x64xbf16>
!b_staged = !attn.staged<64x64xbf16>
!left = tensor<128x16xbf16, #attn.layout<fragment>>
!right = !attn.fragments<16x128xbf16>
!sums = tensor<128x128xf32, #attn.layout<fragment>>
!rounded = tensor<128x128xbf16, #attn.layout<fragment>>

attn.kernel @gemm(%A: !matrix, %B: !matrix, %C: !matrix) {
  %a = attn.smem.region "a" : !a_stages
  %b = attn.smem.region "b" : !b_stages
  %c = attn.smem.region "c" overlays(%a : !a_stages) : !c_halves
  %both = attn.named_barrier "both" warps = 8
  %multiply = attn.role "multiply" warps = 4 instances = 2

  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c16 = arith.constant 16 : index
  %c32 = arith.constant 32 : index
  %c48 = arith.constant 48 : index
  %c64 = arith.constant 64 : index
  %c128 = arith.constant 128 : index
  %c256 = arith.constant 256 : index
  %x = attn.cluster_id x
  %y = attn.cluster_id y
  %top = arith.muli %x, %c256 : index
  %column = arith.muli %y, %c128 : index
  %depth = memref.dim %A, %c1 : !matrix
  %blocks = arith.ceildivui %depth, %c64 : index

  attn.on %multiply {
    %half = attn.instance
    %a_first = arith.muli %half, %c128 : index
    %b_first = arith.muli %half, %c64 : index
    %own_stages = arith.muli %half, %c2 : index
    %row = arith.addi %top, %a_first : index
    %b_row = arith.addi %column, %b_first : index
    %a_start = attn.fetch %A[%row, %c0] : !matrix -> !a_staged
    %b_start = attn.fetch %B[%b_row, %c0] : !matrix -> !b_staged
    %zeros = arith.constant dense<0.0> : !sums

    %product:3 = scf.for %block = %c0 to %blocks step %c1
        iter_args(%sums = %zeros, %a_staged = %a_start, %b_staged = %b_start)
        -> (!sums, !a_staged, !b_staged) {
      %stage = arith.remui %block, %c2 : index
      %a_stage = arith.addi %own_stages, %stage : index
      %a_tile = attn.stage %a[%a_stage : index] : !a_stages
      %b_tile = attn.stage %b[%stage : index] : !b_stages
      %b_half = attn.slice %b_tile[%b_first, %c0] : !b_tile to !b_half
      attn.deposit %a_staged, %a_tile : !a_staged, !a_tile
      attn.deposit %b_staged, %b_half : !b_staged, !b_half
      attn.named_barrier.sync %both

      // After the last block, these are out of bounds and read nothing.
      %next = arith.addi %block, %c1 : index
      %k = arith.muli %next, %c64 : index
      %a_next = attn.fetch %A[%row, %k] : !matrix -> !a_staged
      %b_next = attn.fetch %B[%b_row, %k] : !matrix -> !b_staged

      %left0 = attn.ldmatrix %a_tile[%c0] : !a_tile -> !left
      %right0 = attn.ldmatrix transposed %b_tile[%c0] : !b_tile -> !right
      %sums1 = attn.mma_sync %left0, %right0 plus %sums : !left, !right, !sums
      %left1 = attn.ldmatrix %a_tile[%c16] : !a_tile -> !left
      %right1 = attn.ldmatrix transposed %b_tile[%c16] : !b_tile -> !right
      %sums2 = attn.mma_sync %left1, %right1 plus %sums1 : !left, !right, !sums
      %left2 = attn.ldmatrix %a_tile[%c32] : !a_tile -> !left
      %right2 = attn.ldmatrix transposed %b_tile[%c32] : !b_tile -> !right
      %sums3 = attn.mma_sync %left2, %right2 plus %sums2 : !left, !right, !sums
      %left3 = attn.ldmatrix %a_tile[%c48] : !a_tile -> !left
      %right3 = attn.ldmatrix transposed %b_tile[%c48] : !b_tile -> !right
      %sums4 = attn.mma_sync %left3, %right3 plus %sums3 : !left, !right, !sums
      scf.yield %sums4, %a_next, %b_next : !sums, !a_staged, !b_staged
    }

    // The result replaces this warpgroup's stages of A.
    attn.sync
    %c_half = attn.stage %c[%half : index] : !c_halves
    %rounded = arith.truncf %product#0 : !sums to !rounded
    attn.tile.store %rounded, %c_half : !rounded, !c_half
    attn.proxy_fence
    attn.sync
    attn.tma.store %C[%row, %column] box [128, 128] from %c_half
        : !matrix, !c_half
  }
}

func.func @matmul(%a: !matrix {attn.name = "a"}, %b: !matrix {attn.name = "b"},
                  %c: !matrix {attn.name = "c"}) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c128 = arith.constant 128 : index
  %c256 = arith.constant 256 : index
  %m = memref.dim %c, %c0 : !matrix
  %n = memref.dim %c, %c1 : !matrix
  %down = arith.ceildivsi %m, %c256 : index
  %across = arith.ceildivsi %n, %c128 : index
  attn.launch @gemm(%a, %b, %c) grid(%down, %across) : !matrix, !matrix, !matrix
  return
}
