"""What `emulate` takes, what it refuses, and what its reports say."""

import contextlib
import re
import signal
from pathlib import Path

import numpy as np
import pytest

import attn_mlir
from attn_mlir import KernelFault, TensorMap, UnsupportedError

from .snippets import Snippet

HEADER = ".version 8.8\n.target sm_100a\n.address_size 64\n"


def kernel(body, name="k", attributes=""):
    return f""".entry {name}(.param .u64 out) {attributes} {{
        .reg .b32 %r<8>; .reg .b64 %rd<8>; .reg .pred %p; ld.param.u64 %rd0, [out];
        {body}
        }}\n"""


def run(body, out=None, attributes="", **options):
    out = np.zeros(64, np.uint32) if out is None else out
    ptx = HEADER + kernel(body, attributes=attributes)
    attn_mlir.emulate(ptx, [out], **dict(grid=1, block=1) | options)
    return out


@contextlib.contextmanager
def alarm(seconds):
    """Raises TimeoutError the way that Ctrl-C raises KeyboardInterrupt."""

    def ring(*_):
        raise TimeoutError

    before = signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def test_the_manuals_example_and_its_report():
    page = Path(__file__).parents[3].joinpath("docs/emulator.md").read_text()
    example, report = re.findall(r"```(?:python)?\n(.*?)\n```", page, re.DOTALL)[:2]
    exec(example, {})
    with pytest.raises(KernelFault) as caught:
        exec(example.replace("  bar.sync 0;\n", ""), {})
    assert str(caught.value) == report


def test_every_cta_of_a_grid_runs_once():
    body = """mov.u32 %r0, %ctaid.x; mov.u32 %r1, %ctaid.y; mov.u32 %r2, %ctaid.z;
        mad.lo.u32 %r1, %r2, 3, %r1; mad.lo.u32 %r0, %r1, 4, %r0; mad.wide.u32 %rd0, %r0, 4, %rd0;
        mov.u32 %r3, %cluster_ctarank; add.u32 %r3, %r3, 1; red.global.add.u32 [%rd0], %r3;"""
    out = run(body, grid=(4, 3, 2), cluster=(2, 1, 2))
    assert out.tolist() == [1, 2] * 6 + [3, 4] * 6 + [0] * 40


def test_an_unsupported_kernel_leaves_the_others_usable():
    ptx = HEADER + kernel("st.global.u32 [%rd0], 7;", "good") + kernel("suld.b.1d %r0;", "odd")
    out = np.zeros(1, np.uint32)
    attn_mlir.emulate(ptx, [out], grid=1, block=1, entry="good")
    assert out[0] == 7
    with pytest.raises(UnsupportedError, match=r"PTX line 10: .*'suld\.b\.1d'"):
        attn_mlir.emulate(ptx, [out], grid=1, block=1, entry="odd")
    with pytest.raises(ValueError, match="name one of: good, odd"):
        attn_mlir.emulate(ptx, [out], grid=1, block=1)


def test_an_unknown_modifier_is_never_skipped():
    with pytest.raises(UnsupportedError, match=r"'\.cc' in the instruction 'add\.cc\.u32'"):
        run("add.cc.u32 %r0, 1, 2;")


MALFORMED = {
    "add.u32 %r0, %r9, 1;": "'%r9' is not declared",
    "add.u32 %r0, %rd0, 1;": "holds 64 bits",
    "add.u32 %r0, 1;": "needs more than 2 operands",
    "add.u32 %r0, 1, 2, 3;": "takes 3 operands, but has 4",
    "bra nowhere;": "'nowhere' is not a label",
    "mov.u32 %r0, 1 / 0;": "divides by zero",
    "/* open": "comment never ends",
    "wgmma.fence.sync.aligned;": "does not exist on sm_100a",
    ".reg .b32 %x<4000000000>;": "limit is 16777216",
    ".local .b8 big[1000000];": "limit is 524288",
    ".local .b8 big[65536][65536];": "limit is 67108864",
    "{" * 100: "nest more than 64",
    "mov.u32 %r0, " + "(" * 100: "nests more than 32",
    "a" * 100_000: "token of 100000 characters",
    "mov.b64 {" + "%r0, " * 300: "more than 256 elements",
}


@pytest.mark.parametrize("body", MALFORMED, ids=lambda body: body[:30])
def test_malformed_ptx_is_refused_at_its_line(body):
    with pytest.raises(ValueError, match=f"^PTX line 6: .*{MALFORMED[body]}"):
        run(body)


def test_huge_ptx_is_refused():
    with pytest.raises(ValueError, match="limit is 67108864"):
        run(" " * 2**26)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(block=(32, 33)), "1 to 1024 threads"),
        (dict(block=(2**31, 2**31, 4)), "1 to 1024 threads"),
        (dict(block=64, attributes=".reqntid 32"), r"requires \(32, 1, 1\)"),
        (dict(grid=0), r"grid is \(0, 1, 1\)"),
        (dict(grid=-1), "grid takes 0 to 4294967295"),
        (dict(grid=(1, 1, 1, 1)), "one to three dimensions"),
        (dict(grid=3, cluster=2), "no multiple of the cluster"),
        (dict(grid=32, cluster=32), "1 to 16 CTAs"),
        (dict(cluster=1, attributes=".reqnctapercluster 2"), r"requires \(2, 1, 1\)"),
        (dict(entry="other"), "no entry 'other', only: k"),
    ],
)
def test_a_launch_that_a_gpu_would_refuse(options, message):
    with pytest.raises(ValueError, match=message):
        run("", **options)


@pytest.mark.parametrize(
    ("args", "error", "message"),
    [
        ([], ValueError, "takes 1 arguments, but got 0"),
        ([np.int32(1)], ValueError, "argument 0 has 4 bytes, but the parameter 'out' has 8"),
        ([1], TypeError, r"args\[0\] is of type int"),
        ([np.array([None])], TypeError, "array of numbers"),
    ],
)
def test_arguments_must_fit_the_parameters(args, error, message):
    with pytest.raises(error, match=message):
        attn_mlir.emulate(HEADER + kernel(""), args, grid=1, block=1)


@pytest.mark.parametrize(
    ("shape", "box", "swizzle", "message"),
    [
        ((8, 64), (8, 4), 0, "8 bytes, which is no multiple of 16"),
        ((8, 64), (8, 64), 64, "128 bytes, but its swizzle spans 64"),
        ((8, 64), (300, 64), 0, "is 300, but must be 1 to 256"),
        ((8, 64), (8, 8), 16, "0, 32, 64 or 128"),
        ((8, 60), (8, 8), 0, "120 bytes, but must be a multiple of 16"),
        ((8, 64), (8,), 0, "needs 2 box sides"),
        ((8,) * 6, (8,) * 6, 0, "1 to 5 dimensions"),
    ],
)
def test_a_tensor_map_that_the_driver_would_refuse(shape, box, swizzle, message):
    with pytest.raises(ValueError, match=message):
        TensorMap(np.zeros(shape, np.float16), box, swizzle=swizzle)


def test_only_the_arrays_given_are_reachable():
    hidden, frozen = np.zeros(1, np.uint32), np.zeros(1, np.uint32)
    frozen.flags.writeable = False
    store = "st.global.u32 [%rd0], 7;"
    with pytest.raises(KernelFault, match=r"out-of-bounds: .* global address"):
        run(store, np.uint64(hidden.ctypes.data))
    with pytest.raises(KernelFault, match=r"'args\[0\]'.* read-only"):
        run(store, frozen)
    assert hidden[0] == frozen[0] == 0
    run(store, np.uint64(hidden.ctypes.data), memory=[hidden])
    assert hidden[0] == 7


def test_a_report_names_both_accesses_in_the_ptx_and_the_source():
    body = """.shared .b32 word; mov.u32 %r0, %tid.x;
        .loc 1 10 3
        st.shared.u32 [word], 1;
        .loc 1 20 5
        ld.shared.u32 %r1, [word];"""
    ptx = HEADER + kernel(body) + '.file 1 "two.mlir"'
    with pytest.raises(KernelFault) as caught:
        attn_mlir.emulate(ptx, [np.zeros(1)], grid=1, block=2)
    assert str(caught.value) == (
        "race: a read of shared memory at 'word'+0 follows a write with no synchronisation "
        "between them\n"
        "  earlier write at PTX line 8 (two.mlir:10:3): st.shared.u32 [word], 1\n"
        "    in CTA (0, 0, 0), warp 0, lanes 0-1\n"
        "  at PTX line 10 (two.mlir:20:5): ld.shared.u32 %r1, [word]\n"
        "    in CTA (0, 0, 0), warp 0, lanes 0-1"
    )


def test_a_seed_decides_the_order_of_warps():
    body = """mov.u32 %r0, %warpid; bar.sync 0; atom.global.inc.u32 %r1, [%rd0], 1000;
        mad.wide.u32 %rd1, %r1, 4, %rd0; st.global.u32 [%rd1+4], %r0;"""

    def order(seed):
        return tuple(run(body, np.zeros(129, np.uint32), block=128, seed=seed))

    assert [order(seed) for seed in range(8)] == [order(seed) for seed in range(8)]
    assert len({order(seed) for seed in range(8)}) > 1


def test_the_first_faulty_cluster_is_the_one_reported():
    body = "mov.u32 %r0, %ctaid.x; setp.ge.u32 %p, %r0, 37; @%p trap;"
    with pytest.raises(KernelFault, match=r"(?s)^trap: .*CTA \(37, 0, 0\)"):
        run(body, grid=200)


def test_printf(capfd):
    pattern = b"%d|%5.2f|%llx|%%|%n|%c\n\0"
    ptx = f"""{HEADER}
        .extern .func (.param .b32 result) vprintf(.param .b64 a, .param .b64 b);
        .global .b8 pattern[] = {{{", ".join(map(str, pattern))}}};"""
    ptx += kernel("""
        .local .align 8 .b8 values[32];
        st.local.u32 [values], -3; st.local.f64 [values+8], 2.5;
        st.local.u64 [values+16], 0x1234567890; st.local.u32 [values+24], 65;
        cvta.global.u64 %rd1, pattern; cvta.local.u64 %rd2, values;
        { .param .b64 a; .param .b64 b; .param .b32 r; st.param.b64 [a], %rd1;
          st.param.b64 [b], %rd2; call.uni (r), vprintf, (a, b); }""")
    attn_mlir.emulate(ptx, [np.zeros(1)], grid=1, block=1)
    assert capfd.readouterr().out == "-3| 2.50|1234567890|%|n|A\n"


def test_an_endless_kernel_can_be_interrupted():
    with pytest.raises(TimeoutError), alarm(0.05):
        run("again: st.global.u32 [%rd0], 1; bra again;")


@pytest.mark.full
def test_a_loop_with_no_effect_is_a_deadlock():
    with pytest.raises(KernelFault, match=r"(?s)^deadlock: .* without a store.*PTX line 6"):
        run("again: bra again;")


def test_a_trace_that_cannot_be_written(monkeypatch, tmp_path):
    monkeypatch.setenv("ATTN_EMULATOR_TRACE", str(tmp_path))
    with pytest.raises(ValueError, match="cannot open the trace"):
        Snippet("").run()
