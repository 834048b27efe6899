"""Lists what the self-test runs."""

import functools
from typing import NamedTuple

from .. import _driver
from . import (
    _arithmetic_probe,
    _copy_probes,
    _families,
    _gpu,
    _probe,
    _product_probes,
    _tensor_memory_probes,
    _timing,
)
from ._processes import Check, announce

# What a machine without a GPU runs by default, as a pattern of names.
SHORT_LIST = (
    "arithmetic|TMA (load|store), 128|bf16, A K-major, B MN-major, 128|"
    "prefill, head size (128|512)|pages of 64|backward, head size 128"
)


class Machine(NamedTuple):
    name: str
    target: str
    sms: int
    hertz: float
    driver: str
    # Whether several processes may use the GPU at once.
    is_shared: bool


def find_gpu() -> Machine | str:
    """The GPU, or why there is none."""
    announce("asking the driver for a GPU")
    try:
        name, target = _driver.name(_gpu.ORDINAL), _driver.target(_gpu.ORDINAL)
    except RuntimeError as error:
        return str(error)
    sms, kilohertz, mode = (
        _driver.attribute(_gpu.ORDINAL, which)
        for which in (_driver.SM_COUNT, _driver.CLOCK_RATE, _driver.COMPUTE_MODE)
    )
    return Machine(name, target, sms, 1e3 * kilohertz, _driver.version(), is_shared=mode == 0)


def probes(target: str) -> dict[str, _probe.Probe]:
    found: dict[str, _probe.Probe] = {"arithmetic and conversions": _arithmetic_probe.probe}
    found |= {} if target == "sm_90a" else _tensor_memory_probes.probes()
    return found | _copy_probes.probes(target) | _product_probes.probes(target)


def correctness(target: str, on_gpu: bool) -> list[Check]:
    """The probes come first, since they name the cause of a kernel's failure."""
    checks = [
        Check(f"probe: {name}", functools.partial(_probe.check, probe, target, on_gpu))
        for name, probe in probes(target).items()
    ]
    return checks + [
        Check(f"kernel: {name}", functools.partial(_families.check, family, target, on_gpu))
        for name, family in _families.FAMILIES.items()
    ]


def models(target: str) -> list[Check]:
    return [
        Check(f"clock: {name}", functools.partial(_timing.model, name, target))
        for name in _timing.WORKLOADS
    ]


def timings(target: str) -> list[Check]:
    """Each needs the GPU to itself."""
    ours = [
        Check(f"time: {name}", functools.partial(_timing.measure, name, target))
        for name in _timing.WORKLOADS
    ]
    return [*ours, Check("time: cuDNN", _timing.measure_cudnn)]
