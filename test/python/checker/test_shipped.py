"""Every shipped example and schedule is proved, from its ops alone."""

import itertools
import re

import numpy as np
import pytest

from conformance import cases

from . import compiler

# Between them, they reach each schedule and each way of loading keys.
QUICK = ["core/d64-f16", "wide/d256", "wide/d512", "wide/decode-mla-h16", "variants/fp8-cache"]


def strip_names(text):
    numbers = itertools.count()
    text = re.sub(r'(= attn\.[\w.]+) "[^"]*"', lambda op: f'{op[1]} "x{next(numbers)}"', text)
    assert next(numbers) > 0
    for name in re.findall(r"attn\.kernel (@\w+)", text):
        text = re.sub(rf"{name}\b", f"@x{next(numbers)}", text)
    return text


def assert_proved(text):
    verdict, diagnostics = compiler.check(strip_names(text))
    assert verdict == "proved", diagnostics


# An example in linalg has no kernel until another tool has raised it to `attn.attention`.
# fa-compile does not read the dialects of a whole program.
EXAMPLES = [
    path
    for path in sorted(compiler.EXAMPLES.glob("*.mlir"))
    if not any(dialect in path.read_text() for dialect in ("linalg.", "gpu."))
]


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda p: p.stem)
def test_example(path):
    assert_proved(compiler.expand(path.read_text()))


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=() if name in QUICK else pytest.mark.full) for name in cases.CASES],
)
def test_conformance_case(name, where):
    assert_proved(compiler.expand_attention(cases.build(name), where))


@pytest.mark.parametrize("schedule", ["", "key_stages=5 value_stages=3"])
def test_short_prefill_of_packed_queries_over_dense_keys(schedule):
    """All of its tiles have as many key blocks, and five rings move independently."""
    q, k = np.zeros((8, 2, 64), np.float16), np.zeros((2, 8, 2, 64), np.float16)
    arguments = dict(q=q, k=k, v=k.copy(), cu_seqlens_q=np.array([0, 3, 8], np.int32))
    text = compiler.expand_attention(arguments, "sm_90a", schedule)
    assert "_prefill_short" in text
    assert_proved(text)
