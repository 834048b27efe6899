"""Finds Python variables that a run-time loop or branch assigns, and that later code reads.

Python runs such a body whatever happens on the GPU, so the later code would always see the new
value. Assigning a name that is not read again is harmless, and common.
"""

import bisect
import dis
import functools
import numbers
from types import CodeType

from ._writer import user_frames

_STOPS = ("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_ABSOLUTE", "RETURN_", "RAISE_", "RERAISE")


class Locals:
    """What the calling function's variables hold at the start of a body."""

    def __init__(self) -> None:
        self._frame = next(user_frames())
        self._before = dict(self._frame.f_locals)

    def check(self) -> None:
        """Call this when the function has just left the body."""
        frame, now = self._frame, self._frame.f_locals
        for name, old in self._before.items():
            is_same = _is_same(old, now.get(name, old))
            if not is_same and _is_read_next(frame.f_code, frame.f_lasti, name):
                raise ValueError(
                    f"'{name}' is assigned in a run-time loop or branch, and read after it; "
                    "keep it in an ak.var"
                )


def _is_same(old: object, new: object) -> bool:
    if new is old:
        return True
    if isinstance(old, tuple | list) and isinstance(new, tuple | list):
        return len(old) == len(new) and all(map(_is_same, old, new))
    return all(isinstance(x, numbers.Number | str) for x in (old, new)) and new == old


@functools.lru_cache
def _is_read_next(code: CodeType, offset: int, name: str) -> bool:
    """Whether some path from the instruction at `offset` reads `name` before it assigns it."""
    instructions = list(dis.get_instructions(code))
    offsets = [instruction.offset for instruction in instructions]
    here = bisect.bisect_right(offsets, offset) - 1
    ends_loop = instructions[here].opname == "FOR_ITER"
    pending, seen = [offsets.index(instructions[here].argval) if ends_loop else here + 1], set()
    while pending:
        if (number := pending.pop()) in seen or number == len(instructions):
            continue
        seen.add(number)
        instruction = instructions[number]
        access = _access(instruction, name)
        if access == "LOAD":
            return True
        if access is None:
            if instruction.opcode in dis.hasjrel or instruction.opcode in dis.hasjabs:
                pending.append(offsets.index(instruction.argval))
            if not instruction.opname.startswith(_STOPS):
                pending.append(number + 1)
    return False


def _access(instruction: dis.Instruction, name: str) -> str | None:
    """LOAD, STORE or DELETE, if the instruction does that to the variable."""
    words = instruction.opname.split("_")
    if not {"FAST", "DEREF"} & set(words) or "CLEAR" in words:
        return None
    # From Python 3.13 on, an instruction such as STORE_FAST_LOAD_FAST has two variables.
    names = instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
    verbs = [word for word in words if word in ("LOAD", "STORE", "DELETE")]
    return verbs[names.index(name)] if verbs and name in names else None
