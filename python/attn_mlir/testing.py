"""Inputs and checks for tests of kernels. The lit substitution `%execute` offers them too."""

import contextlib
import functools
import re
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _arrays, _run
from ._driver import Gpu
from ._kernel import Kernel

__all__ = [
    "attention",
    "blank",
    "blank_like",
    "check",
    "integers",
    "raises",
    "random",
    "reseed",
    "run",
]

_rng = np.random.default_rng(0)


def reseed(seed: int = 0) -> None:
    """Starts the values of `random` and `integers` again."""
    _rng.bit_generator.state = np.random.default_rng(seed).bit_generator.state


def random(*shape: int, dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Normal values, the same in every run."""
    return np.asarray(_rng.standard_normal(shape)).astype(dtype)


def integers(*shape: int, dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """From -4 to 4: every signed dtype holds them, and sums of products are exact in f32."""
    return np.asarray(_rng.integers(-4, 5, shape)).astype(dtype)


def blank(*shape: int, dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """What no correct result looks like: NaN, or -99 for integers."""
    return np.full(shape, -99 if np.issubdtype(dtype, np.integer) else np.nan).astype(dtype)


def blank_like(array: NDArray[Any]) -> NDArray[Any]:
    return blank(*array.shape, dtype=array.dtype)


def attention(q: NDArray[Any], k: NDArray[Any], v: NDArray[Any], scale: float) -> NDArray[Any]:
    """softmax(scale * Q K^T) V over the last two dimensions, in float64."""
    scores = scale * q.astype(float) @ k.astype(float).swapaxes(-1, -2)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True) @ v.astype(float))


def check(actual: ArrayLike, expected: ArrayLike, relative: float = 0, absolute: float = 0) -> None:
    """Fails on a difference of more than `absolute + relative * abs(expected)`."""
    left, right = (np.asarray(array).astype(np.float64) for array in (actual, expected))
    np.testing.assert_allclose(left, right, rtol=relative, atol=absolute)


@contextlib.contextmanager
def raises(kind: type[Exception], match: str) -> Iterator[None]:
    """As pytest's, which takes longer to import than most tests of kernels take to run."""
    try:
        yield
    except kind as error:
        if not re.search(match, str(error)):
            raise AssertionError(f"'{match}' is not in: {error}") from None
    else:
        raise AssertionError(f"no {kind.__name__}")


class Program(Protocol):
    """An `@ak.host` function, or a kernel with its grid."""

    def bind(self, /, *args: Any, **kwargs: Any) -> tuple[Kernel, list[Any]]: ...


@functools.cache
def _gpu() -> Gpu | None:
    with contextlib.suppress(RuntimeError):
        return Gpu(0)
    return None


def run(program: Program, /, *args: Any, **kwargs: Any) -> Kernel:
    """Calls a program of `attn_mlir.kernel` on NumPy arrays, and prints where it ran.

    That is GPU 0 if it is the program's chip, and otherwise the emulator. The arrays must be
    contiguous, and their copies stay on the GPU until the process ends.
    """
    kernel, values = program.bind(*args, **kwargs)
    name, target = kernel.manifest["name"], kernel.manifest["target"]
    names = [spec["name"] for spec in kernel.manifest["arguments"]]
    named = dict(zip(names, values, strict=True))
    for argument, value in named.items():
        if _arrays.is_tensor(value) or not np.asarray(value).flags.c_contiguous:
            raise TypeError(f"'{argument}' must be a contiguous NumPy array, or a number")
    if (gpu := _gpu()) and gpu.target == target:
        _run.launch(kernel, {key: np.asarray(value) for key, value in named.items()}, 0, gpu)
        print(f"{name} ran on the GPU ({target})")
    else:
        kernel(*values)
        print(f"{name} ran in the emulator ({target})")
    return kernel
