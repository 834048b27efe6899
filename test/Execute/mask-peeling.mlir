// A causal row maximum over tiles of keys. One range is split at a clamped
// bound, so that only the second loop masks, and the first tile is peeled off
// whichever run it belongs to. The loader keeps one plain loop.
//
// RUN: %execute %s
//
// PY: for kernel in kernels():
// PY:   for keys, diagonal in [(1, -200), (32, 5), (150, 40), (150, 500)]:
// PY:     x, out = integers(128, 160), blank(128)
// PY:     kernel(x, out, keys, diagonal)
// PY:     row, column = np.ogrid[:128, :160]
// PY:     visible = (column <= row + diagonal) & (column < keys)
// PY:     check(out, np.where(visible, x, -np.inf).max(axis=1))

!ring = !attn.smem<2 x 128x32xf32, swizzle = 128>
!tile = !attn.smem<128x32xf32, swizzle = 128>
!scores = tensor<128x32xf32, #attn.layout<rows>>
!maxima = tensor<128xf32, #attn.layout<rows>>
!bounds = tensor<128xi32, #attn.layout<rows>>

attn.kernel @mask_peeling(%x: memref<128x?xf32>,
                          %out: memref<128xf32>,
                          %keys: index,
                          %diagonal: index) {
  %ring = attn.smem.region "ring" : !ring
  %tiles = attn.pipeline "tiles" stages = 2
  %reduce = attn.role "reduce" warps = 4
  %load = attn.role "load" warps = 1
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  %count = arith.ceildivsi %keys, %c32 : index
  %steps = arith.maxsi %count, %c1 : index
  %past = arith.addi %diagonal, %c1 : index
  %seen_by_all = arith.minsi %past, %keys : index
  %whole = arith.divsi %seen_by_all, %c32 : index
  %at_least = arith.maxsi %whole, %c1 : index
  %split = arith.minsi %at_least, %steps : index
  attn.on %load {
    scf.for %step = %c0 to %steps step %c1 {
      %key = arith.muli %step, %c32 : index
      %slot = attn.acquire %tiles
      %tile = attn.stage %ring[%slot] : !ring
      attn.tma.load %x[%c0, %key] box [128, 32] into %tile signal %slot : memref<128x?xf32>, !tile
      attn.commit %slot
    }
  }
  attn.on %reduce {
    %row = attn.tile.iota 0 : !bounds
    %past32 = arith.index_cast %past : index to i32
    %keys32 = arith.index_cast %keys : index to i32
    %pasts = attn.tile.broadcast %past32 : i32 to !bounds
    %all = attn.tile.broadcast %keys32 : i32 to !bounds
    %causal = arith.addi %row, %pasts : !bounds
    %ends = arith.minsi %causal, %all : !bounds

    %first_slot = attn.wait %tiles
    %first_tile = attn.stage %ring[%first_slot] : !ring
    %first = attn.tile.load %first_tile : !tile -> !scores
    attn.release %first_slot
    %first_masked = attn.tile.mask %first below %ends : !scores
    %start = attn.tile.reduce max %first_masked : !scores to !maxima
    %middle = scf.for %step = %c1 to %split step %c1 iter_args(%old = %start) -> !maxima {
      %slot = attn.wait %tiles
      %tile = attn.stage %ring[%slot] : !ring
      %scores = attn.tile.load %tile : !tile -> !scores
      attn.release %slot
      %new = attn.tile.reduce max %scores, %old : !scores to !maxima
      scf.yield %new : !maxima
    }
    %last = scf.for %step = %split to %steps step %c1 iter_args(%old = %middle) -> !maxima {
      %slot = attn.wait %tiles
      %tile = attn.stage %ring[%slot] : !ring
      %scores = attn.tile.load %tile : !tile -> !scores
      attn.release %slot
      %key = arith.muli %step, %c32 : index
      %key32 = arith.index_cast %key : index to i32
      %firsts = attn.tile.broadcast %key32 : i32 to !bounds
      %left = arith.subi %ends, %firsts : !bounds
      %masked = attn.tile.mask %scores below %left : !scores
      %new = attn.tile.reduce max %masked, %old : !scores to !maxima
      scf.yield %new : !maxima
    }
    attn.tile.scatter %last, %out[%row : !bounds] : !maxima, memref<128xf32>
  }
}

func.func @main(%x: memref<128x?xf32>, %out: memref<128xf32>, %keys: index, %diagonal: index) {
  %c1 = arith.constant 1 : index
  attn.launch @mask_peeling(%x, %out, %keys, %diagonal) grid(%c1)
      : memref<128x?xf32>, memref<128xf32>, index, index
  return
}
