"""`attention` as a PyTorch operator, for autograd, torch.compile and the other tracers.

The dispatcher also works out the values of negated views, zero tensors and wrapper subclasses.
A call that needs none of this skips it, since it would double the call's host time.
"""

import dataclasses
import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from .. import _arrays, _backward, _dispatch, _problem
from .._arrays import Array
from .._errors import UnsupportedError
from .._problem import Options

_NO_TANGENT = "attn_mlir.attention has no gradient in forward mode; use backward()"
_OUT = _problem.INPUTS.index("out")
_FIRST_NUMBER = _problem.INPUTS.index(_problem.DESCALES[0])

_library = torch.library.Library("attn_mlir", "DEF")
# `kinds` has a letter for each of `_problem.INPUTS` and of `aux`: "t" takes the next of `tensors`,
# "i" or "b" of `integers`, and "f" of `floats`; "-" is None. torch.export cannot save a list of
# mixed types. The arguments from `scale` on are the `Options`.
_INPUTS = "Tensor[] tensors, SymInt[] integers, float[] floats, str kinds"
_OPTIONS = (
    "float? scale, str? causal, SymInt? window_left, SymInt? window_right, float? softcap, "
    "SymInt? num_splits, SymInt? max_seqlen_q, SymInt? max_seqlen_k, str? target, str? score, "
    "str? mask, float? dropout_p=None, bool batch_invariant=False"
)
_library.define(f"attention({_INPUTS}, ScalarType dtype, {_OPTIONS}) -> (Tensor, Tensor)")
# It gives the gradients of q, k and v, and then those of the `wanted` positions in `tensors`.
_library.define(
    f"attention_backward({_INPUTS}, Tensor out, Tensor lse, Tensor grad_out, Tensor? grad_lse, "
    f"int[] wanted, {_OPTIONS}) -> Tensor[]"
)


def run(inputs: Sequence[Any], options: Options) -> tuple[Array, Array]:
    """Like `_dispatch.run`."""
    named = dict(zip(_problem.input_names(len(inputs)), inputs, strict=True))
    q, out = named["q"], named["out"]
    if _arrays.is_dtensor(q):
        from . import _dtensor

        return _dtensor.run(named, options, run)
    operands = _to_operands(named)
    dtype = getattr(torch, _problem.result_dtype(_arrays.dtype_name(q.dtype)))
    try:
        result, lse = _operator()(
            *operands, dtype if out is None else out.dtype, *_from_options(options)
        )
    except (AssertionError, RuntimeError, TypeError) as error:
        _blame_subclass(error, named)
        raise
    if out is None:
        return result, lse
    if out.shape != result.shape:
        raise ValueError(f"'out' must have shape {list(result.shape)}, not {list(out.shape)}")
    target = out
    # A wrapper, such as a fake tensor, might drop the values that it is given.
    if type(out) is not type(result) and _arrays.is_wrapper(out):
        target = _arrays.resolve("out", out, written=True)
    if not torch.compiler.is_compiling() and not _arrays.is_wrapper(target):
        _problem.check_distinct_elements(target.shape, target.stride())
    target.copy_(result)
    return out, lse


def run_backward(
    inputs: Sequence[Any], arrays: Sequence[Any], wanted: Sequence[str], options: Options
) -> list[Array]:
    """Like `compute_gradients`, through the operator."""
    operands = _to_operands(dict(zip(_problem.input_names(len(inputs)), inputs, strict=True)))
    positions = list(map(_tensor_names(operands[3]).index, wanted))
    return list(_backward_operator()(*operands, *arrays, positions, *_from_options(options)))


def compute_gradients(
    inputs: list[Any], arrays: Sequence[Any], wanted: Sequence[str], options: Options
) -> list[Array]:
    """Of q, k, v and the `wanted` inputs. `arrays` are out, lse and their gradients."""
    (out, lse, grad_out, grad_lse), q = arrays, inputs[0]
    if out.dtype != q.dtype and q.element_size() == 2:
        out, grad_out = out.to(q.dtype), grad_out.to(q.dtype)
    inputs[_OUT] = out
    found = _backward.run(inputs, (lse, grad_out, grad_lse), options, tuple(wanted))
    gradients = [found["q"], found["k"], found["v"]]
    names = _problem.input_names(len(inputs))
    for name in wanted:
        x = inputs[names.index(name)]
        gradients.append(found[name].to(x.dtype) if name in found else x.new_zeros(x.shape))
    return gradients


def _is_under_func_grad() -> bool:
    """Whether `torch.func.grad` or its kin is at work, which an operator's own autograd refuses."""
    if torch.compiler.is_compiling():
        return False
    levels = torch._C._functorch.get_interpreter_stack() or ()
    return any(level.key() == torch._C._functorch.TransformType.Grad for level in levels)


def _operator() -> Any:
    if not _is_under_func_grad():
        return torch.ops.attn_mlir.attention
    return lambda tensors, *others: _Transformed.apply(_Others(others), *tensors)


def _backward_operator() -> Any:
    if not _is_under_func_grad():
        return torch.ops.attn_mlir.attention_backward
    return lambda tensors, *rest: _TransformedBackward.apply(
        _Others(rest[:3] + rest[7:]), *tensors, *rest[3:7]
    )


def _tensor_names(kinds: str) -> list[str]:
    return list(itertools.compress(_problem.input_names(len(kinds)), map("t".__eq__, kinds)))


def _from_options(options: Options) -> tuple[Any, ...]:
    causal = _problem.check_causal(options.causal)
    causal = None if not causal else causal if isinstance(causal, str) else "bottom_right"
    return options.scale, causal, *options[2:]


def _to_operands(inputs: dict[str, Any]) -> tuple[list[Array], list[int], list[float], str]:
    """The operator's first four arguments. They leave out `out`."""
    tensors, integers, floats, kinds = [], [], [], ""
    for position, (name, value) in enumerate(inputs.items()):
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, torch.Tensor):
            _check_tensor(name, value, inputs["q"])
            tensors += [] if name == "out" else [value]
            kinds += "-" if name == "out" else "t"
        elif position >= _FIRST_NUMBER and isinstance(value, (int, torch.SymInt)):
            integers.append(int(value) if isinstance(value, bool) else value)
            kinds += "b" if isinstance(value, bool) else "i"
        elif position >= _FIRST_NUMBER and isinstance(value, (float, torch.SymFloat)):
            floats.append(value)
            kinds += "f"
        elif value is None and _OUT <= position < _FIRST_NUMBER:
            kinds += "-"
        else:
            raise TypeError(f"'{name}' must be a tensor, as 'q' is, not {type(value).__name__}")
    return tensors, integers, floats, kinds


def _check_tensor(name: str, tensor: Array, q: Array) -> None:
    _arrays.check_dense(name, tensor)
    if tensor.device != q.device:
        raise ValueError(f"'{name}' is on {tensor.device}, but 'q' is on {q.device}")
    if torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
        raise UnsupportedError(_NO_TANGENT)


def _blame_subclass(error: Exception, inputs: dict[str, Any]) -> None:
    """Names the argument, if the error is a subclass's way to say that it lacks the operator."""
    if "attn_mlir.attention" not in str(error) and "attn_mlir::attention" not in str(error):
        return
    for name, value in inputs.items():
        if isinstance(value, torch.Tensor) and _arrays.is_wrapper(value):
            raise UnsupportedError(
                f"'{name}' is a {type(value).__name__}, which cannot take part in attention; "
                "pass a plain tensor"
            ) from error


def _to_inputs(
    tensors: list[Any], integers: list[int], floats: list[float], kinds: str
) -> list[Any]:
    rest: dict[str, Iterator[Any]] = {"t": iter(tensors), "i": iter(integers), "f": iter(floats)}
    rest |= {"b": map(bool, rest["i"]), "-": itertools.repeat(None)}
    return [next(rest[kind]) for kind in kinds]


def _to_options(scale: Any, causal: Any, *others: Any) -> Options:
    return Options(scale, causal or False, *others)


def _compute(
    tensors: list[Any], integers: list[int], floats: list[float], kinds: str, dtype: Any,
    *options: Any,
) -> tuple[Array, Array]:  # fmt: skip
    inputs = _to_inputs(tensors, integers, floats, kinds)
    if dtype != tensors[0].dtype:
        inputs[_OUT] = _allocate(tensors, integers, floats, kinds, dtype)[0]
    return _dispatch.run(inputs, _to_options(*options))


def _allocate(
    tensors: list[Any], integers: list[int], floats: list[float], kinds: str, dtype: Any,
    *options: Any,
) -> tuple[Array, Array]:  # fmt: skip
    q, _k, v = tensors[:3]
    if q.ndim not in (3, 4) or v.ndim not in (3, 4):
        raise ValueError(f"'q' and 'v' must have 3 or 4 dimensions, not {q.ndim} and {v.ndim}")
    # One meta tensor among real ones brings a call here, where nothing would fill the result.
    if any(x.device != q.device for x in tensors):
        raise ValueError(f"all tensors must be on the device of 'q', which is {q.device}")
    out_shape, lse_shape = _problem.result_shapes(
        dict(zip(_tensor_names(kinds), tensors, strict=True))
    )
    return q.new_empty(out_shape, dtype=dtype), q.new_empty(lse_shape, dtype=torch.float32)


def _stack(count: int, tensors: Sequence[Any], dims: Sequence[int | None]) -> list[Any]:
    """Gives each tensor the dimension that vmap maps over, as its first."""
    return [
        x if x is None else x.expand(count, *x.shape) if dim is None else x.movedim(dim, 0)
        for x, dim in zip(tensors, dims, strict=True)
    ]


def _map(
    call: Callable[[list[Any]], Sequence[Array]],
    allocate: Callable[[list[Any]], Sequence[Array]],
    stacked: list[Any],
    kinds: str,
    options: Options,
) -> list[Array]:
    """The results of `call` for each index along the first dimension of the tensors."""

    def each(change: Callable[[Array], Array]) -> list[Any]:
        return [None if x is None else change(x) for x in stacked]

    count = stacked[0].shape[0]
    if count == 0:
        return [x.expand(0, *x.shape) for x in allocate(each(lambda x: x.new_empty(x.shape[1:])))]
    # One call can serve all, unless something depends on the position in the batch.
    is_plain = kinds.count("t") == 3 and options.score is None and options.mask is None
    if is_plain and all(x.ndim == 5 for x in stacked[:3]):
        return [x.unflatten(0, stacked[0].shape[:2]) for x in call(each(lambda x: x.flatten(0, 1)))]
    results = [call(each(operator.itemgetter(index))) for index in range(count)]
    return [torch.stack(pieces) for pieces in zip(*results, strict=True)]


def _vmap(
    info: Any, dims: tuple[Any, ...], tensors: list[Any], *others: Any
) -> tuple[tuple[Array, ...], tuple[int, int]]:
    out, lse = _map(
        lambda tensors: torch.ops.attn_mlir.attention(tensors, *others),
        lambda tensors: _allocate(tensors, *others),
        _stack(info.batch_size, tensors, dims[0]),
        others[2],
        Options(*others[4:]),
    )
    return (out, lse), (0, 0)


def _call_backward(function: Any, others: Sequence[Any], tensors: Sequence[Any]) -> list[Array]:
    """`tensors` end with out, lse and their gradients. `others` are all the other arguments."""
    return list(function(list(tensors[:-4]), *others[:3], *tensors[-4:], *others[3:]))


def _vmap_backward(
    info: Any, dims: tuple[Any, ...], tensors: list[Any], *rest: Any
) -> tuple[list[Array], list[int]]:
    others = rest[:3] + rest[7:]
    found = _map(
        functools.partial(_call_backward, torch.ops.attn_mlir.attention_backward, others),
        functools.partial(_call_backward, _allocate_backward, others),
        _stack(info.batch_size, [*tensors, *rest[3:7]], [*dims[0], *dims[4:8]]),
        others[2],
        Options(*others[4:]),
    )
    return found, [0] * len(found)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Array, Array]) -> None:
    tensors, integers, floats, kinds, _dtype, *ctx.options = inputs
    ctx.others = integers, floats, kinds
    ctx.wanted = [
        position for position, x in enumerate(tensors) if position >= 3 and x.requires_grad
    ]
    ctx.save_for_backward(*tensors, *output)
    ctx.set_materialize_grads(False)


def _pull_back(
    ctx: Any, wanted: list[int], grad_out: Array | None, grad_lse: Array | None
) -> list[Array | None]:
    *tensors, out, lse = ctx.saved_tensors
    grad_out = torch.zeros_like(out) if grad_out is None else grad_out
    found = _backward_operator()(
        tensors, *ctx.others, out, lse, grad_out, grad_lse, wanted, *ctx.options
    )
    by_position = dict(zip([0, 1, 2, *wanted], found, strict=True))
    return [by_position.get(position) for position in range(len(tensors))]


def _differentiate(ctx: Any, grad_out: Array | None, grad_lse: Array | None) -> tuple[Any, ...]:
    # PyTorch takes an empty list for a list of tensors, and wants one back.
    others: list[Any] = [[] if isinstance(x, list) else None for x in ctx.needs_input_grad[1:]]
    return _pull_back(ctx, ctx.wanted, grad_out, grad_lse), *others


# torch.compile traces the backward pass ahead of time, so it is refused only here, when it runs.
def _compute_backward(
    tensors: list[Any], integers: list[int], floats: list[float], kinds: str, out: Array,
    lse: Array, grad_out: Array, grad_lse: Array | None, wanted: list[int], *options: Any,
) -> list[Array]:  # fmt: skip
    inputs, names = _to_inputs(tensors, integers, floats, kinds), _tensor_names(kinds)
    arrays = out, lse, grad_out, grad_lse
    return compute_gradients(inputs, arrays, [names[n] for n in wanted], _to_options(*options))


def _allocate_backward(tensors: list[Any], *others: Any) -> list[Array]:
    return [
        tensors[position].new_empty(tensors[position].shape) for position in (0, 1, 2, *others[7])
    ]


def _refuse_second_derivative(ctx: Any, *gradients: Any) -> None:
    raise UnsupportedError("attn_mlir.attention has no second derivative")


@dataclasses.dataclass
class _Others:
    """An operator's arguments that are no tensors, where PyTorch's transforms do not look."""

    values: Sequence[Any]


class _Transformed(torch.autograd.Function):  # type: ignore[misc]
    generate_vmap_rule = True

    @staticmethod
    def forward(others: _Others, *tensors: Array) -> Any:
        return torch.ops.attn_mlir.attention(list(tensors), *others.values)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Array, Array]) -> None:
        _save(ctx, (inputs[1:], *inputs[0].values), output)

    @staticmethod
    def backward(ctx: Any, grad_out: Array | None, grad_lse: Array | None) -> tuple[Any, ...]:
        wanted = [position for position, needed in enumerate(ctx.needs_input_grad[4:], 3) if needed]
        return None, *_pull_back(ctx, wanted, grad_out, grad_lse)


class _TransformedBackward(torch.autograd.Function):  # type: ignore[misc]
    generate_vmap_rule = True
    backward = staticmethod(_refuse_second_derivative)

    @staticmethod
    def forward(others: _Others, *tensors: Array) -> Any:
        return tuple(_call_backward(torch.ops.attn_mlir.attention_backward, others.values, tensors))

    @staticmethod
    def setup_context(ctx: Any, inputs: object, output: object) -> None:
        pass


_library.impl("attention", _compute, "CompositeExplicitAutograd")
_library.impl("attention_backward", _compute_backward, "CompositeExplicitAutograd")
torch.library.register_fake("attn_mlir::attention", _allocate, lib=_library)
torch.library.register_fake("attn_mlir::attention_backward", _allocate_backward, lib=_library)
torch.library.register_vmap("attn_mlir::attention", _vmap, lib=_library)
torch.library.register_vmap("attn_mlir::attention_backward", _vmap_backward, lib=_library)
torch.library.register_autograd(
    "attn_mlir::attention", _differentiate, setup_context=_save, lib=_library
)
torch.library.register_autograd(
    "attn_mlir::attention_backward", _refuse_second_derivative, lib=_library
)
