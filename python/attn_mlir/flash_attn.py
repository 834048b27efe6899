"""FlashAttention-3's functions, with the signatures of its `flash_attn_interface`.

As there, tensors are [batch, length, heads, size], `causal` aligns to the bottom right, and -1 is
an open side of a window. `pack_gqa`, `sm_margin`, `scheduler_metadata` and `deterministic` only
tune FlashAttention's kernels, and have no effect here.
"""

from typing import Any

import torch

from ._arrays import Array, is_watched
from ._attention import attention
from ._errors import UnsupportedError
from ._problem import window_bounds

__all__ = ["flash_attn_func", "flash_attn_varlen_func", "flash_attn_with_kvcache"]


def flash_attn_func(
    q: Array,
    k: Array,
    v: Array,
    softmax_scale: float | None = None,
    causal: bool = False,
    qv: Array | None = None,
    q_descale: Array | None = None,
    k_descale: Array | None = None,
    v_descale: Array | None = None,
    window_size: tuple[int, int] = (-1, -1),
    attention_chunk: int = 0,
    softcap: float = 0.0,
    num_splits: int = 1,
    pack_gqa: bool | None = None,
    deterministic: bool = False,
    sm_margin: int = 0,
    return_attn_probs: bool = False,
) -> Any:
    """The output, or with `return_attn_probs` the output and the log-sum-exp."""
    _refuse(qv=qv, attention_chunk=attention_chunk or None)
    return attention(
        q,
        k,
        v,
        **_options(softmax_scale, causal, window_size, softcap, q_descale, k_descale, v_descale),
        num_splits=num_splits if num_splits > 1 else None,
        return_lse=return_attn_probs,
    )


def flash_attn_varlen_func(
    q: Array,
    k: Array,
    v: Array,
    cu_seqlens_q: Array,
    cu_seqlens_k: Array,
    max_seqlen_q: int,
    max_seqlen_k: int,
    seqused_q: Array | None = None,
    seqused_k: Array | None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    qv: Array | None = None,
    q_descale: Array | None = None,
    k_descale: Array | None = None,
    v_descale: Array | None = None,
    window_size: tuple[int, int] = (-1, -1),
    attention_chunk: int = 0,
    softcap: float = 0.0,
    num_splits: int = 1,
    pack_gqa: bool | None = None,
    deterministic: bool = False,
    sm_margin: int = 0,
    return_attn_probs: bool = False,
) -> Any:
    """Like `flash_attn_func`, for sequences that are packed as [total, heads, size]."""
    _refuse(seqused_q=seqused_q, qv=qv, attention_chunk=attention_chunk or None)
    return attention(
        q,
        k,
        v,
        **_options(softmax_scale, causal, window_size, softcap, q_descale, k_descale, v_descale),
        cu_seqlens_q=cu_seqlens_q,
        cu_seqlens_k=cu_seqlens_k,
        max_seqlen_q=max_seqlen_q,
        max_seqlen_k=max_seqlen_k,
        seqlens_k=seqused_k,
        num_splits=num_splits if num_splits > 1 else None,
        return_lse=return_attn_probs,
    )


def flash_attn_with_kvcache(
    q: Array,
    k_cache: Array,
    v_cache: Array,
    k: Array | None = None,
    v: Array | None = None,
    qv: Array | None = None,
    rotary_cos: Array | None = None,
    rotary_sin: Array | None = None,
    cache_seqlens: int | Array | None = None,
    cache_batch_idx: Array | None = None,
    cache_leftpad: Array | None = None,
    page_table: Array | None = None,
    cu_seqlens_q: Array | None = None,
    cu_seqlens_k_new: Array | None = None,
    max_seqlen_q: int | None = None,
    rotary_seqlens: Array | None = None,
    q_descale: Array | None = None,
    k_descale: Array | None = None,
    v_descale: Array | None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    attention_chunk: int = 0,
    softcap: float = 0.0,
    rotary_interleaved: bool = True,
    scheduler_metadata: Array | None = None,
    num_splits: int = 0,
    pack_gqa: bool | None = None,
    sm_margin: int = 0,
    return_softmax_lse: bool = False,
) -> Any:
    """Writes `k` and `v`, if given, into the caches from `cache_seqlens` on, and attends to them.

    `cache_seqlens` is left as it is. Nothing is read back from the GPU.
    """
    _refuse(
        qv=qv,
        rotary_cos=rotary_cos,
        rotary_sin=rotary_sin,
        rotary_seqlens=rotary_seqlens,
        cache_leftpad=cache_leftpad,
        cu_seqlens_k_new=cu_seqlens_k_new,
        attention_chunk=attention_chunk or None,
    )
    options = _options(softmax_scale, causal, window_size, softcap, q_descale, k_descale, v_descale)
    if k_cache.ndim != 4 or v_cache.shape[:-1] != k_cache.shape[:-1]:
        raise ValueError(
            "'k_cache' and 'v_cache' must have 4 dimensions, of which only the last may differ, "
            f"not {list(k_cache.shape)} and {list(v_cache.shape)}"
        )
    batch = q.shape[0] if cu_seqlens_q is None else cu_seqlens_q.shape[0] - 1
    if cache_batch_idx is not None:
        _check_per_sequence("cache_batch_idx", cache_batch_idx, batch, q)
        # A cache that is not paged has one page for each sequence.
        page_table = cache_batch_idx[:, None] if page_table is None else page_table[cache_batch_idx]
    appends = k is not None or v is not None
    if cache_seqlens is None and appends:
        raise ValueError("'k' and 'v' need 'cache_seqlens', which says where they go")
    if cache_seqlens is None and page_table is not None:
        cache_seqlens = page_table.shape[-1] * k_cache.shape[1]
    if isinstance(cache_seqlens, (int, torch.SymInt)):
        cache_seqlens = torch.full((batch,), cache_seqlens, dtype=torch.int32, device=q.device)
    if cache_seqlens is not None:
        _check_per_sequence("cache_seqlens", cache_seqlens, batch, q)
    if appends:
        cache_seqlens = _append(k_cache, v_cache, k, v, cache_seqlens, page_table)
    return attention(
        q,
        k_cache,
        v_cache,
        **options,
        cu_seqlens_q=cu_seqlens_q,
        max_seqlen_q=max_seqlen_q,
        seqlens_k=cache_seqlens,
        page_table=page_table,
        num_splits=num_splits if num_splits > 0 else None,
        return_lse=return_softmax_lse,
    )


def _refuse(**arguments: object) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise UnsupportedError(f"attn_mlir.flash_attn does not support '{name}'")


def _options(
    scale: float | None, causal: bool, window: Any, softcap: float, *descale: Array | None
) -> dict[str, Any]:
    left, right = window_bounds(window)
    return dict(
        scale=scale,
        causal=bool(causal),
        window=(None if left < 0 else left, None if right < 0 or causal else right),
        softcap=softcap if softcap > 0 else None,
        descale=[1.0 if factor is None else factor for factor in descale],
    )


def _check_per_sequence(name: str, tensor: Array, batch: int, q: Array) -> None:
    if not isinstance(tensor, torch.Tensor) or tensor.dtype != torch.int32:
        raise TypeError(f"'{name}' must be a tensor of dtype int32")
    if tensor.shape != (batch,) or tensor.device != q.device:
        raise ValueError(
            f"'{name}' must have shape [{batch}] on {q.device}, "
            f"not {list(tensor.shape)} on {tensor.device}"
        )


def _append(
    k_cache: Array, v_cache: Array, k: Array, v: Array, lengths: Array, page_table: Array | None
) -> Array:
    """Returns the new lengths."""
    if k is None or v is None:
        raise ValueError("'k' and 'v' must be given together")
    batch, (pages, page_size) = lengths.shape[0], k_cache.shape[:2]
    for name, new, cache in (("k", k, k_cache), ("v", v, v_cache)):
        if new.dtype != cache.dtype:
            raise TypeError(f"'{name}' must have its cache's dtype, {cache.dtype}, not {new.dtype}")
        if new.shape != (batch, *k.shape[1:2], *cache.shape[2:]):
            raise ValueError(
                f"'{name}' must have shape [{batch}, length, {cache.shape[2]}, {cache.shape[3]}], "
                f"not {list(new.shape)}"
            )
    if page_table is None:
        if pages != batch:
            raise ValueError(f"'k_cache' has {pages} sequences, but 'q' has {batch}")
        page_table = torch.arange(batch, device=k.device)[:, None]
    elif page_table.ndim != 2 or page_table.shape[0] != batch:
        raise ValueError(f"'page_table' must be [{batch}, pages], not {list(page_table.shape)}")

    # As in `attention`, bad positions are refused on the host, and kept inside the cache on a GPU.
    is_readable = lengths.is_cpu and not is_watched((lengths,))

    def keep_below(name: str, positions: Array, count: int) -> Array:
        inside = positions.clamp(0, count - 1)
        if is_readable and not torch.equal(inside, positions):
            raise ValueError(f"'{name}' puts new keys outside the cache")
        return inside

    positions = lengths[:, None] + torch.arange(k.shape[1], device=k.device)
    positions = keep_below("cache_seqlens", positions, page_table.shape[1] * page_size)
    page = keep_below("page_table", page_table.gather(1, positions // page_size), pages)
    row = positions % page_size
    k_cache[page, row] = k
    v_cache[page, row] = v
    return lengths + k.shape[1]
