// What running a kernel cannot show: what stays in flight, and how wide the
// loads are.
//
// RUN: fa-compile %s | FileCheck %s

!operand = !attn.smem<64x64xbf16, swizzle = 128>
!sums = tensor<64x64xf32, #attn.layout<fragment>>
!future = !attn.future<!sums>

// CHECK-LABEL: .entry in_flight(
attn.kernel @in_flight(%steps: index) target = sm_90a {
  %a = attn.smem.region "a" : !operand
  %group = attn.role "group" warps = 4
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  attn.on %group {
    // CHECK: wgmma.fence
    // CHECK-COUNT-4: wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16
    // CHECK: wgmma.commit_group
    %first = attn.wgmma %a, %a : !operand, !operand -> !future
    // Each step waits for the one before it, and leaves its own product running.
    // CHECK: wgmma.commit_group
    // CHECK: wgmma.wait_group.sync.aligned 1;
    %last = scf.for %i = %c0 to %steps step %c1 iter_args(%previous = %first) -> !future {
      %next = attn.wgmma %a, %a plus %previous : !operand, !operand, !future -> !future
      %unused = attn.wgmma.wait %previous : !future
      scf.yield %next : !future
    }
    // CHECK: wgmma.wait_group.sync.aligned 0;
    %sums = attn.wgmma.wait %last : !future
  }
}

// CHECK-LABEL: .entry staged(
attn.kernel @staged(%A: memref<?x?xbf16>, %out: memref<64x64xf32>) target = sm_90a {
  %a = attn.smem.region "a" : !operand
  %group = attn.role "group" warps = 4
  %c0 = arith.constant 0 : index
  attn.on %group {
    // CHECK-COUNT-4: ld.global.{{v4.b32|v2.b64}}
    %staged = attn.fetch %A[%c0, %c0] : memref<?x?xbf16> -> !attn.staged<64x64xbf16>
    // CHECK-COUNT-4: st.shared.{{v4.b32|v2.b64}}
    attn.deposit %staged, %a : !attn.staged<64x64xbf16>, !operand
    attn.sync
    // CHECK: ldmatrix.sync.aligned.m8n8.x4.shared.b16
    %left = attn.ldmatrix %a[%c0] : !operand -> tensor<64x16xbf16, #attn.layout<fragment>>
    // CHECK-COUNT-4: ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16
    %right = attn.ldmatrix %a[%c0] : !operand -> !attn.fragments<16x64xbf16>
    %zeros = arith.constant dense<0.0> : !sums
    // CHECK-COUNT-8: mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32
    %sums = attn.mma_sync %left, %right plus %zeros
        : tensor<64x16xbf16, #attn.layout<fragment>>, !attn.fragments<16x64xbf16>, !sums
    %row = attn.tile.iota 0 : tensor<64xi32, #attn.layout<fragment>>
    attn.tile.scatter %sums, %out[%row, %c0 : tensor<64xi32, #attn.layout<fragment>>, index]
        : !sums, memref<64x64xf32>
  }
}
