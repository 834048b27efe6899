"""Small problems that reach each feature of the gradients."""

import sys

import numpy as np

from .inputs import dense, listed, normal, padded, ragged


def table(*shape):
    return normal(*shape, dtype=np.float32)


def smooth(s, b, h, i, j, x):
    """Each rule of the derivative. NumPy's functions take traced values, but not tensors."""
    xp = sys.modules["torch"] if type(s).__name__ == "Tensor" else np
    t = x[h] + 0 * s
    waves = xp.sin(s) * xp.cos(t) + xp.tanh(s - t) / (2 + abs(s))
    roots = xp.where(s > 0.5, xp.sqrt(abs(s) + 1), xp.log(1 + s * s)) + (1 + t * t) ** 1.5
    return xp.maximum(waves, -xp.exp(t / 4)) + roots + xp.minimum(s, t)


def small(**options):
    return dense(40, 70, hq=4, hkv=2, d=64, batch=2, dtype=np.float16, **options)


CASES = {
    "window-cap-sinks": lambda: small(window=(20, 3), softcap=2.0, sinks=table(4)),
    "ragged": lambda: ragged([0, 30, 70, 5], [13, 80, 20, 0], hq=2, hkv=1, d=64, causal=True),
    "nan-past-length": lambda: padded(20, [70, 3], 80, d=64),
    "dropout": lambda: small(causal=True, dropout_p=0.3, dropout_seed=-5),
    "every-rule": lambda: small(aux=(table(4),), score_mod=smooth, softcap=3.0),
    "shared-table": lambda: small(
        causal=True,
        aux=(table(110), table(2, 4, 40, 70)),
        score_mod=lambda s, b, h, i, j, t, u: s * t[j] + t[j - i + 40] + u[b, h, i, j],
    ),
    "ragged-table": lambda: ragged(
        [30, 5], [13, 80], d=64, aux=(table(80),), score_mod=lambda s, b, h, i, j, t: s + t[j]
    ),
    "wide-table": lambda: dense(
        8, 20, hq=1, d=320, aux=(table(20),), score_mod=lambda s, b, h, i, j, t: s + t[j]
    ),
    "listed-table-dropout": lambda: (
        listed(
            dense(
                5, 30, hq=4, hkv=2, d=64, batch=2, dtype=np.float16, dropout_p=0.3, dropout_seed=1
            ),
            40,
            lists=2,
        )
        | dict(aux=(table(4, 30),), score_mod=lambda s, b, h, i, j, t: s * t[h, j])
    ),
    "listed-ragged": lambda: listed(ragged([3, 0, 4], [20, 7, 9], hq=2, hkv=1, causal=True), 12),
}


def add_position(s, b, h, i, j, slopes):
    return s + slopes[h] * (j + 2000)


def far_alibi(args, **options):
    slopes = np.exp2(-1 - np.arange(args["q"].shape[-2], dtype=np.float32))
    return args | options | dict(aux=(slopes,), score_mod=add_position)


#: The slopes' gradient takes any excess in a row's dS times a large position. A gradient of the
#: log-sum-exp would be as large, and hide it.
FAR_ALIBI = {
    "gqa": lambda: far_alibi(dense(70, 150, hq=6, hkv=1, d=64, causal=True)),
    "dropout": lambda: far_alibi(small(window=(20, 3)), dropout_p=0.3, dropout_seed=2),
    "ragged": lambda: far_alibi(ragged([30, 0, 9], [13, 5, 80], d=256, causal=True)),
    "sinks": lambda: far_alibi(dense(20, 40, hq=2), sinks=np.float32([1016, 508])),
    "wide": lambda: far_alibi(dense(8, 40, hq=1, d=512)),
    "listed": lambda: far_alibi(listed(dense(5, 30, hq=4, hkv=2, d=64), 12)),
}
