"""Checks implementations against float64, and times them side by side."""

import statistics
from typing import NamedTuple

import torch
from implementations import Prepare, Run
from workloads import Workload, make_inputs, relative_error

MAX_RELATIVE_ERROR = 1e-2
MAX_FP8_RELATIVE_ERROR = 5e-2


class Result(NamedTuple):
    rates: dict[str, float]
    failures: dict[str, str]


def capture(run: Run) -> tuple[torch.cuda.CUDAGraph, torch.Tensor]:
    """The call as a CUDA graph, so that no implementation pays for its Python."""
    run()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = run()
    out.fill_(torch.nan)  # only a replay can make it right
    return graph, out


def time_in_turns(
    graphs: dict[str, torch.cuda.CUDAGraph], rounds: int, repeats: int = 8
) -> dict[str, float]:
    """Median milliseconds. Taking turns shares out clock drift; each call finds L2 flushed."""
    flush = torch.empty(256 << 20, dtype=torch.int8, device="cuda")
    spans = {name: [] for name in graphs}
    for _ in range(rounds):
        for name, graph in graphs.items():
            torch.cuda._sleep(200_000_000)  # each turn starts from the same power state
            for _ in range(repeats):
                start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
                flush.sum()
                start.record()
                graph.replay()
                end.record()
                spans[name].append((start, end))
    torch.cuda.synchronize()
    return {name: statistics.median(a.elapsed_time(b) for a, b in s) for name, s in spans.items()}


def measure(w: Workload, implementations: dict[str, Prepare], rounds: int = 5) -> Result:
    inputs = make_inputs(w)
    runs, graphs, outputs, failures = {}, {}, {}, {}  # `runs` keeps alive what a graph points to
    for name, prepare in implementations.items():
        try:
            runs[name] = prepare(w, *inputs)
            graphs[name], outputs[name] = capture(runs[name])
        except Exception as refusal:  # A peer may be missing, or refuse in any way.
            failures[name] = f"{type(refusal).__name__}: {refusal}"[:200]
    times = time_in_turns(graphs, rounds)
    for name, out in outputs.items():
        error = relative_error(w, inputs, out)
        if not error < (MAX_FP8_RELATIVE_ERROR if w.fp8 else MAX_RELATIVE_ERROR):
            failures[name] = f"wrong result: relative error {error:.3g}"
    return Result(
        {name: w.rate(ms) for name, ms in times.items() if name not in failures}, failures
    )
