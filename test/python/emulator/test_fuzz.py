"""Damaged PTX is refused, faults or runs, but never crashes. --full repeats this under ASan."""

import contextlib
import random
import re

import numpy as np
import pytest

import attn_mlir
from attn_mlir import _spills

from .faults import FAULTS
from .hopper import CASES
from .protocol_bugs import BUGS
from .test_interface import alarm
from .test_semantics import SNIPPETS

TOKEN = re.compile(r"\s+|\.[\w:]+|[%\w$]+|.", re.DOTALL)
NUMBERS = [0, 1, 3, 8, 16, 31, 33, 255, 512, 4096, 2**16, 2**31, 2**32 - 1, 2**63, 2**64 - 1, -1]


def family(token):
    return "0" if token[0].isdigit() else token[0] if token[0] in ".%" else "a"


def corpus():
    """Each kernel's tokens and launch, and all tokens by family."""
    launches = [
        (each.ptx(), dict(block=each.threads, cluster=each.cluster, shared=each.shared))
        for each in (BUGS | FAULTS | SNIPPETS).values()
    ]
    for name in list(CASES)[::7]:
        case = CASES[name]()
        launches.append((case.ptx, dict(block=128, cluster=case.cluster, shared=49152)))
    kernels = [(TOKEN.findall(ptx), launch) for ptx, launch in launches]
    words = {}
    for token in sorted({token for tokens, _ in kernels for token in tokens}):
        words.setdefault(family(token), []).append(token)
    return kernels, words


def damage(rng, tokens, words):
    """Most changes keep a token's family, so that many kernels get past the parser."""
    tokens = list(tokens)
    for _ in range(rng.choice([1, 1, 2, 4])):
        wanted = rng.choice("000..%%a")
        at = rng.choice([i for i, token in enumerate(tokens) if family(token) == wanted] or [0])
        change = rng.random()
        if wanted == "0" and change < 0.8:
            with contextlib.suppress(ValueError):
                flipped = int(tokens[at], 0) ^ 1 << rng.randrange(rng.choice([6, 32, 64]))
                tokens[at] = str(rng.choice([flipped, flipped, rng.choice(NUMBERS)]))
        elif change < 0.85:
            tokens[at] = rng.choice(words[wanted])
        elif change < 0.9:
            tokens[at] += rng.choice(words[wanted])
        elif change < 0.97:
            del tokens[at : at + rng.choice([1, 1, 5, 10_000])]
        else:
            tokens[at] = rng.randbytes(4).decode("latin-1")
        tokens = tokens or [" "]
    return "".join(tokens)


@pytest.mark.parametrize(
    ("seed", "count"), [(0, 600), pytest.param(1, 8000, marks=pytest.mark.full)]
)
def test_damaged_ptx(seed, count, monkeypatch, tmp_path):
    # Asking ptxas for the spills would leave the clock little of each run's time.
    monkeypatch.setattr(_spills, "for_clock", lambda ptx: ptx)
    rng = random.Random(seed)
    kernels, words = corpus()
    source, out = np.ones((2, 1 << 18), np.uint32)
    tiles = attn_mlir.TensorMap(source.view(np.uint16).reshape(-1, 64), (128, 64), swizzle=128)
    outcomes = set()
    for index in range(count):
        tokens, launch = rng.choice(kernels)
        ptx = damage(rng, tokens, words)
        monkeypatch.setenv("ATTN_EMULATOR_PROFILE", str(tmp_path) if index % 4 == 0 else "")
        try:
            with contextlib.suppress(TimeoutError), alarm(0.1):
                arguments = [source, out, tiles]
                attn_mlir.emulate(ptx, arguments, grid=launch["cluster"], seed=index, **launch)
                outcomes.add(None)
        except (ValueError, attn_mlir.UnsupportedError, attn_mlir.KernelFault) as error:
            outcomes.add(type(error))
    assert len(outcomes) == 4
