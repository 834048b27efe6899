"""Sorts a call's arguments into run-time values and compile-time parameters."""

import copy
import dataclasses
import inspect
import numbers
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .. import _arrays
from ._expr import Expr, convert, dtype_of
from ._global import Array
from ._trace import handle
from ._types import BY_NAME, DType, f32, shape_text
from ._writer import Value


class Input(NamedTuple):
    """A run-time argument."""

    name: str
    type: str
    value: Any

    def operand(self) -> Value:
        """The value to pass on, inside a host function."""
        if isinstance(self.value, Array):
            return self.value
        if self.type not in BY_NAME:
            raise TypeError(f"'{self.name}' must be an argument of the host function too")
        return convert(self.value, BY_NAME[self.type])


class Signature:
    def __init__(self, function: Callable[..., object]) -> None:
        self.signature = inspect.signature(function)
        hints = inspect.get_annotations(function, eval_str=True)
        # What `Annotated` adds to each parameter: a dtype, and then sizes.
        self.descriptions = {
            name: hint.__metadata__ for name, hint in hints.items() if hasattr(hint, "__metadata__")
        }
        self.descriptions |= {name: (f32,) for name, hint in hints.items() if hint is float}
        for name, parameter in self.signature.parameters.items():
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise TypeError(f"'{name}' collects arguments; name each, or take a tuple")


class Call:
    """Arrays and `Expr`s are run-time arguments, also inside tuples and dataclasses. So are
    Python's numbers, unless they are keyword-only or inside one of those. All else is a
    compile-time parameter.
    """

    def __init__(self, signature: Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._bound = signature.signature.bind(*args, **kwargs)
        self._bound.apply_defaults()
        self.inputs: list[Input] = []
        key: list[Hashable] = []

        def record(name: str, value: Any, is_input: bool) -> Any:
            if len(signature.descriptions.get(name, ())) > 1 and not _is_array(value):
                raise TypeError(f"'{name}' must be an array, not {type(value).__name__}")
            if is_input:
                type_ = _type(name, value, signature.descriptions.get(name, ()))
                self.inputs.append(Input(name, type_, value))
                key.append((name, type_, _holds_bools(value)))
            elif not isinstance(value, Hashable):
                raise TypeError(
                    f"'{name}' is a compile-time parameter, so it must be hashable, "
                    f"which a {type(value).__name__} is not"
                )
            else:
                key.append((name, type(value), repr(value) if isinstance(value, float) else value))
            return value

        self._visit(record)
        # Calls with equal keys run the same code.
        self.key = tuple(key)

    def with_inputs(self, values: Iterator[Value]) -> inspect.BoundArguments:
        """The arguments, with the next of `values` in place of each run-time one."""

        def replace(name: str, value: Any, is_input: bool) -> Any:
            if not is_input:
                return value
            new = next(values)
            if new.type not in BY_NAME:
                return handle(Array, new, holds_bools=_holds_bools(value))
            is_same = isinstance(value, Expr) and value.type == new.type
            return handle(Expr, new, natural=is_same and value.natural)

        return inspect.BoundArguments(self._bound.signature, self._visit(replace))

    def _visit(self, function: Callable[[str, Any, bool], Any]) -> Any:
        def visit(name: str, value: Any, numbers_too: bool) -> Any:
            if isinstance(value, Expr) or _is_array(value):
                return function(name, value, True)
            if isinstance(value, tuple):
                function(name, type(value), False)
                names = getattr(value, "_fields", range(len(value)))
                parts = [visit(f"{name}_{n}", x, False) for n, x in zip(names, value, strict=True)]
                return getattr(value, "_make", tuple)(parts)
            if dataclasses.is_dataclass(value) and not isinstance(value, type | DType):
                function(name, type(value), False)
                result = copy.copy(value)
                for field in dataclasses.fields(value):
                    part = visit(f"{name}_{field.name}", getattr(value, field.name), False)
                    object.__setattr__(result, field.name, part)
                return result
            return function(name, value, numbers_too and isinstance(value, numbers.Real | np.bool_))

        parameters = self._bound.signature.parameters
        return {
            name: visit(name, value, parameters[name].kind != inspect.Parameter.KEYWORD_ONLY)
            for name, value in self._bound.arguments.items()
        }


def _is_array(value: object) -> bool:
    return isinstance(value, Array) or _arrays.is_array(value)


def _holds_bools(value: object) -> bool:
    if isinstance(value, Array):
        return value.holds_bools
    return _arrays.is_array(value) and _arrays.layout(value).dtype == "bool"


def _type(name: str, value: Any, description: tuple[Any, ...]) -> str:
    dtype, *sizes = description or (None,)
    if isinstance(value, Array):
        _check_array(name, value.dtype, value._sizes, dtype, sizes)
        return value.type
    if not _arrays.is_array(value):
        if dtype and not dtype.is_float and dtype_of(value).is_float:
            raise TypeError(f"'{name}' must be an integer, not {dtype_of(value)}")
        return shape_text((), dtype or dtype_of(value))
    _arrays.check_dense(name, value)
    layout = _arrays.layout(value)
    if layout.dtype not in _arrays.DTYPES or layout.dtype.startswith("uint"):
        raise TypeError(
            f"'{name}' has dtype {layout.dtype}; kernels take floats and signed integers"
        )
    element = BY_NAME[_arrays.DTYPES[layout.dtype].mlir]
    _check_array(name, element, tuple(layout.shape), dtype, sizes)
    text = shape_text(tuple(sizes or [None] * len(layout.shape)), element)
    dense = _arrays.row_major_strides(layout.shape)
    triples = zip(layout.shape, layout.strides or dense, dense, strict=True)
    differs = [size > 1 and stride != usual for size, stride, usual in triples]
    if 0 in layout.shape or not any(differs):
        return f"memref<{text}>"
    return f"memref<{text}, strided<[{'?, ' * (len(dense) - 1)}{'?' if differs[-1] else 1}]>>"


def _check_array(
    name: str, dtype: DType, shape: tuple[int | None, ...], wanted: DType | None, sizes: list[Any]
) -> None:
    if wanted not in (None, dtype):
        raise TypeError(f"'{name}' must have dtype {wanted}, not {dtype}")
    fits = all(size in (None, actual) for size, actual in zip(sizes, shape, strict=False))
    if sizes and (len(sizes) != len(shape) or not fits):
        raise ValueError(f"'{name}' must have the shape {tuple(sizes)}, not {shape}")
