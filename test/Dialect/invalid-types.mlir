// RUN: fa-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{expected rows x columns, or stages x rows x columns, all positive}}
func.func private @f(!attn.smem<64xbf16>)

// -----

// expected-error @below {{expected rows x columns, or stages x rows x columns, all positive}}
func.func private @f(!attn.smem<0x64x64xbf16>)

// -----

// expected-error @below {{stages, rows and columns must be from 1 to 262144}}
func.func private @f(!attn.smem<64x0xbf16>)

// -----

// expected-error @below {{stages, rows and columns must be from 1 to 262144}}
func.func private @f(!attn.smem<64x999999xbf16>)

// -----

// expected-error @below {{elements must be numbers of 8, 16 or 32 bits, not 'f64'}}
func.func private @f(!attn.smem<64x64xf64>)

// -----

// expected-error @below {{swizzle must be 32, 64 or 128 bytes, not 16}}
func.func private @f(!attn.smem<64x64xbf16, swizzle = 16>)

// -----

// expected-error @below {{a row of 96 bytes is not a multiple of the 128-byte swizzle}}
func.func private @f(!attn.smem<64x48xbf16, swizzle = 128>)

// -----

// expected-error @below {{only one swizzled tile can be a slice, of at least its own 64 rows}}
func.func private @f(!attn.smem<64x64xbf16, swizzle = 128, of 32>)

// -----

// expected-error @below {{a swizzled tile needs a multiple of 8 rows, not 12}}
func.func private @f(!attn.smem<12x64xbf16, swizzle = 128>)

// -----

// expected-error @below {{a TMEM tile has 64 or 128 rows, and a folded one 64, not 32}}
func.func private @f(!attn.tmem<32x64xf32>)

// -----

// expected-error @below {{a TMEM tile has 64 or 128 rows, and a folded one 64, not 128}}
func.func private @f(!attn.tmem<128x64xf32, folded>)

// -----

// expected-error @below {{a row of 6 bytes does not fill whole 32-bit cells}}
func.func private @f(!attn.tmem<128x3xbf16>)

// -----

attn.kernel @k() {
  %r = attn.role "r" warps = 4
  attn.on %r {
    // expected-error @below {{has tile 'tensor<128x4x4xf32, #attn.layout<rows>>', but a tile has one or two static, positive sides}}
    %t = arith.constant dense<0.0> : tensor<128x4x4xf32, #attn.layout<rows>>
  }
}

// -----

attn.kernel @k() {
  %r = attn.role "r" warps = 4
  attn.on %r {
    // expected-error @below {{has tile 'tensor<128x4xi4, #attn.layout<rows>>', but a kernel cannot compute with 'i4'}}
    %t = arith.constant dense<0> : tensor<128x4xi4, #attn.layout<rows>>
  }
}

// -----

attn.kernel @k() {
  %r = attn.role "r" warps = 4
  attn.on %r {
    // expected-error @below {{has tile 'tensor<64x4xf32, #attn.layout<rows>>', but that layout has 128 rows}}
    %t = arith.constant dense<0.0> : tensor<64x4xf32, #attn.layout<rows>>
  }
}

// -----

attn.kernel @k() {
  %r = attn.role "r" warps = 4
  attn.on %r {
    // expected-error @below {{has tile 'tensor<96x8xf32, #attn.layout<fragment>>', but that layout has a multiple of 64 rows}}
    %t = arith.constant dense<0.0> : tensor<96x8xf32, #attn.layout<fragment>>
  }
}

// -----

attn.kernel @k() {
  %r = attn.role "r" warps = 4
  attn.on %r {
    // expected-error @below {{has tile 'tensor<64x12xf32, #attn.layout<fragment>>', but that layout has a multiple of 8 columns}}
    %t = arith.constant dense<0.0> : tensor<64x12xf32, #attn.layout<fragment>>
  }
}

// -----

attn.kernel @k() {
  %r = attn.role "r" warps = 4
  attn.on %r {
    // expected-error @below {{has tile 'tensor<128x1024xf32, #attn.layout<rows>>', but a thread can hold at most 512 elements of it}}
    %t = arith.constant dense<0.0> : tensor<128x1024xf32, #attn.layout<rows>>
  }
}

// -----

attn.kernel @k() {
  %r = attn.role "r" warps = 4
  attn.on %r {
    // expected-error @below {{has 'tensor<4xf32>', but tensors in a kernel need an #attn.layout}}
    %t = arith.constant dense<0.0> : tensor<4xf32>
  }
}

// -----

attn.kernel @k() {
  %r = attn.role "r" warps = 4
  %t = arith.constant dense<0.0> : tensor<128xf32, #attn.layout<rows>>
  // expected-error @below {{uses a register tile outside attn.on}}
  %u = arith.addf %t, %t : tensor<128xf32, #attn.layout<rows>>
}

// -----

attn.kernel @k() {
  // expected-note @below {{"r" is declared here}}
  %r = attn.role "r" warps = 1
  attn.on %r {
    // expected-error @below {{uses a register tile, which takes 4 warps, in a role of 1}}
    %t = attn.tile.iota 0 : tensor<128xi32, #attn.layout<rows>>
  }
}
