// One shared tile for each operand, double-buffered by the staging registers:
// the next block is fetched, and the second k-tile read, before the first is
// multiplied. Each swizzle and transposition is tried.
//
// RUN: %execute %s
//
// PY: def test(replace, lay_out=lambda x: x, dtype=bf16, k=72):
// PY:   for kernel in kernels("sm_90a", replace=replace):
// PY:     a, b, out = integers(60, k), integers(50, k), blank(64, 64)
// PY:     kernel(lay_out(a.astype(dtype)), lay_out(b.astype(dtype)), out, k)
// PY:     check(out, np.pad(a @ b.T, [(0, 4), (0, 14)]))
// PY:     return kernel
// PY: gray = ", xor = (3, 0, 1)"
// PY: for swizzle in (gray, "", ", swizzle = 32", ", swizzle = 64", ", xor = (2, 1, 4)"):
// PY:   test({gray: swizzle})
// PY:   turned = {"64x32x": "32x64x", "[%c0, %k]": "[%k, %c0]", "[%c0, %next]": "[%next, %c0]"}
// PY:   turned |= {"ldmatrix %a": "ldmatrix transposed %a", "transposed %b": "%b", gray: swizzle}
// PY:   test(turned, lambda x: np.pad(x, [(0, 64 - len(x)), (0, 0)]).T.copy())
// PY: if kernel := test({"bf16": "f16"}, dtype=np.float16):
// PY:   with raises(ValueError, match="rows of 'arg0' must start and end on multiples of 16 bytes"):
// PY:     kernel(np.zeros((2, 9), np.float16), np.zeros((2, 8), np.float16), blank(64, 64), 8)
// PY: anywhere = {"] : !matrix": "] unaligned : !matrix", "?x?xbf16": "?x?xbf16, strided<[?, ?]>"}
// PY: test(anywhere, lambda x: x.T.copy().T, k=37)

!matrix = memref<?x?xbf16>
!tile = !attn.smem<64x32xbf16, xor = (3, 0, 1)>
!staged = !attn.staged<64x32xbf16>
!left = tensor<64x16xbf16, #attn.layout<fragment>>
!right = !attn.fragments<16x64xbf16>
!sums = tensor<64x64xf32, #attn.layout<fragment>>
!row = tensor<64xi32, #attn.layout<fragment>>

attn.kernel @staged_buffers(%A: !matrix, %B: !matrix, %out: memref<64x64xf32>, %depth: index) {
  %a = attn.smem.region "a" : !tile
  %b = attn.smem.region "b" : !tile
  %group = attn.role "group" warps = 4
  %c0 = arith.constant 0 : index
  %c16 = arith.constant 16 : index
  %c32 = arith.constant 32 : index
  attn.on %group {
    %zeros = arith.constant dense<0.0> : !sums
    %k = arith.constant 0 : index
    %a_first = attn.fetch %A[%c0, %k] : !matrix -> !staged
    %b_first = attn.fetch %B[%c0, %k] : !matrix -> !staged
    attn.deposit %a_first, %a : !staged, !tile
    attn.deposit %b_first, %b : !staged, !tile
    attn.sync
    %product = scf.for %block = %c0 to %depth step %c32 iter_args(%sums = %zeros) -> !sums {
      %next = arith.addi %block, %c32 : index
      %a_next = attn.fetch %A[%c0, %next] : !matrix -> !staged
      %b_next = attn.fetch %B[%c0, %next] : !matrix -> !staged
      %left0 = attn.ldmatrix %a[%c0] : !tile -> !left
      %right0 = attn.ldmatrix transposed %b[%c0] : !tile -> !right
      %left1 = attn.ldmatrix %a[%c16] : !tile -> !left
      %right1 = attn.ldmatrix transposed %b[%c16] : !tile -> !right
      %partial = attn.mma_sync %left0, %right0 plus %sums : !left, !right, !sums
      attn.sync
      attn.deposit %a_next, %a : !staged, !tile
      attn.deposit %b_next, %b : !staged, !tile
      %whole = attn.mma_sync %left1, %right1 plus %partial : !left, !right, !sums
      attn.sync
      scf.yield %whole : !sums
    }
    %row = attn.tile.iota 0 : !row
    attn.tile.scatter %product, %out[%row, %c0 : !row, index] : !sums, memref<64x64xf32>
  }
}

func.func @main(%A: !matrix, %B: !matrix, %out: memref<64x64xf32>, %depth: index) {
  %c1 = arith.constant 1 : index
  attn.launch @staged_buffers(%A, %B, %out, %depth) grid(%c1)
      : !matrix, !matrix, memref<64x64xf32>, index
  return
}
