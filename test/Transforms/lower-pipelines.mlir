// RUN: fa-opt %s --split-input-file --attn-layout-storage --attn-lower-pipelines --canonicalize \
// RUN:   | FileCheck %s --implicit-check-not=attn.pipeline --implicit-check-not=attn.slot

// Each warp of each role that signals arrives once, however many ops it has.
// CHECK-LABEL: @counts
// CHECK: %p_full = attn.barrier "p_full" count = 6 arrivals = 5 offset = 0
// CHECK: %p_empty = attn.barrier "p_empty" count = 6 arrivals = 8 offset = 48
// CHECK: %own_full = attn.barrier "own_full" count = 2 arrivals = 4 offset = 96
// CHECK-NOT: own_empty
attn.kernel @counts(%either: i1) {
  %p = attn.pipeline "p" stages = 3 substages = 2
  %own = attn.pipeline "own" stages = 1 rings = 2 one_way
  %one = attn.role "one" warps = 1
  %four = attn.role "four" warps = 4
  %eight = attn.role "eight" warps = 4 instances = 2
  attn.on %one {
    %slot = attn.acquire %p
    attn.commit %slot
  }
  attn.on %four {
    %slot = attn.acquire %p
    scf.if %either {
      attn.commit %slot
    } else {
      attn.commit %slot
    }
  }
  attn.on %eight {
    %slot = attn.wait %p
    attn.release %slot
    %instance = attn.instance
    %mine = attn.acquire %own[%instance]
    attn.commit %mine
  }
}

// -----

// The leader hears both loaders, and one MMA signal frees the slot in both CTAs.
// A cluster's CTAs fill their own slots and empty each other's.
// CHECK-LABEL: @scopes
// CHECK: "both_full" count = 2 arrivals = 2 scope = pair
// CHECK: "both_empty" count = 2 arrivals = 1 scope = pair
// CHECK: "all_full" arrivals = 1 offset
// CHECK: "all_empty" arrivals = 4 scope = cluster
attn.kernel @scopes() cluster = 4 pair {
  %ring = attn.smem.region "ring" : !attn.smem<2 x 8x8xf32>
  %both = attn.pipeline "both" stages = 2 scope = pair
  %all = attn.pipeline "all" stages = 1 scope = cluster
  %load = attn.role "load" warps = 1
  %multiply = attn.role "multiply" warps = 1 leader
  %other = attn.role "other" warps = 1
  // CHECK: attn.on %load
  // CHECK: attn.barrier.wait %both_empty{{\[}}[[SLOT:%.+]]] parity
  // CHECK: attn.stage %ring{{\[}}[[SLOT]] : index]
  // CHECK: attn.barrier.arrive %both_full{{\[}}[[SLOT]]]
  attn.on %load {
    %slot = attn.acquire %both
    %tile = attn.stage %ring[%slot] : !attn.smem<2 x 8x8xf32>
    attn.inline_ptx "" writes(%tile : !attn.smem<8x8xf32>)
    attn.commit %slot
    %shared = attn.acquire %all
    attn.commit %shared
  }
  // CHECK: attn.on %multiply
  // CHECK: attn.barrier.wait %both_full{{\[}}[[SLOT:%.+]]] parity
  // CHECK: attn.barrier.arrive %both_empty{{\[}}[[SLOT]]] by mma
  attn.on %multiply {
    %slot = attn.wait %both
    attn.release %slot by mma
  }
  // CHECK: attn.on %other
  attn.on %other {
    %slot = attn.wait %all
    attn.release %slot
  }
  // The loader stays until the signals that MMAs owe it have landed.
  // CHECK: attn.on %load
  // CHECK-NEXT: scf.for %{{.+}} = %c0 to %c2
  // CHECK: attn.barrier.wait %both_empty
}
