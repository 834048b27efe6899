"""lit's `%execute`: runs the Python that follows `// PY:` in a test file. See docs/testing.md."""

import argparse
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

import attn_mlir

from . import testing
from ._driver import Gpu
from ._kernel import Kernel

BOTH = ("sm_90a", "sm_100a")


def on_gpu(kernel: Kernel) -> Callable[..., None]:
    """Copies NumPy arrays to the GPU and back around each call, keeping their strides."""
    import torch

    def call(*arguments: Any) -> None:
        owners: dict[int, tuple[Any, Any]] = {}
        tensors = []
        for argument in arguments:
            if isinstance(argument, np.ndarray):
                owner: Any = argument if argument.base is None else argument.base
                if id(owner) not in owners:
                    raw = owner.reshape(-1).view(np.uint8)
                    owners[id(owner)] = raw, torch.from_numpy(raw).cuda()
                elements = owners[id(owner)][1].view(getattr(torch, argument.dtype.name))
                strides = [stride // argument.itemsize for stride in argument.strides]
                offset = (argument.ctypes.data - owner.ctypes.data) // argument.itemsize
                argument = elements.as_strided(argument.shape, strides, offset)
            tensors.append(argument)
        kernel(*tensors)
        for raw, tensor in owners.values():
            raw[:] = tensor.cpu().numpy()

    return call


def execute(path: Path, root: Path, gpu_target: str | None = None, assemble: bool = False) -> int:
    """Returns how many kernels the test got. With `gpu_target`, it gets none for other chips."""
    compiled = 0

    def kernels(
        *targets: str,
        replace: dict[str, str] | None = None,
        file: str | None = None,
        **options: Any,
    ) -> Iterator[Callable[..., None]]:
        nonlocal compiled
        original = root / file if file else path
        source: Path | str = original
        if replace:
            text = re.sub("//.*", "", original.read_text())
            if missing := [old for old in replace if old not in text]:
                raise ValueError(f"'{original}' has no '{missing[0]}' to replace")
            source = re.sub("|".join(map(re.escape, replace)), lambda old: replace[old[0]], text)
        for target in targets or BOTH:
            # A test may expect another chip's kernel to be refused.
            kernel = attn_mlir.compile(source, target, **options)
            if gpu_target in (None, target):
                compiled += 1
                assert not assemble or kernel.cubin
                yield on_gpu(kernel) if gpu_target else kernel

    # Other lines stay as empty ones, so that a traceback points into the file.
    script = "\n".join(line.partition("// PY: ")[2] for line in path.read_text().splitlines())
    names = {name: getattr(testing, name) for name in testing.__all__}
    names |= dict(np=np, attn_mlir=attn_mlir, kernels=kernels)
    names |= dict(bf16=ml_dtypes.bfloat16, e4m3=ml_dtypes.float8_e4m3fn, e5m2=ml_dtypes.float8_e5m2)
    testing.reseed()
    exec(compile(script, path, "exec"), names)
    return compiled


def main() -> None:
    parser = argparse.ArgumentParser("%execute", description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--root", type=Path, help="where `file=` starts (default: beside the test)")
    parser.add_argument("--assemble", action="store_true", help="also put each through ptxas")
    parser.add_argument("--gpu", action="store_true", help="run on GPU 0, through PyTorch")
    options = parser.parse_args()
    warnings.filterwarnings("error", "(?s).*warning: protocol")
    target = Gpu(0).target if options.gpu else None
    for file in options.files:
        if not execute(file, options.root or file.parent, target, options.assemble):
            raise SystemExit(f"{file} ran no kernel{f' for {target}' if target else ''}")


if __name__ == "__main__":
    main()
