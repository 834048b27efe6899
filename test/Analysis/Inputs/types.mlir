!matrix = memref<?x64xbf16>
!tile = !attn.smem<128x64xbf16, swizzle = 128>
!half = !attn.smem<64x64xbf16, swizzle = 128, of 128>
!ring = !attn.smem<2 x 128x64xbf16, swizzle = 128>
!stats = !attn.smem<1x128xf32>
!s = !attn.tmem<128x128xf32>
!p = !attn.tmem<128x128xbf16>
!p_part = !attn.tmem<128x64xbf16>
!o = !attn.tmem<128x64xf32>
#rows = #attn.layout<rows>
!values = tensor<128x64xbf16, #rows>
!per_row = tensor<128xf32, #rows>
!s_values = tensor<128x128xf32, #rows>
!p_values = tensor<128x128xbf16, #rows>
!o_values = tensor<128x64xf32, #rows>
!product = tensor<128x128xf32, #attn.layout<fragment>>
