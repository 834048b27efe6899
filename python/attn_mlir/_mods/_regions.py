"""Turns the tapes of `score_mod` and `mask_mod` into the regions of `attn.attention`.

Steps that depend only on the scalars in `aux` run on the host, with Python's and NumPy's own
arithmetic. Their results become arguments of the kernel, so no value is compiled in.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from .. import _arrays
from .._arrays import DTYPES
from .._executable import MAX_RANK
from . import _floats, _integers, _rows, _symbolic, _tape
from ._block import Argument, Block, Value
from ._floats import Float
from ._integers import BOOL, INT64, Integer
from ._symbolic import Kind, Known

_INDICES = ("%batch", "%head", "%query", "%key")
# A launch refuses a larger batch, and more heads, queries or keys.
_LARGEST_INDEX = 2**29 - 1
_MISUSES = (ArithmeticError, AttributeError, IndexError, TypeError, ValueError)


class ArrayType(NamedTuple):
    """All that compiled code knows of an array in `aux`."""

    dtype: str
    rank: int

    @property
    def mlir(self) -> str:
        rank = max(self.rank, 1)
        strides = ", ".join("?" * rank)
        return f"memref<{'?x' * rank}{DTYPES[self.dtype].mlir}, strided<[{strides}]>>"


class Region(NamedTuple):
    body: str
    # The name, value and dtype of each scalar that it takes from the enclosing function.
    scalars: list[tuple[str, Any, str]]
    # For those that are sizes, the array's position in `aux` and the dimension.
    sizes: dict[str, tuple[int, int]]
    detaches: bool


def aux_type(position: int, value: Any) -> ArrayType | Kind:
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        raise ValueError(f"'aux[{position}]' is {value}, which does not fit in 64 bits")
    if not _arrays.is_array(value):
        try:
            return _symbolic.kind_of(value)
        except TypeError:
            raise TypeError(
                f"'aux[{position}]' must be an array or a number, not {type(value).__name__}"
            ) from None
    dtype = _arrays.dtype_name(value.dtype)
    if dtype not in DTYPES or dtype == "float8_e8m0fnu":
        raise TypeError(f"'aux[{position}]' has the unsupported dtype {dtype}")
    if value.ndim > MAX_RANK:
        raise ValueError(f"'aux[{position}]' has more than {MAX_RANK} dimensions")
    return ArrayType(dtype, value.ndim)


class _Array(NamedTuple):
    """An array in `aux`, perhaps with its first indices already given."""

    memref: Value
    dtype: str
    sizes: list[Integer]
    indices: tuple[Value, ...] = ()

    def size(self, dim: Known) -> Integer:
        return self.sizes[len(self.indices) + int(dim.literal)]

    def getitem(self, *more: object) -> _Array | Integer | Float:
        sizes = self.sizes[len(self.indices) :]
        indices = (*self.indices, *map(_symbolic.to_index, more, sizes))
        if len(indices) < len(self.sizes):
            return self._replace(indices=indices)
        load = f"memref.load {{}}[{', '.join(['{}'] * len(indices))}] : {self.memref.type}"
        element = self.memref.block.emit(load, DTYPES[self.dtype].mlir, self.memref, *indices)
        dtype = np.dtype(self.dtype)
        widen = _integers.from_bits if _symbolic.is_integer(dtype) else _floats.loaded
        return widen(element, dtype)

    def row(self, length: Known) -> list[Any]:
        return [self.getitem(Known(length.block, int, n)) for n in range(length.literal)]


def _array(block: Block, position: int, step: int, type: ArrayType) -> _Array | Integer | Float:
    def size(dim: int) -> Integer:
        value = block.argument("i32", lambda values: values[step].shape[dim], (position, dim))
        return Integer(INT64, value, 0, 2**31 - 1)

    memref = Value(block, f"%aux{position}", type.mlir, loaded=True)
    array = _Array(memref, type.dtype, [size(dim) for dim in range(max(type.rank, 1))])
    return array if type.rank else array.getitem(Known(block, int, 0))


def _parameters(block: Block, name: str) -> tuple[str, list[Any]]:
    indices = [Value(block, index, "i32", keyed=index == "%key") for index in _INDICES]
    scores = [Value(block, "%score", "f32")] if name == "score_mod" else []
    header = ", ".join(f"{value.name}: {value.type}" for value in (*scores, *indices))
    return header, [
        *map(_floats.score, scores),
        *(Integer(INT64, index, 0, _LARGEST_INDEX) for index in indices),
    ]


@functools.lru_cache(maxsize=256)
def _emit(
    name: str, tape: str, aux: tuple[ArrayType | None, ...], kinds: tuple[str | None, ...]
) -> tuple[str, list[Argument]]:
    """`kinds` names the type of each of the tape's values that the host has."""
    block = Block(name.removesuffix("_mod"))
    header, values = _parameters(block, name)

    def known() -> Known | None:
        kind = kinds[len(values)]
        if kind is None:
            return None
        weak = {"int": int, "float": float}
        return Known(block, weak[kind] if kind in weak else np.dtype(kind), step=len(values))

    def fetch(operand: object) -> Any:
        if isinstance(operand, _tape.Reference):
            return values[operand.step]
        if operand is None or isinstance(operand, str):
            return operand
        return Known(block, _symbolic.kind_of(operand), operand)

    *steps, last = _tape.parse(tape)
    for step in steps:
        args = [fetch(operand) for operand in step.args]
        kwargs = {key: fetch(operand) for key, operand in step.kwargs.items()}
        if step.name == "aux":
            type = aux[position := args[0].literal]
            values.append(_array(block, position, len(values), type) if type else known())
        elif step.name in ("getitem", "size", "row"):
            values.append(getattr(args[0], step.name)(*args[1:]))
        elif not any(isinstance(x, _tape.Reference) for x in (*step.args, *step.kwargs.values())):
            values.append(fetch(_symbolic.evaluate(*step)))
        else:
            values.append(known() or _rows.emit(step.name, args, kwargs))

    result, is_mask = fetch(last.args[0]), name == "mask_mod"
    if isinstance(result, list):
        raise TypeError("it returns a row, which must be summed or indexed down to one element")
    if not isinstance(result, _symbolic.Number):
        raise TypeError(f"expected a number, not {result!r}")
    if (result.dtype is BOOL) != is_mask:
        raise TypeError(f"it must return a {'boolean' if is_mask else 'number'}")
    if is_mask:
        value = _symbolic.to_integer(result, BOOL).value
    else:
        value = _symbolic.to_float(result, _floats.FLOAT64).fast
    lines, arguments = block.finish(value)
    body = [f"^bb0({header}):", *lines, f"attn.yield {value.name} : {value.type}"]
    return "\n  ".join(body), arguments


def _run_on_host(tape: str, values: list[Any], aux: Sequence[Any]) -> list[Any]:
    """Extends `values` by each step's result, or by None if only the kernel has that."""
    for step in _tape.parse(tape)[:-1]:
        if step.name == "aux":
            values.append(aux[cast(int, step.args[0])])
            continue
        operands = [*step.args, *step.kwargs.values()]
        used = [values[x.step] for x in operands if isinstance(x, _tape.Reference)]
        if step.name in _rows.STEPS or any(x is None or _arrays.is_array(x) for x in used):
            values.append(None)
            continue
        given = [values[x.step] if isinstance(x, _tape.Reference) else x for x in operands]
        kwargs = dict(zip(step.kwargs, given[len(step.args) :], strict=True))
        values.append(_symbolic.evaluate(step.name, given[: len(step.args)], kwargs))
    return values


def _kind_name(value: object) -> str | None:
    if value is None or _arrays.is_array(value):
        return None
    kind = _symbolic.kind_of(value)
    return kind.name if isinstance(kind, np.dtype) else kind.__name__


def trace(name: str, tape: str | None, aux: Sequence[Any]) -> Region | None:
    """`name` is "score_mod" or "mask_mod"."""
    types = [aux_type(position, value) for position, value in enumerate(aux)]
    if tape is None:
        return None
    arrays = tuple(type if isinstance(type, ArrayType) else None for type in types)
    try:
        values = _run_on_host(tape, [None] * (len(_INDICES) + (name == "score_mod")), aux)
        body, arguments = _emit(name, tape, arrays, tuple(map(_kind_name, values)))
    except _MISUSES as error:
        raise TypeError(f"'{name}' cannot be traced: {error}") from error
    try:
        scalars = [(x.name, x.compute(values), x.dtype) for x in arguments]
    except OverflowError as error:
        raise ValueError(f"'{name}' cannot take the scalars in 'aux': {error}") from error
    sizes = {x.name: x.size_of for x in arguments if x.size_of}
    return Region(body, scalars, sizes, detaches=";detach " in f";{tape}")
