"""Probes of copies, barriers and launches."""

import functools
from typing import Annotated, Any

import numpy as np

from .. import kernel as ak
from .._parts import FP8
from ..testing import blank, blank_like, integers, random
from ._probe import Probe, Result

_TILE = 128, 128
# What a gather takes from a matrix of 100 rows. A negative one gives zeros.
_ROWS = np.arange(_TILE[0], dtype=np.int32) * 7 % 99 - 9
# Threads read and write whole rows only if their length is fixed.
Matrix = Annotated[ak.Array, None, None, 128]


def _elements(x: ak.Array, layout: Any) -> ak.Expr:
    return x[ak.iota(_TILE, 0, layout), ak.iota(_TILE, 1, layout)]


@ak.kernel
def _tma_load(x: ak.Array, out: Matrix, rows: ak.Expr, *, swizzle: Any, clips: bool) -> None:
    ring = ak.ring("ring", ak.smem("tile", _TILE, x.dtype, swizzle=swizzle), one_way=True)
    threads, loader = ak.role("threads", 4), ak.role("load", 1)
    with ak.on(loader), ring.acquire() as tile:
        if clips:
            ak.tma_load(x[1, 8 : 8 + rows, :], tile)
        else:
            ak.tma_prefetch(x[1, 8:72, 0, 0:64])
            ak.tma_load(x[1, 8:, 0, :], tile, eviction="first" if swizzle == 128 else None)
    with ak.on(threads), ring.wait() as tile:
        out[:, :] = tile.load("rows")  # In this layout, ldmatrix plays no part.


def _load(swizzle: int | None, clips: bool, target: str) -> Result:
    """Part of the box lies beyond the array, or beyond the length that clips it."""
    x, want = random(2, 120, 120, dtype="float16"), np.zeros(_TILE)
    rows = 21 if clips else 112
    want[:rows, :120] = x[1, 8 : 8 + rows]
    given, out = x if clips else x.reshape(2, 120, 1, 120), blank(*_TILE, dtype=x.dtype)
    _tma_load[1].for_target(target)(given, out, rows, swizzle=swizzle, clips=clips)
    return Result(out, want)


@ak.kernel
def _tma_store(x: ak.Array, out: ak.Array, rows: ak.Expr, *, swizzle: Any, kind: str) -> None:
    tile = ak.smem("tile", _TILE, x.dtype, swizzle=swizzle)
    with ak.on(ak.role("threads", 4)):
        tile.store(_elements(x, "rows"))
        ak.proxy_fence()
        ak.sync()
        window = out[1, 8 : 8 + rows, :] if kind == "clipped" else out[1, 8:, :]
        ak.tma_store(tile, window, add=kind == "adding")
        ak.tma_wait(landed=kind == "adding")


def _store(swizzle: int | None, kind: str, target: str) -> Result:
    x, out = integers(*_TILE, dtype="float16"), integers(2, 120, 120, dtype="float16")
    want, rows = out.copy(), 21 if kind == "clipped" else 112
    want[1, 8 : 8 + rows] *= kind == "adding"
    want[1, 8 : 8 + rows] += x[:rows, :120]
    _tma_store[1].for_target(target)(x, out, rows, swizzle=swizzle, kind=kind)
    return Result(out, want)


def _tma_multicast(x: ak.Array, out: ak.Array, *, eviction: Any) -> None:
    ring = ak.ring("ring", ak.smem("tiles", (16, 256), x.dtype, stages=2), scope="cluster")
    loader, storer = ak.role("load", 1), ak.role("store", 1)
    for row in ak.range(0, x.shape[0], 16):
        with ak.on(loader), ring.acquire() as tile:
            ak.tma_load(x[row:, :], tile, multicast=True, eviction=eviction)
        with ak.on(storer), ring.wait() as tile:
            ak.tma_store(tile, out[ak.cta_rank(), row:, :])
            ak.tma_wait()


def _multicast(ctas: int, eviction: str | None, target: str) -> Result:
    x = random(5 * 16, 256, dtype="float16")
    want = np.stack([x] * ctas)
    kernel = ak.kernel(target=target, cluster=ctas)(_tma_multicast)
    kernel[1](x, out := blank_like(want), eviction=eviction)
    return Result(out, want)


@ak.kernel
def _gather_rows(x: Matrix, rows: ak.Array, out: ak.Array) -> None:
    ring = ak.ring("ring", ak.smem("tile", _TILE, out.dtype), one_way=True)
    loader, storer = ak.role("load", 4), ak.role("store", 1)
    with ak.on(loader), ring.acquire() as tile:
        row = rows[ak.thread_id()]
        ak.gather_prefetch(x[row, :], where=row >= 0)
        if x.dtype == out.dtype:
            ak.gather(x[row, :], tile, where=row >= 0)
        else:
            ak.gather_scaled(x[row, :], tile, [2.0], where=row >= 0)
        ak.proxy_fence()
    with ak.on(storer), ring.wait() as tile:
        ak.tma_store(tile, out[:, :])


def _gather(dtype: str, target: str) -> Result:
    x, out = integers(100, _TILE[1], dtype=dtype), blank(*_TILE, dtype="bfloat16")
    _gather_rows[1].for_target(target)(x, _ROWS, out)
    return Result(out, x[_ROWS].astype(float) * (_ROWS >= 0)[:, None] * (2 if dtype == FP8 else 1))


@ak.kernel
def _tma_gather(x: ak.Array, rows: ak.Array, out: ak.Array) -> None:
    ring = ak.ring("ring", ak.smem("tile", _TILE, x.dtype), one_way=True)
    with ak.on(ak.role("load", 1)), ring.acquire() as tile:
        ak.tma_gather(x, [rows[first + ak.thread_id()] for first in range(0, _TILE[0], 32)], tile)
    with ak.on(ak.role("store", 1)), ring.wait() as tile:
        ak.tma_store(tile, out[:, :])


def _gather_by_tma(target: str) -> Result:
    x, out = random(100, _TILE[1], dtype="float16"), blank(*_TILE, dtype="float16")
    _tma_gather[1].for_target(target)(x, _ROWS, out)
    return Result(out, x[_ROWS] * (_ROWS >= 0)[:, None])


@ak.kernel
def _move_matrices(x: ak.Array, out: Matrix, *, stores: bool, transposed: bool) -> None:
    tile = ak.smem("tile", _TILE, x.dtype)
    seen: Any = tile.T if transposed else tile
    landed = ak.barrier("landed", 4)
    with ak.on(ak.role("threads", 4)):
        if stores:
            seen.store(_elements(x, "fragment"))
            ak.proxy_fence()
            ak.sync()
            ak.tma_store(tile, out[:, :])
        else:
            ak.tma_load(x[:, :], tile, landed)
            landed.arrive()
            landed.wait(0)
            out[:, :] = seen.load()


def _matrices(stores: bool, transposed: bool, target: str) -> Result:
    want = random(*_TILE, dtype="float16")
    x, out = (want.T if transposed else want).copy(), blank_like(want)
    _move_matrices[1].for_target(target)(x, out, stores=stores, transposed=transposed)
    return Result(out, want)


@ak.kernel
def _hand_over(x: ak.Array, out: ak.Array) -> None:
    line, ready = ak.smem("line", (1, 128), x.dtype), ak.named_barrier("ready", 8)
    small, large = (
        ak.role("small", 4, registers=40),
        ak.role("large", 4, instances=2, registers=232),
    )
    with ak.on(small):
        line.set(0, ak.thread_id(), x[ak.thread_id()])
        ready.arrive()
    with ak.on(large), ak.when(ak.instance() == 0):
        ready.sync()
        out[ak.thread_id()] = line.get(0, 127 - ak.thread_id())


def _named_barriers(target: str) -> Result:
    _hand_over[1].for_target(target)(x := random(128), out := blank(128))
    return Result(out, x[::-1])


@ak.kernel
def _increment(x: ak.Array, out: ak.Array, *, is_first: bool) -> None:
    if not is_first:
        ak.await_previous()
    with ak.on(ak.role("threads", 1)):
        if is_first:
            ak.start_next()
        index = ak.cluster_id() * 32 + ak.thread_id()
        out[index] = x[x.shape[0] - 1 - index] + 1


@ak.host
def _increment_twice(x: ak.Array, out: ak.Array) -> None:
    between = ak.workspace((128,), x.dtype)
    _increment[4](x, between, is_first=True)
    _increment.dependent[4](between, out, is_first=False)


def _dependent_launch(target: str) -> Result:
    _increment_twice.for_target(target)(x := integers(128), out := blank(128))
    return Result(out, x + 2)


def _count_visits(visits: ak.Array) -> None:
    ak.smem("ballast", (256, 256), ak.f16)  # It leaves room for one CTA on an SM.
    scheduler, counter = ak.role("schedule", 1), ak.role("count", 1)
    for tile in ak.tile_loop(visits.shape[0], dynamic=scheduler):
        with ak.on(counter):
            ak.atomic("add", visits, (tile,), 1)


def _dynamic_tiles(ctas: int, target: str) -> Result:
    """There are more tiles than clusters fit on a GPU, so that a cluster takes several."""
    visits = np.zeros(400, np.int32)
    ak.kernel(target=target, cluster=ctas)(_count_visits)[len(visits)](visits)
    return Result(visits, np.full_like(visits, 32 * ctas))


def probes(target: str) -> dict[str, Probe]:
    bind = functools.partial
    found: dict[str, Probe] = {}
    for swizzle in (None, 32, 64, 128):
        name = f"{swizzle}-byte swizzle" if swizzle else "no swizzle"
        found[f"TMA load, {name}"] = bind(_load, swizzle, False)
        found[f"TMA store, {name}"] = bind(_store, swizzle, "plain")
    if target != "sm_90a":
        found["TMA gather"] = _gather_by_tma
    tiles = "atomic tickets" if target == "sm_90a" else "cluster launch control"
    return found | {
        "TMA load, clipped": bind(_load, 128, True),
        "TMA store, clipped": bind(_store, 128, "clipped"),
        "TMA store, adding": bind(_store, 128, "adding"),
        "TMA multicast to 2 CTAs": bind(_multicast, 2, None),
        "TMA multicast to 4 CTAs, with a cache hint": bind(_multicast, 4, "last"),
        "cp.async of gathered rows": bind(_gather, "bfloat16"),
        "widening gathered rows of e4m3": bind(_gather, FP8),
        "ldmatrix": bind(_matrices, False, False),
        "ldmatrix, transposed": bind(_matrices, False, True),
        "stmatrix": bind(_matrices, True, False),
        "stmatrix, transposed": bind(_matrices, True, True),
        "named barriers and setmaxnreg": _named_barriers,
        "dependent launch": _dependent_launch,
        tiles: bind(_dynamic_tiles, 1),
        f"{tiles}, in clusters of 2": bind(_dynamic_tiles, 2),
    }
