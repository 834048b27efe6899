// Reductions, broadcasts, slices, masks and votes in each layout, at a width
// that is no power of two. The mask's bounds run past both ends of the row.
//
// RUN: %execute %s
//
// PY: for layout in ("fragment", "rows", "lane_fragment"):
// PY:   for kernel in kernels(replace={"<fragment>": f"<{layout}>"}):
// PY:     x, tiles, rows = integers(128, 72), blank(5, 128, 72), blank(3, 128)
// PY:     x[:, 0] = np.arange(128) - 64
// PY:     x[70, 33] = 1000
// PY:     kernel(x, tiles, rows)
// PY:     row, column = np.ogrid[:128, :72]
// PY:     check(rows[0], np.maximum(x.max(axis=1), 5))
// PY:     check(rows[1], x.sum(axis=1))
// PY:     band = 16 if layout == "fragment" else 32
// PY:     check(rows[2], row[:, 0] // band % 4 == 70 // band % 4)
// PY:     check(tiles[0], x - rows[0][:, None])
// PY:     check(tiles[1], np.roll(x, -24, axis=1))
// PY:     check(tiles[2], np.where((column >= row - 45) & (column < row - 5), x, -np.inf))
// PY:     check(tiles[3], np.where(column >= row - 45, x, -np.inf))
// PY:     check(tiles[4, :, :24], x.reshape(128, 3, 24).sum(axis=1))

#layout = #attn.layout<fragment>
!matrix = memref<128x72xf32>
!tiles = memref<5x128x72xf32>
!rows = memref<3x128xf32>
!tile = tensor<128x72xf32, #layout>
!third = tensor<128x24xf32, #layout>
!positions = tensor<128x72xi32, #layout>
!per_row = tensor<128xf32, #layout>
!row = tensor<128xi32, #layout>

attn.kernel @tile_ops(%in: !matrix, %tiles: !tiles, %rows: !rows) {
  %group = attn.role "group" warps = 4
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  attn.on %group {
    %row = attn.tile.iota 0 : !row
    %column = attn.tile.iota 1 : !positions
    %x = attn.tile.map %row, %column : !row, !positions to !tile {
    ^bb0(%i: i32, %j: i32):
      %r = arith.index_cast %i : i32 to index
      %c = arith.index_cast %j : i32 to index
      %element = memref.load %in[%r, %c] : !matrix
      attn.yield %element : f32
    }

    %five = arith.constant dense<5.0> : !per_row
    %max = attn.tile.reduce max %x, %five : !tile to !per_row
    attn.tile.scatter %max, %rows[%c0, %row : index, !row] : !per_row, !rows
    %partial = attn.tile.reduce add %x : !tile to !third
    attn.tile.scatter %partial, %tiles[%c4, %row, %c0 : index, !row, index] : !third, !tiles
    %sum = attn.tile.reduce add %partial : !third to !per_row
    attn.tile.scatter %sum, %rows[%c1, %row : index, !row] : !per_row, !rows

    %limit = arith.constant dense<500.0> : !tile
    %large = arith.cmpf ogt, %x, %limit : !tile
    %any = attn.tile.any %large : tensor<128x72xi1, #layout>
    %vote = arith.uitofp %any : i1 to f32
    %votes = attn.tile.broadcast %vote : f32 to !per_row
    attn.tile.scatter %votes, %rows[%c2, %row : index, !row] : !per_row, !rows

    %maxes = attn.tile.broadcast %max : !per_row to !tile
    %shifted = arith.subf %x, %maxes : !tile
    attn.tile.scatter %shifted, %tiles[%c0, %row, %c0 : index, !row, index] : !tile, !tiles

    %left = attn.tile.slice %x[0] : !tile to !third
    %right = attn.tile.slice %x[24] : !tile to tensor<128x48xf32, #layout>
    %rolled = attn.tile.concat %right, %left : tensor<128x48xf32, #layout>, !third to !tile
    attn.tile.scatter %rolled, %tiles[%c1, %row, %c0 : index, !row, index] : !tile, !tiles

    %far = arith.constant dense<45> : !row
    %near = arith.constant dense<5> : !row
    %begin = arith.subi %row, %far : !row
    %end = arith.subi %row, %near : !row
    %band = attn.tile.mask %x from %begin below %end : !tile
    attn.tile.scatter %band, %tiles[%c2, %row, %c0 : index, !row, index] : !tile, !tiles
    %upper = attn.tile.mask %x from %begin : !tile
    attn.tile.scatter %upper, %tiles[%c3, %row, %c0 : index, !row, index] : !tile, !tiles
  }
}

func.func @main(%in: !matrix, %tiles: !tiles, %rows: !rows) {
  %c1 = arith.constant 1 : index
  attn.launch @tile_ops(%in, %tiles, %rows) grid(%c1)
      : !matrix, !tiles, !rows
  return
}
