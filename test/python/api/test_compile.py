"""`attn_mlir.compile`, on hand-written kernels."""

from pathlib import Path

import numpy as np
import pytest

import attn_mlir
from conformance import inputs, judge

EXAMPLES = Path(__file__).parents[3] / "examples"


def test_a_compiled_gemm(where):
    chip = where
    if where == "cuda":
        import torch

        chip = "sm_{}{}a".format(*torch.cuda.get_device_capability())
    kernel = attn_mlir.compile(
        EXAMPLES / ("gemm_sm90.mlir" if chip == "sm_90a" else "gemm_sm100.mlir")
    )
    args = dict(a=inputs.normal(200, 136), b=inputs.normal(264, 136), c=inputs.normal(200, 264))
    placed = judge.to_torch(args, where) if where == "cuda" else args
    kernel(placed["a"], c=placed["c"], b=placed["b"])
    want = args["a"].astype(float) @ args["b"].astype(float).T
    np.testing.assert_allclose(judge.to_float64(placed["c"]), want, rtol=2**-8, atol=1e-3)
    assert f".target {kernel.manifest['target']}" in kernel.ptx
    assert kernel.cubin.startswith(b"\x7fELF")


def test_errors_name_their_file_and_line(tmp_path):
    source = tmp_path / "größe.mlir"
    source.write_text("\nfunc.func @f() { attn.nonsense }")
    with pytest.raises(attn_mlir.CompileError, match=r"größe\.mlir:2:\d+: error"):
        attn_mlir.compile(source, "sm_90a")


def test_an_unknown_target_is_refused_by_name():
    with pytest.raises((attn_mlir.CompileError, attn_mlir.UnsupportedError), match="sm_80"):
        attn_mlir.compile(EXAMPLES / "attention_d128.mlir", "sm_80")


def test_dump(tmp_path, monkeypatch):
    monkeypatch.setenv("ATTN_DUMP_DIR", str(tmp_path))
    kernel = attn_mlir.compile((EXAMPLES / "gemm_sm90.mlir").read_text())
    assert sorted(file.suffix for file in tmp_path.iterdir()) == [".json", ".mlir", ".ptx"]
    assert next(tmp_path.glob("*.ptx")).read_text() == kernel.ptx
