"""TileLang's one-tile GEMMs, the only outside kernels that use tcgen05.mma.ws."""

import numpy as np

from . import numerics, toolchain

CONFIGURATIONS = [
    dict(m=64, n=128, k=64, dtype="bfloat16"),
    dict(m=32, n=128, k=64, dtype="bfloat16"),
    dict(m=128, n=128, k=128, dtype="float8_e4m3fn"),
]


def gemm(index, m, n, k, dtype):
    def run(emulate):
        ptx = toolchain.run_python("tilelang", "tilelang_compile.py", CONFIGURATIONS)[index]
        a, b = numerics.integers(0, (m, k), dtype), numerics.integers(1, (n, k), dtype)
        d = numerics.unwritten((m, n), np.float32)
        emulate(ptx, [a, b, d], grid=1, block=128, shared=a.nbytes + b.nbytes)
        numerics.assert_product(d, a, b.T)

    return run


TILELANG = {f"ws_{each['m']}": gemm(index, **each) for index, each in enumerate(CONFIGURATIONS)}
