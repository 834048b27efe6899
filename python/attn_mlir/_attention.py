"""`attn_mlir.attention`."""

from collections.abc import Callable, Sequence
from typing import Any

from . import _arrays, _block_mask, _dispatch, _dropout, _parts
from ._arrays import Array
from ._mods import _tape
from ._problem import Options, check_sequences, window_bounds

_NO_PARTS = (None,) * len(_parts.COMPANIONS)


def attention(
    q: Array,
    k: Array,
    v: Array,
    *,
    scale: float | None = None,
    causal: bool | str = False,
    window: tuple[int | None, int | None] | None = None,
    softcap: float | None = None,
    sinks: Array | None = None,
    score_mod: Callable[..., Any] | None = None,
    mask_mod: Callable[..., Any] | None = None,
    block_mask: Any = None,
    aux: Sequence[Array | float] = (),
    cu_seqlens_q: Array | None = None,
    cu_seqlens_k: Array | None = None,
    max_seqlen_q: int | Array | None = None,
    max_seqlen_k: int | Array | None = None,
    seqlens_k: Array | None = None,
    page_table: Array | None = None,
    indices: Array | None = None,
    descale: Sequence[Array | float] = (1.0, 1.0, 1.0),
    dropout_p: float = 0.0,
    dropout_seed: int | Array | None = None,
    num_splits: int | None = None,
    batch_invariant: bool = False,
    out: Array | None = None,
    return_lse: bool = False,
    target: str | None = None,
) -> Any:
    """softmax(scale * q k^T) v, on the tensors' GPU, or in the emulator for host arrays.

    The result has q's dtype, or bfloat16 for an fp8 q. A row that sees no key gives 0.
    Autograd gives the gradients of q, k, v, `sinks` and the float tensors that `score_mod` reads.

    Args:
        q: [batch, sq, hq, d], or [total, hq, d] with `cu_seqlens_q`; bfloat16, float16 or e4m3.
        k: [batch, sk, hkv, d]; [total, hkv, d] with `cu_seqlens_k`; or [pages, page, hkv, d]
            with `page_table`. It has q's dtype or e4m3.
        v: Like k, with its own last dimension. It may be a view of k's first columns.
            Each of the three may also be `Scaled`, or a tuple of parts of its last dimension.
        scale: Defaults to 1 / sqrt(d).
        causal: True or "bottom_right" lets the last query see the last key; or "top_left".
        window: (left, right), inclusive distances from the diagonal; None is no bound.
        softcap: Replaces each score by softcap * tanh(score / softcap).
        sinks: [hq] float32: one more logit in each row's softmax, with no value row.
        score_mod: (score, batch, head, q_index, k_index, *aux) -> score; runs after softcap.
        mask_mod: (batch, head, q_index, k_index, *aux) -> True where the key is visible.
        block_mask: A PyTorch `BlockMask`, or `BlockLists`. It hides keys in addition to `mask_mod`.
        aux: Arrays and scalars for the two functions. Their values force no recompile, unless
            they turn an integer power into a float. Nor do those of captured tensors.
        cu_seqlens_q: [batch + 1] int32 offsets into a packed q.
        cu_seqlens_k: [batch + 1] int32 offsets into a packed k and v.
        max_seqlen_q: A hint for choosing between the prefill and decode kernels; a wrong one
            costs only speed. One that is on a GPU is not read.
        max_seqlen_k: Likewise.
        seqlens_k: [batch] int32 keys in use. What lies beyond never reaches the result.
        page_table: [batch, max_pages] int32; needs `seqlens_k`. Unused entries may hold anything.
        indices: [batch, sq, hkv or 1, topk] or [total, hkv or 1, topk] int32: the only keys that
            each query may see. One outside its sequence is skipped, and one repeated counts again.
        descale: Factors of the stored q, k and v: floats, or float32 broadcasting to [batch, hkv].
        dropout_p: The chance that a weight is set to 0. The others are divided by 1 - dropout_p.
        dropout_seed: An integer, or an array of one int64. Defaults to one drawn from PyTorch's
            generator, or for NumPy arrays from NumPy's.
        num_splits: A hint of how many ways to split the keys; None chooses.
        batch_invariant: Gives a row the same bits in any batch, decoded or prefilled in any chunks,
            with any page size and any hints.
        out: Where to write the result, with any strides; bfloat16 or float16.
        return_lse: Also return the natural log-sum-exp: float32 [batch, hq, sq] or [hq, total].
        target: "sm_100a", "sm_103a" or "sm_90a". Defaults to the GPU's, or sm_100a on the host.
    """
    if type(descale) is not tuple or len(descale) != 3 or type(aux) is not tuple:
        check_sequences(descale, aux)
    parts: Sequence[Array | None] = _NO_PARTS
    if isinstance(q, tuple) or isinstance(k, tuple) or isinstance(v, tuple):
        given = q, k, v, scale
        scale, q, k, v, *parts = _parts.to_operands(*given)
    score = mask = None
    if score_mod is not None or mask_mod is not None or block_mask is not None:
        extended = list(aux)
        score = _tape.record("score_mod", score_mod, aux, extended, q)
        mask = _block_mask.record(
            block_mask, mask_mod, aux, extended, q, k, cu_seqlens_q, page_table
        )
        aux = extended
    # Only now are the tensors known that `score_mod` captures.
    if parts is not _NO_PARTS and _parts.needs_gradient(sinks, *aux):
        scale, q, k, v, *parts = _parts.to_operands(*given, trains=True)
    if max_seqlen_q is not None and type(max_seqlen_q) is not int:
        max_seqlen_q = read_hint("max_seqlen_q", max_seqlen_q)
    if max_seqlen_k is not None and type(max_seqlen_k) is not int:
        max_seqlen_k = read_hint("max_seqlen_k", max_seqlen_k)
    inputs = (
        q,
        k,
        v,
        out,
        cu_seqlens_q,
        cu_seqlens_k,
        seqlens_k,
        page_table,
        sinks,
        _dropout.seed_array(q, dropout_seed) if dropout_p else None,
        indices,
        *parts,
        *descale,
        *aux,
    )
    left, right = window_bounds(window)
    # The fields of `Options`, which a cached call has no time to build.
    options = (
        scale, causal, left, right, softcap, num_splits, max_seqlen_q, max_seqlen_k, target,
        score, mask, dropout_p or None, batch_invariant,
    )  # fmt: skip
    if not _arrays.is_watched(inputs):
        results = _dispatch.run(inputs, options, return_lse)
    elif out is not None or _arrays.is_watched(inputs, by_autograd=False):
        from ._torch import _torch_op

        results = _torch_op.run(inputs, Options(*options))
    else:
        from ._torch import _autograd

        results = _autograd.Attention.apply(options, *inputs)
    return results if return_lse else results[0]


def read_hint(name: str, hint: Any) -> Any:
    """Drops a hint whose value could only be had by waiting for a GPU, or not at all."""
    if not _arrays.is_array(hint):
        return hint
    seen = _arrays.with_attributes(hint)
    if seen.ndim or "int" not in _arrays.dtype_name(seen.dtype):
        raise TypeError(f"'{name}' must be one integer, not {seen.dtype} {list(seen.shape)}")
    if _arrays.is_foreign(hint):
        return None
    if _arrays.is_tensor(hint) and (_arrays.is_watched((hint,)) or not hint.is_cpu):
        return None
    return int(hint)
