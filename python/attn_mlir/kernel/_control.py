"""Run-time loops and branches, and the variables that they carry.

Python runs a body only to record its ops. Whatever is assigned to a `Variable` meanwhile becomes
a result of the loop or branch, so authors never list what a loop carries.
"""

import contextlib
import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, overload

from ._expr import Expr, Number, as_expr, as_index, convert, dtype_of, is_natural
from ._rebinding import Locals
from ._trace import Trace, V, builder, handle
from ._types import i1
from ._writer import Block, Value


class Variable(Generic[V]):
    """Holds a `value` that run-time loops and branches may change."""

    __slots__ = ("_block", "_value")

    def __init__(self, value: V) -> None:
        trace = builder()
        trace.check_visible(value)
        self._value, self._block = value, trace.blocks[-1]
        trace.variables.append(self)

    @property
    def value(self) -> V:
        return self._value

    @value.setter
    def value(self, new: "V | float") -> None:
        old: Value = self._value
        given: Any = new
        if self._block not in builder().blocks:
            raise ValueError("this ak.var was declared in a block that has ended")
        if isinstance(old, Expr) and not isinstance(new, Value):
            if dtype_of(new).is_float and not old.dtype.is_float:
                raise TypeError(f"this ak.var holds {old.type}, and cannot take {new}")
            given = convert(new, old.dtype, old.shape, old.layout)
        builder().check_visible(given)
        if given.type != old.type:
            raise TypeError(f"this ak.var holds {old.type}, and cannot take {given.type}")
        self._value = given

    def _rebind(self, value: Value) -> None:
        """Takes a value of the same type, of which nothing more is known."""
        facts: dict[str, Any] = dict(name=value.name, block=value.block)
        if isinstance(self._value, Expr):
            facts |= dict(linear=None, natural=False)
        self._value = dataclasses.replace(self._value, **facts)


@overload
def var(value: float) -> Variable[Expr]: ...
@overload
def var(value: V) -> Variable[V]: ...
def var(value: Any) -> Variable[Any]:
    """A variable that starts as a number, a tile, a slot or a future, and keeps that type."""
    return Variable(value if isinstance(value, Value) else as_expr(value))


Snapshot = dict[Variable[Any], Value]


def _snapshot(trace: Trace) -> Snapshot:
    trace.variables = [variable for variable in trace.variables if variable._block in trace.blocks]
    return {variable: variable.value for variable in trace.variables}


def _restore(before: Snapshot) -> Snapshot:
    """Gives the variables their old values, and returns the new ones of those that had changed."""
    changed = {variable: variable.value for variable in before}
    for variable, value in before.items():
        variable._value = value
    return {variable: new for variable, new in changed.items() if new is not before[variable]}


@contextlib.contextmanager
def whole_loops(trace: Trace) -> Iterator[None]:
    """Refuses code that starts a run-time loop, and does not run its body to the end."""
    depth = len(trace.open_loops)
    yield
    _check_loops(trace, depth)


def _check_loops(trace: Trace, depth: int) -> None:
    if len(trace.open_loops) > depth:
        line = re.sub(r'^(?:callsite\()?"(.*?)":(\d+).*', r"\1:\2", trace.open_loops[depth])
        raise ValueError(f"{line}: a run-time loop cannot be left by break or return")


def loop(
    finish: Callable[[list[Value]], object],
    create: Callable[[Block, list[Value]], Sequence[Value]],
    *,
    natural: bool,
) -> Iterator[Expr]:
    """Yields a loop's counter. `finish` writes its terminator, and `create` the loop itself.

    The body is recorded twice. If the two differ, it has changed something in Python that the
    next iteration reads, and which the loop would not carry.
    """
    trace = builder()
    before, first_number, depth = _snapshot(trace), trace.next_number, len(trace.open_loops)
    texts, python_locals = [], Locals()
    for _ in range(2):
        trace.next_number, body = first_number, Block()
        counter, *arguments = trace.values(["index", *(x.type for x in before.values())], body)
        for variable, argument in zip(before, arguments, strict=True):
            variable._rebind(argument)
        entry = {variable: variable.value for variable in before}
        # No `with`: after a break, these must stay open until `whole_loops` sees them.
        trace.open_loops.append(trace.location())
        trace.blocks.append(body)
        yield handle(Expr, counter, natural=natural)
        _check_loops(trace, depth + 1)
        carried = _restore(entry)
        finish(list(carried.values()))
        trace.blocks.pop()
        trace.open_loops.pop()
        texts.append(body.ops)
    if texts[0] != texts[1]:
        raise ValueError(
            "this loop's body changes a Python value that its next iteration reads; keep that "
            "value in an ak.var, or unroll the loop with Python's own range"
        )
    python_locals.check()
    _restore(before)
    unchanged = {entry[x].name: before[x].name for x in before if x not in carried}
    body.ops = [
        re.sub(r"%\d+", lambda name: unchanged.get(name[0], name[0]), op) for op in body.ops
    ]
    body.arguments = (counter, *(entry[variable] for variable in carried))
    results = create(body, [before[variable] for variable in carried])
    for variable, result in zip(carried, results, strict=True):
        variable._rebind(result)


def _bounds(
    start: "Expr | int", stop: "Expr | int | None", step: "Expr | int"
) -> tuple[Expr, Expr, Expr]:
    if not isinstance(step, Expr) and step <= 0:
        raise ValueError(f"a run-time loop needs a positive step, not {step}")
    if stop is None:
        start, stop = 0, start
    return as_index(start), as_index(stop), as_index(step)


def range_(
    start: "Expr | int", stop: "Expr | int | None" = None, step: "Expr | int" = 1
) -> Iterator[Expr]:
    """A run-time loop, with the arguments of Python's `range`. That one unrolls instead."""
    b, bounds = builder(), _bounds(start, stop, step)
    return loop(
        lambda values: b.op("scf.yield", [values]),
        lambda body, inits: b.op("scf.for", [bounds, inits], _types(inits), regions=[body]),
        natural=is_natural(bounds[0]),
    )


def tile_loop(count: "Expr | int", *, dynamic: Value | None = None) -> Iterator[Expr]:
    """The loop of a persistent kernel: shares `count` tiles among the clusters of a 1-D grid.

    Clusters take them in turn. With `dynamic`, that role asks for a tile whenever it needs one.
    """
    b = builder()
    bounds: tuple[Value, Value, Value]
    if dynamic is None:
        bounds = b.cluster_id("x"), as_index(count), b.cluster_count("x")
    else:
        bounds = _bounds(0, count, 1)
    return loop(
        lambda values: b.continue_(values=values),
        lambda body, inits: b.tile_loop(
            *bounds, body, init_args=inits, scheduler=dynamic, result_types=_types(inits)
        ),
        natural=True,
    )


def _types(values: Sequence[Value]) -> list[str]:
    return [value.type for value in values]


@dataclasses.dataclass
class Branch:
    """An `scf.if`, kept so that `otherwise` can write it again with a second arm."""

    condition: Expr
    before: Snapshot
    arms: list[tuple[Block, Snapshot]] = dataclasses.field(default_factory=list)
    text: str = ""
    after: Snapshot = dataclasses.field(default_factory=dict)

    @contextlib.contextmanager
    def arm(self, trace: Trace) -> Iterator[None]:
        python_locals = Locals()
        with trace.block() as body, whole_loops(trace):
            yield
        python_locals.check()
        self.arms.append((body, _restore(self.before)))
        changed = [x for x in self.before if any(x in changes for _, changes in self.arms)]
        regions: list[Block | None] = []
        for body, changes in [*self.arms, (Block(), {})][:2]:
            with trace.inside(body):
                trace.op("scf.yield", [changes.get(x, self.before[x]) for x in changed])
            regions.append(Block((), list(body.ops)))
            body.ops.pop()
        if len(self.arms) == 1 and not changed:
            regions[1] = None
        types = [variable.value.type for variable in changed]
        results = trace.op("scf.if", [self.condition], types, regions=regions)
        for variable, result in zip(changed, results, strict=True):
            variable._rebind(result)
        self.text, self.after, trace.last_branch = trace.blocks[-1].ops[-1], _snapshot(trace), self

    def is_open_to_otherwise(self, trace: Trace) -> bool:
        """Whether it has one arm, and nothing has happened since."""
        ops = trace.blocks[-1].ops
        is_last = len(self.arms) == 1 and bool(ops) and ops[-1] is self.text
        return is_last and all(self.after.get(x) is new for x, new in _snapshot(trace).items())


def when(condition: Number) -> contextlib.AbstractContextManager[None]:
    """A run-time `if`, on a scalar."""
    trace = builder()
    return Branch(convert(condition, i1), _snapshot(trace)).arm(trace)


def otherwise() -> contextlib.AbstractContextManager[None]:
    """The `else` of the `when` just before it."""
    trace = builder()
    if (branch := trace.last_branch) is None or not branch.is_open_to_otherwise(trace):
        raise ValueError("ak.otherwise must come right after the block of an ak.when")
    trace.blocks[-1].ops.pop()
    _restore(branch.before)
    return branch.arm(trace)


@contextlib.contextmanager
def on(role: Value) -> Iterator[None]:
    """Code that one role runs and the others skip."""
    trace = builder()
    before = _snapshot(trace)
    with trace.block() as body, whole_loops(trace):
        yield
    if _restore(before):
        raise ValueError("a role's block cannot set an ak.var that was declared outside it")
    trace.on(role, body)
