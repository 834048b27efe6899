"""TileLang's one-tile GEMMs, which use tcgen05.mma.ws."""

import numpy as np

from . import numerics, toolchain

BF16, FP8 = "bfloat16", "float8_e4m3fn"


def gemm(together, index):
    def run(emulate):
        ptx = toolchain.run_python("tilelang", "tilelang_compile.py", together)[index]
        m, n, k, dtype, b_k_major = together[index]
        a = numerics.integers(0, (m, k), dtype)
        b = numerics.integers(1, (n, k) if b_k_major else (k, n), dtype)
        d = numerics.unwritten((m, n), np.float32)
        emulate(ptx, [a, b, d], grid=1, block=128, shared=a.nbytes + b.nbytes)
        numerics.assert_product(d, a, b.T if b_k_major else b)

    return run


def compiled_together(*configurations):
    """Each is M, N, K, the type, and whether B is K-major. An operand's width sets its swizzle."""
    return {
        f"ws_{m}x{n}x{k}_{dtype}_{'k' if b_k_major else 'mn'}": gemm(configurations, index)
        for index, (m, n, k, dtype, b_k_major) in enumerate(configurations)
    }


MAIN_TILELANG = compiled_together(
    (64, 128, 64, BF16, True), (64, 256, 64, BF16, False), (64, 64, 32, BF16, True)
)
TILELANG = MAIN_TILELANG | compiled_together(
    (32, 128, 64, BF16, True),
    (64, 128, 128, FP8, True),
    (64, 64, 64, FP8, True),
    (64, 256, 128, FP8, False),
    (64, 64, 64, FP8, False),
    (128, 128, 128, FP8, True),
)
