"""Inputs for the outside kernels, and their results in float64."""

import ml_dtypes
import numpy as np

from emulator.hopper.case import aligned_copy


def integers(seed, shape, dtype):
    """Small enough that every sum of products is exact, so a GEMM must match to the bit."""
    return aligned_copy(np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype))


def normal(seed, shape, dtype):
    return aligned_copy(np.random.default_rng(seed).standard_normal(shape).astype(dtype))


def unwritten(shape, dtype=np.float16):
    return aligned_copy(np.full(shape, np.nan, dtype))


def assert_product(d, a, b, c=0):
    np.testing.assert_array_equal(d, a.astype(np.float64) @ b.astype(np.float64) + c)


def assert_attention(out, q, k, v, causal=False):
    """The last two dimensions are tokens and features; the scale is the usual one."""
    rounding = float(ml_dtypes.finfo(v.dtype).eps) / 2 + float(np.finfo(out.dtype).eps) / 2
    q, k, v = (x.astype(np.float64) for x in (q, k, v))
    scores = q @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1])
    if causal:
        scores[..., ~np.tri(*scores.shape[-2:], dtype=bool)] = -np.inf
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    weights /= weights.sum(-1, keepdims=True)
    # Each weight is rounded to the type of V, and the result to its own.
    excess = np.abs(out - weights @ v) / (rounding * (weights @ np.abs(v)))
    assert excess.max() <= 1
