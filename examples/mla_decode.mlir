// One decoding step of multi-head latent attention. All 128 heads share a paged
// cache whose rows have 576 columns, and the first 512 of them are the values.
//
//   fa-compile examples/mla_decode.mlir --target sm_100a --emit kernel
//   fa-run examples/mla_decode.mlir --size 2 lengths=[70,128] pages=[[0,1],[1,0]]

// [batch, tokens, heads, head size]
!queries = memref<?x1x128x576xbf16>
!outputs = memref<?x1x128x512xbf16>
// [pages, page size, heads, head size]
!cache = memref<?x64x1x576xbf16>
!values = memref<?x64x1x512xbf16, strided<[36864, 576, 576, 1]>>

func.func @mla_decode(%q: !queries {attn.name = "q"},
                      %cache: !cache {attn.name = "cache"},
                      %lengths: memref<?xi32> {attn.name = "lengths"},
                      %pages: memref<?x?xi32> {attn.name = "pages"},
                      %out: !outputs {attn.name = "out"},
                      %scale: f32 {attn.name = "scale"}) {
  %c0 = arith.constant 0 : index
  %count = memref.dim %cache, %c0 : !cache
  %v = memref.subview %cache[0, 0, 0, 0] [%count, 64, 1, 512] [1, 1, 1, 1]
      : !cache to !values
  attn.attention ins(%q, %cache, %v : !queries, !cache, !values)
      outs(%out : !outputs) scale(%scale)
      seqlens_k(%lengths : memref<?xi32>) page_table(%pages : memref<?x?xi32>)
      attributes {value_in_key}
  return
}
