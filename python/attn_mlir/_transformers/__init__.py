"""`attention` as an attention implementation of Hugging Face Transformers.

A model's eager attention is the definition. So the mask alone says what is hidden, as it does
there, and whatever else a layer asks for is either done or refused.
"""

import functools
from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel
from transformers.generation.continuous_batching import ContinuousBatchingManager

from .._arrays import Array
from .._attention import attention
from .._errors import UnsupportedError
from .._torch import _attend
from . import _layers, _mask
from ._band import MaskFunction
from ._mask import Contents, LazyMask

NAME = "attn_mlir"
# What continuous batching switches a model to.
PAGED_NAME = f"paged|{NAME}"
_DTYPES = (torch.float16, torch.bfloat16)


@functools.cache
def register() -> None:
    AttentionInterface.register(NAME, _attention)
    AttentionInterface.register(PAGED_NAME, _paged_attention)
    AttentionMaskInterface.register(NAME, _mask.create)
    choose = PreTrainedModel.get_correct_attn_implementation

    # Transformers has no hook for an implementation to look at the models that ask for it.
    @functools.wraps(choose)
    def choose_and_prepare(model: Any, *args: Any, **kwargs: Any) -> Any:
        chosen = choose(model, *args, **kwargs)
        if chosen == NAME:
            _layers.keep_own_attention(type(model), NAME)
        return chosen

    PreTrainedModel.get_correct_attn_implementation = choose_and_prepare
    switch = ContinuousBatchingManager.switch_to_cb_friendly_attn

    # Left alone, continuous batching drops any implementation for an installed FlashAttention.
    @functools.wraps(switch)
    def switch_to_paged(manager: Any, model: Any) -> None:
        if model.config._attn_implementation != NAME:
            switch(manager, model)
            return
        model.set_attn_implementation(PAGED_NAME)
        manager._original_attn_impl = NAME

    ContinuousBatchingManager.switch_to_cb_friendly_attn = switch_to_paged


def _attention(
    module: object,
    query: Array,
    key: Array,
    value: Array,
    attention_mask: Array | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    position_bias: Array | None = None,
    s_aux: Array | None = None,
    softcap: float | None = None,
    indices: Array | None = None,
    **extras: Any,
) -> tuple[Array, None]:
    _layers.check_extras(module, extras)
    q, k, v = _attend.autocast(query), _attend.autocast(key), _attend.autocast(value)
    _check_tensors(module, q, k, v)
    if q.shape[0] != k.shape[0]:
        batch = max(q.shape[0], k.shape[0])
        q, k, v = (x.expand(batch, -1, -1, -1) for x in (q, k, v))
    scores = (*q.shape[:3], k.shape[2])

    if indices is not None and not _prefers_lists(indices, q, k, v):
        attention_mask, indices = _hide_unlisted(attention_mask, indices, k.shape[2]), None
    hidden = _read_mask(attention_mask, scores)
    options: dict[str, Any]
    options = dict(causal=False) if hidden.band is None else hidden.band.arguments()
    if (
        attention_mask is None
        and q.shape[2] > 1
        and _layers.is_causal_without_mask(module, is_causal)
    ):
        options = dict(causal="top_left")
    masks = [] if position_bias is None else [position_bias.expand(scores)]
    if hidden.values is not None:
        masks.append(hidden.values[..., : k.shape[2]].expand(scores))

    dropout = dropout if getattr(module, "training", True) else 0.0
    sinks = None if s_aux is None else s_aux.float()
    options |= dict(scale=scaling, sinks=sinks, softcap=softcap)
    if indices is not None:
        options["indices"] = indices[:, :, None].int()
    if isinstance(hidden.band, MaskFunction):
        out, lse = _attend.attend(q, k, v, masks, dropout, **options, return_lse=True)
        empty_rows = lse.isneginf()[..., None]
    else:
        out, empty_rows = _attend.attend(q, k, v, masks, dropout, **options), hidden.empty_rows
    if empty_rows is not None and sinks is None:
        # Eager's mask is finite, so a row of padding weighs all keys alike. Some models pool it.
        mean = v.mean(2).repeat_interleave(q.shape[1] // v.shape[1], 1)
        if hidden.empty_positions is None or out.requires_grad or torch.compiler.is_compiling():
            out = torch.where(empty_rows.transpose(1, 2), mean[:, None], out)
        else:
            out[hidden.empty_positions] = mean[hidden.empty_positions[0]]
    return out.contiguous(), None


def _paged_attention(
    module: Any,
    query: Array,
    key: Array,
    value: Array,
    attention_mask: Array | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    s_aux: Array | None = None,
    softcap: float | None = None,
    cache: Any = None,
    **extras: Any,
) -> tuple[Array, None]:
    """A step of continuous batching, whose requests are packed into one row of the batch."""
    if cache is None or attention_mask is not None or extras.get("block_table") is not None:
        raise UnsupportedError(
            f"'{PAGED_NAME}' serves continuous batching alone, without masks or block tables; "
            f"load the model with '{NAME}'"
        )
    _layers.check_extras(module, extras)
    _check_tensors(module, query, key, value)
    layer = module.layer_idx
    k, v = cache.update(key, value, layer, extras["read_index"], extras["write_index"])
    window = cache.sliding_windows[layer]  # 1 stands for none
    offsets, longest = extras["cu_seq_lens_k"], extras["max_seqlen_k"]
    if isinstance(offsets, dict):
        kind = "full_attention" if window == 1 else "sliding_attention"
        offsets, longest = offsets[kind], longest[kind]
    out = attention(
        *map(_attend.pad_head, (query[0].transpose(0, 1), k, v)),
        scale=query.shape[-1] ** -0.5 if scaling is None else scaling,
        causal=True,
        window=None if window == 1 else (window - 1, None),
        softcap=softcap,
        sinks=None if s_aux is None else s_aux.float(),
        cu_seqlens_q=extras["cu_seq_lens_q"],
        cu_seqlens_k=offsets,
        max_seqlen_q=extras["max_seqlen_q"],
        max_seqlen_k=longest,
    )
    return out[None, ..., : v.shape[-1]].contiguous(), None


def _prefers_lists(indices: Array, q: Array, k: Array, v: Array) -> bool:
    """Under a mask, queries share the keys that they read. Its gradients cost less, too."""
    trains = torch.is_grad_enabled() and (q.requires_grad or k.requires_grad or v.requires_grad)
    return not trains and bool(q.shape[2] * indices.shape[-1] <= k.shape[2])


def _hide_unlisted(mask: Array | None, indices: Array, keys: int) -> Array:
    """`indices` is [batch, queries, topk]."""
    listed = indices.new_zeros((*indices.shape[:2], keys), dtype=torch.bool)
    listed = listed.scatter(-1, indices.long(), True)[:, None]
    if mask is None:
        return listed
    hidden = False if mask.dtype == torch.bool else torch.finfo(mask.dtype).min
    return torch.where(listed, mask[..., :keys], hidden)


def _read_mask(mask: Array | None, scores: tuple[int, ...]) -> Contents:
    if not isinstance(mask, LazyMask):
        return Contents(mask)
    contents = mask.contents
    # A band cannot stand for a mask that is cut or broadcast to fit the scores.
    fits = contents.band is None or (mask.shape[0], *mask.shape[2:]) == (scores[0], *scores[2:])
    return contents if fits else Contents(mask)


def _check_tensors(module: object, q: Array, k: Array, v: Array) -> None:
    if q.ndim != 4 or k.ndim != 4 or v.ndim != 4:
        raise UnsupportedError(
            f"attn_mlir needs [batch, heads, length, size], but {type(module).__name__} passes "
            f"{list(q.shape)}, {list(k.shape)} and {list(v.shape)}"
        )
    if q.dtype not in _DTYPES or not q.dtype == k.dtype == v.dtype:
        raise UnsupportedError(
            f"attn_mlir needs float16 or bfloat16, but {type(module).__name__} passes {q.dtype}, "
            f"{k.dtype} and {v.dtype}; load the model in one of those dtypes, or use autocast"
        )
