"""Runs `attention` on concrete arrays.

Checking, compiling and packing depend only on layouts and scalars, so their result is kept. A later
call that has the same ones only allocates, fills in addresses and launches. One that differs only
in its batch, lengths or strides resizes the kept call, if its arrays are `_RESIZABLE`.
"""

import contextvars
from collections.abc import Hashable, Sequence
from typing import Any

from . import _arrays, _copies, _lengths, _native, _precompile, _prepared, _problem
from ._arrays import HOST, Array
from ._prepared import FIRST_AUX, Cache, PreparedCall
from ._problem import Options

_OUT = _problem.INPUTS.index("out")
# Each of these reaches the kernel with its own sizes, as the arrays of `aux` do.
_RESIZABLE = {
    "q", "k", "v", "out", "cu_seqlens_q", "cu_seqlens_k", "seqlens_k", "page_table", "sinks",
    "dropout_seed",
}  # fmt: skip


calls: Cache[PreparedCall] = Cache()
# One call for each outline, which is a key without the sizes that `resize` can change.
templates: Cache[PreparedCall] = Cache()
# If set, it receives each kept call that runs, with the caller's addresses.
witness: contextvars.ContextVar[list[tuple[PreparedCall, list[int]]] | None]
witness = contextvars.ContextVar("witness", default=None)


def run(
    inputs: Sequence[Any], options: tuple[Any, ...], want_lse: bool = True
) -> tuple[Array, Array]:
    """The output and, if wanted, the log-sum-exp.

    `inputs` is in the order of `_problem.INPUTS`, and `options` in that of `Options`.
    """
    inputs = tuple(inputs)
    key, addresses = _native.fast_path().describe(inputs, options)
    try:
        call = calls.get(key)
    except TypeError:  # NumPy arrays, or arguments that the checks will refuse
        return _run_anew(inputs, options, want_lse)
    if call is None:
        outline, _ = _native.fast_path().describe(inputs, options, -2, FIRST_AUX)
        template = templates.get(outline)
        if template is None or (call := _prepared.resize(template, inputs)) is None:
            return _run_anew(inputs, options, want_lse, key, outline, len(addresses))
        calls.keep(key, call)
    if (seen := witness.get()) is not None:
        seen.append((call, addresses.copy()))
    return _prepared.launch(
        call, addresses, inputs[_OUT], want_lse, _arrays.current_stream(call.device)
    )


def _run_anew(
    inputs: Sequence[Any],
    options: tuple[Any, ...],
    want_lse: bool,
    key: Hashable = None,
    outline: Hashable = None,
    count: int = 0,
) -> tuple[Array, Array]:
    """A GPU call is kept if `count`, the arrays that `key` and `outline` describe, is all."""
    if _arrays.is_jax(inputs[0]):
        from . import _xla

        return _xla.run(inputs, Options(*options))
    named = {
        name: _arrays.resolve(name, value, written=name == "out")
        for name, value in zip(_problem.input_names(len(inputs)), inputs, strict=True)
    }
    problem = _problem.check(list(named.values()), Options(*options))
    if problem.device == HOST:
        _lengths.check(problem, named)
    if awkward := [
        name for name, array in problem.arrays.items() if _copies.needs_copy(name, array)
    ]:
        out, lse = run(list(_copies.replace(problem, named, awkward).values()), options)
        if "out" not in awkward:
            return out, lse
        named["out"][...] = out
        return named["out"], lse
    call = _prepared.prepare(problem, named)
    arrays = [named[name] for name in problem.arrays]
    # A PyTorch without DLPack's exchange API describes no tensor.
    is_described = count == len(arrays) and all(map(_arrays.is_tensor, arrays))
    if is_described and _prepared.is_worth_keeping(problem.device != HOST):
        calls.keep(key, call)
        if problem.arrays.keys() <= {*_RESIZABLE, *problem.aux} and all(x.numel() for x in arrays):
            templates.keep(outline, call)
    if _precompile.target() and problem.device == HOST and "out" in problem.arrays:
        named["out"][...] = 0
    addresses = list(map(_arrays.address, arrays))
    with _arrays.ordered(arrays, problem.device) as stream:
        return _prepared.launch(call, addresses, named["out"], want_lse, stream)
