"""Arrays in global memory, and copies between them and tiles."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias, overload

from ._expr import Expr, Number, as_index, convert, distance, dtype_of, emit
from ._math import iota, map_, maximum
from ._storage import Smem
from ._sync import Barrier, Slot
from ._trace import builder, handle
from ._types import DType, Typed, f32, i1, i32, shape_text
from ._writer import Value

Index: TypeAlias = Expr | int
Key: TypeAlias = Index | slice


@dataclasses.dataclass(frozen=True, eq=False)
class Array(Typed):
    """An argument in global memory.

    `x[i, j]` loads or stores an element. With slices, `x[row:, 0:64]` is a `Window` for a copy.
    As an annotation, `Array[ak.bf16, None, 64]` fixes the dtype, and each size that is not None.
    """

    # Its elements are bytes in memory, and i1 once they are loaded.
    holds_bools: bool = False

    def __class_getitem__(cls, description: Any) -> Any:
        parts = description if isinstance(description, tuple) else (description,)
        return Annotated[(cls, *parts)]

    @property
    def shape(self) -> tuple[Index, ...]:
        """Python's integers for the sizes that an annotation fixes, and run-time ones otherwise."""
        return tuple(self._dim(d) if size is None else size for d, size in enumerate(self._sizes))

    def _dim(self, dimension: int) -> Expr:
        return dataclasses.replace(emit("memref.dim", [self, as_index(dimension)]), natural=True)

    def _keys(self, key: Key | tuple[Key, ...]) -> tuple[Key, ...]:
        keys = key if isinstance(key, tuple) else (key,)
        if len(keys) != len(self._sizes):
            raise IndexError(f"{self.type} needs {len(self._sizes)} indices, not {len(keys)}")
        for k in keys:
            if isinstance(k, slice) and k.step is not None:
                raise IndexError("a slice of an array has no step")
            ends = (k.start, k.stop) if isinstance(k, slice) else (k,)
            if any(isinstance(end, int) and end < 0 for end in ends):
                raise IndexError("an array's indices do not count from its end")
        return keys

    @overload
    def __getitem__(self, key: Index | tuple[Index, ...]) -> Expr: ...  # type: ignore[overload-overlap]
    @overload
    def __getitem__(self, key: slice | tuple[Key, ...]) -> "Window": ...
    def __getitem__(self, key: Key | tuple[Key, ...]) -> "Expr | Window":
        """Indices that are tiles give a tile. A load's indices must be in bounds."""
        keys = self._keys(key)
        indices = [k for k in keys if not isinstance(k, slice)]
        if len(indices) < len(keys):
            return Window(self, keys)
        if not (tiles := [k for k in indices if _is_tile(k) and isinstance(k, Expr)]):
            element = emit("memref.load", [self, *map(as_index, indices)], self.dtype.name)
            return element.to(i1) if self.holds_bools else element

        def load(*elements: Expr) -> Expr:
            rest = iter(elements)
            return self[tuple(next(rest) if _is_tile(k) else k for k in indices)]

        return map_(load, *tiles)

    def __setitem__(self, key: Key | tuple[Key, ...], value: Number) -> None:
        """Stores a scalar, or writes a register tile as `scatter` does."""
        keys = self._keys(key)
        if isinstance(value, Expr) and value.shape:
            scatter(value, self, keys)
        elif any(isinstance(k, slice) or _is_tile(k) for k in keys):
            raise TypeError("only a register tile can be assigned to several elements")
        else:
            indices = [as_index(k) for k in keys if not isinstance(k, slice)]
            element = convert(value, i1 if self.holds_bools else self.dtype).to(self.dtype)
            builder().op("memref.store", [element, self, indices])

    __iter__ = None  # Or Python would iterate by indexing, without end.


def _is_tile(key: Key) -> bool:
    return isinstance(key, Expr) and bool(key.shape)


def _start(key: Key) -> Index:
    if not isinstance(key, slice):
        return key
    return 0 if key.start is None else key.start


def _size(key: Key) -> int | None:
    """None for a slice that has no end, or one that is known only at run time."""
    if not isinstance(key, slice):
        return 1
    return None if key.stop is None else distance(_start(key), key.stop)


class Window(NamedTuple):
    """Part of an array. A slice with no end takes as much as the copy's tile holds.

    So does one whose length is known only at run time, and the copy is clipped at its end.
    """

    array: Array
    keys: tuple[Key, ...]

    def starts(self) -> list[Expr]:
        return [as_index(_start(key)) for key in self.keys]

    def box(self, shape: tuple[int, ...] | None) -> list[int]:
        """The sides of the box that fills a tile of this shape."""
        sizes = [_size(key) for key in self.keys]
        if shape is not None:
            if sizes[-1] is None:
                sizes[-1] = shape[1]
            if sizes.count(None) == 1:
                known = math.prod(size for size in sizes[:-1] if size)
                sizes[sizes.index(None)] = shape[0] // known
        if None in sizes:
            raise IndexError("give these slices their sizes, as in x[start : start + 64]")
        return [size or 0 for size in sizes]

    def clip(self) -> dict[str, Any]:
        clipped = [
            (dimension, key)
            for dimension, key in enumerate(self.keys)
            if isinstance(key, slice) and key.stop is not None and _size(key) is None
        ]
        if not clipped:
            return {}
        if len(clipped) > 1:
            raise IndexError("only one slice may have a length that is known only at run time")
        ((dimension, key),) = clipped
        length = maximum(as_index(key.stop) - _start(key), 0)
        return dict(clip_dimension=dimension, clip_length=length)

    def copy(self, tile: Smem) -> tuple[Array, list[Expr], list[int], Smem]:
        """The leading arguments of a TMA op's builder."""
        if not isinstance(tile, Smem):
            raise TypeError(f"TMA copies tiles in shared memory, not {type(tile).__name__}")
        return self.array, self.starts(), self.box(tile.shape), tile


def _window(window: Window) -> Window:
    if not isinstance(window, Window):
        raise TypeError(f"expected slices of an array, as in x[row:, :], not {window!r}")
    return window


def _signal(tile: Smem, signal: Slot | Barrier | None) -> tuple[Value, Expr | None]:
    if (chosen := signal or tile.slot) is None:
        raise TypeError("this tile belongs to no slot, so say which slot or barrier to signal")
    return chosen, chosen.number if isinstance(chosen, Barrier) else None


def tma_load(
    source: Window,
    tile: Smem,
    signal: Slot | Barrier | None = None,
    *,
    multicast: bool = False,
    eviction: Literal["normal", "first", "last"] | None = None,
) -> None:
    """Starts copying into a tile. By default it signals the slot that selected the tile."""
    arguments = _window(source).copy(tile)
    chosen, number = _signal(tile, signal)
    builder().tma_load(
        *arguments,
        chosen,
        signal_index=number,
        multicast=multicast,
        eviction=eviction,
        **source.clip(),
    )


def tma_gather(
    source: Array,
    rows: Sequence[Index],
    tile: Smem,
    signal: Slot | Barrier | None = None,
    *,
    column: Index = 0,
    eviction: Literal["normal", "first", "last"] | None = None,
) -> None:
    """Starts copying rows of a matrix into a tile, on SM100. Each lane gives one in every 32."""
    if not isinstance(rows, Sequence):
        raise TypeError("rows takes a list, with an index for every 32 rows of the tile")
    indices, (chosen, number) = [*map(as_index, [*rows, column])], _signal(tile, signal)
    builder().tma_gather(source, indices, tile, chosen, signal_index=number, eviction=eviction)


def tma_store(tile: Smem, destination: Window, *, add: bool = False) -> None:
    """Starts copying a tile out, or adding it atomically. It is in use until a `tma_wait`."""
    start = builder().tma_add if add else builder().tma_store
    start(*_window(destination).copy(tile), **destination.clip())


def tma_prefetch(source: Window) -> None:
    """Starts fetching part of an array into L2."""
    box = _window(source).box(None)
    builder().tma_prefetch(source.array, source.starts(), box)


def tma_wait(pending: int | None = None, *, landed: bool = False) -> None:
    """Waits until the instance's TMA stores, but for the last `pending`, have read their tiles.

    With `landed`, it waits until they have reached global memory.
    """
    wait = builder().tma_wait_landed if landed else builder().tma_wait
    wait(pending=pending)


def fetch(source: Window, *, unaligned: bool = False) -> Value:
    """Starts reading a rectangle with threads, where TMA cannot. `deposit` takes the result."""
    *outer, rows, columns = _window(source).box(None)
    if math.prod(outer) != 1:
        raise IndexError("fetch takes a rectangle of the last two dimensions")
    type = f"!attn.staged<{shape_text((rows, columns), source.array.dtype)}>"
    return builder().fetch(source.array, source.starts(), type, unaligned=unaligned)


def deposit(fetched: Value, tile: Smem) -> None:
    """Writes a fetched rectangle to shared memory."""
    builder().deposit(fetched, tile)


def _row(source: Window, width: int | None) -> tuple[list[Expr], int]:
    """The indices of a row that a thread names, and its first column."""
    *outer, last = _window(source).keys
    column = _start(last)
    is_whole = isinstance(last, slice) and (last.stop is None or _size(last) == width is not None)
    if any(isinstance(key, slice) for key in outer) or not is_whole or isinstance(column, Expr):
        raise IndexError("each thread names one row from a constant column on, as in x[row, 64:]")
    return source.starts()[:-1], column


def gather(
    source: Window, tile: Smem, signal: Slot | Barrier | None = None, *, where: Expr | bool = True
) -> None:
    """Starts copying the row that each thread names, or zeros unless `where`, into a tile."""
    (indices, column), (chosen, number) = _row(source, tile.shape[1]), _signal(tile, signal)
    condition = convert(where, i1)
    builder().gather(source.array, indices, column, condition, tile, chosen, signal_index=number)


def gather_scaled(
    source: Window, tile: Smem, factors: Sequence[Number], *, where: Expr | bool = True
) -> None:
    """As `gather` for rows of fp8, which it widens and scales. It has finished when it returns."""
    indices, column = _row(source, tile.shape[1])
    values = [convert(factor, f32) for factor in factors]
    builder().gather_scaled(source.array, indices, column, convert(where, i1), values, tile)


def gather_prefetch(source: Window, *, where: Expr | bool = True) -> None:
    """Starts fetching the whole row that each thread names into L2."""
    builder().gather_prefetch(source.array, _row(source, None)[0], convert(where, i1))


def scatter(
    tile: Expr, array: Array, keys: Sequence[Key], *, where: Expr | None = None, add: bool = False
) -> None:
    """Writes each row of a register tile to its own address, if that exists and `where` holds.

    An index is a scalar, a tile with a value for each row, or a slice for consecutive rows. If the
    tile has columns, the last index is a slice for them. With `add`, elements are added atomically.
    """
    keys, rows, layout = array._keys(tuple(keys)), tile.shape[:1], tile.layout
    row_keys = keys[:-1] if len(tile.shape) == 2 else keys
    if sum(isinstance(key, slice) for key in row_keys) > 1:
        raise IndexError("a tile's rows go along one slice only")
    condition = None if where is None else convert(where, i1, rows, layout)
    indices = []
    for key in row_keys:
        if isinstance(key, slice):
            if _size(key) not in (None, *rows):
                raise IndexError(f"a slice of {_size(key)} cannot take {rows[0]} rows")
            row = iota(rows, 0, layout) + _start(key)  # type: ignore[arg-type]
            if key.stop is not None and _size(key) is None:
                inside = row < key.stop
                condition = inside if condition is None else condition & inside
            key = row
        if dtype_of(key).is_float:
            raise TypeError(f"expected an integer, not {dtype_of(key)}")
        indices.append(convert(key, i32, rows, layout) if _is_tile(key) else as_index(key))
    if len(tile.shape) == 2:
        last = keys[-1]
        if not isinstance(last, slice) or not (last.stop is None or _size(last) == tile.shape[1]):
            raise IndexError(f"the last index must be a slice for {tile.shape[1]} columns")
        indices.append(as_index(_start(last)))
    write = builder().tile_scatter_add if add else builder().tile_scatter
    elements = tile.to(i1) if array.holds_bools else tile
    write(elements.to(array.dtype), array, indices, condition=condition)


# The cases of arith's AtomicRMWKind.
_INTEGER_ATOMICS = {"add": 1, "and": 2, "exchange": 3, "max": 6, "min": 10, "or": 14, "xor": 15}
_FLOAT_ATOMICS = {"add": 0}


def atomic(
    kind: Literal["add", "and", "exchange", "max", "min", "or", "xor"],
    array: Array,
    indices: Sequence[Index],
    value: Number,
) -> Expr:
    """Updates one element from each thread, and gives its old value. Floats can only be added."""
    kinds = _FLOAT_ATOMICS if array.dtype.is_float else _INTEGER_ATOMICS
    if kind not in kinds:
        raise ValueError(f"an atomic on {array.dtype} is one of {', '.join(kinds)}, not {kind!r}")
    array._keys(tuple(indices))
    operands = [convert(value, array.dtype), array, *map(as_index, indices)]
    return emit("memref.atomic_rmw", operands, array.dtype.name, kind=f"{kinds[kind]} : i64")


def workspace(shape: Sequence[Index], dtype: DType) -> Array:
    """In a host function: a row-major array for its kernels, with arbitrary contents."""
    sizes = tuple(None if isinstance(size, Expr) else size for size in shape)
    dynamic = [as_index(size) for size in shape if isinstance(size, Expr)]
    return handle(Array, builder().workspace(dynamic, f"memref<{shape_text(sizes, dtype)}>"))
