"""The gradients and dropout, with the decomposition in place of the kernels."""

import ctypes
import re

import numpy as np
import pytest

import attn_mlir
from attn_mlir import _emit, _loading
from conformance import inputs, reference

from . import host
from .test_decompose import SCALARS


class Decomposed:
    """Stands for an `Executable`."""

    def __init__(self, text, parameters, passes):
        self.text, self.parameters, self.passes = text, parameters, passes

    def workspace_size(self, arguments):
        return 0

    def launch(self, packed, workspace, size, stream, sources, addresses):
        arguments = [
            np.int64([bits]).view(SCALARS[type])[0]
            if source is None
            else view(addresses[source], type, shape, strides)
            for (_, type, (bits, shape, strides), _), source in zip(
                self.parameters, sources, strict=True
            )
        ]
        name = re.search(r"@(\w+)", self.text)[1]
        assert not host.run(self.text, self.passes, arguments, name)


def view(address, type, shape, strides):
    dtype = np.dtype(f"u{int(re.search(r'x(?:bf|f|i)([0-9]+)', type)[1]) // 8}")
    if 0 in shape:
        return np.empty(shape, dtype)
    steps = [stride * dtype.itemsize for stride in strides]
    span = sum((size - 1) * step for size, step in zip(shape, steps, strict=True)) + dtype.itemsize
    memory = np.frombuffer((ctypes.c_char * span).from_address(address), np.uint8)
    return np.ndarray(shape, dtype, memory, 0, steps)


@pytest.fixture
def lower_with(monkeypatch):
    """Makes later calls run as the functions that they emit, lowered by some passes."""
    function = _emit.function

    def install(*passes):
        monkeypatch.setattr(_emit, "function", lambda *given: (function(*given), given[1]))
        monkeypatch.setattr(_loading, "load", lambda _, emitted: Decomposed(*emitted, passes))

    return install


def test_gradients_predict_small_steps(lower_with):
    lower_with("attn-decompose")
    args = inputs.dense(9, 12, hq=2, hkv=1, d=8, dtype=np.float16, causal=True, softcap=2.0)
    args |= dict(sinks=np.float32([0.5, 1]), score_mod=lambda s, b, h, i, j, t: s * t[j - i])
    args["aux"] = (inputs.normal(12, dtype=np.float32),)
    out, lse = reference.attention(**args, return_lse=True)
    upstream = inputs.normal(*out.shape, dtype=np.float16), inputs.normal(*lse.shape, dtype="f4")
    results = dict(out=out.astype(np.float16), lse=lse.astype(np.float32))
    found = attn_mlir.attention_backward(
        **args, **results, grad_out=upstream[0], grad_lse=upstream[1]
    )

    def loss(name, value):
        changed = args | {name: (value,) if name == "aux" else value}
        pairs = zip(reference.attention(**changed, return_lse=True), upstream, strict=True)
        return sum((result * weight).sum() for result, weight in pairs)

    for name, gradient in (found._asdict() | dict(aux=found.aux[0])).items():
        at = np.float64(args["aux"][0] if name == "aux" else args[name])
        step = 1e-5 * inputs.normal(*at.shape, dtype=np.float64)
        terms = gradient * step
        change = (loss(name, at + step) - loss(name, at - step)) / 2
        assert abs(terms.sum() - change) < 5e-3 * np.linalg.norm(terms), name


def test_kernels_drop_the_weights_that_the_decomposition_does(where, lower_with):
    args = inputs.dense(20, 64, hq=2, hkv=1, d=64, batch=2, dropout_p=0.4, dropout_seed=2**63 + 1)
    args["v"][...] = np.eye(64)[:, None]
    kept = attn_mlir.attention(**args, target=where) > 0
    lower_with("attn-decompose")
    np.testing.assert_array_equal(attn_mlir.attention(**args) > 0, kept)
    assert abs(kept.mean() - 0.6) < 0.03


@pytest.mark.full
def test_decomposed_gradients(lower_with):
    from conformance import gradient_cases, gradients

    lower_with("attn-decompose")
    for build in gradient_cases.CASES.values():
        gradients.check(build(), "sm_90a")
    for build in gradient_cases.FAR_ALIBI.values():
        gradients.check(build(), "sm_90a", uses_lse=False)
