"""The mask that Transformers' models get under "attn_mlir".

A model may add its mask to scores of its own, or edit it, and then expects the mask of eager
attention: 0 where a key is visible, and the lowest float elsewhere. Kernels are faster with
a `Band`, or with booleans. So a `LazyMask` holds the quick form, and turns into eager's mask when
anything but our attention uses it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_map_only
from transformers import masking_utils
from transformers.utils.import_utils import is_tracing

from .._arrays import Array
from . import _band
from ._band import Band, MaskFunction

# What may be asked of a mask without building it. torch.compile asks all of this of its inputs.
_QUESTIONS = (
    "shape", "size", "ndim", "dim", "numel", "__len__", "dtype", "device", "layout", "stride",
    "storage_offset", "untyped_storage", "data_ptr", "requires_grad", "grad", "grad_fn", "_base",
    *(x for x in dir(torch.Tensor) if x.startswith("is_") and x != "is_nonzero"), "_is_view",
)  # fmt: skip
_ATTRIBUTES = [getattr(torch.Tensor, name) for name in _QUESTIONS]
_METADATA = tuple(x if callable(x) else x.__get__ for x in _ATTRIBUTES)


@dataclass
class Contents:
    """What a mask hides."""

    # Booleans, True where a key is visible; or eager's floats; or None if `band` says it all.
    values: Array | None
    band: Band | None = None
    # [batch, 1, queries, 1]: True where every key is hidden. None if that is never so, or
    # if only the kernel can tell, as for a `MaskFunction`.
    empty_rows: Array | None = None
    # The sequence and the query of each of those rows, if they could be read.
    empty_positions: tuple[Array, Array] | None = None


class LazyMask(torch.Tensor):  # type: ignore[misc]
    """Has the shape, dtype and device of eager's mask. Its own memory is one NaN."""

    contents: Contents

    @classmethod
    def __torch_function__(
        cls, function: Any, types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function in _METADATA:
            with torch._C.DisableTorchFunctionSubclass():
                return function(*args, **kwargs)
        if function is torch.Tensor.to and isinstance(args[0], LazyMask):
            return _move(args[0], args[1:], kwargs)
        if function is torch.Tensor.contiguous and args[0].contents.band is not None:
            return args[0]  # It will be, once it is built.
        if function is torch.Tensor.__getitem__ and _selects_all(*args):
            return args[0]
        args, kwargs = tree_map_only(LazyMask, _build, (args, kwargs))
        return function(*args, **kwargs)


def create(
    *,
    batch_size: int,
    q_length: int,
    kv_length: int,
    q_offset: Any = 0,
    kv_offset: int = 0,
    mask_function: Callable[..., Any] = masking_utils.causal_mask_function,
    attention_mask: Array | None = None,
    allow_is_causal_skip: bool = True,
    dtype: Any = torch.float32,
    device: Any = "cpu",
    **options: Any,
) -> Array | None:
    """Stands in for Transformers' `eager_mask`."""
    sizes = dict(batch_size=batch_size, q_length=q_length, kv_length=kv_length)
    options |= sizes | dict(q_offset=q_offset, kv_offset=kv_offset, device=device)
    options |= dict(mask_function=mask_function, attention_mask=attention_mask)
    # Dynamo takes `is_exporting()` to be true under torch.compile too.
    if torch.jit.is_tracing() or torch.compiler._is_exporting_flag:
        return masking_utils.eager_mask(dtype=dtype, **options)

    shape = batch_size, 1, q_length, kv_length
    present = masking_utils.prepare_padding_mask(attention_mask, kv_length, kv_offset)
    # As for eager attention, a layer that hides nothing may get no mask at all.
    if options.get("allow_is_bidirectional_skip") and masking_utils._ignore_bidirectional_mask_sdpa(
        present, kv_length, options.get("local_size")
    ):
        return None
    # One row of booleans is small, and the same at each step that a static cache compiles.
    is_row = q_length == 1 and (not allow_is_causal_skip or torch.compiler.is_compiling())
    band = None
    if not is_row and 0 not in shape and (present is None or _is_plain(present, batch_size)):
        sizes_of_band = batch_size, q_length, kv_length
        band = _band.recognise(mask_function, sizes_of_band, q_offset, kv_offset)
        # Transformers says so of its own functions, which only compare and index.
        if band is None and options.get("use_vmap") is False:
            band = MaskFunction(
                q_length,
                kv_length,
                q_offset - kv_offset,
                function=mask_function,
                kv_offset=kv_offset,
            )
            band = band if torch.compiler.is_compiling() or band.can_be_traced(device) else None
    if band is None:
        visible = masking_utils.sdpa_mask(allow_is_causal_skip=False, **options).bool()
        empty = None if q_length == 1 else _if_any(~visible.any(-1, keepdim=True))
        return _wrap(Contents(visible, None, empty), visible.shape, dtype, device)

    if present is not None:
        present = present[:, kv_offset : kv_offset + kv_length].to(device)
        _band.hide_padding(band, present)
    empty = None
    # A token that is being decoded is never padding.
    if q_length > 1 and not isinstance(band, MaskFunction) and band.may_have_empty_rows():
        if present is None:
            present = torch.ones(batch_size, kv_length, dtype=torch.bool, device=device)
        empty = _if_any(band.empty_rows(present))
    positions = (
        None if empty is None or is_tracing(empty) else empty[:, 0, :, 0].nonzero().unbind(1)
    )
    return _wrap(Contents(None, band, empty, positions), shape, dtype, device)


def _is_plain(padding: Array, batch: int) -> bool:
    return bool(padding.dtype == torch.bool and padding.ndim == 2 and padding.shape[0] == batch)


def _if_any(flags: Array) -> Array | None:
    return flags if is_tracing(flags) or flags.any() else None


def _wrap(contents: Contents, shape: Any, dtype: Any, device: Any) -> LazyMask:
    filler = torch.full((), torch.nan, dtype=dtype, device=device)
    mask: LazyMask = filler.expand(shape).as_subclass(LazyMask)
    mask.contents = contents
    return mask


def _build(mask: LazyMask) -> Array:
    """Eager's mask. From now on it stands for `mask`, as the caller may write to it."""
    contents = mask.contents
    band = contents.band
    values: Array = contents.values if band is None else band.to_dense(mask.shape[0], mask.device)
    if values.dtype == torch.bool:
        zeros = torch.zeros(mask.shape, dtype=mask.dtype, device=mask.device)
        values = zeros.masked_fill_(~values, torch.finfo(mask.dtype).min)
    contents.values, contents.band = values, None
    contents.empty_rows = contents.empty_positions = None
    return values


def _move(mask: LazyMask, args: Any, kwargs: Any) -> Array:
    """`Tensor.to`, which a model that is spread over several GPUs calls for each layer."""
    like = torch.empty(0, dtype=mask.dtype, device=mask.device).to(*args, **kwargs)
    values = mask.contents.values
    is_built = values is not None and values.dtype != torch.bool
    may_copy = kwargs.get("copy") or any(x is True for x in args)
    if is_built or may_copy or like.dtype != mask.dtype:
        return _build(mask).to(*args, **kwargs)
    if like.device == mask.device:
        return mask
    if isinstance(mask.contents.band, MaskFunction):  # The tensors that it reads cannot move.
        return _build(mask).to(*args, **kwargs)
    fields = values, mask.contents.band, mask.contents.empty_rows
    values, band, empty_rows = (None if x is None else x.to(like.device) for x in fields)
    return _wrap(Contents(values, band, empty_rows), mask.shape, mask.dtype, like.device)


def _selects_all(mask: Array, index: object) -> bool:
    """Whether `index` is like `[:, :, :, :keys]`, which many layers apply to their mask."""
    if not isinstance(mask, LazyMask) or not isinstance(index, tuple) or not index:
        return False
    *outer, last = index
    return (
        (len(outer) == 3 or (len(outer) == 1 and outer[0] is ...))
        and all(x is ... or (isinstance(x, slice) and x == slice(None)) for x in outer)
        and isinstance(last, slice)
        and last in (slice(None), slice(mask.shape[-1]))
    )
