"""Applies SDPA's rules of broadcasting, so that q, k and v have shapes that `attention` takes."""

import math

from .._arrays import Array
from .._parts import WIDEST_KEY, WIDEST_VALUE
from ._attend import autocast


def is_plain(q: Array, k: Array, v: Array, enable_gqa: bool) -> bool:
    """Whether `attention` takes the tensors as they are, once they are transposed."""
    if q.is_nested or k.is_nested or v.is_nested:
        return False
    q_shape, k_shape, v_shape = q.shape, k.shape, v.shape
    return bool(
        len(q_shape) == len(k_shape) == len(v_shape) == 4
        and q_shape[0] == k_shape[0] == v_shape[0]
        and k_shape[1] == v_shape[1]
        and (enable_gqa or q_shape[1] == k_shape[1])
        and q_shape[3] == k_shape[3] <= WIDEST_KEY
        and v_shape[3] <= WIDEST_VALUE
        and q_shape[3] % 8 == v_shape[3] % 8 == 0 < q_shape[3] * v_shape[3]
    )


def align(query: Array, key: Array, value: Array, enable_gqa: bool) -> tuple[Array, Array, Array]:
    """Casts and broadcasts to [*batch, heads, length, size], with as many heads in K as in V."""
    import torch

    q, k, v = autocast(query), autocast(key), autocast(value)
    if is_plain(q, k, v, enable_gqa):
        return q, k, v
    if q.shape[-1] != k.shape[-1]:
        raise ValueError(
            f"'query' and 'key' have head sizes {q.shape[-1]} and {k.shape[-1]}, which differ"
        )
    q, k, v = (_prepend_ones(x, max(q.ndim, k.ndim, v.ndim, 4)) for x in (q, k, v))
    heads = q.shape[-3] if enable_gqa else max(q.shape[-3], k.shape[-3], v.shape[-3])
    if not enable_gqa and any(x.shape[-3] not in (1, heads) for x in (q, k, v)):
        raise ValueError(
            f"'query', 'key' and 'value' have {q.shape[-3]}, {k.shape[-3]} and {v.shape[-3]} "
            "heads, which needs enable_gqa=True"
        )
    k, v = _match_heads(k, v)
    kv_heads = max(k.shape[-3], v.shape[-3])
    batch = torch.broadcast_shapes(q.shape[:-3], k.shape[:-3], v.shape[:-3])
    k, v = (x.expand(*batch, kv_heads, -1, -1) for x in (k, v))
    return q.expand(*batch, heads, -1, -1), k, v


def _prepend_ones(tensor: Array, rank: int) -> Array:
    return tensor[(None,) * (rank - tensor.ndim)]


def _match_heads(k: Array, v: Array) -> tuple[Array, Array]:
    """Repeats the heads of K and V until they are as many, unless broadcasting can do it."""
    k_heads, v_heads = k.shape[-3], v.shape[-3]
    if k_heads == v_heads or min(k_heads, v_heads) <= 1:
        return k, v
    common = math.lcm(k_heads, v_heads)
    return k.repeat_interleave(common // k_heads, -3), v.repeat_interleave(common // v_heads, -3)
