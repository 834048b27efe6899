"""Checks lengths, offsets and page numbers on the host, where reading them needs no sync."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._problem import Problem


def check(problem: Problem, inputs: Mapping[str, Any]) -> None:
    values: dict[str, NDArray[np.int64]] = {
        name: np.asarray(inputs[name]).astype(np.int64)
        for name in ("cu_seqlens_q", "cu_seqlens_k", "seqlens_k", "page_table")
        if name in problem.arrays
    }
    queries, capacity = (_lengths(problem, values, tensor) for tensor in "qk")
    if "seqlens_k" not in values:
        return
    keys = values["seqlens_k"]
    if "page_table" in values:
        capacity = capacity * values["page_table"].shape[1]
    if (wrong := np.flatnonzero((keys < 0) | (keys > capacity))).size:
        b = wrong[0]
        raise ValueError(f"'seqlens_k' must be from 0 to {capacity[b]} at [{b}], not {keys[b]}")
    if "page_table" in values:
        _check_pages(problem, values["page_table"], queries, keys)


def _lengths(problem: Problem, values: Mapping[str, NDArray[Any]], tensor: str) -> NDArray[Any]:
    """The rows that `tensor` has for each sequence, or in each page."""
    name, shape = f"cu_seqlens_{tensor}", problem.arrays[tensor].shape
    if name not in values:
        return np.full(problem.batch, shape[1])
    offsets = values[name]
    if (wrong := np.flatnonzero((np.diff(offsets, prepend=0) < 0) | (offsets > shape[0]))).size:
        raise ValueError(
            f"'{name}' must not decrease, and must lie within the {shape[0]} rows of '{tensor}', "
            f"but is {offsets[wrong[0]]} at [{wrong[0]}]"
        )
    return np.diff(offsets)


def _check_pages(
    problem: Problem, table: NDArray[Any], queries: NDArray[Any], keys: NDArray[Any]
) -> None:
    pages, page_size = problem.arrays["k"].shape[:2]
    starts = np.arange(table.shape[1]) * page_size
    used = (starts < keys[:, None]) & (queries > 0)[:, None]
    if "window_left" in problem.scalars and not problem.top_left:
        first_visible = keys - queries - problem.scalars["window_left"]
        used &= starts + page_size > first_visible[:, None]
    if (wrong := np.argwhere(used & ((table < 0) | (table >= pages)))).size:
        b, entry = wrong[0]
        raise ValueError(
            f"'page_table' is {table[b, entry]} at [{b}, {entry}], but 'k' has {pages} pages"
        )
