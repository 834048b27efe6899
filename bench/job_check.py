"""Checks a job's result against float64."""

from collections.abc import Iterator

import torch
from jobs import Job, lengths, visible
from torch import Tensor


def _sequence(job: Job, tensor: Tensor, offsets: str, batch: int, length: int) -> Tensor:
    if offsets in job:
        return tensor[int(job[offsets][batch]) :][:length]
    if "page_table" in job and offsets == "cu_seqlens_k":
        return tensor[job["page_table"][batch]].flatten(0, 1)[:length]
    return tensor[batch]


def _errors(job: Job, out: Tensor) -> Iterator[Tensor]:
    queries, keys = lengths(job)
    heads = out.shape[-2]
    for batch in {0, len(queries) // 2, len(queries) - 1}:
        sq, sk, head = int(queries[batch]), int(keys[batch]), int(torch.randint(heads, ()))
        rows = torch.randint(sq, (64,), device="cuda")
        q, got = (_sequence(job, x, "cu_seqlens_q", batch, sq)[:, head] for x in (job["q"], out))
        kv_head = head * job["k"].shape[-2] // heads
        k, v = (_sequence(job, job[x], "cu_seqlens_k", batch, sk)[:, kv_head] for x in "kv")
        s = q.double()[rows] @ k.double().T * q.shape[-1] ** -0.5
        if "score_mod" in job:
            columns = torch.arange(sk, device="cuda")
            s = job["score_mod"](s, batch, head, rows[:, None], columns, *job["aux"])
        s = s.masked_fill(~visible(job, batch, head, rows, sq, sk), -torch.inf)
        want = s.softmax(-1) @ v.double()
        yield (got[rows] - want).norm() / want.norm()


def relative_error(job: Job, out: Tensor) -> float:
    """The worst against float64, over random rows of a few sequences."""
    return float(torch.stack(list(_errors(job, out))).max()) if out.isfinite().all() else torch.inf
