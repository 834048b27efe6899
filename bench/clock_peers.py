"""Puts our SM100 kernels beside FlashAttention-4's under the emulator's clock, and that beside the
rates that its authors have published for a B200. Nothing is measured here.

FlashAttention-4's own interface chooses its kernels. It comes from its pinned package, by way of
the tests, and needs PyTorch. Each row takes half a minute to compile the first time.
"""

import argparse
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from clock import (
    CHIPS,
    EMULATED_SMS,
    attention_on,
    count_cycles,
    count_flops,
    make_arguments,
    profile,
)

import attn_mlir

sys.path.append(str(Path(__file__).parents[1] / "test" / "python"))
from emulator.hopper.case import aligned_copy
from outside import fa4_interface_kernels

TARGET = "sm_100a"


def unmasked(d: int, **more: Any) -> dict[str, Any]:
    """Some of the queries of a head of 8192 tokens."""
    return dict(batch=1, sq=2048, sk=8192, hq=1, hkv=1, d=d) | more


def causal(d: int, length: int = 8192, **more: Any) -> dict[str, Any]:
    heads = max(8192 // length, 1)
    return dict(batch=1, sq=length, sk=length, hq=heads, hkv=heads, d=d, causal=True) | more


def decoding(heads: int, d: int, **more: Any) -> dict[str, Any]:
    return dict(batch=2, sq=1, sk=8192, hq=heads, hkv=1, d=d) | more


ROWS = {
    "d64": unmasked(64),
    "d64-causal": causal(64),
    "d64-window128": causal(64, 2048, hq=8, hkv=1, window=128),
    "d128": unmasked(128),
    "d128-causal": causal(128),
    "d128-1k-causal": causal(128, 1024),
    "d192": unmasked(192, dv=128),
    "d192-causal": causal(192, dv=128),
    "d256": unmasked(256, sq=1024),
    "d256-4k-causal": causal(256, 4096),
    "fp8": unmasked(128, fp8=True),
    "fp8-causal": causal(128, fp8=True),
    "decode-gqa": decoding(4, 128, batch=4),
    "decode-mla-h16": decoding(16, 576, dv=512, latent=True),
    "decode-mla-h128": decoding(128, 576, dv=512, latent=True),
    # Its CTAs each take a tile of keys, so these are some of the keys. Ours need all of them.
    "atomic-backward-d128": unmasked(128, sq=8192, sk=1024, backward="atomic"),
    "backward-d64-4k-causal": causal(64, 4096, hq=1, hkv=1, backward="deterministic"),
    "backward-d128-4k-causal": causal(128, 4096, hq=1, hkv=1, backward="deterministic"),
}

#: TFLOP/s, from the pull requests of Dao-AILab/flash-attention with these numbers.
PUBLISHED = {
    2605: {"d64": 863, "d64-causal": 797},
    2280: {"d128": 1535, "d128-causal": 1418, "atomic-backward-d128": 1360},
    2270: {"d192": 1556, "d192-causal": 1494},
    2642: {"fp8-causal": 1662},
}


def add_gradient(w: dict[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """Stand-ins for the forward pass's results: no kernel's time depends on their values."""
    out = np.zeros((w["batch"], w["sq"], w["hq"], w.get("dv", w["d"])), ml_dtypes.bfloat16)
    lse = np.full((w["batch"], w["hq"], w["sq"]), np.log(w["sk"]), np.float32)
    return arguments | dict(out=out, lse=lse, dout=out.copy())


def run_ours(w: dict[str, Any]) -> None:
    if "backward" not in w:
        attention_on(w, TARGET)()
        return
    arguments = add_gradient(w, make_arguments(w))
    arrays = [arguments.pop(name) for name in ("q", "k", "v", "out", "lse", "dout")]
    attn_mlir.attention_backward(*arrays, **arguments, target=TARGET)


def run_theirs(w: dict[str, Any]) -> None:
    arguments = make_arguments(w)
    arrays = {name: arguments[name] for name in "qkv"}
    options = dict(causal=arguments["causal"])
    if "window" in w:
        options |= dict(window_size_left=w["window"] - 1, window_size_right=0)
    if w.get("fp8"):
        # Its fp8 kernel now rescales at every new maximum, which costs it a quarter of its speed on
        # random scores. Equal scores are its best case, and match the kernel that was published.
        arrays["q"] = np.zeros_like(arrays["q"])
    if w.get("latent"):
        q, k, dv = arrays["q"], arrays["k"], w["dv"]
        arrays |= dict(qv=q[..., :dv], q=q[..., dv:], k=k[..., dv:])
    if "backward" in w:
        arrays = add_gradient(w, arrays)
        options["deterministic"] = w["backward"] == "deterministic"
    function = "_flash_attn_bwd" if "backward" in w else "_flash_attn_fwd"
    arrays = {name: aligned_copy(array) for name, array in arrays.items()}
    fa4_interface_kernels.call(attn_mlir.emulate, function, arrays, EMULATED_SMS, **options)


def model(run: Callable[[dict[str, Any]], None], w: dict[str, Any]) -> float:
    """In TFLOP/s. By custom, a backward pass counts as five products where a forward has two."""
    flops, chip = count_flops(w), CHIPS[TARGET]
    if "backward" in w:
        dv = w.get("dv", w["d"])
        flops *= (3 * w["d"] + 2 * dv) / (w["d"] + dv)
    return flops / count_cycles(w, profile(lambda: run(w))) / chip.flops_per_cycle * chip.peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="of the rows' names")
    pattern = parser.parse_args().pattern
    published = {name: rate for rates in PUBLISHED.values() for name, rate in rates.items()}

    print(f"{'Modelled TFLOP/s':28}{'ours':>6}{'FA4':>6}{'ratio':>7}{'published':>11}{'error':>7}")
    for name, w in ROWS.items():
        if not re.search(pattern, name):
            continue
        theirs = model(run_theirs, w)
        if w.get("backward") == "atomic":
            line = f"{name:28}{'':6}{theirs:6.0f}{'':7}"
        else:
            ours = model(run_ours, w)
            line = f"{name:28}{ours:6.0f}{theirs:6.0f}{ours / theirs:7.3f}"
        if name in published:
            line += f"{published[name]:11}{theirs / published[name] - 1:+7.0%}"
        print(line, flush=True)


if __name__ == "__main__":
    main()
