// A mask takes any i32 as a bound.
//
// RUN: %execute %s
//
// PY: edges = [-2**31, -2**31 + 1, -33, -1, 0, 1, 31, 32, 33, 64, 2**31 - 1]
// PY: pairs = [(begin, end) for begin in edges for end in edges]
// PY: bounds = np.array(pairs + pairs[:128 - len(pairs)], np.int32)
// PY: for layout in ("rows", "fragment"):
// PY:   for kernel in kernels(replace={"<rows>": f"<{layout}>"}):
// PY:     out = blank(128, 64)
// PY:     kernel(bounds, out)
// PY:     kept = (np.arange(64) >= bounds[:, :1]) & (np.arange(64) < bounds[:, 1:])
// PY:     check(out, np.where(kept, 1, -np.inf))

#layout = #attn.layout<rows>
!tile = tensor<128x64xf32, #layout>
!row = tensor<128xi32, #layout>

attn.kernel @mask_extremes(%bounds: memref<128x2xi32>, %out: memref<128x64xf32>) {
  %group = attn.role "group" warps = 4
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  attn.on %group {
    %row = attn.tile.iota 0 : !row
    %begin = attn.tile.map %row : !row to !row {
    ^bb0(%i: i32):
      %r = arith.index_cast %i : i32 to index
      %bound = memref.load %bounds[%r, %c0] : memref<128x2xi32>
      attn.yield %bound : i32
    }
    %end = attn.tile.map %row : !row to !row {
    ^bb0(%i: i32):
      %r = arith.index_cast %i : i32 to index
      %bound = memref.load %bounds[%r, %c1] : memref<128x2xi32>
      attn.yield %bound : i32
    }
    %ones = arith.constant dense<1.0> : !tile
    %masked = attn.tile.mask %ones from %begin below %end : !tile
    attn.tile.scatter %masked, %out[%row, %c0 : !row, index] : !tile, memref<128x64xf32>
  }
}

func.func @main(%bounds: memref<128x2xi32>, %out: memref<128x64xf32>) {
  %c1 = arith.constant 1 : index
  attn.launch @mask_extremes(%bounds, %out) grid(%c1)
      : memref<128x2xi32>, memref<128x64xf32>
  return
}
