"""The tests here need an H100 or a Blackwell GPU, and take the target from it."""

import pytest


@pytest.fixture
def where():
    return "cuda"


@pytest.fixture
def device():
    return "cuda"
