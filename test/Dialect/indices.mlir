// RUN: fa-opt %s --canonicalize --split-input-file --verify-diagnostics | FileCheck %s
// RUN: sed '/^\/\/ -----/,$d' %s | fa-opt --canonicalize --mlir-print-op-generic -o %t.mlir
// RUN: fa-opt %t.mlir | fa-opt --mlir-print-op-generic | diff %t.mlir -
// RUN: fa-opt %t.mlir --emit-bytecode | fa-opt --mlir-print-op-generic | diff %t.mlir -

!matrix = memref<?x128xbf16>
!tile = !attn.smem<64x128xbf16, swizzle = 128>
!part = !attn.smem<8x64xbf16, swizzle = 128, of 64>

// CHECK-LABEL: @constants_become_numbers
attn.kernel @constants_become_numbers(%A: !matrix, %n: index) {
  %tiles = attn.smem.region "tiles" : !attn.smem<2 x 64x128xbf16, swizzle = 128>
  %ready = attn.barrier "ready" count = 2 arrivals = 1
  %turns = attn.pipeline "turns" stages = 1 rings = 2
  %load = attn.role "load" warps = 1
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %minus = arith.constant -8 : index
  attn.on %load {
    // CHECK: attn.acquire %turns[1]
    %slot = attn.acquire %turns[%c1]
    // CHECK: attn.stage %tiles[1] :
    %tile = attn.stage %tiles[%c1 : index] : !attn.smem<2 x 64x128xbf16, swizzle = 128>
    // CHECK: attn.slice %{{.+}}[8, 64] :
    %part = attn.slice %tile[8, %c64] : !tile to !part
    // CHECK: attn.tma.load %A[%n, 64] {{.+}} clip 0 to %c1 into {{.+}} signal barrier %ready[1] :
    attn.tma.load %A[%n, %c64] box [8, 64] clip 0 to %c1 into %part signal barrier %ready[%c1]
        : !matrix, !part
    // CHECK: attn.tma.prefetch %A[-8, %n]
    attn.tma.prefetch %A[%minus, %n] box [8, 64] : !matrix
    // CHECK: attn.barrier.wait %ready[1] parity %c1
    attn.barrier.wait %ready[%c1] parity %c1
  }
}

// -----

attn.kernel @too_large(%A: memref<?x64xbf16>) {
  %load = attn.role "load" warps = 1
  attn.on %load {
    // expected-error @+1 {{has the index 4294967296, which does not fit 32 bits}}
    attn.tma.prefetch %A[4294967296, 0] box [8, 64] : memref<?x64xbf16>
  }
}

// -----

attn.kernel @one_side() {
  %scratch = attn.smem.region "scratch" : !attn.smem<4x64xf32>
  %load = attn.role "load" warps = 1
  attn.on %load {
    // expected-error @+1 {{needs a row and a column, but got 1 indices}}
    %x = attn.smem.load %scratch[0] : !attn.smem<4x64xf32>
  }
}

// -----

attn.kernel @missing_operand(%A: memref<?x64xbf16>) {
  %load = attn.role "load" warps = 1
  attn.on %load {
    // expected-error @+1 {{has room for 1 run-time indices, but got 0}}
    attn.tma.prefetch %A[-9223372036854775808, 0] box [8, 64] : memref<?x64xbf16>
  }
}

// -----

attn.kernel @two_barriers() {
  %order = attn.named_barrier "order" count = 2 warps = 1
  %load = attn.role "load" warps = 1
  attn.on %load {
    // expected-error @+1 {{takes one index, not 2}}
    "attn.named_barrier.sync"(%order) <{staticIndex = array<i64: 0, 1>}> : (!attn.named_barrier) -> ()
  }
}
