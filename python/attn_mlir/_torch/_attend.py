"""`attention` for tensors with heads before lengths, which the drop-ins for PyTorch share."""

from collections.abc import Callable, Sequence
from typing import Any

from .. import _arrays
from .._arrays import Array, check_dense, is_tensor
from .._attention import attention


def memory_order(tensor: Array) -> list[int]:
    """Its four dimensions from the outermost on. The last one and broadcast ones do not move."""
    order, strides = [0, 1, 2, 3], tensor.stride()
    # torch.compile cannot call `sorted` on symbolic strides.
    for position in (0, 1, 0):
        outer, inner = order[position], order[position + 1]
        if 0 < strides[outer] < strides[inner]:
            order[position], order[position + 1] = inner, outer
    return order


def new_output(q: Array, k: Array, v: Array, *others: Array) -> Array | None:
    """For `out`: [batch, length, heads, size], laid out in memory as `q` is.

    None if a kernel cannot write the result in place.
    """
    import torch

    size = v.shape[-1]
    if size % 8 or not size or _arrays.is_watched((q, k, v, *others)) or q.element_size() != 2:
        return None
    shape, order = (*q.shape[:3], size), memory_order(q)
    return torch.empty_permuted(shape, order, dtype=q.dtype, device=q.device).transpose(1, 2)


def lay_out_as(q: Array, out: Array) -> Array:
    """Turns [batch, length, heads, size] into a tensor with the dimensions and layout of `q`."""
    order = memory_order(q)
    dense = out.transpose(1, 2).permute(order).contiguous()
    return dense.permute([order.index(dim) for dim in range(4)])


def attend(
    q: Array,
    k: Array,
    v: Array,
    masks: Sequence[Array],
    dropout: float,
    causal: bool | str,
    scale: float | None,
    mask_mod: Callable[..., Any] | None = None,
    aux: Sequence[Any] = (),
    **options: Any,
) -> Any:
    """Takes [batch, heads, length, size], and returns [batch, length, heads, size].

    Each of `masks` has the shape of the scores. One may be boolean, and the others are added.
    `mask_mod` and its `aux` may take the place of the boolean one.
    """
    results = attention(
        to_kernel_layout(q),
        to_kernel_layout(k),
        to_kernel_layout(v),
        scale=max(q.shape[-1], 1) ** -0.5 if scale is None else scale,
        causal=causal,
        dropout_p=dropout,
        **to_mods(masks, mask_mod, aux),
        **options,
    )
    out, *lse = results if options.get("return_lse") else (results,)
    out = out if out.shape[-1] == v.shape[-1] else out[..., : v.shape[-1]]
    return (out, *lse) if lse else out


def to_mods(
    masks: Sequence[Array], mask_mod: Callable[..., Any] | None = None, aux: Sequence[Any] = ()
) -> dict[str, Any]:
    """The arguments of `attention` that apply the masks of `attend`."""
    import torch

    biases = [mask for mask in masks if mask.dtype != torch.bool]
    visible = [mask for mask in masks if mask.dtype == torch.bool]

    def add_biases(score: Any, b: Any, h: Any, i: Any, j: Any, *given: Any) -> Any:
        for tensor in given[len(aux) : len(aux) + len(biases)]:
            score = score + tensor[b, h, i, j]
        return score

    return dict(
        score_mod=add_biases if biases else None,
        mask_mod=(lambda b, h, i, j, *given: given[-1][b, h, i, j]) if visible else mask_mod,
        aux=[*aux, *biases, *visible],
    )


def to_kernel_layout(tensor: Array) -> Array:
    """Puts tokens before heads, and pads the head size."""
    return pad_head(tensor).transpose(1, 2)


def pad_head(tensor: Array) -> Array:
    """Adds zeros up to a head size that is a multiple of 8."""
    import torch

    size = tensor.shape[-1]
    if missing := -size % 8 if size else 8:
        return torch.nn.functional.pad(tensor, (0, missing))
    return tensor


def autocast(tensor: Array) -> Array:
    import torch

    kind = "cuda" if tensor.is_cuda else "cpu"
    enabled = torch.is_autocast_enabled(kind) and (tensor.is_cuda or tensor.is_cpu)
    if enabled and tensor.is_floating_point() and tensor.dtype != torch.float64:
        return tensor.to(torch.get_autocast_dtype(kind))
    return tensor


def expand_mask(mask: Array, q: Array, k: Array) -> Array:
    """Checks `attn_mask`, and broadcasts it to the shape of the scores."""
    import torch

    shape = (*q.shape[:-1], k.shape[-2])
    if not is_tensor(mask) or not (mask.dtype == torch.bool or mask.is_floating_point()):
        raise TypeError("'attn_mask' must be a tensor of booleans or floats")
    check_dense("attn_mask", mask)
    pairs = zip(mask.shape[::-1], shape[::-1], strict=False)
    if mask.ndim > len(shape) or any(size != 1 and size != wanted for size, wanted in pairs):
        raise ValueError(f"'attn_mask' must broadcast to {list(shape)}, not be {list(mask.shape)}")
    return autocast(mask).expand(shape)
