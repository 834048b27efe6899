"""Times jobs beside ones with ten times the batch, or ten times the visible scores.

    python bench/growth.py [--only REGEX]

Cost should follow the visible scores, so each ratio should be near 10, or below it.
"""

import argparse
import re
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from jobs import Job, dense, first_and_recent, ints, neighbours, packed, served, skewed
from timing import capture, time_in_turns

import attn_mlir


def documents(times: int) -> Job:
    lengths = skewed(24, 32768) * times
    job = dense(1, sum(lengths), 8, 2, 128, aux=(ints(np.repeat(range(len(lengths)), lengths)),))
    return job | dict(mask_mod=lambda b, h, i, j, owner: (owner[i] == owner[j]) & (j <= i))


def kept_blocks(count: int) -> Job:
    kept = torch.rand(12, 256, 256, device="cuda").argsort(-1) < count
    job = dense(1, 32768, 12, 12, 128, aux=(kept,))
    return job | dict(mask_mod=lambda b, h, i, j, kept: kept[h, i // 128, j // 128])


# Each takes 1 or 10.
JOBS: dict[str, Callable[[int], Job]] = {
    "batch of 197 tokens": lambda n: dense(128 * n, 197, 16, 16, 64),
    "batch of 1k, causal": lambda n: dense(4 * n, 1024, 16, 16, 128, causal=True),
    "packed sequences of 100": lambda n: packed([100] * 5000 * n, 4, 4, 64),
    "packed documents": lambda n: packed(skewed(24, 16384) * n, 8, 2, 128, causal=True),
    "decoding batch": lambda n: served([1] * 256 * n, skewed(256, 256 * 512) * n),
    "decoding, pages of 1": lambda n: served([1] * 32 * n, [2048] * 32 * n, page=1),
    "mixed step": lambda n: served(([256] + [1] * 63) * n, [2048] * 64 * n),
    "length under a window": lambda n: dense(1, 16384 * n, 32, 8, 64, window=(511, 0)),
    "length under documents": documents,
    "length under first and recent": lambda n: first_and_recent(4, 1024, 32768 * n, 8, 2, 128),
    "batch of neighbourhoods": lambda n: neighbours(n, 128, 6, 16, 16, 64),
    "kept blocks": lambda n: kept_blocks(12 * n),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", default="", help="a pattern of job names")
    only = parser.parse_args().only
    print(f"{'µs':32}{'once':>10}{'ten times':>10}{'ratio':>8}")
    for name in filter(re.compile(only).search, JOBS):
        runs = {str(n): partial(attn_mlir.attention, **JOBS[name](n)) for n in (1, 10)}
        captured = {label: capture(run) for label, run in runs.items()}
        graphs = {label: graph for label, (graph, _) in captured.items()}
        small, large = time_in_turns(graphs, rounds=1).values()
        print(f"{name:32}{1e3 * small:10.0f}{1e3 * large:10.0f}{large / small:8.1f}", flush=True)


if __name__ == "__main__":
    main()
