"""The seed of dropout, as the array that kernels read."""

import numbers
import sys
from typing import Any

import numpy as np

from . import _allocation, _arrays
from ._arrays import Array

_LIMIT = 2**63


def seed_array(q: Array, seed: Any) -> Array:
    """One int64 on the device of `q`.

    Without a `seed` it is drawn there. A replayed CUDA graph then draws a new one, and a
    checkpointed layer draws the same one again.
    """
    if _arrays.is_array(seed):
        return seed.reshape(1) if seed.ndim == 0 else seed
    if seed is not None:
        seed = _to_signed(seed)
    elif _arrays.is_jax(q):
        raise ValueError("'dropout_seed' must be given with JAX's arrays, such as a jax.random.key")
    if not _arrays.is_tensor(q):
        on_gpu = _arrays.is_foreign(q) and not _arrays.is_jax(q) and _arrays.layout(q).device >= 0
        array = _allocation.empty(q if on_gpu else None, (1,), "int64")
        array[...] = np.random.randint(_LIMIT - 1, dtype=np.int64) if seed is None else seed
        return array
    torch = sys.modules["torch"]
    if seed is None:
        return torch.randint(_LIMIT - 1, (1,), dtype=torch.int64, device=q.device)
    return torch.full((1,), seed, dtype=torch.int64, device=q.device)


def draw_seed(q: Array) -> Array:
    """What `seed_array` draws, in less time, for a tensor that PyTorch is not tracing."""
    int64 = sys.modules["torch"].int64
    return _allocation.new_tensor(q.get_device(), (1,), (1,), int64).random_(_LIMIT - 1)


def _to_signed(seed: Any) -> int:
    if not isinstance(seed, numbers.Integral) or isinstance(seed, bool):
        raise TypeError(f"'dropout_seed' must be an integer or an array, not {type(seed).__name__}")
    number = int(seed)
    if not -_LIMIT <= number < 2 * _LIMIT:
        raise ValueError(f"'dropout_seed' is {seed}, which does not fit in 64 bits")
    return number - 2 * _LIMIT if number >= _LIMIT else number
