// A tile whose width is no power of two is stored to TMEM in one layout and
// loaded in another, through a slice, in the second of two stages.
//
// RUN: %execute %s
//
// PY: cases = [("rows", "lane_fragment", 128), ("lane_fragment", "rows", 128), ("fragment", "fragment", 64)]
// PY: for store, load, rows in cases:
// PY:   for name, dtype in {"f32": np.float32, "bf16": bf16}.items():
// PY:     replace = {"<rows>": f"<{store}>", "<lane_fragment>": f"<{load}>", "128x": f"{rows}x", "f32": name}
// PY:     for kernel in kernels("sm_100a", replace=replace):
// PY:       x, out = random(rows, 112, dtype=dtype), blank(rows, 88, dtype=dtype)
// PY:       kernel(x, out)
// PY:       check(out, x[:, 16:104])

#stored = #attn.layout<rows>
#loaded = #attn.layout<lane_fragment>
!matrix = memref<128x112xf32>
!stages = !attn.tmem<2 x 128x112xf32>
!stage = !attn.tmem<128x112xf32>
!tile = tensor<128x112xf32, #stored>
!positions = tensor<128x112xi32, #stored>
!row = tensor<128xi32, #stored>
!loaded = tensor<128x88xf32, #loaded>
!loaded_row = tensor<128xi32, #loaded>

attn.kernel @tensor_memory(%in: !matrix, %out: memref<128x88xf32>) {
  %stages = attn.tmem.tile "stages" : !stages
  %group = attn.role "group" warps = 4
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c16 = arith.constant 16 : index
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
    %first = attn.stage %stages[%c0 : index] : !stages
    %second = attn.stage %stages[%c1 : index] : !stages
    attn.tmem.store %x, %second : !tile, !stage
    %zeros = arith.constant dense<0.0> : !tile
    attn.tmem.store %zeros, %first : !tile, !stage
    attn.tmem.wait
    attn.sync

    %part = attn.slice %second[%c0, %c16] : !stage to !attn.tmem<128x88xf32>
    %again = attn.tmem.load %part : !attn.tmem<128x88xf32> -> !loaded
    %own_row = attn.tile.iota 0 : !loaded_row
    attn.tile.scatter %again, %out[%own_row, %c0 : !loaded_row, index] : !loaded, memref<128x88xf32>
  }
}

func.func @main(%in: !matrix, %out: memref<128x88xf32>) {
  %c1 = arith.constant 1 : index
  attn.launch @tensor_memory(%in, %out) grid(%c1)
      : !matrix, memref<128x88xf32>
  return
}
