// Register tiles go to shared memory and back, for each layout and element
// size. That covers stmatrix and ldmatrix. TMA gives an independent view of
// what was stored. The scatter skips odd rows, rows out of bounds and columns
// past the end.
//
// RUN: %execute %s
//
// PY: types = {"bf16": bf16, "f32": np.float32, "f8E4M3FN": e4m3}
// PY: for layout, swizzle in [("fragment", 32), ("rows", 64), ("lane_fragment", 64)]:
// PY:   for name, dtype in types.items():
// PY:     replace = {"<fragment>": f"<{layout}>", "bf16": name, "swizzle = 32": f"swizzle = {swizzle}"}
// PY:     for kernel in kernels("sm_90a", replace=replace):
// PY:       x, stored = random(128, 64, dtype=dtype), blank(128, 64, dtype=dtype)
// PY:       scattered = blank(101, 64, dtype=dtype)
// PY:       kernel(x, stored, scattered[:100], 16)
// PY:       check(stored, x)
// PY:       expected = blank(101, 64)
// PY:       expected[:100:2, 16:] = x[:100:2, :48]
// PY:       check(scattered, expected)

#layout = #attn.layout<fragment>
!matrix = memref<?x64xbf16>
!smem = !attn.smem<128x64xbf16, swizzle = 32>
!tile = tensor<128x64xbf16, #layout>
!positions = tensor<128x64xi32, #layout>
!row = tensor<128xi32, #layout>

attn.kernel @tile_memory(%in: !matrix, %stored: !matrix, %scattered: !matrix, %first: index) {
  %tile = attn.smem.region "tile" : !smem
  %group = attn.role "group" warps = 4
  %c0 = arith.constant 0 : index
  attn.on %group {
    %row = attn.tile.iota 0 : !row
    %column = attn.tile.iota 1 : !positions
    %x = attn.tile.map %row, %column : !row, !positions to !tile {
    ^bb0(%i: i32, %j: i32):
      %r = arith.index_cast %i : i32 to index
      %c = arith.index_cast %j : i32 to index
      %element = memref.load %in[%r, %c] : !matrix
      attn.yield %element : bf16
    }
    attn.tile.store %x, %tile : !tile, !smem
    attn.proxy_fence
    attn.sync
    attn.tma.store %stored[%c0, %c0] box [128, 64] from %tile : !matrix, !smem

    %again = attn.tile.load %tile : !smem -> !tile
    %one = arith.constant dense<1> : !row
    %parity = arith.andi %row, %one : !row
    %even = arith.cmpi ne, %parity, %one : !row
    attn.tile.scatter %again, %scattered[%row, %first : !row, index]
        if %even : tensor<128xi1, #layout> : !tile, !matrix
  }
}

func.func @main(%in: !matrix, %stored: !matrix, %scattered: !matrix, %first: index) {
  %c1 = arith.constant 1 : index
  attn.launch @tile_memory(%in, %stored, %scattered, %first) grid(%c1)
      : !matrix, !matrix, !matrix, index
  return
}
