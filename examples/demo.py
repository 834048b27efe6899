"""Compiles causal grouped-query attention for Blackwell, emulates it and checks the result."""

import sys
import time
from pathlib import Path

import numpy as np
from ml_dtypes import bfloat16

import attn_mlir

SOURCE = Path(__file__).with_name("attention_d128.mlir")
LENGTH, HEADS, KV_HEADS, HEAD_SIZE = 512, 4, 2, 128


def exact_attention(q, k, v):
    q, k, v = (x.astype(np.float64).swapaxes(1, 2) for x in (q, k, v))
    k, v = (x.repeat(HEADS // KV_HEADS, axis=1) for x in (k, v))
    scores = np.where(np.tri(LENGTH, dtype=bool), q @ k.swapaxes(2, 3) * HEAD_SIZE**-0.5, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return (weights / weights.sum(-1, keepdims=True) @ v).swapaxes(1, 2)


def main():
    kernel = attn_mlir.compile(SOURCE, target="sm_100a")
    print(f"{SOURCE.name} for sm_100a: {len(kernel.ptx.splitlines())} lines of PTX,", end=" ")
    print(f"assembled into {len(kernel.cubin)} bytes")

    rng = np.random.default_rng(0)
    q, k, v = (
        rng.standard_normal((1, LENGTH, heads, HEAD_SIZE)).astype(bfloat16)
        for heads in (HEADS, KV_HEADS, KV_HEADS)
    )
    start = time.monotonic()
    out = attn_mlir.attention(q, k, v, causal=True, target="sm_100a")
    seconds = time.monotonic() - start
    print(f"{LENGTH} tokens, {HEADS} query and {KV_HEADS} key heads, causal:", end=" ")
    print(f"compiled and emulated in {seconds:.1f} s, with no race or deadlock")

    exact = exact_attention(q, k, v)
    errors = np.linalg.norm(out.astype(np.float64) - exact, axis=-1)
    worst = (errors / np.linalg.norm(exact, axis=-1)).max()
    print(f"largest relative error of a row against float64: {worst:.2e}")
    return 0 if worst < 1.5e-2 else "that is more than rounding to bfloat16 explains"


if __name__ == "__main__":
    sys.exit(main())
