"""Finds the native code: the runtime library, the compiler and NVIDIA's assembler."""

import ctypes
import functools
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Hashable
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from pathlib import Path
from typing import Any, Protocol, TypeAlias, cast

from ._errors import KernelFault, UnsupportedError

_PACKAGE = Path(__file__).resolve().parent
_CHECKOUT_BUILD = _PACKAGE.parent.parent / "build"
# As in attn/Runtime/Toolchain.h.
_LEAST_PTXAS = (13, 4, 59)

# By AttnStatus.
_EXCEPTIONS: dict[int, type[Exception]] = {
    1: ValueError,
    2: UnsupportedError,
    3: KernelFault,
    4: RuntimeError,
}


def _locate(variable: str, relative: str) -> Path:
    """The file that `variable` names, else the wheel's copy, else the checkout's."""
    if chosen := os.environ.get(variable):
        if not Path(chosen).is_file():
            raise FileNotFoundError(f"{variable} is set to '{chosen}', which is not a file")
        return Path(chosen)
    return _built(relative, f", or set {variable}")


def _built(relative: str, alternative: str = "") -> Path:
    for root in (_PACKAGE, _CHECKOUT_BUILD):
        if (root / relative).is_file():
            return root / relative
    raise FileNotFoundError(f"cannot find {relative}: run './dev build'{alternative}")


def compiler_path() -> Path:
    return _locate("ATTN_COMPILER", "bin/fa-compile")


def ptxas_path() -> Path:
    """ATTN_PTXAS, else the first good ptxas among pip's, PATH's and the CUDA toolkit's.

    If none is good this gives a faulty one, which the compiler refuses with the reason.
    """
    if os.environ.get("ATTN_PTXAS"):
        return _locate("ATTN_PTXAS", "bin/ptxas")
    folders = [os.path.join(entry, "nvidia", "cu13", "bin") for entry in sys.path if entry]
    folders += [*os.get_exec_path(), os.environ.get("CUDA_HOME", "/usr/local/cuda") + "/bin"]
    found = [path for folder in folders if (path := shutil.which("ptxas", path=folder))]
    if not found:
        raise FileNotFoundError(
            "cannot find ptxas: run 'pip install nvidia-cuda-nvcc==13.5.37', or set ATTN_PTXAS"
        )
    return Path(next(filter(_is_good_ptxas, found), found[0]))


@functools.cache
def _is_good_ptxas(path: str) -> bool:
    banner = subprocess.run([path, "--version"], capture_output=True).stdout
    version = re.search(rb", V(\d+)\.(\d+)\.(\d+)", banner)
    return version is not None and tuple(map(int, version.groups())) >= _LEAST_PTXAS


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(_locate("ATTN_RUNTIME_LIBRARY", "lib/libattn_runtime.so")))
    loaded.attnLastError.restype = ctypes.c_char_p
    return loaded


@functools.cache
def function(name: str, *parameters: Any, result: Any = ctypes.c_int) -> Any:
    """A function of the C API, given its parameters' ctypes."""
    return ctypes.CFUNCTYPE(result, *parameters)((name, library()))


# What an argument follows when a call is resized: an array's layout, or with a dimension its size.
Origin: TypeAlias = int | tuple[int, int] | None


class FastPath(Protocol):
    """The extension that FastPath.cpp defines."""

    def describe(
        self, inputs: tuple[Any, ...], options: Hashable, heads_axis: int = 0, first_aux: int = 0, /
    ) -> tuple[Hashable, list[int]]:
        """A key for all that a prepared call depends on, and the addresses of the tensors that
        DLPack describes. Any other input is compared as an object.

        With a negative `heads_axis`, the key is an outline: it leaves out what `resize` may change.
        That is the batch, lengths and
        strides, and every size of the inputs from `first_aux` on.
        """

    def resize(
        self, function: int, kernel: int, arguments: bytes, origins: tuple[Origin, ...],
        likes: tuple[Any, ...], heads_first: int, /
    ) -> tuple[bytes, int]:  # fmt: skip
        """Gives argument i the layout of `likes[origins[i]]`: a tensor, or a shape and its strides.

        The likes of the first `heads_first` arguments have their heads before their length.
        It also gives the workspace's size, from attnKernelGetWorkspaceSize at `function`.
        """

    def launch(
        self, function: int, kernel: int, arguments: bytes, sources: tuple[int | None, ...],
        addresses: list[int], workspace: int, workspace_bytes: int, stream: int, /
    ) -> int:  # fmt: skip
        """Calls attnKernelLaunch, at `function`. Argument i takes `addresses[sources[i]]`."""


@functools.cache
def fast_path() -> FastPath:
    loader = ExtensionFileLoader("attn_fast_path", str(_built("lib/attn_fast_path.so")))
    return cast(FastPath, loader.create_module(ModuleSpec(loader.name, loader, origin=loader.path)))


@functools.cache
def xla_handler() -> ctypes.CDLL:
    """The functions of XlaHandler.cpp."""
    return ctypes.CDLL(str(_built("lib/attn_fast_path.so")))


def check(status: int) -> None:
    """Raises the exception that an AttnStatus stands for."""
    if status:
        raise _EXCEPTIONS[status](library().attnLastError().decode(errors="replace"))
