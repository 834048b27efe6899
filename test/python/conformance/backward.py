"""What `attention_backward` must compute, in float64, and the cases that reach its kernels."""

import numpy as np

import attn_mlir

from . import cases, inputs, judge, reference
from .inputs import dense, listed, normal, padded, ragged

#: Of a row's norm plus that of a typical row, by dtype.
TOLERANCE = {"float16": 5e-3, "bfloat16": 3e-2}


def gradients(
    q, k, v, out, lse, grad_out, grad_lse, *, scale=None, causal=False, window=None, softcap=None,
    sinks=None, score_mod=None, mask_mod=None, aux=(), cu_seqlens_q=None, cu_seqlens_k=None,
    seqlens_k=None, indices=None,
):  # fmt: skip
    """Those of q, k, v and the sinks. The slope of a score is a central difference."""
    q, k, v, out, grad_out = (x.astype(np.float64) for x in (q, k, v, out, grad_out))
    dq, dk, dv, dsinks = *map(np.zeros_like, (q, k, v)), np.zeros(q.shape[-2])
    scale = q.shape[-1] ** -0.5 if scale is None else scale
    left, right = window or (None, None)

    def score(s, *place):
        s = softcap * np.tanh(s / softcap) if softcap else s
        return score_mod(s, *place, *aux) if score_mod else s

    def span(offsets, b):
        return b if offsets is None else slice(offsets[b], offsets[b + 1])

    for b in range(len(q) if cu_seqlens_q is None else len(cu_seqlens_q) - 1):
        rows, keys = span(cu_seqlens_q, b), span(cu_seqlens_k, b)
        used = slice(None if seqlens_k is None else seqlens_k[b])
        for h in range(q.shape[-2]):
            qs, outs, grads, dqs = (x[rows][:, h] for x in (q, out, grad_out, dq))
            group = h // (q.shape[-2] // k.shape[-2])
            ks, vs, dks, dvs = (x[keys][used, group] for x in (k, v, dk, dv))
            total, shift = (x[b, h] if x.ndim == 3 else x[h, rows] for x in (lse, grad_lse))
            place = b, h, (i := np.arange(len(qs))[:, None]), (j := np.arange(len(ks))[None])
            ahead = j - i - (0 if causal == "top_left" else len(ks) - len(qs))
            visible = (ahead <= 0) | (not causal)
            visible &= (left is None or ahead >= -left) & (right is None or ahead <= right)
            visible &= mask_mod(*place, *aux) if mask_mod else True
            times = 1
            if indices is not None:
                times = (indices[rows][:, group % indices.shape[-2], :, None] == j).sum(1)
                visible = visible & (times > 0)
                ks, vs = (np.where(times.any(0)[:, None], x, 0) for x in (ks, vs))
            s, step = scale * qs @ ks.T, 1e-5
            with np.errstate(all="ignore"):
                visible &= score(s, *place) > -np.inf
                weights = np.exp(score(s, *place) - total[:, None])
                weights = np.where(visible, times * weights, 0)
                slope = (score(s + step, *place) - score(s - step, *place)) / (2 * step)
            delta = (outs * grads).sum(1) - shift
            ds = np.where(visible, weights * slope * (grads @ vs.T - delta[:, None]), 0)
            dqs += scale * ds @ ks
            dks += scale * ds.T @ qs
            dvs += weights.T @ grads
            if sinks is not None:
                dsinks[h] -= np.exp(sinks[h] - total) @ delta
    return dict(q=dq, k=dk, v=dv) | ({} if sinks is None else dict(sinks=dsinks))


def complete(args):
    """With the results of the forward pass, and random gradients for them."""
    out, lse = reference.attention(**args, return_lse=True)
    dtype = args["q"].dtype
    return args | dict(
        out=out.astype(dtype),
        lse=lse.astype(np.float32),
        grad_out=normal(*out.shape, dtype=dtype),
        grad_lse=normal(*lse.shape, dtype=np.float32),
    )


def run(args, where):
    found = attn_mlir.attention_backward(**judge.place(args, where))._asdict()
    names = ["q", "k", "v", *(["sinks"] if "sinks" in args else [])]
    return {name: judge.to_float64(found[name]) for name in names}


def check(args, found):
    """Judges each row alone. One that must be 0 is so exactly."""
    tolerance = TOLERANCE[args["q"].dtype.name]
    for name, want in gradients(**args).items():
        error, size = (
            np.linalg.norm(np.atleast_2d(x), axis=-1) for x in (found[name] - want, want)
        )
        typical = np.sqrt(np.square(size).sum() / max(size.size, 1))
        wrong = np.argwhere(~(error <= np.where(size > 0, tolerance * (size + typical), 0)))
        assert not len(wrong), (
            f"d{name}: {len(wrong)} of {size.size} rows are wrong, from {wrong[0]} to {wrong[-1]}; "
            f"the first is off by {error[tuple(wrong[0])]:.3g} of {size[tuple(wrong[0])]:.3g}"
        )


def margins():
    """Packed rows lie before the first sequence and after the last, and some keys are unused."""
    args = ragged([70, 150, 0, 33, 5], [9, 130, 40, 0, 140], hq=4, hkv=2, d=64, causal=True)
    for name in ("cu_seqlens_q", "cu_seqlens_k"):
        args[name] = args[name][1:-1].copy()
    args["k"][9 + 100 : 9 + 130] = args["v"][9 + 100 : 9 + 130] = np.nan
    return args | dict(seqlens_k=np.array([100, 40, 0], np.int32))


def far_scores():
    """Every score is far below 0, which is what a key past the end would get."""
    args = dense(70, 200, d=64, dtype=np.float16)
    args["q"][..., 0], args["k"][..., 0] = 16, -16
    return args


def sinks(args):
    return args | dict(sinks=normal(args["q"].shape[-2], dtype=np.float32, gain=3))


def striped(**options):
    """The mask tells queries from keys, and the heads of a group from each other."""
    return dense(260, 300, hq=4, hkv=2, batch=2, **options) | dict(
        mask_mod=lambda b, h, i, j: (j < i + 60 * h) & (j >= 2 * i - 200 - 100 * b)
    )


def checkered(args):
    """Tiles that meet a block are not neighbours, and no tile meets the second block of queries."""
    return args | dict(
        mask_mod=lambda b, h, i, j: ((i // 128 + j // 128) % 3 == 0) & (i // 128 != 1)
    )


def few_listed_keys():
    """Each list names a few keys many times. The others hold NaN."""
    args = listed(dense(5, 12, hq=6, hkv=2, d=64, batch=2, causal=True), 150, lists=2)
    args["indices"][args["indices"] % 3 == 0] = -1
    args["k"][:, ::3] = args["v"][:, ::3] = np.nan
    return args


CASES = {
    "gqa-causal": lambda: sinks(dense(200, 270, hq=4, hkv=2, causal=True)),
    "margins": lambda: sinks(margins()),
    "d64-f16": lambda: dense(300, 400, hq=3, d=64, batch=2, dtype=np.float16),
    "d8-negative-scale": lambda: dense(70, 300, d=8, scale=-0.3),
    "d72-rows-without-keys": lambda: dense(300, 100, hq=6, hkv=2, d=72, causal=True),
    "top-left": lambda: dense(100, 300, causal="top_left"),
    "no-keys": lambda: dense(70, 0),
    "no-queries": lambda: dense(0, 70),
    "nan-past-length": lambda: padded(70, [0, 129, 256, 3], 300, d=64),
    "window": lambda: dense(400, 430, hq=8, hkv=1, d=64, window=(100, 7)),
    "window-d128": lambda: dense(400, 390, causal=True, window=(127, 0)),
    "softcap": lambda: dense(200, 300, softcap=3.0, causal=True),
    "softcap-d256": lambda: dense(140, 200, d=256, softcap=3.0, window=(90, 0)),
    "documents": cases.documents,
    "striped": lambda: striped(d=64),
    "checkered": lambda: checkered(dense(400, 900, hq=2, hkv=1)),
    "checkered-ragged": lambda: checkered(ragged([300, 0, 9, 140], [530, 7, 0, 130], d=64)),
    "checkered-d256": lambda: checkered(dense(300, 400, hq=1, d=256)),
    "d192": lambda: dense(200, 270, d=192, causal=True),
    "d192-v128": lambda: dense(200, 270, d=192, dv=128, causal=True),
    "d64-v256": lambda: dense(140, 200, d=64, dv=256),
    "d256-ragged": lambda: ragged([0, 150, 70], [130, 200, 0], hq=4, hkv=1, d=256),
    "d256-rows-without-keys": lambda: dense(300, 140, d=256, causal=True, softcap=3.0),
    "d256-no-keys": lambda: dense(70, 0, d=256),
    "d256-no-queries": lambda: dense(0, 70, d=256),
    "far-scores": far_scores,
    "d320": lambda: dense(70, 100, d=320),
    "d512": lambda: dense(100, 140, hq=2, hkv=1, d=512, causal=True),
    "mla": lambda: inputs.latent(dense(20, 100, hq=8, hkv=1, d=576, causal=True)),
    "listed-repeats": few_listed_keys,
    "listed-packed": lambda: sinks(
        listed(ragged([3, 0, 4, 2], [90, 7, 40, 0], hq=16, hkv=2, window=(30, 2), softcap=3.0), 70)
    ),
    "listed-masked-f16": lambda: (
        listed(dense(3, 50, hq=136, hkv=1, d=72, dtype=np.float16), 40)
        | dict(mask_mod=lambda b, h, i, j: (h + i + j) % 3 > 0)
    ),
    "listed-mla": lambda: inputs.latent(listed(dense(3, 200, hq=24, hkv=1, d=576), 70)),
}
QUICK = {"gqa-causal", "margins"}

#: With these schedules, small cases go the ways that SM90 takes for large ones.
SCHEDULED = {
    "whole-groups": ("pack=1", lambda: dense(300, 400, hq=6, hkv=2, d=64, window=(140, 7))),
    "whole-groups-ragged": ("pack=1", margins),
    "panels-of-heads": ("scratch=1", lambda: dense(70, 100, hq=3, hkv=1, d=256, batch=3)),
    "pieces-of-a-head": ("scratch=1", lambda: dense(520, 770, hq=2, hkv=1, d=200, causal=True)),
    "window-in-pieces": ("scratch=1", lambda: dense(1700, 1750, hq=1, d=256, window=(200, 30))),
    "no-scratch": ("scratch=0", lambda: dense(70, 100, hq=2, hkv=1, d=512, causal=True)),
}


def build(name):
    inputs.rng = np.random.default_rng(list(name.encode()))
    return complete((CASES.get(name) or SCHEDULED[name][1])())
