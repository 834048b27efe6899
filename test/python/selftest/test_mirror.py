"""The path that copies arrays to a GPU and back, with the emulator standing in for that GPU."""

import ctypes

import pytest

from attn_mlir import _allocation, _driver
from attn_mlir._executable import Emulator, Executable
from attn_mlir.selftest import _checks, _families, _gpu, _probe


@pytest.fixture(autouse=True)
def copies(monkeypatch):
    """The arrays that stand for the GPU's memory. Each kernel is still assembled."""
    made, initialise = [], Executable.__init__

    class Gpu:
        def __init__(self, ordinal):
            pass

        def upload(self, array):
            made.append(_allocation.host_empty([array.nbytes], "uint8"))
            made[-1][:] = array
            return made[-1].ctypes.data

        def download(self, array, address):
            ctypes.memmove(array.ctypes.data, address, array.nbytes)

    def load(self, manifest, code, device):
        if isinstance(self, _gpu.Mirror):
            assert code.startswith(b"\x7fELF")
            code, device = self.kernel.ptx.encode(), Emulator()
        initialise(self, manifest, code, device)

    monkeypatch.setattr(_driver, "Gpu", Gpu)
    monkeypatch.setattr(_driver, "synchronize", lambda ordinal: None)
    monkeypatch.setattr(Executable, "__init__", load)
    monkeypatch.setattr(_families, "_GPU_BATCH", 2)
    return made


@pytest.mark.full
def test_every_probe_assembles_and_runs_on_copies(copies):
    probes = _checks.probes("sm_100a")
    for probe in probes.values():
        _probe.check(probe, "sm_100a", on_gpu=True)
    assert len(copies) > 2 * len(probes)


@pytest.mark.full
def test_a_value_that_is_a_view_of_the_key_stays_one(copies):
    _families.check(_families.FAMILIES["decoding, MLA with 16 heads"], "sm_90a", on_gpu=True)
    assert copies
