"""Times the host's share of the SDPA drop-in and of PyTorch's, on problems too small to matter."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch

import attn_mlir

CALLS, ROUNDS = 50, 9
Call = dict[str, Any]


def encoder(length: int, *, learned: bool = False) -> Call:
    """As a layer of ViT-B gives them."""
    qkv = torch.randn(1, length, 3, 12, 64, dtype=torch.bfloat16, device="cuda")
    query, key, value = qkv.requires_grad_(learned).permute(2, 0, 3, 1, 4)
    return dict(query=query, key=key, value=value)


def decoder(length: int, *, learned: bool = False) -> Call:
    """One step of Llama-3-8B."""
    like = dict(dtype=torch.bfloat16, device="cuda", requires_grad=learned)
    key, value = (torch.randn(1, 8, length, 128, **like) for _ in "kv")
    return dict(query=torch.randn(1, 32, 1, 128, **like), key=key, value=value, enable_gqa=True)


def masked(length: int, *, learned: bool = False) -> Call:
    mask = torch.ones(1, 1, length, length, dtype=torch.bool, device="cuda")
    return encoder(length, learned=learned) | dict(attn_mask=mask)


def dropped(length: int, *, learned: bool = False) -> Call:
    return encoder(length, learned=learned) | dict(dropout_p=0.1)


CASES = {"ViT-B": encoder, "decoding": decoder, "with a mask": masked, "with dropout": dropped}


def microseconds(function: Callable[..., Any], calls: Sequence[Call]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for arguments in calls:
        function(**arguments)
    return (time.perf_counter() - start) / len(calls) * 1e6


def main() -> None:
    ours = attn_mlir.scaled_dot_product_attention
    theirs = torch.nn.functional.scaled_dot_product_attention
    # PyTorch gets no new lengths, since cuDNN takes tens of milliseconds to plan each.
    columns = "PyTorch", "attn_mlir", "new length", "PyTorch, grad", "attn_mlir, grad"
    print(f"{'microseconds':14}", *(f"{column:>15}" for column in columns))
    for name, make in CASES.items():
        repeated, learned = ([[make(197, learned=x)] * CALLS] * ROUNDS for x in (False, True))
        growing = [[make(20 + ROUNDS * n + turn) for n in range(CALLS)] for turn in range(ROUNDS)]
        runs = (
            (theirs, repeated),
            (ours, repeated),
            (ours, growing),
            (theirs, learned),
            (ours, learned),
        )
        # The columns alternate, so that a slow spell of the CPU meets all alike. The median leaves
        # out the rounds that compile.
        rounds = [[microseconds(f, calls[turn]) for f, calls in runs] for turn in range(ROUNDS)]
        medians = map(statistics.median, zip(*rounds, strict=True))
        print(f"{name:14}", *(f"{median:15.1f}" for median in medians), flush=True)


if __name__ == "__main__":
    main()
