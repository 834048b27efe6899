"""Attention on DTensors that are sharded by batch or by head, where ranks need no other's data."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

from .. import _problem
from .._arrays import Array
from .._errors import UnsupportedError
from .._problem import Options

_BATCH, _HEADS = "batch", "heads"
_SHARDABLE = (
    "q", "k", "v", "cu_seqlens_q", "seqlens_k", "page_table", "sinks", "dropout_seed",
    *_problem.DESCALES,
)  # fmt: skip


class _Sharding:
    """How the query is split. `axes` gives the dimensions of a tensor's batch and heads."""

    def __init__(self, q: Array, axes: Mapping[str, int]) -> None:
        self.mesh = q.device_mesh
        # What each dimension of the mesh splits, if anything.
        self.kinds: list[str | None] = []
        # Of the batch and of the heads: the number of shards, and which of them this rank has.
        self.counts, self.coordinates = {_BATCH: 1, _HEADS: 1}, {_BATCH: 0, _HEADS: 0}
        names = {axis % q.ndim: kind for kind, axis in axes.items()}
        for dim, placement in enumerate(q.placements):
            kind = names.get(placement.dim % q.ndim) if type(placement) is Shard else None
            if kind is None and not (placement.is_replicate() or placement.is_partial()):
                raise UnsupportedError(
                    f"a DTensor of queries may be sharded by batch or by head, not as {placement}; "
                    "attn_mlir.distributed splits a sequence"
                )
            self.kinds.append(kind)
            if kind is not None:
                size = self.mesh.size(dim)
                self.counts[kind] *= size
                self.coordinates[kind] = self.coordinates[kind] * size + self.mesh.get_local_rank(
                    dim
                )

    def to_local(self, name: str, tensor: Array, axes: Mapping[str, int]) -> Array:
        """This rank's shard. A plain tensor is taken to be the same on every rank."""
        if not isinstance(tensor, DTensor):
            tensor = DTensor.from_local(tensor, self.mesh, [Replicate() for _ in self.kinds])
        elif tensor.device_mesh != self.mesh:
            raise ValueError(f"'{name}' is on another mesh than the queries")
        split = {
            kind: axis % tensor.ndim
            for kind, axis in axes.items()
            if -axis <= tensor.ndim and (tensor.shape[axis] != 1 or name in ("q", "query"))
        }
        for kind, axis in split.items():
            if tensor.shape[axis] % self.counts[kind]:
                raise UnsupportedError(
                    f"the {kind} of '{name}', {tensor.shape[axis]}, cannot be split evenly into "
                    f"the {self.counts[kind]} shards of a DTensor"
                )
        placements = self._placements(split)
        # What several shards read gets the sum of their gradients.
        gradient = [
            Partial() if kind is not None and kind not in split else placement
            for kind, placement in zip(self.kinds, placements, strict=True)
        ]
        return tensor.redistribute(self.mesh, placements).to_local(grad_placements=gradient)

    def from_local(self, tensor: Array, axes: Mapping[str, int]) -> Array:
        split = {kind: axis % tensor.ndim for kind, axis in axes.items()}
        return DTensor.from_local(tensor, self.mesh, self._placements(split))

    def _placements(self, split: Mapping[str, int]) -> list[Any]:
        return [Shard(split[x]) if x and x in split else Replicate() for x in self.kinds]


def _check_all_distributed(tensors: Mapping[str, Any]) -> None:
    for name, tensor in tensors.items():
        if not isinstance(tensor, DTensor):
            raise UnsupportedError(f"the queries are a DTensor, so '{name}' must be one too")


def run(
    inputs: Mapping[str, Any], options: Options, compute: Callable[..., tuple[Array, Array]]
) -> tuple[Array, Array]:
    """Like `compute(inputs, options)`, which gets this rank's shards."""
    q, given = inputs["q"], [name for name, value in inputs.items() if value is not None]
    _check_all_distributed({"k": inputs["k"], "v": inputs["v"]})

    def axes(name: str) -> dict[str, int]:
        if name not in _problem.ARRAYS:
            return {}
        dims = _problem.dimensions(_problem.ARRAYS[name], given)
        kinds = {"batch": _BATCH, "heads": _HEADS, "kv_heads": _HEADS}
        return {
            kinds[dim]: position - len(dims) for position, dim in enumerate(dims) if dim in kinds
        }

    sharding, local = _Sharding(q, axes("q")), dict(inputs)
    for name in given:
        fits = name == "cu_seqlens_k" and _BATCH not in sharding.kinds
        if not (fits or name in _SHARDABLE or name.startswith("aux")):
            raise UnsupportedError(f"attention on these DTensors takes no '{name}'")
        if isinstance(inputs[name], torch.Tensor):
            local[name] = sharding.to_local(name, inputs[name], axes(name))
    batch, head = sharding.coordinates[_BATCH], sharding.coordinates[_HEADS]
    if "dropout_seed" in given:
        # Each shard counts from 0, so with one seed they would all drop the same weights.
        local["dropout_seed"] = local["dropout_seed"] ^ (batch << 48 | head << 32)
    starts = batch * local["q"].shape[0], head * local["q"].shape[-2]
    options = options._replace(
        score=_shift(options.score, 1, starts), mask=_shift(options.mask, 0, starts)
    )
    out, lse = compute(list(local.values()), options)
    lse_axes = {_BATCH: -3, _HEADS: -2} if lse.ndim == 3 else {_HEADS: -2}
    return sharding.from_local(out, axes("q")), sharding.from_local(lse, lse_axes)


def _shift(tape: str | None, first: int, starts: Sequence[int]) -> str | None:
    """Adds `starts` to the batch and the head, which are a tape's values from `first` on."""
    if tape is None or not any(starts):
        return tape
    count = first + 4

    def renumber(operand: str) -> str:
        keyword, mark, digits = operand.partition("#")
        if not mark:
            return operand
        position = int(digits)
        moved = count + position - first if first <= position < first + 2 else position
        return f"{keyword}#{position + 2 if position >= count else moved}"

    steps = [f"+ #{first + dim} {start}" for dim, start in enumerate(starts)]
    return ";".join(steps + [" ".join(map(renumber, step.split())) for step in tape.split(";")])


def run_sdpa(tensors: Mapping[str, Any], compute: Callable[..., Array]) -> Array:
    """Like `compute` on the query, key, value and mask, of which it gets this rank's shards."""
    _check_all_distributed({name: tensors[name] for name in ("key", "value")})
    if any(tensors[name].ndim != 4 for name in ("query", "key", "value")):
        raise UnsupportedError("DTensors must be [batch, heads, length, size]")
    axes = {_BATCH: -4, _HEADS: -3}
    sharding = _Sharding(tensors["query"], axes)
    local = [
        sharding.to_local(name, x, axes)
        if type(x) in (torch.Tensor, torch.nn.Parameter, DTensor)
        else x
        for name, x in tensors.items()
    ]
    return sharding.from_local(compute(*local), axes)
