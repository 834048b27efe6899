"""Deleting any needed wait, arrive or fence from a kernel is reported. `-s` shows the scores."""

import itertools
from collections import Counter

import pytest

from . import mutation, shipped
from .survivors import Explainer

QUICK = ("decode", "sm_90a")

# The mutants that are caught, and those that survive. A rule is broad enough to excuse a new
# survivor unnoticed, so a change in either count must be looked at.
COUNTS = {
    "prefill": {"sm_100a": (125, 88), "sm_90a": (54, 17)},
    "unfolded": {"sm_100a": (93, 49), "sm_90a": (41, 16)},
    "wide": {"sm_100a": (152, 108), "sm_90a": (109, 40)},
    "decode": {"sm_100a": (61, 49), "sm_90a": (31, 14)},
    "mla": {"sm_100a": (45, 41), "sm_90a": (62, 28)},
    "fp8_cache": {"sm_100a": (86, 54), "sm_90a": (47, 16)},
}


@pytest.mark.parametrize(
    ("name", "target"),
    [
        pytest.param(*subject, marks=() if subject == QUICK else pytest.mark.full)
        for subject in itertools.product(shipped.PROBLEMS, shipped.TARGETS)
    ],
)
def test_every_survivor_is_needless(name, target, monkeypatch):
    if (name, target) == ("mla", "sm_100a"):
        monkeypatch.setenv("ATTN_SCHEDULE", "decode_cluster=1")  # A pair has the kernel of "wide".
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
    assert (outcomes["Caught"], outcomes.total() - outcomes["Caught"]) == COUNTS[name][target]
