"""Runs `attn.attention_backward` on concrete arrays, as `_dispatch` runs the forward op."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from . import _allocation, _arrays, _copies, _emit, _lengths, _loading, _native, _problem
from ._arrays import HOST, Array, Layout, row_major_strides
from ._emit import Parameter
from ._errors import UnsupportedError
from ._executable import Argument, Executable, pack
from ._parts import COMPANIONS, FP8
from ._prepared import Cache
from ._problem import Options, Problem

# The arrays that follow the forward call's `inputs`, among which `out` is now read.
_EXTRAS = ("lse", "grad_out", "grad_lse")


class _PreparedCall(NamedTuple):
    device: int
    executable: Executable
    arguments: bytes
    # The array whose address each argument takes: the caller's, and then the gradients.
    sources: tuple[int | None, ...]
    workspace_size: int
    new_gradients: dict[str, Callable[[], Array]]
    new_workspace: Callable[[], Array]


calls: Cache[_PreparedCall] = Cache()


def run(
    inputs: Sequence[Any], extras: Sequence[Any], options: Options, wanted: tuple[str, ...]
) -> dict[str, Array]:
    """The gradients of q, k and v, and in float32 those of the `wanted` sinks and entries of `aux`.

    An entry that the score does not read is left out.
    """
    arrays = (*inputs, *extras)
    key, addresses = _native.fast_path().describe(arrays, (*options, wanted))
    try:
        call = calls.get(key)
    except TypeError:  # NumPy arrays, or arguments that the checks will refuse
        key = call = None
    if call is None:
        names = (*_problem.input_names(len(inputs)), *_EXTRAS)
        named = {name: _arrays.resolve(name, x) for name, x in zip(names, arrays, strict=True)}
        problem, layouts = _check(named, options)
        if problem.device == HOST:
            _lengths.check(problem, named)
        if awkward := [name for name, layout in layouts.items() if _needs_copy(name, layout)]:
            for name in awkward:
                named[name] = _copies.usable_copy(named[name])
            copies = list(named.values())
            wanted = tuple(name for name in wanted if 0 not in layouts[name].shape)
            return run(copies[: len(inputs)], copies[len(inputs) :], options, wanted)
        call = _prepare(problem, layouts, named["q"], wanted)
        given = [named[name] for name in layouts]
        is_described = key is not None and len(addresses) == len(given)
        if problem.device != HOST and is_described and all(map(_arrays.is_tensor, given)):
            calls.keep(key, call)
        with _arrays.ordered(given, problem.device) as stream:
            return _launch(call, list(map(_arrays.address, given)), stream)
    return _launch(call, addresses, _arrays.current_stream(call.device))


def _launch(call: _PreparedCall, addresses: list[int], stream: int) -> dict[str, Array]:
    gradients = {name: allocate() for name, allocate in call.new_gradients.items()}
    addresses += map(_arrays.address, gradients.values())
    workspace = call.new_workspace()
    call.executable.launch(
        call.arguments,
        _arrays.address(workspace),
        call.workspace_size,
        stream,
        call.sources,
        addresses,
    )
    return gradients


def _check(named: Mapping[str, Any], options: Options) -> tuple[Problem, dict[str, Layout]]:
    """Also gives the layout of each array, in the order of `named`."""
    for name in ("out", *_EXTRAS):
        if not _arrays.is_array(value := named[name]) and (name != "grad_lse" or value is not None):
            raise TypeError(f"'{name}' must be an array, not {type(value).__name__}")
    forward = [None if name == "out" else x for name, x in named.items() if name not in _EXTRAS]
    problem = _problem.check(forward, options)
    check_differentiable(problem)
    layouts = {name: _arrays.layout(x) for name, x in named.items() if _arrays.is_array(x)}
    _arrays.common_device(layouts)
    rows, sums = (problem.out_dtype, problem.out_shape), ("float32", problem.lse_shape)
    for name, (dtype, shape) in dict(out=rows, grad_out=rows, lse=sums, grad_lse=sums).items():
        if (given := layouts.get(name)) is None:
            continue
        if given.dtype != dtype:
            raise TypeError(f"'{name}' must have dtype {dtype}, not {given.dtype}")
        if tuple(given.shape) != shape:
            raise ValueError(f"'{name}' must have shape {list(shape)}, not {list(given.shape)}")
    return problem, layouts


def check_differentiable(problem: Problem) -> None:
    if "page_table" in problem.arrays:
        raise UnsupportedError("attention has no gradient with a 'page_table'")
    if any(array.dtype == FP8 for name, array in problem.arrays.items() if name in _problem.ARRAYS):
        raise UnsupportedError("attention has no gradient with fp8 inputs")
    if problem.arrays.keys() & COMPANIONS:
        raise UnsupportedError("attention has no gradient with these inputs in parts; join them")
    if any(name in problem.arrays or name in problem.scalars for name in _problem.DESCALES):
        raise UnsupportedError("attention has no gradient with a 'descale'; use 'scale'")
    if problem.score and problem.score.detaches:
        raise UnsupportedError(
            "attention has no gradient if 'score_mod' detaches a value; detach the tensor outside"
        )


def _needs_copy(name: str, array: Layout) -> bool:
    # Kernels would copy a strided `grad_out` too, but each kind of stride would compile again.
    return _copies.needs_copy("out" if name == "grad_out" else name, array)


def gradient_layouts(problem: Problem, wanted: Collection[str]) -> dict[str, Layout]:
    """The arrays that the op writes, by the name of the input that each belongs to."""
    body = problem.score.body if problem.score else ""
    read = [name for position, name in enumerate(problem.aux) if f"%aux{position}[" in body]
    layouts = {}
    for name in ("q", "k", "v", *(name for name in ("sinks", *read) if name in wanted)):
        dtype, shape, *_ = problem.arrays[name]
        dtype = dtype if name in ("q", "k", "v") else "float32"
        layouts[name] = Layout(dtype, shape, row_major_strides(shape), problem.device, True, True)
    return layouts


def emit(
    problem: Problem, results: Mapping[str, Layout], gradients: Mapping[str, Layout]
) -> tuple[str, list[Parameter]]:
    """The function and its parameters. `results` has out, lse, grad_out and perhaps grad_lse."""
    parameters = [p for p in _emit.parameters(problem) if p.name not in ("out", "lse")]
    for name in ("out", "grad_out"):
        parameters.append(_emit.matrix_parameter(problem, "out", results[name], name))
    for name in filter(results.__contains__, ("lse", "grad_lse")):
        parameters.append(_emit.lse_parameter(problem, name, results[name].strides))
    captured = []
    for name, layout in gradients.items():
        if name in ("q", "k", "v"):
            parameter = _emit.matrix_parameter(problem, name, layout, f"grad_{name}")
        elif name == "sinks":
            type = f"memref<{layout.shape[0]}xf32>"
            parameter = Parameter("grad_sinks", type, Argument(0, layout.shape, (1,)))
        else:
            captured.append(f"aux{problem.aux.index(name)}")
            parameter = _emit.aux_parameter(f"grad_{captured[-1]}", layout)
        parameters.append(parameter._replace(source=f"grad_{name}"))

    clauses = {
        "ins": ["q", "k", "v"],
        "forward": ["out", "lse"],
        "grads": ["grad_out", *(["grad_lse"] if "grad_lse" in results else [])],
        "outs": ["grad_q", "grad_k", "grad_v"],
        "scale": ["scale"],
        "grad_sinks": ["grad_sinks"] if "sinks" in gradients else [],
        "captured": captured,
        "grad_captured": [f"grad_{name}" for name in captured],
    }
    return _emit.function(problem, parameters, "attention_backward", clauses), parameters


def _prepare(
    problem: Problem, layouts: dict[str, Layout], q: Array, wanted: Collection[str]
) -> _PreparedCall:
    gradients = gradient_layouts(problem, wanted)
    text, parameters = emit(problem, layouts, gradients)
    executable = _loading.load(problem, text)
    arguments = pack(parameter.argument for parameter in parameters)
    arrays = [*layouts, *(f"grad_{name}" for name in gradients)]
    size = executable.workspace_size(arguments)
    return _PreparedCall(
        problem.device,
        executable,
        arguments,
        tuple(None if p.source is None else arrays.index(p.source) for p in parameters),
        size,
        {name: _allocation.allocator(q, x.shape, x.dtype) for name, x in gradients.items()},
        _allocation.allocator(q, (size,), "uint8"),
    )
