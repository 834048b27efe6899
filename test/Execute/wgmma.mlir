// SM90 products: each swizzle, transposition and element type, with A in shared
// memory or in registers, and a second product added to the first while that is
// in flight.
//
// RUN: %execute %s
//
// PY: def test(replace, product, a_type=bf16, b_type=bf16):
// PY:   for kernel in kernels("sm_90a", replace=replace):
// PY:     a, b, out = integers(128, 128), integers(128, 128), blank(128, 128)
// PY:     kernel(a.astype(a_type), b.astype(b_type), out)
// PY:     check(out, product(a, b))
// PY: def elements(a, b):
// PY:   return {"!a_element = bf16": f"!a_element = {a}", "!b_element = bf16": f"!b_element = {b}"}
// PY: for swizzle in (32, 64, 128):
// PY:   width = {"swizzle = 128": f"swizzle = {swizzle}"}
// PY:   test(width, lambda a, b: 2 * a @ b.T)
// PY:   test(width | {"%a, transposed %b": "transposed %a, %b"}, lambda a, b: a.T @ b + a @ b.T)
// PY: test({"%held, transposed %b": "%held, %b"}, lambda a, b: a @ b.T + a @ b)
// PY: test(elements("f16", "f16"), lambda a, b: 2 * a @ b.T, np.float16, np.float16)
// PY: test(elements("f8E5M2", "f8E4M3FN"), lambda a, b: 2 * a @ b.T, e5m2, e4m3)

!a_element = bf16
!b_element = bf16
!a_matrix = memref<128x128x!a_element>
!b_matrix = memref<128x128x!b_element>
!a = !attn.smem<128x128x!a_element, swizzle = 128>
!b = !attn.smem<128x128x!b_element, swizzle = 128>
!held = tensor<128x128x!a_element, #attn.layout<fragment>>
!product = tensor<128x128xf32, #attn.layout<fragment>>
!future = !attn.future<!product>
!row = tensor<128xi32, #attn.layout<fragment>>

attn.kernel @wgmma(%A: !a_matrix, %B: !b_matrix, %out: memref<128x128xf32>) {
  %a = attn.smem.region "a" : !a
  %b = attn.smem.region "b" : !b
  %landed = attn.barrier "landed" arrivals = 4
  %group = attn.role "group" warps = 4
  %c0 = arith.constant 0 : index
  attn.on %group {
    attn.tma.load %A[%c0, %c0] box [128, 128] into %a signal barrier %landed : !a_matrix, !a
    attn.tma.load %B[%c0, %c0] box [128, 128] into %b signal barrier %landed : !b_matrix, !b
    attn.barrier.arrive %landed
    attn.barrier.wait %landed parity %c0
    %held = attn.tile.load %a : !a -> !held
    %first = attn.wgmma %a, transposed %b : !a, !b -> !future
    %second = attn.wgmma %held, transposed %b plus %first : !held, !b, !future -> !future
    %product = attn.wgmma.wait %second : !future
    %row = attn.tile.iota 0 : !row
    attn.tile.scatter %product, %out[%row, %c0 : !row, index] : !product, memref<128x128xf32>
  }
}

func.func @main(%A: !a_matrix, %B: !b_matrix, %out: memref<128x128xf32>) {
  %c1 = arith.constant 1 : index
  attn.launch @wgmma(%A, %B, %out) grid(%c1)
      : !a_matrix, !b_matrix, memref<128x128xf32>
  return
}
