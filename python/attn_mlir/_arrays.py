"""One view of all libraries' arrays. PyTorch is used only if the caller imported it."""

import contextlib
import functools
import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import ml_dtypes  # noqa: F401 (teaches NumPy the names "bfloat16" and "float8_e4m3fn")
import numpy as np

from . import _dlpack, _driver
from ._errors import UnsupportedError

Array: TypeAlias = Any  # a numpy.ndarray, a torch.Tensor, or any array with `__dlpack__`

HOST = -1
UNKNOWN_DEVICE = -2
TMA_ALIGNMENT = 16


class Dtype(NamedTuple):
    manifest: str
    mlir: str
    bytes: int


DTYPES = {
    "bfloat16": Dtype("bf16", "bf16", 2),
    "float16": Dtype("f16", "f16", 2),
    "float32": Dtype("f32", "f32", 4),
    "float64": Dtype("f64", "f64", 8),
    "float8_e4m3fn": Dtype("f8e4m3", "f8E4M3FN", 1),
    "float8_e5m2": Dtype("f8e5m2", "f8E5M2", 1),
    "float8_e8m0fnu": Dtype("f8e8m0", "f8E8M0FNU", 1),
    **{
        f"{sign}int{bits}": Dtype(f"i{bits}", f"i{bits}", bits // 8)
        for sign in ("", "u")
        for bits in (8, 16, 32, 64)
    },
    "bool": Dtype("i8", "i8", 1),
}


class Layout(NamedTuple):
    """All that decides how an array is passed to a kernel, apart from its address."""

    dtype: str
    shape: tuple[int, ...]
    # In elements. None if the elements are byte-swapped or not at multiples of their size.
    strides: tuple[int, ...] | None
    device: int  # a GPU's ordinal, HOST or UNKNOWN_DEVICE
    tma_aligned: bool
    writable: bool


class Placeholder:
    """Stands for a row-major array that will exist only when a traced program runs."""

    def __init__(self, shape: Sequence[int], dtype: object, device: int) -> None:
        self.shape, self.ndim, self.dtype = tuple(shape), len(shape), np.dtype(dtype)  # type: ignore[call-overload]
        self.device = device


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_array(value: object) -> bool:
    return isinstance(value, (np.ndarray, Placeholder)) or is_tensor(value) or is_foreign(value)


def is_foreign(value: object) -> bool:
    """Whether this is an array of another library than NumPy and PyTorch."""
    if value is None or isinstance(value, (int, float, np.generic, np.ndarray)) or is_tensor(value):
        return False
    return hasattr(type(value), "__dlpack__") or is_jax(value)


def is_jax(value: object) -> bool:
    jax = sys.modules.get("jax")
    return jax is not None and isinstance(value, jax.Array)


def is_causal_bias(value: object) -> bool:
    """Whether this is one of PyTorch's causal masks for SDPA, whose memory is never written."""
    module = sys.modules.get("torch.nn.attention.bias")
    return module is not None and isinstance(value, module.CausalBias)


def is_dtensor(value: object) -> bool:
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(value, module.DTensor)


def is_wrapper(tensor: Array) -> bool:
    """Whether the tensor's class computes its values in Python, as DTensor does."""
    return type(tensor).__torch_dispatch__ is not sys.modules["torch"].Tensor.__torch_dispatch__


def is_watched(inputs: Sequence[Any], by_autograd: bool = True) -> bool:
    """Whether PyTorch must see a call on these inputs: to trace, transform or differentiate it, or
    to work out the values of a negated view or a subclass.
    """
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(inputs[0], torch.Tensor):
        return False
    if (
        torch.compiler.is_compiling()
        or inputs[0].is_meta
        or torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or torch._C._get_tracing_state()
        or torch.autograd.forward_ad._current_level >= 0
    ):
        return True
    tensor, recording = torch.Tensor, by_autograd and torch.is_grad_enabled()
    for x in inputs:
        if x is None or (kind := type(x)) is float:
            continue
        if kind is tensor or kind is torch.nn.Parameter:
            if x.is_neg() or (recording and x.requires_grad):
                return True
        elif isinstance(x, tensor):
            return True
    return False


def check_dense(name: str, array: Array) -> None:
    """Refuses an array that does not stand for one number at each index."""
    if isinstance(array, np.ndarray):
        if type(array) is not np.ndarray and np.any(getattr(array, "_mask", False)):
            raise UnsupportedError(f"'{name}' has masked elements; give them values with filled()")
        return
    if not is_tensor(array):
        return
    torch = sys.modules["torch"]
    if is_causal_bias(array):
        raise UnsupportedError(f"'{name}' is a CausalBias, which holds no values; use 'causal'")
    if array.is_nested:
        raise UnsupportedError(f"'{name}' is a nested tensor; pad it, or pack it with offsets")
    if array.layout != torch.strided:
        raise UnsupportedError(f"'{name}' has the layout {array.layout}; call to_dense()")
    if array.is_quantized:
        raise UnsupportedError(f"'{name}' is a quantized tensor; call dequantize()")


def resolve(name: str, value: Any, *, written: bool = False) -> Any:
    """`value`, or an equal array whose memory holds its values, as a kernel needs.

    An array that the kernel writes is never copied. What is not an array is returned as it is.
    """
    if not is_array(value):
        return value
    check_dense(name, value)
    if is_foreign(value) and value.__dlpack_device__()[0] in _dlpack.HOST_TYPES:
        return _dlpack.to_numpy(name, value)
    if not is_tensor(value):
        return value
    torch = sys.modules["torch"]
    collectives = sys.modules.get("torch.distributed._functional_collectives")
    if collectives and isinstance(value, collectives.AsyncCollectiveTensor):
        return resolve(name, value.trigger_wait(), written=written)
    if is_wrapper(value):
        raise UnsupportedError(f"'{name}' is a {type(value).__name__}; pass a plain tensor")
    if torch._C._functorch.is_functorch_wrapped_tensor(value) or torch._is_functional_tensor(value):
        raise UnsupportedError(f"'{name}' belongs to a function transform; pass a plain tensor")
    if torch.autograd.forward_ad.unpack_dual(value).tangent is not None:
        raise UnsupportedError(f"'{name}' has a tangent, but a kernel has no gradient")
    if value.is_neg() or value._is_zerotensor():
        if written:
            raise UnsupportedError(f"'{name}' is written, so cannot be a negated or zero tensor")
        return value.clone()
    last = sum((size - 1) * step for size, step in zip(value.shape, value.stride(), strict=True))
    end = (value.storage_offset() + last + 1) * value.element_size()
    if value.numel() and end > value.untyped_storage().nbytes():
        raise ValueError(f"'{name}' reaches beyond its storage, which was freed or shrunk")
    return value


def dtype_name(dtype: object) -> str:
    return dtype.name if isinstance(dtype, np.dtype) else str(dtype).removeprefix("torch.")


_cached_dtype_name = functools.cache(dtype_name)


def layout(array: Array) -> Layout:
    if is_foreign(array):
        seen = _dlpack.view(array)
        device = seen.ordinal if seen.device_type in _dlpack.GPU_TYPES else UNKNOWN_DEVICE
        aligned = seen.address % TMA_ALIGNMENT == 0
        return Layout(seen.dtype, seen.shape, seen.strides, device, aligned, seen.writable)
    dtype = _cached_dtype_name(array.dtype)
    if isinstance(array, Placeholder):
        return Layout(dtype, array.shape, row_major_strides(array.shape), array.device, True, True)
    if isinstance(array, np.ndarray):
        size = array.itemsize or 1
        plain = array.dtype.isnative and not any(
            offset % size for offset in (address(array), *array.strides)
        )
        strides = tuple(stride // size for stride in array.strides) if plain else None
        aligned = address(array) % TMA_ALIGNMENT == 0
        return Layout(dtype, array.shape, strides, HOST, aligned, array.flags.writeable)
    device = array.get_device() if array.is_cuda else HOST if array.is_cpu else UNKNOWN_DEVICE
    aligned = array.data_ptr() % TMA_ALIGNMENT == 0
    return Layout(dtype, array.shape, array.stride(), device, aligned, True)


def with_attributes(array: Array) -> Array:
    """The array, or one with its `shape`, `ndim` and `dtype`, which DLPack does not promise."""
    if not is_foreign(array) or is_jax(array):
        return array
    dtype, shape, _, device, *_ = layout(array)
    return Placeholder(shape, dtype, device)


def address(array: Array) -> int:
    if isinstance(array, np.ndarray):
        return array.ctypes.data
    if isinstance(array, Placeholder):
        return id(array)  # It shares memory with no other.
    return array.data_ptr() if is_tensor(array) else _dlpack.view(array).address


def mark_written(array: Array) -> None:
    """Lets autograd notice that a tensor which it saved has changed."""
    if is_tensor(array):
        sys.modules["torch"].autograd.graph.increment_version(array)


def device_name(device: int) -> str:
    return {HOST: "the host", UNKNOWN_DEVICE: "an unknown device"}.get(device, f"cuda:{device}")


def common_device(layouts: dict[str, Layout]) -> int:
    """Where the arrays are. They must all be on the host, or all on one GPU."""
    first = next(iter(layouts), None)
    device = HOST if first is None else layouts[first].device
    if device == UNKNOWN_DEVICE:
        raise ValueError(f"'{first}' must be on the host or on a CUDA device")
    for name, other in layouts.items():
        if other.device != device:
            raise ValueError(
                f"'{name}' is on {device_name(other.device)}, "
                f"but '{first}' is on {device_name(device)}"
            )
    return device


def gpu_target(device: int) -> str:
    return _driver.target(device)


def current_stream(device: int) -> int:
    # The public torch.cuda.current_stream takes ten times as long.
    return 0 if device == HOST else sys.modules["torch"]._C._cuda_getCurrentRawStream(device)


def ordered(arrays: Sequence[Array], device: int) -> contextlib.AbstractContextManager[int]:
    """Gives the stream for a launch that uses arrays of any libraries."""
    if device != HOST and any(map(is_foreign, arrays)):
        return _dlpack.ordered(arrays, device)
    return contextlib.nullcontext(current_stream(device))


def library(array: Array) -> Any:
    """The module with the array's functions, for code that all libraries spell alike."""
    if isinstance(array, np.ndarray):
        return np
    return sys.modules["torch"] if is_tensor(array) else _dlpack.library(array)


def convert(array: Array, dtype: Any) -> Array:
    """`dtype` is one of the array's `library`. The result may be the array itself."""
    return array.to(dtype) if is_tensor(array) else array.astype(dtype, copy=False)


def row_major_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[dim + 1 :]) for dim in range(len(shape)))
