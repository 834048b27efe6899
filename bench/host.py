"""Times the host's share of a cached call from Python, on problems too small to keep a GPU busy."""

import statistics
import time
from dataclasses import replace

import torch
from implementations import ours
from workloads import load_workloads, make_inputs

CALLS, ROUNDS = 200, 15


def main() -> None:
    for w in load_workloads("gqa-d128-8k|decode-gqa-b64|page16"):
        small = replace(w, batch=1, sq=min(w.sq, 256), sk=256)
        run = ours(small, *make_inputs(small))
        seconds = []
        for _ in range(ROUNDS):
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(CALLS):
                run()
            seconds.append(time.perf_counter() - start)
        print(f"{w.name:24}{statistics.median(seconds) / CALLS * 1e6:6.1f} microseconds")


if __name__ == "__main__":
    main()
