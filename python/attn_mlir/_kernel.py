"""`attn_mlir.compile`, and the kernel that it returns."""

import functools
import json
import math
import numbers
import os
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np

from . import _allocation, _arrays, _compiler
from ._arrays import DTYPES, HOST, Layout
from ._executable import MAX_RANK, Argument, Device, Emulator, Executable, pack

# From a manifest's dtype to NumPy's name for it.
NUMPY_DTYPES = {"i1": "bool"} | {
    dtype.manifest: name for name, dtype in DTYPES.items() if name[0] != "u" and name != "bool"
}

# If set, it loads the kernels of calls on host arrays. The self-test runs them on a GPU that way.
in_place_of_emulator: ContextVar[Callable[["Kernel"], Executable] | None]
in_place_of_emulator = ContextVar("in_place_of_emulator", default=None)


class Kernel:
    """A compiled function. Call it with the arguments of its `func.func`, by position or name.

    It writes its results in place. Host arrays run in the emulator, with strict checks, and CUDA
    tensors on their GPU's current stream.
    """

    __module__ = "attn_mlir"

    def __init__(self, artifacts: _compiler.Artifacts, assemble: Callable[[], bytes]) -> None:
        self._artifacts = artifacts
        self._assemble = assemble
        self._executables: dict[Device, Executable] = {}
        self.ptx = artifacts.ptx.decode(errors="replace")

    def __repr__(self) -> str:
        names = ", ".join(spec["name"] for spec in self.manifest["arguments"])
        return f"<attn_mlir.Kernel {self.manifest['name']}({names}) for {self.manifest['target']}>"

    @functools.cached_property
    def manifest(self) -> dict[str, Any]:
        """The arguments and the launch plan."""
        return dict(json.loads(self._artifacts.manifest))

    @property
    def cubin(self) -> bytes:
        """The machine code. The first use runs ptxas."""
        if not self._artifacts.cubin:
            self._artifacts = self._artifacts._replace(cubin=self._assemble())
        return self._artifacts.cubin

    def __call__(self, /, *positional: object, **named: object) -> None:
        values = self._bind(positional, named)
        for spec in self.manifest["arguments"]:
            name = spec["name"]
            values[name] = _arrays.resolve(name, values[name], written=spec.get("written", False))
        arrays = {name: value for name, value in values.items() if _arrays.is_array(value)}
        device = _arrays.common_device({name: _arrays.layout(a) for name, a in arrays.items()})
        arguments = pack(to_argument(s, values[s["name"]]) for s in self.manifest["arguments"])
        executable = self._load(Emulator.from_environment() if device == HOST else device)
        if device == HOST:
            executable.check_contents(arguments)
        size = executable.workspace_size(arguments)
        workspace = _allocation.empty(next(iter(arrays.values()), None), (size,), "uint8")
        with _arrays.ordered(list(arrays.values()), device) as stream:
            executable.launch(arguments, _arrays.address(workspace), size, stream)
        for spec in self.manifest["arguments"]:
            if spec.get("written"):
                _arrays.mark_written(values[spec["name"]])

    def _bind(self, positional: tuple[object, ...], named: dict[str, object]) -> dict[str, object]:
        names = [spec["name"] for spec in self.manifest["arguments"]]
        if len(positional) > len(names):
            raise TypeError(f"{self!r} takes {len(names)} arguments, not {len(positional)}")
        values = dict(zip(names, positional, strict=False))
        for name in named:
            if name not in names or name in values:
                raise TypeError(f"{self!r} got an unknown or repeated argument '{name}'")
        values |= named
        if missing := [name for name in names if name not in values]:
            raise TypeError(f"{self!r} needs the argument '{missing[0]}'")
        return values

    def _load(self, device: Device) -> Executable:
        if isinstance(device, Emulator) and (load := in_place_of_emulator.get()):
            return load(self)
        if device not in self._executables:
            code = self._artifacts.ptx if isinstance(device, Emulator) else self.cubin
            self._executables[device] = Executable(self._artifacts.manifest, code, device)
        return self._executables[device]


def to_argument(spec: Mapping[str, Any], value: object) -> Argument:
    """Checks what the C API cannot see, such as the dtype. The runtime checks the rest."""
    name, dtype = spec["name"], NUMPY_DTYPES[spec["dtype"]]
    if spec["kind"] == "scalar":
        return Argument(scalar_bits(name, value, dtype))
    if not _arrays.is_array(value):
        raise TypeError(f"'{name}' must be an array, not {type(value).__name__}")
    layout: Layout = _arrays.layout(value)
    if layout.dtype not in DTYPES or DTYPES[layout.dtype] != DTYPES[dtype]:
        raise TypeError(f"'{name}' must have dtype {dtype}, not {layout.dtype}")
    if len(layout.shape) > MAX_RANK:
        raise ValueError(f"'{name}' has more than {MAX_RANK} dimensions")
    if layout.strides is None:
        raise ValueError(f"'{name}' must have aligned elements in the machine's byte order")
    if spec["written"] and not layout.writable:
        raise ValueError(f"'{name}' is read-only, but the kernel writes to it")
    return Argument(_arrays.address(value), layout.shape, layout.strides)


def scalar_bits(name: str, value: Any, dtype: str) -> int:
    """A scalar as the runtime takes it: an integer as it is, a float as its bits."""
    if "float" in dtype:
        if not isinstance(value, numbers.Real) and not isinstance(value, np.generic):
            raise TypeError(f"'{name}' must be a number, not {type(value).__name__}")
        with np.errstate(over="ignore"):
            rounded = np.array(value, dtype)
        if math.isfinite(value) and not np.isfinite(rounded):
            raise ValueError(f"'{name}' is {value}, which does not fit in {dtype}")
        return int(rounded.view(f"i{DTYPES[dtype].bytes}"))
    if not isinstance(value, numbers.Integral | np.bool_):
        raise TypeError(f"'{name}' must be an integer, not {type(value).__name__}")
    limit = 1 << (8 * DTYPES[dtype].bytes - 1)
    if not -limit <= int(value) < limit:
        raise ValueError(f"'{name}' is {value}, which does not fit in {dtype}")
    return int(value)


def from_source(source: _compiler.Source, *, assemble: bool = False) -> Kernel:
    """`assemble` makes the cubin in the same run of the compiler, rather than on first use."""
    artifacts = _compiler.build(source, assemble=assemble)
    return Kernel(artifacts, lambda: _compiler.build(source, assemble=True).cubin)


def compile(
    text: str | bytes | os.PathLike[str],
    target: str | None = None,
    *,
    allow_undecided: bool = False,
) -> Kernel:
    """Compiles a module of `attn` IR: text, MLIR bytecode, or the file at a `pathlib.Path`.

    `target` is "sm_100a", "sm_103a" or "sm_90a". An `attn.kernel` records its own.
    Raises CompileError for invalid IR, and UnsupportedError for IR that no schedule covers.

    A kernel that the protocol checker cannot prove also raises CompileError. With
    `allow_undecided`, it only gives a warning, unless the checker has found it to hang or race.
    """
    if not (target is None or isinstance(target, str)):
        raise TypeError(f"'target' must be a string, not {type(target).__name__}")
    if not isinstance(allow_undecided, bool):
        raise TypeError(f"'allow_undecided' must be a bool, not {type(allow_undecided).__name__}")
    path = None
    if isinstance(text, os.PathLike):
        path = Path(text).resolve()
        text = path.read_bytes()
    elif not isinstance(text, str | bytes):
        raise TypeError(f"'text' must be a string, bytes or a path, not {type(text).__name__}")
    ir = text.encode() if isinstance(text, str) else text
    schedule = os.environ.get("ATTN_SCHEDULE", "")
    return from_source(_compiler.Source(ir, target, schedule, path, allow_undecided))
