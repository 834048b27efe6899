"""A kernel with its inputs, and what it means for two runs of it to agree."""

import hashlib
import random
from dataclasses import dataclass

import numpy as np

import attn_mlir

from ..snippets import expand

SHARED = 49152

#: Copy all of shared memory from `%in`, and to this CTA's part of `%out`.
FILL = f"""FOR(%i, {SHARED // 2048}) mad.lo.u32 %a, %i, 128, %t; mad.wide.u32 %rd0, %a, 16, %in;
    ld.global.v4.u32 {{%r0, %r1, %r2, %r3}}, [%rd0]; mad.lo.u32 %a, %a, 16, %smem;
    st.shared.v4.u32 [%a], {{%r0, %r1, %r2, %r3}}; ENDFOR"""
DUMP = f"""FOR(%i, {SHARED // 2048}) mad.lo.u32 %a, %i, 128, %t; mad.lo.u32 %b, %a, 16, %smem;
    ld.shared.v4.u32 {{%r0, %r1, %r2, %r3}}, [%b]; mad.lo.u32 %a, %rank, {SHARED // 16}, %a;
    mad.wide.u32 %rd0, %a, 16, %out; st.global.v4.u32 [%rd0], {{%r0, %r1, %r2, %r3}}; ENDFOR"""

TEMPLATE = """.version 8.8
.target sm_90a
.address_size 64
.extern .shared .align 1024 .b8 smem[];
.entry case(.param .u64 in, .param .u64 out, .param .align 64 .b8 map[128])
.reqnctapercluster {cluster}
{{
.shared .align 8 .b64 full;
.reg .b16 %h<8>;
.reg .b32 %t, %rank, %smem, %a, %b, %i, %r<160>;
.reg .b64 %in, %out, %map, %rd<8>;
.reg .pred %first, %p<8>;
ld.param.u64 %in, [in]; ld.param.u64 %out, [out]; mov.u64 %map, map; cvta.param.u64 %map, %map;
mov.u32 %t, %tid.x; setp.eq.u32 %first, %t, 0; mov.u32 %rank, %cluster_ctarank;
mov.u32 %smem, smem;
{body}
ret;
}}
"""


@dataclass
class Map:
    """The arguments of cuTensorMapEncodeTiled, over a case's input or its output."""

    on_output: bool
    offset: int
    dtype: np.dtype
    sizes: list
    strides: list
    box: list
    steps: list
    swizzle: int
    fill_nan: bool


@dataclass
class Case:
    body: str
    source: np.ndarray
    #: The output's initial contents. Its NaNs are compared as NaNs, whatever their payload.
    out: np.ndarray
    map: Map | None = None
    cluster: int = 1
    #: Relative and absolute; None asks for the same bits.
    tolerance: tuple | None = None

    @property
    def ptx(self):
        return TEMPLATE.format(body=expand(self.body), cluster=self.cluster)

    def emulate(self):
        source, out = aligned_copy(self.source), aligned_copy(self.out)
        encoded = bytes(128)
        if spec := self.map:
            encoded = attn_mlir.TensorMap.encode(
                spec.dtype,
                (out if spec.on_output else source).ctypes.data + spec.offset,
                spec.sizes,
                spec.strides,
                spec.box,
                element_strides=spec.steps,
                swizzle=spec.swizzle,
                fill_nan=spec.fill_nan,
            )
        launch = dict(grid=self.cluster, cluster=self.cluster, block=128, shared=SHARED)
        attn_mlir.emulate(self.ptx, [source, out, encoded], strict=True, **launch)
        return out

    def assert_agree(self, emulated, real):
        if self.tolerance:
            emulated, real = emulated.astype(np.float64), real.astype(np.float64)
            np.testing.assert_allclose(emulated, real, *self.tolerance)
        else:
            np.testing.assert_array_equal(bits(emulated), bits(real))


def aligned_copy(array):
    """As aligned as memory from the driver."""
    room = np.empty(array.nbytes + 256, np.uint8)
    copy = room[-room.ctypes.data % 256 :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def bits(array):
    with np.errstate(invalid="ignore"):
        return np.where(array != array, 0x7F, array.view(f"u{array.itemsize}"))


def digest(array):
    return hashlib.sha256(bits(array).tobytes()).hexdigest()[:12]


def random_bytes(rng, count):
    return np.frombuffer(rng.randbytes(count), np.uint8)


def named(name, make, *arguments):
    """The name seeds the generator, so a case never changes when others are added."""
    return name, lambda: make(random.Random(name), *arguments)


def seeded(count, make):
    return dict(named(f"{make.__name__}-{seed}", make) for seed in range(count))
