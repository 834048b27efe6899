"""Says why a mutant survives, from the trace of the unchanged kernel and not from the checks.

What a warp does becomes a string, with a letter for each instruction that bears on ordering. An
instruction is needless if each of its executions stands in one of the contexts of `RULES`.
"""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

LETTERS = {
    "L": r"tcgen05\.ld",
    "S": r"tcgen05\.st",
    "M": r"tcgen05\.mma",
    "l": r"tcgen05\.wait::ld",
    "s": r"tcgen05\.wait::st",
    "B": "before_thread_sync",
    "A": "after_thread_sync",
    "G": r"wgmma\.mma_async",
    "F": r"wgmma\.fence",
    "c": r"\.commit_group",
    "W": r"wgmma\.wait_group",
    "D": r"cp\.async\.bulk\.tensor\S*\.shared::\w+\.global",
    "T": r"cp\.async\.bulk\.tensor\S*\.global\.shared",
    "r": r"bulk\.wait_group\.read",
    "t": r"bulk\.wait_group\s",
    "o": r"(ld|st)(\.volatile)?\.shared|(ld|st)matrix",
    "y": r"bar\.warp\.sync",
    "b": r"\bbar(rier)?\.(?!warp)",
    "w": r"mbarrier\.try_wait",
    "a": r"mbarrier\.arrive",
    "p": r"griddepcontrol\.wait",
    "i": r"fence\.mbarrier_init",
}


class Rule(NamedTuple):
    letters: str
    reason: str
    #: Patterns for what precedes the instruction, read backwards; for what follows it; for the
    #: barrier that it belongs to; and for the problem and target.
    before: str = ""
    after: str = ""
    barrier: str = ""
    subject: str = ""


NO_TENSOR = "A tcgen05 fence at a barrier that hands over no tensor memory"
COVERED = "Another fence or wait of the warp does its work"
NO_ACCESS = "A warp barrier before an arrival, with no shared access to publish"
IMPLIED = "Part of a hand-over that other barriers imply"
PACES = "A wait that orders two products only for speed"
FRESH = "A wgmma.fence before a product that starts from zero, in fresh PTX registers"
ENDS = "At the start or end of a CTA, for a hazard that this kernel does not have"

RULES = [
    Rule("B", NO_TENSOR, before=r"[^LS]*(B|$)"),
    Rule("A", NO_TENSOR, after=r"[^LSM]*$"),
    Rule("AB", NO_TENSOR, barrier=r"bar$|(q|kv?|out|normalisers)_"),
    Rule("A", COVERED, after=r"[^LSM]*A"),
    # A warp's own store is ordered after its load.
    Rule("l", COVERED, after=r"[^ab]*[lS]"),
    # The slots of the output hand over no tensor memory, and the next run's wait follows them.
    Rule("l", COVERED, after=r"[^a]*a[^a]*a[^a]*l", barrier="out_ring_"),
    # The next step's scores go to the other stage, so its wait comes in time.
    Rule("l", COVERED, before="LAw", after="oo", subject="mla sm_100a"),
    Rule("s", COVERED, before=r"[^S]*(s|$)"),
    Rule("s", COVERED, after=r"[^ab]*s"),
    Rule("c", COVERED, after=r"[^Wrt]*c"),
    Rule("F", COVERED, before="[cWw]*G+w*F"),
    # The chunks of K add to one accumulator.
    Rule("F", COVERED, before="w+ayWcG", subject="wide sm_90a"),
    Rule("F", FRESH, after="w*G+[cWw]*F"),
    # The read after the first barrier is of the tensor memory's address, which nobody overwrites.
    Rule("y", NO_ACCESS, before=r"[^o]*([yb]|oAb|$)"),
    Rule("y", NO_ACCESS, before="WcG", barrier="[kv]_ring_empty"),
    # It publishes nothing that the named barrier after it does not.
    Rule("y", NO_ACCESS, after="aBb", barrier="o_ring_empty"),
    # A tile's second step waits for a P V that waited for the last epilogue.
    Rule("wy", IMPLIED, barrier="normalisers_ring_empty"),
    Rule("wA", PACES, barrier="s_started_full"),
    # The slot for the next K, or the next output's, is freed after Q's.
    Rule("w", IMPLIED, barrier="q_ring_empty"),
    # The MMA warp has waited for the weights that were made from the scores that it overwrites.
    Rule("wlBy", IMPLIED, barrier="s_ring_empty"),
    # A tile's first weights follow the wait for the last tile's output.
    Rule("w", IMPLIED, before=r"[^a]*a[^a]*(lL[^a]*w[^a]*w|$)", barrier="p_ring_empty"),
    Rule("w", IMPLIED, before=r"SSlL+Aw+(ayB|Abb)(?!s)", barrier="p_ring", subject="unfolded"),
    # The output has a slot for each of its runs, in Q's memory. The next tile's Q is loaded after
    # the last store, and nothing of that tile starts before it.
    Rule("w", IMPLIED, barrier="out_ring_empty", subject="(wide|mla) sm_100a"),
    Rule("cr", IMPLIED, after=r"[^D]*r", barrier="out_ring_empty", subject="(wide|mla) sm_100a"),
    Rule("b", IMPLIED, before="BoAb", after="AL", subject="wide sm_100a"),
    # These scores were started after the last output's product, and have had their fence.
    Rule("wA", IMPLIED, barrier="p_ring_empty", subject="mla sm_100a"),
    # The same product frees every chunk of a stage.
    Rule("w", IMPLIED, before="w*ayD+w", barrier="k_ring_empty", subject="mla sm_100a"),
    # The weights that the output's warps wait for were made from these keys.
    Rule("w", IMPLIED, after=r"[^G]*ooF", barrier="k_ring_full", subject="mla sm_90a"),
    Rule("t", ENDS, before=r"[^T]*(r|$)", after=r"[^DTow]*$"),
    Rule("w", ENDS, after=r"[^LSMGDToa]*$"),
    Rule("p", COVERED, before="[^p]*p"),
    # The combine's last wait holds back only a later launch.
    Rule("p", ENDS, after="$", subject="decode|mla|fp8_cache"),
    Rule("i", ENDS),
]


class Explainer:
    def __init__(self, run, subject):
        self.run, self.subject = run, subject
        letters = np.zeros(len(run.events), "S1")
        for letter, pattern in LETTERS.items():
            letters[run.matches(pattern)] = letter
        self.events, self.letters = run.events[letters != b""], letters[letters != b""]
        self.kernels = np.searchsorted([first for first, _ in run.launches], self.events["line"])

    def contexts(self, line):
        """For each execution of `line`: its letter, the text around it, and its barrier."""
        here = self.events["line"] == line
        for cta, warp in set(self.events[here][["cta", "warp"]].tolist()):
            own = (self.events["cta"] == cta) & (self.events["warp"] == warp)
            own &= self.kernels == self.kernels[here][0]
            events, text = self.events[own], self.letters[own].tobytes().decode()
            for at in np.flatnonzero(here[own]):
                # A fence after belongs to the wait before it, and all else to the next signal.
                if text[at] == "A":
                    near = max(map(text[:at].rfind, "wb"))
                else:
                    near = at + len(re.match("[^wab]*", text[at:])[0])
                barrier = self.run.barrier_of(events[near]) if 0 <= near < len(text) else ""
                yield text[at], text[:at][::-1], text[at + 1 :], barrier

    def reason(self, line):
        """The commonest reason among the executions of `line`, or None if one has none."""
        reasons = Counter(explain(*context, self.subject) for context in self.contexts(line))
        return None if not reasons or None in reasons else reasons.most_common(1)[0][0]


def explain(letter, *context):
    for rule in RULES:
        if letter in rule.letters and all(map(re.match, rule[2:], context)):
            return rule.reason
    return None
