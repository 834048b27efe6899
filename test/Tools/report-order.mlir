// The kernel that clears the loop's counter must not stand in for @k in the report.
//
// RUN: fa-compile %s --emit cubin -o %t.cubin --report %t.html
// RUN: FileCheck %s < %t.html

// CHECK: <h2>k</h2>
// CHECK: ptxas launches each thread with {{[2-9][0-9]}} registers
func.func @f(%m: memref<64xf32>) {
  %n = arith.constant 64 : index
  attn.launch @k(%m) grid(%n) : memref<64xf32>
  return
}
attn.kernel @k(%m: memref<64xf32>) target = sm_90a {
  %r = attn.role "r" warps = 1
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 64 : index
  attn.tile_loop %t = %c0 to %n step %c1 dynamic(%r) {
    attn.on %r {
      %x = memref.load %m[%t] : memref<64xf32>
      %y = math.sin %x : f32
      memref.store %y, %m[%t] : memref<64xf32>
    }
  }
}
