"""NumPy's arithmetic on floats, as MLIR.

Each float is emitted twice, and the block keeps the version that is used. `exact` is what NumPy
computes, and serves each decision that does not depend on the score: a comparison, a rounding, a
conversion to an integer. `fast` is in float32 with the GPU's approximate functions, and serves what
only adds to the score.
"""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._arrays import DTYPES
from . import _block, _integers
from ._block import Value, apply, convert, select
from ._integers import BOOL, INT32, INT64, Integer

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
FLOAT32_MAX = float(np.finfo(np.float32).max)
# Rounding a smaller term to float32 changes no weight noticeably.
_LARGEST_SMALL = 1024


class Digits(enum.IntEnum):
    """How much float32 may lose of a term. A sum needs `exact` if these add up to more than 3."""

    NONE = 0  # a small number, or the score, which has no more digits
    NARROW = 1  # from an array of at most float32
    SOME = 2  # from an index, or a large scalar
    MANY = 3  # from an array of integers or of float64, such as times


class Float(NamedTuple):
    dtype: np.dtype[Any]
    exact: Value  # an f64 for float64, and otherwise an f32
    fast: Value
    digits: Digits
    # Whether it depends on the score, which is not exact to begin with.
    scored: bool = False
    # Whether it may lie outside the range of float32, or make a product that does.
    extreme: bool = False
    constant: float | None = None
    # Whether the error of `fast` may be large beside its value, as for a difference near 0.
    fragile: bool = False


def storage(dtype: np.dtype[Any]) -> str:
    return "f64" if dtype == FLOAT64 else "f32"


def _resize(value: Value, type: str) -> Value:
    return convert(
        "extf" if int(value.type.lstrip("bf")) < int(type[-2:]) else "truncf", value, type
    )


def _round(value: Value, dtype: np.dtype[Any]) -> Value:
    """To the nearest number of `dtype`, unless that is wider."""
    if dtype == FLOAT64:
        return value
    return _resize(_resize(value, DTYPES[dtype.name].mlir), "f32")


def _is_finite(x: Value) -> Value:
    return _block.compare("olt", apply("math.absf", x), math.inf)


def _to_fast(exact: Value) -> Value:
    """A finite number stays finite, so that a row filled with the lowest one is not empty."""
    if exact.type == "f32":
        return exact
    narrow = _resize(exact, "f32")
    clamped = apply("arith.minnumf", apply("arith.maxnumf", narrow, -FLOAT32_MAX), FLOAT32_MAX)
    return select(_is_finite(exact), clamped, narrow)


def fast_number(number: float) -> float:
    """What `_to_fast` does, on the host."""
    finite = math.isfinite(number)
    return float(np.float32(max(min(number, FLOAT32_MAX), -FLOAT32_MAX) if finite else number))


def constant(block: _block.Block, number: float, dtype: np.dtype[Any]) -> Float:
    size = abs(number) if math.isfinite(number) and number else 1
    return Float(
        dtype,
        block.constant(number, storage(dtype)),
        block.constant(fast_number(number), "f32"),
        Digits.SOME if size > _LARGEST_SMALL else Digits.NONE,
        extreme=not 2**-20 <= size <= 2**20,
        constant=number,
    )


def score(value: Value) -> Float:
    return Float(FLOAT64, _resize(value, "f64"), value, Digits.NONE, scored=True)


def loaded(value: Value, dtype: np.dtype[Any]) -> Float:
    if dtype == FLOAT64:
        return Float(dtype, value, _to_fast(value), Digits.MANY, extreme=True)
    wide = convert("extf", value, "f32")
    return Float(dtype if dtype.itemsize > 1 else FLOAT32, wide, wide, Digits.NARROW)


def from_integer(x: Integer, dtype: np.dtype[Any]) -> Float:
    if x.as_float:
        return cast(x.as_float, dtype)
    operation = "uitofp" if x.dtype == BOOL or x.fills_sign_bit else "sitofp"
    exact, fast = (_round(convert(operation, x.value, t), dtype) for t in (storage(dtype), "f32"))
    digits = Digits.MANY if x.value.loaded else Digits.SOME
    return Float(dtype, exact, fast, digits if x.magnitude > _LARGEST_SMALL else Digits.NONE)


def cast(x: Float, dtype: np.dtype[Any]) -> Float:
    if dtype == x.dtype:
        return x
    if dtype == FLOAT64:
        return x._replace(dtype=dtype, exact=_resize(x.exact, "f64"))
    return x._replace(
        dtype=dtype, exact=_round(x.exact, dtype), fast=_round(x.fast, dtype), constant=None
    )


def _decisive(*operands: Float) -> list[Value]:
    """The versions on which to base a decision."""
    inexact = any(x.scored for x in operands) and sum(x.digits for x in operands) < Digits.MANY
    return [x.fast if inexact else x.exact for x in operands]


def to_integer(x: Float, dtype: np.dtype[Any]) -> Integer:
    """What does not fit becomes the lowest integer, as in NumPy on x86-64."""
    (value,) = _decisive(x)
    if dtype == BOOL:
        return _integers.boolean(_block.compare("une", value, 0))
    middle = INT32 if np.can_cast(dtype, INT32) else INT64
    type, lowest = DTYPES[middle.name].mlir, _integers.limits(middle)[0]
    fits = _block.compare("olt", apply("math.absf", value), -lowest)
    bits = select(fits, convert("fptosi", value, type), value.block.constant(lowest, type))
    if dtype == np.uint64:
        large = _block.compare("oge", value, 2.0**63), _block.compare("olt", value, 2.0**64)
        bits = select(apply("arith.andi", *large), convert("fptoui", value, type), bits)
    return _integers.cast(_integers.from_bits(bits, middle), dtype)


def compare(relation: str, a: Float, b: Float) -> Integer:
    predicate = "une" if relation == "ne" else "o" + relation
    return _integers.boolean(_block.compare(predicate, *_decisive(a, b)))


def _result(
    function: Callable[..., Value],
    *operands: Float,
    needs_exact: bool = False,
    fast_function: Callable[..., Value] | None = None,
    digits: Digits | None = None,
    rounds: bool = True,
    fragile: bool = False,
) -> Float:
    dtype, scored = operands[0].dtype, any(x.scored for x in operands)
    digits = max(x.digits for x in operands) if digits is None else digits
    exact = function(*(x.exact for x in operands))
    fast = (fast_function or function)(*(x.fast for x in operands))
    if rounds:
        exact, fast = _round(exact, dtype), _round(fast, dtype)
    if needs_exact:
        fast = _to_fast(exact)
    elif scored and digits == Digits.NONE:
        exact = _resize(fast, storage(dtype))
    extreme = any(x.extreme for x in operands)
    fragile = (fragile and dtype == FLOAT64) or any(x.fragile for x in operands)
    return Float(
        dtype, exact, fast, digits, scored, extreme, fragile=fragile and not (scored or needs_exact)
    )


def _repaired(x: Float) -> Float:
    return x._replace(fast=_to_fast(x.exact), fragile=False) if x.fragile else x


def _operation(name: str) -> Callable[..., Value]:
    return functools.partial(apply, name)


def _sum(name: str) -> Callable[[Float, Float], Float]:
    def function(a: Float, b: Float) -> Float:
        # The terms may cancel, and leave only the digits that float32 lacks.
        slack = 1 if a.scored or b.scored else 0
        cancels = (
            a.digits + b.digits > Digits.MANY or max(a.digits, b.digits) >= Digits.MANY + slack
        )
        return _result(_operation(name), a, b, needs_exact=cancels, fragile=True)

    return function


def _product(name: str) -> Callable[[Float, Float], Float]:
    def function(a: Float, b: Float) -> Float:
        if any(x.scored and x.digits == Digits.NONE for x in (a, b)):
            return _result(_operation(name), a, b, digits=Digits.NONE)._replace(extreme=False)
        # A large factor, or a small divisor, would magnify the other's error.
        if b.digits >= Digits.SOME or b.extreme:
            a = _repaired(a)
        if a.digits >= Digits.SOME or name == "arith.divf":
            b = _repaired(b)
        return _result(_operation(name), a, b, needs_exact=a.extreme and b.extreme)

    return function


def _choice(name: str) -> Callable[..., Float]:
    return lambda *operands: _result(_operation(name), *operands, rounds=False)


def _stepwise(function: Callable[..., Value]) -> Callable[..., Float]:
    def stepwise(*operands: Float) -> Float:
        needs_exact = _decisive(*operands) == [x.exact for x in operands]
        return _result(function, *operands, needs_exact=needs_exact)

    return stepwise


def _exponential(name: str) -> Callable[[Float], Float]:
    def function(x: Float) -> Float:
        digits = Digits.NONE if x.scored else Digits.SOME
        return _result(_operation(name), x, digits=digits)._replace(extreme=not x.scored)

    return function


def _logarithm(name: str) -> Callable[[Float], Float]:
    def function(x: Float) -> Float:
        result = _result(
            _operation(name), x, needs_exact=x.extreme, digits=Digits.NONE, fragile=True
        )
        return result._replace(extreme=False)

    return function


def _saturating(function: Callable[[Value], Value]) -> Callable[[Float], Float]:
    return lambda x: _result(function, x, digits=Digits.NONE)._replace(extreme=False)


def _periodic(name: str) -> Callable[[Float], Float]:
    def function(x: Float) -> Float:
        if x.scored and x.digits == Digits.NONE:
            return _result(_operation(name), x)
        # The GPU's approximation holds only within a few turns of 0.
        wide = _result(_operation(name), cast(x, FLOAT64), needs_exact=True, digits=Digits.NONE)
        return cast(wide, x.dtype)._replace(extreme=False)

    return function


def _reciprocal(x: Value) -> Value:
    return apply("arith.divf", x.block.constant(1, x.type), x)


def _sigmoid(x: Value) -> Value:
    return _reciprocal(apply("arith.addf", apply("math.exp", apply("arith.negf", x)), 1))


def _truncated_remainder(a: Value, b: Value) -> tuple[Value, Value]:
    """C's `fmod`, and whether its sign differs from the divisor's."""
    rest = apply("arith.remf", a, b)
    signs = _block.compare("olt", rest, 0), _block.compare("olt", b, 0)
    return rest, apply("arith.andi", apply("arith.xori", *signs), _block.compare("une", rest, 0))


def _remainder(a: Value, b: Value) -> Value:
    rest, opposed = _truncated_remainder(a, b)
    return apply("math.copysign", select(opposed, apply("arith.addf", rest, b), rest), b)


def _floor_divide(a: Value, b: Value) -> Value:
    """It agrees with the remainder, where the floor of a rounded quotient may not."""
    rest, opposed = _truncated_remainder(a, b)
    quotient = apply("arith.divf", apply("arith.subf", a, rest), b)
    quotient = select(opposed, apply("arith.subf", quotient, 1), quotient)
    below = apply("math.floor", quotient)
    rounds_up = _block.compare("ogt", apply("arith.subf", quotient, below), 0.5)
    nearest = select(rounds_up, apply("arith.addf", below, 1), below)
    plain = apply("arith.divf", a, b)
    return select(_block.compare("oeq", b, 0), plain, apply("math.copysign", nearest, plain))


def _repeated_product(x: Value, count: int) -> Value:
    product = functools.reduce(_operation("arith.mulf"), [x] * abs(count))
    return product if count > 0 else _reciprocal(product)


def sqrt(x: Float) -> Float:
    return _result(_operation("math.sqrt"), x, needs_exact=x.extreme)


def power(base: Float, exponent: Float) -> Float:
    if exponent.constant == 0.5:
        return sqrt(base)
    count = int(exponent.constant or 0) if abs(exponent.constant or 0) in range(9) else 0
    has_log = base.constant is not None and 0 < base.constant < math.inf and base.constant != 1

    def shortcut(x: Value, y: Value) -> Value:
        if count:
            return _repeated_product(x, count)
        if base.constant and has_log:
            return apply("math.exp2", apply("arith.mulf", y, fast_number(math.log2(base.constant))))
        return apply("math.powf", x, y)

    rounds_once = count in (-1, 1, 2) if count else base.constant == 2
    digits = Digits.MANY if exponent.constant is None else max(base.digits, Digits.SOME)
    if base.scored or exponent.scored:
        digits = max(x.digits for x in (base, exponent) if x.scored)
    exact = shortcut if rounds_once else _operation("math.powf")
    return _result(exact, base, exponent, fast_function=shortcut, digits=digits)


def where(condition: Integer, a: Float, b: Float) -> Float:
    return _result(functools.partial(select, condition.value), a, b, rounds=False)


add, subtract = _sum("arith.addf"), _sum("arith.subf")
multiply, divide = _product("arith.mulf"), _product("arith.divf")
minimum, maximum = _choice("arith.minimumf"), _choice("arith.maximumf")
negative, absolute = _choice("arith.negf"), _choice("math.absf")
floor, ceil = _stepwise(_operation("math.floor")), _stepwise(_operation("math.ceil"))
trunc, rint = _stepwise(_operation("math.trunc")), _stepwise(_operation("math.roundeven"))
sin, cos = _periodic("math.sin"), _periodic("math.cos")
floor_divide, remainder = _stepwise(_floor_divide), _stepwise(_remainder)
exp, exp2 = _exponential("math.exp"), _exponential("math.exp2")
log, log2 = _logarithm("math.log"), _logarithm("math.log2")
tanh, sigmoid = _saturating(_operation("math.tanh")), _saturating(_sigmoid)
