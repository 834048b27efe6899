// Inputs whose types do not suit TMA are copied first. test/python runs the kernels.
//
// RUN: fa-opt %s --attn-expand=target=sm_100a --attn-check-protocol \
// RUN:   | FileCheck %s --implicit-check-not=_repack_q
// RUN: fa-opt %s --attn-expand=target=sm_90a --attn-check-protocol \
// RUN:   | FileCheck %s --implicit-check-not=_repack_q

// CHECK-LABEL: attn.kernel @f_repack_k(
// CHECK:       attn.fetch {{.*}} unaligned
// CHECK:       attn.deposit
// CHECK:       attn.tma.store
// CHECK-LABEL: attn.kernel @f_repack_v(
// CHECK-LABEL: func.func @f(
// CHECK:       attn.workspace{{.*}} : memref<?x?x2x32xf8E4M3FN>
// CHECK:       attn.launch @f_repack_k
// CHECK:       attn.launch @f_repack_v
// CHECK:       attn.launch @f_prefill
!q = memref<?x?x2x24xbf16>
!k = memref<?x?x2x24xf8E4M3FN>
!v = memref<?x?x2x24xf8E4M3FN, strided<[?, ?, ?, ?]>>
func.func @f(%q: !q, %k: !k, %v: !v, %out: !q, %scale: f32) {
  attn.attention ins(%q, %k, %v : !q, !k, !v) outs(%out : !q) scale(%scale)
  return
}
