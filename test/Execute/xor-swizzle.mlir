// Where a general swizzle puts each vector, seen through a plain view. The
// first is a Gray code, which is not its own inverse. The fetch starts outside
// the array.
//
// RUN: %execute %s
//
// PY: for bits, base, shift in [(3, 0, 1), (3, 0, 3), (2, 1, 2)]:
// PY:   for kernel in kernels(replace={"(3, 0, 1)": str((bits, base, shift))}):
// PY:     x, raw = random(2, 62, 12), blank(64, 16)
// PY:     kernel(x, raw)
// PY:     number = np.arange(256)
// PY:     place = number ^ (number >> shift & (2**bits - 1) << base)
// PY:     check(raw.reshape(256, 4)[place], np.pad(x[1], [(1, 1), (0, 4)]).reshape(256, 4))

!tile = !attn.smem<64x16xf32, xor = (3, 0, 1)>
!plain = !attn.smem<64x16xf32>
!staged = !attn.staged<64x16xf32>

attn.kernel @xor_swizzle(%x: memref<?x?x?xf32>, %raw: memref<64x16xf32>) {
  %tile = attn.smem.region "tile" : !tile
  %group = attn.role "group" warps = 4
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %before = arith.constant -1 : index
  attn.on %group {
    %staged = attn.fetch %x[%c1, %before, %c0] : memref<?x?x?xf32> -> !staged
    attn.deposit %staged, %tile : !staged, !tile
    attn.proxy_fence
    attn.sync
    %plain = attn.view %tile : !tile to !plain
    attn.tma.store %raw[%c0, %c0] box [64, 16] from %plain : memref<64x16xf32>, !plain
  }
}

func.func @main(%x: memref<?x?x?xf32>, %raw: memref<64x16xf32>) {
  %c1 = arith.constant 1 : index
  attn.launch @xor_swizzle(%x, %raw) grid(%c1)
      : memref<?x?x?xf32>, memref<64x16xf32>
  return
}
