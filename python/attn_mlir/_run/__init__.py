"""fa-run: runs a kernel, in the emulator or on a GPU, and summarises what it wrote.

Each NAME=VALUE sets an argument of the function:

  scale=0.125  lengths=[77,400]      a number or a list
  q=q.npy  k=layer0.safetensors      a file; floats are rounded to the argument's dtype
  q=random:2x256x8x128  b=ones       random, zeros, ones or iota, with an optional shape

Float arrays that are not set are random, float scalars are 1, and outputs start as NaN or -1.
A size that is not given follows from the others where the function demands that, and an output
is otherwise shaped as the first argument that is declared alike.
--expect measures each error against the size of that element, or of a usual one in its row.
Exit status: 1 for bad input or a failed --expect, 2 for unsupported input or a malformed
command line, 3 for a kernel fault.
"""

import argparse
import math
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _allocation, _arrays, _compiler, _kernel
from .._driver import Gpu
from .._errors import CompileError, KernelFault, UnsupportedError
from .._executable import Device, Emulator, pack
from . import _expect, _values
from ._shapes import Shapes

Values = dict[str, NDArray[Any]]

_EXIT_STATUS: dict[type[Exception], int] = {UnsupportedError: 2, KernelFault: 3}


def _natural(text: str) -> int:
    if not (text.isdecimal() and int(text) < 2**31):
        raise argparse.ArgumentTypeError(f"expected an integer from 0 to 2^31 - 1, not '{text}'")
    return int(text)


def _tolerance(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"expected a finite number of at least 0, not '{text}'")
    return float(text)


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not '{text}'")
    return name, value


def _parse_arguments(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "fa-run", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("file", help="MLIR text or bytecode ('-' for standard input); or PTX or a cubin")
    add("values", nargs="*", default=[], type=_assignment, metavar="NAME=VALUE")
    add("--target", choices=_compiler.TARGETS, help="default: the kernel's own, or the GPU's")
    add("--manifest", type=Path, help="the manifest of FILE, if that is PTX or a cubin")
    add("--inputs", type=Path, metavar="FILE", help="a .safetensors file of arguments, by name")
    add("--size", type=_natural, default=256, help="of dynamic dimensions (default: 256)")
    add("--seed", type=_natural, help="of random inputs and the emulator's interleaving")
    add("--gpu", action="store_true", help="run on GPU 0 rather than in the emulator")
    add("--sms", type=_natural, help="emulated SMs (default: ATTN_EMULATOR_SMS, or 4)")
    add("--no-strict", action="store_true", help="skip the emulator's strict checks")
    add("--allow-undecided", action="store_true", help="run a kernel that is not proved or refuted")
    add("--print", action="append", default=[], metavar="NAME", help="print every element")
    add("--save", action="append", default=[], type=_assignment, metavar="NAME=FILE")
    add("--expect", action="append", default=[], type=_assignment, metavar="NAME=VALUE")
    add("--tolerance", type=_tolerance, help="for --expect (default: 0.01; 0 for integers)")
    return parser.parse_intermixed_args(arguments)


def _load_kernel(options: argparse.Namespace, gpu: Gpu | None) -> _kernel.Kernel:
    path = None if options.file == "-" else Path(options.file)
    contents = path.read_bytes() if path else sys.stdin.buffer.read()
    is_cubin = contents.startswith(b"\x7fELF")
    if options.manifest is None:
        if is_cubin or options.file.endswith(".ptx"):
            raise ValueError("a compiled kernel needs its --manifest")
        target = options.target or (gpu.target if gpu else None)
        schedule = os.environ.get("ATTN_SCHEDULE", "")
        source = _compiler.Source(contents, target, schedule, path, options.allow_undecided)
        return _kernel.from_source(source, assemble=gpu is not None)
    if is_cubin != (gpu is not None):
        raise ValueError("a cubin runs only with --gpu, and PTX only in the emulator")
    code = (b"", contents) if is_cubin else (contents, b"")
    return _kernel.Kernel(_compiler.Artifacts(options.manifest.read_bytes(), *code), bytes)


def _choose_device(options: argparse.Namespace) -> Device:
    if options.gpu:
        if options.sms is not None or options.no_strict:
            raise ValueError("--sms and --no-strict are for the emulator, and not for --gpu")
        return 0
    default = Emulator.from_environment()
    seed = default.seed if options.seed is None else options.seed
    sms = default.sm_count if options.sms is None else options.sms
    return Emulator(seed, sms, strict=not options.no_strict)


def _plan_saves(options: argparse.Namespace) -> dict[Path, list[str]]:
    """The arguments that go to each file. No file that the run reads may be among them."""
    texts = [text for _, text in options.values + options.expect if _values.names_file(text)]
    sources = [Path(x) for x in (options.file, options.manifest, options.inputs, *texts) if x]
    saves: dict[Path, list[str]] = {}
    for name, file in dict.fromkeys(options.save):
        path = next((other for other in saves if _is_same_file(other, Path(file))), Path(file))
        if any(_is_same_file(path, source) for source in sources):
            raise ValueError(f"--save {name}={file} would overwrite a file that this run reads")
        if path in saves and not _values.holds_many(path):
            raise ValueError(f"'{path}' can hold one array only; use a .safetensors file")
        if not path.parent.is_dir() or path.is_dir():
            raise ValueError(f"--save {name}={file} must name a file in a folder that exists")
        saves.setdefault(path, []).append(name)
    return saves


def _is_same_file(a: Path, b: Path) -> bool:
    return a.samefile(b) if a.exists() and b.exists() else a.resolve() == b.resolve()


def _make_values(manifest: Mapping[str, Any], options: argparse.Namespace) -> Values:
    specs = {spec["name"]: spec for spec in manifest["arguments"]}
    rng = np.random.default_rng(options.seed or 0)
    given = _values.read_safetensors(options.inputs) if options.inputs else {}
    if strays := sorted(given.keys() - specs.keys()):
        raise ValueError(
            f"'{options.inputs}' has tensors that match no argument: {', '.join(strays)}; "
            f"the arguments are: {', '.join(specs)}"
        )
    texts = dict(options.values)
    shapes = Shapes(manifest, options.size)
    for name in specs:
        if name in texts and _values.needs_shape(texts[name]):
            given.pop(name, None)
        elif name in texts:
            given[name] = _values.parse(specs[name], texts[name], (), rng)
        if name in given:
            shapes.note(name, given[name].shape)

    values: Values = {}
    for name, spec in specs.items():
        dtype = _kernel.NUMPY_DTYPES[spec["dtype"]]
        if name in given:
            value = given[name]
        elif name in texts:
            value = _values.parse(spec, texts[name], shapes.choose(spec), rng)
        elif spec.get("written"):
            twins = (
                x.shape
                for other, x in values.items()
                if specs[other].get("shape") == spec["shape"] and x.ndim == len(spec["shape"])
            )
            value = _allocation.host_empty(shapes.choose(spec, like=next(twins, None)), dtype)
        elif "float" in dtype:
            default = "random" if spec["kind"] == "tensor" else "1"
            value = _values.parse(spec, default, shapes.choose(spec), rng)
        else:
            raise ValueError(f"the integer argument '{name}' needs a value: pass {name}=...")
        if spec["kind"] == "scalar" and value.ndim != 0:
            raise ValueError(f"'{name}' must be a single number")
        shapes.note(name, value.shape)
        values[name] = _values.convert(spec, value)
    return values


def launch(kernel: _kernel.Kernel, values: Values, device: Device, gpu: Gpu | None) -> None:
    upload = gpu.upload if gpu else _arrays.address
    specs = kernel.manifest["arguments"]
    arguments = []
    for spec in specs:
        value = values[spec["name"]]
        arguments.append(
            _kernel.to_argument(spec, value.item() if spec["kind"] == "scalar" else value)
        )
    executable = kernel._load(device)
    executable.check_contents(pack(arguments))
    for position, spec in enumerate(specs):
        if spec["kind"] == "tensor":
            arguments[position] = arguments[position]._replace(value=upload(values[spec["name"]]))
    packed = pack(arguments)
    workspace = _allocation.host_empty([executable.workspace_size(packed)], "uint8")
    executable.launch(packed, upload(workspace), workspace.size, stream=0)
    for spec, argument in zip(specs, arguments, strict=True):
        if gpu and spec.get("written"):
            gpu.download(values[spec["name"]], argument.value)


def _summary(spec: Mapping[str, Any], array: NDArray[Any]) -> str:
    numbers = array.astype(np.float64)
    finite = numbers[np.isfinite(numbers)]
    facts = ["x".join([*map(str, array.shape), spec["dtype"]])]
    if finite.size:
        facts += [f"min {finite.min():.6g}", f"max {finite.max():.6g}", f"mean {finite.mean():.6g}"]
    if finite.size < numbers.size:
        facts.append(f"{numbers.size - finite.size} not finite")
    return f"{spec['name']}: {', '.join(facts)}"


def _check_expectation(
    spec: Mapping[str, Any], array: NDArray[Any], text: str, tolerance: float | None
) -> None:
    name = spec["name"]
    if text.partition(":")[0] == "random":
        raise ValueError(f"--expect {name}={text} has no definite value")
    expected = _values.parse(spec, text, array.shape, np.random.default_rng())
    _values.check_numbers(name, expected)
    _expect.compare(name, array, expected, tolerance)
    print(f"{name}: as expected")


def _run(options: argparse.Namespace) -> None:
    device, saves = _choose_device(options), _plan_saves(options)
    gpu = None if isinstance(device, Emulator) else Gpu(device)
    kernel = _load_kernel(options, gpu)
    kernel._load(device)  # The runtime validates the manifest before anything here relies on it.
    manifest = kernel.manifest
    if options.target not in (None, manifest["target"]):
        raise ValueError(f"--target is {options.target}, but the code is for {manifest['target']}")
    specs = {spec["name"]: spec for spec in manifest["arguments"]}
    for name in [*options.print, *dict(options.values + options.save + options.expect)]:
        if name not in specs:
            raise ValueError(f"there is no argument '{name}'; there are: {', '.join(specs)}")

    values = _make_values(manifest, options)
    launch(kernel, values, device, gpu)

    for name, spec in specs.items():
        if spec.get("written"):
            print(_summary(spec, values[name]))
    for name in options.print:
        numbers = values[name].astype(np.float64)
        style: Any = {"float": "{:g}".format}
        print(f"{name} =\n{np.array2string(numbers, 200, formatter=style, threshold=sys.maxsize)}")
    for name, text in options.expect:
        _check_expectation(specs[name], values[name], text, options.tolerance)
    for path, names in saves.items():
        _values.write(path, {name: values[name] for name in names})


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        _run(_parse_arguments(arguments))
    except CompileError as error:
        print(error, file=sys.stderr)
        return 1
    except (MemoryError, OSError, RuntimeError, TypeError, ValueError) as error:
        print(f"fa-run: error: {error}", file=sys.stderr)
        return _EXIT_STATUS.get(type(error), 1)
    return 0
