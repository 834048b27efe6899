// RUN: fa-opt %s --attn-specialize-roles --canonicalize | FileCheck %s

// Each role gets the shared loop, with its own parts in their order, and only
// the shared values that it uses.
// CHECK-LABEL: @roles
// CHECK:      attn.on %a {
// CHECK-NEXT:   scf.for
// CHECK-NEXT:     arith.muli
// CHECK-NEXT:     attn.print "a first"
// CHECK-NEXT:     attn.print "a second"
// CHECK-NEXT:   }
// CHECK-NEXT:   attn.start_next
// CHECK-NEXT: }
// CHECK-NEXT: attn.on %b {
// CHECK-NEXT:   scf.for
// CHECK-NEXT:     attn.print "b"
// CHECK-NEXT:   }
// CHECK-NEXT:   attn.start_next
// CHECK-NEXT: }
// CHECK-NEXT: }
attn.kernel @roles(%begin: index, %end: index, %step: index) {
  %a = attn.role "a" warps = 1
  %b = attn.role "b" warps = 1
  scf.for %i = %begin to %end step %step {
    %square = arith.muli %i, %i : index
    attn.on %a {
      attn.print "a first", %square : index
    }
    attn.on %b {
      attn.print "b"
    }
    attn.on %a {
      attn.print "a second"
    }
  }
  attn.start_next
}
