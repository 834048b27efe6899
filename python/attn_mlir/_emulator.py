"""Runs anyone's PTX on the CPU, with checks."""

import ctypes
import operator
import warnings
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from ctypes import POINTER, c_char_p, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native, _spills

Size: TypeAlias = int | Sequence[int]

_MAP_BYTES = 128
# Values of CUtensorMapDataType. Any other type moves as an unsigned integer of its size.
_MAP_TYPES = {"int32": 3, "int64": 5, "float16": 6, "float32": 7, "float64": 8, "bfloat16": 9}
_UNSIGNED_MAP_TYPES = {1: 0, 2: 1, 4: 2, 8: 4}


class _MapSpec(ctypes.Structure):
    _fields_ = (
        ("address", c_uint64),
        ("sizes", POINTER(c_uint64)),
        ("strides", POINTER(c_uint64)),
        ("box", POINTER(c_uint32)),
        ("element_strides", POINTER(c_uint32)),
        ("rank", c_uint32),
        ("type", c_uint32),
        ("swizzle", c_uint32),
        ("fill_nan", c_uint32),
    )


class _Bytes(ctypes.Structure):
    _fields_ = (("data", c_char_p), ("size", c_size_t))


class _Buffer(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("address", c_uint64),
        ("size", c_uint64),
        ("writable", c_uint32),
    )


class _Emulation(ctypes.Structure):
    _fields_ = (
        ("ptx", _Bytes),
        ("entry", c_char_p),
        ("parameters", POINTER(_Bytes)),
        ("parameter_count", c_size_t),
        ("buffers", POINTER(_Buffer)),
        ("buffer_count", c_size_t),
        ("stop", POINTER(c_uint32)),
        ("seed", c_uint64),
        ("grid", c_uint32 * 3),
        ("block", c_uint32 * 3),
        ("cluster", c_uint32 * 3),
        ("shared", c_uint32),
        ("strict", c_uint32),
    )


_Report = ctypes.CFUNCTYPE(None, c_void_p, c_char_p)


class _Warnings(ctypes.Structure):
    _fields_ = (
        ("kinds", POINTER(c_char_p)),
        ("kind_count", c_size_t),
        ("report", _Report),
        ("context", c_void_p),
    )


def _unsigned(name: str, value: SupportsIndex, ctype: Any = c_uint32) -> int:
    """ctypes would wrap a value that does not fit."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} takes integers, not {type(value).__name__}") from None
    if ctype(number).value != number:
        raise ValueError(f"{name} takes 0 to {ctype(-1).value}, not {number}")
    return number


def _array(ctype: Any, items: Sequence[Any]) -> Any:
    return (ctype * len(items))(*items)


def _integers(name: str, values: Iterable[SupportsIndex], ctype: Any = c_uint32) -> Any:
    return _array(ctype, [_unsigned(name, value, ctype) for value in values])


def _dimensions(name: str, size: Size) -> Any:
    sides = list(size) if isinstance(size, Iterable) else [size]
    if not 1 <= len(sides) <= 3:
        raise ValueError(f"{name} has one to three dimensions, not {len(sides)}")
    return _integers(name, [*sides, 1, 1][:3])


class TensorMap:
    """A tiled tensor map (CUtensorMap) over a NumPy array, as an argument of `emulate`.

    `box` has the order of the array's axes, whose last must be contiguous. `swizzle` is 0, 32, 64
    or 128 bytes. Elements out of bounds load as zeros, or with `fill_nan` as NaNs.
    """

    __module__ = "attn_mlir"

    def __init__(
        self, array: NDArray[Any], box: Sequence[int], *, swizzle: int = 0, fill_nan: bool = False
    ) -> None:
        if not isinstance(array, np.ndarray):
            raise TypeError(f"a TensorMap needs a NumPy array, not {type(array).__name__}")
        if array.ndim == 0 or (array.shape[-1] > 1 and array.strides[-1] != array.itemsize):
            raise ValueError("a TensorMap needs an array whose last axis is contiguous")
        # NumPy leaves the stride of an axis of one element arbitrary.
        strides = [s if n > 1 else 16 for n, s in zip(array.shape, array.strides, strict=True)]
        self.array = array
        self._bytes = self.encode(
            array.dtype,
            array.ctypes.data,
            array.shape[::-1],
            strides[:-1][::-1],
            tuple(box)[::-1],
            swizzle=swizzle,
            fill_nan=fill_nan,
        )

    def __bytes__(self) -> bytes:
        return self._bytes

    @staticmethod
    def encode(
        dtype: DTypeLike,
        address: int,
        sizes: Sequence[int],
        strides: Sequence[int],
        box: Sequence[int],
        *,
        element_strides: Sequence[int] | None = None,
        swizzle: int = 0,
        fill_nan: bool = False,
    ) -> bytes:
        """Stands in for cuTensorMapEncodeTiled, for host code that builds its own parameters.

        Dimensions come innermost first, and `strides` gives bytes for all but the first. Pass the
        array at `address` to `emulate` in `memory`.
        """
        element = np.dtype(dtype)
        code = _MAP_TYPES.get(element.name, _UNSIGNED_MAP_TYPES.get(element.itemsize))
        if code is None:
            raise ValueError(f"a tensor map cannot hold elements of {element}")
        rank = len(sizes)
        steps = [1] * rank if element_strides is None else element_strides
        if not len(strides) + 1 == len(box) == len(steps) == rank:
            raise ValueError(
                f"a tensor map of {rank} dimensions needs {rank} box sides and element strides, "
                f"and {rank - 1} strides"
            )
        spec = _MapSpec(
            _unsigned("address", operator.index(address) % 2**64, c_uint64),
            _integers("sizes", sizes, c_uint64),
            _integers("strides", strides, c_uint64),
            _integers("box", box),
            _integers("element_strides", steps),
            rank,
            code,
            _unsigned("swizzle", swizzle),
            bool(fill_nan),
        )
        encoded = ctypes.create_string_buffer(_MAP_BYTES)
        encode = _native.function("attnEncodeEmulatedTensorMap", POINTER(_MapSpec), c_void_p)
        _native.check(encode(spec, encoded))
        return encoded.raw


def _buffer(name: str, array: NDArray[Any]) -> _Buffer:
    if not isinstance(array, np.ndarray) or array.dtype.hasobject:
        raise TypeError(f"{name} must be a NumPy array of numbers")
    reaches = [(size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True)]
    first = array.ctypes.data + sum(reach for reach in reaches if reach < 0)
    size = sum(map(abs, reaches)) + array.itemsize if array.size else 0
    return _Buffer(name.encode(), first, size, array.flags.writeable)


def _parameter(name: str, value: object) -> bytes:
    if isinstance(value, np.ndarray):
        return np.uint64(value.ctypes.data).tobytes()
    if isinstance(value, np.generic):
        return value.tobytes()
    if isinstance(value, TensorMap | bytes | bytearray):
        return bytes(value)
    raise TypeError(
        f"{name} is of type {type(value).__name__}, but must be a NumPy array, a NumPy scalar "
        "such as np.int32(1), a TensorMap or bytes"
    )


def _kinds(warn: str | Iterable[str]) -> list[bytes]:
    kinds = list(warn) if isinstance(warn, Iterable) and not isinstance(warn, str) else [warn]
    if not all(isinstance(kind, str) for kind in kinds):
        raise TypeError(f'warn takes a kind of fault, such as "race", or several, not {warn!r}')
    return [kind.encode(errors="replace") for kind in kinds]


def _run(emulation: _Emulation, kinds: list[bytes]) -> None:
    """Uses another thread, so that this one can take a Ctrl-C."""
    run = _native.function("attnEmulateWithWarnings", POINTER(_Emulation), POINTER(_Warnings))
    reports: list[bytes] = []
    keep = _Report(lambda _, report: reports.append(report))
    warned = _Warnings(_array(c_char_p, kinds), len(kinds), keep)
    with ThreadPoolExecutor(1) as pool:
        try:
            pool.submit(lambda: _native.check(run(emulation, warned))).result()
        finally:
            emulation.stop[0] = 1
            for report in reports:
                warnings.warn(report.decode(errors="replace"), RuntimeWarning, stacklevel=3)


def emulate(
    ptx: str,
    args: Sequence[Any],
    *,
    grid: Size,
    block: Size,
    shared: int = 0,
    cluster: Size | None = None,
    entry: str | None = None,
    seed: int = 0,
    strict: bool = False,
    warn: str | Iterable[str] = (),
    memory: Iterable[NDArray[Any]] = (),
) -> None:
    """Runs a PTX kernel on the CPU, and raises KernelFault for a deadlock, race or illegal access.

    Args:
        ptx: The text of a module.
        args: One for each parameter: a NumPy array (a pointer; it is written in place), a NumPy
            scalar, a TensorMap, or bytes.
        grid: In CTAs, as one to three numbers; so are `block` (in threads) and `cluster`.
        shared: Bytes of dynamic shared memory.
        cluster: By default what the PTX asks for, or one CTA.
        entry: The kernel's name, if the module has several.
        seed: Decides how warps interleave and when asynchronous work finishes.
        strict: Adds the rules of the PTX ISA that vendors' own kernels skip.
        warn: Kinds of fault, such as "race", that give a RuntimeWarning and let the kernel go on.
        memory: Arrays that the kernel reaches only through addresses inside other arguments.
    """
    if not isinstance(ptx, str):
        raise TypeError(f"ptx must be a str, not {type(ptx).__name__}")
    named = {f"args[{index}]": value for index, value in enumerate(args)}
    parameters = [_parameter(name, value) for name, value in named.items()]
    arrays = {
        name: value.array if isinstance(value, TensorMap) else value
        for name, value in named.items()
        if isinstance(value, np.ndarray | TensorMap)
    } | {f"memory[{index}]": array for index, array in enumerate(memory)}
    buffers = [_buffer(name, array) for name, array in arrays.items()]
    text = _spills.for_clock(ptx.encode(errors="replace"))
    emulation = _Emulation(
        _Bytes(text, len(text)),
        None if entry is None else entry.encode(),
        _array(_Bytes, [_Bytes(each, len(each)) for each in parameters]),
        len(parameters),
        _array(_Buffer, buffers),
        len(buffers),
        ctypes.pointer(c_uint32(0)),
        _unsigned("seed", seed, c_uint64),
        _dimensions("grid", grid),
        _dimensions("block", block),
        _dimensions("cluster", (0, 0, 0) if cluster is None else cluster),
        _unsigned("shared", shared),
        bool(strict),
    )
    _run(emulation, _kinds(warn))
