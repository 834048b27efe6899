"""Traced functions compute what NumPy computes."""

import ctypes
import math
import subprocess

import numpy as np
import pytest

import attn_mlir
from attn_mlir import _loading
from attn_mlir._mods import _regions, _tape
from conformance import inputs, judge

from . import expressions

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

_C_TYPES = {"int32": ctypes.c_int32, "int64": ctypes.c_int64, "float32": ctypes.c_float}


def on_cpu(name, functions, aux, folder):
    """Each function as traced, compiled by upstream MLIR, so that indices may be of any size."""
    regions = [_regions.trace(name, _tape.record(name, f, aux), aux) for f in functions]
    arrays = {n: x for n, x in enumerate(aux) if isinstance(x, np.ndarray)}
    result = "f32" if name == "score_mod" else "i1"
    module = []
    for number, (body, scalars, *_) in enumerate(regions):
        header, body = body.removeprefix("^bb0(").split("):\n", 1)
        more = [f"%aux{n}: {_regions.aux_type(n, x).mlir}" for n, x in arrays.items()]
        more += [f"%{scalar}: {dtype[0]}{dtype[-2:]}" for scalar, _, dtype in scalars]
        body = body.replace("attn.yield", "return")
        module.append(f"func.func @f{number}({', '.join([header, *more])}) -> {result} {{{body}}}")
    steps = [
        "mlir-opt-22 --arith-expand=include-bf16=true --convert-math-to-llvm"
        " --convert-to-llvm -o lowered.mlir",
        "mlir-translate-22 --mlir-to-llvmir lowered.mlir -o regions.ll",
        "clang-22 -w -shared -fPIC regions.ll -lm -o regions.so",
    ]
    for step in steps:
        subprocess.run(step.split(), input="\n".join(module), text=True, cwd=folder, check=True)
    library = ctypes.CDLL(folder / "regions.so")
    words = []
    for x in map(np.atleast_1d, arrays.values()):
        words += [x.ctypes.data, x.ctypes.data, 0, *x.shape, *(n // x.itemsize for n in x.strides)]

    def bind(number, scalars):
        compiled = library[f"f{number}"]
        rest = [*map(ctypes.c_int64, words), *(_C_TYPES[d](x) for _, x, d in scalars)]
        if name == "mask_mod":
            return np.vectorize(lambda *at: bool(compiled(*map(int, at), *rest) & 1))
        compiled.restype = ctypes.c_float
        return np.vectorize(lambda s, *at: compiled(ctypes.c_float(s), *map(int, at), *rest))

    return [bind(number, region.scalars) for number, region in enumerate(regions)]


def seeds(quick, count):
    return [pytest.param(n, marks=() if n < quick else pytest.mark.full) for n in range(count)]


@pytest.mark.parametrize("seed", seeds(1, 10))
@pytest.mark.parametrize("name", ["mask_mod", "score_mod"])
def test_random_expressions_at_any_index(name, seed, tmp_path):
    rng = np.random.default_rng(seed)
    edges = [0, 1, 2, 7, 127, 128, 46341, 2**24 + 1, 2**29 - 2, 2**29 - 1]
    at = np.hstack([rng.choice(edges, (4, 60)), rng.integers(0, 1 << rng.integers(1, 30, (4, 60)))])
    aux = expressions.make_aux(rng)
    writer = expressions.Writer(seed, at, aux)
    texts = [writer.mask() if name == "mask_mod" else writer.score() for _ in range(150)]
    functions = [expressions.define(name, text) for text in texts]
    if name == "score_mod":
        at = [rng.standard_normal(120).astype(np.float32).astype(float), *at]
    traced = on_cpu(name, functions, aux, tmp_path)
    wrong = [
        text
        for text, function, compiled in zip(texts, functions, traced, strict=True)
        if not np.allclose(compiled(*at), function(*at, *aux), rtol=0, atol=1e-3)
    ]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint32", "int64", "uint64"])
def test_every_operator_at_the_ends_of_a_dtype(dtype, tmp_path):
    """Each is tried between elements, and with each element as a literal on either side."""
    info = np.iinfo(dtype)
    numbers = [info.min, info.min + 1, -5, -1, 0, 1, 2, 7, 31, 64, info.max - 1, info.max]
    t = np.array([n for n in numbers if n >= info.min], dtype)
    pairs = [("t[i]", "t[j]")]
    for number in t[t != 0].tolist():
        pairs += [("t[i]", f"({number})"), (f"({number})", "t[j]")]
    at = 0, 0, *np.ogrid[: len(t), : len(t)]
    texts = [f"({a} {op} {b})" for op in (*"+-*%&|^", "//", "<<", ">>") for a, b in pairs]
    texts = [f"s + {text} % 101 + ({text} < 0) * 200" for text in texts]
    functions = [eval(f"lambda s, b, h, i, j, t: {text}") for text in texts]
    traced = on_cpu("score_mod", functions, (t,), tmp_path)
    for text, function, compiled in zip(texts, functions, traced, strict=True):
        got, want = np.broadcast_arrays(compiled(0.0, *at), function(np.float64(0), *at, t))
        np.testing.assert_array_equal(got, want, text)


def test_large_terms_of_a_score_may_cancel(tmp_path):
    texts = [
        *(
            "s + 0.5 * j - 0.5 * i",
            "s + t[j % 9] - t[i % 9]",
            "s - x + t[j % 9]",
            "s + j * 0.1 % 1",
        ),
        *("s + np.sqrt(j * j + 1.0) - i", "s + (j / i - 1) * i", "s + (np.log(j) - np.log(i)) * i"),
        *("s + np.exp(j / 1e5) / np.exp(i / 1e5)", "np.where(s + t[j % 9] > t[i % 9], s, 0)"),
    ]
    functions = [eval(f"lambda s, b, h, i, j, t, x: {text}") for text in texts]
    rng, aux = np.random.default_rng(0), (1.7e9 + np.arange(9) / 4, 1.7e9 + 0.1)
    i = rng.integers(2**25, 2**26, 50)
    at = rng.standard_normal(50), 0, 0, i, i + rng.integers(-20, 20, 50)
    traced = on_cpu("score_mod", functions, aux, tmp_path)
    for text, function, compiled in zip(texts, functions, traced, strict=True):
        np.testing.assert_allclose(compiled(*at), function(*at, *aux), atol=1e-4, err_msg=text)


def check_mask(mask, aux, where, queries=3, keys=320, heads=1):
    """Compares each bit of the mask with NumPy's."""
    args = expressions.probe(queries, keys, heads) | dict(mask_mod=mask, aux=aux)
    seen = expressions.seen_keys(*attn_mlir.attention(**judge.place(args, where), return_lse=True))
    want = mask(np.int64(0), *np.ogrid[:heads, :queries, :keys], *aux)
    wrong = np.argwhere(seen[..., :keys] != want)
    assert not len(wrong), f"{len(wrong)} are wrong, first at (h, i, j) = {wrong[0]}"


def check_random_masks(seed, where):
    """One kernel has a mask for each head, and runs on several sets of values."""
    rng, heads, queries, keys = np.random.default_rng(seed), 4, (130, 5)[seed % 2], 320
    aux = expressions.make_aux(rng)
    writer = expressions.Writer(seed, rng.integers(0, [1, heads, queries, keys], (200, 4)).T, aux)
    texts = [writer.mask() for _ in range(heads)]
    print(*texts, sep="\n")
    mask = expressions.define("mask_mod", expressions.by_head(texts))
    check_mask(mask, aux, where, queries, keys, heads)
    compiles = _loading._compile.cache_info().misses
    check_mask(mask, expressions.make_aux(rng)[:-3] + aux[-3:], where, queries, keys, heads)
    assert _loading._compile.cache_info().misses == compiles


def check_random_scores(seed, where):
    rng, heads, queries, keys = np.random.default_rng(seed), 3, (70, 5)[seed % 2], 140
    aux = expressions.make_aux(rng)
    writer = expressions.Writer(seed, rng.integers(0, [1, heads, queries, keys], (200, 4)).T, aux)
    texts = [writer.score() for _ in range(heads)]
    print(*texts, sep="\n")
    score = expressions.define("score_mod", expressions.by_head(texts))
    args = inputs.dense(queries, keys, heads, d=64, dtype=np.float16, score_mod=score, aux=aux)
    judge.check(args, where)


@pytest.mark.parametrize("seed", seeds(1, 16))
def test_random_masks(seed, where):
    check_random_masks(seed, where)


@pytest.mark.parametrize("seed", seeds(1, 8))
def test_random_scores(seed, where):
    check_random_scores(seed, where)


def t5_bucket(distance):
    far = 8 + (np.log(distance / 8) / math.log(128 / 8) * 8).astype(np.int64)
    return np.where(distance < 8, distance, np.minimum(far, 15))


SECONDS = 1_700_000_000 + 5 * np.arange(320)
POWERS = (2 ** (np.arange(320) % 47) - np.arange(320) // 160).clip(1)
MASKS = {
    "powers": (
        lambda b, h, i, j: (3 ** (j % 40) % 7 == i) ^ (10.0 ** (j % 23) == 10 ** (j % 19)),
        (),
    ),
    "log2": (lambda b, h, i, j, n: np.floor(np.log2(n[j])) == j % 47, (POWERS,)),
    "t5": (lambda b, h, i, j: t5_bucket(abs(j - i)) % 2 == 0, ()),
    "roots": (
        lambda b, h, i, j: (np.sqrt((j + 2**26) ** 2 - i) < j + 2**26) ^ (j // 0.1 == j * 10),
        (),
    ),
    "python_int": (lambda b, h, i, j, n: (j < n * 60 - 2999999900) & (j < n**4), (50_000_000,)),
    "times": (lambda b, h, i, j, t: t[j] - t[i] < 20, (SECONDS.astype(np.float64),)),
    "int32_times": (lambda b, h, i, j, t: (t[j] + j * 2**22) % 7 < 3, (SECONDS.astype(np.int32),)),
    "ids": (lambda b, h, i, j, n: n[j] > j - 9, (np.arange(320, dtype=np.uint64) << 56,)),
    "empty_array": (lambda b, h, i, j, t: j > t.shape[0] + t.shape[1], (np.zeros((0, 5)),)),
}


@pytest.mark.full
@pytest.mark.parametrize("name", MASKS)
def test_a_mask_that_needs_every_digit(name, where):
    check_mask(*MASKS[name], where)


KEYS = np.arange(1024)
SKIPPING = {
    "offset": (lambda b, h, i, j, n: j + n <= i + n + 99, (2**40,)),
    "chunks": (lambda b, h, i, j, n: j // n == i // n, (100,)),
    "int64_documents": (lambda b, h, i, j, ids: ids[i] == ids[j], (KEYS // 100,)),
    "shift": (lambda b, h, i, j: abs(i - j) >> 5 < 3, ()),
}


@pytest.mark.full
@pytest.mark.parametrize("name", SKIPPING)
def test_hidden_blocks_are_not_read(name, where):
    mask, aux = SKIPPING[name]
    args = inputs.dense(5, len(KEYS), d=64, mask_mod=mask, aux=aux)
    poisoned = args | dict(v=args["v"].copy())
    poisoned["v"][:, 512:] = np.nan
    judge.check_result(args, attn_mlir.attention(**judge.place(poisoned, where)))


def test_a_score_keeps_the_digits_of_times(where):
    def score(s, b, h, i, j, t, start):
        return s + t[j] / 400 - t[i] / 400 + (t[j] - start) % 2.5

    aux = SECONDS + 0.25, 1_700_000_000.5
    judge.check(inputs.dense(5, 140, d=64, score_mod=score, aux=aux), where)


def test_the_values_of_scalars_are_not_compiled_in():
    def mask(b, h, i, j, n, x):
        return (j < n * n) & (i + n % 2**40 > j * x)

    calls = [(1, 0.5), (-(2**31) - 1, 1e300), (2**63, 0.0)]
    regions = [_regions.trace("mask_mod", _tape.record("mask_mod", mask, a), a) for a in calls]
    assert len({region.body for region in regions}) == 1
    assert len({str(region.scalars) for region in regions}) == len(calls)


IDS, SLOPES = np.zeros(9, np.int32), np.zeros(9, np.float32)
EVERYDAY = [
    ("mask_mod", "(j <= i + 7) & (i - j < 1024) & (i - j < n)"),
    ("mask_mod", "(ids[i] == ids[j]) | (j < ids[b])"),
    ("mask_mod", "(abs(i // 128 - j // 128) <= 6) & (abs(i % 128 - j % 128) <= 6)"),
    ("score_mod", "50 * np.tanh(s / 50) + slopes[h] * (j - i) + slopes[j]"),
    ("score_mod", "s * x - 2 ** (-(h + 1) / 1.5) * abs(i - j)"),
]


@pytest.mark.parametrize(("name", "text"), EVERYDAY)
def test_everyday_functions_take_32_bits(name, text):
    function = eval(f"lambda {'s, ' * (name == 'score_mod')}b, h, i, j, ids, slopes, n, x: {text}")
    aux = IDS, SLOPES, 5, 0.5
    body = _regions.trace(name, _tape.record(name, function, aux), aux).body
    assert "i64" not in body
    assert "f64" not in body


@pytest.mark.parametrize(
    ("mask", "aux", "kind", "message"),
    [
        (lambda b, h, i, j: j + 2**63 > 0, (), TypeError, "outside the range"),
        (lambda b, h, i, j, n: j + n > 0, (2**63,), ValueError, "outside the range"),
        (lambda b, h, i, j, t, n: t[j] + n > 0, (IDS, 2**31), ValueError, "outside the range"),
        (lambda b, h, i, j, n: j**n > 0, (-1,), ValueError, "outside the range"),
        (lambda b, h, i, j, n: j > 1 // n, (0,), TypeError, "by zero"),
        (lambda b, h, i, j: (i > j) - (j > i), (), TypeError, "no 'subtract' of bool and bool"),
        (lambda b, h, i, j: (j / 2) << 1 > 0, (), TypeError, "no 'left_shift' of float64"),
    ],
)
def test_what_numpy_refuses_is_refused(mask, aux, kind, message):
    with pytest.raises(kind, match=message):
        attn_mlir.attention(**inputs.dense(5, 5), mask_mod=mask, aux=aux)


def test_a_changed_closure_is_seen():
    bound = 3

    def mask(b, h, i, j):
        return j < bound

    first = _tape.record("mask_mod", mask, ())
    bound = 4
    assert first != _tape.record("mask_mod", mask, ())


@pytest.mark.full
def test_every_kind_of_aux(where):
    dtypes = ["bool", "int8", "uint8", "int16", "int64", "float16", "bfloat16", "float64"]
    tables = [(inputs.rng.integers(-2, 3, (140, 2)) * 50).astype(dtype).T for dtype in dtypes]

    def score(s, b, h, i, j, flag, count, factor, single, *tables):
        for table in tables:
            s = s + table[h][-1 - j] / 200 + table[0, table.shape[1] - 1 - i] / 200
        return np.where(flag & (j < count), s * factor, s + single)

    aux = (True, 50, 0.5, np.array(0.25, np.float32), *tables)
    judge.check(inputs.dense(70, 140, d=64, score_mod=score, aux=aux), where)


@pytest.mark.full
def test_aux_is_never_read_out_of_bounds(where):
    args = inputs.dense(70, 140, d=64)
    for table in (np.zeros(3, np.float32), np.zeros(0, np.float32)):
        wild = dict(score_mod=lambda s, b, h, i, j, t: s + t[1000 * (i - j)], aux=(table,))
        judge.check_result(args, attn_mlir.attention(**judge.place(args | wild, where)))


@pytest.mark.full
def test_under_torch_compile(device):
    import torch

    def mask(b, h, i, j, t, n, x):
        return (t[j] - t[i] < x) & (j + 2**40 < n * 60) ^ (2 ** (j % 50) % 7 == i)

    def layer(q, k, v, t, n, x):
        return attn_mlir.attention(q, k, v, mask_mod=mask, aux=(t, n, x), return_lse=True)

    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    times = SECONDS + 0.5
    tensors = judge.to_torch(expressions.probe(3, 320, 1) | dict(t=times), device).values()
    # Later rounds make the scalars symbolic.
    for n, x in (2**40 // 60 + 2, 1000.0), (2**40 // 60 + 3, 500.0000001), (2**62, 600.0):
        seen = expressions.seen_keys(*compiled(*tensors, n, x))[0, :, :320]
        np.testing.assert_array_equal(seen, mask(0, 0, *np.ogrid[:3, :320], times, n, x))


@pytest.mark.full
def test_an_index_beyond_32_bits_is_clamped(where):
    def mask(b, h, i, j, t):
        return t[j << 32]

    args = expressions.probe(1, 64, 1) | dict(mask_mod=mask, aux=(np.array([False, True]),))
    seen = expressions.seen_keys(*attn_mlir.attention(**judge.place(args, where), return_lse=True))
    assert list(np.flatnonzero(seen)) == list(range(1, 64))
