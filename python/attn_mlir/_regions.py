"""Turns the tapes of `score_mod` and `mask_mod` into the regions of `attn.attention`."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from . import _arrays
from ._arrays import DTYPES
from ._executable import MAX_RANK
from ._symbolic import ANY, FUNCTIONS, INDEX, SIGNED_INDEX, Block, Range, Scalar, call, cast
from ._tape import parse_operand

_INDICES = ("%batch", "%head", "%query", "%key")


class AuxType(NamedTuple):
    """All that compiled code knows of an `aux` entry."""

    dtype: str
    rank: int | None  # None for a scalar passed by value

    @property
    def mlir(self) -> str:
        if self.rank is None:
            return "i32" if self.dtype == "bool" else DTYPES[self.dtype].mlir
        rank = max(self.rank, 1)
        strides = ", ".join("?" * rank)
        return f"memref<{'?x' * rank}{DTYPES[self.dtype].mlir}, strided<[{strides}]>>"


def aux_type(position: int, value: Any) -> AuxType:
    if _arrays.is_array(value):
        dtype = _arrays.dtype_name(value.dtype)
        if dtype not in DTYPES:
            raise TypeError(f"'aux[{position}]' has the unsupported dtype {dtype}")
        if value.ndim > MAX_RANK:
            raise ValueError(f"'aux[{position}]' has more than {MAX_RANK} dimensions")
        return AuxType(dtype, value.ndim)
    return scalar_type(position, value)


def scalar_type(position: int, value: Any) -> AuxType:
    if isinstance(value, bool | np.bool_):
        return AuxType("bool", None)
    if isinstance(value, int | np.integer):
        wide = isinstance(value, np.int64) or not -(2**31) <= value < 2**31
        return AuxType("int64" if wide else "int32", None)
    if isinstance(value, float | np.floating):
        return AuxType("float32", None)
    raise TypeError(f"'aux[{position}]' must be an array or a number, not {type(value).__name__}")


def size_name(position: int, dim: int) -> str:
    """The scalar argument through which a region learns the size of an `aux` array."""
    return f"aux{position}_size{dim}"


class _AuxArray:
    """An array in `aux`, perhaps with its first indices already given."""

    def __init__(
        self, block: Block, position: int, type: AuxType, indices: tuple[object, ...] = ()
    ) -> None:
        self._block, self._position, self._type, self._indices = block, position, type, indices
        self._rank = max(type.rank or 0, 1)

    def _size(self, dim: int) -> Scalar:
        return Scalar(self._block, f"%{size_name(self._position, dim)}", "i32", INDEX)

    def size(self, dim: int) -> Scalar:
        return self._size(len(self._indices) + dim)

    def getitem(self, *more: object) -> _AuxArray | Scalar:
        indices = self._indices + more
        if len(indices) < self._rank:
            return _AuxArray(self._block, self._position, self._type, indices)
        names = ", ".join(self._to_index(dim, value) for dim, value in enumerate(indices))
        load = f"memref.load %aux{self._position}[{names}] : {self._type.mlir}"
        element = self._block.emit(load, DTYPES[self._type.dtype].mlir)
        return _widen(element, self._type.dtype)

    def _to_index(self, dim: int, value: object) -> str:
        if isinstance(value, int) and not isinstance(value, bool):
            value = cast(self._block, value, "i32" if abs(value) < 2**31 else "i64")
        if not (isinstance(value, Scalar) and value.type in ("i32", "i64")):
            raise IndexError(f"'aux[{self._position}]' takes one integer for each dimension")
        if value.bounds.low < 0:  # counts from the end
            value = FUNCTIONS["where"](value < 0, value + self._size(dim), value)
        operation = f"arith.index_cast {value.name} : {value.type} to index"
        return self._block.emit(operation, "index").name


def _widen(value: Scalar, dtype: str) -> Scalar:
    """A stored value, as one of the types that regions compute in."""

    def convert(operation: str, type: str, bounds: Range = ANY) -> Scalar:
        if type == value.type:
            return Scalar(value.block, value.name, type, bounds)
        return value.block.emit(f"{operation} {value.name} : {value.type} to {type}", type, bounds)

    if "float" in dtype:
        return convert("arith.truncf" if dtype == "float64" else "arith.extf", "f32")
    if dtype == "bool":
        return cast(value.block, convert("arith.extui", "i32", SIGNED_INDEX), "i1")
    if dtype == "int32":
        return convert("", "i32", SIGNED_INDEX)
    bounds = Range.spanning([np.iinfo(dtype).min, np.iinfo(dtype).max])
    return convert("arith.extui" if dtype[0] == "u" else "arith.extsi", bounds.type, bounds)


def _aux_value(block: Block, position: int, type: AuxType) -> _AuxArray | Scalar:
    if type.rank is None:
        return _widen(Scalar(block, f"%aux{position}", type.mlir), type.dtype)
    array = _AuxArray(block, position, type)
    return array if type.rank else array.getitem(0)


def _replay(tape: str, values: list[Any]) -> object:
    for step in tape.split(";"):
        name, *operands = step.split()
        args: list[Any] = [parse_operand(text, values) for text in operands if "=" not in text]
        pairs = (text.split("=") for text in operands if "=" in text)
        kwargs = {key: parse_operand(text, values) for key, text in pairs}
        if name == "return":
            return args[0]
        if name in ("getitem", "size"):
            values.append(getattr(args[0], name)(*args[1:]))
        else:
            values.append(call(name, args, kwargs))
    raise ValueError("the tape does not return")


@functools.lru_cache(maxsize=256)
def body(name: str, tape: str | None, aux: tuple[AuxType, ...]) -> str | None:
    """The body of a region. `name` is "score_mod" or "mask_mod"."""
    if tape is None:
        return None
    block = Block()
    parameters = [Scalar(block, index, "i32", INDEX) for index in _INDICES]
    if name == "score_mod":
        parameters.insert(0, Scalar(block, "%score", "f32"))
    wanted = "f32" if name == "score_mod" else "i1"
    try:
        result = _replay(tape, [*parameters, *(_aux_value(block, *x) for x in enumerate(aux))])
        is_boolean = isinstance(result, bool) or getattr(result, "type", "") == "i1"
        if is_boolean != (wanted == "i1"):
            raise TypeError(f"it must return a {'boolean' if wanted == 'i1' else 'number'}")
        result = cast(block, result, wanted)
    except (ArithmeticError, AttributeError, IndexError, TypeError, ValueError) as error:
        raise TypeError(f"'{name}' cannot be traced: {error}") from error
    header = ", ".join(f"{parameter.name}: {parameter.type}" for parameter in parameters)
    return "\n  ".join([f"^bb0({header}):", *block.lines(), f"attn.yield {result.name} : {wanted}"])
