"""Scalars and register tiles, and their operators."""

import dataclasses
import math
import numbers
from collections.abc import Sequence
from typing import Any, Literal, NoReturn, TypeAlias

import ml_dtypes  # noqa: F401 (teaches NumPy the names of the narrow floats)
import numpy as np

from ._trace import builder, handle
from ._types import DType, Shaped, f32, i1, i32, index, tile_type
from ._writer import Value

Number: TypeAlias = "Expr | float"
Reduction: TypeAlias = Literal["max", "add", "min"]
# An integer as a sum of multiples of values, by their names. The constant term has the name "".
Linear: TypeAlias = dict[str, int]

# The predicates of arith.cmpi and arith.cmpf. As in Python, only != holds for NaN.
_PREDICATES = {"==": (0, 1), "!=": (1, 13), "<": (2, 4), "<=": (3, 5), ">": (4, 2), ">=": (5, 3)}


@dataclasses.dataclass(frozen=True, eq=False)
class Expr(Shaped):
    """A run-time scalar, or a tile in a warpgroup's registers.

    A tile of shape `(rows,)` has one value for each row, and one of `(1, columns)` a value for
    each column. Operators repeat such values, and scalars, over the whole tile.
    """

    # Lets `x[start : start + 64]` know its size.
    linear: Linear | None = dataclasses.field(default=None, repr=False)
    # Known not to be negative, so that it divides without a correction for the sign.
    natural: bool = dataclasses.field(default=False, repr=False)

    __array_ufunc__ = None  # NumPy's scalars leave their operators to this class.

    @staticmethod
    def of(value: Value) -> "Expr":
        """A scalar or tile that a `Builder` gave."""
        return handle(Expr, value)

    @property
    def layout(self) -> str | None:
        return self._options.partition("<")[2].removesuffix(">") or None

    def to(self, dtype: DType) -> "Expr":
        """Converts the elements. Floats round to nearest, and become integers by truncation."""
        old = self.dtype
        if dtype == old:
            return self
        if dtype == i1:
            return self != 0
        if index in (old, dtype):
            other = dtype if old == index else old
            if other.is_float or other == i1:
                return self.to(i32).to(dtype)
            name = "index_cast"
        elif old.is_float != dtype.is_float:
            name = "fptosi" if old.is_float else "uitofp" if old == i1 else "sitofp"
        elif old.is_float:
            if old.bits == dtype.bits:
                return self.to(f32).to(dtype)
            name = "extf" if old.bits < dtype.bits else "truncf"
        else:
            name = "extui" if old == i1 else "extsi" if old.bits < dtype.bits else "trunci"
        result = emit(f"arith.{name}", [self], tile_type(self.shape, dtype, self.layout))
        keeps_sign = not old.is_float and old.bits <= dtype.bits
        return dataclasses.replace(result, natural=keeps_sign and (self.natural or old == i1))

    def bitcast(self, dtype: DType) -> "Expr":
        """The same bits as another type of the same width."""
        return emit("arith.bitcast", [self], tile_type(self.shape, dtype, self.layout))

    def max(self, init: "Number | None" = None, *, width: int | None = None) -> "Expr":
        """Each row's maximum, together with `init`. A `width` leaves that many columns."""
        return self._reduce("max", init, width)

    def min(self, init: "Number | None" = None, *, width: int | None = None) -> "Expr":
        """Each row's minimum, together with `init`. A `width` leaves that many columns."""
        return self._reduce("min", init, width)

    def sum(self, init: "Number | None" = None, *, width: int | None = None) -> "Expr":
        """Each row's sum, plus `init`. A `width` leaves that many columns."""
        return self._reduce("add", init, width)

    def reduce_columns(self, kind: Reduction, scratch: Value) -> "Expr":
        """One value for each column. The warps meet in `scratch`, of four rows of f32."""
        type = tile_type((1, *self.shape[1:]), self.dtype, self.layout)
        return handle(Expr, builder().tile_column_reduce(kind, self, scratch, type))

    def any(self) -> "Expr":
        """Whether any element that this warp holds is true."""
        return handle(Expr, builder().tile_any(self.to(i1)))

    def _reduce(self, kind: Reduction, init: "Number | None", width: int | None) -> "Expr":
        if len(self.shape) != 2:
            raise TypeError(f"only a tile with rows and columns can be reduced, not {self.type}")
        shape = self.shape[:1] if width is None else (self.shape[0], width)
        start = None if init is None else convert(init, self.dtype, shape, self.layout)
        type = tile_type(shape, self.dtype, self.layout)
        return handle(Expr, builder().tile_reduce(kind, self, type, init=start))

    def __getitem__(self, key: tuple[slice, slice | None]) -> "Expr":
        """`tile[:, 32:64]` takes columns. `values[:, None]` is allowed, and changes nothing."""
        if isinstance(key, tuple) and len(key) == 2 and _is_whole(key[0]):
            if key[1] is None and len(self.shape) == 1:
                return self
            if isinstance(key[1], slice) and len(self.shape) == 2:
                start, size = span(key[1], self.shape[1])
                if isinstance(start, int):
                    type = tile_type((self.shape[0], size), self.dtype, self.layout)
                    return handle(Expr, builder().tile_slice(self, start, type))
        raise IndexError("a register tile is sliced by constant columns only, as in tile[:, 0:64]")

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "this value is known only at run time: use ak.when or ak.where for `if`, "
            "& | ~ for `and`, `or` and `not`, and ak.minimum or ak.maximum for min and max"
        )

    def __index__(self) -> NoReturn:
        raise TypeError(
            "this value is known only at run time: loop over it with ak.range, or make it a "
            "compile-time parameter by putting it after a * in the function's signature"
        )

    def __add__(self, other: Number) -> "Expr":
        return _add(self, other, 1)

    __radd__ = __add__

    def __sub__(self, other: Number) -> "Expr":
        return _add(self, other, -1)

    def __rsub__(self, other: Number) -> "Expr":
        return _add(other, self, -1)

    def __mul__(self, other: Number) -> "Expr":
        product = arithmetic("muli", "mulf", self, other)
        linear = None
        if isinstance(other, int) and _is_linear(product):
            linear = {name: other * factor for name, factor in _linear(self).items()}
        return dataclasses.replace(product, linear=linear, natural=_stays_natural(self, other))

    __rmul__ = __mul__

    def __truediv__(self, other: Number) -> "Expr":
        return emit("arith.divf", unify(self, other, floats=True))

    def __rtruediv__(self, other: Number) -> "Expr":
        return emit("arith.divf", unify(other, self, floats=True))

    def __pow__(self, exponent: Number) -> "Expr":
        """A small constant exponent multiplies. Any other gives a float."""
        if isinstance(exponent, int) and 1 <= exponent <= 8:
            return math.prod([self] * (exponent - 1), start=self)
        return emit("math.powf", unify(self, exponent, floats=True))

    def __rpow__(self, base: Number) -> "Expr":
        return emit("math.powf", unify(base, self, floats=True))

    def __floordiv__(self, other: Number) -> "Expr":
        return _divide(self, other)

    def __rfloordiv__(self, other: Number) -> "Expr":
        return _divide(other, self)

    def __mod__(self, other: Number) -> "Expr":
        return _remainder(self, other)

    def __rmod__(self, other: Number) -> "Expr":
        return _remainder(other, self)

    def __neg__(self) -> "Expr":
        return emit("arith.negf", [self]) if self.dtype.is_float else 0 - self

    def __abs__(self) -> "Expr":
        if self.dtype.is_float:
            return emit("math.absf", [self])
        return arithmetic("maxsi", None, self, -self)

    def __and__(self, other: Number) -> "Expr":
        return _bitwise("andi", self, other)

    def __or__(self, other: Number) -> "Expr":
        return _bitwise("ori", self, other)

    def __xor__(self, other: Number) -> "Expr":
        return _bitwise("xori", self, other)

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__

    def __invert__(self) -> "Expr":
        return self ^ (True if self.dtype == i1 else -1)

    def __lshift__(self, other: Number) -> "Expr":
        return arithmetic("shli", None, self, other)

    def __rlshift__(self, other: Number) -> "Expr":
        return arithmetic("shli", None, other, self)

    def __rshift__(self, other: Number) -> "Expr":
        return arithmetic("shrsi", None, self, other)

    def __rrshift__(self, other: Number) -> "Expr":
        return arithmetic("shrsi", None, other, self)

    def __eq__(self, other: Number) -> "Expr":  # type: ignore[override]
        return _compare("==", self, other)

    def __ne__(self, other: Number) -> "Expr":  # type: ignore[override]
        return _compare("!=", self, other)

    def __lt__(self, other: Number) -> "Expr":
        return _compare("<", self, other)

    def __le__(self, other: Number) -> "Expr":
        return _compare("<=", self, other)

    def __gt__(self, other: Number) -> "Expr":
        return _compare(">", self, other)

    def __ge__(self, other: Number) -> "Expr":
        return _compare(">=", self, other)


def emit(name: str, operands: Sequence[Value], type: str | None = None, **properties: str) -> Expr:
    """An op whose one result has `type`, or else the type of its last operand."""
    return handle(Expr, builder().op(name, operands, [type or operands[-1].type], properties)[0])


def dtype_of(number: Number) -> DType:
    if isinstance(number, Expr):
        return number.dtype
    if isinstance(number, bool | np.bool_):
        return i1
    if isinstance(number, numbers.Real):
        return index if isinstance(number, numbers.Integral) else f32
    hint = "; read its .value" if hasattr(number, "value") else ""
    hint = "; .load() it first" if hasattr(number, "load") else hint
    raise TypeError(f"expected a number or a register tile, not {type(number).__name__}{hint}")


def convert(
    number: Number, dtype: DType, shape: tuple[int, ...] = (), layout: str | None = None
) -> Expr:
    """`number` as a scalar or tile of exactly this type."""
    type = tile_type(shape, dtype, layout)
    if not isinstance(number, Expr):
        text = _literal(number, dtype)
        value = f"dense<{text}> : {type}" if shape else text if dtype == i1 else f"{text} : {type}"
        constant = emit("arith.constant", [], type, value=value)
        linear = {"": int(number)} if _is_linear(constant) else None
        return dataclasses.replace(constant, linear=linear, natural=is_natural(number))
    fitting = (shape, shape[:1], (1, *shape[1:]))
    if number.shape and (number.layout != layout or number.shape not in fitting):
        raise TypeError(f"cannot use {number.type} as {type}")
    number = number.to(dtype)
    if number.shape == shape:
        return number
    return handle(Expr, builder().tile_broadcast(number, type), natural=number.natural)


def as_index(number: "Expr | int") -> Expr:
    if dtype_of(number).is_float:
        raise TypeError(f"expected an integer, not {dtype_of(number)}")
    return convert(number, index)


def as_expr(number: Number) -> Expr:
    return number if isinstance(number, Expr) else convert(number, dtype_of(number))


def unify(
    *operands: Number, floats: bool = False, booleans: bool = False, like: Number = 0
) -> list[Expr]:
    """The operands in their common type, which is a float if `floats`, and i1 only if `booleans`.

    Floats win over integers, run-time values over Python's numbers, and then wider over narrower.
    The shape is the largest among the operands and `like`.
    """

    def rank(operand: Number) -> tuple[bool, bool, bool, int, bool]:
        t = dtype_of(operand)
        return t.is_float, t != i1, isinstance(operand, Expr), t.bits, t == index

    best = max(map(rank, operands))
    dtype, *rivals = {dtype_of(operand) for operand in operands if rank(operand) == best}
    tiles = [x for x in (*operands, like) if isinstance(x, Expr) and x.shape]
    if rivals or (floats and not dtype.is_float):
        dtype = f32
    elif (dtype == i1 and not booleans) or (dtype == index and tiles):
        dtype = i32
    shape, layout = common_shape(tiles), tiles[0].layout if tiles else None
    return [convert(operand, dtype, shape, layout) for operand in operands]


def common_shape(tiles: Sequence[Expr]) -> tuple[int, ...]:
    rank = max((len(tile.shape) for tile in tiles), default=0)
    return tuple(max(x.shape[axis] for x in tiles if axis < len(x.shape)) for axis in range(rank))


def arithmetic(on_integers: str, on_floats: str | None, a: Number, b: Number) -> Expr:
    operands = unify(a, b)
    name = on_floats if operands[0].dtype.is_float else on_integers
    if name is None:
        raise TypeError(f"this operation takes integers, not {operands[0].dtype}")
    return emit(f"arith.{name}", operands)


def is_natural(number: Number) -> bool:
    if isinstance(number, Expr):
        return number.natural
    return not dtype_of(number).is_float and number >= 0


def distance(start: "Expr | int", stop: "Expr | int") -> int | None:
    """`stop - start`, if that is known at compile time."""
    terms = _combine(stop, start, -1)
    return None if any(terms[name] for name in terms if name) else terms.get("", 0)


def span(key: slice, length: int) -> tuple["Expr | int", int]:
    """Where a slice of a tile starts, and its size."""
    start = 0 if key.start is None else key.start
    size = distance(start, length if key.stop is None else key.stop)
    if key.step is not None or size is None:
        raise IndexError("a slice needs a constant size and no step, as in x[start : start + 64]")
    first = start if isinstance(start, int) else 0
    if first < 0 or size <= 0 or first + size > length:
        raise IndexError(f"a slice of {size} from {first} does not lie within {length}")
    return start, size


def _is_whole(key: object) -> bool:
    return isinstance(key, slice) and key.start is key.stop is key.step is None


def _literal(number: Any, dtype: DType) -> str:
    dtype_of(number)
    if dtype == i1:
        return "true" if number else "false"
    if dtype.numpy:
        with np.errstate(over="ignore"):
            rounded = np.array(float(number)).astype(dtype.numpy)
        if (math.isfinite(number), math.isnan(number)) == (np.isfinite(rounded), np.isnan(rounded)):
            return f"0x{int(rounded.view(f'u{dtype.bits // 8}')):X}"
    elif -(1 << dtype.bits - 1) <= number < 1 << dtype.bits - 1:
        return str(int(number))
    raise OverflowError(f"{number} does not fit in {dtype}")


def _is_linear(result: Expr) -> bool:
    return not result.shape and not result.dtype.is_float and result.dtype.bits >= 32


def _linear(number: Number) -> Linear:
    if dtype_of(number).is_float:
        raise TypeError(f"expected an integer, not {dtype_of(number)}")
    return (number.linear or {number.name: 1}) if isinstance(number, Expr) else {"": int(number)}


def _combine(a: Number, b: Number, sign: int) -> Linear:
    left, right = _linear(a), _linear(b)
    return {name: left.get(name, 0) + sign * right.get(name, 0) for name in left | right}


def _stays_natural(a: Number, b: Number) -> bool:
    """Whether a sum or product is natural. Only an index is taken not to overflow."""
    return is_natural(a) and is_natural(b) and dtype_of(a) == dtype_of(b) == index


def _add(a: Number, b: Number, sign: int) -> Expr:
    result = arithmetic("addi", "addf", a, b) if sign > 0 else arithmetic("subi", "subf", a, b)
    linear = _combine(a, b, sign) if _is_linear(result) else None
    return dataclasses.replace(result, linear=linear, natural=sign > 0 and _stays_natural(a, b))


def _divide(a: Number, b: Number) -> Expr:
    if not isinstance(b, Expr) and b == 0:
        raise ZeroDivisionError("integer division by zero")
    if is_natural(a) and is_natural(b):
        return dataclasses.replace(arithmetic("divui", None, a, b), natural=True)
    return arithmetic("floordivsi", None, a, b)


def _remainder(a: Number, b: Number) -> Expr:
    if not isinstance(b, Expr) and b == 0:
        raise ZeroDivisionError("integer modulo by zero")
    if is_natural(a) and is_natural(b):
        result = arithmetic("remui", None, a, b)
    elif isinstance(b, int) and b > 0 and b & (b - 1) == 0:
        result = arithmetic("andi", None, a, b - 1)
    else:
        result = a - _divide(a, b) * b
    return dataclasses.replace(result, natural=is_natural(b))


def _bitwise(name: str, a: Number, b: Number) -> Expr:
    operands = unify(a, b, booleans=True)
    if operands[0].dtype.is_float:
        raise TypeError(f"this operation takes integers, not {operands[0].dtype}")
    return emit(f"arith.{name}", operands)


def _compare(operator: str, a: Number, b: Number) -> Expr:
    left, right = unify(a, b)
    is_float = left.dtype.is_float
    name, type = "arith.cmpf" if is_float else "arith.cmpi", tile_type(left.shape, i1, left.layout)
    return emit(name, [left, right], type, predicate=f"{_PREDICATES[operator][is_float]} : i64")
