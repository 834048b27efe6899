"""Times the emulator, with strict checks, on one head of size 128 and then on several heads."""

import argparse
import os
import time

import numpy as np

import attn_mlir

PROBLEMS = [(1024, 1), (2048, 1), (4096, 1), (1024, 16)]


def seconds(length: int, heads: int, target: str, repeats: int) -> tuple[float, float]:
    """The least wall time of a call and its processor time. The first call also compiles."""
    q, k, v = np.random.default_rng(0).standard_normal((3, 1, length, heads, 128)).astype("f2")
    times = []
    for _ in range(repeats + 1):
        wall, processor = time.perf_counter(), time.process_time()
        attn_mlir.attention(q, k, v, target=target)
        times.append((time.perf_counter() - wall, time.process_time() - processor))
    return min(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = max(parser.parse_args().repeats, 1)
    print(f"{os.cpu_count()} cores\n")
    print("| Target | Queries x keys | Heads | Wall, s | Processor, s | Processor, ns a score |")
    print("|---|---|---|---|---|---|")
    for target in ("sm_100a", "sm_90a"):
        for length, heads in PROBLEMS:
            wall, processor = seconds(length, heads, target, repeats)
            each = 1e9 * processor / (heads * length**2)
            print(
                f"| `{target}` | {length} x {length} | {heads} "
                f"| {wall:.2f} | {processor:.2f} | {each:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
