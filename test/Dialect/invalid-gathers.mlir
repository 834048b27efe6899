// RUN: fa-opt %s --split-input-file --verify-diagnostics

// -----

!a = memref<?x64xbf16>
!t = !attn.smem<64x64xbf16, swizzle = 128>
attn.kernel @k(%A: !a, %row: index, %c: i1, %f: f32) {
  %t = attn.smem.region "t" : !t
  %ring = attn.pipeline "ring" stages = 1
  %r = attn.role "r" warps = 2
  attn.on %r {
    %slot = attn.acquire %ring
    // expected-error @below {{needs an index for each dimension of 'memref<?x64xbf16>' but the last, and got 2}}
    attn.gather %A[%row, %row] column 0 if %c into %t signal %slot : !a, !t
  }
}

// -----

!a = memref<?x64xbf16>
!t = !attn.smem<64x64xbf16, swizzle = 128>
attn.kernel @k(%A: !a, %row: index, %c: i1, %f: f32) {
  %t = attn.smem.region "t" : !t
  %ring = attn.pipeline "ring" stages = 1
  %r = attn.role "r" warps = 1
  attn.on %r {
    %slot = attn.acquire %ring
    // expected-error @below {{has 64 rows, but needs a power of two, at least 16, that divides its role's 32 threads}}
    attn.gather %A[%row] column 0 if %c into %t signal %slot : !a, !t
  }
}

// -----

!a = memref<?x64xbf16>
!t = !attn.smem<64x64xbf16, swizzle = 128>
attn.kernel @k(%A: !a, %row: index, %c: i1, %f: f32) {
  %t = attn.smem.region "t" : !t
  %ring = attn.pipeline "ring" stages = 1
  %r = attn.role "r" warps = 6
  attn.on %r {
    %slot = attn.acquire %ring
    // expected-error @below {{needs a role of 1, 2, 4, 8 or 16 warps}}
    attn.gather %A[%row] column 0 if %c into %t signal %slot : !a, !t
  }
}

// -----

!a = memref<?x64xbf16>
!t = !attn.smem<64x64xbf16, swizzle = 128>
attn.kernel @k(%A: !a, %row: index, %c: i1, %f: f32) {
  %t = attn.smem.region "t" : !t
  %ring = attn.pipeline "ring" stages = 1
  %r = attn.role "r" warps = 2
  attn.on %r {
    %slot = attn.acquire %ring
    // expected-error @below {{needs a first column and a width that are multiples of 16 bytes (8 elements)}}
    attn.gather %A[%row] column 4 if %c into %t signal %slot : !a, !t
  }
}

// -----

!a = memref<?x64xbf16>
!t = !attn.smem<64x64xbf16, swizzle = 128>
attn.kernel @k(%A: !a, %row: index, %c: i1, %f: f32) {
  %t = attn.smem.region "t" : !t
  %ring = attn.pipeline "ring" stages = 1
  %r = attn.role "r" warps = 2
  attn.on %r {
    %slot = attn.acquire %ring
    // expected-error @below {{needs a first column and a width that are multiples of 4 bytes (2 elements)}}
    attn.gather %A[%row] unaligned column 1 if %c into %t signal %slot : !a, !t
  }
}

// -----

!a = memref<?x60xbf16>
!t = !attn.smem<64x64xbf16, swizzle = 128>
attn.kernel @k(%A: !a, %row: index, %c: i1, %f: f32) {
  %t = attn.smem.region "t" : !t
  %ring = attn.pipeline "ring" stages = 1
  %r = attn.role "r" warps = 2
  attn.on %r {
    %slot = attn.acquire %ring
    // expected-error @below {{cannot move rows 16 bytes at a time}}
    attn.gather %A[%row] column 0 if %c into %t signal %slot : !a, !t
  }
}

// -----

!a = memref<?x64xf16>
!t = !attn.smem<64x64xbf16, swizzle = 128>
attn.kernel @k(%A: !a, %row: index, %c: i1, %f: f32) {
  %t = attn.smem.region "t" : !t
  %ring = attn.pipeline "ring" stages = 1
  %r = attn.role "r" warps = 2
  attn.on %r {
    %slot = attn.acquire %ring
    // expected-error @below {{cannot convert between 'f16' and 'bf16'}}
    attn.gather %A[%row] column 0 if %c into %t signal %slot : !a, !t
  }
}

// -----

!a = memref<?x64xbf16>
!t = !attn.smem<64x64xbf16, swizzle = 128>
attn.kernel @k(%A: !a, %row: index, %c: i1, %f: f32) {
  %t = attn.smem.region "t" : !t
  %ring = attn.pipeline "ring" stages = 1
  %r = attn.role "r" warps = 2
  attn.on %r {
    %slot = attn.wait %ring
    // expected-error @below {{needs a slot from attn.acquire, not from attn.wait}}
    attn.gather %A[%row] column 0 if %c into %t signal %slot : !a, !t
  }
}

// -----

!a = memref<?x64xbf16>
!t = !attn.smem<64x64xbf16, swizzle = 128>
attn.kernel @k(%A: !a, %row: index, %c: i1, %f: f32) cluster = 2 pair {
  %t = attn.smem.region "t" : !t
  %ring = attn.pipeline "ring" stages = 1 scope = pair
  %r = attn.role "r" warps = 2
  attn.on %r {
    %slot = attn.acquire %ring
    // expected-error @below {{can signal only its own CTA, not a pair's leader}}
    attn.gather %A[%row] column 0 if %c into %t signal %slot : !a, !t
  }
}

// -----

!a = memref<?x64xbf16>
!t = !attn.smem<64x64xbf16, swizzle = 128>
attn.kernel @k(%A: !a, %row: index, %c: i1, %f: f32) {
  %t = attn.smem.region "t" : !t
  %ring = attn.pipeline "ring" stages = 1
  %r = attn.role "r" warps = 2
  attn.on %r {
    %slot = attn.acquire %ring
    // expected-error @below {{widens 8-bit floats to f16 or bf16, not 'bf16' to 'bf16'}}
    attn.gather.scaled %A[%row] column 0 if %c by(%f) into %t : !a, !t
  }
}

// -----

!a = memref<?x64xf8E4M3FN>
!t = !attn.smem<64x64xbf16, swizzle = 128>
attn.kernel @k(%A: !a, %row: index, %c: i1, %f: f32) {
  %t = attn.smem.region "t" : !t
  %ring = attn.pipeline "ring" stages = 1
  %r = attn.role "r" warps = 2
  attn.on %r {
    %slot = attn.acquire %ring
    // expected-error @below {{cannot cut 64 columns into 3 runs that are multiples of 16}}
    attn.gather.scaled %A[%row] column 0 if %c by(%f, %f, %f) into %t : !a, !t
  }
}

// -----

!a = memref<?x?xbf16>
!t = !attn.smem<64x64xbf16, swizzle = 128>
attn.kernel @k(%A: !a, %row: index, %c: i1, %f: f32) {
  %t = attn.smem.region "t" : !t
  %ring = attn.pipeline "ring" stages = 1
  %r = attn.role "r" warps = 2
  attn.on %r {
    %slot = attn.acquire %ring
    // expected-error @below {{needs dense rows of a static length from 1 to 16384}}
    attn.gather.prefetch %A[%row] if %c : !a
  }
}
