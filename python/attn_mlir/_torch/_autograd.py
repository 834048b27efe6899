"""Autograd for eager calls on plain tensors, which need not pay for the dispatcher."""

from typing import Any

import torch

from .. import _arrays, _dispatch, _merge, _merge_kernel, _problem
from .._arrays import Array
from .._problem import Options
from . import _torch_op


class Attention(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, options: tuple[Any, ...], *inputs: Any) -> tuple[Array, Array]:
        results = _dispatch.run(inputs, options)
        ctx.options = options
        ctx.others = [None if isinstance(x, torch.Tensor) else x for x in inputs]
        ctx.save_for_backward(
            *results, *[x if isinstance(x, torch.Tensor) else None for x in inputs]
        )
        ctx.set_materialize_grads(False)
        return results

    @staticmethod
    def backward(ctx: Any, grad_out: Array | None, grad_lse: Array | None) -> tuple[Any, ...]:
        out, lse, *tensors = ctx.saved_tensors
        inputs = [x if x is not None else y for x, y in zip(tensors, ctx.others, strict=True)]
        arrays = (out, lse, torch.zeros_like(out) if grad_out is None else grad_out, grad_lse)
        names = _problem.input_names(len(inputs))
        wanted = [
            x for x, needed in zip(names[3:], ctx.needs_input_grad[4:], strict=True) if needed
        ]
        is_watched = _arrays.is_watched((*inputs, *arrays))
        compute = _torch_op.run_backward if is_watched else _torch_op.compute_gradients
        found = compute(inputs, arrays, wanted, Options(*ctx.options))
        return None, *map(dict(zip(["q", "k", "v", *wanted], found, strict=True)).get, names)


class Merge(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, *partials: Array) -> tuple[Array, Array]:
        ctx.save_for_backward(*partials)
        return _merge_kernel.run(partials)

    @staticmethod
    def backward(ctx: Any, grad_out: Array, grad_lse: Array) -> tuple[Array, ...]:
        _, pull_back = torch.func.vjp(_merge.by_formula, ctx.saved_tensors)
        return tuple(pull_back((grad_out, grad_lse))[0])
