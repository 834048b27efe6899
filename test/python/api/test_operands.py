"""Python agrees with the compiler on the op's operands, and on which TMA can address."""

import inspect
import subprocess
import sys
from pathlib import Path

import numpy as np

import attn_mlir
from attn_mlir import _allocation, _arrays, _dispatch, _emit, _parts, _problem
from attn_mlir._operands import OPERANDS

ROOT = Path(__file__).parents[3]


def test_the_table_is_current():
    subprocess.run([sys.executable, ROOT / "python/generate_operands.py", "--check"], check=True)


def test_every_operand_is_an_argument():
    arguments = {operand.argument.partition("[")[0] for operand in OPERANDS}
    renamed = {"lse", "window_left", "window_right"}
    renamed |= set(_parts.COMPANIONS)
    assert arguments - inspect.signature(attn_mlir.attention).parameters.keys() == renamed


def test_the_flat_tuple_is_in_the_order_of_the_table(monkeypatch):
    monkeypatch.setattr(_dispatch, "run", lambda inputs, *_: [inputs])
    arrays = {name: np.array(name) for name in _problem.INPUTS}
    descale = [arrays.pop(name) for name in _problem.DESCALES]
    arrays["dropout_seed"] = np.array(["dropout_seed"])
    parts = [arrays.pop(name) for name in ("q", "k", "v", *_parts.COMPANIONS)]
    monkeypatch.setattr(_parts, "to_operands", lambda *_: [None, *parts])
    inputs = attn_mlir.attention((), (), (), **arrays, descale=descale, dropout_p=0.5)
    assert tuple(x.item() for x in inputs) == _problem.INPUTS


def test_the_tma_rule_is_the_compilers():
    table = (ROOT / "test/unit/Layout/tma-strides.txt").read_text()
    rows = [line.split("|") for line in table.splitlines() if not line.startswith("#")]
    assert rows
    for *columns, verdict in rows:
        (bits,), sizes, strides, (offset,) = ([int(n) for n in cell.split()] for cell in columns)
        memory = _allocation.host_empty([4096], f"int{bits}")[offset:]
        view = np.lib.stride_tricks.as_strided(memory, sizes, np.multiply(strides, bits // 8))
        assert _emit.is_addressable("out", _arrays.layout(view)) == ("yes" in verdict), columns
