"""Shipped kernels to mutate, each with inputs that give it several tiles and trip counts."""

from collections.abc import Callable
from typing import NamedTuple

import attn_mlir
from conformance.inputs import normal

from . import compiler


class Subject(NamedTuple):
    text: Callable[[], str]
    # Runs a compiled mutant in the emulator.
    run: Callable[[attn_mlir.Kernel], None]
    # Matches the names of the kernels that `run` launches.
    kernel: str = ""


def example(name, run):
    return Subject(lambda: compiler.expand((compiler.EXAMPLES / f"{name}.mlir").read_text()), run)


def multiply(kernel):
    for rows, depth in ((128, 64), (640, 512)):
        kernel(normal(rows, depth), normal(128, depth), normal(rows, 128))


def attend(kernel):
    for keys in (1, 600):
        kernel(normal(128, 64), normal(keys, 64), normal(keys, 64), normal(128, 64), 0.125)


def schedule(target, kernel, *calls):
    """`calls` make arguments of one kind, which one compiled module serves."""

    def run(compiled):
        with compiler.attention_using(compiled):
            for call in calls:
                attn_mlir.attention(**call(), target=target)

    return Subject(lambda: compiler.expand_attention(calls[0](), target), run, kernel)


SUBJECTS = {
    "gemm_sm90": example("gemm_sm90", multiply),
    "gemm_sm100": example("gemm_sm100", multiply),
    "gemm_pair_sm100": example("gemm_pair_sm100", multiply),
    "attention_sm100": example("attention_sm100", attend),
}
