"""Puts our SM100 prefill beside FlashAttention-4's and CUTLASS's, all under the emulator's clock.

One f16 head runs on two modelled SMs. Nothing is measured. The peers' PTX comes from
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

    def inputs(size: int) -> list[np.ndarray]:
        return [numerics.normal(seed, (1, length, 1, size), np.float16) for seed in range(3)]

    def ours(size: int, causal: bool) -> Callable[[], object]:
        return lambda: attn_mlir.attention(*inputs(size), causal=causal, target="sm_100a")

    def fa4(variant: str) -> Callable[[], object]:
        return lambda: fa4_kernels.forward(variant, length, heads=1)(attn_mlir.emulate)

    def cutlass() -> None:
        arrays = inputs(128)
        arrays.append(np.empty_like(arrays[0]))
        macros = dict(ELEMENT="half_t")
        cutlass_kernels.launch(attn_mlir.emulate, "fmha.cu", macros, arrays, (length, 1))

    peers = {
        (128, False): {"FlashAttention-4": fa4("pair")},
        (128, True): {"FlashAttention-4": fa4("causal"), "CUTLASS": cutlass},
        (256, False): {"FlashAttention-4": fa4("pair_256")},
        (256, True): {"FlashAttention-4": fa4("causal_256")},
    }
    print(f"Modelled share of the B200's 16-bit peak, at {length} tokens")
    for (size, causal), kernels in peers.items():
        scores = length * (length + 1) // 2 if causal else length**2
        for name, run in {"ours": ours(size, causal), **kernels}.items():
            total, unit = cycles(run)
            share = 4 * scores * size / total / CHIPS["sm_100a"].flops_per_cycle
            mask = "causal" if causal else "no mask"
            print(f"{size:<5}{mask:9}{name:18}{share:6.1%}  busiest unit: {unit}", flush=True)


if __name__ == "__main__":
    main()
