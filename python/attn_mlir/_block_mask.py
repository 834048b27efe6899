"""Masks that are given as lists of blocks.

The lists become a table with an entry for each block, and a mask function that reads it. The
kernels skip blocks for that function as they do for any other.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _arrays
from ._arrays import Array
from ._mods import _tape

_HIDDEN, _PARTIAL, _FULL = range(3)
# PyTorch's block size for a BlockMask that fits any lengths.
_ENDLESS_BLOCK = 1 << 30


class BlockLists(NamedTuple):
    """For each row of blocks, the columns that are visible. It has the fields of a `BlockMask`.

    Counts are integer arrays of [batch, heads, rows], and indices of [batch, heads, rows, n]. The
    batch and the heads may be 1. Indices need no order, and those past the count are not read.

    Attributes:
        kv_num_blocks: How many blocks `mask_mod` decides.
        kv_indices: Their columns.
        full_kv_num_blocks: How many blocks are visible whatever `mask_mod` says.
        full_kv_indices: Their columns.
        BLOCK_SIZE: The queries and the keys in a block.
        mask_mod: (batch, head, q_index, k_index) -> True where the key is visible. None shows all.
    """

    kv_num_blocks: Array
    kv_indices: Array
    full_kv_num_blocks: Array | None = None
    full_kv_indices: Array | None = None
    BLOCK_SIZE: tuple[int, int] = (128, 128)
    mask_mod: Callable[..., Any] | None = None


def record(
    mask: Any,
    mask_mod: Callable[..., Any] | None,
    aux: Sequence[Any],
    extended: list[Any],
    q: Array,
    k: Array,
    cu_seqlens_q: Array | None,
    page_table: Array | None,
) -> str | None:
    """The tape of a function that hides what either mask does. See `_tape.record`."""
    if mask is None:
        return _tape.record("mask_mod", mask_mod, aux, extended, q)
    if mask_mod is not None and not callable(mask_mod):
        raise TypeError(f"'mask_mod' must be a function, not {type(mask_mod).__name__}")
    is_packed = cu_seqlens_q is not None
    _check_rank("q", q, (3,) if is_packed else (4,))
    _check_rank("k", k, (3, 4))
    _check_fields(mask, q)
    batch, keys = q.shape[0], k.shape[-3]
    if cu_seqlens_q is not None:
        _check_rank("cu_seqlens_q", cu_seqlens_q, (1,))
        batch = cu_seqlens_q.shape[0] - 1
    if page_table is not None:
        _check_rank("page_table", page_table, (2,))
        keys *= page_table.shape[1]
    has_fixed_keys = k.ndim == 4 and page_table is None
    _check_fit(mask, (batch, q.shape[-2], q.shape[-3], keys), not is_packed, has_fixed_keys)

    height, width = mask.BLOCK_SIZE
    batches, heads, rows = mask.kv_num_blocks.shape

    def visible(b: Any, h: Any, i: Any, j: Any, *others: Any) -> Any:
        row = i // height
        state = others[-1][b if batches > 1 else 0, h if heads > 1 else 0, row, j // width]
        shown = state != _HIDDEN
        if mask.mask_mod is not None:
            shown = (state == _FULL) | (shown & mask.mask_mod(b, h, i, j))
        if is_packed:  # The host cannot tell whether a sequence has more rows than the lists.
            shown = shown & (row < others[-1].shape[2])
        return (
            shown if mask_mod is None else shown & (mask_mod(b, h, i, j, *others[: len(aux)]) != 0)
        )

    extended.append(_tabulate(mask, (batches, heads, rows, max((keys + width - 1) // width, 1))))
    return _tape.record("mask_mod", visible, tuple(extended), extended, q)


def _check_rank(name: str, array: Any, ranks: tuple[int, ...]) -> None:
    if not isinstance(array, np.ndarray) and not _arrays.is_tensor(array):
        raise TypeError(f"with 'block_mask', '{name}' must be a NumPy array or a PyTorch tensor")
    if array.ndim not in ranks:
        wanted = " or ".join(map(str, ranks))
        raise ValueError(f"'{name}' must have {wanted} dimensions, not {array.ndim}")


def _device_of(array: Array) -> object:
    return array.device if _arrays.is_tensor(array) else None


def _lists(mask: Any) -> list[tuple[str, Array, Array]]:
    lists = [("kv", mask.kv_num_blocks, mask.kv_indices)]
    if mask.full_kv_num_blocks is not None or mask.full_kv_indices is not None:
        lists.append(("full_kv", mask.full_kv_num_blocks, mask.full_kv_indices))
    return lists


def _check_fields(mask: Any, q: Array) -> None:
    if not all(hasattr(mask, field) for field in BlockLists._fields):
        raise TypeError(
            f"'block_mask' must be a BlockMask or attn_mlir.BlockLists, not {type(mask).__name__}"
        )
    size = mask.BLOCK_SIZE
    is_pair = isinstance(size, tuple | list) and len(size) == 2
    if not is_pair or any(isinstance(side, float | str) or not side > 0 for side in size):
        raise ValueError(f"'block_mask.BLOCK_SIZE' must be two positive integers, not {size!r}")
    first = mask.kv_num_blocks
    for prefix, counts, indices in _lists(mask):
        for field, array, rank in (("num_blocks", counts, 3), ("indices", indices, 4)):
            name = f"block_mask.{prefix}_{field}"
            _check_rank(name, array, (rank,))
            if "int" not in str(array.dtype):
                raise TypeError(f"'{name}' must hold integers, not {array.dtype}")
            if _device_of(array) != _device_of(q):
                raise TypeError(f"'{name}' must be of the same kind and on the same device as 'q'")
            if tuple(array.shape[:3]) != tuple(first.shape):
                raise ValueError(
                    f"the shape of '{name}' must start with {list(first.shape)}, "
                    f"but is {list(array.shape)}"
                )


def _check_fit(
    mask: Any, scores: tuple[int, ...], has_fixed_queries: bool, has_fixed_keys: bool
) -> None:
    height, width = mask.BLOCK_SIZE
    shape = mask.kv_num_blocks.shape
    fits = all(shape[dim] == 1 or shape[dim] == scores[dim] for dim in (0, 1))
    if has_fixed_queries:
        fits = fits and shape[2] * height >= scores[2]
    lengths = getattr(mask, "seq_lengths", None)
    if lengths is not None and (height != _ENDLESS_BLOCK or width != _ENDLESS_BLOCK):
        fits = fits and (not has_fixed_queries or lengths[0] == scores[2])
        fits = fits and (not has_fixed_keys or lengths[1] == scores[3])
    if not fits:
        own = [*shape[:2], *(lengths or (shape[2] * height, scores[3]))]
        raise ValueError(
            f"'block_mask' has the shape {own} with {shape[2]} rows of blocks, "
            f"which does not fit scores of shape {list(scores)}"
        )


def _tabulate(mask: Any, shape: tuple[int, int, int, int]) -> Array:
    """The state of each block, as int8."""
    xp = _arrays.library(mask.kv_indices)
    where, columns = {} if xp is np else {"device": mask.kv_indices.device}, shape[3]
    # A spare column takes the entries that are not in use.
    states = xp.zeros((*shape[:3], columns + 1), dtype=xp.int8, **where)
    for state, (_, counts, given) in zip((_PARTIAL, _FULL), _lists(mask), strict=False):
        indices = _arrays.convert(given, xp.int64)
        used = xp.arange(indices.shape[-1], **where) < counts[..., None]
        targets = xp.where(used & (indices >= 0), indices.clip(max=columns), columns)
        if xp is np:
            np.put_along_axis(states, targets, state, -1)
        else:
            states = states.scatter(-1, targets, state)
    return states[..., :columns]
