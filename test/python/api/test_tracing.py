"""Traced functions compute what NumPy computes."""

import ctypes
import random
import subprocess

import numpy as np
import pytest

import attn_mlir
from attn_mlir import _regions, _tape
from conformance import inputs, judge

INTEGER_STEPS = [
    *(f"a {operator} b" for operator in ("+", "-", "//", "%", "&", "|", "^")),
    *("a * (b % 1000)", "-a", "abs(a)", "~a", "a >> (b & 7)", "(a % 4096) << (b & 31)"),
    *("np.minimum(a, b)", "np.maximum(a, b)", "np.where(a < b, a, 3)", "np.clip(a, -5, 900)"),
    *("a // 7", "a % -3", "1000 - a", "100 // a", "(a % 100000) ** 2", "a + (a >= b)", "a + 2**40"),
    "np.where(~(a == b) & (b != 0) | (a <= 9), b, a)",
]
FLOAT_STEPS = [
    *(
        "x + a % 9",
        "x * y",
        "x - y",
        "x / (abs(y) + 1)",
        "-x",
        "np.tanh(x)",
        "np.floor(x * 0 + 2.5)",
    ),
    *("np.exp(np.minimum(x, 2))", "np.log(abs(x) + 0.5)", "np.where(a > b, x, y)", "(a % 50) / 8"),
    *("2 ** np.clip(x, -3, 3)", "abs(x) ** 0.5", "np.maximum(x, y)"),
]


def random_function(seed):
    """A score function whose result depends on every step."""
    rng = random.Random(seed)
    lines = [
        "def function(s, batch, head, i, j):",
        "a, b, x, y = i - j, j * head - batch, s, s * s",
    ]
    for _ in range(8):
        lines.append(f"a, b = {rng.choice(INTEGER_STEPS)}, a - j")
        lines.append(f"x, y = np.clip({rng.choice(FLOAT_STEPS)}, -9, 9), x")
    lines.append("return x + y + a % 101 + b % 103")
    scope = dict(np=np)
    exec("\n  ".join(lines), scope)
    return scope["function"]


def run_regions(functions, folder):
    """Each function as traced, compiled for this CPU by upstream MLIR."""
    module = []
    for index, function in enumerate(functions):
        body = _regions.body("score_mod", _tape.record("score_mod", function, ()), ())
        header, body = body.removeprefix("^bb0").split(":\n", 1)
        module.append(
            f"func.func @f{index}{header} -> f32 {{{body.replace('attn.yield', 'return')}}}"
        )
    steps = [
        "mlir-opt-22 --arith-expand --convert-math-to-llvm --convert-to-llvm -o lowered.mlir",
        "mlir-translate-22 --mlir-to-llvmir lowered.mlir -o regions.ll",
        "clang-22 -w -shared -fPIC regions.ll -lm -o regions.so",
    ]
    for step in steps:
        subprocess.run(step.split(), input="\n".join(module), text=True, cwd=folder, check=True)
    library = ctypes.CDLL(folder / "regions.so")
    signature = ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_float, *[ctypes.c_int] * 4)
    return [np.vectorize(signature((f"f{n}", library))) for n in range(len(functions))]


def test_random_arithmetic(tmp_path):
    functions = [random_function(seed) for seed in range(100)]
    rng = np.random.default_rng(0)
    edges = [0, 1, 2, 7, 127, 128, 46341, 2**24]
    arguments = [rng.standard_normal(200).astype(np.float32), *rng.choice(edges, (4, 200))]
    for seed, traced in enumerate(run_regions(functions, tmp_path)):
        with np.errstate(divide="ignore"):
            want = functions[seed](*arguments)
        np.testing.assert_allclose(traced(*arguments), want, atol=0.01, err_msg=f"seed {seed}")


def test_a_changed_closure_is_seen():
    bound = 3

    def mask(b, h, i, j):
        return j < bound

    first = _tape.record("mask_mod", mask, ())
    bound = 4
    assert first != _tape.record("mask_mod", mask, ())


@pytest.mark.full
@pytest.mark.parametrize("seed", range(4))
def test_random_arithmetic_in_a_kernel(seed, where):
    function = random_function(seed)
    args = inputs.dense(
        70, 140, d=64, batch=2, score_mod=lambda s, *rest: function(s / 9, *rest) / 40
    )
    with np.errstate(divide="ignore"):
        judge.check(args, where)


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
