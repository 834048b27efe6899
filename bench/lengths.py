"""Plots causal attention's rate over sequence lengths from 128 to 128k, odd ones included.

python bench/lengths.py measure lengths.json        on the GPU
python bench/lengths.py plot lengths.json OUT.svg   anywhere; needs matplotlib
"""

import argparse
import json
from pathlib import Path

LENGTHS = sorted({n for k in range(7, 17) for n in (2**k, 2**k + 1, 3 * 2 ** (k - 1))} | {2**17})
# How many tokens a batch has, at least.
PANELS = {"Batch 1": 1, "Batches of 16k tokens": 16384}
HEADS = {"hq": 32, "hkv": 8, "d": 128}


def run(path: Path) -> None:
    from implementations import PEERS, ours  # plotting needs no PyTorch
    from timing import measure
    from workloads import Workload

    known: dict[Workload, dict[str, float]] = {}
    panels: dict[str, list[dict[str, float]]] = {title: [] for title in PANELS}
    for title, tokens in PANELS.items():
        for n in LENGTHS:
            w = Workload("", max(round(tokens / n), 1), n, n, causal=True, **HEADS)
            if w not in known:
                result = measure(w, {"attn": ours, "cuDNN": PEERS["cudnn"]}, rounds=1)
                if "attn" in result.failures:
                    raise SystemExit(f"length {n}: {result.failures['attn']}")
                to_teraflops = w.flops / 1e9 / w.rate(1)
                known[w] = {name: rate * to_teraflops for name, rate in result.rates.items()}
            panels[title].append({"length": n, **known[w]})
    path.write_text(json.dumps(panels))


def plot(path: Path, picture: Path) -> None:
    from matplotlib import pyplot, rcParams  # measuring needs no matplotlib

    rcParams["svg.fonttype"] = "none"
    panels = json.loads(path.read_text())
    figure, axes = pyplot.subplots(1, len(panels), figsize=(9, 3.4), sharey=True, layout="tight")
    for panel, (title, points) in zip(axes, panels.items(), strict=True):
        for name in ("attn", "cuDNN"):
            shown = [point for point in points if name in point]
            panel.plot([p["length"] for p in shown], [p[name] for p in shown], ".-", label=name)
        panel.set_xscale("log", base=2)
        panel.set_xticks([2**k for k in range(7, 18, 2)], ["128", "512", "2k", "8k", "32k", "128k"])
        panel.set(title=title, xlabel="Tokens in a sequence")
        panel.grid(alpha=0.3)
    axes[0].set(ylabel="TFLOP/s", ylim=(0, None))
    axes[0].legend()
    figure.savefig(picture, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("action", choices=["measure", "plot"])
    parser.add_argument("data", type=Path)
    parser.add_argument("picture", type=Path, nargs="?", default=Path("lengths.svg"))
    arguments = parser.parse_args()
    if arguments.action == "measure":
        run(arguments.data)
    else:
        plot(arguments.data, arguments.picture)


if __name__ == "__main__":
    main()
