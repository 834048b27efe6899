"""Options and fixtures that the Python and GPU tests share."""

import os
from pathlib import Path

import numpy as np
import pytest

from conformance import inputs

os.environ.setdefault("ATTN_CACHE_DIR", str(Path(__file__).parent.parent / "build" / "kernels"))


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests marked 'full'")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        slow = [item for item in items if item.get_closest_marker("full")]
        items[:] = [item for item in items if not item.get_closest_marker("full")]
        config.hook.pytest_deselected(items=slow)


@pytest.fixture(autouse=True)
def seeded_inputs():
    inputs.rng = np.random.default_rng(0)


@pytest.fixture(params=["sm_100a", "sm_90a"])
def where(request):
    """The target to emulate. Under test/gpu it is "cuda"."""
    return request.param


@pytest.fixture
def device():
    """Where PyTorch's tensors go. Under test/gpu it is "cuda"."""
    return "cpu"
