"""Roles, a thread's position in the grid, and what single threads do."""

from collections.abc import Sequence
from typing import Literal

from ._expr import Expr, Number, as_expr
from ._storage import Buffer
from ._trace import builder, handle
from ._types import DType
from ._writer import Value

Axis = Literal["x", "y", "z"]


def role(
    name: str,
    warps: int,
    *,
    instances: int | None = None,
    registers: int | None = None,
    leader: bool = False,
) -> Value:
    """Declares a set of warps with one job. `with on(role)` gives it work."""
    return builder().role(name, warps, instances=instances, registers=registers, leader=leader)


def cluster_id(axis: Axis = "x") -> Expr:
    """The cluster's index in the grid. A kernel without clusters has one CTA in each."""
    return handle(Expr, builder().cluster_id(axis), natural=True)


def cluster_count(axis: Axis = "x") -> Expr:
    """The number of clusters along an axis of the grid."""
    return handle(Expr, builder().cluster_count(axis), natural=True)


def cta_rank() -> Expr:
    """The CTA's index in its cluster."""
    return handle(Expr, builder().cta_rank(), natural=True)


def instance() -> Expr:
    """Which copy of the role this is."""
    return handle(Expr, builder().instance(), natural=True)


def thread_id() -> Expr:
    """The thread's index in its role's instance."""
    return handle(Expr, builder().thread_id(), natural=True)


def elect() -> Expr:
    """True in one thread of the role's instance."""
    return handle(Expr, builder().elect())


def print_(label: str, *values: Number) -> None:
    """Prints at run time: a line from each thread, or for each element if there are tiles."""
    builder().print(label, values=[as_expr(value) for value in values])


def inline_ptx(
    text: str,
    *inputs: Value | float,
    reads: Sequence[Buffer] = (),
    writes: Sequence[Buffer] = (),
    result: DType | None = None,
) -> Expr | None:
    """Runs PTX, in which `$0`, `$1` and so on are the result, the inputs and then the tiles."""
    values = [x if isinstance(x, Value) else as_expr(x) for x in inputs]
    type = result.name if result else None
    value = builder().inline_ptx(text, inputs=values, reads=reads, writes=writes, result_type=type)
    return None if value is None else handle(Expr, value)
