"""The least work that a job needs, and the time that the machine's limits give it."""

from typing import NamedTuple

import torch
from jobs import Job, lengths, normal, visible
from timing import capture, time_in_turns
from torch import Tensor


class Limits(NamedTuple):
    flops_per_ms: float
    bytes_per_ms: float


def measure_limits() -> Limits:
    """Those of a large matrix product, and of summing a large array."""
    matrix, array = normal(8192, 8192), torch.zeros(1 << 29, device="cuda")
    runs = {"product": lambda: matrix @ matrix, "sum": array.sum}
    captured = {name: capture(run) for name, run in runs.items()}
    ms = time_in_turns({name: graph for name, (graph, _) in captured.items()}, rounds=1)
    return Limits(2 * len(matrix) ** 3 / ms["product"], array.nbytes / ms["sum"])


def count_scores(job: Job) -> float:
    """For one head. The first head of the first sequence stands for all under a `mask_mod`."""
    queries, keys = lengths(job)
    if "mask_mod" not in job:
        hidden = queries * (queries - 1) // 2 if job.get("causal") else 0
        return float((queries * keys - hidden).sum())
    sq, sk = int(queries[0]), int(keys[0])
    parts = torch.arange(sq, device="cuda").split(2048)
    return len(queries) * sum(float(visible(job, 0, 0, rows, sq, sk).sum()) for rows in parts)


def least_ms(job: Job, limits: Limits) -> float:
    q, k, v = job["q"], job["k"], job["v"]
    columns = q.shape[-1] + v.shape[-1]
    flops = 2 * count_scores(job) * q.shape[-2] * columns
    cache = int(lengths(job)[1].sum()) * k.shape[-2] * columns * k.element_size()
    arrays = sum(x.nbytes for x in job.get("aux", ()) if isinstance(x, Tensor))
    moved = q.nbytes + 2 * q[..., 0].numel() * v.shape[-1] + cache + arrays
    return max(flops / limits.flops_per_ms, moved / limits.bytes_per_ms)
