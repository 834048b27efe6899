"""Deletes one wait, arrive or fence at a time from a kernel, and sees if the emulator tells."""

import re
from typing import NamedTuple

import attn_mlir
from conformance import judge

SYNCHRONISATION = re.compile(
    r"""\b(mbarrier\.(try_wait|test_wait|arrive|expect_tx) | bar\. | barrier\. | fence\. | membar\.
    | tcgen05\.(commit|wait|fence) | wgmma\.(fence|commit_group|wait_group)
    | cp\.async\.(bulk\.)?(commit_group|wait_group|wait_all|mbarrier) | griddepcontrol\.wait
    )[^;]*;""",
    re.VERBOSE,
)


class Mutant(NamedTuple):
    line: int
    opcode: str
    ptx: str


def mutants(trace):
    """One for each synchronising instruction that the traced run executed."""
    for line in trace.executed_lines(SYNCHRONISATION):
        text = trace.lines[line]
        found = SYNCHRONISATION.search(text)
        opcode, *operands = re.split(r"[\s,;]+", found[0])
        # Both keep the instruction's guard and the numbers of all lines.
        passes = f"setp.eq.u32 {operands[0]}, 0, 0;"
        nothing = "mov.u32 %deleted, 0;"
        replacement = passes if re.search("(try|test)_wait", opcode) else nothing
        lines = trace.lines[1:]
        lines[line - 1] = f"{{ .reg .u32 %deleted; {text.replace(found[0], replacement)} }}"
        yield Mutant(line, opcode, "\n".join(lines))


def is_caught(mutant, args, target):
    """Only a report counts; a wrong result would be luck."""
    try:
        with judge.edited_ptx(lambda _: mutant.ptx):
            attn_mlir.attention(**args, target=target)
    except attn_mlir.KernelFault:
        return True
    return False
