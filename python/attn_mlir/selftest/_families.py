"""A problem for each family of attention kernels, and its result in float64."""

import contextlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import Scaled, attention, attention_backward
from .._parts import FP8
from . import _gpu
from ._processes import Mismatch, announce

Array = NDArray[Any]

# A GPU gets a larger batch, so that many SMs have work.
_GPU_BATCH, _EMULATED_BATCH = 24, 1
# By q's dtype: of a row's size plus that of a usual row.
_TOLERANCE = {"float16": 3e-3, "bfloat16": 1.5e-2, FP8: 3e-2}


@dataclass(frozen=True)
class Family:
    d: int = 128
    dv: int | None = None
    heads: int = 4
    kv_heads: int = 2
    queries: int = 300
    keys: int = 400
    dtype: str = "bfloat16"
    kv_dtype: str | None = None
    causal: bool = True
    window: int | None = None
    softcap: float | None = None
    # Each of these gives the sequences their own lengths.
    page: int | None = None
    packed: bool = False
    # Whether V is a view of K.
    latent: bool = False
    documents: bool = False
    biased: bool = False
    topk: int | None = None
    scaled: bool = False
    batch_invariant: bool = False
    backward: bool = False


_DECODE = Family(heads=8, kv_heads=1, queries=1, keys=1536, page=64)
_MLA = replace(_DECODE, d=576, dv=512, heads=128, latent=True)
_TRAIN = Family(backward=True)

FAMILIES = {
    "prefill, head size 64, f16": Family(d=64, dtype="float16", causal=False),
    "prefill, head size 72": Family(d=72),
    "prefill, head size 128": Family(),
    "prefill, head sizes 192 and 128": Family(d=192, dv=128),
    "prefill, head size 256": Family(d=256),
    "prefill, head size 512": Family(d=512),
    "prefill, window and softcap": Family(d=256, window=100, softcap=5.0),
    "prefill, fp8": Family(dtype=FP8),
    "prefill, packed": Family(packed=True),
    "prefill, pages of 16": Family(page=16),
    "prefill, mask and score as code": Family(documents=True, biased=True),
    "prefill, batch invariant": Family(keys=700, heads=2, batch_invariant=True),
    "decoding, pages of 64": _DECODE,
    "decoding, pages of 1": replace(_DECODE, page=1),
    "decoding, head size 512": replace(_DECODE, d=512),
    "decoding, fp8 cache": replace(_DECODE, kv_dtype=FP8),
    "decoding, scaled cache": replace(_DECODE, kv_dtype=FP8, scaled=True),
    "decoding, MLA with 16 heads": replace(_MLA, heads=16),
    "decoding, MLA with 128 heads": _MLA,
    "decoding, MLA with key lists": replace(_MLA, topk=256),
    "backward, head size 64, f16": replace(_TRAIN, d=64, dtype="float16", causal=False),
    "backward, head size 128": _TRAIN,
    "backward, head size 256": replace(_TRAIN, d=256, window=100, softcap=5.0),
    "backward, head size 512": replace(_TRAIN, d=512, heads=2),
    "backward, mask and score as code": replace(_TRAIN, documents=True, biased=True),
}


class Problem:
    """The arguments of `attention`, and the same inputs as dense arrays for the reference."""

    def __init__(self, family: Family, batch: int) -> None:
        self.family, self._rng = family, np.random.default_rng(0)
        f, dv = family, family.dv or family.d
        self.q = self.normal(f.dtype, batch, f.queries, f.heads, f.d)
        self.k = self.normal(f.kv_dtype or f.dtype, batch, f.keys, f.kv_heads, f.d)
        self.v = self.k[..., :dv] if f.latent else self.normal(self.k.dtype, *self.k.shape[:3], dv)
        self.scale = 2 * f.d**-0.5
        self.arguments: dict[str, Any] = dict(
            q=self.q, k=self.k, v=self.v, scale=self.scale, causal=f.causal, softcap=f.softcap,
            window=(f.window, None), batch_invariant=f.batch_invariant,
        )  # fmt: skip
        self.lengths = np.full(batch, f.keys, np.int32)
        if f.page or f.packed:
            self.lengths[1:] = self._rng.integers(f.queries, f.keys, batch - 1)
        self._hide_keys()
        if f.scaled:
            self._add_scales()
        if f.page:
            self._cut_into_pages(f.page)
        if f.packed:
            self._pack()

    def normal(self, dtype: Any, *shape: int) -> Array:
        return self._rng.standard_normal(shape, np.float32).astype(dtype)

    def _hide_keys(self) -> None:
        """Sets `bias`, which is [batch, queries, keys], and minus infinity for a hidden key."""
        f, lengths = self.family, self.lengths[:, None, None]
        i, j = np.arange(f.queries)[:, None], np.arange(f.keys)
        behind = i + lengths - f.queries - j
        visible = (j < lengths) & (behind >= (0 if f.causal else -f.keys))
        visible &= behind <= (f.window or f.keys)
        ids, table = np.arange(f.keys, dtype=np.int32) // 170, self.normal("float32", f.keys)
        if f.documents:
            visible &= ids[i] == ids[j]
            self.arguments["mask_mod"] = lambda b, h, i, j, ids, _: ids[i] == ids[j]
        if f.biased:
            self.arguments["score_mod"] = lambda s, b, h, i, j, _, table: s + table[j]
        if f.documents or f.biased:
            self.arguments["aux"] = ids, table
        if f.topk:
            # Key 0 is in every list, so that no row is empty.
            order = self._rng.random(visible.shape) * (j > 0)
            indices = order.argsort()[..., : f.topk].astype(np.int32)
            visible &= order.argsort().argsort() < f.topk
            self.arguments["indices"] = np.ascontiguousarray(indices[:, :, None])
        self.bias = np.where(visible, table * f.biased, -np.inf)

    def _add_scales(self) -> None:
        scales = np.exp2(self._rng.integers(-1, 1, (2, *self.k.shape[:3], 1))).astype(np.float32)
        self.arguments |= dict(k=Scaled(self.k, scales[0]), v=Scaled(self.v, scales[1]))
        self.k, self.v = self.k.astype(float) * scales[0], self.v.astype(float) * scales[1]

    def _cut_into_pages(self, page: int) -> None:
        order = self._rng.permutation(len(self.k) * self.family.keys // page)

        def cut(x: Any) -> Any:
            if isinstance(x, Scaled):
                return Scaled(*map(cut, x))
            return x.reshape(-1, page, *x.shape[2:])[order.argsort()]

        k = cut(self.arguments["k"])
        v = k[..., : self.family.dv] if self.family.latent else cut(self.arguments["v"])
        table = order.reshape(len(self.k), -1).astype(np.int32)
        self.arguments |= dict(k=k, v=v, page_table=table, seqlens_k=self.lengths)

    def _pack(self) -> None:
        present = np.arange(self.family.keys) < self.lengths[:, None]
        self.arguments |= dict(
            q=self.q.reshape(-1, *self.q.shape[2:]),
            k=self.k[present],
            v=self.v[present],
            cu_seqlens_q=np.arange(len(self.q) + 1, dtype=np.int32) * self.family.queries,
            cu_seqlens_k=np.cumsum([0, *self.lengths], dtype=np.int32),
        )

    def reference(self, b: int, out: Array, grad_out: Array | None) -> dict[str, Array]:
        """The output of one sequence and, given `grad_out`, its gradients.

        As for the kernels, the rounded `out` is an input of the backward pass, unless a bias gets a
        gradient: they then take that rounding out.
        """
        f = self.family
        # The heads of a group are a dimension of their own: [kv_heads, group, length, size].
        q, k, v, rounded, *upstream = (
            x[b].astype(float).reshape(len(x[b]), f.kv_heads, -1, x.shape[3]).transpose(1, 2, 0, 3)
            for x in (self.q, self.k, self.v, out, grad_out)
            if x is not None
        )
        scores = self.scale * q @ k.swapaxes(2, 3)
        scores = f.softcap * np.tanh(scores / f.softcap) if f.softcap else scores
        weights = np.exp(scores + self.bias[b])
        weights /= weights.sum(3, keepdims=True)
        found = {"out": weights @ v}
        for grad in upstream:
            slope = self.scale * (1 - (scores / f.softcap) ** 2 if f.softcap else 1)
            mean = (grad * (found["out"] if f.biased else rounded)).sum(3, keepdims=True)
            grad_scores = weights * (grad @ v.swapaxes(2, 3) - mean) * slope
            found["dq"] = grad_scores @ k
            found["dk"] = (grad_scores.swapaxes(2, 3) @ q).sum(1, keepdims=True)
            found["dv"] = (weights.swapaxes(2, 3) @ grad).sum(1, keepdims=True)
        return {name: np.concatenate(x).swapaxes(0, 1) for name, x in found.items()}


def check(family: Family, target: str, on_gpu: bool) -> str:
    announce("making inputs")
    problem = Problem(family, _GPU_BATCH if on_gpu else _EMULATED_BATCH)
    arguments, grad_out = problem.arguments, None
    arguments["target"] = target
    activity = "compiling" if on_gpu else "compiling and emulating"
    with _gpu.mirrored() if on_gpu else contextlib.nullcontext():
        announce(activity)
        out, lse = attention(**arguments, return_lse=True)
        got = {"out": out.reshape(*problem.q.shape[:3], -1)}
        if family.backward:
            announce(f"{activity} the backward pass")
            grad_out = problem.normal(out.dtype, *out.shape)
            found = attention_backward(**arguments, out=out, lse=lse, grad_out=grad_out)
            got |= dict(dq=found.q, dk=found.k, dv=found.v)
    announce("computing the reference")
    wanted = [problem.reference(b, got["out"], grad_out) for b in range(len(problem.q))]
    errors = {
        name: _compare(name, x, np.stack([each[name] for each in wanted]), _TOLERANCE[family.dtype])
        for name, x in got.items()
    }
    return "errors: " + ", ".join(f"{name} {error:.1e}" for name, error in errors.items())


def _compare(name: str, got: Array, want: Array, tolerance: float) -> float:
    """Judges each row alone, and gives the error of the whole."""
    error, size = (np.linalg.norm(x, axis=-1) for x in (got.astype(float) - want, want))
    wrong = np.argwhere(~(error <= tolerance * (size + np.sqrt(np.mean(size**2)))))
    if len(wrong):
        first = tuple(wrong[0].tolist())
        raise Mismatch(
            f"{len(wrong)} of the {error.size} rows of '{name}' are wrong. The first, at "
            f"(sequence, token, head) = {first}, is off by {error[first]:.3g} of {size[first]:.3g}"
        )
    return float(np.linalg.norm(error) / np.linalg.norm(size))
