"""A probe is a tiny kernel for one form of instruction. It runs in the emulator and on the GPU."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import testing
from . import _gpu
from ._processes import Mismatch, announce


class Result(NamedTuple):
    got: NDArray[Any]
    # None if only the emulator says what is right.
    want: NDArray[Any] | None
    # Both relative and absolute. It broadcasts to `got`.
    tolerance: Any = 0.0
    # What each row is, if the rows test different instructions.
    rows: Sequence[str] = ()


# It makes its inputs, and calls its kernel for the given target.
Probe: TypeAlias = Callable[[str], Result]


def check(probe: Probe, target: str, on_gpu: bool) -> str:
    announce("compiling and emulating")
    testing.reseed()
    emulated = probe(target)
    if emulated.want is not None and (fault := _differences(emulated, emulated.want)):
        raise Mismatch(f"the emulator is wrong, so the compiler probably is. {fault}")
    if not on_gpu:
        return "" if emulated.want is not None else "it ran, with nothing to compare"
    testing.reseed()
    with _gpu.mirrored():
        real = probe(target)
    if fault := _differences(real, emulated.got):
        raise Mismatch(f"the GPU and the emulator differ. {fault}")
    return ""


def _differences(result: Result, expected: NDArray[Any]) -> str:
    got, want = result.got.astype(float), expected.astype(float)
    is_close = np.abs(got - want) <= result.tolerance * (1 + np.abs(want))
    wrong = np.argwhere(~(is_close | (got == want) | (np.isnan(got) & np.isnan(want))))
    if not len(wrong):
        return ""
    positions = [tuple(position) for position in wrong[:4].tolist()]
    samples = "; ".join(f"{list(at)} is {got[at]:.9g}, not {want[at]:.9g}" for at in positions)
    if result.rows:
        where = "in " + ", ".join(result.rows[row] for row in np.unique(wrong[:, 0]))
    else:
        where = f"between {wrong.min(0).tolist()} and {wrong.max(0).tolist()}"
    return f"{len(wrong)} of {got.size} elements, {where}: {samples}"
