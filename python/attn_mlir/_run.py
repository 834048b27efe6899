"""fa-run: runs a kernel, in the emulator or on a GPU, and summarises what it wrote.

Each NAME=VALUE sets an argument of the function:

  scale=0.125  lengths=[77,400]      a number or a list
  q=q.npy  k=layer0.safetensors      a file; floats are rounded to the argument's dtype
  q=random:2x256x8x128  b=ones       random, zeros, ones or iota, with an optional shape

Float inputs that are not set are random, float scalars are 1, and outputs start as NaN,
with the shape of the first argument that is declared alike.
Exit status: 1 for bad input or a failed --expect, 2 for unsupported input, 3 for a kernel fault.
"""

import argparse
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _arrays, _compiler, _kernel, _values
from ._driver import Gpu
from ._errors import CompileError, KernelFault, UnsupportedError
from ._executable import Device, Emulator, pack

Values = dict[str, NDArray[Any]]

_EXIT_STATUS: dict[type[Exception], int] = {UnsupportedError: 2, KernelFault: 3}


def _natural(text: str) -> int:
    if not (text.isdecimal() and int(text) < 2**31):
        raise argparse.ArgumentTypeError(f"expected an integer from 0 to 2^31 - 1, not '{text}'")
    return int(text)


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
    add("--seed", type=_natural, default=0, help="of random inputs and the emulator's interleaving")
    add("--gpu", action="store_true", help="run on GPU 0 rather than in the emulator")
    add("--sms", type=_natural, default=Emulator().sm_count, help="emulated SMs (default: 4)")
    add("--no-strict", action="store_true", help="skip the emulator's strict checks")
    add("--print", action="append", default=[], metavar="NAME", help="print every element")
    add("--save", action="append", default=[], type=_assignment, metavar="NAME=FILE")
    add("--expect", action="append", default=[], type=_assignment, metavar="NAME=VALUE")
    add("--tolerance", type=float, default=1e-2, help="relative, for --expect (default: 0.01)")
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
        source = _compiler.Source(contents, target, schedule, path)
        return _kernel.from_source(source, assemble=gpu is not None)
    if is_cubin != (gpu is not None):
        raise ValueError("a cubin runs only with --gpu, and PTX only in the emulator")
    code = (b"", contents) if is_cubin else (contents, b"")
    return _kernel.Kernel(_compiler.Artifacts(options.manifest.read_bytes(), *code), bytes)


def _make_values(specs: Mapping[str, Any], options: argparse.Namespace) -> Values:
    rng = np.random.default_rng(options.seed)
    stored = _values.read_safetensors(options.inputs) if options.inputs else {}
    texts = dict(options.values)
    values: Values = {}
    for name, spec in specs.items():
        dtype = _kernel.NUMPY_DTYPES[spec["dtype"]]
        if name in texts:
            value = _values.parse(spec, texts[name], options.size, rng)
        elif name in stored:
            value = stored[name]
        elif spec.get("written"):
            twins = (x.shape for n, x in values.items() if specs[n].get("shape") == spec["shape"])
            shape = next(twins, _values.default_shape(spec, options.size))
            value = _arrays.host_empty(shape, dtype)
        elif "float" in dtype:
            default = "random" if spec["kind"] == "tensor" else "1"
            value = _values.parse(spec, default, options.size, rng)
        else:
            raise ValueError(f"the integer argument '{name}' needs a value: pass {name}=...")
        if spec["kind"] == "scalar" and value.ndim != 0:
            raise ValueError(f"'{name}' must be a single number")
        values[name] = _values.convert(spec, value)
    return values


def _launch(kernel: _kernel.Kernel, values: Values, device: Device, gpu: Gpu | None) -> None:
    place = gpu.upload if gpu else _arrays.address
    specs = kernel.manifest["arguments"]
    arguments = []
    for spec in specs:
        value = values[spec["name"]]
        if spec["kind"] == "scalar":
            arguments.append(_kernel.to_argument(spec, value.item()))
        else:
            arguments.append(_kernel.to_argument(spec, value)._replace(value=place(value)))
    executable, packed = kernel._load(device), pack(arguments)
    workspace = _arrays.host_empty([executable.workspace_size(packed)], "uint8")
    executable.launch(packed, place(workspace), workspace.size, stream=0)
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


def _compare(name: str, array: NDArray[Any], expected: NDArray[Any], tolerance: float) -> None:
    if expected.ndim and expected.shape != array.shape:
        raise ValueError(f"'{name}' has shape {list(array.shape)}, not {list(expected.shape)}")
    got, want = np.broadcast_arrays(array.astype(np.float64), expected.astype(np.float64))
    slack = tolerance * np.abs(want[np.isfinite(want)]).max(initial=0)
    wrong = np.argwhere(~np.isclose(got, want, rtol=0, atol=slack, equal_nan=True))
    if len(wrong):
        first = tuple(wrong[0].tolist())
        raise ValueError(
            f"{len(wrong)} elements of '{name}' differ by more than {slack:.3g}; "
            f"{list(first)} is {got[first]:.6g}, not {want[first]:.6g}"
        )
    print(f"{name}: as expected")


def _run(options: argparse.Namespace) -> None:
    gpu = Gpu(0) if options.gpu else None
    kernel = _load_kernel(options, gpu)
    device = gpu.ordinal if gpu else Emulator(options.seed, options.sms, not options.no_strict)
    kernel._load(device)  # The runtime validates the manifest before anything here relies on it.
    specs = {spec["name"]: spec for spec in kernel.manifest["arguments"]}
    for name in [*options.print, *dict(options.values + options.save + options.expect)]:
        if name not in specs:
            raise ValueError(f"there is no argument '{name}'; there are: {', '.join(specs)}")

    values = _make_values(specs, options)
    _launch(kernel, values, device, gpu)

    for name, spec in specs.items():
        if spec.get("written"):
            print(_summary(spec, values[name]))
    for name in options.print:
        numbers = values[name].astype(np.float64)
        style: Any = {"float": "{:g}".format}
        print(f"{name} =\n{np.array2string(numbers, 200, formatter=style, threshold=sys.maxsize)}")
    for name, text in options.expect:
        expected = _values.parse(specs[name], text, options.size, np.random.default_rng())
        if expected.dtype.type is np.void:
            expected = _values.convert(specs[name], expected)
        _compare(name, values[name], expected, options.tolerance)
    for file in {file for _, file in options.save}:
        names = [name for name, destination in options.save if destination == file]
        _values.write(Path(file), {name: values[name] for name in names})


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


if __name__ == "__main__":
    sys.exit(main())
