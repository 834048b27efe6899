"""CUTLASS's GEMMs and attention kernels, with the parameters that its own host code builds."""

import ctypes
import re
from ctypes import POINTER, c_int, c_uint, c_uint64, c_void_p

import ml_dtypes
import numpy as np

import attn_mlir

from . import numerics, toolchain

TYPES = {
    "half_t": np.float16,
    "bfloat16_t": ml_dtypes.bfloat16,
    "float_e4m3_t": ml_dtypes.float8_e4m3fn,
}
#: By their CUtensorMapDataType.
MAP_TYPES = {0: np.uint8, 6: np.float16, 9: ml_dtypes.bfloat16}

_Encode = ctypes.CFUNCTYPE(
    *(c_int, c_void_p, c_int, c_uint, c_uint64),
    *[POINTER(c_uint64)] * 2,
    *[POINTER(c_uint)] * 2,
    *[c_int] * 4,
)


@_Encode
def _encode(into, dtype, rank, address, sizes, strides, box, steps, _interleave, swizzle, *_):
    encoded = attn_mlir.TensorMap.encode(
        MAP_TYPES[dtype],
        address,
        sizes[:rank],
        strides[: rank - 1],
        box[:rank],
        element_strides=steps[:rank],
        swizzle=(0, 32, 64, 128)[swizzle],
    )
    ctypes.memmove(into, bytes(encoded), 128)
    return 0


class _Launch(ctypes.Structure):
    _fields_ = (
        ("encode", _Encode),
        ("sm_count", c_int),
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("cluster", c_uint * 3),
        ("shared", c_uint),
        ("parameter_bytes", c_uint),
        ("parameter", ctypes.c_ubyte * 4096),
    )


def launch(emulate, source, macros, arrays, sizes):
    ptx, host = toolchain.run_nvcc(source, **macros)
    plan = ctypes.CDLL(str(host)).plan
    plan.restype = c_void_p
    facts = _Launch(_encode, sm_count=2)
    assert plan(ctypes.byref(facts), *(c_void_p(x.ctypes.data) for x in arrays), *sizes)
    emulate(
        ptx,
        [bytes(facts.parameter[: facts.parameter_bytes])],
        grid=tuple(facts.grid),
        block=tuple(facts.block),
        cluster=tuple(facts.cluster),
        shared=facts.shared,
        memory=arrays,
    )


def gemm(element, rows, cluster, layout_b):
    macros = dict(
        ELEMENT=element, TILE_M=rows, CLUSTER_M=cluster[0], CLUSTER_N=cluster[1], LAYOUT_B=layout_b
    )

    def run(emulate):
        m, n, k = 2 * rows - 24, 464, 592  # Every edge is ragged.
        k_major = layout_b == "ColumnMajor"
        a = numerics.integers(0, (m, k), TYPES[element])
        b = numerics.integers(1, (n, k) if k_major else (k, n), TYPES[element])
        d = numerics.unwritten((m, n))
        launch(emulate, "gemm.cu", macros, [a, b, d], (m, n, k))
        numerics.assert_product(d, a, b.T if k_major else b)

    return run


def fmha(emulate):
    length, heads = 512, 2
    q, k, v = (numerics.normal(seed, (length, heads, 128), np.float16) for seed in range(3))
    out = numerics.unwritten(q.shape)
    launch(emulate, "fmha.cu", dict(ELEMENT="half_t"), [q, k, v, out], (length, heads))
    numerics.assert_attention(*(x.swapaxes(0, 1) for x in (out, q, k, v)), causal=True)


def mla(emulate):
    batch, length = 2, 384
    q = numerics.normal(0, (batch, 128, 576), np.float16)
    cache = numerics.normal(1, (batch, length, 576), np.float16)
    out = numerics.unwritten((batch, 128, 512))
    launch(emulate, "mla.cu", dict(ELEMENT="half_t"), [q, cache, out], (batch, length))
    numerics.assert_attention(out, q, cache, cache[..., :512])


def repaired_mla(emulate):
    """Warps exchange row maxima through one buffer, and nothing keeps a warp's next write behind
    its partner's read: run the exchange's barrier before each write too. At the end 256 threads
    arrive at a barrier for 160 that nobody waits on: drop that arrival."""
    write_and_barrier = r"st\.shared\.f32[^;]*;((?:\s*mov[^;]*;){2}[^;]*bar\.sync[^;]*;)"

    def repair(ptx, *arguments, **options):
        head, _, tail = re.sub(write_and_barrier, r"\1\n\g<0>", ptx).rpartition("bar.arrive")
        emulate(f"{head}//{tail}", *arguments, **options)

    mla(repair)


CUTLASS = {
    "gemm_pair": gemm("bfloat16_t", 256, (2, 1), "ColumnMajor"),
    "gemm_one_cta": gemm("bfloat16_t", 128, (1, 1), "ColumnMajor"),
    "gemm_two_pairs_fp8": gemm("float_e4m3_t", 128, (2, 2), "RowMajor"),
    "fmha": fmha,
    "repaired_mla": repaired_mla,
}
