// A kernel prints each kind of scalar. The label is text, not a format.
//
// RUN: fa-run %s --target sm_90a arg0=1.5 | FileCheck %s
// RUN: fa-run %s --target sm_100a arg0=1.5 | FileCheck %s
// RUN: fa-compile %s --emit cubin -o %t
//
// CHECK: 100%d "größe"{{:?}} 3 1 -5000000000 1.5 1.5
// CHECK-NOT: größe

attn.kernel @print(%x: f32) {
  %warp = attn.role "warp" warps = 1
  %c3 = arith.constant 3 : index
  attn.on %warp {
    %thread = attn.thread_id
    %chosen = arith.cmpi eq, %thread, %c3 : index
    scf.if %chosen {
      %wide = arith.constant -5000000000 : i64
      %half = arith.truncf %x : f32 to bf16
      attn.print "100%d \"größe\"", %thread, %chosen, %wide, %x, %half : index, i1, i64, f32, bf16
    }
  }
}

func.func @main(%x: f32) {
  %c1 = arith.constant 1 : index
  attn.launch @print(%x) grid(%c1)
      : f32
  return
}
