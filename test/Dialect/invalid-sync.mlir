// RUN: fa-opt %s --split-input-file --verify-diagnostics

attn.kernel @k() {
  // expected-error @below {{can have at most 1024 stages, substages and rings}}
  %p = attn.pipeline "p" stages = 2000
  %r = attn.role "r" warps = 4
}

// -----

attn.kernel @k() {
  // expected-error @below {{has pair scope, but the kernel is not a pair}}
  %p = attn.pipeline "p" stages = 2 scope = pair
  %r = attn.role "r" warps = 4
}

// -----

attn.kernel @k() {
  // expected-note @below {{"p" is declared here}}
  %p = attn.pipeline "p" stages = 2 rings = 2
  %r = attn.role "r" warps = 4
  attn.on %r {
    // expected-error @below {{must choose one of 2 rings}}
    %s = attn.acquire %p
  }
}

// -----

attn.kernel @k() {
  // expected-note @below {{"p" is declared here}}
  %p = attn.pipeline "p" stages = 2 rings = 2
  %r = attn.role "r" warps = 4
  %c2 = arith.constant 2 : index
  attn.on %r {
    // expected-error @below {{chooses number 2 of 2 rings}}
    %s = attn.wait %p[%c2]
  }
}

// -----

attn.kernel @k(%i: index) {
  %p = attn.pipeline "p" stages = 2 rings = 2
  %r = attn.role "r" warps = 4
  attn.on %r {
    // expected-error @below {{must choose its ring by a constant or by attn.instance}}
    %s = attn.wait %p[%i]
  }
}

// -----

attn.kernel @k() {
  // expected-note @below {{"p" is declared here}}
  %p = attn.pipeline "p" stages = 2 rings = 2
  %r = attn.role "r" warps = 4 instances = 3
  attn.on %r {
    %i = attn.instance
    // expected-error @below {{needs a ring for each of 3 instances, but there are 2}}
    %s = attn.wait %p[%i]
  }
}

// -----

attn.kernel @k() target = sm_90a {
  %p = attn.pipeline "p" stages = 2
  %r = attn.role "r" warps = 4
  attn.on %r {
    %s = attn.wait %p
    // expected-error @below {{uses a signal by MMA, which sm_90a lacks; there, attn.wgmma accumulates in registers}}
    attn.release %s by mma
  }
}

// -----

attn.kernel @k(%b: i1) {
  %p = attn.pipeline "p" stages = 2
  %r = attn.role "r" warps = 4
  attn.on %r {
    %s = attn.wait %p
    %t = attn.acquire %p
    %u = arith.select %b, %s, %t : !attn.slot
    // expected-error @below {{needs a slot that comes from the same side of the same ring on every path, through scf.for, scf.if and arith.select only}}
    attn.release %u
  }
}

// -----

attn.kernel @k() {
  %ring = attn.smem.region "ring" : !attn.smem<3 x 8x8xf32>
  // expected-note @below {{"p" is declared here}}
  %p = attn.pipeline "p" stages = 2
  %r = attn.role "r" warps = 4
  attn.on %r {
    %s = attn.wait %p
    // expected-error @below {{has storage of 3 stages, but the slot's pipeline has 2}}
    %t = attn.stage %ring[%s] : !attn.smem<3 x 8x8xf32>
  }
}

// -----

attn.kernel @k() {
  // expected-note @below {{"p" is declared here}}
  %p = attn.pipeline "p" stages = 2
  %r = attn.role "r" warps = 4
  attn.on %r {
    %s = attn.acquire %p
    // expected-error @below {{needs a slot from attn.wait; an acquired one is handed on by attn.commit}}
    attn.release %s
  }
}

// -----

attn.kernel @k() {
  // expected-note @below {{"p" is declared here}}
  %p = attn.pipeline "p" stages = 2 one_way
  %r = attn.role "r" warps = 4
  attn.on %r {
    %s = attn.wait %p
    // expected-error @below {{cannot release a slot of a one_way pipeline}}
    attn.release %s
  }
}

// -----

attn.kernel @k() {
  // expected-note @below {{"p" is declared here}}
  %p = attn.pipeline "p" stages = 2
  %r = attn.role "r" warps = 4
  attn.on %r {
    %s = attn.wait %p
    // expected-error @below {{needs a slot from attn.acquire, not from attn.wait}}
    attn.commit %s
  }
}

// -----

attn.kernel @k(%m: memref<?x64xbf16>) cluster = 2 {
  %t = attn.smem.region "t" : !attn.smem<128x64xbf16, swizzle = 128>
  // expected-note @below {{"p" is declared here}}
  %p = attn.pipeline "p" stages = 2
  %r = attn.role "r" warps = 4
  %c0 = arith.constant 0 : index
  attn.on %r {
    %s = attn.acquire %p
    // expected-error @below {{multicasts, so its pipeline needs cluster scope to hear every CTA's release}}
    attn.tma.load %m[%c0, %c0] box [128, 64] into %t signal %s multicast : memref<?x64xbf16>, !attn.smem<128x64xbf16, swizzle = 128>
  }
}

// -----

attn.kernel @k() {
  // expected-error @below {{counts 1048576 arrivals, but the most is 1048575}}
  %b = attn.barrier "b" arrivals = 1048576
  %r = attn.role "r" warps = 4
}

// -----

attn.kernel @k() {
  // expected-note @below {{"b" is declared here}}
  %b = attn.barrier "b" count = 2 arrivals = 1
  %r = attn.role "r" warps = 4
  attn.on %r {
    // expected-error @below {{must choose one of 2 barriers}}
    attn.barrier.arrive %b
  }
}

// -----

attn.kernel @k() {
  %b = attn.barrier "b" count = 2 arrivals = 1
  %r = attn.role "r" warps = 4
  %c0 = arith.constant 0 : index
  attn.on %r {
    // expected-error @below {{cannot send an arrival by MMA to a rank; give the barrier pair scope}}
    attn.barrier.arrive %b[%c0] in %c0 by mma
  }
}

// -----

attn.kernel @k() cluster = 2 {
  %b = attn.barrier "b" count = 2 arrivals = 1
  %r = attn.role "r" warps = 4
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  attn.on %r {
    // expected-error @below {{arrives in CTA 2 of a cluster of 2}}
    attn.barrier.arrive %b[%c0] in %c2
  }
}

// -----

attn.kernel @k() {
  // expected-note @below {{"b" is declared here}}
  %b = attn.barrier "b" count = 2 arrivals = 1
  %r = attn.role "r" warps = 4
  %c2 = arith.constant 2 : index
  %c16 = arith.constant 16 : index
  attn.on %r {
    // expected-error @below {{chooses number 2 of 2 barriers}}
    attn.barrier.expect %b[%c2] bytes %c16
  }
}

// -----

attn.kernel @k() {
  %b = attn.barrier "b" count = 2 arrivals = 1
  %r = attn.role "r" warps = 4
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  attn.on %r {
    // expected-error @below {{needs a parity of 0 or 1, not 2}}
    attn.barrier.wait %b[%c0] parity %c2
  }
}

// -----

attn.kernel @k() {
  // expected-note @below {{"n" is declared here}}
  %n = attn.named_barrier "n" warps = 4
  %r = attn.role "r" warps = 4
  %c1 = arith.constant 1 : index
  attn.on %r {
    // expected-error @below {{chooses number 1 of 1 barriers}}
    attn.named_barrier.sync %n[%c1]
  }
}

// -----

attn.kernel @k() {
  // expected-note @below {{"n" is declared here}}
  %n = attn.named_barrier "n" count = 2 warps = 4
  %r = attn.role "r" warps = 4
  attn.on %r {
    // expected-error @below {{must choose one of 2 barriers}}
    attn.named_barrier.arrive %n
  }
}
