"""The emulator computes the very bits that an H100 did. test/gpu compares with a live one."""

import json

import pytest

from .hopper import CASES, RECORDING
from .hopper.case import digest

DIGESTS = json.loads(RECORDING.read_text())


@pytest.mark.parametrize("name", DIGESTS)
def test_case(name):
    assert digest(CASES[name]().emulate()) == DIGESTS[name]


def test_every_exact_case_is_recorded():
    assert set(DIGESTS) == {name for name, make in CASES.items() if not make().tolerance}
