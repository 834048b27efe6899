// RUN: fa-opt %s --attn-lower-pipelines --split-input-file --verify-diagnostics

attn.kernel @k() {
  // expected-error @below {{gets 4 arrivals from commits on ring 0, but 0 on ring 1}}
  %p = attn.pipeline "p" stages = 2 rings = 2
  %r = attn.role "r" warps = 4
  %c0 = arith.constant 0 : index
  attn.on %r {
    %s = attn.acquire %p[%c0]
    attn.commit %s
  }
}
