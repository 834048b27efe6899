"""Runs `attention` on concrete arrays.

Checking, compiling and packing depend only on layouts and scalars, so they are done once and kept
as a plan. A call that finds its plan only allocates, fills in addresses and launches.
"""

import functools
import os
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from . import _arrays, _emit, _kernel, _lengths, _problem
from ._arrays import HOST, Array
from ._compiler import Source
from ._executable import ARGUMENT_WORDS, Arguments, Emulator, Executable, pack
from ._problem import Options, Problem

_MAX_PLANS = 1024
_K, _V, _OUT = map(_problem.INPUTS.index, ("k", "v", "out"))


class _Plan(NamedTuple):
    problem: Problem
    executable: Executable
    arguments: Arguments
    # Pairs of a word of `arguments` and the input whose address it takes; lse comes last.
    addresses: list[tuple[int, int]]
    workspace_size: int


# For GPUs only: the emulator is slow enough to plan each call, and its lengths are checked anew.
_plans: dict[Hashable, _Plan] = {}


def run(inputs: Sequence[Any], options: Options) -> tuple[Array, Array]:
    """The output and the log-sum-exp. `inputs` is in the order of `_problem.INPUTS`."""
    schedule = os.environ.get("ATTN_SCHEDULE", "")
    key: Hashable
    try:
        key = (
            *map(_signature, inputs),
            options,
            schedule,
            inputs[_K].data_ptr() == inputs[_V].data_ptr(),
        )
        plan = _plans.get(key)
    except (AttributeError, TypeError):  # not tensors, or arguments that the checks will refuse
        key = plan = None
    if plan is None:
        problem = _problem.check(inputs, options)
        names = _problem.input_names(len(inputs))
        if problem.device == HOST:
            _lengths.check(problem, dict(zip(names, inputs, strict=True)))
        if awkward := [name for name, array in problem.arrays.items() if _needs_copy(name, array)]:
            return _run_on_copies(problem, dict(zip(names, inputs, strict=True)), awkward, options)
        plan = _make_plan(problem, names, schedule)
        if problem.device != HOST and key is not None:
            if len(_plans) >= _MAX_PLANS:
                _plans.clear()
            _plans[key] = plan
    return _launch(plan, inputs)


def _signature(value: Any) -> object:
    if value is None:
        return None
    kind = type(value)
    if kind is float or not hasattr(value, "data_ptr"):
        return kind, value
    aligned = value.data_ptr() % _arrays.TMA_ALIGNMENT == 0
    return value.dtype, value.shape, value.stride(), value.device, aligned


def _needs_copy(name: str, array: _arrays.Layout) -> bool:
    # Reads of `aux` are clamped into the array, so it needs an element to read.
    return not _emit.is_addressable(name, array) or (name.startswith("aux") and 0 in array.shape)


def _run_on_copies(
    problem: Problem, inputs: dict[str, Any], awkward: list[str], options: Options
) -> tuple[Array, Array]:
    out = inputs["out"]
    for name in awkward:
        array, shape = inputs[name], problem.arrays[name].shape
        if name == "out":
            inputs[name] = _arrays.addressable_empty(array)
        elif name == "v" and problem.value_in_key:
            inputs[name] = inputs["k"][..., : shape[-1]]
        elif 0 in shape:
            inputs[name] = _arrays.empty(array, [1] * len(shape), problem.arrays[name].dtype)
            inputs[name][...] = 0
        else:
            inputs[name] = _arrays.addressable_copy(array)
    result, lse = run(list(inputs.values()), options)
    if "out" not in awkward:
        return result, lse
    out[...] = result
    return out, lse


@functools.cache
def _compile(source: Source, assemble: bool) -> _kernel.Kernel:
    return _kernel.from_source(source, assemble=assemble)


def _make_plan(problem: Problem, names: Sequence[str], schedule: str) -> _Plan:
    parameters = _emit.parameters(problem)
    source = Source(_emit.function(problem, parameters).encode(), problem.target, schedule)
    on_gpu = problem.device != HOST
    kernel = _compile(source, on_gpu)
    executable = kernel._load(problem.device if on_gpu else Emulator.from_environment())
    arguments = pack(parameter.argument for parameter in parameters)
    addresses = [
        (position * ARGUMENT_WORDS, [*names, "lse"].index(parameter.source))
        for position, parameter in enumerate(parameters)
        if parameter.source is not None
    ]
    return _Plan(problem, executable, arguments, addresses, executable.workspace_size(arguments))


def _launch(plan: _Plan, inputs: Sequence[Any]) -> tuple[Array, Array]:
    problem, executable, template, addresses, workspace_size = plan
    q = inputs[0]
    # One kernel always writes the log-sum-exp, so the output's bits cannot depend on asking for it.
    arrays = [*inputs, _arrays.empty(q, problem.lse_shape, "float32")]
    if arrays[_OUT] is None:
        arrays[_OUT] = _arrays.empty(q, problem.out_shape, problem.out_dtype)
    arguments = template[:]
    for word, position in addresses:
        arguments[word] = _arrays.address(arrays[position])
    workspace = _arrays.empty(q, (workspace_size,), "uint8") if workspace_size else None
    executable.launch(
        arguments,
        _arrays.address(workspace) if workspace_size else 0,
        workspace_size,
        _arrays.current_stream(problem.device),
    )
    if inputs[_OUT] is not None:
        _arrays.mark_written(inputs[_OUT])
    return arrays[_OUT], arrays[-1]
