"""The machine code that ptxas makes of the schedules."""

import functools
import re
import subprocess

import pytest

import attn_mlir
from attn_mlir import _native
from conformance import backward, judge, mixes

from . import sass, shipped

assemble = functools.cache(sass.assemble)


def assembly(name, target):
    return assemble(judge.compiled(shipped.build(name), target).ptx)


@pytest.mark.parametrize("target", shipped.TARGETS)
@shipped.each_case()
def test_ptxas_loses_nothing(name, target):
    ptx = judge.compiled(shipped.build(name), target).ptx
    code = assemble(ptx)
    assert set(re.findall(r"(\d+) bytes spill", code.report)) == {"0"}, code.report
    # It says this when it serialises wgmmas or ignores setmaxnreg.
    assert "Performance Loss" not in code.report
    assert code.opcodes["USETMAXREG"] == ptx.count("setmaxnreg")
    # If it takes an operand for divergent, it loops over the lanes' values.
    assert not re.search(r"UTC\w*MMA.*\n.*BRA\.U\.ANY", code.sass)
    # If it takes a loop for divergent, it passes wgmma's descriptors through ordinary registers.
    assert target != "sm_90a" or "BRA.DIV" not in code.sass


@pytest.mark.full
@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(90, id="mask-and-score-divide-the-key"),
        pytest.param(245, id="paged-narrow-head"),
        pytest.param(410, id="fp8-cache-with-mask-and-score"),
    ],
)
def test_crowded_mix_does_not_spill(seed):
    report = assemble(judge.compiled(mixes.mix(seed), "sm_100a").ptx).report
    assert set(re.findall(r"(\d+) bytes spill", report)) == {"0"}, report


def test_sm100_prefill_uses_the_chip():
    opcodes = assembly("prefill", "sm_100a").opcodes
    assert {"UTCHMMA", "LDTM", "STTM", "UTMALDG", "UTMASTG", "USETMAXREG"} <= opcodes.keys()


def test_steady_softmax_loop_is_short():
    loop = assembly("prefill", "sm_100a").steady_softmax_loop()
    assert loop["F2FP"] == 128 // 2
    assert loop.total() <= 540
    assert loop["MUFU"] <= 112
    assert min(loop["FFMA2"], loop["FADD2"], loop["FMNMX3"]) >= 60


@pytest.mark.full
def test_steady_softmax_loop_is_short_without_the_polynomial(monkeypatch):
    monkeypatch.setenv("ATTN_SCHEDULE", "polynomial=0")
    loop = assembly("prefill", "sm_100a").steady_softmax_loop()
    assert loop["MUFU"] >= 128
    assert loop.total() <= 464


@pytest.mark.parametrize("target", shipped.TARGETS)
@pytest.mark.parametrize("example", ["d128", pytest.param("d512", marks=pytest.mark.full)])
def test_printed_kernel_recompiles_to_the_same_instructions(example, target, pytestconfig):
    def compile(text, *options):
        command = [_native.compiler_path(), "-", *options]
        return subprocess.run(
            command, input=text, capture_output=True, text=True, check=True
        ).stdout

    def instructions(ptx):
        return [line for line in ptx.splitlines() if re.match(r"\s+[@a-z]", line)]

    source = (pytestconfig.rootpath / f"examples/attention_{example}.mlir").read_text()
    direct = instructions(compile(source, "--target", target))
    assert len(direct) > 1000
    assert instructions(compile(compile(source, "--target", target, "--emit", "kernel"))) == direct


@pytest.mark.full
@pytest.mark.parametrize("target", shipped.TARGETS)
@pytest.mark.parametrize(
    "name",
    [
        "gqa-causal",
        "d64-f16",
        "d192-v128",
        "softcap",
        "d512",
        "documents",
        "d256-rows-without-keys",
    ],
)
def test_ptxas_loses_nothing_of_the_backward_pass(name, target):
    args = backward.build(name)
    report = assemble(judge.compiled(args, target, attn_mlir.attention_backward).ptx).report
    assert set(re.findall(r"(\d+) bytes spill", report)) == {"0"}, report
    assert "Performance Loss" not in report
