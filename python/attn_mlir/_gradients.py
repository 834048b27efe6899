"""`attn_mlir.attention_backward`."""

import inspect
from typing import Any, NamedTuple

from . import _allocation, _arrays, _backward, _block_mask, _dropout, _parts, _problem
from ._arrays import Array
from ._attention import attention, read_hint
from ._mods import _tape
from ._problem import Options

# The keywords of `attention` that say what it computes, with their defaults.
_KEYWORDS = {
    name: parameter.default
    for name, parameter in inspect.signature(attention).parameters.items()
    if parameter.kind is parameter.KEYWORD_ONLY and name not in ("out", "return_lse")
}


class Gradients(NamedTuple):
    """Each has the shape and the dtype of its input, once parts are joined and fp8 is widened."""

    q: Array
    k: Array
    v: Array
    # None without sinks.
    sinks: Array | None
    # One for each entry of `aux`, and None for one that is not an array of floats.
    aux: tuple[Array | None, ...]


def attention_backward(
    q: Array,
    k: Array,
    v: Array,
    out: Array,
    lse: Array,
    grad_out: Array,
    grad_lse: Array | None = None,
    **keywords: Any,
) -> Gradients:
    """The gradients of `attention`, for callers without autograd. Every run gives the same bits.

    Args:
        q: As in the forward call.
        k: Likewise.
        v: Likewise. If it is a view of k, add its gradient to the first columns of k's.
        out: What the forward call returned.
        lse: What it also returned with `return_lse`.
        grad_out: The gradient of `out`, with any strides.
        grad_lse: The gradient of `lse`; None for 0.
        **keywords: Those of the forward call, except `out` and `return_lse`. Dropout needs its
            `dropout_seed`.
    """
    if unknown := sorted(keywords.keys() - _KEYWORDS.keys()):
        raise TypeError(f"attention_backward() got an unexpected keyword argument '{unknown[0]}'")
    return compute_gradients(q, k, v, out, lse, grad_out, grad_lse, keywords, of_aux=True)


def compute_gradients(
    q: Array, k: Array, v: Array, out: Array, lse: Array, grad_out: Array, grad_lse: Array | None,
    keywords: dict[str, Any], of_aux: bool,
) -> Gradients:  # fmt: skip
    """Without `of_aux`, the result has no entries for `aux`."""
    given = _KEYWORDS | keywords
    if any(isinstance(x, tuple) for x in (q, k, v)):
        given["scale"], q, k, v, *others = _parts.to_operands(q, k, v, given["scale"], trains=True)
        given |= zip(_parts.COMPANIONS, others, strict=True)
    given |= dict(q=q, k=k, v=v, out=out)
    aux = given["aux"]
    _problem.check_sequences(given["descale"], aux)
    given |= zip(_problem.DESCALES, given["descale"], strict=True)
    given["window_left"], given["window_right"] = _problem.window_bounds(given["window"])
    for name in ("max_seqlen_q", "max_seqlen_k"):
        given[name] = read_hint(name, given[name])
    extended = list(aux)
    given["score"] = _tape.record("score_mod", given["score_mod"], aux, extended, q)
    masks = given["block_mask"], given["mask_mod"]
    given["mask"] = _block_mask.record(
        *masks, aux, extended, q, k, given["cu_seqlens_q"], given["page_table"]
    )
    if not given["dropout_p"]:
        given["dropout_p"] = given["dropout_seed"] = None
    elif given["dropout_seed"] is None:
        raise ValueError("'dropout_seed' must be the one that the forward call was given")
    else:
        given["dropout_seed"] = _dropout.seed_array(q, given["dropout_seed"])

    inputs = [*(given.get(name) for name in _problem.INPUTS), *extended]
    named = {"sinks": given["sinks"]} | {f"aux[{n}]": x for n, x in enumerate(aux) if of_aux}
    floats = {name: x for name, x in named.items() if _holds_floats(x)}
    options = Options._make(given[name] for name in Options._fields)
    found = _backward.run(inputs, (lse, grad_out, grad_lse), options, tuple(floats))
    for name, array in floats.items():
        gradient = _allocation.empty(array, array.shape, _arrays.dtype_name(array.dtype))
        gradient[...] = found.get(name, 0)
        found[name] = gradient
    sinks, *others = map(found.get, named)
    return Gradients(found["q"], found["k"], found["v"], sinks, tuple(others))


def _holds_floats(value: Any) -> bool:
    return _arrays.is_array(value) and "float" in _arrays.dtype_name(value.dtype)
