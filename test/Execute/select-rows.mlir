// A condition for each row picks between two tiles, whose elements may share a
// register.
//
// RUN: %execute %s
//
// PY: for target, layout in [("sm_90a", "fragment"), ("sm_100a", "rows"), ("sm_100a", "lane_fragment")]:
// PY:   for kernel in kernels(target, replace={"<fragment>": f"<{layout}>"}):
// PY:     a, b, out = integers(128, 32, dtype=bf16), integers(128, 32, dtype=bf16), blank(128, 32, dtype=bf16)
// PY:     kernel(a, b, out)
// PY:     check(out, np.where(np.arange(128)[:, None] % 3 == 0, a, b))

#layout = #attn.layout<fragment>
!matrix = memref<128x32xbf16>
!tile = tensor<128x32xbf16, #layout>
!row = tensor<128xi32, #layout>
!column = tensor<1x32xi32, #layout>
!flags = tensor<128xi1, #layout>
!mask = tensor<128x32xi1, #layout>

attn.kernel @pick(%A: !matrix, %B: !matrix, %out: !matrix) {
  %group = attn.role "group" warps = 4
  attn.on %group {
    %row = attn.tile.iota 0 : !row
    %column = attn.tile.iota 1 : !column
    %a = attn.tile.map %row, %column : !row, !column to !tile {
    ^bb0(%i: i32, %j: i32):
      %r = arith.index_cast %i : i32 to index
      %c = arith.index_cast %j : i32 to index
      %element = memref.load %A[%r, %c] : !matrix
      attn.yield %element : bf16
    }
    %b = attn.tile.map %row, %column : !row, !column to !tile {
    ^bb0(%i: i32, %j: i32):
      %r = arith.index_cast %i : i32 to index
      %c = arith.index_cast %j : i32 to index
      %element = memref.load %B[%r, %c] : !matrix
      attn.yield %element : bf16
    }
    %zero = arith.constant dense<0> : !row
    %three = arith.constant dense<3> : !row
    %left = arith.remui %row, %three : !row
    %flags = arith.cmpi eq, %left, %zero : !row
    %mask = attn.tile.broadcast %flags : !flags to !mask
    %picked = arith.select %mask, %a, %b : !mask, !tile
    %c0 = arith.constant 0 : index
    attn.tile.scatter %picked, %out[%row, %c0 : !row, index] : !tile, !matrix
  }
}

func.func @main(%A: !matrix, %B: !matrix, %out: !matrix) {
  %c1 = arith.constant 1 : index
  attn.launch @pick(%A, %B, %out) grid(%c1) : !matrix, !matrix, !matrix
  return
}
