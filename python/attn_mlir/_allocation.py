"""New arrays, of the library and on the device of a given one."""

import functools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _dlpack, _precompile
from ._arrays import (
    DTYPES,
    HOST,
    TMA_ALIGNMENT,
    Array,
    address,
    dtype_name,
    is_foreign,
    is_tensor,
    layout,
)

_ALLOCATION_ALIGNMENT = 256


def empty(like: Array, shape: Sequence[int], dtype: str) -> Array:
    """A row-major array of the same library and device as `like`."""
    if like is None or isinstance(like, np.ndarray):
        return host_empty(shape, dtype)
    if is_foreign(like):
        return _dlpack.empty(like, shape, dtype)
    torch = sys.modules["torch"]
    if like.is_cuda:
        return like.new_empty(size=shape, dtype=getattr(torch, dtype))
    if 0 in shape:
        return torch.empty(shape, dtype=getattr(torch, dtype), device="cpu")
    raw = host_empty(shape, dtype).view(np.uint8)
    return torch.from_numpy(raw).view(getattr(torch, dtype))


def allocator(like: Array, shape: Sequence[int], dtype: str) -> Callable[[], Array]:
    """`empty` with its arguments bound. For a CUDA tensor it keeps no hold on `like`."""
    if not (is_tensor(like) and like.is_cuda):
        return functools.partial(empty, like, shape, dtype)
    element = getattr(sys.modules["torch"], dtype)
    strides = dense_strides(shape, range(len(shape)))
    return functools.partial(new_tensor, like.get_device(), tuple(shape), strides, element)


def new_tensor(
    device: int, sizes: tuple[int, ...], strides: tuple[int, ...], element: object
) -> Array:
    """`strides` must leave no gaps."""
    torch = sys.modules["torch"]
    if device == HOST:
        return empty(torch.empty(0, device="cpu"), sizes, dtype_name(element)).as_strided(
            sizes, strides
        )
    # Inductor's allocator takes half the time of torch.empty, but serves only the current GPU.
    if torch._C._cuda_getDevice() == device:
        return torch._C._dynamo.guards._empty_strided_cuda(sizes, strides, element)
    return torch.empty_strided(sizes, strides, dtype=element, device=device)


def dense_strides(shape: Sequence[int], order: Sequence[int]) -> tuple[int, ...]:
    """For memory that has the dimensions in `order`, from the outermost on."""
    strides, elements = [0] * len(shape), 1
    for dim in reversed(order):
        strides[dim] = elements
        elements *= shape[dim] or 1
    return tuple(strides)


def host_empty(shape: Sequence[int], dtype: str) -> NDArray[Any]:
    """Aligned like GPU memory, and all NaN or -1, so that what a kernel fails to write shows."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    # While kernels are only compiled, the model around them must get through.
    raw = np.full(size + _ALLOCATION_ALIGNMENT, 0 if _precompile.target() else 0xFF, np.uint8)
    start = -address(raw) % _ALLOCATION_ALIGNMENT
    return raw[start : start + size].view(dtype).reshape(shape)


def addressable_empty(array: Array) -> Array:
    """An array shaped like `array`, whose rows TMA can address."""
    dtype, shape, *_ = layout(array)
    *outer, columns = shape or (1,)
    padding = -columns % (TMA_ALIGNMENT // DTYPES[dtype].bytes)
    return empty(array, (*outer, columns + padding), dtype)[..., :columns]


def addressable_copy(array: Array) -> Array:
    copy = addressable_empty(array)
    copy[...] = array
    return copy
