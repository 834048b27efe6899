// The fences and waits that the lowering adds, from what ops read and write.
//
// RUN: fa-opt %s --attn-layout-storage --attn-specialize-roles --convert-attn-to-nvvm | FileCheck %s

!tmem = !attn.tmem<128x32xf32>
!tile = tensor<128x32xf32, #attn.layout<rows>>
!smem = !attn.smem<8x64xf32>

// CHECK-LABEL: llvm.func @inline_ptx_reads_tmem
// CHECK: nvvm.mbarrier.try_wait
// CHECK-NEXT: nvvm.tcgen05.fence <after>
// CHECK: tcgen05.ld
attn.kernel @inline_ptx_reads_tmem() target = sm_100a {
  %s = attn.tmem.tile "s" : !tmem
  %ready = attn.barrier "ready" arrivals = 1
  %reader = attn.role "reader" warps = 4
  attn.on %reader {
    %c1 = arith.constant 1 : index
    attn.barrier.wait %ready parity %c1
    %x = attn.inline_ptx "tcgen05.ld.sync.aligned.32x32b.x1.b32 {$0}, [$1];" reads(%s : !tmem) -> i32
  }
}

// CHECK-LABEL: llvm.func @tmem_store_at_exit
// CHECK: nvvm.tcgen05.st
// CHECK-COUNT-2: nvvm.tcgen05.wait <store>
// CHECK: nvvm.tcgen05.dealloc
attn.kernel @tmem_store_at_exit(%waits: i1) target = sm_100a {
  %s = attn.tmem.tile "s" : !tmem
  %writer = attn.role "writer" warps = 4
  attn.on %writer {
    %zero = arith.constant dense<0.0> : !tile
    attn.tmem.store %zero, %s : !tile, !tmem
    scf.if %waits {
      attn.tmem.wait
    }
  }
}

// CHECK-LABEL: llvm.func @tmem_store_awaited
// CHECK: nvvm.tcgen05.wait <store>
// CHECK-NOT: nvvm.tcgen05.wait
attn.kernel @tmem_store_awaited() target = sm_100a {
  %s = attn.tmem.tile "s" : !tmem
  %writer = attn.role "writer" warps = 4
  attn.on %writer {
    %zero = arith.constant dense<0.0> : !tile
    attn.tmem.store %zero, %s : !tile, !tmem
    attn.tmem.wait
  }
}

// CHECK-LABEL: llvm.func @threads_read_a_tma_store
// CHECK: nvvm.cp.async.bulk.wait_group 0{{$}}
// CHECK-NEXT: nvvm.fence.proxy {{.*}}async.global
// CHECK: llvm.load
attn.kernel @threads_read_a_tma_store(%array: memref<8x64xf32>) target = sm_90a {
  %tile = attn.smem.region "tile" : !smem
  %mover = attn.role "mover" warps = 1
  attn.on %mover {
    %c0 = arith.constant 0 : index
    attn.tma.store %array[%c0, %c0] box [8, 64] from %tile : memref<8x64xf32>, !smem
    attn.tma.wait
    %x = memref.load %array[%c0, %c0] : memref<8x64xf32>
    attn.print "first", %x : f32
  }
}

// CHECK-LABEL: llvm.func @tma_loads_a_threads_store
// CHECK: llvm.store
// CHECK-NEXT: nvvm.fence.proxy {{.*}}async.global
attn.kernel @tma_loads_a_threads_store(%array: memref<8x64xf32>, %x: f32) target = sm_90a {
  %tile = attn.smem.region "tile" : !smem
  %landed = attn.barrier "landed" arrivals = 1
  %mover = attn.role "mover" warps = 1
  attn.on %mover {
    %c0 = arith.constant 0 : index
    memref.store %x, %array[%c0, %c0] : memref<8x64xf32>
    attn.sync
    attn.tma.load %array[%c0, %c0] box [8, 64] into %tile signal barrier %landed : memref<8x64xf32>, !smem
  }
}

// CHECK-LABEL: llvm.func @gathered_for_threads
// CHECK: nvvm.mbarrier.try_wait
// CHECK-NOT: nvvm.fence.proxy
// CHECK: llvm.return
attn.kernel @gathered_for_threads(%A: memref<?x32xf32>) target = sm_100a {
  %rows = attn.smem.region "rows" : !attn.smem<128x32xf32, swizzle = 128>
  %landed = attn.barrier "landed" arrivals = 4
  %reader = attn.role "reader" warps = 4
  attn.on %reader {
    %c0 = arith.constant 0 : index
    %true = arith.constant true
    %row = attn.thread_id
    attn.gather %A[%row] column 0 if %true into %rows signal barrier %landed
        : memref<?x32xf32>, !attn.smem<128x32xf32, swizzle = 128>
    attn.barrier.arrive %landed
    attn.barrier.wait %landed parity %c0
    %x = attn.tile.load %rows : !attn.smem<128x32xf32, swizzle = 128> -> !tile
  }
}
