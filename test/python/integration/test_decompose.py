"""The conformance cases, through the decomposition and through embedded kernels."""

from unittest import mock

import numpy as np
import pytest

import attn_mlir
from attn_mlir import _allocation, _emit, _prepared
from attn_mlir._executable import Executable
from conformance import cases, gathered, inputs, judge, mixes

from . import host

SCALARS = {"f32": np.float32, "f64": np.float64, "i32": np.int32, "i64": np.int64, "i1": np.bool_}


def check(args, step):
    """Judges `attention(**args)`, run as the function that it emits, lowered by `step`."""

    def launch(call, *_):
        problem, given = call
        given["lse"] = np.full(problem.lse_shape, np.nan, np.float32)
        if given["out"] is None:
            given["out"] = _allocation.empty(given["q"], problem.out_shape, problem.out_dtype)
        parameters, arguments = _emit.parameters(problem), []
        for _, type, (bits, shape, strides), source in parameters:
            if source is None:
                arguments.append(np.int64([bits]).view(SCALARS[type])[0])
            else:
                arguments.append(view(given[source], shape, strides))
        assert not host.run(_emit.function(problem, parameters), [step], arguments, "attention")
        return given["out"], given["lse"]

    with (
        mock.patch.object(_prepared, "prepare", lambda *call: call),
        mock.patch.object(_prepared, "launch", launch),
    ):
        judge.check(args, "sm_90a")


def view(array, shape, strides):
    if array.size == 0:
        return np.empty(shape, array.dtype)
    owner = array if array.base is None else array.base
    start = array.ctypes.data - owner.ctypes.data
    memory = owner.ravel("K").view(np.uint8)
    return np.ndarray(shape, array.dtype, memory, start, [s * array.itemsize for s in strides])


def quick_if(condition, value):
    return pytest.param(value, marks=() if condition else pytest.mark.full)


@pytest.mark.full
@pytest.mark.parametrize(
    "name", ["lists/packed-and-paged", "lists/for-each-head", "scales/prefill", "parts/deepseek-v3"]
)
def test_decomposed_lists_and_scales(name):
    check(gathered.build(name), "attn-decompose")


@pytest.mark.full
@pytest.mark.parametrize("name", cases.CASES)
def test_decomposed_case(name):
    check(cases.build(name), "attn-decompose")


@pytest.mark.parametrize("seed", [quick_if(seed in (1, 3), seed) for seed in range(40)])
def test_decomposed_mix(seed):
    check(mixes.mix(seed), "attn-decompose")


@pytest.mark.full
@pytest.mark.parametrize("seed", range(8))
def test_embedded_mix(seed, where):
    check(mixes.mix(seed), f"attn-lower-to-runtime{{target={where} cubin=false}}")


PAGED = """
!q = memref<?x?x1x8xf16>
!k = memref<?x4x1x8xf16>
func.func @main(%q: !q, %k: !k, %out: !q, %lengths: memref<?xi32>, %table: memref<?x?xi32>,
                %scale: f32, %cap: f32, %left: i32) {
  attn.attention ins(%q, %k, %k : !q, !k, !k) outs(%out : !q) scale(%scale) softcap(%cap)
      window_left(%left) seqlens_k(%lengths : memref<?xi32>) page_table(%table : memref<?x?xi32>)
  return
}
"""


def paged_arguments(**changes):
    q, k = (inputs.normal(*shape, 1, 8, dtype=np.float16) for shape in ((3, 2), (5, 4)))
    arguments = dict(q=q, k=k, out=np.zeros_like(q), lengths=np.int32([7, 2**31 - 1, -3]))
    arguments |= dict(table=np.int32([[4, 2**30], [-1, 2], [0, 0]]), scale=np.float32(0.5))
    return arguments | dict(cap=np.float32(0), left=np.int32(5)) | changes


def test_it_means_what_the_kernel_does_with_no_cap_and_wrong_lengths(monkeypatch):
    monkeypatch.setattr(Executable, "check_contents", lambda *_: None)  # as on a GPU
    arguments = paged_arguments()
    host.run(PAGED, ["attn-decompose"], list(arguments.values()))
    decomposed = arguments["out"].copy()
    attn_mlir.compile(PAGED, "sm_90a")(*arguments.values())
    assert decomposed[:2].all()
    np.testing.assert_allclose(decomposed, arguments["out"], atol=4e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (dict(left=np.int32(-1)), "'window_left' must be at least 0"),
        (dict(out=np.zeros((2, 2, 1, 8), np.float16)), "'output' and 'query' must have the same"),
    ],
)
def test_it_refuses_what_the_kernel_does(change, message):
    arguments = list(paged_arguments(**change).values())
    with pytest.raises(ValueError, match=message):
        attn_mlir.compile(PAGED, "sm_90a")(*arguments)
    with pytest.raises(AssertionError, match=message):
        host.run(PAGED, ["attn-decompose"], arguments)


def test_an_embedded_latent_cache_that_is_copied():
    args = inputs.dense(3, 40, hq=2, hkv=1, d=128)
    spread = np.repeat(args["k"], 2, axis=-1)[..., ::2]
    check(
        inputs.latent(args | dict(k=spread), 64),
        "attn-lower-to-runtime{target=sm_90a cubin=false}",
    )
