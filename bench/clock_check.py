"""Measures on an H100 what `clock.py --target sm_90a` models: the share of the peak, in cycles.

The GPU's frequency falls with its load, so rates in TFLOP/s cannot tell whether the model is right.
Each argument is a pattern of workload names, then perhaps a colon and schedule parameters.
"""

import argparse
import multiprocessing
from collections.abc import Callable

import torch
from clock import CHIPS
from clock_probes import on_gpu
from tune import try_out, with_schedule
from workloads import Workload, load_workloads, make_inputs

# Of many CTAs, those on the first SM write its cycles and the nanoseconds.
STAMP = """.version 8.8
.target sm_90a
.address_size 64
.entry probe(.param .u64 out) {
.reg .b32 %sm; .reg .b64 %out, %cycles, %time; .reg .pred %first;
ld.param.u64 %out, [out]; mov.u32 %sm, %smid; setp.eq.u32 %first, %sm, 0;
mov.u64 %cycles, %clock64; mov.u64 %time, %globaltimer;
@%first st.global.v2.u64 [%out], {%cycles, %time};
}"""
REPEATS = 5


def measure(w: Workload, schedule: str) -> tuple[float, float]:
    """The cycles and nanoseconds of one call, less what the stamps themselves take."""
    run = with_schedule(schedule, w, *make_inputs(w))
    stamps = torch.zeros(REPEATS + 1, 2, dtype=torch.int64, device="cuda")
    stamp = on_gpu(STAMP, ctas=1024, threads=1)

    def interval(between: Callable[[], object]) -> torch.Tensor:
        torch.cuda._sleep(200_000_000)  # The GPU rests, and the host gets ahead of it.
        for row in stamps:
            between()
            stamp(row.data_ptr())
        return stamps.diff(dim=0).median(dim=0).values

    run()
    return (interval(run) - interval(lambda: None)).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", metavar="PATTERN[: NAME=VALUE...]")
    parts = (case.partition(":") for case in parser.parse_args().cases)
    cases = [
        (w, schedule.strip()) for pattern, _, schedule in parts for w in load_workloads(pattern)
    ]
    with multiprocessing.get_context("fork").Pool() as pool:
        problems = pool.starmap(try_out, cases)

    chip = CHIPS["sm_90a"]
    print(f"{'workload':24}{'of bf16 peak':>12}{'TFLOP/s':>9}{'GHz':>6}  schedule")
    for (w, schedule), problem in zip(cases, problems, strict=True):
        if problem:
            print(f"{w.name:24}{schedule}: {problem}")
            continue
        cycles, time = measure(w, schedule)
        share = w.flops / (cycles * chip.sms * chip.flops_per_cycle)
        figures = f"{share:12.1%}{w.flops / time / 1e3:9.0f}{cycles / time:6.2f}"
        print(f"{w.name:24}{figures}  {schedule}", flush=True)


if __name__ == "__main__":
    main()
