"""Inputs that are scaled, or that come in parts."""

import itertools
import math
import sys
from typing import Any, NamedTuple

import numpy as np

from . import _arrays
from ._arrays import Array, convert
from ._errors import UnsupportedError

FP8 = "float8_e4m3fn"
# The operands that may go with q, k and v. Each of V's follows the one that it may be a view of.
COMPANIONS = ("q_scales", "k_scales", "v_scales", "k_tail", "v_tail")
SCALE_DTYPES = ("float32", "float8_e8m0fnu")
# Kernels read in place a part before a tail, and a run under one scale, of multiples of these.
_PART_COLUMNS, _RUN_COLUMNS = 64, 16
# Head sizes are multiples of the first, up to the others.
_HEAD_COLUMNS, WIDEST_KEY, WIDEST_VALUE = 8, 576, 512


class Scaled(NamedTuple):
    """A quantised q, k or v. Each scale multiplies an equal run of the last dimension of `data`.

    Attributes:
        data: [..., d] e4m3.
        scales: [..., runs] float32 or e8m0. One run is a scale for each token and head.
    """

    data: Array
    scales: Array


class _Part(NamedTuple):
    data: Array
    scales: Array | None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(_arrays.with_attributes(self.data).shape)

    @property
    def dtype(self) -> str:
        return _arrays.dtype_name(_arrays.with_attributes(self.data).dtype)

    @property
    def run(self) -> int:
        """The columns under one scale."""
        runs = 1 if self.scales is None else _arrays.with_attributes(self.scales).shape[-1]
        return int(self.shape[-1] // runs)

    @property
    def rounds(self) -> bool:
        """Whether its scaled values have more bits than a 16-bit type holds."""
        if self.scales is None or not self.run:
            return False
        return _arrays.dtype_name(_arrays.with_attributes(self.scales).dtype) == "float32"


def to_operands(q: Any, k: Any, v: Any, scale: Any, trains: bool = False) -> tuple[Any, ...]:
    """The scale; and q, k, v and the `COMPANIONS`, as the op takes them.

    Parts that it has no form for are copied into one that it has. `trains` says that a backward
    pass follows, even if no part needs a gradient.
    """
    query, key, value = _flatten("q", q), _flatten("k", k), _flatten("v", v)
    parts = query + key + value
    element = next((part.dtype for part in parts if part.dtype != FP8), "bfloat16")
    # Only joined arrays have gradients, but joining would round keys that have float32 scales.
    rounds = any(part.rounds for part in key)
    trains = trains or needs_gradient(*(part.data for part in parts))
    joins_all = trains and len(key + value) > 2 and not rounds
    joins_all = joins_all or not _is_read_in_place(key) or not _is_read_in_place(value)
    if joins_all or len(query) > 1 or not _is_read_in_place(query):
        query = _join(query, element)
    if joins_all:
        value = _join(value, element)
    if joins_all and not rounds:
        key = _join(key, element)
    elif not _is_read_in_place(key):
        if scale is None:
            scale = query[0].shape[-1] ** -0.5
        query, key = _regroup(query[0].data, key)
    firsts = query[0], key[0], value[0]
    tails = (parts[1].data if len(parts) > 1 else None for parts in (key, value))
    return scale, *(part.data for part in firsts), *(part.scales for part in firsts), *tails


def _flatten(name: str, given: Any) -> list[_Part]:
    if isinstance(given, Scaled):
        return [_take_scaled(name, given)]
    if not isinstance(given, tuple):
        return [_Part(_take_array(name, given), None)]
    parts = [part for n, x in enumerate(given) for part in _flatten(f"{name}[{n}]", x)]
    if not parts:
        raise ValueError(f"'{name}' must have at least one part")
    shapes = [list(part.shape) for part in parts]
    if any(shape[:-1] != shapes[0][:-1] for shape in shapes):
        raise ValueError(f"the parts of '{name}' may differ only in their last size: {shapes}")
    dtypes = {part.dtype for part in parts}
    if dtypes - {FP8} not in (set(), {"bfloat16"}, {"float16"}):
        raise TypeError(
            f"the parts of '{name}' must have one 16-bit dtype or {FP8}, not {sorted(dtypes)}"
        )
    return parts


def _take_array(name: str, given: Any) -> Array:
    if not _arrays.is_array(given):
        raise TypeError(f"'{name}' must be an array, not {type(given).__name__}")
    if _arrays.with_attributes(given).ndim == 0:
        raise ValueError(f"'{name}' must have 3 or 4 dimensions, not 0")
    is_opaque = _arrays.is_foreign(given) and not _arrays.is_jax(given)
    return _arrays.resolve(name, given) if is_opaque else given


def _take_scaled(name: str, given: Scaled) -> _Part:
    part = _Part(_take_array(f"{name}.data", given[0]), _take_array(f"{name}.scales", given[1]))
    data, scales = map(_arrays.with_attributes, part)
    for field, array, dtypes in (("data", data, [FP8]), ("scales", scales, SCALE_DTYPES)):
        if (dtype := _arrays.dtype_name(array.dtype)) not in dtypes:
            raise TypeError(f"'{name}.{field}' must have dtype {' or '.join(dtypes)}, not {dtype}")
    *rows, columns = data.shape
    *scaled_rows, runs = scales.shape
    if rows != scaled_rows or runs == 0 or columns % runs:
        raise ValueError(
            f"'{name}.scales' must have the shape {list(data.shape)} of its data, with a "
            f"divisor of {columns} last, not {list(scales.shape)}"
        )
    return part


def needs_gradient(*values: Any) -> bool:
    return any(
        _arrays.is_tensor(x) and x.requires_grad and sys.modules["torch"].is_grad_enabled()
        for x in values
    )


def _is_read_in_place(parts: list[_Part]) -> bool:
    first, *tails = parts
    columns = first.shape[-1]
    if first.run < columns and first.run % _RUN_COLUMNS:
        return False
    if not tails:
        return True
    widths = columns > 0 and columns % _PART_COLUMNS == 0 and tails[0].shape[-1] > 0
    return len(tails) == 1 and tails[0].scales is None and bool(widths)


def _library(parts: list[_Part]) -> Any:
    for array in (x for part in parts for x in part if _arrays.is_foreign(x)):
        raise UnsupportedError(
            f"these parts cannot be read in place, and a {type(array).__name__} cannot be copied; "
            "give at most two parts, with runs that are multiples of 16 columns in the first"
        )
    return _arrays.library(parts[0].data)


def _join(parts: list[_Part], element: str) -> list[_Part]:
    """As one part of the dtype `element`."""
    if len(parts) == 1 and parts[0].dtype != FP8:
        return parts
    xp = _library(parts)

    def widen(part: _Part) -> Array:
        data, scales = part
        if scales is not None:
            runs = convert(data, xp.float32).reshape(*scales.shape, part.run)
            data = (runs * convert(scales, xp.float32)[..., None]).reshape(data.shape)
        elif part.dtype != FP8:
            return data
        return convert(data, np.dtype(element) if xp is np else getattr(xp, element))

    wide = [widen(part) for part in parts]
    return [_Part(wide[0] if len(wide) == 1 else xp.concatenate(wide, -1), None)]


def _regroup(q: Array, key: list[_Part]) -> tuple[list[_Part], list[_Part]]:
    """q and k with k's scaled columns first, in equal runs.

    Joining would round those columns, which scores magnify. Their order does not matter to the
    scores, and nor do columns of zeros.
    """
    ends = list(itertools.accumulate(part.shape[-1] for part in key))
    scaled = [part for part in key if part.scales is not None and part.run]
    others = [part for part in key if part.scales is None and part.run]
    if ends[-1] != q.shape[-1]:
        raise ValueError(f"'k' must have the {q.shape[-1]} columns of 'q', not {ends[-1]}")
    run = math.gcd(*(part.run + -part.run % _RUN_COLUMNS for part in scaled), _PART_COLUMNS)
    # For each new column and each new scale, the old one. -1 stands for a zero.
    first: list[int] = []
    rest: list[int] = []
    runs: list[int] = []
    old_runs = itertools.count()
    for part, end in zip(key, ends, strict=True):
        for start in range(end - part.shape[-1], end, part.run or 1):
            if part.scales is None:
                rest += range(start, start + part.run)
                continue
            first += [*range(start, start + part.run), *[-1] * (-part.run % run)]
            runs += [next(old_runs)] * (len(first) // run - len(runs))
    first += [-1] * (-len(first) % _PART_COLUMNS if rest else 0)
    runs += [-1] * (len(first) // run - len(runs))
    rest += [-1] * (-len(rest) % _HEAD_COLUMNS)
    if len(first + rest) > WIDEST_KEY:
        raise UnsupportedError(
            f"'k' would have {len(first + rest)} columns, and not at most {WIDEST_KEY}, once its "
            f"scaled runs are padded to multiples of {_RUN_COLUMNS} and together to a multiple of "
            f"{_PART_COLUMNS}"
        )

    xp = _library([_Part(q, None), *key])

    def pick(arrays: list[Array], columns: list[int]) -> Array:
        return xp.concatenate([*arrays, xp.zeros_like(arrays[0][..., :1])], -1)[..., columns]

    def pick_keys(columns: list[int], dtype: Any) -> Array:
        return convert(pick([convert(part.data, xp.float32) for part in key], columns), dtype)

    scales = pick([convert(part.scales, xp.float32) for part in scaled], runs)
    tail = [_Part(pick_keys(rest, q.dtype), None)] if others else []
    front = _Part(pick_keys(first, scaled[0].data.dtype), scales)
    return [_Part(pick([q], first + rest), None)], [front, *tail]
