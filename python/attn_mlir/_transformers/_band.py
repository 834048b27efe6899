"""Transformers' usual masks, in a form that takes no memory for each score.

Under causality, windows, chunks and packed documents, each query sees one range of keys, less the
padding. Transformers describes them by nested closures, which are recognised here by their code.
Others become a `MaskFunction` if they can be traced.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from transformers import masking_utils
from transformers.utils.import_utils import is_tracing

from .._arrays import Array
from .._mods import _regions, _tape

_AND = masking_utils.and_masks().__code__
_WINDOW = masking_utils.sliding_window_overlay(1).__code__
_TWO_SIDED_WINDOW = masking_utils.sliding_window_bidirectional_overlay(1).__code__
_CHUNKS = masking_utils.chunked_overlay(1, None).__code__
_DOCUMENTS = masking_utils.packed_sequence_mask_function(None).__code__


@dataclasses.dataclass
class Band:
    """Causality and a window, narrowed by padding and by the starts of documents."""

    queries: int
    keys: int
    # The key at the position of the first query. A 0-d tensor if it cannot be read.
    diagonal: Any
    # How far from the diagonal a visible key may be, as in `attention`'s `window`.
    left: int | None = None
    right: int | None = None
    # [batch, queries]: where the chunk or document of each query starts.
    first: Array | None = None
    # [batch, 2]: where each sequence starts and ends, if its padding is all at the ends.
    span: Array | None = None
    # [batch, keys]: False for padding that may be anywhere.
    present: Array | None = None

    def to(self, device: Any) -> "Band":
        tensors = {name: x for name, x in vars(self).items() if isinstance(x, torch.Tensor)}
        return dataclasses.replace(self, **{name: x.to(device) for name, x in tensors.items()})

    def arguments(self) -> dict[str, Any]:
        """Those of `attention` that hide the same keys."""
        causal: bool | str = False
        is_fixed = not isinstance(self.diagonal, torch.Tensor)
        if is_fixed and self.right == 0 and self.diagonal == 0:
            causal = "top_left"
        elif is_fixed and self.diagonal == self.keys - self.queries:
            causal = "bottom_right" if self.right == 0 and self.queries > 1 else False
        elif self.left is not None or self.right is not None:
            # In `aux`, a new diagonal compiles nothing.
            def is_visible(b: Any, h: Any, i: Any, j: Any, diagonal: Any, *_: Any) -> Any:
                return self._is_near(j - i - diagonal) & self._is_in_sequence(b, h, i, j)

            return dict(causal=False, mask_mod=is_visible, aux=[self.diagonal])
        is_whole = self.first is None and self.span is None and self.present is None
        return dict(
            causal=causal,
            window=(self.left, self.right or None),
            mask_mod=None if is_whole else self._is_in_sequence,
        )

    def _is_near(self, ahead: Any) -> Any:
        near = ahead.new_ones((), dtype=torch.bool)
        near = near if self.left is None else near & (ahead >= -self.left)
        return near if self.right is None else near & (ahead <= self.right)

    def _is_in_sequence(self, b: Any, h: Any, i: Any, j: Any, *_: Any) -> Any:
        inside = j.new_ones((), dtype=torch.bool)
        if self.first is not None:
            inside = inside & (j >= self.first[b, i])
        if self.span is not None:
            inside = inside & (j >= self.span[b, 0]) & (j < self.span[b, 1])
        return inside if self.present is None else inside & self.present[b, j]

    def to_dense(self, batch: int, device: Any) -> Array:
        """Booleans that broadcast to [batch, 1, queries, keys]."""
        b = torch.arange(batch, device=device)[:, None, None, None]
        i = torch.arange(self.queries, dtype=torch.int32, device=device)[:, None]
        j = torch.arange(self.keys, dtype=torch.int32, device=device)
        return self._is_near(j - (i + self.diagonal)) & self._is_in_sequence(b, 0, i, j)

    def may_have_empty_rows(self) -> bool:
        """Without padding, a query sees at least the key at its own position, if there is one."""
        if self.span is not None or self.present is not None:
            return True
        if self.left is None and self.right is None:
            return False
        if isinstance(self.diagonal, torch.Tensor):
            return True
        return bool(self.diagonal < 0 or self.diagonal + self.queries > self.keys)

    def empty_rows(self, present: Array) -> Array:
        """[batch, 1, queries, 1]: True for the queries that see none of the keys `present`."""
        centre = torch.arange(self.queries, device=present.device) + self.diagonal
        start = torch.zeros_like(centre) if self.left is None else centre - self.left
        start = start if self.first is None else torch.maximum(start, self.first)
        end = torch.full_like(centre, self.keys) if self.right is None else centre + self.right + 1
        before = torch.nn.functional.pad(present.cumsum(-1), (1, 0))
        start, end = (x.clamp(0, self.keys).expand(present.shape[0], -1) for x in (start, end))
        return (before.gather(1, end) <= before.gather(1, start))[:, None, :, None]


@dataclasses.dataclass(kw_only=True)
class MaskFunction(Band):
    """A band without bounds, of which the kernel hides whatever Transformers' function does."""

    function: Callable[..., Any]
    # The position of the first key.
    kv_offset: int

    def arguments(self) -> dict[str, Any]:
        def is_visible(b: Any, h: Any, i: Any, j: Any, start: Any, offset: Any, *_: Any) -> Any:
            return self.function(b, h * 0, i + start, j + offset) & self._is_in_sequence(b, h, i, j)

        offsets = [self.diagonal + self.kv_offset, self.kv_offset]
        return dict(causal=False, mask_mod=is_visible, aux=offsets)

    def to_dense(self, batch: int, device: Any) -> Array:
        b = torch.arange(batch, device=device)[:, None, None, None]
        i, j = (torch.arange(count, device=device) for count in (self.queries, self.keys))
        arguments = self.arguments()
        return arguments["mask_mod"](b, b.new_zeros(()), i[:, None], j, *arguments["aux"])

    def can_be_traced(self, device: Any) -> bool:
        arguments = self.arguments()
        aux, like = list(arguments["aux"]), torch.empty(0, device=device)
        try:
            tape = _tape.record("mask_mod", arguments["mask_mod"], arguments["aux"], aux, like)
            _regions.trace("mask_mod", tape, aux)
        except TypeError:
            return False
        return True


def recognise(
    function: Callable[..., Any], shape: tuple[int, int, int], q_offset: Any, kv_offset: int
) -> Band | None:
    """The band of a mask function over [batch, queries, keys], if it is known to be one."""
    batch, queries, keys = shape
    # A static cache's offset is a tensor, which the cache goes on to change in place.
    diagonal = q_offset - kv_offset
    if isinstance(diagonal, torch.Tensor) and not is_tracing(diagonal):
        diagonal = int(diagonal)
    lefts, rights, firsts, pending = [], [], [], [function]
    while pending:
        term = pending.pop()
        if term is masking_utils.causal_mask_function:
            rights.append(0)
            continue
        if term is masking_utils.bidirectional_mask_function:
            continue
        # torch.compile cannot look into a closure.
        code = None if torch.compiler.is_compiling() else getattr(term, "__code__", None)
        if code not in (_AND, _WINDOW, _TWO_SIDED_WINDOW, _CHUNKS, _DOCUMENTS):
            return None
        cells = zip(term.__code__.co_freevars, term.__closure__ or (), strict=True)
        captured = {name: cell.cell_contents for name, cell in cells}
        if code is _AND:
            pending += captured["mask_functions"]
        elif code is _CHUNKS:
            padding = captured["left_padding"][:batch, None]
            positions = torch.arange(queries, device=padding.device) + q_offset
            firsts.append(positions - (positions - padding) % captured["chunk_size"] - kv_offset)
        elif code is _DOCUMENTS:
            ids = captured["packed_sequence_mask"]
            if is_tracing(ids) or q_offset or kv_offset or shape != (*ids.shape, queries):
                return None
            if (ids.diff() < 0).any():
                return None
            firsts.append(torch.searchsorted(ids.contiguous(), ids.contiguous()))
        elif type(size := captured["sliding_window"]) is not int or size < 1:
            return None
        else:
            lefts.append(size - 1 if code is _WINDOW else size)
            rights += [] if code is _WINDOW else [size]

    band = Band(queries, keys, diagonal)
    band.left, band.right = min(lefts) if lefts else None, min(rights) if rights else None
    if firsts and band.right != 0:
        return None
    if firsts and (is_tracing(first := torch.stack(firsts).amax(0)) or (first > 0).any()):
        band.first = first.int()
    if band.left is not None and isinstance(diagonal, int) and band.left >= diagonal + queries - 1:
        band.left = None
    return band


def hide_padding(band: Band, present: Array) -> None:
    """`present` is [batch, keys]."""
    if is_tracing(present):
        band.present = present.clone()
        return
    # What causality hides from every query, such as the rest of a static cache, does not matter.
    if band.right is not None and isinstance(band.diagonal, int):
        reached = present[:, : max(band.diagonal + band.queries + band.right, 1)]
    else:
        reached = present
    if reached.all():
        return
    # Two numbers for each sequence let the kernel classify a block without reading its keys' flags.
    start = reached.int().argmax(-1, keepdim=True)
    end = start + reached.sum(-1, keepdim=True)
    positions = torch.arange(reached.shape[1], device=reached.device)
    if torch.equal(reached, (positions >= start) & (positions < end)):
        band.span = torch.cat([start, end], 1).int()
    else:
        band.present = present.clone()
