"""A hand-written kernel and manifest that show what the runtime computes."""

import copy
import json

import attn_mlir
from attn_mlir._compiler import Artifacts

# Each CTA stores `value` at out[its index].
PTX = """\
.version 8.8
.target sm_90a
.address_size 64

.visible .entry probe(.param .b64 out, .param .b64 value) {
  .reg .b32 %r;
  .reg .b64 %d<3>;
  ld.param.b64 %d0, [out];
  ld.param.b64 %d1, [value];
  mov.u32 %r, %ctaid.x;
  mad.wide.u32 %d2, %r, 8, %d0;
  st.global.b64 [%d2], %d1;
  ret;
}
"""

ONE, ZERO, ADDRESS, SIZE, A, B, RESULT = range(7)

_MANIFEST = {
    "version": 1,
    "name": "probe",
    "target": "sm_90a",
    "arguments": [
        dict(name="out", kind="tensor", dtype="i64", shape=[None], strides=[1], written=True),
        dict(name="a", kind="scalar", dtype="i64"),
        dict(name="b", kind="scalar", dtype="i64"),
    ],
    "values": [
        *(["const", 1], ["const", 0], ["address", 0], ["size", 0, 0], ["scalar", 1], ["scalar", 2]),
        ["add", A, B],
    ],
    "checks": [],
    "workspace": ZERO,
    "launches": [
        {
            "kernel": "probe",
            "guard": ONE,
            "grid": [SIZE, ONE, ONE],
            "threads": 1,
            "shared": 0,
            "parameters": [dict(kind="b64", value=ADDRESS), dict(kind="b64", value=RESULT)],
        }
    ],
}


def manifest(result=None):
    fresh = copy.deepcopy(_MANIFEST)
    fresh["values"][RESULT] = result or fresh["values"][RESULT]
    return fresh


def kernel(manifest):
    text = manifest if isinstance(manifest, bytes) else json.dumps(manifest).encode()
    return attn_mlir.Kernel(Artifacts(text, PTX.encode(), b""), bytes)
