"""Other compilers' kernels compute the right numbers, with no alarm at the default level."""

from functools import partial

import pytest

import attn_mlir

from .catalogue import KERNELS, QUICK


@pytest.mark.parametrize("name", QUICK)
def test_kernel(name):
    KERNELS[name](attn_mlir.emulate)


@pytest.mark.full
@pytest.mark.parametrize("name", KERNELS)
def test_kernel_under_other_timings(name):
    for seed in range(1, 6):
        KERNELS[name](partial(attn_mlir.emulate, seed=seed))
