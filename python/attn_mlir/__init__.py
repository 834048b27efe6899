"""Attention kernels for NVIDIA SM100 and SM90, compiled through MLIR."""

from ._errors import CompileError, KernelFault, UnsupportedError

__all__ = [
    "CompileError",
    "KernelFault",
    "UnsupportedError",
]
