"""Installs pinned compilers and caches what they generate, outside the checkout."""

import contextlib
import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
DRIVERS = HERE / "drivers"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "attn" / "outside"


def _run(command, **options):
    done = subprocess.run(
        [str(word) for word in command], capture_output=True, text=True, **options
    )
    if done.returncode:
        raise RuntimeError(f"{done.args} failed:\n{done.stdout[-4000:]}{done.stderr[-4000:]}")


def _cached(name, inputs, fill):
    """Returns the folder that `fill` makes from `inputs`, calling it only the first time."""
    digest = hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]
    folder = CACHE / f"{name}-{digest}"
    if folder.exists():
        return folder
    CACHE.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            partial = folder.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            fill(partial)
            partial.rename(folder)
    return folder


def _requirements(toolchain):
    return HERE / "requirements" / f"{toolchain}.txt"


def _install(toolchain):
    pins = _requirements(toolchain)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
    return _cached(
        toolchain,
        (pins.read_text(), sys.version_info[:2]),
        lambda folder: _run([*pip, "--target", folder, "--requirement", pins]),
    )


def _inputs(toolchain, sources, options):
    files = [_requirements(toolchain), *(DRIVERS / source for source in sources)]
    return [file.read_text() for file in files], options


def run_nvcc(source, **macros):
    """Compiles a CUTLASS driver; returns its PTX and the path of its host library."""

    def fill(folder):
        packages = _install("cutlass")
        cuda, cutlass = packages / "nvidia/cu13", packages / "cutlass_library/source"
        includes = [
            "include",
            "tools/util/include",
            "examples/common",
            "examples/77_blackwell_fmha",
        ]
        scratch = folder / "scratch"
        scratch.mkdir()
        _run(
            [
                cuda / "bin/nvcc",
                *("-std=c++17", "-DNDEBUG", "-w", "--expt-relaxed-constexpr"),
                *("-gencode=arch=compute_100a,code=compute_100a", "--keep", "--shared"),
                *("-Xcompiler=-fPIC", "-Xlinker=-Bsymbolic", f"-L{cuda / 'lib'}"),
                "-DCUTLASS_ENABLE_DIRECT_CUDA_DRIVER_CALL",
                *(f"-I{cutlass / include}" for include in includes),
                *(f"-D{name}={value}" for name, value in macros.items()),
                *(DRIVERS / source, "-o", folder / "host.so"),
            ],
            cwd=scratch,
        )
        (scratch / source).with_suffix(".ptx").rename(folder / "kernel.ptx")
        shutil.rmtree(scratch)

    folder = _cached(Path(source).stem, _inputs("cutlass", [source, "launch.cuh"], macros), fill)
    return (folder / "kernel.ptx").read_text(), folder / "host.so"


def run_python(toolchain, script, configurations, helpers=()):
    """Runs a driver that compiles each of `configurations`; returns what it says of each.

    The driver reads a JSON list on its standard input and writes one to the file that its
    argument names. One process serves the whole list, since importing a compiler is slow.
    """

    def fill(folder):
        packages = _install(toolchain)
        scratch = folder / "scratch"
        environment = {**os.environ, "PYTHONPATH": str(packages), "TRITON_HOME": str(scratch)}
        command = [sys.executable, DRIVERS / script, folder / "kernels.json"]
        _run(command, input=json.dumps(configurations), env=environment, cwd=folder)
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(scratch)

    inputs = _inputs(toolchain, [script, *helpers], configurations)
    return json.loads((_cached(Path(script).stem, inputs, fill) / "kernels.json").read_text())
