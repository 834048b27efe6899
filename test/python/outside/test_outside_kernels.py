"""Other compilers' kernels compute the right numbers, with no alarm at the default level."""

from functools import partial

import pytest

import attn_mlir

from .catalogue import KERNELS, QUICK
from .cutlass_kernels import mla


@pytest.mark.parametrize("name", QUICK)
def test_kernel(name):
    KERNELS[name](attn_mlir.emulate)


@pytest.mark.full
@pytest.mark.parametrize("name", KERNELS)
def test_kernel_under_other_timings(name):
    for seed in range(1, 6):
        KERNELS[name](partial(attn_mlir.emulate, seed=seed))


@pytest.mark.full
def test_the_race_in_the_mla_example_of_cutlass_is_found():
    with pytest.raises(attn_mlir.KernelFault, match=r"(?s)race.*ld\.shared.*st\.shared"):
        mla(attn_mlir.emulate)
