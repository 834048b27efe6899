"""Times small loops with %clock, on an H100 and under the emulator's clock.

These set the model's Hopper latencies and rates. Run it with --gpu on an H100 to measure them.
"""

import argparse
import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

SHARED = 1 << 17
SOURCE_BYTES = 1 << 24
REPEATS = 256

TEMPLATE = """.version 8.8
.target sm_90a
.address_size 64
.extern .shared .align 1024 .b8 smem[];
.entry probe(.param .u64 in, .param .u64 out, .param .u32 repeats)
.reqntid {threads} .maxnreg {registers} {{
.shared .align 8 .b64 bar[2];
.reg .b32 %t, %cta, %warp, %smem, %i, %n, %parity, %a, %start, %end, %d<128>, %s<64>, %x<64>, %m<6>;
.reg .b64 %in, %out, %desc, %from;
.reg .pred %p, %first, %last, %second;
ld.param.u64 %in, [in]; ld.param.u64 %out, [out]; ld.param.u32 %n, [repeats];
mov.u32 %t, %tid.x; mov.u32 %cta, %ctaid.x; mov.u32 %smem, smem;
shr.u32 %warp, %t, 5; shfl.sync.idx.b32 %warp, %warp, 0, 31, -1;
setp.eq.u32 %first, %t, 0; setp.eq.u32 %last, %t, {threads} - 1;
setp.ge.u32 %second, %warp, {first_warps};
bfe.u32 %a, %smem, 4, 14; cvt.u64.u32 %desc, %a; or.b64 %desc, %desc, 0x4000004000010000;
@%first mbarrier.init.shared.b64 [bar], 1; @%first mbarrier.init.shared.b64 [bar+8], 1;
{setup}
bar.sync 0;
mov.u32 %i, 0;
mov.u32 %start, %clock;
LOOP: .pragma "nounroll";
and.b32 %parity, %i, 1;
{body}
NEXT: add.u32 %i, %i, 1; setp.lt.u32 %p, %i, %n; @%p bra LOOP;
mov.u32 %end, %clock;
sub.u32 %end, %end, %start; mad.wide.u32 %from, %cta, 4, %out; red.global.max.u32 [%from], %end;
setp.ne.u32 %p, %n, 0; @%p ret;
{sinks}
}}
"""


class Probe(NamedTuple):
    body: str
    threads: int = 128
    ctas: int = 1
    registers: int = 255
    shared: int = SHARED

    def ptx(self) -> str:
        names = [
            f"%{kind}{i}" for kind, n in dict(d=128, s=64, x=64, m=6).items() for i in range(n)
        ]
        used = [name for name in names if any(name + end in self.body for end in ",;}")]
        return TEMPLATE.format(
            threads=self.threads,
            registers=self.registers,
            first_warps=4 if self.threads > 128 else 1,
            body=self.body,
            setup="".join(f"ld.global.b32 {name}, [%in+{4 * i}];" for i, name in enumerate(used)),
            # Never reached, but the assembler cannot know, so it keeps the loop's work.
            sinks="".join(
                f"st.global.b32 [%out+{4 * i}], {name};"
                for i, name in enumerate(used)
                if not name.startswith("%x")
            ),
        )


def group(count: int, n: int, a: str = "%desc", first: int = 0) -> str:
    sums = ", ".join(f"%d{first + i}" for i in range(n // 2))
    flags = "1, 1, 1, 0, 0" if a == "%desc" else "1, 1, 1, 0"
    one = f"wgmma.mma_async.sync.aligned.m64n{n}k16.f32.bf16.bf16 {{{sums}}}, {a}, %desc, {flags};"
    return f"wgmma.fence.sync.aligned; {one * count} wgmma.commit_group.sync.aligned;"


def wgmmas(count: int, n: int, a: str = "%desc") -> str:
    return f"{group(count, n, a)} wgmma.wait_group.sync.aligned 0;"


def overlap(count: int, a: str) -> str:
    """Works on the first group's result while the second runs, as attention does.

    The mbarrier's loop keeps the assembler from moving the last wait ahead of that work.
    """
    return f"""{group(8, 128)} {group(count, 128, a, first=64)} wgmma.wait_group.sync.aligned 1;
        {each(64, "ex2.approx.ftz.f32 %d{i}, %d{i};")}
        {wait("bar", "1")} wgmma.wait_group.sync.aligned 0;"""


def wait(barrier: str, parity: str = "%parity") -> str:
    return f"""{{ SPIN: mbarrier.try_wait.parity.shared.b64 %p, [{barrier}], {parity};
        @!%p bra SPIN; }}"""


def load(size: int, thread: str = "%first", offset: int = 0) -> str:
    return f"""and.b32 %a, %cta, {SOURCE_BYTES // SHARED - 1};
        mad.wide.u32 %from, %a, {SHARED}, %in;
        @{thread} mbarrier.arrive.expect_tx.shared.b64 _, [bar], {size};
        @{thread} cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes
          [smem+{offset}], [%from], {size}, [bar]; {wait("bar")}"""


def chase(opcode: str, span: int = 128) -> str:
    """Eight loads that each need the one before. They go round `span` bytes, a line at a time."""
    step = f"""mad.lo.u32 %a, %i, 1024, {{i}} * 128; and.b32 %a, %a, {span - 1};
        add.u32 %a, %a, %m0; mad.wide.u32 %from, %a, 1, %in; {opcode}.u32 %m0, [%from];"""
    return each(8, step)


def each(count: int, line: str) -> str:
    return "".join(line.format(i=i, row=i % 2) for i in range(count))


def either(first: str, second: str) -> str:
    """Gives the first warpgroup, or the first of two warps, work of its own."""
    return f"@%second bra SECOND; {first} bra NEXT; SECOND: {second}"


IN_REGISTERS = "{%m2, %m3, %m4, %m5}"
EXPONENTIALS = each(64, "ex2.approx.ftz.f32 %s{i}, %s{i};")
MAXIMA = each(64, "max.f32 %s{i}, %s{i}, %m0;") + each(64, "min.f32 %s{i}, %s{i}, %m1;")
MAXIMA += MAXIMA.replace("%m0", "%m2").replace("%m1", "%m3")
SOFTMAX = (
    each(64, "max.f32 %m{row}, %m{row}, %s{i};")
    + "".join(
        each(2, f"shfl.sync.bfly.b32 %a, %m{{i}}, {step}, 31, -1; max.f32 %m{{i}}, %m{{i}}, %a;")
        for step in (1, 2)
    )
    + each(64, "fma.rn.f32 %x{i}, %s{i}, 1.5, %m{row}; ex2.approx.ftz.f32 %s{i}, %x{i};")
    + each(64, "add.f32 %m{row}, %m{row}, %s{i};")
)
VOTE_AND_BRANCH = """{{ add.f32 %s0, %s0, %m0; setp.gt.f32 %p, %s0, 0.0;
    vote.sync.any.pred %p, %p, -1; @!%p bra SKIP;
    bar.sync 1, 128; nanosleep.u32 {i}; trap; SKIP: }}"""
ARRIVE = "elect.sync _|%p, -1; @%p mbarrier.arrive.shared.b64 _, [{}];".format

PROBES = {
    "empty loop": Probe("add.f32 %s0, %s0, %m0;"),
    "8 branches on a vote": Probe(each(8, VOTE_AND_BRANCH)),
    "8 waits that pass": Probe(wait("bar", "1") * 8),
    "8 arrivals": Probe(ARRIVE("bar") * 8, 32),
    "named barrier": Probe("bar.sync 1, 128;"),
    "mbarrier round trip": Probe(
        either(ARRIVE("bar") + wait("bar+8"), wait("bar") + ARRIVE("bar+8")), 64
    ),
    "64 exponentials": Probe(EXPONENTIALS),
    "64 conversions": Probe(each(64, "cvt.rn.bf16x2.f32 %s{i}, %s{i}, %m0;")),
    "64 products": Probe(each(64, "mul.f32 %s{i}, %s{i}, %m0;")),
    "softmax": Probe(SOFTMAX),
    "softmax, 2 warpgroups": Probe(SOFTMAX, 256),
    "1 wgmma, N=128": Probe(wgmmas(1, 128)),
    "1 wgmma, N=256": Probe(wgmmas(1, 256)),
    "1 wgmma, A in registers": Probe(wgmmas(1, 128, IN_REGISTERS)),
    "4 groups of 1 wgmma": Probe(wgmmas(1, 128) * 4),
    "8 wgmmas, N=64": Probe(wgmmas(8, 64)),
    "8 wgmmas, N=128": Probe(wgmmas(8, 128)),
    "8 wgmmas, A in registers": Probe(wgmmas(8, 128, IN_REGISTERS)),
    "8 wgmmas, 2 warpgroups": Probe(wgmmas(8, 128), 256),
    "8 wgmmas, then 8 over exponentials": Probe(overlap(8, "%desc")),
    "8 wgmmas, then 8 from registers": Probe(overlap(8, IN_REGISTERS)),
    "8 wgmmas, then 16 from registers": Probe(overlap(16, IN_REGISTERS)),
    "8 wgmmas beside softmax": Probe(either(wgmmas(8, 128), SOFTMAX), 256),
    "16 wgmmas beside maxima": Probe(either(wgmmas(16, 128), MAXIMA), 256),
    "16 wgmmas beside 2 softmaxes": Probe(either(wgmmas(16, 128), SOFTMAX), 384),
    "wgmmas then softmax, 3 warpgroups": Probe(wgmmas(8, 128) + SOFTMAX.replace("%s", "%d"), 384),
    "32 wgmmas, N=32": Probe(wgmmas(32, 32)),
    "32 wgmmas, N=64": Probe(wgmmas(32, 64)),
    "32 wgmmas beside a load": Probe(either(wgmmas(32, 64), load(49152, "%last", 65536)), 160),
    "32 wgmmas, N=32, beside a load": Probe(
        either(wgmmas(32, 32), load(32768, "%last", 65536)), 160
    ),
    "8 loads by a thread": Probe(chase("ld.global"), 32),
    "8 loads of constant data": Probe(chase("ld.global.nc"), 32),
    "8 loads that pass L1 by": Probe(chase("ld.global.cg"), 32),
    "8 loads, round 8 KiB": Probe(chase("ld.global", 8192), 32),
    "load 1 KiB": Probe(load(1024), 32),
    "load 32 KiB": Probe(load(32768), 32),
    "load 128 KiB": Probe(load(SHARED), 32),
    "load 128 KiB on every SM": Probe(load(SHARED), 32, 132),
}


def model(probe: Probe) -> float:
    import attn_mlir

    out = np.zeros(1, np.uint32)
    arguments = [np.zeros(SOURCE_BYTES, np.uint8), out, np.uint32(REPEATS)]
    with tempfile.TemporaryDirectory() as os.environ["ATTN_EMULATOR_PROFILE"]:
        attn_mlir.emulate(probe.ptx(), arguments, grid=1, block=probe.threads, shared=probe.shared)
    return float(out[0]) / REPEATS


def on_gpu(ptx: str, ctas: int, threads: int, shared: int = 0) -> Callable[..., None]:
    """A function that launches the entry `probe` with integer arguments, in PyTorch's context."""
    from cuda.bindings import driver

    def call(function: Any, *arguments: object) -> Any:
        status, *results = function(*arguments)
        if status != driver.CUresult.CUDA_SUCCESS:
            raise RuntimeError(f"{function.__name__}: {status!r}")
        return results[0] if results else None

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "probe.ptx").write_text(ptx)
        subprocess.run(["ptxas", "-arch=sm_90a", "probe.ptx", "-o", "out"], cwd=folder, check=True)
        module = call(driver.cuModuleLoadData, Path(folder, "out").read_bytes())
    kernel = call(driver.cuModuleGetFunction, module, b"probe")
    limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    call(driver.cuFuncSetAttribute, kernel, limit, shared)

    def launch(*arguments: int) -> None:
        values = np.array(arguments, np.uint64)
        pointers = values.ctypes.data + 8 * np.arange(len(values), dtype=np.uint64)
        sizes = (ctas, 1, 1, threads, 1, 1, shared)
        call(driver.cuLaunchKernel, kernel, *sizes, 0, pointers.ctypes.data, 0)

    return launch


def measure(probe: Probe) -> float:
    import torch

    source = torch.zeros(SOURCE_BYTES, dtype=torch.uint8, device="cuda")
    out = torch.zeros(probe.ctas, dtype=torch.int32, device="cuda")
    launch = on_gpu(probe.ptx(), probe.ctas, probe.threads, probe.shared)
    for _ in range(2):  # The first run fills the caches.
        out.zero_()
        launch(source.data_ptr(), out.data_ptr(), REPEATS)
    return float(out.float().mean()) / REPEATS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", action="store_true", help="measure, in place of modelling")
    timer = measure if parser.parse_args().gpu else model
    print(f"Cycles for each trip of the loop, {'measured' if timer is measure else 'modelled'}")
    for name, probe in PROBES.items():
        print(f"{timer(probe):8.0f}  {name}", flush=True)


if __name__ == "__main__":
    main()
