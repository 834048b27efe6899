"""Holds the gradients of `attention`, through PyTorch's autograd, against float64."""

import functools

import numpy as np
import torch

import attn_mlir

from . import reference
from .inputs import normal

TOLERANCE = {torch.float16: 2.5e-3, torch.bfloat16: 2e-2}  # of the whole gradient's norm


def to_torch(x, device):
    if isinstance(x, tuple):
        return tuple(to_torch(item, device) for item in x)
    if not isinstance(x, np.ndarray):
        return x
    return torch.tensor(x.astype(np.float64)).to(device, getattr(torch, x.dtype.name))


def definition(
    q,
    k,
    v,
    *,
    scale=None,
    causal=False,
    window=None,
    softcap=None,
    sinks=None,
    score_mod=None,
    mask_mod=None,
    aux=(),
    cu_seqlens_q=None,
    cu_seqlens_k=None,
    seqlens_k=None,
    indices=None,
    keep=None,
):
    """`reference.attention`, differentiable. `keep` is dropout's factor, [batch, hq, sq, sk]."""
    packed, (left, right), hq = cu_seqlens_q is not None, window or (None, None), q.shape[-2]
    outs, lses = [], []
    for b in range(len(cu_seqlens_q) - 1 if packed else len(q)):
        rows, keys = (slice(c[b], c[b + 1]) if packed else b for c in (cu_seqlens_q, cu_seqlens_k))
        used = slice(None if seqlens_k is None else seqlens_k[b])
        ks, vs = (x[keys][used].repeat_interleave(hq // k.shape[-2], 1) for x in (k, v))
        s = torch.einsum("ihd,jhd->hij", q[rows], ks) * (
            q.shape[-1] ** -0.5 if scale is None else scale
        )
        h, i, j = torch.meshgrid(*map(torch.arange, s.shape), indexing="ij")
        s = softcap * torch.tanh(s / softcap) if softcap else s
        s = score_mod(s, b, h, i, j, *aux) if score_mod else s
        ahead = j - i - (0 if causal == "top_left" else s.shape[2] - s.shape[1])
        seen = (
            ((ahead <= 0) | (not causal))
            & (s > -torch.inf)
            & (mask_mod(b, h, i, j, *aux) if mask_mod else True)
        )
        seen &= (left is None or ahead >= -left) & (right is None or ahead <= right)
        if indices is not None:
            times = (indices[rows][..., None] == torch.arange(s.shape[2])).sum(-2).transpose(0, 1)
            times = times.repeat_interleave(hq // len(times), 0)
            s, seen = s + times.clamp(min=1).double().log(), seen & (times > 0)
        sink = (s.new_full((hq,), -1e30) if sinks is None else sinks)[:, None, None].expand(
            *s.shape[:2], 1
        )
        lse = torch.cat([s.where(seen, -1e30), sink], -1).logsumexp(-1, keepdim=True)
        weights = (s - lse).where(seen, -torch.inf).exp() * (1 if keep is None else keep[b])
        outs.append(torch.einsum("hij,jhd->ihd", weights, vs))
        lses.append(lse[..., 0].where(lse[..., 0] > -1e29, -torch.inf))
    return (
        (torch.cat(outs), torch.cat(lses, -1)) if packed else (torch.stack(outs), torch.stack(lses))
    )


def gradients(function, args, upstream, exact=False):
    """Each float argument's gradient, by name. A `v` of None is k's first 512 columns."""
    leaves = {}

    def leaf(name, x):
        if torch.is_tensor(x) and x.is_floating_point():
            x = leaves[name] = (x.double() if exact else x).detach().requires_grad_()
        return x

    args = {n: leaf(n, a) for n, a in args.items()}
    args["aux"] = tuple(leaf(f"aux[{n}]", a) for n, a in enumerate(args.get("aux", ())))
    if args["v"] is None:
        args["v"] = args["k"][..., :512]
    results = function(**args)
    found = torch.autograd.grad(
        results, list(leaves.values()), [u.to(r) for u, r in zip(upstream, results, strict=True)]
    )
    return {name: gradient.double().cpu() for name, gradient in zip(leaves, found, strict=True)}


def dropout_factors(attention, args):
    """Read the mask off a call whose weights are all equal and whose values are the identity."""
    (batch, sq, hq, _), sk, p = args["q"].shape, args["k"].shape[1], args["dropout_p"]
    q, k = args["q"].new_zeros(batch, sq, hq, 256), args["q"].new_zeros(batch, sk, hq, 256)
    v = torch.eye(sk, 256).to(k)[None, :, None].expand_as(k).contiguous()
    kept = (
        attention(q=q, k=k, v=v, dropout_p=p, dropout_seed=args["dropout_seed"])[0][..., :sk].cpu()
        > 0
    )
    if abs(kept.double().mean() - (1 - p)) > 5 * (p * (1 - p) / kept.numel()) ** 0.5:
        raise AssertionError(f"dropout keeps {kept.double().mean():.4f}, not {1 - p}")
    if any(torch.equal(kept, kept.roll(1, axis)) for axis in range(4) if kept.shape[axis] > 1):
        raise AssertionError("dropout repeats along an axis")
    return kept.transpose(1, 2).double() / (1 - p)


def fault(attention, case, device, uses_lse=True):
    """What is wrong with the gradients, or None."""
    host, args = ({n: to_torch(a, where) for n, a in case.items()} for where in ("cpu", device))
    plain = {n: a for n, a in case.items() if not n.startswith("dropout")}
    out, lse = reference.attention(
        **plain | ({} if case["v"] is not None else {"v": case["k"][..., :512]}), return_lse=True
    )
    grad_out = normal(*out.shape, dtype=case["q"].dtype)
    upstream = to_torch((grad_out, normal(*lse.shape, dtype=np.float32) * uses_lse), "cpu")
    keep = dropout_factors(attention, args) if "dropout_p" in case else None

    def checked_definition(**given):
        results = definition(**given, keep=keep)
        assert keep is not None or np.allclose(results[0].detach(), out), (
            "the two references disagree"
        )
        return results

    want = gradients(checked_definition, {n: host[n] for n in plain}, upstream, exact=True)
    got, again = (gradients(attention, args, upstream) for _ in range(2))
    for name, exact in want.items():
        if not torch.equal(got[name], again[name]):
            return f"d{name} holds NaN, or changes from run to run"
        if name not in "qkv":
            exact, got[name] = exact.flatten(), got[name].flatten()
        error, size = (got[name] - exact).norm(dim=-1), exact.norm(dim=-1)
        tolerance, typical = TOLERANCE[args["q"].dtype], size.square().mean().sqrt()
        if not error.norm() <= tolerance * size.norm() + 1e-3:
            return f"d{name} is off by {error.norm():.3g} of {size.norm():.3g}"
        wrong = ~(error <= torch.where(size > 0, 3 * tolerance * (size + typical) + 1e-4, 1e-5))
        if wrong.any():
            row = tuple(wrong.nonzero()[0].tolist())
            return f"d{name}: row {row} is off by {error[row]:.3g} of {size[row]:.3g}"
    return None


def check(args, where, uses_lse=True):
    """`where` is a target to emulate, or "cuda"."""
    target, device = (None, "cuda") if where == "cuda" else (where, "cpu")
    attention = functools.partial(attn_mlir.attention, return_lse=True, target=target)
    problem = fault(attention, args, device, uses_lse)
    assert problem is None, problem
