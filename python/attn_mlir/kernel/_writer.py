"""Writes ops as text, in MLIR's generic form."""

import contextlib
import functools
import inspect
import itertools
import operator
import os
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import FrameType

_PACKAGE = os.path.dirname(__file__)


@dataclass(frozen=True, eq=False)
class Value:
    """An op's result or a block's argument."""

    name: str
    type: str
    block: "Block" = field(repr=False)


@dataclass(eq=False)
class Block:
    """The body of an op: its arguments, and the text of the ops in it."""

    arguments: tuple[Value, ...] = ()
    ops: list[str] = field(default_factory=list)
    # What to call the arguments when the IR is printed.
    names: Sequence[str] = ()


# One operand, a variadic group, or an optional operand that was left out.
Operand = Value | Sequence[Value] | None


def string(text: str) -> str:
    """A string attribute. It holds no `%`, so only values' names start with one."""
    escaped = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\%' else f"\\{byte:02X}"
        for byte in text.encode()
    )
    return f'"{"".join(escaped)}"'


def integer(number: int) -> str:
    """An integer attribute."""
    return f"{operator.index(number)} : i32"


def array(type: str, numbers: Sequence[int]) -> str:
    """A dense array attribute."""
    return f"array<{type}: {', '.join(map(str, numbers))}>" if numbers else f"array<{type}>"


def case(name: str, cases: Mapping[str, int]) -> str:
    """An attribute that holds one case of an enumeration."""
    if name not in cases:
        raise ValueError(f"expected one of {', '.join(cases)}, not {name!r}")
    return f"{cases[name]} : i32"


def _region(block: Block | None, location: str) -> str:
    if block is None:
        return "{}"
    locations = [f"{string(name)}({location})" for name in block.names]
    pairs = zip(block.arguments, locations or itertools.repeat(location), strict=False)
    arguments = ", ".join(f"{x.name}: {x.type} loc({own})" for x, own in pairs)
    return f"{{\n^bb0({arguments}):\n{textwrap.indent(''.join(block.ops), '  ')}}}"


def user_frames(root: FrameType | None = None) -> Iterator[FrameType]:
    """The callers outside this package, innermost first, as far as `root` if that is given."""
    frames, frame = [], inspect.currentframe()
    while frame and frame is not root:
        file = frame.f_code.co_filename
        if os.path.dirname(file) != _PACKAGE and file != contextlib.__file__:
            frames.append(frame)
        frame = frame.f_back
    return iter(frames if frame is root else ())


def _locate(frame: FrameType) -> str:
    column = None
    if positions := getattr(frame.f_code, "co_positions", None):  # From Python 3.11 on.
        column = next(itertools.islice(positions(), frame.f_lasti // 2, None))[2]
    return f"{string(frame.f_code.co_filename)}:{frame.f_lineno}:{(column or 0) + 1}"


class Writer:
    """Appends ops to a module, or to the innermost open block. `str` gives the module."""

    def __init__(self) -> None:
        self.blocks = [Block()]
        self.next_number = 0
        # If set, an op's location also lists the calls that led to it from this frame.
        self.root: FrameType | None = None
        # The location of ops that the package writes by itself: in that frame, or after it.
        self.outermost = "unknown"

    def __str__(self) -> str:
        return "".join(self.blocks[0].ops)

    @contextlib.contextmanager
    def block(self, *argument_types: str) -> Iterator[Block]:
        """Collects the ops that are written inside it, to be passed as an op's body."""
        block = Block()
        block.arguments = self.values(argument_types, block)
        with self.inside(block):
            yield block

    @contextlib.contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        """Appends to a block that already exists."""
        depth = len(self.blocks)
        self.blocks.append(block)
        try:
            yield
        finally:
            del self.blocks[depth:]

    def location(self) -> str:
        """The line that called into this package."""
        frames = list(user_frames(self.root)) if self.root else [next(user_frames())]
        locations = [_locate(frame) for frame in frames]
        if not locations:
            return self.outermost
        return functools.reduce(
            lambda outer, inner: f"callsite({inner} at {outer})", locations[::-1]
        )

    def op(
        self,
        name: str,
        operands: Sequence[Operand] = (),
        result_types: Sequence[str] = (),
        properties: Mapping[str, str | None] | None = None,
        regions: Sequence[Block | None] = (),
        *,
        segmented: bool = False,
    ) -> tuple[Value, ...]:
        """Writes any op, and gives its results.

        `properties` are attributes as text; those that are None are left out. A `segmented` op
        records the size of each group of operands.
        """
        groups = [() if x is None else x if isinstance(x, Sequence) else [x] for x in operands]
        inputs = [value for group in groups for value in group]
        for value in inputs:
            self.check_visible(value)
        written = [f"{key} = {text}" for key, text in (properties or {}).items() if text]
        if segmented:
            written.append(f"operandSegmentSizes = {array('i32', [len(g) for g in groups])}")
        results, location = self.values(result_types, self.blocks[-1]), self.location()

        line = f"{', '.join(value.name for value in results)} = " if results else ""
        line += f"{string(name)}({', '.join(value.name for value in inputs)})"
        if written:
            line += f" <{{{', '.join(written)}}}>"
        if regions:
            line += f" ({', '.join(_region(block, location) for block in regions)})"
        line += f" : ({', '.join(value.type for value in inputs)}) -> ({', '.join(result_types)})"
        self.blocks[-1].ops.append(f"{line} loc({location})\n")
        return results

    def values(self, types: Sequence[str], block: Block) -> tuple[Value, ...]:
        """Names that no other value has."""
        first, self.next_number = self.next_number, self.next_number + len(types)
        return tuple(Value(f"%{first + i}", type, block) for i, type in enumerate(types))

    def check_visible(self, value: Value) -> None:
        if not isinstance(value, Value):
            raise TypeError(f"expected a value of the kernel, not {type(value).__name__}")
        if value.block not in self.blocks:
            raise ValueError(
                f"this {value.type} belongs to another function, or to an iteration, branch or "
                "role's block that has ended; to carry it out of an iteration or a branch, keep "
                "it in an ak.var"
            )
