"""The conformance cases, through the decomposition and through embedded kernels."""

from unittest import mock

import numpy as np
import pytest

from attn_mlir import _arrays, _dispatch, _emit
from conformance import cases, judge, mixes

from . import host

SCALARS = {"f32": np.float32, "f64": np.float64, "i32": np.int32, "i64": np.int64, "i1": np.bool_}


def check(args, step):
    """Judges `attention(**args)`, run as the function that it emits, lowered by `step`."""

    def launch(plan, *_):
        problem, given = plan
        given["lse"] = np.full(problem.lse_shape, np.nan, np.float32)
        if given["out"] is None:
            given["out"] = _arrays.empty(given["q"], problem.out_shape, problem.out_dtype)
        parameters, arguments = _emit.parameters(problem), []
        for _, type, (bits, shape, strides), source in parameters:
            if source is None:
                arguments.append(np.int64([bits]).view(SCALARS[type])[0])
            else:
                arguments.append(view(given[source], shape, strides))
        assert not host.run(_emit.function(problem, parameters), [step], arguments, "attention")
        return given["out"], given["lse"]

    with (
        mock.patch.object(_dispatch, "_make_plan", lambda problem, inputs: (problem, inputs)),
        mock.patch.object(_dispatch, "_launch", launch),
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
