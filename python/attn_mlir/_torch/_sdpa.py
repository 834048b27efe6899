"""`attention` behind the interface of PyTorch's SDPA."""

import functools
import math
import sys
import warnings
from typing import Any

from .. import _arrays, _dropout
from .._arrays import Array, check_dense, is_causal_bias, is_tensor
from .._attention import attention
from .._errors import UnsupportedError
from .._parts import WIDEST_KEY, WIDEST_VALUE
from . import _sdpa_cache
from ._attend import attend, autocast, expand_mask, lay_out_as, new_output, to_kernel_layout
from ._sdpa_broadcast import align, is_plain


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
    """
    options = dropout_p, is_causal, scale, enable_gqa
    if not _sdpa_cache.applies((query, key, value, attn_mask), options):
        return _compute(query, key, value, None, attn_mask, *options)
    torch, mask = sys.modules["torch"], attn_mask
    if torch._C._is_any_autocast_enabled():
        query, key, value = autocast(query), autocast(key), autocast(value)
        mask = None if mask is None else autocast(mask)
    seed = _dropout.draw_seed(query) if dropout_p else None
    is_learned = query.requires_grad or key.requires_grad or value.requires_grad
    is_mask_learned = mask is not None and mask.requires_grad
    if not ((is_learned or is_mask_learned) and torch.is_grad_enabled()):
        return _sdpa_cache.run((query, key, value, seed, mask), options, _compute_pair, False)[0]
    if not is_mask_learned and is_plain(query, key, value, enable_gqa):
        return _plain_with_gradients()(query, key, value, (seed, mask, options))
    return _compute(query, key, value, seed, mask, *options)


@functools.cache
def _plain_with_gradients() -> Any:
    from ._sdpa_autograd import PlainAttention

    # `Function.apply` first prepares for function transforms, and none is active here.
    return super(PlainAttention.__base__, PlainAttention).apply


def _compute_pair(*arguments: Any) -> tuple[Array, None]:
    return _compute(*arguments), None


def _compute(
    query: Array, key: Array, value: Array, seed: Array | None, attn_mask: Array | None,
    dropout_p: float, is_causal: bool, scale: Any, enable_gqa: bool,
) -> Array:  # fmt: skip
    given = {"query": query, "key": key, "value": value}
    if not is_tensor(query) and hasattr(query, "tracer"):  # torch.fx records the call as it is.
        arguments = query, key, value, attn_mask, dropout_p, is_causal, scale, enable_gqa
        return query.tracer.create_proxy(
            "call_function", scaled_dot_product_attention, arguments, {}
        )
    for name, tensor in given.items():
        if not is_tensor(tensor) or tensor.ndim < 2:
            raise TypeError(f"'{name}' must be a PyTorch tensor with at least 2 dimensions")
    scale = scale.item() if is_tensor(scale) else scale
    causal: bool | str = "top_left" if is_causal else False
    if query.is_nested or key.is_nested or value.is_nested:
        if attn_mask is not None:
            raise ValueError("nested tensors take no 'attn_mask'")
        return _compute_nested(query, key, value, dropout_p, causal, scale, enable_gqa)
    # Left to `attention`, a sharded mask would be gathered; but only it can seed each shard anew.
    if _arrays.is_dtensor(query) and not dropout_p:
        from . import _dtensor

        def local(q: Array, k: Array, v: Array, mask: Array | None) -> Array:
            return _compute(q, k, v, None, mask, 0.0, is_causal, scale, enable_gqa)

        return _dtensor.run_sdpa(given | {"attn_mask": attn_mask}, local)
    for name, tensor in given.items():
        check_dense(name, tensor)
    if query.shape[-1] > WIDEST_KEY or value.shape[-1] > WIDEST_VALUE:
        return _leave_to_pytorch(
            query, key, value, attn_mask, dropout_p, is_causal, scale, enable_gqa
        )
    q, k, v = align(query, key, value, enable_gqa)
    if is_causal_bias(attn_mask):
        if is_causal:
            raise ValueError("'attn_mask' is a CausalBias, so 'is_causal' must be False")
        causal, attn_mask = _read_causal_bias(attn_mask, q, k)
    masks, batch = [], q.shape[:-3]
    if attn_mask is not None:
        masks.append(expand_mask(attn_mask, q, k))
    if len(batch) > 1:
        q, k, v, *masks = (x.reshape(math.prod(batch), *x.shape[-3:]) for x in (q, k, v, *masks))
    out = new_output(q, k, v, *masks)
    out = lay_out_as(
        q, attend(q, k, v, masks, dropout_p, causal, scale, dropout_seed=seed, out=out)
    )
    rank = max(query.ndim, key.ndim, value.ndim)
    return out if rank == 4 else out.reshape((*batch, *out.shape[1:])[-rank:])


def _leave_to_pytorch(*arguments: Any) -> Array:
    import torch

    if not torch.compiler.is_compiling():
        warnings.warn(
            f"attn_mlir has no kernel for head sizes above {WIDEST_KEY} in the keys or "
            f"{WIDEST_VALUE} in the values, so PyTorch computes this attention",
            stacklevel=2,
        )
    *positional, scale, enable_gqa = arguments
    # The public name may have been given to the drop-in.
    return torch._C._nn.scaled_dot_product_attention(
        *positional, scale=scale, enable_gqa=enable_gqa
    )


def _compute_nested(
    query: Array, key: Array, value: Array, dropout_p: float, causal: bool | str, scale: Any,
    enable_gqa: bool,
) -> Array:  # fmt: skip
    from . import _nested

    def packed(q: Array, k: Array, v: Array, q_offsets: Array, k_offsets: Array) -> Array:
        rows, keys, values = (to_kernel_layout(x)[0] for x in align(q, k, v, enable_gqa))
        out = attention(
            rows,
            keys,
            values,
            scale=max(q.shape[-1], 1) ** -0.5 if scale is None else scale,
            causal=causal,
            cu_seqlens_q=q_offsets,
            cu_seqlens_k=k_offsets,
            dropout_p=dropout_p,
        )[..., : v.shape[-1]].contiguous()
        return out.transpose(0, 1) if q.ndim == 3 else out[:, 0]

    return _nested.attend(query, key, value, packed)


def _read_causal_bias(bias: Any, q: Array, k: Array) -> tuple[bool | str, Array | None]:
    """The value of `causal`, and the boolean mask, that stand for a CausalBias."""
    if not hasattr(bias, "variant"):
        raise UnsupportedError("'attn_mask' was computed from a CausalBias, which holds no values")
    if bias.variant.name == "UPPER_LEFT" or bias.seq_len_q == bias.seq_len_kv:
        return "top_left", None
    if bias.seq_len_q == q.shape[-2] and bias.seq_len_kv == k.shape[-2]:
        return "bottom_right", None
    return False, bias._materialize(q.device)
