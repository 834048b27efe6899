"""Seeded random kernels that run unchanged on an H100 and in the emulator."""

from pathlib import Path

from . import barriers, copies, matrices, scalars

#: Functions that each make one case, by name.
CASES = barriers.CASES | copies.CASES | matrices.CASES | scalars.CASES

#: Digests of what an H100 computed; `python -m emulator.hopper.gpu` writes them.
RECORDING = Path(__file__).with_name("h100.json")
