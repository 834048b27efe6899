"""Keeps the SDPA drop-in's host time low.

Checking the arguments and making views takes longer than a launch. So a call on a GPU that proves
to be one launch on the caller's memory is kept under its own lookup, and then needs neither.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

from .. import _allocation, _arrays, _dispatch, _native, _prepared
from .._arrays import Array
from .._prepared import Cache, PreparedCall
from .._problem import INPUTS
from ._attend import memory_order

_SEED, _MASK = 3, 4
# Where some of the inputs of `attention` are among ours. The output comes last but one.
_ORIGINS: dict[int | None, int] = {
    INPUTS.index("out"): -2,
    INPUTS.index("dropout_seed"): _SEED,
    len(INPUTS): _MASK,
}

calls: Cache[PreparedCall] = Cache()
# As in `_dispatch`, for calls with four dimensions.
templates: Cache[PreparedCall] = Cache()


def applies(tensors: tuple[Any, ...], options: tuple[Any, ...]) -> bool:
    """Whether the tensors' layouts and the options alone decide what the forward pass does."""
    query, key, value, mask = tensors
    dropout_p, is_causal, scale, enable_gqa = options
    torch = sys.modules.get("torch")
    if torch is None or not type(query) is type(key) is type(value) is torch.Tensor:
        return False
    return (
        _prepared.is_worth_keeping(query.is_cuda)
        and not _arrays.is_watched(tensors, by_autograd=False)
        and (mask is None or type(mask) is torch.Tensor)
        and (scale is None or type(scale) is float)
        and type(is_causal) is type(enable_gqa) is bool
        and type(dropout_p) in (int, float)
    )


def run(
    tensors: tuple[Any, ...],
    options: tuple[Any, ...],
    compute: Callable[..., tuple[Array, Array]],
    want_lse: bool,
) -> tuple[Array, Array]:
    """The output and, if wanted, the log-sum-exp, as `compute(*tensors, *options)` gives them.

    `tensors` are q, k, v, dropout's seed and the mask. The last two may be None.
    """
    lookup, addresses = _native.fast_path().describe(tensors, options)
    if (call := calls.get(lookup)) is not None:
        return _prepared.replay(call, addresses, want_lse)

    q, k, v, seed, mask = tensors
    outline = None
    # A tensor that DLPack cannot describe is in the lookup itself, and may have no shape.
    if len(addresses) != 3 + (seed is not None) + (mask is not None):
        return compute(*tensors, *options)
    if q.ndim == k.ndim == v.ndim == 4 and (likes := _with_whole_mask(tensors)):
        order = memory_order(q)
        outline, _ = _native.fast_path().describe(likes, (*options, *order), -3, _MASK)
        template = templates.get(outline)
        if template is not None and (call := _prepared.resize(template, likes, order)):
            calls.keep(lookup, call)
            return _prepared.replay(call, addresses, want_lse)

    launches: list[tuple[PreparedCall, list[int]]] = []
    token = _dispatch.witness.set(launches)
    try:
        out, lse = compute(*tensors, *options)
    finally:
        _dispatch.witness.reset(token)
    if len(launches) == 1 and (call := _adopt(*launches[0], addresses, out)) is not None:
        calls.keep(lookup, call)
        if outline is not None and k.numel():
            templates.keep(outline, call)
    return out, lse


def _with_whole_mask(tensors: tuple[Any, ...]) -> tuple[Any, ...] | None:
    """Gives the mask the shape of the scores. None if it does not broadcast to that."""
    q, k, v, seed, mask = tensors
    if mask is None:
        return tensors
    batch, heads, queries, _ = q.shape
    try:
        return q, k, v, seed, mask.expand(batch, heads, queries, k.size(2))
    except RuntimeError:
        return None


def _adopt(
    call: PreparedCall, used: list[int], given: list[int], out: Array
) -> PreparedCall | None:
    """A call that takes the addresses `given`, if `call` ran on just those and filled `out`.

    Both lists have q, k, v and perhaps a seed and a mask. In `used`, the output follows v.
    """
    if used != [*given[:3], out.data_ptr(), *given[3:]] or not out.numel():
        return None
    # The output is no longer among the caller's arrays, but comes after them.
    moved: dict[int | None, int] = {3: len(given), **{n + 1: n for n in range(3, len(given))}}
    layout = tuple(out.shape), out.stride(), out.dtype
    return call._replace(
        sources=tuple(moved.get(source, source) for source in call.sources),
        origins=tuple(
            (_MASK, origin[1]) if isinstance(origin, tuple) else _ORIGINS.get(origin, origin)
            for origin in call.origins
        ),
        new_out=functools.partial(_allocation.new_tensor, call.device, *layout),
    )
