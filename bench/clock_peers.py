"""Puts our SM100 prefill beside FlashAttention-4's and CUTLASS's, all under the emulator's clock.

One f16 head of size 128 runs on two modelled SMs. Nothing is measured. The peers' PTX comes from
their pinned packages, by way of the tests, and takes a few minutes to compile the first time.
"""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from clock import CHIPS, EMULATED_SMS

import attn_mlir

sys.path.append(str(Path(__file__).parents[1] / "test" / "python"))
from outside import cutlass_kernels, fa4_kernels, numerics

HEAD = 128


def cycles(run: Callable[[], object]) -> tuple[float, str]:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(ATTN_EMULATOR_PROFILE=folder, ATTN_EMULATOR_SMS=str(EMULATED_SMS))
        run()
        (report,) = Path(folder).glob("*.json")
        summary = json.loads(report.read_text())["modelled"]
    return summary["cta_cycles"], summary["limiting_unit"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--length", type=int, default=4096)
    length = parser.parse_args().length
    fa4_kernels.SHAPE = shape = (1, length, 1, HEAD)
    q, k, v = (numerics.normal(seed, shape, np.float16) for seed in range(3))

    def ours(causal: bool) -> Callable[[], object]:
        return lambda: attn_mlir.attention(q, k, v, causal=causal, target="sm_100a")

    def cutlass() -> None:
        arrays = [q, k, v, np.empty_like(q)]
        macros = dict(ELEMENT="half_t")
        cutlass_kernels.launch(attn_mlir.emulate, "fmha.cu", macros, arrays, (length, 1))

    kernels = {
        ("no mask", "ours"): ours(False),
        ("no mask", "FlashAttention-4"): lambda: fa4_kernels.FA4["pair"](attn_mlir.emulate),
        ("causal", "ours"): ours(True),
        ("causal", "FlashAttention-4"): lambda: fa4_kernels.FA4["causal"](attn_mlir.emulate),
        ("causal", "CUTLASS"): cutlass,
    }
    print(f"Modelled share of the B200's 16-bit peak, at {length} tokens")
    for (mask, name), run in kernels.items():
        scores = length * (length + 1) // 2 if mask == "causal" else length**2
        total, unit = cycles(run)
        share = 4 * scores * HEAD / total / CHIPS["sm_100a"].flops_per_cycle
        print(f"{mask:9}{name:18}{share:6.1%}  busiest unit: {unit}", flush=True)


if __name__ == "__main__":
    main()
