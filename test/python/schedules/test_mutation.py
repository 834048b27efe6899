"""Deleting any needed wait, arrive or fence from a kernel is reported. `-s` shows the scores."""

import itertools
from collections import Counter

import pytest

from . import mutation, shipped
from .survivors import Explainer

QUICK = ("decode", "sm_90a")


@pytest.mark.parametrize(
    ("name", "target"),
    [
        pytest.param(*subject, marks=() if subject == QUICK else pytest.mark.full)
        for subject in itertools.product(shipped.PROBLEMS, shipped.TARGETS)
    ],
)
def test_every_survivor_is_needless(name, target):
    args = shipped.build(name)
    run = shipped.Run(args, target)
    explainer = Explainer(run, f"{name} {target}")
    outcomes, unexplained = Counter(), []
    for mutant in mutation.mutants(run):
        caught = mutation.is_caught(mutant, args, target)
        outcome = "Caught" if caught else explainer.reason(mutant.line)
        outcomes[outcome] += 1
        if outcome is None:
            unexplained.append(f"line {mutant.line}: {mutant.opcode}")
    print(f"\n{name} for {target}: {outcomes.total()} mutants")
    for outcome, count in outcomes.most_common():
        print(f"{count:5} {outcome}")
    assert not unexplained
    assert outcomes["Caught"] > outcomes.total() / 2
