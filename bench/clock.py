"""Models the prefill workloads with the emulator's clock. It needs no GPU and measures nothing.

    python bench/clock.py --target sm_100a 'd128|d512'

Two emulated SMs get a slice of each workload, and stand for the whole chip. ATTN_SCHEDULE passes
schedule parameters, and --keep saves each summary and timeline.
"""

import argparse
import json
import os
import re
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

import attn_mlir


class Chip(NamedTuple):
    sms: int
    flops_per_cycle: int
    hertz: float


CHIPS = {
    "sm_90a": Chip(132, 4096, 1.7e9),
    "sm_100a": Chip(148, 8192, 1.855e9),
    "sm_103a": Chip(148, 8192, 1.855e9),
}
EMULATED_SMS = 2
# Enough rows for several whole tiles of every size that the schedules use.
ROWS = 1536
LEAST_SCORES = 2**23


def model(w: dict[str, Any], target: str, folder: Path) -> tuple[float, str]:
    """The tensor-core utilisation, with masked scores not counted as work, and the busiest unit."""
    group, sk, d, dv = w["hq"] // w["hkv"], w["sk"], w["d"], w.get("dv", w["d"])
    causal = w.get("causal", False)
    sq = w["sq"] if causal else min(w["sq"], ROWS)
    scores = np.minimum(np.arange(sq) + 1, w.get("window", sk)).sum() if causal else sq * sk
    # Packing heads shapes the tiles, which matters little unless rows are short.
    if "window" not in w:
        group = min(group, 2)
    heads = -(-LEAST_SCORES // (scores * group))

    rng = np.random.default_rng(0)
    dtype = ml_dtypes.float8_e4m3fn if w.get("fp8") else ml_dtypes.bfloat16
    shapes = (1, sq, heads * group, d), (1, sk, heads, d), (1, sk, heads, dv)
    q, k, v = (rng.standard_normal(shape, np.float32).astype(dtype) for shape in shapes)
    window = (w["window"] - 1, 0) if "window" in w else None
    os.environ.update(ATTN_EMULATOR_PROFILE=str(folder), ATTN_EMULATOR_SMS=str(EMULATED_SMS))
    options = dict(causal=causal, window=window, softcap=w.get("softcap"), target=target)
    attn_mlir.attention(q, k, v, **options)

    (report,) = folder.glob("*prefill.json")
    summary = json.loads(report.read_text())["modelled"]
    flops = 2 * scores * heads * group * (d + dv)
    return flops / summary["cta_cycles"] / CHIPS[target].flops_per_cycle, summary["limiting_unit"]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pattern", nargs="?", default="", help="of workload names")
    parser.add_argument("--target", choices=CHIPS, default="sm_100a")
    parser.add_argument("--keep", type=Path, metavar="FOLDER")
    arguments = parser.parse_args()

    chip = CHIPS[arguments.target]
    peak = chip.sms * chip.flops_per_cycle * chip.hertz / 1e12
    print(f"Modelled for {arguments.target}, with {chip.sms} SMs at {chip.hertz / 1e9} GHz")
    print(f"{'workload':24}{'of bf16 peak':>12}{'TFLOP/s':>9}  busiest unit")
    for w in json.loads(Path(__file__).with_name("workloads.json").read_text()):
        if w["sq"] == 1 or "mask_mod" in w or not re.search(arguments.pattern, w["name"]):
            continue
        with tempfile.TemporaryDirectory() as scratch:
            share, unit = model(w, arguments.target, Path(arguments.keep or scratch, w["name"]))
        print(f"{w['name']:24}{share:12.1%}{share * peak:9.0f}  {unit}", flush=True)


if __name__ == "__main__":
    main()
