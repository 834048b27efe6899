// Causal attention with heads of size 512, and each row's log-sum-exp. So wide
// a head takes two CTAs.
//
//   fa-compile examples/attention_d512.mlir --target sm_100a --emit kernel
//   fa-run examples/attention_d512.mlir --size 100

// [batch, tokens, heads, head size]
!queries = memref<?x?x8x512xbf16>
!keys = memref<?x?x2x512xbf16>
// [batch, heads, tokens]
!sums = memref<?x8x?xf32>

func.func @attention(%q: !queries {attn.name = "q"},
                     %k: !keys {attn.name = "k"},
                     %v: !keys {attn.name = "v"},
                     %out: !queries {attn.name = "out"},
                     %lse: !sums {attn.name = "lse"},
                     %scale: f32 {attn.name = "scale"}) {
  attn.attention ins(%q, %k, %v : !queries, !keys, !keys)
      outs(%out, %lse : !queries, !sums) scale(%scale) attributes {causal}
  return
}
