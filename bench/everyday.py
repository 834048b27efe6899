"""Checks and times everyday jobs on the GPU at hand, and prints their shares of the roofline.

    python bench/everyday.py [--only REGEX] [--invariant]    the named jobs of jobs.py
    python bench/everyday.py --sweep 200 [--seed 0]          random jobs; prints the worst

The roofline is the time that the visible scores need at the rate of a large matrix product, or the
time to move each byte once, whichever is longer. A wrong result makes the exit status 1.
"""

import argparse
import re
import sys
from functools import partial
from typing import NamedTuple

import job_check
import jobs
import roofline
from timing import MAX_FP8_RELATIVE_ERROR, MAX_RELATIVE_ERROR, capture, time_in_turns

import attn_mlir

WORST_SHOWN = 20


class Row(NamedTuple):
    share: float
    text: str
    is_right: bool


def measure(name: str, job: jobs.Job, limits: roofline.Limits, invariant: bool) -> Row:
    modes = {"default": False, "invariant": True} if invariant else {"default": False}
    captured = {
        mode: capture(partial(attn_mlir.attention, **job, batch_invariant=flag))
        for mode, flag in modes.items()
    }
    ms = time_in_turns({mode: graph for mode, (graph, _) in captured.items()}, rounds=1)
    share = roofline.least_ms(job, limits) / ms["default"]
    error = max(job_check.relative_error(job, out) for _, out in captured.values())
    is_right = error < (MAX_FP8_RELATIVE_ERROR if job["q"].itemsize == 1 else MAX_RELATIVE_ERROR)
    text = f"{share:5.0%}" + "".join(f"{1e3 * time:11.1f}" for time in ms.values()) + f"  {name}"
    return Row(share, text if is_right else f"{text}: WRONG by {error:.3g}", is_right)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", default="", help="a pattern of job names")
    parser.add_argument("--invariant", action="store_true", help="also time batch_invariant=True")
    parser.add_argument("--sweep", type=int, default=0, metavar="COUNT")
    parser.add_argument("--seed", type=int, default=0, help="of the sweep's first job")
    arguments = parser.parse_args()

    limits, rows = roofline.measure_limits(), []
    print(f"{limits.flops_per_ms / 1e9:.0f} TFLOP/s, {limits.bytes_per_ms / 1e6:.0f} GB/s")
    print(f"share{'µs':>11}" + f"{'invariant':>11}" * arguments.invariant)
    if arguments.sweep:
        for seed in range(arguments.seed, arguments.seed + arguments.sweep):
            name, job = jobs.draw(seed)
            rows.append(measure(f"seed {seed}: {name}", job, limits, arguments.invariant))
        for row in sorted(rows, key=lambda row: (row.is_right, row.share))[:WORST_SHOWN]:
            print(row.text)
    else:
        for name, make in jobs.EVERYDAY.items():
            if re.search(arguments.only, name):
                rows.append(measure(name, make(), limits, arguments.invariant))
                print(rows[-1].text, flush=True)
    return int(not all(row.is_right for row in rows))


if __name__ == "__main__":
    sys.exit(main())
