// RUN: fa-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{xor takes (bits, base, shift), each at most 8, and only base may be 0}}
func.func private @f(!attn.smem<64x32xbf16, xor = (3, 0)>)

// -----

// expected-error @below {{xor takes (bits, base, shift), each at most 8, and only base may be 0}}
func.func private @f(!attn.smem<64x32xbf16, xor = (3, 0, 0)>)

// -----

// expected-error @below {{this xor permutes blocks of 128 bytes, which do not make up the tile's 192}}
func.func private @f(!attn.smem<3x32xbf16, xor = (3, 0, 1)>)

// -----

// expected-error @below {{expected rows x columns}}
func.func private @f(!attn.staged<64xbf16>)

// -----

// expected-error @below {{a fetched tile has rows of 16 to 2048 bytes, a power of two, and a multiple of 2048 in all, not 64 rows of 48}}
func.func private @f(!attn.staged<64x24xbf16>)

// -----

// expected-error @below {{a fetched tile has rows of 16 to 2048 bytes, a power of two, and a multiple of 2048 in all, not 8 rows of 64}}
func.func private @f(!attn.staged<8x32xbf16>)

// -----

// expected-error @below {{each thread would need 512 registers, but has at most 256}}
func.func private @f(!attn.staged<1024x128xbf16>)

// -----

// expected-error @below {{fragments are f16 or bf16, with sides that are multiples of 16}}
func.func private @f(!attn.fragments<8x32xbf16>)

// -----

// expected-error @below {{each thread would need 512 registers, but has at most 256}}
func.func private @f(!attn.fragments<64x512xbf16>)

// -----

attn.kernel @k(%m: memref<?x?xbf16>) {
  // expected-note @below {{"r" is declared here}}
  %r = attn.role "r" warps = 1
  %c0 = arith.constant 0 : index
  attn.on %r {
    // expected-error @below {{uses a register tile, which takes 4 warps, in a role of 1}}
    %x = attn.fetch %m[%c0, %c0] : memref<?x?xbf16> -> !attn.staged<64x32xbf16>
  }
}

// -----

attn.kernel @k(%m: memref<?x?xbf16>) {
  %r = attn.role "r" warps = 4
  %c0 = arith.constant 0 : index
  attn.on %r {
    // expected-error @below {{needs an index for each of the memref's 2 dimensions, and at least two, but got 1}}
    %x = attn.fetch %m[%c0] : memref<?x?xbf16> -> !attn.staged<64x32xbf16>
  }
}

// -----

attn.kernel @k(%m: memref<?x?xf16>) {
  %r = attn.role "r" warps = 4
  %c0 = arith.constant 0 : index
  attn.on %r {
    // expected-error @below {{cannot convert between 'f16' and 'bf16'}}
    %x = attn.fetch %m[%c0, %c0] : memref<?x?xf16> -> !attn.staged<64x32xbf16>
  }
}

// -----

attn.kernel @k(%m: memref<?x?xbf16>) {
  %r = attn.role "r" warps = 4
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  attn.on %r {
    // expected-error @below {{needs a first column that is a multiple of 16 bytes (8 elements), unless it is `unaligned`}}
    %x = attn.fetch %m[%c0, %c4] : memref<?x?xbf16> -> !attn.staged<64x32xbf16>
  }
}

// -----

attn.kernel @k(%m: memref<?x33xbf16>) {
  %r = attn.role "r" warps = 4
  %c0 = arith.constant 0 : index
  attn.on %r {
    // expected-error @below {{has a stride of 33, but each must be a multiple of 16 bytes and not negative}}
    %x = attn.fetch %m[%c0, %c0] : memref<?x33xbf16> -> !attn.staged<64x32xbf16>
  }
}

// -----

attn.kernel @k(%m: memref<?x?xbf16>) {
  %s = attn.smem.region "s" : !attn.smem<32x64xbf16>
  %r = attn.role "r" warps = 4
  %c0 = arith.constant 0 : index
  attn.on %r {
    %x = attn.fetch %m[%c0, %c0] : memref<?x?xbf16> -> !attn.staged<64x32xbf16>
    // expected-error @below {{needs the shape and element type of '!attn.staged<64x32xbf16>', but got '!attn.smem<32x64xbf16>'}}
    attn.deposit %x, %s : !attn.staged<64x32xbf16>, !attn.smem<32x64xbf16>
  }
}

// -----

attn.kernel @k() {
  %s = attn.smem.region "s" : !attn.smem<64x32xf32>
  %r = attn.role "r" warps = 4
  %c0 = arith.constant 0 : index
  attn.on %r {
    // expected-error @below {{needs rows of f16 or bf16 that are a multiple of 16 bytes, but got '!attn.smem<64x32xf32>'}}
    %x = attn.ldmatrix %s[%c0] : !attn.smem<64x32xf32> -> !attn.fragments<16x32xbf16>
  }
}

// -----

attn.kernel @k() {
  %s = attn.smem.region "s" : !attn.smem<64x64xbf16>
  %r = attn.role "r" warps = 4
  %c0 = arith.constant 0 : index
  attn.on %r {
    // expected-error @below {{gives fragments of 'bf16' with N = 64, not '!attn.fragments<16x32xbf16>'}}
    %x = attn.ldmatrix %s[%c0] : !attn.smem<64x64xbf16> -> !attn.fragments<16x32xbf16>
  }
}

// -----

attn.kernel @k() {
  %s = attn.smem.region "s" : !attn.smem<64x32xbf16, xor = (3, 0, 1)>
  %r = attn.role "r" warps = 4
  %c0 = arith.constant 0 : index
  attn.on %r {
    // expected-error @below {{gives fragments of 'bf16' with M = 64, not 'tensor<128x16xbf16, #attn.layout<fragment>>'}}
    %x = attn.ldmatrix %s[%c0] : !attn.smem<64x32xbf16, xor = (3, 0, 1)> -> tensor<128x16xbf16, #attn.layout<fragment>>
  }
}

// -----

attn.kernel @k() {
  %s = attn.smem.region "s" : !attn.smem<64x32xbf16, xor = (3, 0, 1)>
  %r = attn.role "r" warps = 4
  %c24 = arith.constant 24 : index
  attn.on %r {
    // expected-error @below {{needs a multiple of 16 of K, from a multiple of 8, within 32, but takes 16 from 24}}
    %x = attn.ldmatrix %s[%c24] : !attn.smem<64x32xbf16, xor = (3, 0, 1)> -> tensor<64x16xbf16, #attn.layout<fragment>>
  }
}

// -----

attn.kernel @k() {
  %s = attn.smem.region "s" : !attn.smem<64x32xbf16, xor = (3, 0, 1)>
  %r = attn.role "r" warps = 4
  %c0 = arith.constant 0 : index
  attn.on %r {
    %a = arith.constant dense<0.0> : tensor<64x32xbf16, #attn.layout<fragment>>
    %d = arith.constant dense<0.0> : tensor<64x32xf32, #attn.layout<fragment>>
    %b = attn.ldmatrix %s[%c0] : !attn.smem<64x32xbf16, xor = (3, 0, 1)> -> !attn.fragments<16x32xbf16>
    // expected-error @below {{needs A of type 'tensor<64x16xbf16, #attn.layout<fragment>>', but got 'tensor<64x32xbf16, #attn.layout<fragment>>'}}
    %x = attn.mma_sync %a, %b plus %d : tensor<64x32xbf16, #attn.layout<fragment>>, !attn.fragments<16x32xbf16>, tensor<64x32xf32, #attn.layout<fragment>>
  }
}

// -----

attn.kernel @k() {
  %s = attn.smem.region "s" : !attn.smem<64x32xbf16, xor = (3, 0, 1)>
  %r = attn.role "r" warps = 4
  %c0 = arith.constant 0 : index
  attn.on %r {
    %a = arith.constant dense<0.0> : tensor<64x16xbf16, #attn.layout<fragment>>
    %d = arith.constant dense<0.0> : tensor<64x64xf32, #attn.layout<fragment>>
    %b = attn.ldmatrix %s[%c0] : !attn.smem<64x32xbf16, xor = (3, 0, 1)> -> !attn.fragments<16x32xbf16>
    // expected-error @below {{needs an accumulator of type 'tensor<64x32xf32, #attn.layout<fragment>>', but got 'tensor<64x64xf32, #attn.layout<fragment>>'}}
    %x = attn.mma_sync %a, %b plus %d : tensor<64x16xbf16, #attn.layout<fragment>>, !attn.fragments<16x32xbf16>, tensor<64x64xf32, #attn.layout<fragment>>
  }
}

// -----

attn.kernel @k() {
  %s = attn.smem.region "s" : !attn.smem<64x32xbf16, xor = (3, 0, 1)>
  %r = attn.role "r" warps = 4
  attn.on %r {
    // expected-error @below {{cannot use '!attn.smem<64x32xbf16, xor = (3, 0, 1)>'; only attn.deposit, attn.ldmatrix and gathers by threads follow an xor}}
    %x = attn.tile.load %s : !attn.smem<64x32xbf16, xor = (3, 0, 1)> -> tensor<64x32xbf16, #attn.layout<fragment>>
  }
}

// -----

attn.kernel @k(%m: memref<?x?xbf16>) {
  %s = attn.smem.region "s" : !attn.smem<64x32xbf16, xor = (3, 0, 1)>
  %r = attn.role "r" warps = 4
  %c0 = arith.constant 0 : index
  attn.on %r {
    // expected-error @below {{cannot use '!attn.smem<64x32xbf16, xor = (3, 0, 1)>'; only attn.deposit, attn.ldmatrix and gathers by threads follow an xor}}
    attn.tma.store %m[%c0, %c0] box [64, 32] from %s : memref<?x?xbf16>, !attn.smem<64x32xbf16, xor = (3, 0, 1)>
  }
}

// -----

attn.kernel @k() {
  %s = attn.smem.region "s" : !attn.smem<64x32xbf16, xor = (3, 0, 1)>
  %r = attn.role "r" warps = 4
  %c0 = arith.constant 0 : index
  attn.on %r {
    // expected-error @below {{cannot use '!attn.smem<64x32xbf16, xor = (3, 0, 1)>'; only attn.deposit, attn.ldmatrix and gathers by threads follow an xor}}
    %x = attn.slice %s[%c0, %c0] : !attn.smem<64x32xbf16, xor = (3, 0, 1)> to !attn.smem<8x32xbf16>
  }
}

// -----

attn.kernel @k() {
  %s = attn.smem.region "s" : !attn.smem<64x32xbf16, xor = (3, 0, 1)>
  %r = attn.role "r" warps = 4
  attn.on %r {
    // expected-error @below {{cannot use '!attn.smem<64x32xbf16, xor = (3, 0, 1)>'; only attn.deposit, attn.ldmatrix and gathers by threads follow an xor}}
    %x = attn.wgmma %s, transposed %s : !attn.smem<64x32xbf16, xor = (3, 0, 1)>, !attn.smem<64x32xbf16, xor = (3, 0, 1)> -> !attn.future<tensor<64x64xf32, #attn.layout<fragment>>>
  }
}
