"""Triton's matmul and attention, and one Gluon kernel for every layout of an MMA."""

import functools
import itertools

import ml_dtypes
import numpy as np

import attn_mlir

from . import numerics, toolchain

TYPES = {"bf16": ml_dtypes.bfloat16, "fp16": np.float16, "fp8e4nv": ml_dtypes.float8_e4m3fn}


def descriptor(dtype, *block, **layout):
    return dict(dtype=dtype, block=block, **layout)


class Kernel:
    """Compiled with all the others when the first one runs."""

    configurations = []  # noqa: RUF012

    def __init__(self, kernel, parameters, constants, chip=100, **options):
        self.index = len(self.configurations)
        self.parameters = parameters
        self.configurations.append(
            dict(
                kernel=kernel,
                parameters=parameters,
                constants=constants,
                chip=chip,
                options=options,
            )
        )

    @staticmethod
    @functools.cache
    def compile_all():
        return toolchain.run_python("triton", "triton_compile.py", Kernel.configurations)

    def launch(self, emulate, grid, *values):
        compiled = self.compile_all()[self.index]
        maps, arguments = iter(compiled["maps"]), []
        for kind, value in zip(self.parameters.values(), values, strict=True):
            if isinstance(kind, dict):
                facts = next(maps)
                swizzle = (0, 32, 64, 128)[facts["swizzle"]]
                arguments.append(attn_mlir.TensorMap(value, facts["block_size"], swizzle=swizzle))
                arguments += [*map(np.int32, value.shape), np.int64(value.shape[1]), np.int64(1)]
            else:
                arguments.append(value)
        unused_scratch = [np.uint64(0)] * 2
        emulate(
            compiled["ptx"],
            arguments + unused_scratch,
            grid=(grid[0] * compiled["ctas"], *grid[1:]),
            cluster=compiled["ctas"],
            block=32 * compiled["warps"],
            shared=compiled["shared"],
        )


def matmul(dtype="bf16", rows=128, step=64, b_k_major=True, specialize=False, ctas=1, chip=100):
    kernel = Kernel(
        "matmul",
        dict(
            a=descriptor(dtype, rows, step),
            b=descriptor(dtype, *((128, step) if b_k_major else (step, 128))),
            d=descriptor("fp16", rows, 128),
            depth="i32",
        ),
        dict(b_k_major=b_k_major, specialize=specialize),
        chip,
        num_ctas=ctas,
    )

    def run(emulate):
        m, n, k = 2 * rows - 24, 208, 336  # Every edge is ragged.
        a = numerics.integers(0, (m, k), TYPES[dtype])
        b = numerics.integers(1, (n, k) if b_k_major else (k, n), TYPES[dtype])
        d = numerics.unwritten((m, n))
        kernel.launch(emulate, (2, 2), a, b, d, np.int32(k))
        numerics.assert_product(d, a, b.T if b_k_major else b)

    return run


def attention(dtype="bf16", rows=128, specialize=False, chip=100):
    keys = descriptor(dtype, 64, 64)
    kernel = Kernel(
        "attention",
        dict(
            q=descriptor(dtype, rows, 64),
            k=keys,
            v=keys,
            out=descriptor("fp16", rows, 64),
            length="i32",
            scale="fp32",
        ),
        dict(specialize=specialize),
        chip,
        num_stages=2,
    )

    def run(emulate):
        q = numerics.normal(0, (2 * rows, 64), TYPES[dtype])
        k, v = (numerics.normal(seed, (320, 64), TYPES[dtype]) for seed in (1, 2))
        out = numerics.unwritten(q.shape)
        kernel.launch(emulate, (2,), q, k, v, out, np.int32(len(k)), np.float32(64**-0.5))
        numerics.assert_attention(out, q, k, v)

    return run


def one_mma(ctas, m, a_in_tmem, dtype, b_k_major, swizzle, access="32x32b"):
    k = 128 // np.dtype(TYPES[dtype]).itemsize
    # Each CTA's part of an MN-major B spans two swizzle atoms, if 256 columns allow it.
    n = 64 if b_k_major else min(256, 2 * ctas * swizzle * k // 128)
    b_shape, b_split = ((n, k), [1, 0]) if b_k_major else ((k, n), [0, 1])
    kernel = Kernel(
        "one_mma",
        dict(
            a=descriptor(dtype, m, k, swizzle=swizzle, split=[[1, 0]] * (ctas - 1)),
            b=descriptor(dtype, *b_shape, swizzle=swizzle, split=[b_split] * (ctas - 1)),
            a_data=f"*{dtype}",
            d="*fp32",
        ),
        dict(a_in_tmem=a_in_tmem, b_k_major=b_k_major, access=access),
        num_ctas=ctas,
    )

    def run(emulate):
        a = numerics.integers(0, (m, k), TYPES[dtype])
        b = numerics.integers(1, b_shape, TYPES[dtype])
        c, d = (numerics.integers(2, (m, n), np.float32) for _ in "cd")
        kernel.launch(emulate, (1,), a, b, a, d)
        numerics.assert_product(d, a, b.T if b_k_major else b, c)

    return run


TRITON = {
    "matmul": matmul(),
    "matmul_specialized": matmul(b_k_major=False, specialize=True),
    "matmul_64_rows_fp8": matmul("fp8e4nv", rows=64),
    "matmul_short_steps": matmul("fp16", step=16),
    "matmul_two_ctas": matmul(rows=256, ctas=2),
    "attention": attention(),
    "attention_64_rows": attention("fp16", rows=64),
    "attention_specialized": attention(specialize=True),
    "attention_fp8": attention("fp8e4nv"),
    "hopper_matmul": matmul(b_k_major=False, chip=90),
    "hopper_matmul_fp8": matmul("fp8e4nv", chip=90),
    "hopper_attention": attention(chip=90),
    "hopper_attention_fp8": attention("fp8e4nv", rows=64, chip=90),
}

#: CTAs, M, and whether A is in TMEM. Gluon refuses a pair at M=128 with A in TMEM.
SHAPES = [(1, 64, 0), (1, 64, 1), (1, 128, 0), (1, 128, 1), (2, 128, 0), (2, 256, 0), (2, 256, 1)]

GLUON = {
    f"{ctas}x{m // ctas}_{'ts' if ts else 'ss'}_{dtype}_{'k' if k_major else 'mn'}{swizzle}": (
        one_mma(ctas, m, ts, dtype, k_major, swizzle)
    )
    for (ctas, m, ts), dtype, k_major, swizzle in itertools.product(
        SHAPES, ("bf16", "fp8e4nv"), (True, False), (32, 64, 128)
    )
} | {
    f"access_{access}_{m}": one_mma(1, m, True, "bf16", True, 128, access)
    for access, m in itertools.product(("16x64b", "16x128b", "16x256b"), (64, 128))
}
