"""The kernel of `merge`, in which a warp takes each row."""

import functools
import math
import operator
from collections.abc import Sequence

import numpy as np

from . import _allocation, _arrays, _kernel, _native
from . import kernel as ak
from ._arrays import HOST, Array, row_major_strides
from ._compiler import TARGETS
from ._executable import Argument, Emulator, Executable, pack
from ._prepared import Cache
from ._problem import HALVES

# Each partial result is two arguments of the kernel.
_MOST_RESULTS = 16
_WARPS, _LANES = 4, 32

_calls: Cache[tuple[Executable, bytes]] = Cache()


@ak.kernel
def merge_rows(
    outs: Sequence[ak.Array], lses: Sequence[ak.Array], out: ak.Array, lse: ak.Array
) -> None:
    with ak.on(ak.role("rows", warps=_WARPS)):
        batch, queries, heads, columns = out.shape
        row = ak.cluster_id() * _WARPS + ak.thread_id() // _LANES
        lane = ak.thread_id() % _LANES
        with ak.when(row < batch * queries * heads):
            b, i, h = row // heads // queries, row // heads % queries, row % heads
            logs = [partial[b, h, i] for partial in lses]
            peak = functools.reduce(ak.maximum, logs)
            base = ak.where(peak == -math.inf, 0.0, peak)
            weights = [ak.exp(log - base) for log in logs]
            total = functools.reduce(operator.add, weights)
            norm = 1.0 / ak.where(total == 0.0, 1.0, total)
            for c in ak.range(lane, columns, _LANES):
                weighted = ak.zeros(())
                for partial, weight in zip(outs, weights, strict=True):
                    # A result that saw no key may hold anything.
                    term = ak.where(weight == 0.0, 0.0, partial[b, i, h, c].to(ak.f32))
                    weighted = ak.fma(weight, term, weighted)
                out[b, i, h, c] = weighted * norm
            with ak.when(lane == 0):
                lse[b, h, i] = base + ak.log(total)


@ak.host
def merge(outs: Sequence[ak.Array], lses: Sequence[ak.Array], out: ak.Array, lse: ak.Array) -> None:
    batch, queries, heads, _ = out.shape
    merge_rows[ak.cdiv(batch * queries * heads, _WARPS)](outs, lses, out, lse)


def takes(partials: Sequence[Array]) -> bool:
    """`partials` are the outputs and then their log-sum-exps, on a GPU."""
    first, count = partials[0], len(partials) // 2
    return (
        count <= _MOST_RESULTS
        and 0 < math.prod(first.shape) < 2**31 - _WARPS
        and _arrays.dtype_name(first.dtype) in HALVES
        and all(out.dtype == first.dtype for out in partials[:count])
        and all(_arrays.dtype_name(lse.dtype) == "float32" for lse in partials[count:])
        and _arrays.gpu_target(first.get_device()) in TARGETS
    )


def _compile(count: int, dtype: str, target: str) -> _kernel.Kernel:
    # Transposed examples give one kernel for all strides.
    out, lse = np.empty((2, 2, 2, 2), dtype).T, np.empty((2, 2, 2), np.float32).T
    return merge.for_target(target).compile((out,) * count, (lse,) * count, out, lse)


def run(partials: Sequence[Array], emulated: str = TARGETS[0]) -> tuple[Array, Array]:
    """Host arrays run in the emulator, for the target `emulated`."""
    first, last = partials[0], partials[-1]
    dtype, device = _arrays.dtype_name(first.dtype), _arrays.layout(first).device
    results = (
        _allocation.empty(first, first.shape, dtype),
        _allocation.empty(last, last.shape, "float32"),
    )
    key, addresses = _native.fast_path().describe((*partials, *results), ())
    is_known = device != HOST and key is not None and len(addresses) == len(partials) + 2
    call = _calls.get(key) if is_known else None
    if call is None:
        arrays = [*(_arrays.resolve("a partial result", partial) for partial in partials), *results]
        addresses = list(map(_arrays.address, arrays))
        kernel = _compile(
            len(partials) // 2, dtype, emulated if device == HOST else _arrays.gpu_target(device)
        )
        executable = kernel._load(Emulator.from_environment() if device == HOST else device)
        call = executable, pack(_describe(array, packed=first.ndim == 3) for array in arrays)
        if is_known:
            _calls.keep(key, call)
    sources = tuple(range(len(addresses)))
    call[0].launch(call[1], 0, 0, _arrays.current_stream(device), sources, addresses)
    return results


def _describe(array: Array, packed: bool) -> Argument:
    """Packed rows are a batch of one."""
    _, shape, strides, *_ = _arrays.layout(array)
    steps = strides or row_major_strides(shape)
    return Argument(0, (1, *shape), (0, *steps)) if packed else Argument(0, shape, steps)
