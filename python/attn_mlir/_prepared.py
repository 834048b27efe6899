"""A call of `attention` that is checked, compiled and packed, and lacks only its addresses."""

import functools
import math
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

from . import _allocation, _arrays, _emit, _loading, _native, _problem
from ._arrays import HOST, Array
from ._executable import Executable, pack
from ._problem import Problem

T = TypeVar("T")

FIRST_AUX = len(_problem.INPUTS)
_MOST_CALLS = 1024


class PreparedCall(NamedTuple):
    device: int
    executable: Executable
    arguments: bytes
    # The array whose address each argument takes, if any. The caller's arrays come first, and
    # then those that `launch` allocates.
    sources: tuple[int | None, ...]
    workspace_size: int
    new_out: Callable[[], Array]
    new_lse: Callable[[], Array]
    # The workspace and room for an lse that nobody asked for, which saves an allocation.
    new_scratch: Callable[[], Array]
    address: Callable[[Array], int]
    # For `resize`, what each argument follows in `(*inputs, out, lse)`.
    origins: tuple[_native.Origin, ...]


class Cache(dict[Hashable, T]):
    """Prepared calls, by the keys that the fast path's `describe` gives."""

    def keep(self, key: Hashable, call: T) -> None:
        if len(self) >= _MOST_CALLS:
            self.clear()
        self[key] = call


def is_worth_keeping(is_on_gpu: bool) -> bool:
    """The emulator is slow enough to prepare each call, and its lengths are checked anew."""
    return is_on_gpu


def prepare(problem: Problem, inputs: dict[str, Any]) -> PreparedCall:
    parameters = _emit.parameters(problem)
    executable = _loading.load(problem, _emit.function(problem, parameters))
    arguments = pack(parameter.argument for parameter in parameters)
    arrays = [name for name in inputs if name in problem.arrays]
    arrays += ["lse"] if "out" in arrays else ["out", "lse"]
    sources = tuple(None if p.source is None else arrays.index(p.source) for p in parameters)
    q, size = inputs["q"], executable.workspace_size(arguments)
    return PreparedCall(
        problem.device,
        executable,
        arguments,
        sources,
        size,
        _allocation.allocator(q, problem.out_shape, problem.out_dtype),
        _allocation.allocator(q, problem.lse_shape, "float32"),
        _allocation.allocator(q, (size + 4 * math.prod(problem.lse_shape),), "uint8"),
        type(q).data_ptr if problem.device != HOST and _arrays.is_tensor(q) else _arrays.address,
        _find_origins(problem, list(inputs), parameters),
    )


def _find_origins(
    problem: Problem, names: list[str], parameters: Sequence[_emit.Parameter]
) -> tuple[_native.Origin, ...]:
    """`names` are those of the inputs."""
    origins: dict[str, _native.Origin] = {"out": -2, "lse": -1}
    for name, array in problem.arrays.items():
        if array.shape:
            index = names.index(name)
            origins[name if index < FIRST_AUX else f"aux{index - FIRST_AUX}"] = index
    for region in filter(None, (problem.score, problem.mask)):
        for name, (position, dim) in region.sizes.items():
            if f"aux{position}" in origins:
                origins[name] = FIRST_AUX + position, dim
    return tuple(origins.get(parameter.name) for parameter in parameters)


def resize(
    call: PreparedCall, inputs: Sequence[Any], order: Sequence[int] | None = None
) -> PreparedCall | None:
    """The call with other tensors with the same outline, or None if their sizes do not fit.

    Given an `order` of dimensions for its memory, the output has heads before lengths, and so do
    q, k and v.
    """
    device, executable, arguments, sources, _, _, _, _, address, origins = call
    torch, q = sys.modules["torch"], inputs[0]
    *batch, rows, heads, _ = q.shape
    shape = (*batch, rows, heads, inputs[2].shape[-1])
    if order is not None:
        rows, heads = heads, rows
    out = shape, _allocation.dense_strides(shape, order or range(len(shape)))
    lse = (*batch, heads, rows), (heads * rows, rows, 1)[1 - len(batch) :]
    try:
        likes = (*inputs, out, lse)
        arguments, size = executable.resize(arguments, origins, likes, 0 if order is None else 4)
    except ValueError:  # The runtime has refused them, but Python's checks explain it better.
        return None
    new, element = _allocation.new_tensor, q.dtype if q.itemsize == 2 else torch.bfloat16
    return PreparedCall(
        device,
        executable,
        arguments,
        sources,
        size,
        functools.partial(new, device, *out, element),
        functools.partial(new, device, *lse, torch.float32),
        functools.partial(new, device, (size + 4 * math.prod(lse[0]),), (1,), torch.uint8),
        address,
        origins,
    )


def replay(call: PreparedCall, addresses: list[int], want_lse: bool) -> tuple[Array, Array]:
    """Runs it on a GPU, into a new output."""
    return launch(call, addresses, None, want_lse, _arrays.current_stream(call.device))


def launch(
    call: PreparedCall, addresses: list[int], out: Array, want_lse: bool, stream: int
) -> tuple[Array, Array]:
    _, executable, arguments, sources, size, new_out, new_lse, new_scratch, address, _ = call
    if out is None:
        out = new_out()
        addresses.append(address(out))
    else:
        _arrays.mark_written(out)
    # The kernel always writes the log-sum-exp, so the output's bits cannot depend on asking for it.
    lse = new_lse() if want_lse else None
    workspace = 0
    if size or not want_lse:
        scratch = new_scratch()
        workspace = address(scratch)
    addresses.append(address(lse) if want_lse else workspace + size)
    executable.launch(arguments, workspace, size, stream, sources, addresses)
    return out, lse
