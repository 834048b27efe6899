"""The clock gives the rates that it was built from, and its reports add up."""

import json

import numpy as np
import pytest

import attn_mlir

from .snippets import Snippet


@pytest.fixture
def profile(monkeypatch, tmp_path):
    monkeypatch.setenv("ATTN_EMULATOR_PROFILE", str(tmp_path))

    def run(body, **options):
        Snippet(body, shared=16384, **options).run(strict=True)
        return json.loads((tmp_path / "snippet.json").read_text())

    return run


def cycles_per_repeat(profile, body, **options):
    few, many = (profile(body(count), **options)["modelled"] for count in (32, 96))
    return (many["longest_cluster_cycles"] - few["longest_cluster_cycles"]) / 64


def mma_stream(count, m=128, n=128, a="%ones", group=1):
    descriptor = m // 16 << 24 | n // 8 << 17 | 0x490
    mma = f"tcgen05.mma.cta_group::{group}.kind::f16 [%tmem], {a}, %ones, {descriptor}, 0;"
    return f"""INIT(done, 1) READY ALLOC(512, {group}) SYNC_CLUSTER
        IF(%rank, eq, 0) IF(%t, eq, 0) {mma * count} {"COMMIT" + "_PAIR" * (group - 1)}(done)
        ENDIF ENDIF WAIT(done, 0) SYNC_CLUSTER FREE(512, {group})"""


#: Cycles for N = 64, 128 and 256 on a B200, from SemiAnalysis's microbench-blackwell.
PUBLISHED = {
    "one_cta": (dict(m=128), (48.6, 64.6, 128.6)),
    "a_in_tensor_memory": (dict(m=128, a="[%tmem+256]"), (32.5, 64.5, 128.5)),
    "half_the_rows": (dict(m=64), (32.6, 64.6, 128.6)),
    "pair_128": (dict(m=128, group=2), (25.7, 32.7, 64.7)),
    "pair_256": (dict(m=256, group=2), (43.7, 64.8, 128.7)),
}


@pytest.mark.parametrize("form", PUBLISHED)
def test_mma_streams_run_at_the_published_rates(profile, form):
    options, published = PUBLISHED[form]
    modelled = [
        cycles_per_repeat(
            profile,
            lambda count, n=n: mma_stream(count, n=n, **options),
            cluster=options.get("group", 1),
        )
        for n in (64, 128, 256)
    ]
    assert modelled == pytest.approx(published, rel=0.1)


def load_stream(folder, stages, size, loads=64, distinct=64):
    """One thread keeps `stages` bulk loads in flight. Gives the clock's summary."""

    def wait(index):
        return f"WAIT(%smem+{8 * (index % stages)}, {index // stages % 2})"

    def load(index):
        barrier = f"%smem+{8 * (index % stages)}"
        return f"""{wait(index - stages) if index >= stages else ""} EXPECT({barrier}, {size})
            cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes
            [%smem+{128 + index % stages * size}], [%in+{index % distinct * size}], {size},
            [{barrier}];"""

    barriers = " ".join(f"INIT(%smem+{8 * stage}, 1)" for stage in range(stages))
    steps = " ".join([*map(load, range(loads)), *map(wait, range(loads - stages, loads))])
    ptx = Snippet(f"{barriers} READY IF(%t, eq, 0) {steps} ENDIF").ptx()
    source = np.ones(distinct * size, np.uint8)
    shared = 128 + stages * size
    attn_mlir.emulate(ptx, [source, source, bytes(128)], grid=1, block=32, shared=shared)
    return json.loads((folder / "snippet.json").read_text())["modelled"]


#: TB/s from HBM, with all 148 SMs of a B200 at 1.96 GHz, by the number and the size of each SM's
#: loads in flight. From tma2d_throughput in SemiAnalysis's microbench-blackwell.
PUBLISHED_STREAMS = {
    (1, 8192): 1.89,
    (4, 4096): 3.79,
    (2, 8192): 3.59,
    (1, 32768): 5.42,
    (2, 16384): 5.77,
    (4, 16384): 7.22,
    (2, 65536): 7.13,
}


@pytest.mark.usefixtures("profile")
@pytest.mark.parametrize(("stages", "size"), PUBLISHED_STREAMS)
def test_loads_from_hbm_run_at_the_published_rates(tmp_path, stages, size):
    cycles = load_stream(tmp_path, stages, size)["cta_cycles"]
    rate = 64 * size / cycles * 148 * 1.96e9 / 1e12
    assert rate == pytest.approx(PUBLISHED_STREAMS[stages, size], rel=0.1)


@pytest.mark.usefixtures("profile")
def test_bytes_come_from_hbm_only_once(tmp_path):
    summary = load_stream(tmp_path, stages=4, size=16384, distinct=4)
    assert summary["limiting_unit"] == "L2"
    assert summary["busy"]["HBM"] * summary["cta_cycles"] == pytest.approx(4 * 16384 / 26)


def test_hbm_is_idle_before_the_first_load_and_after_the_last(profile):
    def idle(before, after):
        work = "ex2.approx.ftz.f32 %r0, %r0;"
        body = f"""INIT(%smem, 1) READY mov.b32 %r0, %t; {work * before} bar.sync 0;
            IF(%t, eq, 0) EXPECT(%smem, 2048)
            cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes
            [%smem+128], [%in], 2048, [%smem]; ENDIF WAIT(%smem, 0) {work * after}"""
        return profile(body)["modelled"]["hbm_idle_cycles"]

    # Each exponential waits 16 cycles for the one before.
    assert idle(60, 10) - idle(10, 10) == pytest.approx(50 * 16, rel=0.05)
    assert idle(10, 60) - idle(10, 10) == pytest.approx(50 * 16, rel=0.05)


def test_spills_take_time(monkeypatch, tmp_path):
    """Sixty sums do not fit in 32 registers."""
    monkeypatch.setenv("ATTN_EMULATOR_PROFILE", str(tmp_path))

    def each(statement):
        return "\n".join(statement.format(i=i, at=4 * i) for i in range(60))

    def cycles(registers):
        ptx = f""".version 8.8\n.target sm_100a\n.address_size 64
            .entry sums(.param .u64 data) .maxnreg {registers} {{
            .reg .b64 %data; .reg .b32 %s<60>, %i; .reg .pred %more;
            ld.param.u64 %data, [data]; mov.u32 %i, %tid.x; mad.wide.u32 %data, %i, 240, %data;
            {each("ld.global.f32 %s{i}, [%data+{at}];")}
            again: .pragma "nounroll";
            {each("add.f32 %s{i}, %s{i}, 0f3f800000;")}
            add.u32 %i, %i, 1; setp.lt.u32 %more, %i, 200; @%more bra again;
            {each("st.global.f32 [%data+{at}], %s{i};")}
            }}"""
        attn_mlir.emulate(ptx, [data := np.zeros(60, np.float32)], grid=1, block=1)
        assert (data == 200).all()
        return json.loads((tmp_path / "sums.json").read_text())["modelled"]["cta_cycles"]

    assert cycles(32) > 1.5 * cycles(128)


@pytest.mark.parametrize(
    ("instruction", "threads", "cycles"),
    [
        ("ex2.approx.ftz.f32 %r0, %t;", 128, 8),
        ("ex2.approx.ftz.f32 %r0, %t;", 256, 16),  # Two warps share each quarter.
        ("ex2.approx.ftz.f32 %r0, %t; add.f32 %r1, %t, %t;", 128, 8),  # The units overlap.
        ("add.f32 %r1, %r1, %t;", 128, 4),  # Each waits for the one before.
        ("ld.shared.u32 %r0, [%a];", 128, 4),
        ("ld.shared.u32 %r0, [%b];", 128, 32),  # Eight lanes share each bank.
        ("ld.local.v2.u32 {%r0, %r1}, [spilled];", 128, 8),
    ],
)
def test_units_limit_arithmetic(profile, instruction, threads, cycles):
    addresses = """.local .align 8 .b8 spilled[8];
        mad.lo.u32 %a, %t, 4, %smem; mad.lo.u32 %b, %t, 32, %smem;"""
    modelled = cycles_per_repeat(
        profile, lambda count: addresses + instruction * count, threads=threads
    )
    assert modelled == pytest.approx(cycles, rel=0.05)


@pytest.mark.parametrize(("load", "cycles"), [("ld", 39), ("ld.relaxed.gpu", 304)])
def test_only_a_plain_load_hits_l1(profile, load, cycles):
    """Each load's address depends on the one before."""
    step = f"""{load}.global.u32 %r0, [%in]; sub.u32 %r0, %r0, 1; cvt.u64.u32 %rd0, %r0;
        add.u64 %in, %in, %rd0;"""
    modelled = cycles_per_repeat(profile, lambda count: step * count, threads=32)
    assert cycles <= modelled <= cycles + 16


def test_a_running_wgmma_slows_other_warps_arithmetic(profile):
    """An H100 takes 1.7 to 1.9 times as long over maxima while wgmmas run."""
    sums = ", ".join(f"%sum{i}" for i in range(64))
    mma = "wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16"
    mma += f" {{{sums}}}, %zeros, %zeros, 0, 1, 1, 0, 0;"

    def cycles(mmas):
        maxima = "max.f32 %r0, %t, %t;" * 2000
        body = f""".reg .b32 %sum<64>; .reg .b64 %zeros; .reg .b32 %begin, %end;
            bfe.u32 %r0, %smem, 4, 14; cvt.u64.u32 %zeros, %r0;
            IF(%t, lt, 128) wgmma.fence.sync.aligned; {mma * mmas}
            wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; ENDIF
            IF(%t, ge, 128) {maxima} ENDIF"""
        return profile(body, threads=256, target="sm_90a")["modelled"]["longest_cluster_cycles"]

    # The maxima alone take 4000 cycles, and 100 wgmmas last for 6400.
    assert 1.7 < cycles(100) / cycles(0) < 2.2


def test_reports(profile, tmp_path):
    report = profile(mma_stream(200, n=256))
    summary = report["modelled"]
    assert summary["limiting_unit"] == "tensor core"
    assert summary["utilisation"] * summary["cta_cycles"] == pytest.approx(200 * 128)
    assert summary["waits"]["warp 1"]["'done'"] > 0.95

    bars = [event for event in report["traceEvents"] if event["name"] == "MMA"]
    assert sum(bar["dur"] for bar in bars) * 1000 == pytest.approx(200 * 128, rel=0.01)
    text = (tmp_path / "snippet.txt").read_text()
    assert text.startswith("snippet on a modelled B200.")
    assert f"Tensor-core utilisation: {summary['utilisation']:.1%}" in text
