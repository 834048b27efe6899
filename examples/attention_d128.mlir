// Causal attention with 32 query heads and 8 key heads of size 128. The batch,
// the lengths and the scale are run-time values.
//
//   fa-compile examples/attention_d128.mlir --target sm_100a --emit kernel
//   fa-run examples/attention_d128.mlir --size 100

// [batch, tokens, heads, head size]
!queries = memref<?x?x32x128xbf16>
!keys = memref<?x?x8x128xbf16>

func.func @attention(%q: !queries {attn.name = "q"},
                     %k: !keys {attn.name = "k"},
                     %v: !keys {attn.name = "v"},
                     %out: !queries {attn.name = "out"},
                     %scale: f32 {attn.name = "scale"}) {
  attn.attention ins(%q, %k, %v : !queries, !keys, !keys) outs(%out : !queries)
      scale(%scale) attributes {causal}
  return
}
