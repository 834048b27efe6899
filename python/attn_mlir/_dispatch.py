"""Runs `attention` on concrete arrays.

Checking, compiling and packing depend only on layouts and scalars, so they are done once and kept
as a plan. A call that finds its plan only allocates, fills in addresses and launches.
"""

import functools
import math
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


def run(inputs: Sequence[Any], options: Options, want_lse: bool = True) -> tuple[Array, Array]:
    """The output and, if wanted, the log-sum-exp. `inputs` is in the order of `_problem.INPUTS`."""
    schedule = os.environ.get("ATTN_SCHEDULE", "")
    key: Hashable
    try:
        key = (
            _signature(inputs),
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
    return _launch(plan, inputs, want_lse)


def _signature(inputs: Sequence[Any]) -> tuple[object, ...]:
    parts: list[object] = []
    for x in inputs:
        if x is None or type(x) is float:
            parts.append(x)
        elif hasattr(x, "data_ptr"):
            misalignment = x.data_ptr() % _arrays.TMA_ALIGNMENT
            parts.append((x.dtype, x.shape, x.stride(), x.device, misalignment))
        else:
            parts.append((type(x), x))
    return tuple(parts)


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


def _launch(plan: _Plan, inputs: Sequence[Any], want_lse: bool) -> tuple[Array, Array]:
    problem, executable, template, addresses, workspace_size = plan
    q, out = inputs[0], inputs[_OUT]
    if out is None:
        out = _arrays.empty(q, problem.out_shape, problem.out_dtype)
    else:
        _arrays.mark_written(out)
    # The kernel always writes the log-sum-exp, so the output's bits cannot depend on asking for it.
    # If it is not wanted, it follows the workspace, which saves an allocation.
    lse = _arrays.empty(q, problem.lse_shape, "float32") if want_lse else None
    scratch_size = workspace_size + (0 if want_lse else 4 * math.prod(problem.lse_shape))
    scratch = _arrays.empty(q, (scratch_size,), "uint8") if scratch_size else None
    workspace = _arrays.address(scratch) if scratch_size else 0

    arguments = template[:]
    for word, position in addresses:
        if position == len(inputs):
            arguments[word] = _arrays.address(lse) if want_lse else workspace + workspace_size
        else:
            arguments[word] = _arrays.address(out if position == _OUT else inputs[position])
    executable.launch(arguments, workspace, workspace_size, _arrays.current_stream(problem.device))
    return out, lse
