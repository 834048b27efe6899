"""NumPy's functions on traced numbers. NumPy itself says which dtypes each works in."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._arrays import DTYPES
from . import _block, _floats, _integers
from ._block import Block, Value
from ._floats import FLOAT64, Digits, Float
from ._integers import BOOL, INT32, INT64, Integer

# A dtype, or Python's `int` or `float`, which takes the dtype of what it meets.
Kind: TypeAlias = np.dtype[Any] | type


class Known(NamedTuple):
    """A number that the host has: a literal, or what follows from the scalars in `aux`."""

    block: Block
    dtype: Kind
    literal: Any = None
    # Unless it is a literal, the step of the tape that gives it on the host.
    step: int | None = None

    def pass_as(self, type: str, convert: Callable[[Any], Any]) -> Value:
        step = self.step
        if step is None:
            return self.block.constant(convert(self.literal), type)
        return self.block.argument(type, lambda values: convert(values[step]))


Number: TypeAlias = Integer | Float | Known


def kind_of(value: object) -> Kind:
    if isinstance(value, np.generic) and value.dtype.name in DTYPES:
        return value.dtype
    if isinstance(value, int | float):
        return BOOL if isinstance(value, bool) else int if isinstance(value, int) else float
    raise TypeError(f"expected a real number, not {value!r}")


def is_integer(kind: Kind) -> bool:
    return np.dtype(kind).kind in "biu"


def known_integer(
    x: Known, dtype: np.dtype[Any], low: int, high: int, *, saturates: bool = False
) -> Integer:
    """A value outside the bounds is an error, unless it `saturates`."""

    def check(value: Any) -> int:
        if not saturates and not low <= int(value) <= high:
            raise OverflowError(f"{value} is outside the range of {low} to {high} ({dtype})")
        return max(min(int(value), high), low)

    if x.step is None:
        return _integers.constant(x.block, check(x.literal), dtype)
    bits = x.pass_as(_integers.storage(low, high), lambda v: (check(v) + 2**63) % 2**64 - 2**63)
    return _integers.from_bits(bits, BOOL) if dtype == BOOL else Integer(dtype, bits, low, high)


def _known_float(x: Known, dtype: np.dtype[Any]) -> Float:
    def rounded(value: Any) -> float:
        with np.errstate(over="ignore"):
            return float(dtype.type(value))

    if x.step is None:
        return _floats.constant(x.block, rounded(x.literal), dtype)
    exact = fast = x.pass_as("f32", lambda value: _floats.fast_number(rounded(value)))
    if dtype == FLOAT64:
        bits = x.pass_as("i64", lambda value: np.float64(value).view(np.int64))
        exact = _block.convert("bitcast", bits, "f64")
    return Float(dtype, exact, fast, Digits.SOME, extreme=dtype == FLOAT64)


def _known_test(x: Known, test: Callable[[Any], object]) -> Integer:
    if x.step is None:
        return _integers.constant(x.block, bool(test(x.literal)), BOOL)
    return _integers.from_bits(x.pass_as("i32", lambda value: bool(test(value))), BOOL)


def to_integer(x: Number, dtype: np.dtype[Any]) -> Integer:
    if isinstance(x, Integer):
        return _integers.cast(x, dtype)
    if isinstance(x, Float):
        return _floats.to_integer(x, dtype)
    if dtype == BOOL:
        return _known_test(x, bool)
    bounds = _integers.limits(x.dtype if isinstance(x.dtype, np.dtype) else dtype)
    return known_integer(x, dtype, *bounds)


def to_float(x: Number, dtype: np.dtype[Any]) -> Float:
    if isinstance(x, Known):
        return _known_float(x, dtype)
    return _floats.cast(x, dtype) if isinstance(x, Float) else _floats.from_integer(x, dtype)


def _astype(x: Number, dtype: str | np.dtype[Any] | Number) -> Integer | Float:
    wanted = np.dtype(dtype.dtype if isinstance(dtype, Number) else dtype)
    if wanted.name not in DTYPES or wanted.name.startswith("float8"):
        raise TypeError(f"cannot convert to {dtype}")
    return to_integer(x, wanted) if is_integer(wanted) else to_float(x, wanted)


def _resolve(ufunc: np.ufunc, operands: Sequence[Number]) -> tuple[np.dtype[Any], ...]:
    """The dtypes to which NumPy converts the operands."""
    if len(operands) != ufunc.nin:
        raise TypeError(f"'{ufunc.__name__}' takes {ufunc.nin} operands, not {len(operands)}")
    kinds: Any = (*(x.dtype for x in operands), None)
    try:
        return ufunc.resolve_dtypes(kinds)[:-1]
    except TypeError:
        names = " and ".join(getattr(kind, "__name__", str(kind)) for kind in kinds[:-1])
        raise TypeError(f"NumPy has no '{ufunc.__name__}' of {names}") from None


def _elementwise(
    ufunc: np.ufunc,
    on_integers: Callable[..., Integer] | None,
    on_floats: Callable[..., Float] | None,
) -> Callable[..., Number]:
    def function(*operands: Number) -> Number:
        dtypes = _resolve(ufunc, operands)
        chosen = on_integers if is_integer(dtypes[0]) else on_floats
        assert chosen is not None
        return chosen(*map(_astype, operands, dtypes))

    return function


def _compare_with_known(relation: str, x: Integer, known: Known) -> Integer:
    """The host narrows the known integer, which may be of any size, to the other's range."""
    low, high = x.low - 1, x.high + 1
    if _integers.storage(low, high) == "i32" or known.step is None:
        return _integers.compare(
            relation, x, known_integer(known, INT64, low, high, saturates=True)
        )
    nearest = known_integer(known, x.dtype, x.low, x.high, saturates=True)
    return _integers.where(
        _known_test(known, lambda value: x.low <= int(value) <= x.high),
        _integers.compare(relation, x, nearest),
        _known_test(known, lambda value: getattr(operator, relation)(x.low, int(value))),
    )


def _comparison(relation: str, mirrored: str) -> Callable[[Number, Number], Integer]:
    def function(a: Number, b: Number) -> Integer:
        if isinstance(a, Integer) and isinstance(b, Integer):
            return _integers.compare(relation, a, b)
        if isinstance(a, Integer) and isinstance(b, Known) and is_integer(b.dtype):
            return _compare_with_known(relation, a, b)
        if isinstance(b, Integer) and isinstance(a, Known) and is_integer(a.dtype):
            return _compare_with_known(mirrored, b, a)
        return _floats.compare(relation, *map(to_float, (a, b), _resolve(np.less, (a, b))))

    return function


def _logical(function: Callable[..., Integer]) -> Callable[..., Integer]:
    return lambda *operands: function(*(to_integer(x, BOOL) for x in operands))


def _where(condition: Number, a: Number, b: Number) -> Number:
    dtype, test = _resolve(np.maximum, (a, b))[0], to_integer(condition, BOOL)
    if is_integer(dtype):
        return _integers.where(test, to_integer(a, dtype), to_integer(b, dtype))
    return _floats.where(test, to_float(a, dtype), to_float(b, dtype))


def _power(base: Number, exponent: Number) -> Number:
    """NumPy refuses a negative power of an integer. Python gives a float, and so does this."""
    dtype = _resolve(np.power, (base, exponent))[0]
    if not is_integer(dtype):
        return _floats.power(to_float(base, dtype), to_float(exponent, dtype))
    if isinstance(exponent, Known) and exponent.step is not None:
        count = known_integer(exponent, dtype, 0, _integers.limits(dtype)[1])
    else:
        count = to_integer(exponent, dtype)
    whole = _integers.power(to_integer(base, dtype), _integers.maximum(count, count.like(0)))
    if count.low >= 0:
        return whole
    fraction = _floats.power(to_float(base, FLOAT64), to_float(exponent, FLOAT64))
    if count.high <= 0 or not count.value.loaded:
        return fraction
    # Exponents from an array are seldom negative, and their powers may be needed as integers.
    negative = _integers.compare("lt", count, count.like(0))
    as_float = _floats.where(negative, fraction, to_float(whole, FLOAT64))
    return _integers.where(negative, whole.like(0), whole)._replace(as_float=as_float)


def _clip(x: Number, min: Number | None = None, max: Number | None = None) -> Number:
    given = [bound for bound in (min, max) if bound is not None]
    for bound in given:
        x = _astype(x, _resolve(np.maximum, (x, bound))[0])
    x = x if min is None else FUNCTIONS["maximum"](x, min)
    return x if max is None else FUNCTIONS["minimum"](x, max)


def to_index(x: object, size: Integer) -> Value:
    """A negative one counts from the end."""
    if not (isinstance(x, Integer | Known) and is_integer(x.dtype)) or x.dtype is BOOL:
        raise IndexError("an array in 'aux' takes one integer for each dimension")
    if isinstance(x, Known):
        x = known_integer(x, INT64, *_integers.limits(INT32), saturates=True)
    if x.fills_sign_bit:
        x = _integers.saturate(x, 0, size.high)
    index = x.value
    if x.low < 0:
        from_end = _block.apply("arith.addi", index, size.bits(index.type))
        index = _block.select(_block.compare("slt", index, 0), from_end, index)
    return _block.convert("index_cast", index, "index")


def _same(x: Any) -> Any:
    return x


# By NumPy's names.
FUNCTIONS: dict[str, Callable[..., Number]] = {
    "add": _elementwise(np.add, _integers.add, _floats.add),
    "subtract": _elementwise(np.subtract, _integers.subtract, _floats.subtract),
    "multiply": _elementwise(np.multiply, _integers.multiply, _floats.multiply),
    "divide": _elementwise(np.divide, None, _floats.divide),
    "floor_divide": _elementwise(np.floor_divide, _integers.floor_divide, _floats.floor_divide),
    "remainder": _elementwise(np.remainder, _integers.remainder, _floats.remainder),
    "power": _power,
    "square": _elementwise(
        np.square, lambda x: _integers.multiply(x, x), lambda x: _floats.multiply(x, x)
    ),
    "positive": _elementwise(np.positive, _same, _same),
    "negative": _elementwise(np.negative, _integers.negative, _floats.negative),
    "absolute": _elementwise(np.absolute, _integers.absolute, _floats.absolute),
    "fabs": _elementwise(np.fabs, None, _floats.absolute),
    "minimum": _elementwise(np.minimum, _integers.minimum, _floats.minimum),
    "maximum": _elementwise(np.maximum, _integers.maximum, _floats.maximum),
    "clip": _clip,
    "where": _where,
    "astype": _astype,
    "less": _comparison("lt", "gt"),
    "less_equal": _comparison("le", "ge"),
    "greater": _comparison("gt", "lt"),
    "greater_equal": _comparison("ge", "le"),
    "equal": _comparison("eq", "eq"),
    "not_equal": _comparison("ne", "ne"),
    "bitwise_and": _elementwise(np.bitwise_and, _integers.bitwise_and, None),
    "bitwise_or": _elementwise(np.bitwise_or, _integers.bitwise_or, None),
    "bitwise_xor": _elementwise(np.bitwise_xor, _integers.bitwise_xor, None),
    "invert": _elementwise(np.invert, _integers.invert, None),
    "left_shift": _elementwise(np.left_shift, _integers.left_shift, None),
    "right_shift": _elementwise(np.right_shift, _integers.right_shift, None),
    "logical_and": _logical(_integers.bitwise_and),
    "logical_or": _logical(_integers.bitwise_or),
    "logical_xor": _logical(_integers.bitwise_xor),
    "logical_not": _logical(_integers.invert),
    "floor": _elementwise(np.floor, _same, _floats.floor),
    "ceil": _elementwise(np.ceil, _same, _floats.ceil),
    "trunc": _elementwise(np.trunc, _same, _floats.trunc),
    "rint": _elementwise(np.rint, None, _floats.rint),
    "sin": _elementwise(np.sin, None, _floats.sin),
    "cos": _elementwise(np.cos, None, _floats.cos),
    "sqrt": _elementwise(np.sqrt, None, _floats.sqrt),
    "exp": _elementwise(np.exp, None, _floats.exp),
    "exp2": _elementwise(np.exp2, None, _floats.exp2),
    "log": _elementwise(np.log, None, _floats.log),
    "log2": _elementwise(np.log2, None, _floats.log2),
    "tanh": _elementwise(np.tanh, None, _floats.tanh),
    "sigmoid": _elementwise(np.exp, None, _floats.sigmoid),
}

# Python's operators, as a tape spells them.
_OPERATORS: dict[str, tuple[str, Callable[..., Any]]] = {
    "+": ("add", operator.add),
    "-": ("subtract", operator.sub),
    "*": ("multiply", operator.mul),
    "/": ("divide", operator.truediv),
    "//": ("floor_divide", operator.floordiv),
    "%": ("remainder", operator.mod),
    "**": ("power", operator.pow),
    "<<": ("left_shift", operator.lshift),
    ">>": ("right_shift", operator.rshift),
    "&": ("bitwise_and", operator.and_),
    "|": ("bitwise_or", operator.or_),
    "^": ("bitwise_xor", operator.xor),
    "<": ("less", operator.lt),
    "<=": ("less_equal", operator.le),
    ">": ("greater", operator.gt),
    ">=": ("greater_equal", operator.ge),
    "==": ("equal", operator.eq),
    "!=": ("not_equal", operator.ne),
    "-x": ("negative", operator.neg),
    "+x": ("positive", operator.pos),
    "|x|": ("absolute", abs),
    "~x": ("invert", lambda x: not x if isinstance(x, bool) else ~x),
}

# Where NumPy has no function of that name and signature.
_ON_HOST: dict[str, Callable[..., Any]] = {
    "astype": lambda x, dtype: np.asarray(x).astype(np.result_type(dtype)),
    "clip": lambda x, min=None, max=None: np.clip(x, min, max),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
}


def _canonical(name: str) -> str:
    if (canonical := _OPERATORS[name][0] if name in _OPERATORS else name) not in FUNCTIONS:
        raise TypeError(f"'{name}' is not among the supported functions")
    return canonical


def emit(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Number:
    """Calls a function of which at least one operand is not `Known`."""
    return FUNCTIONS[_canonical(name)](*args, **kwargs)


def evaluate(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Calls a function on the host's own numbers."""
    with np.errstate(all="ignore"):
        if name in ("literal", "detach"):
            return args[0]
        if name in _OPERATORS:
            return _OPERATORS[name][1](*args)
        name = _canonical(name)
        return np.asarray((_ON_HOST.get(name) or getattr(np, name))(*args, **kwargs))[()]
