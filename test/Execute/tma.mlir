// TMA with each swizzle. A box may span dimensions and edges, and be clipped.
// The tile is also read by threads, so that a load and a store cannot hide each
// other's mistakes.
//
// RUN: %execute %s
//
// PY: for swizzle in ("", ", swizzle = 32", ", swizzle = 64", ", swizzle = 128"):
// PY:   for kernel in kernels(replace={", swizzle = 128": swizzle}):
// PY:     for start, n in [(0, 32), (7, 5), (39, 1), (9, 0)]:
// PY:       x = random(3, 40, 120, dtype=np.float16)
// PY:       seen, copy = blank(128, 128, dtype=x.dtype), blank(3, 40, 120, dtype=x.dtype)
// PY:       kernel(x, seen, copy, start, n)
// PY:       box, expected = np.zeros((4, 32, 128)), blank(3, 40, 120)
// PY:       box[:2, :n, :120] = expected[1:, start:start + n] = x[1:, start:start + n]
// PY:       check(seen, box.reshape(128, 128))
// PY:       check(copy, expected)
// PY: # A clipping map has no dimension for a side of 1, so the kernel checks that index itself.
// PY: for batch in (-1, 2, 3):
// PY:   one = {"[4, 32, 128]": "[1, 128, 128]", "%batch = arith.constant 1": f"%batch = arith.constant {batch}"}
// PY:   for kernel in kernels("sm_90a", replace=one):
// PY:     for start, n in [(3, 30), (30, 999), (-1, 9), (40, 9), (3, -1)]:
// PY:       x = random(3, 40, 120, dtype=np.float16)
// PY:       seen, copy = blank(128, 128, dtype=x.dtype), blank(3, 40, 120, dtype=x.dtype)
// PY:       kernel(x, seen, copy, start, n)
// PY:       rows = x[2, start:start + n] if batch == 2 and min(start, n) > 0 else x[0, :0]
// PY:       check(seen, np.pad(rows, [(0, 128 - len(rows)), (0, 8)]))
// PY:       check(copy[~np.isnan(copy)], rows.ravel())

!array = memref<?x?x120xf16>
!tile = !attn.smem<128x128xf16, swizzle = 128>
!values = tensor<128x128xf16, #attn.layout<fragment>>
!row = tensor<128xi32, #attn.layout<fragment>>

attn.kernel @tma(%x: !array, %seen: memref<128x128xf16>, %copy: !array, %start: index, %n: index) {
  %tile = attn.smem.region "tile" : !tile
  %landed = attn.barrier "landed" arrivals = 4
  %copier = attn.role "copier" warps = 4
  %c0 = arith.constant 0 : index
  %batch = arith.constant 1 : index
  attn.on %copier {
    attn.tma.prefetch %x[%batch, %start, %c0] box [4, 32, 128] clip 1 to %n : !array
    attn.tma.load %x[%batch, %start, %c0] box [4, 32, 128] clip 1 to %n into %tile
        signal barrier %landed evict first : !array, !tile
    attn.barrier.arrive %landed
    attn.barrier.wait %landed parity %c0
    %values = attn.tile.load %tile : !tile -> !values
    %row = attn.tile.iota 0 : !row
    attn.tile.scatter %values, %seen[%row, %c0 : !row, index] : !values, memref<128x128xf16>
    attn.tma.store %copy[%batch, %start, %c0] box [4, 32, 128] clip 1 to %n from %tile
        : !array, !tile
  }
}

func.func @main(%x: !array, %seen: memref<128x128xf16>, %copy: !array, %start: index, %n: index) {
  %c1 = arith.constant 1 : index
  attn.launch @tma(%x, %seen, %copy, %start, %n) grid(%c1)
      : !array, memref<128x128xf16>, !array, index, index
  return
}
