"""Tests of the emulator's checks, on hand-written PTX and on the compiler's kernels."""
