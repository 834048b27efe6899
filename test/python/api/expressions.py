"""Random masks and scores as Python text, and inputs whose result shows each bit of a mask."""

import random

import numpy as np

from conformance import judge

LENGTH = 64
ARRAYS = {
    name: np.dtype(name)
    for name in [
        *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
        *("bool", "float16", "bfloat16", "float32", "float64"),
    ]
}
AUX = [*(f"{name}s" for name in ARRAYS), "n", "x", "u"]

_LEAVES = [
    *(
        "i",
        "j",
        "j",
        "j",
        "(i - j)",
        "(i - j)",
        "(i * j)",
        "np.add(h, b)",
        "(j // 64)",
        "n",
        "x",
        "u",
    ),
    *(f"{name}s[{index} % {LENGTH}]" for name in ARRAYS for index in ("i", "j // 3")),
    *(f"int32s[j // 128 % {LENGTH} - {LENGTH}]", "(j * 2654435761)", "(j - 2**62)"),
]
_LITERALS = [
    *("0", "1", "2", "3", "7", "64", "(-1)", "(-5)", "100", "2**24", "(2**31 - 1)", "2**40"),
    *("0.1", "2.5", "(-0.75)", "1e10", "np.int8(-3)", "np.uint64(5)", "np.float32(0.3)", "True"),
]
_STEPS = [
    *(f"(A {op} B)" for op in (*"++--**/%%&|^<", "//", "//", "<<", ">>", "<=", "==", "!=")),
    *("(-A)", "abs(A)", "(~A)", "np.square(A)", "np.floor(A)", "np.ceil(A)", "np.sqrt(abs(A))"),
    *("np.minimum(A, B)", "np.maximum(A, B)", "np.where(A > B, np.minimum(A, C), C)"),
    "np.where(A, B, np.maximum(B, C))",
    *("np.clip(A, 0, 100)", "np.logical_xor(A, B)", "np.floor(A / B)", "(A << (B & 31))"),
    *("(2 ** (A & 63))", "(A ** (B & 7))", "(A ** 2)", "(2.0 ** (A & 31))", "(A >> (B & 15))"),
    "np.floor(np.log2((A & 0xfffffff).astype(np.int64) + 1))",
    *(f"A.astype(np.{name})" for name in ("float16", "float32", "float64")),
    *(f"(A * np.float32(1)).astype(np.{name})" for name in ("int32", "int64")),
    *(f"(A | 0).astype(np.{name})" for name in ("int8", "uint16", "int32", "uint32", "uint64")),
    "A.astype(bool)",
]
_SMOOTH = ["Y", "Y", "np.tanh(Y)", "np.exp(Y) / 4", "np.log(abs(Y) + 1)", "1.5 ** Y", "Y ** 3 / 4"]


def make_aux(rng):
    """Arrays with small, huge and extreme elements, and three scalars."""
    arrays = []
    for dtype in ARRAYS.values():
        if dtype.kind in "iu":
            info = np.iinfo(dtype)
            wild = rng.integers(info.min, info.max, LENGTH, dtype, endpoint=True)
            edges = rng.choice(np.array([info.min, info.max, 0, 1], dtype), LENGTH)
            kinds = [wild, edges, rng.integers(-3, 9, LENGTH).astype(dtype)]
        else:
            edges = rng.choice([np.nan, np.inf, -np.inf, 0, 0.1, 1, 3], LENGTH)
            kinds = [rng.normal(0, 5, LENGTH), edges, rng.integers(-3, 9, LENGTH)]
            if dtype == np.float64:
                kinds[2] = 1.7e9 + kinds[2] / 4
        arrays.append(np.choose(rng.integers(0, 3, LENGTH), kinds).astype(dtype))
    n = int(rng.choice([3, 64, -7, 50_000_000, 2**40 + 1]))
    return (*arrays, n, float(rng.choice([0.1, -2.5, 1.7e9])), np.uint32(rng.integers(2**32)))


def define(name, text):
    return eval(f"lambda {'s, ' * (name == 'score_mod')}b, h, i, j, {', '.join(AUX)}: {text}")


def by_head(texts):
    *others, text = texts
    for head, other in enumerate(others):
        text = f"np.where(h == {head}, {other}, {text})"
    return text


class Writer:
    """Keeps only what NumPy accepts, and what varies over the points `at`."""

    def __init__(self, seed, at, aux):
        self._random, self._arguments = random.Random(seed), (*at, *aux)

    def _evaluate(self, text):
        with np.errstate(all="ignore"):
            return define("mask_mod", text)(*self._arguments)

    def _number(self, depth):
        if depth == 0:
            return self._random.choice(_LEAVES)
        while True:
            first, *others = (self._number(self._random.randrange(depth)) for _ in "ABC")
            if self._random.random() < 0.4:
                others[0] = f"({self._random.choice(_LITERALS)})"
            if self._random.random() < 0.2:
                first, others[0] = others[0], first
            template = self._random.choice(_STEPS)
            text = template.translate({ord(x): f"{{{n}}}" for n, x in enumerate("ABC")})
            text = text.format(first, *others)
            try:
                value = self._evaluate(text)
            except (ArithmeticError, AttributeError, TypeError, ValueError):
                continue
            if np.ndim(value) and len(np.unique(value.astype(float))) > 1:
                return text

    def _typical(self, text):
        values = self._evaluate(text)
        finite = values[np.isfinite(values)]
        return self._random.choice(finite).item() if len(finite) else 1

    def mask(self):
        text = self._number(self._random.randint(1, 4))
        tests = [f"({text} {op} {self._typical(text)!r})" for op in ("<", ">=", "==")]
        if self._evaluate(text).dtype.kind in "iu":
            tests += [f"({text} % 3 == 1)", f"({text} >> {self._random.randrange(7)} & 1 == 0)"]
        return self._random.choice(tests)

    def score(self):
        text = self._number(self._random.randint(1, 3))
        scaled = f"({text}.astype(float) / {abs(self._typical(text)) or 1!r})"
        bounded = f"np.where({scaled} == {scaled}, np.clip({scaled}, -2, 2), 0)"
        term = self._random.choice(_SMOOTH).replace("Y", bounded)
        return self._random.choice([f"(s + {term})", f"(s * 0.5 - {term})", f"(s * ({term}) / 2)"])


def probe(queries, keys, heads):
    """Equal scores, and a value for each key that sets one bit of one column. Up to 384 keys."""
    j = np.arange(keys)
    v = np.zeros((1, keys, heads, 64), np.float16)
    v[0, j, :, j % 64] = 2 ** (j // 64)[:, None]
    return dict(q=np.zeros((1, queries, heads, 64), np.float16), k=np.zeros_like(v), v=v)


def seen_keys(out, lse):
    """From the results for `probe`: whether each [head, query] saw each of 384 keys."""
    count = np.exp(judge.to_float64(lse)[0])[..., None]
    bits = np.rint(judge.to_float64(out)[0].swapaxes(0, 1) * count).astype(int)
    return np.concatenate([bits >> bit & 1 == 1 for bit in range(6)], axis=-1)
