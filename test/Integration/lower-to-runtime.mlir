// RUN: fa-opt %s --attn-lower-to-runtime="target=sm_90a schedule=only=1 cubin=false" \
// RUN:   | FileCheck %s --implicit-check-not="llvm.mlir.global"

!t = memref<?x?x2x64xf16>
!any = memref<?x?x2x64xf16, strided<[?, ?, ?, ?], offset: ?>>

// CHECK-LABEL: func.func @in_a_loop
// CHECK: scf.for
// CHECK: %[[STACK:.*]] = llvm.intr.stacksave
// CHECK: %[[TABLE:.*]] = llvm.alloca
// CHECK-NOT: memref.copy
// CHECK: %[[KERNEL:.*]] = llvm.mlir.addressof @attn_kernel :
// CHECK-NEXT: llvm.call @attnRun(%[[KERNEL]], %[[TABLE]])
// CHECK-NEXT: llvm.intr.stackrestore %[[STACK]]
func.func @in_a_loop(%x: !t, %out: !t, %scale: f32, %n: index) {
  scf.for %i = %n to %n step %n {
    attn.attention ins(%x, %x, %x : !t, !t, !t) outs(%out : !t) scale(%scale)
  }
  return
}

// The same kernel serves, on row-major copies.
// CHECK-LABEL: func.func @any_strides
// CHECK: %[[Q:.*]] = memref.alloc
// CHECK-NEXT: memref.copy %arg0, %[[Q]]
// CHECK: %[[OUT:.*]] = memref.alloc
// CHECK-NOT: memref.copy
// CHECK: llvm.mlir.addressof @attn_kernel :
// CHECK: memref.dealloc %[[Q]]
// CHECK-NEXT: memref.copy %[[OUT]], %arg2
// CHECK-NEXT: memref.dealloc %[[OUT]]
func.func @any_strides(%q: !any, %x: !t, %out: !any, %scale: f32) {
  attn.attention ins(%q, %x, %x : !any, !t, !t) outs(%out : !any) scale(%scale)
  return
}

// CHECK: llvm.mlir.global private constant @attn_manifest("{{.*}}query
// CHECK: llvm.mlir.global private constant @attn_ptx("{{.*}}.target sm_90a
// CHECK: llvm.mlir.global private constant @attn_cubin("")
// CHECK: llvm.mlir.global private constant @attn_uses("\02\00\02\00\02\00\02\01\00\00")
// CHECK: llvm.mlir.global private @attn_kernel()
// CHECK: llvm.func @attnRun(!llvm.ptr, !llvm.ptr)
