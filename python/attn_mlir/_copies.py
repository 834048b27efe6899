"""Stands in copies for the arrays that a kernel cannot use as they are."""

from typing import Any

from . import _allocation, _arrays, _emit, _problem
from ._arrays import Array
from ._problem import Problem


def needs_copy(name: str, array: _arrays.Layout) -> bool:
    # Reads of `aux` are clamped into the array, so it needs an element to read.
    return not _emit.is_addressable(name, array) or (name.startswith("aux") and 0 in array.shape)


def usable_copy(array: Array) -> Array:
    if 0 not in array.shape:
        return _allocation.addressable_copy(array)
    zero = _allocation.empty(array, [1] * array.ndim, _arrays.dtype_name(array.dtype))
    zero[...] = 0
    return zero


def replace(problem: Problem, given: dict[str, Any], awkward: list[str]) -> dict[str, Any]:
    """The inputs, with a copy for each awkward one. An awkward `out` gets an empty array."""
    inputs = dict(given)
    for name in awkward:
        array, shape = inputs[name], problem.arrays[name].shape
        if name == "out":
            if (strides := problem.arrays[name].strides) is not None:
                _problem.check_distinct_elements(shape, strides)
            else:
                _problem.check_distinct_elements(shape, array.strides, array.itemsize)
            inputs[name] = _allocation.addressable_empty(array)
        elif name in _problem.VIEWS and problem.value_in_key:
            inputs[name] = inputs[_problem.VIEWS[name]][..., : shape[-1]]
        else:
            inputs[name] = usable_copy(array)
    return inputs
