// RUN: fa-opt %s --attn-lower-to-runtime="target=sm_90a schedule=only=1 cubin=false" \
// RUN:   | FileCheck %s --implicit-check-not="must be a view"

// Scales with unknown strides are copied, and then those of V are no longer a
// view of those of K. The launch must not demand that they are.

!q = memref<?x?x2x64xbf16>
!cache = memref<?x?x1x64xf8E4M3FN>
!scales = memref<?x?x1x2xf8E8M0FNU, strided<[?, ?, ?, ?], offset: ?>>

// CHECK-COUNT-2: memref.copy
// CHECK: llvm.call @attnRun
func.func @latent(%q: !q, %cache: !cache, %scales: !scales, %out: !q, %scale: f32) {
  attn.attention ins(%q, %cache, %cache : !q, !cache, !cache) outs(%out : !q) scale(%scale)
      k_scales(%scales : !scales) v_scales(%scales : !scales) attributes {value_in_key}
  return
}
