"""Named cases, seeded mixes and a real model's activations."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

from . import cases, gpt2, judge, mixes


def quick_if(condition, value):
    return pytest.param(value, marks=() if condition else pytest.mark.full)


@pytest.mark.parametrize("name", [quick_if(name in cases.QUICK, name) for name in cases.CASES])
def test_case(name, where):
    judge.check(cases.build(name), where, repeat=True)


@pytest.mark.parametrize("seed", [quick_if(seed < 10, seed) for seed in range(200)])
def test_mix(seed, where):
    args = mixes.mix(seed)
    print(mixes.describe(args))
    judge.check(args, where)


@pytest.mark.full
@pytest.mark.parametrize("dtype", [bfloat16, np.float16])
def test_every_layer_of_gpt2(dtype, where):
    for index in range(gpt2.LAYERS):
        judge.check(gpt2.layer(index, dtype), where)
