"""Typed scalars that emit the arithmetic done on them as MLIR, with NumPy's semantics."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ._tape import Operators

_TYPES = ("i1", "i32", "i64", "f32")  # in order of promotion
_FLOAT32_MAX = float(np.finfo(np.float32).max)


class Range(NamedTuple):
    """Inclusive bounds on an integer. They choose its width and the cheapest division."""

    low: int
    high: int

    @staticmethod
    def spanning(values: Iterable[int]) -> Range:
        ordered = sorted(values)
        return Range(ordered[0], ordered[-1]) if _within(ordered, 64) else ANY

    @property
    def type(self) -> str:
        return "i32" if _within(self, 32) else "i64"

    @property
    def magnitude(self) -> int:
        return max(-self.low, self.high)


def _within(values: Iterable[int], bits: int) -> bool:
    return all(-(1 << bits - 1) <= value < 1 << bits - 1 for value in values)


ANY = Range(-(1 << 63), (1 << 63) - 1)
BOOLEAN = Range(0, 1)
# Arithmetic stays in 32 bits wherever inputs of this size cannot overflow them.
INDEX = Range(0, 1 << 24)
SIGNED_INDEX = Range(-INDEX.high, INDEX.high)


class Block:
    """The operations of one region. Repeating one reuses its result."""

    def __init__(self) -> None:
        self._results: dict[str, str] = {}

    def emit(self, operation: str, type: str, bounds: Range = BOOLEAN) -> Scalar:
        name = self._results.setdefault(operation, f"%{len(self._results)}")
        return Scalar(self, name, type, bounds)

    def lines(self) -> list[str]:
        return [f"{name} = {operation}" for operation, name in self._results.items()]


class Scalar(Operators):
    def __init__(self, block: Block, name: str, type: str, bounds: Range = BOOLEAN) -> None:
        self.block, self.name, self.type, self.bounds = block, name, type, bounds

    def apply(self, name: str, args: Sequence[object], kwargs: dict[str, object]) -> Scalar:
        return call(name, args, kwargs)


def call(name: str, args: Iterable[object], kwargs: dict[str, object]) -> Scalar:
    function = FUNCTIONS.get(_ALIASES.get(name, name))
    if function is None:
        raise TypeError(f"'{name}' is not among the supported functions")
    return function(*args, **kwargs)


def _number(value: object) -> bool | int | float:
    if isinstance(value, bool | int | float):
        return value
    raise TypeError(f"expected a number, not {value!r}")


def _type_of(value: object) -> str:
    if isinstance(value, Scalar):
        return value.type
    number = _number(value)
    if isinstance(number, float):
        return "f32"
    return "i1" if isinstance(number, bool) else _bounds(number).type


def _bounds(value: object) -> Range:
    if isinstance(value, Scalar):
        return value.bounds
    number = int(_number(value))
    if not _within([number], 64):
        raise OverflowError(f"{number} does not fit in 64 bits")
    return Range(number, number)


def _constant(block: Block, number: bool | int | float, type: str) -> Scalar:
    if type == "i1":
        return block.emit(f"arith.constant {'true' if number else 'false'}", type)
    if type != "f32":
        return block.emit(f"arith.constant {int(number)} : {type}", type, _bounds(number))
    if abs(number) <= _FLOAT32_MAX:
        return block.emit(f"arith.constant {number:.9e} : f32", type)
    bits = "0x7FC00000" if math.isnan(number) else "0x7F800000" if number > 0 else "0xFF800000"
    return block.emit(f"arith.constant {bits} : f32", type)


def cast(block: Block, value: object, type: str) -> Scalar:
    if not isinstance(value, Scalar):
        return _constant(block, _number(value), type)
    if value.type == type:
        return value
    if type == "i1":
        return FUNCTIONS["not_equal"](value, 0)
    sign = "u" if value.type == "i1" else "s"
    if type == "f32":
        operation, bounds = f"{sign}itofp", value.bounds
    elif value.type == "f32":
        operation, bounds = "fptosi", ANY if type == "i64" else SIGNED_INDEX
    elif value.type == "i64":
        operation, bounds = "trunci", value.bounds if value.bounds.type == type else SIGNED_INDEX
    else:
        operation, bounds = f"ext{sign}i", value.bounds
    return block.emit(f"arith.{operation} {value.name} : {value.type} to {type}", type, bounds)


def _block_of(*values: object) -> Block:
    return next(value.block for value in values if isinstance(value, Scalar))


def _common_type(*values: object, at_least: str = "i32") -> str:
    return max(at_least, *map(_type_of, values), key=_TYPES.index)


def _apply(operation: str, type: str, bounds: Range, *operands: object) -> Scalar:
    block = _block_of(*operands)
    names = ", ".join(cast(block, operand, type).name for operand in operands)
    return block.emit(f"{operation} {names} : {type}", type, bounds)


def _arithmetic(
    on_integers: str, on_floats: str, evaluate: Callable[[int, int], int]
) -> Callable[[object, object], Scalar]:
    """`evaluate` must take its extremes at the corners of its operands' ranges."""

    def function(a: object, b: object) -> Scalar:
        if _common_type(a, b) == "f32":
            return _apply(f"arith.{on_floats}", "f32", ANY, a, b)
        bounds = Range.spanning(evaluate(x, y) for x in _bounds(a) for y in _bounds(b))
        type = _common_type(a, b, at_least=bounds.type)
        return _apply(f"arith.{on_integers}", type, bounds, a, b)

    return function


def _comparison(on_integers: str, on_floats: str) -> Callable[[object, object], Scalar]:
    def function(a: object, b: object) -> Scalar:
        type = _common_type(a, b)
        operation = f"arith.cmpf {on_floats}," if type == "f32" else f"arith.cmpi {on_integers},"
        result = _apply(operation, type, BOOLEAN, a, b)
        return Scalar(result.block, result.name, "i1")

    return function


def _integer_type(*values: object, at_least: str) -> str:
    if (type := _common_type(*values, at_least=at_least)) == "f32":
        raise TypeError("bitwise operators need booleans or integers")
    return type


def _bitwise(operation: str) -> Callable[[object, object], Scalar]:
    def function(a: object, b: object) -> Scalar:
        type = _integer_type(a, b, at_least="i1")
        bits = max(max(x.high, -x.low - 1).bit_length() for x in (_bounds(a), _bounds(b)))
        signed = min(_bounds(a).low, _bounds(b).low) < 0
        return _apply(operation, type, Range(-(1 << bits) * signed, (1 << bits) - 1), a, b)

    return function


def _logical(operation: str) -> Callable[[object, object], Scalar]:
    return lambda a, b: _apply(operation, "i1", BOOLEAN, a, b)


def _on_floats(operation: str) -> Callable[..., Scalar]:
    return lambda *operands: _apply(operation, "f32", ANY, *operands)


def _shift(operation: str, evaluate: Callable[[int, int], int]) -> Callable[..., Scalar]:
    def function(a: object, count: object) -> Scalar:
        _integer_type(a, count, at_least="i32")
        if isinstance(count, Scalar):
            count = _clip(count, 0, 63)
        elif not 0 <= _number(count) < 64:
            raise ValueError(f"cannot shift by {count}")
        bounds = Range.spanning(evaluate(x, n) for x in _bounds(a) for n in _bounds(count))
        wide = _bounds(count).high >= 32
        type = _common_type(a, count, at_least="i64" if wide else bounds.type)
        return _apply(operation, type, bounds, a, count)

    return function


def _divide_integers(a: object, b: object, *, remainder: bool) -> Scalar:
    """Rounds toward minus infinity like Python, and gives 0 for a zero divisor like NumPy."""
    divisor = _bounds(b)
    if not isinstance(b, Scalar) and divisor.low == 0:
        raise ZeroDivisionError("integer division by zero")
    if isinstance(b, Scalar) and divisor.low <= 0 <= divisor.high:
        is_zero = b == 0
        safe = _where(is_zero, 1, b)
        safe.bounds = Range(divisor.low or 1, max(divisor.high, 1))
        return _where(is_zero, 0, _divide_by_nonzero(a, safe, remainder))
    return _divide_by_nonzero(a, b, remainder)


def _divide_by_nonzero(a: Any, b: Any, remainder: bool) -> Scalar:
    dividend, divisor, type = _bounds(a), _bounds(b), _common_type(a, b)
    if divisor.low > 0:
        quotients = Range.spanning(x // y for x in dividend for y in divisor)
        remainders = Range(0, divisor.high - 1)
    else:
        quotients = Range.spanning([-dividend.magnitude, dividend.magnitude])
        remainders = Range.spanning([1 - divisor.magnitude, divisor.magnitude - 1])
    if dividend.low >= 0 and divisor.low > 0:
        operation, bounds = ("remsi", remainders) if remainder else ("divsi", quotients)
        return _apply(f"arith.{operation}", type, bounds, a, b)
    if not remainder:
        return _apply("arith.floordivsi", type, quotients, a, b)
    rounded = _apply("arith.muli", type, ANY, _apply("arith.floordivsi", type, ANY, a, b), b)
    return _apply("arith.subi", type, remainders, a, rounded)


def _floor_divide(a: Any, b: Any) -> Scalar:
    if _common_type(a, b) == "f32":
        return FUNCTIONS["floor"](FUNCTIONS["divide"](a, b))
    return _divide_integers(a, b, remainder=False)


def _remainder(a: Any, b: Any) -> Scalar:
    if _common_type(a, b) == "f32":
        return FUNCTIONS["subtract"](a, _floor_divide(a, b) * b)
    return _divide_integers(a, b, remainder=True)


def _power(base: Any, exponent: Any) -> Any:
    if not isinstance(base, Scalar) and _number(base) > 0:
        return (exponent * math.log(_number(base))).exp()
    if not isinstance(exponent, Scalar):
        if exponent == 0.5:
            return FUNCTIONS["sqrt"](base)
        if exponent in range(1, 9):
            return math.prod([base] * int(exponent - 1), start=base)
    raise TypeError("'**' needs a positive constant base, or an exponent of 0.5 or 1 to 8")


def _where(condition: object, a: object, b: object) -> Scalar:
    block, type = _block_of(condition, a, b), _common_type(a, b, at_least="i1")
    bounds = ANY if type == "f32" else Range.spanning([*_bounds(a), *_bounds(b)])
    operands = cast(block, condition, "i1"), cast(block, a, type), cast(block, b, type)
    return block.emit(f"arith.select {', '.join(x.name for x in operands)} : {type}", type, bounds)


def _absolute(x: Scalar) -> Scalar:
    if x.type == "f32":
        return _apply("math.absf", "f32", ANY, x)
    bounds = Range(0, min(x.bounds.magnitude, ANY.high))
    return _apply("arith.maxsi", _common_type(x, at_least=bounds.type), bounds, x, -x)


def _clip(x: Scalar, min: object = None, max: object = None) -> Scalar:
    x = x if min is None else FUNCTIONS["maximum"](x, min)
    return x if max is None else FUNCTIONS["minimum"](x, max)


def _astype(x: Scalar, dtype: str) -> Scalar:
    types = {"bool": "i1", "int32": "i32", "int64": "i64", "float32": "f32", "float64": "f32"}
    if dtype not in types:
        raise TypeError(f"cannot convert to {dtype}")
    return cast(x.block, x, types[dtype])


# By NumPy's names.
FUNCTIONS: dict[str, Callable[..., Scalar]] = {
    "add": _arithmetic("addi", "addf", int.__add__),
    "subtract": _arithmetic("subi", "subf", int.__sub__),
    "multiply": _arithmetic("muli", "mulf", int.__mul__),
    "minimum": _arithmetic("minsi", "minimumf", min),
    "maximum": _arithmetic("maxsi", "maximumf", max),
    "divide": _on_floats("arith.divf"),
    "floor_divide": _floor_divide,
    "remainder": _remainder,
    "power": _power,
    "square": lambda x: x * x,
    "positive": lambda x: x,
    "negative": lambda x: x * -1.0 if x.type == "f32" else 0 - x,
    "absolute": _absolute,
    "clip": _clip,
    "where": _where,
    "astype": _astype,
    "less": _comparison("slt", "olt"),
    "less_equal": _comparison("sle", "ole"),
    "greater": _comparison("sgt", "ogt"),
    "greater_equal": _comparison("sge", "oge"),
    "equal": _comparison("eq", "oeq"),
    "not_equal": _comparison("ne", "une"),
    "bitwise_and": _bitwise("arith.andi"),
    "bitwise_or": _bitwise("arith.ori"),
    "bitwise_xor": _bitwise("arith.xori"),
    "invert": lambda x: x ^ (True if x.type == "i1" else -1),
    "left_shift": _shift("arith.shli", int.__lshift__),
    "right_shift": _shift("arith.shrsi", int.__rshift__),
    "logical_and": _logical("arith.andi"),
    "logical_or": _logical("arith.ori"),
    "logical_xor": _logical("arith.xori"),
    "logical_not": lambda x: ~cast(x.block, x, "i1"),
    "exp": _on_floats("math.exp"),
    "log": _on_floats("math.log"),
    "tanh": _on_floats("math.tanh"),
    "sqrt": _on_floats("math.sqrt"),
    "floor": _on_floats("math.floor"),
    "exp2": lambda x: _power(2, x),
    "log2": lambda x: x.log() * math.log2(math.e),
    "sigmoid": lambda x: 1 / (1 + (-x).exp()),
}

# PyTorch's names, and NumPy's other ones.
_ALIASES = {
    "sub": "subtract",
    "mul": "multiply",
    "div": "divide",
    "true_divide": "divide",
    "pow": "power",
    "neg": "negative",
    "abs": "absolute",
    "fabs": "absolute",
    "clamp": "clip",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "eq": "equal",
    "ne": "not_equal",
    "bitwise_not": "invert",
}
