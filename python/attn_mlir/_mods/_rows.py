"""Arithmetic on a short row of an array, which is a list of traced numbers."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import _symbolic
from ._floats import FLOAT32
from ._symbolic import FUNCTIONS, Known, Number


def _fold(name: str) -> Callable[[list[Number]], Number]:
    return lambda row: functools.reduce(FUNCTIONS[name], row)


def _cast(row: list[Number], dtype: object) -> list[Number]:
    return [FUNCTIONS["astype"](x, dtype) for x in row]


def _accumulate(dtype: np.dtype[Any], *factors: list[Number]) -> Number:
    """The sum of products. 16-bit floats are rounded only at the end, as in NumPy and PyTorch."""
    wide = FLOAT32 if not _symbolic.is_integer(dtype) and dtype.itemsize < 4 else dtype
    rows = [_cast(row, wide) for row in factors]
    terms = [_fold("multiply")(list(column)) for column in zip(*rows, strict=True)]
    return FUNCTIONS["astype"](_fold("add")(terms), dtype)


def _dot(a: list[Number], b: list[Number]) -> Number:
    if len(a) != len(b):
        raise ValueError(f"rows of {len(a)} and {len(b)} elements have no dot product")
    return _accumulate(np.dtype(FUNCTIONS["multiply"](a[0], b[0]).dtype), a, b)


def _element(row: list[Number], index: list[Number]) -> Number:
    if len(index) != 1 or not isinstance(index[0], Known) or index[0].step is not None:
        raise IndexError("a computed row takes only a constant index")
    return row[operator.index(index[0].literal)]


def _unsqueeze(row: list[Number]) -> Number:
    if len(row) != 1:
        raise TypeError("a row cannot be given a second dimension")
    return row[0]


# The steps that take whole rows. A number counts as a row of one.
STEPS: dict[str, Callable[..., Number]] = {
    "sum": lambda row: _accumulate(np.zeros(1, row[0].dtype).sum().dtype, row),
    "prod": lambda row: _fold("multiply")(_cast(row, np.zeros(1, row[0].dtype).prod().dtype)),
    "element": _element,
    "any": lambda row: _fold("bitwise_or")(_cast(row, "bool")),
    "all": lambda row: _fold("bitwise_and")(_cast(row, "bool")),
    "amin": _fold("minimum"),
    "amax": _fold("maximum"),
    "dot": _dot,
    "unsqueeze": _unsqueeze,
}


def emit(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Number | list[Number]:
    """Like `_symbolic.emit`, for operands that may be rows."""
    if name in STEPS:
        if kwargs or (name not in ("dot", "element") and len(args) != 1):
            raise TypeError(f"'{name}' takes only a row")
        return STEPS[name](*(x if isinstance(x, list) else [x] for x in args))
    lengths = [len(x) for x in (*args, *kwargs.values()) if isinstance(x, list)]
    if not lengths:
        return _symbolic.emit(name, args, kwargs)

    def pick(x: Any, n: int) -> Any:
        return x[n % len(x)] if isinstance(x, list) else x

    return [
        _symbolic.emit(name, [pick(x, n) for x in args], {k: pick(x, n) for k, x in kwargs.items()})
        for n in range(np.broadcast_shapes(*lengths)[0])
    ]
