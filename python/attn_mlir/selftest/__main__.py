"""Checks and times this installation on the first GPU, and writes a report to attach to a bug.

It compares probes of single instructions with the emulator, and each family of kernels with
a reference. Without a GPU, it runs a few checks in the emulator.
Exit status: 0 if every check passed, 1 if not, and 2 for a bad option.
"""

import argparse
import os
import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from .._compiler import TARGETS
from . import _checks, _report
from ._processes import FAILED, HUNG, PASSED, SKIPPED, Check, Outcome, run_all

# With the report, that is under five minutes.
_SECONDS = 280
# Each process takes about half a gigabyte of the GPU's memory.
_MOST_JOBS = 8


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text, re.IGNORECASE)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"'{text}' is no regular expression: {error}") from None


def _positive(text: str) -> float:
    if not 0 < float(text) < 1e6:
        raise argparse.ArgumentTypeError(f"expected a positive number, not '{text}'")
    return float(text)


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m attn_mlir.selftest",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--report", type=Path, default="attn-selftest.txt", help="default: %(default)s")
    add("--only", type=_pattern, metavar="REGEX", help="run the checks whose names hold this")
    add("--emulate", choices=TARGETS, help="use no GPU, and emulate this target")
    add("--jobs", type=int, choices=range(1, 65), metavar="N", help="checks that run at once")
    add("--patience", type=_positive, default=1.0, metavar="X", help="multiplies each time limit")
    return parser


def _find_gpu(patience: float) -> _checks.Machine | None:
    """Even asking may hang, so another process does it."""
    (asked,) = run_all([Check("driver", _checks.find_gpu)], 1, float("inf"), patience)
    found = asked.detail
    if isinstance(found, _checks.Machine):
        if found.target in TARGETS:
            return found
        found = f"the {found.name} is {found.target[:-1]}, and kernels need {', '.join(TARGETS)}"
    print(f"There is no GPU to test ({found}).\nThe checks run in the emulator alone.", flush=True)
    return None


def _run(steps: Sequence[tuple[list[Check], int]], end: float, patience: float) -> list[Outcome]:
    """Each step is some checks and how many may run at once. Ctrl-C keeps what is known."""
    found = {
        check.name: Outcome(check.name, SKIPPED, "interrupted", 0.0)
        for checks, _ in steps
        for check in checks
    }
    try:
        for checks, jobs in steps:
            for outcome in run_all(checks, jobs, end, patience):
                found[outcome.name] = outcome
                is_fault = outcome.verdict in (FAILED, HUNG)
                brief = f"{outcome.verdict}: {outcome.name}"
                print(_report.explain(outcome) if is_fault else brief, flush=True)
    except KeyboardInterrupt:
        pass
    return list(found.values())


def main(arguments: Sequence[str] | None = None) -> int:
    parser, start = _make_parser(), time.monotonic()
    options = parser.parse_args(arguments)
    if options.report.is_dir() or not os.access(options.report.parent, os.W_OK):
        parser.error(f"cannot write the report to '{options.report}'; choose a file with --report")
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # The checks already share out the cores.

    gpu = None if options.emulate else _find_gpu(options.patience)
    target = gpu.target if gpu else options.emulate or TARGETS[0]
    jobs = min(len(os.sched_getaffinity(0)), _MOST_JOBS) if not gpu or gpu.is_shared else 1
    steps = [(_checks.correctness(target, on_gpu=gpu is not None), options.jobs or jobs)]
    if gpu:
        steps += [(_checks.models(target), options.jobs or jobs), (_checks.timings(target), 1)]
    only = options.only or re.compile("" if gpu else _checks.SHORT_LIST)
    steps = [([check for check in checks if only.search(check.name)], n) for checks, n in steps]
    if not any(checks for checks, _ in steps):
        parser.error(f"no check's name holds '{only.pattern}'")

    setup = _report.describe_setup(gpu, target)
    outcomes = _run(steps, start + _SECONDS * max(options.patience, 1), options.patience)
    summary = _report.summarise(outcomes, time.monotonic() - start)
    times = _report.tabulate_times(outcomes, gpu) if gpu else []
    options.report.write_text(_report.compose(setup, summary, times, outcomes))
    where = f"On the {gpu.name}" if gpu else f"In the emulator, for {target}"
    print("", *times, f"{where}: {summary}. The report is in {options.report}.", sep="\n")
    return int(any(outcome.verdict != PASSED for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
