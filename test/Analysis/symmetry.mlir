// A ring is rotated only if nothing tells its stages apart.
//
// RUN: %check-correct | FileCheck %s --check-prefix=FIXED --implicit-check-not=error:
// RUN: %check-faulty | FileCheck %s --implicit-check-not=remark: --implicit-check-not=undecided:

// FIXED-COUNT-3: protocol proved in {{[0-9]?[0-9]}} states

// -----

// These rings have 9009 combinations of positions.
// CHECK: refuted: role 'work' {{.*}} 'd'
attn.kernel @many_rings(%uses: memref<?x4xi1>, %steps: index) {
  %a = attn.pipeline "a" stages = 7
  %b = attn.pipeline "b" stages = 9
  %c = attn.pipeline "c" stages = 11
  %d = attn.pipeline "d" stages = 13
  %work = attn.role "work" warps = 1
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  scf.for %n = %c0 to %steps step %c1 {
    attn.on %work {
      %uses_a = memref.load %uses[%n, %c0] : memref<?x4xi1>
      scf.if %uses_a {
        %empty = attn.acquire %a
        attn.commit %empty
        %full = attn.wait %a
        attn.release %full
      }
      %uses_b = memref.load %uses[%n, %c1] : memref<?x4xi1>
      scf.if %uses_b {
        %empty = attn.acquire %b
        attn.commit %empty
        %full = attn.wait %b
        attn.release %full
      }
      %uses_c = memref.load %uses[%n, %c2] : memref<?x4xi1>
      scf.if %uses_c {
        %empty = attn.acquire %c
        attn.commit %empty
        %full = attn.wait %c
        attn.release %full
      }
      %uses_d = memref.load %uses[%n, %c3] : memref<?x4xi1>
      scf.if %uses_d {
        %empty = attn.acquire %d
        // bug: %extra = attn.acquire %d
        attn.commit %empty
        %full = attn.wait %d
        attn.release %full
      }
    }
  }
}

// -----

// Reading stage 2 too early is a fault only in the third step.
// CHECK: refuted: role 'work' {{.*}} races with a TMA load into 'k'
// CHECK: runs this loop 3 times
!deep = !attn.smem<4 x 128x64xbf16, swizzle = 128>
attn.kernel @named_stage(%K: !matrix, %steps: index) {
  %k = attn.smem.region "k" : !deep
  %keys = attn.pipeline "keys" stages = 4
  %work = attn.role "work" warps = 4
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %n = %c0 to %steps step %c1 {
    attn.on %work {
      %empty = attn.acquire %keys
      %stage = attn.stage %k[%empty] : !deep
      attn.tma.load %K[%n, 0] box [128, 64] into %stage signal %empty : !matrix, !tile
      attn.commit %empty
      %third = attn.stage %k[2] : !deep
      // bug: %early = attn.tile.load %third : !tile -> !values
      %full = attn.wait %keys
      %values = attn.tile.load %third : !tile -> !values
      attn.sync
      attn.release %full
    }
  }
}

// -----

// The same, through a region that the ring's buffers overlay.
// CHECK: refuted: role 'work' {{.*}} races with a TMA load into 'k'
// CHECK: runs this loop 3 times
!deep = !attn.smem<4 x 128x64xbf16, swizzle = 128>
attn.kernel @overlaid_stage(%K: !matrix, %steps: index) {
  %other = attn.smem.region "other" : !deep
  %k = attn.smem.region "k" overlays(%other : !deep) : !deep
  %keys = attn.pipeline "keys" stages = 4
  %work = attn.role "work" warps = 4
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %n = %c0 to %steps step %c1 {
    attn.on %work {
      %empty = attn.acquire %keys
      %stage = attn.stage %k[%empty] : !deep
      attn.tma.load %K[%n, 0] box [128, 64] into %stage signal %empty : !matrix, !tile
      attn.commit %empty
      %third = attn.stage %other[2] : !deep
      // bug: %early = attn.tile.load %third : !tile -> !values
      %full = attn.wait %keys
      %values = attn.tile.load %third : !tile -> !values
      attn.sync
      attn.release %full
    }
  }
}
