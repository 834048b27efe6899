"""Context parallelism: attention over a sequence that is spread across a process group.

Keys and values travel round a ring of the ranks, and each rank keeps its own queries. The sequence
is cut into two stretches for each rank, and rank r holds the rth from the start and the rth from
the end. So every rank has the same work in each step of a causal call.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

from . import _attention, _problem
from ._arrays import Array, is_tensor
from ._gradients import attention_backward
from ._merge import merge

__all__ = ["attention", "shard", "unshard"]


def shard(tensor: Array, dim: int = 1, group: Any = None) -> Array:
    """This rank's shard of a whole sequence, such as of tokens or of their positions."""
    count = 2 * dist.get_world_size(group)
    if tensor.shape[dim] % count:
        raise ValueError(
            f"the length of 'tensor' must be a multiple of {count}, twice the number of ranks, "
            f"not {tensor.shape[dim]}"
        )
    stretches, rank = tensor.tensor_split(count, dim), dist.get_rank(group)
    return torch.cat([stretches[rank], stretches[-1 - rank]], dim)


def unshard(tensor: Array, dim: int = 1, group: Any = None) -> Array:
    """The whole sequence, from each rank's shard of it. It has no gradient."""
    own = tensor.detach().contiguous()
    shards = [torch.empty_like(own) for _ in range(dist.get_world_size(group))]
    dist.all_gather(shards, own, group)
    early, late = zip(*(each.tensor_split(2, dim) for each in shards), strict=True)
    return torch.cat([*early, *reversed(late)], dim)


def attention(
    q: Array,
    k: Array,
    v: Array,
    *,
    group: Any = None,
    scale: float | None = None,
    causal: bool = False,
    window: tuple[int | None, int | None] | None = None,
    softcap: float | None = None,
    sinks: Array | None = None,
    mask_mod: Callable[..., Any] | None = None,
    aux: Sequence[Array | float] = (),
) -> Array:
    """This rank's rows of `attn_mlir.attention` over the whole sequence.

    q, k and v are [batch, length, heads, size], as `shard` gives them. Every rank of `group` must
    make the call, with the same shapes and options, and must run its backward pass. `mask_mod` sees
    positions in the whole sequence. The gradient of `sinks` is that of this rank's rows.
    """
    for name, tensor in dict(q=q, k=k, v=v).items():
        if not is_tensor(tensor) or tensor.ndim != 4:
            raise TypeError(f"'{name}' must be a PyTorch tensor with 4 dimensions")
    if not q.shape[1] == k.shape[1] == v.shape[1] or q.shape[1] % 2:
        raise ValueError(
            "'q', 'k' and 'v' must have one even length, as shard() gives, "
            f"not {q.shape[1]}, {k.shape[1]} and {v.shape[1]}"
        )
    left, right = _problem.window_bounds(window)
    for bound in (left, right):
        if bound is not None and (type(bound) is not int or bound < 0):
            raise ValueError(f"'window' takes None and integers from 0 up, not {bound!r}")
    ring = _Ring(group, dist.get_rank(group), dist.get_world_size(group))
    mask = _Mask(bool(_problem.check_causal(causal)), left, right, mask_mod, tuple(aux))
    steps = [list(_blocks(ring, source, q.shape[1] // 2, mask)) for source in ring.sources()]
    return _RingAttention.apply(q, k, v, sinks, ring, steps, dict(scale=scale, softcap=softcap))


class _Ring(NamedTuple):
    group: Any
    rank: int
    size: int

    def sources(self) -> list[int]:
        """Whose keys this rank has in each step."""
        return [(self.rank - step) % self.size for step in range(self.size)]

    def stretches(self, rank: int) -> tuple[int, int]:
        return rank, 2 * self.size - 1 - rank

    def shift(self, tensors: Sequence[Array]) -> Callable[[], Sequence[Array]]:
        """Starts to send to the next rank. The result waits for what the one before has sent."""
        if self.size == 1:
            return lambda: tensors
        sent = [x.contiguous() for x in tensors]
        received = [torch.empty_like(x) for x in sent]
        transfers = [
            dist.P2POp(action, x, group=self.group, group_peer=(self.rank + way) % self.size)
            for action, way, buffers in ((dist.isend, 1, sent), (dist.irecv, -1, received))
            for x in buffers
        ]
        requests = dist.batch_isend_irecv(transfers)

        def finish() -> Sequence[Array]:
            for request in requests:
                request.wait()
            transfers.clear()
            return received

        return finish

    def circulate(self, *tensors: Array) -> Iterator[Sequence[Array]]:
        """Each source's tensors in turn. The next ones travel while the caller works."""
        held: Sequence[Array] = tensors
        for _ in range(self.size - 1):
            finish = self.shift(held)
            try:
                yield held
            finally:
                held = finish()
        yield held


class _Mask(NamedTuple):
    causal: bool
    left: int | None
    right: int | None
    function: Callable[..., Any] | None
    aux: tuple[Any, ...]


class _Block(NamedTuple):
    """One launch: some of this rank's queries against some of the keys that it has now."""

    rows: slice
    keys: slice
    options: dict[str, Any]
    # Each row has one such block, which takes the sinks.
    is_diagonal: bool


def _blocks(ring: _Ring, source: int, stretch: int, mask: _Mask) -> Iterator[_Block]:
    early, late, both = slice(0, stretch), slice(stretch, 2 * stretch), slice(0, 2 * stretch)
    if mask.left is None and mask.right is None and mask.function is None:
        if source == ring.rank or not mask.causal:
            yield _Block(both, both, dict(causal=mask.causal), source == ring.rank)
        else:
            yield _Block(*((both, early) if source < ring.rank else (late, both)), {}, False)
        return

    def is_visible(b: Any, h: Any, i: Any, j: Any, row: Any, key: Any, *aux: Any) -> Any:
        assert mask.function is not None
        return mask.function(b, h, i + row, j + key, *aux)

    whole = 2 * ring.size * stretch
    left = whole if mask.left is None else mask.left
    right = 0 if mask.causal else whole if mask.right is None else mask.right
    for rows, row_stretch in zip((early, late), ring.stretches(ring.rank), strict=True):
        for keys, key_stretch in zip((early, late), ring.stretches(source), strict=True):
            # Row i of the one stretch sees key j of the other if low <= j - i <= high.
            distance = (row_stretch - key_stretch) * stretch
            low, high = distance - left, distance + right
            # A window must hold its diagonal, so the block is cut to a corner where it does.
            first_row, first_key = max(-high, 0), max(low, 0)
            if (length := stretch - first_row - first_key) <= 0:
                continue
            offset = first_key - first_row
            options: dict[str, Any] = dict(window=(offset - low, high - offset))
            if mask.function is not None:
                starts = row_stretch * stretch + first_row, key_stretch * stretch + first_key
                options |= dict(mask_mod=is_visible, aux=(*starts, *mask.aux))
            row, key = rows.start + first_row, keys.start + first_key
            yield _Block(slice(row, row + length), slice(key, key + length), options, not distance)


class _RingAttention(torch.autograd.Function):  # type: ignore[misc]
    """Saves only this rank's tensors: the backward pass sends the keys round again."""

    @staticmethod
    def forward(
        ctx: Any, q: Array, k: Array, v: Array, sinks: Array | None, ring: _Ring,
        steps: list[list[_Block]], common: dict[str, Any],
    ) -> Array:  # fmt: skip
        out_shape, lse_shape = _problem.result_shapes({"q": q, "v": v})
        out = q.new_zeros(out_shape, dtype=torch.float32)
        lse = q.new_full(lse_shape, -torch.inf, dtype=torch.float32)
        for blocks, (keys, values) in zip(steps, ring.circulate(k, v), strict=True):
            for rows, columns, options, is_diagonal in blocks:
                partial, partial_lse = _attention.attention(
                    q[:, rows], keys[:, columns], values[:, columns], **common, **options,
                    sinks=sinks if is_diagonal else None, return_lse=True,
                )  # fmt: skip
                out[:, rows], lse[..., rows] = merge(
                    (out[:, rows], partial.float()), (lse[..., rows], partial_lse)
                )
        out = out.to(torch.bfloat16 if q.element_size() == 1 else q.dtype)
        ctx.save_for_backward(q, k, v, sinks, out, lse)
        ctx.plan = ring, steps, common
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
    def backward(ctx: Any, grad_out: Array) -> tuple[Any, ...]:
        q, k, v, sinks, out, lse = ctx.saved_tensors
        ring, steps, common = ctx.plan
        grad_q, *zeros = (x.new_zeros(x.shape, dtype=torch.float32) for x in (q, k, v))
        grad_sinks = None if sinks is None else torch.zeros_like(sinks)
        # The sums for the keys and values follow them a step behind, and end at their owner.
        receive: Callable[[], Sequence[Array]] = zeros.copy
        for blocks, (keys, values) in zip(steps, ring.circulate(k, v), strict=True):
            found = [
                attention_backward(
                    q[:, rows], keys[:, columns], values[:, columns], out[:, rows], lse[..., rows],
                    grad_out[:, rows], **common, **options, sinks=sinks if is_diagonal else None,
                )
                for rows, columns, options, is_diagonal in blocks
            ]  # fmt: skip
            grad_k, grad_v = receive()
            for block, gradients in zip(blocks, found, strict=True):
                grad_q[:, block.rows] += gradients.q
                grad_k[:, block.keys] += gradients.k
                grad_v[:, block.keys] += gradients.v
                if gradients.sinks is not None:
                    grad_sinks += gradients.sinks
            receive = ring.shift((grad_k, grad_v))
        return *(x.to(q.dtype) for x in (grad_q, *receive())), grad_sinks, None, None, None
