"""Models the workloads with the emulator's clock. It needs no GPU and measures nothing.

    python bench/clock.py --target sm_100a 'd128|d512'

Two emulated SMs get a slice of each workload, and stand for the whole chip. ATTN_SCHEDULE passes
schedule parameters, and --keep saves each summary and timeline.
"""

import argparse
import json
import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

import attn_mlir


class Chip(NamedTuple):
    sms: int
    flops_per_cycle: int
    hertz: float

    @property
    def peak(self) -> float:
        """In TFLOP/s, for 16-bit inputs."""
        return self.sms * self.flops_per_cycle * self.hertz / 1e12


CHIPS = {
    "sm_90a": Chip(132, 4096, 1.7e9),
    "sm_100a": Chip(148, 8192, 1.855e9),
    "sm_103a": Chip(148, 8192, 1.855e9),
}
EMULATED_SMS = 2
# Enough rows for several whole tiles of every size that the schedules use.
ROWS = 1536
LEAST_SCORES = 2**23
# Under a short window, all later tiles are alike.
WINDOWED_ROWS = 8192


def profile(run: Callable[[], object], folder: Path | None = None) -> dict[str, dict[str, Any]]:
    """The clock's summary of each kernel that `run` launches."""
    with tempfile.TemporaryDirectory() as scratch:
        reports = folder or Path(scratch)
        os.environ.update(ATTN_EMULATOR_PROFILE=str(reports), ATTN_EMULATOR_SMS=str(EMULATED_SMS))
        run()
        return {
            report.stem: json.loads(report.read_text())["modelled"]
            for report in reports.glob("*.json")
        }


def main_kernel(summaries: dict[str, dict[str, Any]]) -> dict[str, Any]:
    return max(summaries.values(), key=lambda each: each["utilisation"] * each["cta_cycles"])


def count_cycles(w: dict[str, Any], summaries: dict[str, dict[str, Any]]) -> float:
    """Of all SMs together.

    The kernels that only copy or convert have many CTAs on an SM, which the clock does not know, so
    they count for their time in HBM. A slice of a square of scores bears its fraction of that. A
    kernel that HBM bounds also takes the time in which it has nothing to load.
    """
    share = min(w["sq"], w["sk"]) / max(w["sq"], w["sk"]) if w["sq"] > 1 else 1

    def count(kernel: dict[str, Any]) -> float:
        in_hbm = kernel["cta_cycles"] * kernel["busy"]["HBM"]
        if not kernel["utilisation"]:
            return in_hbm * share
        return max(kernel["cta_cycles"], in_hbm + EMULATED_SMS * kernel["hbm_idle_cycles"])

    return sum(map(count, summaries.values()))


def count_scores(sq: int, sk: int, causal: bool, window: int | None = None) -> int:
    if not causal:
        return sq * sk
    return int(np.minimum(np.arange(sk - sq, sk) + 1, window or sk).sum())


def slice_prefill(w: dict[str, Any]) -> dict[str, Any]:
    """Some of the heads, and some of the rows if that leaves the tiles as long as they are."""
    group, sq, sk = w["hq"] // w["hkv"], w["sq"], w["sk"]
    if not w.get("causal"):
        sq = min(sq, ROWS)
    # Packing heads shapes the tiles, which matters little unless rows are short.
    if w.get("window", sk) < ROWS:
        sq = sk = min(sk, WINDOWED_ROWS)
    else:
        group = min(group, 2)
    heads = -(-LEAST_SCORES // (group * count_scores(sq, sk, w.get("causal"), w.get("window"))))
    return w | dict(batch=1, sq=sq, sk=sk, hq=heads * group, hkv=heads)


def slice_decoding(w: dict[str, Any], chip: Chip) -> dict[str, Any]:
    """As many keys for an SM as it gets on the whole chip."""
    keys = w["batch"] * w["hkv"] * w["sk"] * EMULATED_SMS // chip.sms
    batch = max(round(keys / w["sk"]), 1)
    return w | dict(batch=batch, sk=keys // batch // 128 * 128, hq=w["hq"] // w["hkv"], hkv=1)


def make_arguments(w: dict[str, Any]) -> dict[str, Any]:
    """For `attn_mlir.attention`."""
    rng = np.random.default_rng(0)
    dtype = ml_dtypes.float8_e4m3fn if w.get("fp8") else ml_dtypes.bfloat16

    def normal(*shape: int) -> np.ndarray:
        return rng.standard_normal(shape, np.float32).astype(dtype)

    batch, sk, page, dv = w["batch"], w["sk"], w.get("page"), w.get("dv", w["d"])
    options = dict(causal=w.get("causal", False), softcap=w.get("softcap"))
    if "window" in w:
        options["window"] = (w["window"] - 1, 0)
    if page:
        pages = np.arange(batch * sk // page, dtype=np.int32).reshape(batch, -1)
        options |= dict(page_table=pages, seqlens_k=np.full(batch, sk, np.int32))
    rows = (batch * sk // page, page) if page else (batch, sk)
    q, k = normal(batch, w["sq"], w["hq"], w["d"]), normal(*rows, w["hkv"], w["d"])
    v = k[..., :dv] if w.get("latent") else normal(*rows, w["hkv"], dv)
    return dict(q=q, k=k, v=v, **options)


def attention_on(w: dict[str, Any], target: str) -> Callable[[], object]:
    return lambda: attn_mlir.attention(**make_arguments(w), target=target)


def count_flops(w: dict[str, Any]) -> int:
    """Masked scores do not count as work."""
    scores = count_scores(w["sq"], w["sk"], w.get("causal", False), w.get("window"))
    return 2 * w["batch"] * w["hq"] * scores * (w["d"] + w.get("dv", w["d"]))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pattern", nargs="?", default="", help="of workload names")
    parser.add_argument("--target", choices=CHIPS, default="sm_100a")
    parser.add_argument("--keep", type=Path, metavar="FOLDER")
    arguments = parser.parse_args()

    chip = CHIPS[arguments.target]
    print(f"Modelled for {arguments.target}, with {chip.sms} SMs at {chip.hertz / 1e9} GHz")
    print(f"{'workload':24}{'of bf16 peak':>12}{'TFLOP/s':>9}{'of HBM':>8}  busiest unit")
    for w in json.loads(Path(__file__).with_name("workloads.json").read_text()):
        # Two SMs cannot show how well uneven work is shared out.
        if "mask_mod" in w or "skewed" in w or not re.search(arguments.pattern, w["name"]):
            continue
        part = slice_decoding(w, chip) if w["sq"] == 1 else slice_prefill(w)
        folder = arguments.keep and arguments.keep / w["name"]
        summaries = profile(attention_on(part, arguments.target), folder)
        share = count_flops(part) / count_cycles(part, summaries) / chip.flops_per_cycle
        summary = main_kernel(summaries)
        figures = f"{share:12.1%}{share * chip.peak:9.0f}{summary['busy']['HBM']:8.0%}"
        print(f"{w['name']:24}{figures}  {summary['limiting_unit']}", flush=True)


if __name__ == "__main__":
    main()
