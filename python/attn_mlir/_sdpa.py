"""`attention` behind the interfaces of PyTorch's SDPA and of Hugging Face Transformers."""

import math
from typing import Any

from ._arrays import Array, is_tensor
from ._attention import attention
from ._errors import UnsupportedError

# Masks are often filled with the lowest float, which must stay finite when a kernel scales it.
_LOWEST_SCORE = -1e38


def scaled_dot_product_attention(
    query: Array,
    key: Array,
    value: Array,
    attn_mask: Array | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Array:
    """A drop-in for `torch.nn.functional.scaled_dot_product_attention`, in 16-bit floats.

    Tensors are [..., heads, length, size], and `is_causal` aligns to the top left.
    There is no dropout and no gradient.
    """
    import torch

    given = {"query": query, "key": key, "value": value}
    for name, tensor in given.items():
        if not is_tensor(tensor) or tensor.ndim < 2:
            raise TypeError(f"'{name}' must be a PyTorch tensor with at least 2 dimensions")
    rank = max(query.ndim, key.ndim, value.ndim)
    q, k, v = (_prepend_ones(_autocast(tensor), max(rank, 4)) for tensor in given.values())
    heads = q.shape[-3] if enable_gqa else max(q.shape[-3], k.shape[-3], v.shape[-3])
    kv_heads = max(k.shape[-3], v.shape[-3])
    if not enable_gqa and any(x.shape[-3] not in (1, heads) for x in (q, k, v)):
        raise ValueError(
            f"'query', 'key' and 'value' have {q.shape[-3]}, {k.shape[-3]} and {v.shape[-3]} "
            "heads, which needs enable_gqa=True"
        )
    batch = torch.broadcast_shapes(q.shape[:-3], k.shape[:-3], v.shape[:-3])

    def flatten(tensor: Array, *inner: int) -> Array:
        return tensor.expand(*batch, *inner).reshape(math.prod(batch), *inner)

    if attn_mask is not None:
        scores = (heads, q.shape[-2], k.shape[-2])
        _check_mask(attn_mask, (*batch, *scores))
        attn_mask = flatten(attn_mask, *scores)
    q = flatten(q, heads, *q.shape[-2:])
    k, v = (flatten(tensor, kv_heads, *tensor.shape[-2:]) for tensor in (k, v))
    out = _attend(q, k, v, attn_mask, dropout_p, is_causal, scale).transpose(1, 2)
    return out.reshape((*batch, *out.shape[1:])[-rank:])


def register_transformers() -> None:
    """Lets Transformers' models take `attn_implementation="attn_mlir"`."""
    from transformers import AttentionInterface, AttentionMaskInterface

    AttentionInterface.register("attn_mlir", _transformers_attention)
    AttentionMaskInterface.register("attn_mlir", AttentionMaskInterface()["sdpa"])


def _transformers_attention(
    module: object,
    query: Array,
    key: Array,
    value: Array,
    attention_mask: Array | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    **extras: Any,
) -> tuple[Array, None]:
    for name in ("indices", "block_indices", "head_mask"):
        if extras.get(name) is not None:
            raise UnsupportedError(f"attn_mlir has no attention with '{name}'")
    # The masks are SDPA's: they hold windows and padding, and are None if the flag says it all.
    is_causal = getattr(module, "is_causal", True) if is_causal is None else is_causal
    is_causal = bool(is_causal and attention_mask is None and query.shape[2] > 1)
    scores = (*query.shape[:3], key.shape[2])
    if attention_mask is not None:
        attention_mask = attention_mask[..., : key.shape[2]].expand(scores)
    bias, sinks = extras.get("position_bias"), extras.get("s_aux")
    out = _attend(
        _autocast(query),
        _autocast(key),
        _autocast(value),
        attention_mask,
        dropout,
        is_causal,
        scaling,
        bias=None if bias is None else bias.expand(scores),
        sinks=None if sinks is None else sinks.float(),
        softcap=extras.get("softcap"),
    )
    return out.contiguous(), None


def _attend(
    q: Array,
    k: Array,
    v: Array,
    mask: Array | None,
    dropout: float,
    is_causal: bool,
    scale: float | None,
    bias: Array | None = None,
    **options: Any,
) -> Array:
    """Takes [batch, heads, length, size], and returns [batch, length, heads, size]."""
    import torch

    if dropout != 0:
        raise UnsupportedError(f"attn_mlir has no dropout, but was given {dropout}; call eval()")
    biases = [] if bias is None else [bias]
    if mask is not None and mask.dtype != torch.bool:
        biases, mask = [*biases, mask], None

    def add_biases(score: Any, b: Any, h: Any, i: Any, j: Any, *aux: Any) -> Any:
        for tensor in aux[: len(biases)]:
            score = score + tensor[b, h, i, j]
        return torch.where(score == -math.inf, score, score.clamp(min=_LOWEST_SCORE))

    def pad(tensor: Array) -> Array:
        missing = -tensor.shape[-1] % 8
        return (torch.nn.functional.pad(tensor, (0, missing)) if missing else tensor).transpose(
            1, 2
        )

    out = attention(
        *(pad(q), pad(k), pad(v)),
        scale=max(q.shape[-1], 1) ** -0.5 if scale is None else scale,
        causal="top_left" if is_causal else False,
        score_mod=add_biases if biases else None,
        mask_mod=None if mask is None else lambda b, h, i, j, *aux: aux[-1][b, h, i, j],
        aux=biases if mask is None else [*biases, mask],
        **options,
    )
    return out[..., : v.shape[-1]]


def _prepend_ones(tensor: Array, rank: int) -> Array:
    return tensor[(None,) * (rank - tensor.ndim)]


def _autocast(tensor: Array) -> Array:
    import torch

    kind = tensor.device.type
    if kind in ("cpu", "cuda") and torch.is_autocast_enabled(kind):
        return tensor.to(torch.get_autocast_dtype(kind))
    return tensor


def _check_mask(mask: Array, shape: tuple[int, ...]) -> None:
    import torch

    if not is_tensor(mask) or not (mask.dtype == torch.bool or mask.is_floating_point()):
        raise TypeError("'attn_mask' must be a tensor of booleans or floats")
    pairs = zip(mask.shape[::-1], shape[::-1], strict=False)
    if mask.ndim > len(shape) or any(size != 1 and size != wanted for size, wanted in pairs):
        raise ValueError(f"'attn_mask' must broadcast to {list(shape)}, not be {list(mask.shape)}")
