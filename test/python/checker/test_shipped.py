"""Every shipped example and schedule is proved, from its ops alone."""

import itertools
import re

import pytest

from conformance import cases, inputs

from . import compiler

# Between them, they reach each schedule and each way of loading keys.
QUICK = ["core/d64-f16", "wide/d256", "wide/d512", "wide/decode-mla-h16", "variants/fp8-cache"]
# The parameters that change a protocol, with a head size whose schedule has them.
TUNINGS = [
    ("sm_90a", 128, "cluster=2"),
    ("sm_90a", 128, "consumers=1"),
    ("sm_90a", 64, "consumers=3 keys=64"),
    ("sm_90a", 128, "consumers=2 ping_pong=0"),
    ("sm_90a", 128, "key_stages=5 value_stages=3 keys=32"),
    ("sm_90a", 128, "key_stages=1 value_stages=1"),
    ("sm_90a", 128, "query_stages=2 keys=64"),
    ("sm_90a", 128, "query_registers=128"),
    ("sm_90a", 128, "staged_output=0"),
    ("sm_90a", 512, "cluster=1"),
    ("sm_90a", 512, "cluster=2"),
    ("sm_90a", 512, "late_commit=0"),
    ("sm_90a", 512, "late_commit=1"),
    ("sm_90a", 512, "query_registers=128"),
    ("sm_90a", 512, "value_stages=1"),
    ("sm_90a", 512, "value_keys=64 key_stages=1 value_stages=1"),
    ("sm_100a", 128, "key_stages=1"),
    ("sm_100a", 128, "key_stages=2"),
    ("sm_100a", 128, "staged_output=0"),
    ("sm_100a", 256, "cluster=1"),
    ("sm_100a", 256, "cluster=2"),
    ("sm_100a", 512, "key_stages=1"),
    ("sm_100a", 512, "key_stages=2"),
    ("sm_103a", 128, ""),
]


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
EXAMPLES = [p for p in sorted(compiler.EXAMPLES.glob("*.mlir")) if "linalg." not in p.read_text()]


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda p: p.stem)
def test_example(path):
    assert_proved(compiler.expand(path.read_text()))


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=() if name in QUICK else pytest.mark.full) for name in cases.CASES],
)
def test_conformance_case(name, where):
    assert_proved(compiler.expand_attention(cases.build(name), where))


@pytest.mark.full
@pytest.mark.parametrize(("target", "d", "tuning"), TUNINGS)
def test_tuning(target, d, tuning):
    both_phases = " ".join(f"{pair} decode_{pair}" for pair in tuning.split())
    assert_proved(compiler.expand_attention(inputs.dense(8, 8, d=d), target, both_phases))
