"""The same PTX gives the same result on a Hopper GPU and in the emulator."""

import ctypes.util

import pytest

from emulator.hopper import CASES

if not ctypes.util.find_library("cuda"):
    pytest.skip("there is no NVIDIA driver", allow_module_level=True)
torch = pytest.importorskip("torch")
if not torch.cuda.is_available() or torch.cuda.get_device_capability() != (9, 0):
    pytest.skip("there is no Hopper GPU", allow_module_level=True)

from emulator.hopper import gpu  # noqa: E402


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    case = CASES[name]()
    case.assert_agree(case.emulate(), gpu.run(case))
