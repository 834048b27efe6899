"""Pipelines and barriers."""

import dataclasses
from typing import Any, Generic, Literal, TypeVar, overload

from ._expr import Expr, as_index, convert
from ._storage import B, Buffer
from ._trace import builder, handle
from ._types import i1
from ._writer import Value

Scope = Literal["cta", "cluster", "pair"]
Signaller = Literal["threads", "mma"]
T = TypeVar("T")


def _optional_index(number: Expr | int | None) -> Expr | None:
    return None if number is None else as_index(number)


@dataclasses.dataclass(frozen=True, eq=False)
class Slot(Value):
    """A pipeline's stage, as a role holds it. Leaving its `with` block commits or releases it."""

    action: Literal["commit", "release"] | None = None
    by: Signaller | None = None

    def commit(self, by: Signaller | None = None) -> None:
        builder().commit(self, by=by or self.by)

    def release(self, by: Signaller | None = None) -> None:
        builder().release(self, by=by or self.by)

    def __enter__(self) -> "Slot":
        return self

    def __exit__(self, error: type[BaseException] | None, *details: object) -> None:
        if error is None and self.action:
            getattr(self, self.action)()


@dataclasses.dataclass(frozen=True, eq=False)
class Pipeline(Value):
    """A ring of slots that producers hand to consumers."""

    one_way: bool = False

    def acquire(
        self, ring: Expr | int | None = None, *, commit_by: Signaller | None = None
    ) -> Slot:
        """Waits until the producer's next slot is empty."""
        slot = builder().acquire(self, index=_optional_index(ring))
        return handle(Slot, slot, action="commit", by=commit_by)

    def wait(self, ring: Expr | int | None = None, *, release_by: Signaller | None = None) -> Slot:
        """Waits until the consumer's next slot is full."""
        slot = builder().wait(self, index=_optional_index(ring))
        return handle(Slot, slot, action=None if self.one_way else "release", by=release_by)


def pipeline(
    name: str,
    stages: int = 1,
    *,
    substages: int | None = None,
    rings: int | None = None,
    one_way: bool = False,
    scope: Scope | None = None,
    offset: int | None = None,
) -> Pipeline:
    """Declares a pipeline. It owns no storage: `buffer[slot]` maps its slots onto any."""
    value = builder().pipeline(
        name, stages, substages=substages, rings=rings, one_way=one_way, scope=scope, offset=offset
    )
    return handle(Pipeline, value, one_way=one_way)


@dataclasses.dataclass(frozen=True)
class HeldSlot(Generic[T]):
    """A slot of a `Ring` and the tiles that belong to it, which `with` gives."""

    slot: Slot
    tiles: T

    def __enter__(self) -> T:
        return self.tiles

    def __exit__(self, error: type[BaseException] | None, *details: object) -> None:
        self.slot.__exit__(error)


@dataclasses.dataclass(frozen=True)
class Ring(Generic[T]):
    """A pipeline together with the buffers that it hands over."""

    pipeline: Pipeline
    buffers: tuple[Buffer, ...]

    def acquire(self, *, commit_by: Signaller | None = None) -> HeldSlot[T]:
        return self._hold(self.pipeline.acquire(commit_by=commit_by))

    def wait(self, *, release_by: Signaller | None = None) -> HeldSlot[T]:
        return self._hold(self.pipeline.wait(release_by=release_by))

    def _hold(self, slot: Slot) -> HeldSlot[Any]:
        tiles = [x[slot] if x.stages else dataclasses.replace(x, slot=slot) for x in self.buffers]
        return HeldSlot(slot, tiles[0] if len(tiles) == 1 else tuple(tiles))


@overload
def ring(name: str, buffer: B, /, **options: Any) -> Ring[B]: ...
@overload
def ring(name: str, a: B, b: B, /, *more: B, **options: Any) -> Ring[tuple[B, ...]]: ...
def ring(name: str, /, *buffers: Buffer, **options: Any) -> Ring[Any]:
    """Declares a pipeline with as many stages as the buffers have. `options` go to `pipeline`."""
    stages = {buffer.stages or 1 for buffer in buffers}
    if len(stages) != 1:
        raise ValueError("a ring needs buffers that all have the same number of stages")
    return Ring(pipeline(name, stages.pop(), **options), buffers)


@dataclasses.dataclass(frozen=True, eq=False)
class Barrier(Value):
    """An mbarrier, or an array of them from which `barriers[number]` selects."""

    number: Expr | None = None

    def __getitem__(self, number: Expr | int) -> "Barrier":
        return dataclasses.replace(self, number=as_index(number))

    __iter__ = None  # Or Python would iterate by indexing, without end.

    def arrive(self, *, rank: Expr | int | None = None, by: Signaller | None = None) -> None:
        builder().barrier_arrive(self, index=self.number, rank=_optional_index(rank), by=by)

    def expect(self, bytes: Expr | int, *, where: Expr | None = None) -> None:
        condition = None if where is None else convert(where, i1)
        builder().barrier_expect(self, as_index(bytes), index=self.number, condition=condition)

    def wait(self, parity: Expr | int) -> None:
        builder().barrier_wait(self, as_index(parity), index=self.number)


def barrier(
    name: str,
    arrivals: int,
    *,
    count: int | None = None,
    scope: Scope | None = None,
    offset: int | None = None,
) -> Barrier:
    """Declares plain mbarriers, for where a pipeline does not fit. Each warp is one arrival."""
    value = builder().barrier(name, arrivals, count=count, scope=scope, offset=offset)
    return handle(Barrier, value)


@dataclasses.dataclass(frozen=True, eq=False)
class NamedBarrier(Value):
    """A hardware barrier, or an array of them from which `barriers[number]` selects."""

    number: Expr | None = None

    def __getitem__(self, number: Expr | int) -> "NamedBarrier":
        return dataclasses.replace(self, number=as_index(number))

    __iter__ = None

    def arrive(self) -> None:
        builder().named_barrier_arrive(self, index=self.number)

    def sync(self) -> None:
        builder().named_barrier_sync(self, index=self.number)


def named_barrier(name: str, warps: int, *, count: int | None = None) -> NamedBarrier:
    """Declares hardware barriers, each of which opens when `warps` warps have come."""
    return handle(NamedBarrier, builder().named_barrier(name, warps, count=count))


def sync() -> None:
    """Waits for all threads of the role's instance."""
    builder().sync()


def proxy_fence() -> None:
    """Makes the thread's shared-memory stores visible to TMA and MMAs."""
    builder().proxy_fence()


def tmem_wait() -> None:
    """Waits until the warp's stores to tensor memory have finished."""
    builder().tmem_wait()


def await_previous() -> None:
    """Waits until the previous kernel has ended, in a kernel that is launched as dependent."""
    builder().await_previous()


def start_next() -> None:
    """Lets the next kernel start early, if it is launched as dependent."""
    builder().start_next()
