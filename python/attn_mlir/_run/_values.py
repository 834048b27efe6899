"""The values of fa-run's arguments: read from files, spelled out or generated."""

import json
import math
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from .. import _allocation, _arrays
from .._kernel import NUMPY_DTYPES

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


def read_safetensors(path: Path, only: str | None = None) -> dict[str, NDArray[Any]]:
    """All the file's tensors, or `only` the one of that name."""
    try:
        entries = safetensors.deserialize(path.read_bytes())  # type: ignore[no-untyped-call]
    except safetensors.SafetensorError as error:
        raise ValueError(f"cannot read '{path}': {error}") from None
    arrays = {}
    for name, entry in entries:
        if only not in (None, name):
            continue
        if (dtype := _SAFETENSORS_DTYPES.get(entry["dtype"])) is None:
            raise ValueError(f"'{name}' in '{path}' has the unsupported dtype {entry['dtype']}")
        arrays[name] = np.frombuffer(entry["data"], dtype).reshape(entry["shape"])
    return arrays


def read(spec: Mapping[str, Any], path: Path) -> NDArray[Any]:
    """The array in a .npy file, or the one named as the argument is in a .safetensors file."""
    if holds_many(path):
        for array in read_safetensors(path, only=spec["name"]).values():
            return array
        raise ValueError(f"'{path}' has no tensor '{spec['name']}'")
    try:
        with path.open("rb") as file:
            array = np.lib.format.read_array(file)  # type: ignore[no-untyped-call]
            has_more = bool(file.read(1))
    except (SyntaxError, TokenError, ValueError) as error:
        raise ValueError(f"cannot read '{path}' as a .npy file: {error}") from None
    if has_more:
        raise ValueError(f"'{path}' has more bytes after its array")
    return _name_dtype(spec, path, array)


def _name_dtype(spec: Mapping[str, Any], path: Path, array: NDArray[Any]) -> NDArray[Any]:
    """NumPy saves bfloat16 and the 8-bit floats as raw bytes, with no name for their type."""
    if array.dtype == "V2":
        return array.view("bfloat16")
    if array.dtype != "V1":
        return array
    if spec["dtype"] != "f8e4m3":
        raise ValueError(
            f"'{path}' does not say which 8-bit type it holds, and '{spec['name']}' is "
            f"{spec['dtype']}; save it as float32, or as a .safetensors file"
        )
    return array.view("float8_e4m3fn")


def holds_many(path: Path) -> bool:
    return path.suffix.lower() == ".safetensors"


def write(path: Path, arrays: Mapping[str, NDArray[Any]]) -> None:
    """Writes a .safetensors file, or a .npy file of one array."""
    if holds_many(path):
        path.write_bytes(safetensors.numpy.save(dict(arrays)))
        return
    (array,) = arrays.values()
    # The .npy format has no name for bfloat16 or fp8.
    portable = array.astype(np.float32) if array.dtype.isbuiltin == 2 else array
    with path.open("wb") as file:
        np.save(file, portable)


def names_file(text: str) -> bool:
    return text.lower().endswith((".npy", ".safetensors"))


def needs_shape(text: str) -> bool:
    return text in _GENERATORS


def parse(
    spec: Mapping[str, Any], text: str, shape: tuple[int, ...], rng: np.random.Generator
) -> NDArray[Any]:
    """What `text` stands for, as a value of the argument that `spec` describes.

    `shape` is for a generator that has none of its own.
    """
    if match := _GENERATED.fullmatch(text):
        shape = tuple(map(int, match[2].split("x"))) if match[2] else shape
        return np.asarray(_GENERATORS[match[1]](rng, shape))
    if names_file(text):
        return read(spec, Path(text))
    try:
        is_list = text.startswith("[")
        return np.array(json.loads(text, parse_float=_number) if is_list else _number(text))
    except ValueError:
        raise ValueError(
            f"'{spec['name']}' must be a number, a list, a .npy or .safetensors file, or one of "
            f"{', '.join(_GENERATORS)} with an optional shape such as random:2x64, not '{text}'"
        ) from None


def _number(text: str) -> int | float:
    if text.lstrip("+-").isdecimal():
        return int(text)
    if math.isinf(number := float(text)) and "inf" not in text.lower():
        raise ValueError("beyond float64")
    return number


def check_numbers(name: str, value: NDArray[Any]) -> None:
    if _arrays.dtype_name(value.dtype) not in _arrays.DTYPES:
        raise ValueError(f"'{name}' must hold numbers of at most 64 bits, not {value.dtype}")


def convert(spec: Mapping[str, Any], value: NDArray[Any]) -> NDArray[Any]:
    """An aligned, row-major copy with the argument's dtype. Only floats may be rounded."""
    name, dtype = spec["name"], NUMPY_DTYPES[spec["dtype"]]
    check_numbers(name, value)
    result = _allocation.host_empty(value.shape, dtype)
    if value.dtype.isbuiltin == 2 and value.dtype != dtype:
        value = value.astype(np.float32)  # exact, and ml_dtypes lacks some direct conversions
    with np.errstate(invalid="ignore", over="ignore"):
        result[...] = value.astype(dtype)
        if "float" in dtype:
            lost = (np.isinf(result) != np.isinf(value)) | (np.isnan(result) != np.isnan(value))
        else:
            lost = result != value
    if lost.any():
        first = tuple(np.argwhere(lost)[0].tolist())
        where = f" at {list(first)}" if first else ""
        raise ValueError(f"'{name}' has values that {dtype} cannot hold: {value[first]}{where}")
    return result
