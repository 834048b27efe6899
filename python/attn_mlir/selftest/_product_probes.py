"""Probes of the tensor cores. Their sums are of small integers, so exact."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from .. import kernel as ak
from .._parts import FP8
from ..testing import blank, integers
from ._probe import Probe, Result

# With 16-bit elements, several atoms of any swizzle along both N and K.
_COLUMNS, _DEPTH = 128, 128
# For each CTA, with room for the columns of a pair.
Sums = Annotated[ak.Array, ak.f32, None, None, 2 * _COLUMNS]


@dataclass(frozen=True)
class Product:
    """A form of matrix product."""

    instruction: Literal["tcgen05.mma", "tcgen05.mma.ws", "wgmma", "mma.sync"]
    m: int
    ctas: int = 1
    dtype: str = "bfloat16"
    a: Literal["K-major", "MN-major", "in tensor memory", "in registers"] = "K-major"
    b: Literal["K-major", "MN-major"] = "K-major"
    swizzle: Literal[32, 64, 128] = 128

    def __str__(self) -> str:
        shape = f"M={self.m}{' in a pair' * (self.ctas == 2)}"
        dtype = {"bfloat16": "bf16", "float16": "f16", FP8: "e4m3"}[self.dtype]
        operands = f"A {self.a}, B {self.b}, {self.swizzle}-byte swizzle"
        return f"{self.instruction}, {shape}, {dtype}, {operands}"

    @property
    def rows(self) -> int:
        """In one CTA."""
        return self.m // self.ctas

    @property
    def is_folded(self) -> bool:
        return self.rows == 64 and (self.ctas == 2 or self.instruction == "tcgen05.mma.ws")


def _declare(form: Product, dtype: Any) -> tuple[ak.Smem, ak.Smem]:
    a = (_DEPTH, form.rows) if form.a == "MN-major" else (form.rows, _DEPTH)
    b = (_DEPTH, _COLUMNS) if form.b == "MN-major" else (_COLUMNS, _DEPTH)
    return ak.smem("a", a, dtype, swizzle=form.swizzle), ak.smem(
        "b", b, dtype, swizzle=form.swizzle
    )


def _oriented(form: Product, a: Any, b: ak.Smem) -> tuple[Any, Any]:
    return a.T if form.a == "MN-major" else a, b.T if form.b == "K-major" else b


def _load(a: ak.Array, b: ak.Array, operands: Any) -> None:
    with operands.acquire() as (a_tile, b_tile):
        ak.tma_load(a[ak.cta_rank(), :, :], a_tile)
        ak.tma_load(b[ak.cta_rank(), :, :], b_tile)


def _in_tensor_memory(a: ak.Array, b: ak.Array, out: Sums, form: Product) -> None:
    scope: Any = "pair" if form.ctas == 2 else None
    operands = ak.ring("operands", *_declare(form, a.dtype), one_way=True, scope=scope)
    sums = ak.tmem("sums", (form.rows, _COLUMNS * form.ctas), ak.f32, folded=form.is_folded)
    done = ak.pipeline("done", one_way=True, scope=scope)
    threads, loader = ak.role("threads", 4), ak.role("load", 1)
    multiplier = ak.role("multiply", 1, leader=form.ctas == 2)
    with ak.on(loader):
        _load(a, b, operands)
    if form.a == "in tensor memory":
        held = ak.tmem("held", (form.rows, _DEPTH), a.dtype)
        stored = ak.pipeline("stored", one_way=True, scope=scope)
        with ak.on(threads), stored.acquire():
            layout: Any = "rows" if form.rows == 128 else "fragment"
            row, column = (ak.iota((form.rows, _DEPTH), axis, layout) for axis in (0, 1))
            held.store(a[ak.cta_rank(), row, column])
            ak.tmem_wait()
    with ak.on(multiplier), done.acquire(commit_by="mma"), operands.wait() as tiles:
        left, right = _oriented(form, *tiles)
        if form.a == "in tensor memory":
            left, _ = held, stored.wait()
        ak.mma(sums, left, right, weight_stationary=form.instruction == "tcgen05.mma.ws")
    with ak.on(threads), done.wait():
        lanes = sums.view((128, sums.shape[1] // 2)) if form.is_folded else sums
        for first in range(0, lanes.shape[1], 64):
            out[ak.cta_rank(), :, first:] = lanes[:, first : first + 64].load()


def _in_registers(a: ak.Array, b: ak.Array, out: Sums, form: Product) -> None:
    operands = ak.ring("operands", *_declare(form, a.dtype), one_way=True)
    threads, loader = ak.role("threads", 4), ak.role("load", 1)
    with ak.on(loader):
        _load(a, b, operands)
    with ak.on(threads), operands.wait() as (a_tile, b_tile):
        left, right = _oriented(form, a_tile.load() if form.a == "in registers" else a_tile, b_tile)
        is_async = form.instruction == "wgmma"
        out[0, :, :] = ak.wgmma(left, right).wait() if is_async else ak.mma_sync(left, right)


def _multiply(form: Product, target: str) -> Result:
    a, b = integers(form.ctas, form.rows, _DEPTH), integers(form.ctas, _COLUMNS, _DEPTH)
    want = a @ b.reshape(-1, _DEPTH).T
    if form.is_folded:  # The right half of each row lies 64 lanes up.
        want = want.reshape(form.ctas, 64, 2, -1).swapaxes(1, 2).reshape(form.ctas, 128, -1)
    stored = [
        (x.swapaxes(1, 2) if major == "MN-major" else x).astype(form.dtype, order="C")
        for x, major in ((a, form.a), (b, form.b))
    ]
    function = _in_tensor_memory if "tcgen05" in form.instruction else _in_registers
    kernel = ak.kernel(target=target, pair=form.ctas == 2)(function)
    kernel[1](*stored, out := blank(*want.shape[:2], 2 * _COLUMNS), form)
    return Result(out[..., : want.shape[2]], want)


def _variants(shape: Product) -> Iterator[Product]:
    for swizzle in (128, 64, 32):
        yield replace(shape, swizzle=swizzle)
        yield replace(shape, swizzle=swizzle, b="MN-major")
    yield replace(shape, a="MN-major")
    yield replace(shape, dtype="float16")
    yield replace(shape, dtype=FP8)
    if shape.instruction == "wgmma":
        yield replace(shape, a="in registers", b="MN-major")
    elif not shape.is_folded:
        yield replace(shape, a="in tensor memory", b="MN-major")


def probes(target: str) -> dict[str, Probe]:
    if target == "sm_90a":
        shapes = [Product("wgmma", 64)]
    else:
        shapes = [
            Product("tcgen05.mma", m, ctas) for ctas in (1, 2) for m in (128 * ctas, 64 * ctas)
        ]
        shapes.append(Product("tcgen05.mma.ws", 64))
    forms = [*(form for shape in shapes for form in _variants(shape)), Product("mma.sync", 64)]
    return {str(form): functools.partial(_multiply, form) for form in forms}
