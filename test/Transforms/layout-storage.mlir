// The storage of known kernels lands where their authors put it by hand: the
// depth-512 and depth-256 pair kernels in bf16 and fp8, FlashAttention-4, and MLA
// decode, all as in Modular's MAX. The manifest gives the totals.
//
// RUN: fa-opt %s --attn-layout-storage | FileCheck %s
// RUN: fa-compile %s --emit manifest | FileCheck %s --check-prefix=TOTAL

// CHECK-LABEL: @bf16_512
// TOTAL-LABEL: "kernel": "bf16_512"
// TOTAL: "shared": 229780,
attn.kernel @bf16_512() target = sm_100a cluster = 2 pair {
  // CHECK-NEXT: "q"{{.*}} offset = 0 :
  %q = attn.smem.region "q" : !attn.smem<64x512xbf16, swizzle = 128>
  // CHECK-NEXT: "p"{{.*}} offset = 65536 :
  %p = attn.smem.region "p" : !attn.smem<64x256xbf16, swizzle = 128>
  // CHECK-NEXT: "kv"{{.*}} offset = 98304 :
  %kv = attn.smem.region "kv" : !attn.smem<4 x 128x128xbf16, swizzle = 128>
  // CHECK-NEXT: "out"{{.*}} offset = 0 :
  %out = attn.smem.region "out" overlays(%q : !attn.smem<64x512xbf16, swizzle = 128>)
      : !attn.smem<64x512xbf16, swizzle = 128>
  // CHECK-NEXT: "correction"{{.*}} offset = 229376 :
  %correction = attn.smem.region "correction" : !attn.smem<1x64xf32>
  // CHECK-NEXT: "fixed"{{.*}} offset = 229632{{$}}
  %fixed = attn.barrier "fixed" count = 10 arrivals = 1
  // CHECK-NEXT: "ring"{{.*}} offset = 229712{{$}}
  %ring = attn.pipeline "ring" stages = 4 scope = pair
  // CHECK-NEXT: "o"{{.*}} offset = 0 :
  %o = attn.tmem.tile "o" : !attn.tmem<2 x 64x256xf32, folded>
  // CHECK-NEXT: "s"{{.*}} offset = 256 :
  %s = attn.tmem.tile "s" : !attn.tmem<2 x 64x256xf32, folded>
  %idle = attn.role "idle" warps = 1
}

// CHECK-LABEL: @bf16_256
// TOTAL-LABEL: "kernel": "bf16_256"
// TOTAL: "shared": 230084,
attn.kernel @bf16_256() target = sm_100a cluster = 2 pair {
  // CHECK-NEXT: "q"{{.*}} offset = 0 :
  %q = attn.smem.region "q" : !attn.smem<128x256xbf16, swizzle = 128>
  // CHECK-NEXT: "p"{{.*}} offset = 65536 :
  %p = attn.smem.region "p" : !attn.smem<128x128xbf16, swizzle = 128>
  // CHECK-NEXT: "kv"{{.*}} offset = 98304 :
  %kv = attn.smem.region "kv" : !attn.smem<8 x 64x128xbf16, swizzle = 128>
  // CHECK-NEXT: "out"{{.*}} offset = 0 :
  %out = attn.smem.region "out" overlays(%q : !attn.smem<128x256xbf16, swizzle = 128>)
      : !attn.smem<128x256xbf16, swizzle = 128>
  // CHECK-NEXT: "correction"{{.*}} offset = 229376 :
  %correction = attn.smem.region "correction" : !attn.smem<1x128xf32>
  // CHECK-NEXT: "fixed"{{.*}} offset = 229888{{$}}
  %fixed = attn.barrier "fixed" count = 8 arrivals = 1
  // CHECK-NEXT: "ring"{{.*}} offset = 229952{{$}}
  %ring = attn.pipeline "ring" stages = 8 scope = pair
  // CHECK-NEXT: "o"{{.*}} offset = 0 :
  %o = attn.tmem.tile "o" : !attn.tmem<2 x 128x128xf32>
  // CHECK-NEXT: "s"{{.*}} offset = 256 :
  %s = attn.tmem.tile "s" : !attn.tmem<2 x 128x128xf32>
  %idle = attn.role "idle" warps = 1
}

// CHECK-LABEL: @fp8_512
// TOTAL-LABEL: "kernel": "fp8_512"
// TOTAL: "shared": 229892,
attn.kernel @fp8_512() target = sm_100a cluster = 2 pair {
  // CHECK-NEXT: "q"{{.*}} offset = 0 :
  %q = attn.smem.region "q" : !attn.smem<64x512xf8E4M3FN, swizzle = 64>
  // CHECK-NEXT: "p"{{.*}} offset = 32768 :
  %p = attn.smem.region "p" : !attn.smem<64x256xf8E4M3FN, swizzle = 64>
  // CHECK-NEXT: "kv"{{.*}} offset = 49152 :
  %kv = attn.smem.region "kv" : !attn.smem<11 x 128x128xf8E4M3FN, swizzle = 64>
  // CHECK-NEXT: "out"{{.*}} offset = 0 :
  %out = attn.smem.region "out" overlays(%q, %p, %kv : !attn.smem<64x512xf8E4M3FN, swizzle = 64>, !attn.smem<64x256xf8E4M3FN, swizzle = 64>, !attn.smem<11 x 128x128xf8E4M3FN, swizzle = 64>)
      : !attn.smem<64x512xbf16, swizzle = 128>
  // CHECK-NEXT: "correction"{{.*}} offset = 229376 :
  %correction = attn.smem.region "correction" : !attn.smem<1x64xf32>
  // CHECK-NEXT: "fixed"{{.*}} offset = 229632{{$}}
  %fixed = attn.barrier "fixed" count = 10 arrivals = 1
  // CHECK-NEXT: "ring"{{.*}} offset = 229712{{$}}
  %ring = attn.pipeline "ring" stages = 11 scope = pair
  // CHECK-NEXT: "o"{{.*}} offset = 0 :
  %o = attn.tmem.tile "o" : !attn.tmem<2 x 64x256xf32, folded>
  // CHECK-NEXT: "s"{{.*}} offset = 256 :
  %s = attn.tmem.tile "s" : !attn.tmem<2 x 64x256xf32, folded>
  %idle = attn.role "idle" warps = 1
}

// CHECK-LABEL: @fp8_256
// TOTAL-LABEL: "kernel": "fp8_256"
// TOTAL: "shared": 148228,
attn.kernel @fp8_256() target = sm_100a cluster = 2 pair {
  // CHECK-NEXT: "q"{{.*}} offset = 0 :
  %q = attn.smem.region "q" : !attn.smem<128x256xf8E4M3FN, swizzle = 64>
  // CHECK-NEXT: "p"{{.*}} offset = 32768 :
  %p = attn.smem.region "p" : !attn.smem<128x128xf8E4M3FN, swizzle = 64>
  // CHECK-NEXT: "kv"{{.*}} offset = 49152 :
  %kv = attn.smem.region "kv" : !attn.smem<12 x 64x128xf8E4M3FN, swizzle = 64>
  // CHECK-NEXT: "out"{{.*}} offset = 0 :
  %out = attn.smem.region "out" overlays(%q, %p, %kv : !attn.smem<128x256xf8E4M3FN, swizzle = 64>, !attn.smem<128x128xf8E4M3FN, swizzle = 64>, !attn.smem<12 x 64x128xf8E4M3FN, swizzle = 64>)
      : !attn.smem<128x256xbf16, swizzle = 128>
  // CHECK-NEXT: "correction"{{.*}} offset = 147456 :
  %correction = attn.smem.region "correction" : !attn.smem<1x128xf32>
  // CHECK-NEXT: "fixed"{{.*}} offset = 147968{{$}}
  %fixed = attn.barrier "fixed" count = 8 arrivals = 1
  // CHECK-NEXT: "ring"{{.*}} offset = 148032{{$}}
  %ring = attn.pipeline "ring" stages = 12 scope = pair
  // CHECK-NEXT: "o"{{.*}} offset = 0 :
  %o = attn.tmem.tile "o" : !attn.tmem<2 x 128x128xf32>
  // CHECK-NEXT: "s"{{.*}} offset = 256 :
  %s = attn.tmem.tile "s" : !attn.tmem<2 x 128x128xf32>
  %idle = attn.role "idle" warps = 1
}

// CHECK-LABEL: @fa4
// TOTAL-LABEL: "kernel": "fa4"
// TOTAL: "shared": 230588,
attn.kernel @fa4() target = sm_100a {
  // CHECK-NEXT: "q"{{.*}} offset = 0 :
  %q = attn.smem.region "q" : !attn.smem<2 x 128x128xbf16, swizzle = 128>
  // CHECK-NEXT: "kv"{{.*}} offset = 65536 :
  %kv = attn.smem.region "kv" : !attn.smem<5 x 128x128xbf16, swizzle = 128>
  // CHECK-NEXT: "correction"{{.*}} offset = 229376 :
  %correction = attn.smem.region "correction" : !attn.smem<2 x 1x128xf32>
  // CHECK-NEXT: "barriers"{{.*}} offset = 230400{{$}}
  %barriers = attn.barrier "barriers" count = 23 arrivals = 1
  // CHECK-NEXT: "s0"{{.*}} offset = 0 :
  %s0 = attn.tmem.tile "s0" : !attn.tmem<128x128xf32>
  // CHECK-NEXT: "s1"{{.*}} offset = 128 :
  %s1 = attn.tmem.tile "s1" : !attn.tmem<128x128xf32>
  // CHECK-NEXT: "p1"{{.*}} offset = 128 :
  %p1 = attn.tmem.tile "p1" overlays(%s1 : !attn.tmem<128x128xf32>)
      : !attn.tmem<128x128xbf16>
  // CHECK-NEXT: "o0"{{.*}} offset = 256 :
  %o0 = attn.tmem.tile "o0" : !attn.tmem<128x128xf32>
  // CHECK-NEXT: "o1"{{.*}} offset = 384 :
  %o1 = attn.tmem.tile "o1" : !attn.tmem<128x128xf32>
  %idle = attn.role "idle" warps = 1
}

// CHECK-LABEL: @mla
// TOTAL-LABEL: "kernel": "mla"
// TOTAL: "shared": 222972,
attn.kernel @mla() target = sm_100a {
  // CHECK-NEXT: "q"{{.*}} offset = 0 :
  %q = attn.smem.region "q" : !attn.smem<64x576xbf16, swizzle = 128>
  // CHECK-NEXT: "kv"{{.*}} offset = 73728 :
  %kv = attn.smem.region "kv" : !attn.smem<2 x 64x576xbf16, swizzle = 128>
  // CHECK-NEXT: "staging"{{.*}} offset = 73728 :
  %staging = attn.smem.region "staging" overlays(%kv : !attn.smem<2 x 64x576xbf16, swizzle = 128>)
      : !attn.smem<8 x 64x64xbf16, swizzle = 128>
  // CHECK-NEXT: "maxima"{{.*}} offset = 221184 :
  %maxima = attn.smem.region "maxima" : !attn.smem<2 x 1x128xf32>
  // CHECK-NEXT: "sums"{{.*}} offset = 222208 :
  %sums = attn.smem.region "sums" : !attn.smem<1x128xf32>
  // CHECK-NEXT: "queries"{{.*}} offset = 222720{{$}}
  %queries = attn.pipeline "queries" stages = 1 one_way
  // CHECK-NEXT: "keys"{{.*}} offset = 222728{{$}}
  %keys = attn.pipeline "keys" stages = 2
  // CHECK-NEXT: "scores"{{.*}} offset = 222760{{$}}
  %scores = attn.pipeline "scores" stages = 2
  // CHECK-NEXT: "weights"{{.*}} offset = 222792{{$}}
  %weights = attn.pipeline "weights" stages = 2
  // CHECK-NEXT: "products"{{.*}} offset = 222824{{$}}
  %products = attn.pipeline "products" stages = 2
  // CHECK-NEXT: "factors"{{.*}} offset = 222856{{$}}
  %factors = attn.pipeline "factors" stages = 1
  // CHECK-NEXT: "corrected"{{.*}} offset = 222872{{$}}
  %corrected = attn.pipeline "corrected" stages = 2
  // CHECK-NEXT: "output"{{.*}} offset = 222904{{$}}
  %output = attn.pipeline "output" stages = 4
  // CHECK-NEXT: "o"{{.*}} offset = 0 :
  %o = attn.tmem.tile "o" : !attn.tmem<2 x 64x256xf32, folded>
  // CHECK-NEXT: "s"{{.*}} offset = 256 :
  %s = attn.tmem.tile "s" : !attn.tmem<6 x 64x64xf32, folded>
  // CHECK-NEXT: "factor"{{.*}} offset = 448 :
  %factor = attn.tmem.tile "factor" : !attn.tmem<128x2xf32>
  %idle = attn.role "idle" warps = 1
}

func.func @main(%n: index) {
  attn.launch @bf16_512() grid(%n)
  attn.launch @bf16_256() grid(%n)
  attn.launch @fp8_512() grid(%n)
  attn.launch @fp8_256() grid(%n)
  attn.launch @fa4() grid(%n)
  attn.launch @mla() grid(%n)
  return
}
