// What ptxas says reaches the user, at the kernel or op that it is about.
//
// RUN: split-file --leading-lines %s %t
// RUN: not fa-compile %t/refused.mlir --emit cubin -o %t/out 2>&1 | FileCheck %s --check-prefix=REFUSED
// RUN: fa-compile %t/spills.mlir --emit cubin -o %t/out 2>&1 | FileCheck %s --check-prefix=SPILLS
// RUN: fa-compile %t/serial.mlir --emit cubin -o %t/out 2>&1 | FileCheck %s --check-prefix=SERIAL
//
// Without the kernel's bound on CTAs, ptxas drops setmaxnreg.
// RUN: chmod +x %t/forgetful && sed -i '/^$/d' %t/forgetful
// RUN: fa-compile %root/examples/gemm_sm90.mlir --ptxas %t/forgetful --emit cubin -o %t/out 2>&1 \
// RUN:   | FileCheck %s --check-prefix=DROPPED
// DROPPED: gemm_sm90.mlir:{{.*}} warning: ptxas: {{.*}}'setmaxnreg' ignored
//
// The examples give it nothing to say.
// RUN: bash -c 'for file in %root/examples/gemm*.mlir %root/examples/attention_sm100.mlir; do \
// RUN:   fa-compile $file --emit cubin -o %t/out 2>&1; done' | count 0

//--- refused.mlir
attn.kernel @refused() {
  %warp = attn.role "warp" warps = 1
  attn.on %warp {
    // REFUSED: refused.mlir:[[@LINE+1]]:5: error: ptxas: Not a name of any known instruction: 'ponder'
    attn.inline_ptx "ponder;"
  }
}

//--- spills.mlir
!tile = tensor<128x128xf32, #attn.layout<rows>>
!smem = !attn.smem<128x128xf32, swizzle = 128>
// SPILLS: spills.mlir:[[@LINE+1]]:1: warning: ptxas spills {{[0-9]+}} bytes of registers in 'spills'
attn.kernel @spills() {
  %smem = attn.smem.region "smem" : !smem
  %busy = attn.role "busy" warps = 4
  %idle = attn.role "idle" warps = 4 instances = 7
  attn.on %busy {
    %held = attn.tile.load %smem : !smem -> !tile
    attn.sync
    attn.tile.store %held, %smem : !tile, !smem
  }
}

//--- serial.mlir
!operand = !attn.smem<64x64xbf16, swizzle = 128>
!sums = tensor<64x64xf32, #attn.layout<fragment>>
// A call between a product and its wait makes ptxas give up on overlapping them.
// SERIAL: serial.mlir:[[@LINE+1]]:1: warning: ptxas: {{.*}}wgmma.mma_async instructions are serialized
attn.kernel @serial() target = sm_90a {
  %a = attn.smem.region "a" : !operand
  %out = attn.smem.region "out" : !attn.smem<64x64xf32>
  %group = attn.role "group" warps = 4
  attn.on %group {
    %future = attn.wgmma %a, %a : !operand, !operand -> !attn.future<!sums>
    attn.print "in flight"
    %sums = attn.wgmma.wait %future : !attn.future<!sums>
    attn.tile.store %sums, %out : !sums, !attn.smem<64x64xf32>
  }
}

//--- forgetful
#!/bin/sh
for argument; do
  case $argument in */input) sed -i '/minnctapersm/d; /reqntid/d' "$argument" ;; esac
done
exec ptxas "$@"
