"""The checker's verdicts on mutated kernels, against what the emulator sees them do.

`pytest --full -s test/python/checker/test_mutants.py` prints the scores.
"""

import random
from collections import Counter

import pytest

import attn_mlir

from . import compiler, mutations
from .subjects import SUBJECTS

QUICK = ["attention_sm100"]


def find_fault(subject, text):
    try:
        subject.run(compiler.compile_unchecked(text))
    except attn_mlir.KernelFault as fault:
        return str(fault)
    return None


def score(subject, count):
    """Counts pairs of whether the emulator faults and the verdict, for `count` valid mutants."""
    text = subject.text()
    assert compiler.check(text)[0] == "proved"
    assert find_fault(subject, text) is None
    mutants = list(mutations.mutants(text))
    random.Random(0).shuffle(mutants)
    scores = Counter()
    for mutant in mutants:
        if scores.total() == count:
            break
        verdict, diagnostics = compiler.check(mutant.text)
        if verdict == "invalid":
            continue
        fault = find_fault(subject, mutant.text)
        assert not (fault and verdict == "proved"), f"{mutant.description}\n{fault}"
        if verdict != ("refuted" if fault else "proved"):
            reason = next(line for line in diagnostics.splitlines() if verdict in line)
            print(f"{mutant.description}\n  {reason}\n  emulator: {fault or 'clean'}")
        scores["faults" if fault else "clean", verdict] += 1
    return scores


@pytest.mark.parametrize(
    ("name", "count"),
    [
        *((name, 10) for name in QUICK),
        *(pytest.param(name, 40, marks=pytest.mark.full) for name in SUBJECTS),
    ],
)
def test_no_faulty_mutant_is_proved(name, count, monkeypatch):
    monkeypatch.setenv("ATTN_EMULATOR_SMS", "1")
    scores = score(SUBJECTS[name], count)
    print(name, dict(sorted(scores.items())))
    faulty = scores["faults", "refuted"] + scores["faults", "undecided"]
    assert scores["faults", "refuted"] >= 0.9 * faulty > 0
