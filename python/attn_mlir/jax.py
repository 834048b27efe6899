"""Attention for JAX, inside `jit`, `grad` and `vmap`."""

from typing import Any

import jax
import jax.numpy as jnp

from ._arrays import Array
from ._attention import attention

__all__ = ["attention", "dot_product_attention"]


def dot_product_attention(
    query: Array,
    key: Array,
    value: Array,
    bias: Array | None = None,
    mask: Array | None = None,
    *,
    scale: float | None = None,
    is_causal: bool = False,
    query_seq_lengths: Array | None = None,
    key_value_seq_lengths: Array | None = None,
    local_window_size: int | tuple[int, int] | None = None,
    implementation: str | None = None,
    return_residual: bool = False,
) -> Any:
    """A drop-in for `jax.nn.dot_product_attention`, in 16-bit floats.

    Arrays are [batch, length, heads, size], with or without the batch. `is_causal` and the window
    align to the top left. A row that sees no key gives 0. `implementation` has no effect.
    """
    given = dict(query=query, key=key, value=value)
    for name, array in given.items():
        if jnp.ndim(array) not in (3, 4):
            raise ValueError(f"'{name}' must have 3 or 4 dimensions, not {jnp.ndim(array)}")
    q, k, v = (jnp.array(x, copy=False, ndmin=4) for x in given.values())
    batch, queries, heads, size = q.shape
    if size != k.shape[3]:
        raise ValueError(f"'query' and 'key' have head sizes {size} and {k.shape[3]}, which differ")
    scores = batch, heads, queries, k.shape[1]
    aux = {
        name: _broadcastable(name, x, scores)
        for name, x in dict(bias=bias, mask=mask).items()
        if x is not None
    }
    if mask is not None and aux["mask"].dtype != bool:
        raise TypeError(f"'mask' must have dtype bool, not {aux['mask'].dtype}")
    window = (local_window_size,) * 2 if isinstance(local_window_size, int) else local_window_size
    # Without causality, `attention` aligns a window to the last query and the last key in use.
    is_square = queries == k.shape[1] and key_value_seq_lengths is None
    band = None if is_causal or is_square else window

    def read(name: str, at: tuple[Any, ...], arrays: tuple[Any, ...]) -> Any:
        index = tuple(x if n > 1 else 0 for x, n in zip(at, aux[name].shape, strict=True))
        return arrays[list(aux).index(name)][index]

    def add_bias(score: Any, b: Any, h: Any, i: Any, j: Any, *arrays: Any) -> Any:
        return score + read("bias", (b, h, i, j), arrays)

    def is_visible(b: Any, h: Any, i: Any, j: Any, *arrays: Any) -> Any:
        near = True if band is None else (i - j <= band[0]) & (j - i <= band[1])
        return near if mask is None else read("mask", (b, h, i, j), arrays) & near

    out, lse = attention(
        *map(_pad_head, (q, k, v)),
        scale=size**-0.5 if scale is None else scale,
        causal="top_left" if is_causal else False,
        window=None if band else window,
        seqlens_k=key_value_seq_lengths,
        score_mod=None if bias is None else add_bias,
        mask_mod=None if mask is None and band is None else is_visible,
        aux=tuple(aux.values()),
        return_lse=True,
    )
    if query_seq_lengths is not None:
        if jnp.shape(query_seq_lengths) != (batch,):
            raise ValueError(f"'query_seq_lengths' must have shape [{batch}]")
        used = jnp.arange(queries) < jnp.asarray(query_seq_lengths)[:, None]
        out = jnp.where(used[..., None, None], out, 0)
    out = out[..., : v.shape[3]].reshape(*jnp.shape(query)[:-1], v.shape[3])
    if not return_residual:
        return out
    return out, jax.lax.stop_gradient(lse.swapaxes(1, 2).reshape(out.shape[:-1]).astype(out.dtype))


def _broadcastable(name: str, array: Array, shape: tuple[int, ...]) -> Array:
    array = jnp.array(array, copy=False, ndmin=4)
    if array.ndim > 4 or any(n not in (1, m) for n, m in zip(array.shape, shape, strict=True)):
        raise ValueError(f"'{name}' must broadcast to {list(shape)}, not be {list(array.shape)}")
    return array


def _pad_head(array: Array) -> Array:
    missing = -array.shape[3] % 8
    return jnp.pad(array, [(0, 0)] * 3 + [(0, missing)]) if missing else array
