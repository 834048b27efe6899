"""Shows what bounds each job of run.py, everyday.py, backward.py and key_lists.py, with ncu.

    python bench/bounds.py [--only REGEX]

For each kernel that takes 2% of its job or more, it prints how busy each unit is, in percent of
the unit's peak. The GPU keeps its own clock, which falls when a kernel reaches the power limit.
"""

import argparse
import csv
import itertools
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial

import backward
import jobs
import key_lists
import torch
from implementations import ours
from workloads import Workload, load_workloads, make_inputs

import attn_mlir

Run = Callable[[], object]

TIME, CYCLES = "gpu__time_duration.sum", "sm__cycles_elapsed.max"
UNITS = {
    name: f"{counter}.avg.pct_of_peak_sustained_elapsed"
    for name, counter in dict(
        tensor="sm__pipe_tensor_cycles_active",
        MUFU="sm__inst_executed_pipe_xu",
        issue="sm__issue_active",
        shared="l1tex__throughput",
        L2="lts__throughput",
        HBM="dram__throughput",
    ).items()
}
LEAST_SHOWN = 0.02


def prepare_workload(workload: Workload) -> Run:
    return ours(workload, *make_inputs(workload))


def prepare_forward(make: Callable[[], jobs.Job]) -> Run:
    return partial(attn_mlir.attention, **make())


def prepare_backward(make: Callable[[], jobs.Job]) -> Run:
    job = make()
    inputs = [job[name].requires_grad_() for name in "qkv"]
    out = attn_mlir.attention(**job)
    return partial(torch.autograd.grad, out, inputs, jobs.normal(*out.shape), retain_graph=True)


def list_jobs() -> Iterator[tuple[str, Callable[[], Run]]]:
    for workload in load_workloads(""):
        yield workload.name, partial(prepare_workload, workload)
    for prefix, table, prepare in (
        ("", jobs.EVERYDAY, prepare_forward),
        ("topk-", key_lists.JOBS, prepare_forward),
        ("train-", backward.JOBS, prepare_backward),
    ):
        for name, make in table.items():
            yield prefix + name, partial(prepare, make)


def run_jobs(only: str) -> None:
    # NVTX ranges belong to a thread, so the backward pass must stay on this one.
    torch.autograd.set_multithreading_enabled(False)
    for name, prepare in list_jobs():
        if re.search(only, name):
            run = prepare()
            with torch.cuda.nvtx.range(name), torch.cuda.profiler.profile():
                run()
            del run
            torch.cuda.empty_cache()


def read_counters(only: str) -> list[dict[str, str]]:
    """A row for each launch."""
    with tempfile.NamedTemporaryFile("r") as log:
        command = ["ncu", "--clock-control=none", "--profile-from-start=off", "--nvtx"]
        command += ["--csv", "--page=raw", "--print-units=base", f"--log-file={log.name}"]
        command += ["--metrics", ",".join([TIME, CYCLES, *UNITS.values()])]
        subprocess.run([*command, sys.executable, __file__, "--run", "--only", only], check=True)
        return list(csv.DictReader(line for line in log if line.startswith('"')))[1:]


def number(launch: dict[str, str], counter: str) -> float:
    return float(launch[counter].replace(",", ""))


def job_of(launch: dict[str, str]) -> str:
    return next(text for title, text in launch.items() if "Push/Pop" in title).split(":")[1]


def print_table(launches: list[dict[str, str]]) -> None:
    print(f"{'µs':>60}{'GHz':>8}" + "".join(f"{unit:>8}" for unit in UNITS))
    for job, group in itertools.groupby(launches, job_of):
        kernels: dict[str, list[dict[str, str]]] = {}
        for launch in group:
            kernels.setdefault(launch["Kernel Name"], []).append(launch)
        times = {name: sum(number(x, TIME) for x in own) for name, own in kernels.items()}
        for name, own in kernels.items():
            if times[name] < LEAST_SHOWN * sum(times.values()):
                continue
            rate = sum(number(x, CYCLES) for x in own) / times[name]
            busy = (sum(number(x, c) * number(x, TIME) for x in own) for c in UNITS.values())
            print(
                f"{job:24}{name.removeprefix('attention_'):26.25}{times[name] / 1e3:10.1f}"
                f"{rate:8.2f}" + "".join(f"{total / times[name]:8.0f}" for total in busy)
            )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", default="", help="a pattern of job names")
    parser.add_argument("--run", action="store_true", help="only run the jobs, under a profiler")
    arguments = parser.parse_args()
    if arguments.run:
        run_jobs(arguments.only)
    else:
        print_table(read_counters(arguments.only))


if __name__ == "__main__":
    main()
