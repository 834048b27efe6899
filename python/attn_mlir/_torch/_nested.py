"""SDPA on PyTorch's nested tensors, which are sequences packed end to end."""

import itertools
from collections.abc import Callable
from typing import Any

import torch

from .._arrays import Array
from .._errors import UnsupportedError


def attend(query: Array, key: Array, value: Array, packed: Callable[..., Array]) -> Array:
    """`packed(q, k, v, cu_seqlens_q, cu_seqlens_k)` attends to [heads, total, size]."""
    tensors = query, key, value
    if not all(x.is_nested and x.layout == query.layout and x.ndim == query.ndim for x in tensors):
        raise TypeError("'query', 'key' and 'value' must all be nested, with one layout and rank")
    if query.ndim not in (3, 4):
        raise ValueError(f"a nested 'query' must have 3 or 4 dimensions, not {query.ndim}")
    query, key, value = tensors = _without_gaps(query), _without_gaps(key), _without_gaps(value)
    (q, q_offsets), (k, k_offsets), (v, _) = (
        _pack(name, x) for name, x in zip(("query", "key", "value"), tensors, strict=True)
    )
    if len(q_offsets) != len(k_offsets) or k.shape[-2] != v.shape[-2]:
        raise ValueError("'key' and 'value' must have the same lengths, and the batch of 'query'")
    out = packed(q, k, v, q_offsets.int(), k_offsets.int())
    if query.layout != torch.jagged:
        return torch.nested.as_nested_tensor(list(out.split(q_offsets.diff().tolist(), -2)))
    # The same offsets give the result the query's ragged size, so that the two can be added.
    return torch.nested.nested_tensor_from_jagged(
        out.transpose(0, -2),
        q_offsets,
        min_seqlen=query._maybe_min_seqlen,
        max_seqlen=query._maybe_max_seqlen,
    ).transpose(1, -2)


def _without_gaps(nested: Array) -> Array:
    if nested.layout != torch.jagged or nested.lengths() is None:
        return nested
    return nested.transpose(1, -2).contiguous().transpose(1, -2)


def _pack(name: str, nested: Array) -> tuple[Array, Any]:
    """The values as [..., total, size], and the offsets of the sequences."""
    if nested.layout == torch.jagged and nested._ragged_idx != nested.ndim - 2:
        raise UnsupportedError(f"'{name}' must be ragged in its length, the last dimension but one")
    if nested.layout == torch.jagged:
        return nested.values(), nested.offsets()
    sequences = nested.unbind()
    offsets = list(itertools.accumulate((sequence.shape[-2] for sequence in sequences), initial=0))
    return torch.cat(sequences, -2), torch.tensor(offsets, device=nested.device)
