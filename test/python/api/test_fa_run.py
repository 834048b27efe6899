"""fa-run's inputs and outputs. The lit tests run it on MLIR."""

import json

import numpy as np
import pytest
import safetensors.numpy
from ml_dtypes import bfloat16

from attn_mlir import _run
from runtime import probe


@pytest.fixture
def fa_run(tmp_path, monkeypatch, capsys):
    """Runs the probe, which has gained an input `x` that it ignores."""
    manifest = probe.manifest()
    x = dict(name="x", kind="tensor", dtype="bf16", shape=[None, 2], strides="contiguous")
    manifest["arguments"].append(x | dict(written=False))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "probe.json").write_text(json.dumps(manifest))
    (tmp_path / "probe.ptx").write_text(probe.PTX)

    def run(*arguments):
        status = _run.main(["probe.ptx", "--manifest", "probe.json", "a=3", "b=4", *arguments])
        return status, "".join(capsys.readouterr())

    return run


def test_summary_and_print(fa_run):
    assert fa_run("--size", "3", "x=[[1,2.5]]", "--print", "x") == (
        0,
        "out: 3xi64, min 7, max 7, mean 7\nx =\n[[1 2.5]]\n",
    )


def test_expect(fa_run):
    assert fa_run("--expect", "out=7")[0] == 0
    status, output = fa_run("out=zeros:2", "--expect", "out=[7,8]")
    assert status == 1
    assert "[1] is 7, not 8" in output


@pytest.mark.parametrize("dtype", [bfloat16, np.float64, np.int32, ">f4"])
@pytest.mark.parametrize("order", "CF")
def test_npy_files(dtype, order, fa_run):
    x = np.arange(6).reshape(3, 2)
    np.save("größe.npy", np.asarray(x.astype(dtype), order=order))
    assert fa_run("x=größe.npy", "--save", "x=copy.npy")[0] == 0
    assert np.array_equal(np.load("copy.npy"), x)


def test_safetensors_files(fa_run):
    safetensors.numpy.save_file(dict(x=np.full((3, 2), 1.5, bfloat16)), "in.safetensors")
    saves = ["--save", "x=out.safetensors", "--save", "out=out.safetensors"]
    assert fa_run("--inputs", "in.safetensors", *saves)[0] == 0
    checks = ["--expect", "x=1.5", "--expect", "out=out.safetensors"]
    assert fa_run("x=out.safetensors", *checks)[0] == 0


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("c=1", "there is no argument 'c'; there are: out, a, b, x"),
        ("a=1.5", "'a' has values that int64 cannot hold"),
        ("a=[1]", "'a' must be a single number"),
        ("x=soon", "'x' must be a number, a list"),
        ("x=[[1],[2,3]]", "'x' must be a number, a list"),
        ("x=ones:3x3", "'x' must have size 2 in dimension 1, not 3"),
        ("x=missing.npy", "missing.npy"),
        ("x=empty.npy", "cannot read 'empty.npy'"),
        ("x=empty.safetensors", "cannot read 'empty.safetensors'"),
    ],
)
def test_bad_input(argument, message, fa_run, tmp_path):
    for name in ("empty.npy", "empty.safetensors"):
        (tmp_path / name).touch()
    status, output = fa_run(argument)
    assert status == 1
    assert message in output
