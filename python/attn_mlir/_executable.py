"""The runtime's C API: a kernel loaded onto a GPU or into the emulator."""

import ctypes
import functools
import os
import struct
import weakref
from collections.abc import Iterable, Sequence
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from typing import NamedTuple, TypeAlias

from . import _native, _progress, _spills

MAX_RANK = 6
# AttnArgument: the value, the rank, the sizes and the strides.
_ARGUMENT = struct.Struct(f"{2 + 2 * MAX_RANK}q")


class Emulator(NamedTuple):
    """AttnEmulatorOptions. Few SMs give each CTA of a small problem several tiles."""

    seed: int = 0
    sm_count: int = 4
    strict: bool = True

    @staticmethod
    def from_environment() -> "Emulator":
        default = Emulator()
        return Emulator(
            seed=_natural("ATTN_EMULATOR_SEED", default.seed),
            sm_count=_natural("ATTN_EMULATOR_SMS", default.sm_count),
        )


# A GPU's ordinal, or how to emulate one.
Device: TypeAlias = int | Emulator


def _natural(variable: str, default: int) -> int:
    text = os.environ.get(variable) or str(default)
    if not (text.isdecimal() and int(text) < 2**32):
        raise ValueError(f"{variable} must be an integer from 0 to 2^32 - 1, not '{text}'")
    return int(text)


class Argument(NamedTuple):
    value: int
    shape: Sequence[int] = ()
    strides: Sequence[int] = ()


def pack(arguments: Iterable[Argument]) -> bytes:
    packed = b""
    for value, shape, strides in arguments:
        unused = [0] * (MAX_RANK - len(shape))
        packed += _ARGUMENT.pack(value, len(shape), *shape, *unused, *strides, *unused)
    return packed


class Executable:
    def __init__(self, manifest: bytes, code: bytes, device: Device) -> None:
        """`code` is a cubin for a GPU, and PTX for the emulator."""
        self._emulated = isinstance(device, Emulator)
        handle = c_void_p()
        if self._emulated:
            code = _spills.for_clock(code)
        images = (manifest, len(manifest), code, len(code))
        image_types = (c_char_p, c_size_t) * 2
        if isinstance(device, Emulator):
            load = _native.function("attnKernelLoadEmulated", *image_types, c_char_p, c_void_p)
            _native.check(load(*images, struct.pack("QII", *device), ctypes.byref(handle)))
            destroy = _native.function("attnKernelDestroy", c_void_p, result=None)
            weakref.finalize(self, destroy, handle)
        else:
            # Never unloaded, since a captured graph may outlive this object.
            load = _native.function("attnKernelLoad", *image_types, c_int, c_void_p)
            _native.check(load(*images, device, ctypes.byref(handle)))
        self.handle = handle
        fast, runtime = _native.fast_path(), _native.library()
        launch, query = (
            ctypes.cast(function, c_void_p).value or 0
            for function in (runtime.attnKernelLaunch, runtime.attnKernelGetWorkspaceSize)
        )
        self._launch = functools.partial(fast.launch, launch, handle.value or 0)
        self.resize = functools.partial(fast.resize, query, handle.value or 0)

    def workspace_size(self, arguments: bytes) -> int:
        query = _native.function(
            "attnKernelGetWorkspaceSize", c_void_p, c_char_p, c_size_t, c_void_p
        )
        count, size = len(arguments) // _ARGUMENT.size, c_size_t()
        _native.check(query(self.handle, arguments, count, ctypes.byref(size)))
        return size.value

    def check_contents(self, arguments: bytes) -> None:
        """Checks lengths, offsets and page numbers. The arguments must be in host memory."""
        check = _native.function("attnKernelCheckContents", c_void_p, c_char_p, c_size_t)
        _native.check(check(self.handle, arguments, len(arguments) // _ARGUMENT.size))

    def launch(
        self, arguments: bytes, workspace: int, size: int, stream: int,
        sources: tuple[int | None, ...] = (), addresses: list[int] | None = None,
    ) -> None:  # fmt: skip
        """If `sources[i]` is a number, argument i takes that one of the `addresses`."""
        call = (arguments, sources, addresses or [], workspace, size, stream)
        if self._emulated:
            with _progress.show("emulating"):
                status = self._launch(*call)
        else:
            status = self._launch(*call)
        if status:
            _native.check(status)


class DryRun(Executable):
    """Stands for a kernel that was compiled ahead of time, and does nothing."""

    def __init__(self) -> None:
        pass

    def workspace_size(self, arguments: bytes) -> int:
        return 0

    def launch(self, *arguments: object, **named: object) -> None:
        pass
