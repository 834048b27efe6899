"""`attn_mlir.merge`."""

from collections.abc import Sequence

import numpy as np

from . import _arrays, _merge_kernel
from ._arrays import Array, convert


def merge(outs: Sequence[Array], lses: Sequence[Array]) -> tuple[Array, Array]:
    """Joins results of `attention` over disjoint sets of keys into (out, lse) over all of them.

    Give `sinks` to only one of the calls. The sum is taken in float32. Autograd differentiates it.
    """
    outs, lses = list(outs), list(lses)
    _check_results(outs, lses)
    partials = (*outs, *lses)
    # Tracers are given the formula, which they can fuse with its neighbours.
    on_gpu = _arrays.is_tensor(outs[0]) and outs[0].is_cuda
    if (
        not on_gpu
        or _arrays.is_watched(partials, by_autograd=False)
        or not _merge_kernel.takes(partials)
    ):
        return by_formula(partials)
    if not _arrays.is_watched(partials):
        return _merge_kernel.run(partials)
    from ._torch import _autograd

    out, lse = _autograd.Merge.apply(*partials)
    return out, lse


def by_formula(partials: Sequence[Array]) -> tuple[Array, Array]:
    """`partials` are the outputs and then their log-sum-exps."""
    outs, lses = partials[: len(partials) // 2], partials[len(partials) // 2 :]
    xp = _arrays.library(outs[0])

    stacked = xp.stack([convert(lse, xp.float32) for lse in lses])
    peak = xp.amax(stacked.detach() if _arrays.is_tensor(stacked) else stacked, 0)
    # A row that saw no key must not meet an infinity, or its gradient would be NaN.
    is_empty = peak == -xp.inf
    weights = xp.exp(stacked - xp.where(is_empty, 0, peak))
    total = xp.where(is_empty, 1, weights.sum(0))
    merged: Array = 0
    for out, weight in zip(outs, (weights / total).swapaxes(-1, -2)[..., None], strict=True):
        # A result that saw no key may hold anything.
        merged = merged + weight * xp.where(weight == 0, 0, convert(out, xp.float32))
    return convert(merged, outs[0].dtype), xp.where(is_empty, -xp.inf, peak + xp.log(total))


def _check_results(outs: list[Array], lses: list[Array]) -> None:
    if not outs or len(outs) != len(lses):
        raise ValueError(
            f"'outs' and 'lses' must have the same positive length, not {len(outs)} and {len(lses)}"
        )
    for name, partials in (("outs", outs), ("lses", lses)):
        for position, partial in enumerate(partials):
            if _arrays.is_array(partial):
                _arrays.check_dense(f"{name}[{position}]", partial)
    first = outs[0]
    if _arrays.is_array(first) and not hasattr(_arrays.library(first), "stack"):
        raise TypeError(f"'outs' must not hold a {type(first).__name__}, which has no arithmetic")
    if not _arrays.is_array(first) or first.ndim not in (3, 4):
        raise ValueError("'outs' must hold arrays of shape [batch, sq, hq, d] or [total, hq, d]")
    *batch, rows, heads, _ = first.shape
    for name, partials, shape in (
        ("outs", outs, first.shape),
        ("lses", lses, (*batch, heads, rows)),
    ):
        for position, partial in enumerate(partials):
            if not _arrays.is_array(partial) or _device_of(partial) != _device_of(first):
                raise TypeError(f"'{name}[{position}]' must be an array on {_device_of(first)}")
            if tuple(partial.shape) != tuple(shape):
                raise ValueError(
                    f"'{name}[{position}]' must have shape {list(shape)}, not {list(partial.shape)}"
                )


def _device_of(array: Array) -> str:
    if isinstance(array, np.ndarray):
        return "the host, from NumPy"
    return "a device of JAX" if _arrays.is_jax(array) else str(getattr(array, "device", None))
