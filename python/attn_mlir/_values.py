"""The values of fa-run's arguments: read from files, spelled out or generated."""

import json
import math
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from . import _arrays
from ._kernel import NUMPY_DTYPES

_SAFETENSORS_DTYPES = {name.upper(): dtype for name, dtype in NUMPY_DTYPES.items()} | {
    "BOOL": "bool",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}

_GENERATORS: dict[str, Callable[[np.random.Generator, tuple[int, ...]], NDArray[Any]]] = {
    "random": lambda rng, shape: rng.standard_normal(shape, dtype=np.float32),
    "zeros": lambda rng, shape: np.zeros(shape, np.int8),
    "ones": lambda rng, shape: np.ones(shape, np.int8),
    "iota": lambda rng, shape: np.arange(math.prod(shape)).reshape(shape),
}
_GENERATED = re.compile(rf"({'|'.join(_GENERATORS)})(?::(\d+(?:x\d+)*))?")


def read_safetensors(path: Path) -> dict[str, NDArray[Any]]:
    try:
        return {
            name: np.frombuffer(entry["data"], _SAFETENSORS_DTYPES[entry["dtype"]]).reshape(
                entry["shape"]
            )
            for name, entry in safetensors.deserialize(path.read_bytes())  # type: ignore[no-untyped-call]
            if entry["dtype"] in _SAFETENSORS_DTYPES
        }
    except safetensors.SafetensorError as error:
        raise ValueError(f"cannot read '{path}': {error}") from None


def read(name: str, path: Path) -> NDArray[Any]:
    """The array in a .npy file, or the one called `name` in a .safetensors file."""
    if path.suffix.lower() == ".safetensors":
        arrays = read_safetensors(path)
        if name not in arrays:
            raise ValueError(f"'{path}' has no tensor '{name}' of a supported dtype")
        return arrays[name]
    try:
        with path.open("rb") as file:
            array = np.load(file)
    except (EOFError, ValueError) as error:
        raise ValueError(f"cannot read '{path}' as a .npy file: {error}") from None
    if not isinstance(array, np.ndarray):
        raise ValueError(f"'{path}' is an archive, not a .npy file")
    return array


def write(path: Path, arrays: Mapping[str, NDArray[Any]]) -> None:
    """Writes a .safetensors file, or a .npy file of one array."""
    if path.suffix.lower() == ".safetensors":
        path.write_bytes(safetensors.numpy.save(dict(arrays)))
        return
    array, *others = arrays.values()
    if others:
        raise ValueError(f"'{path}' can hold one array only; use a .safetensors file")
    # The .npy format has no name for bfloat16 or fp8.
    portable = array.astype(np.float32) if array.dtype.isbuiltin == 2 else array
    with path.open("wb") as file:
        np.save(file, portable)


def parse(spec: Mapping[str, Any], text: str, size: int, rng: np.random.Generator) -> NDArray[Any]:
    """What `text` stands for, as a value of the argument that `spec` describes."""
    if match := _GENERATED.fullmatch(text):
        shape = tuple(map(int, match[2].split("x"))) if match[2] else default_shape(spec, size)
        return _GENERATORS[match[1]](rng, shape)
    if text.lower().endswith((".npy", ".safetensors")):
        return read(spec["name"], Path(text))
    try:
        return np.array(json.loads(text) if text.startswith("[") else _number(text))
    except ValueError:
        raise ValueError(
            f"'{spec['name']}' must be a number, a list, a .npy or .safetensors file, or one of "
            f"{', '.join(_GENERATORS)} with an optional shape such as random:2x64, not '{text}'"
        ) from None


def _number(text: str) -> int | float:
    return int(text) if text.lstrip("+-").isdecimal() else float(text)


def default_shape(spec: Mapping[str, Any], size: int) -> tuple[int, ...]:
    """Dynamic dimensions get `size`, apart from a leading batch dimension, which gets 1."""
    shape = list(spec.get("shape", ()))
    if len(shape) > 2 and shape[0] is None and None in shape[1:]:
        shape[0] = 1
    return tuple(size if dim is None else dim for dim in shape)


def convert(spec: Mapping[str, Any], value: NDArray[Any]) -> NDArray[Any]:
    """An aligned, row-major copy with the argument's dtype. Only floats may be rounded."""
    name, dtype = spec["name"], NUMPY_DTYPES[spec["dtype"]]
    if value.dtype.type is np.void and value.itemsize == np.dtype(dtype).itemsize:
        value = value.view(dtype)  # how NumPy saves bfloat16 and fp8
    if _arrays.dtype_name(value.dtype) not in _arrays.DTYPES:
        raise ValueError(f"'{name}' must hold numbers, not {value.dtype}")
    result = _arrays.host_empty(value.shape, dtype)
    with np.errstate(invalid="ignore", over="ignore"):
        result[...] = value.astype(dtype)
    if "float" not in dtype and not np.array_equal(result, value):
        raise ValueError(f"'{name}' has values that {dtype} cannot hold")
    return result
