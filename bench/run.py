"""Checks and times every workload, ours beside the peers', on the GPU at hand.

    python bench/run.py [--only REGEX] [--peers cudnn,flex] [--json FILE]

Prints the table of docs/performance.md. A peer that is missing or refuses a workload shows as "-";
a failure of ours is printed, and makes the exit status 1.
"""

import argparse
import json
import statistics
import sys
from pathlib import Path

import torch
from implementations import PEERS, ours
from timing import Result, measure
from workloads import Workload, load_workloads


def card_speed(results: dict[Workload, Result]) -> float | None:
    """How this card compares with the one that the targets were set on, by cuDNN's rates."""
    ratios = [
        result.rates["cudnn"] / w.cudnn
        for w, result in results.items()
        if w.cudnn and "cudnn" in result.rates
    ]
    return statistics.median(ratios) if ratios and "H100" in torch.cuda.get_device_name() else None


def print_table(results: dict[Workload, Result], names: list[str]) -> None:
    speed = card_speed(results)
    header = ["Workload", "Unit", *names, *(["FA3 or FlashMLA", "Target"] if speed else [])]
    print("|", " | ".join(header), "|")
    print("|---|---|" + "--:|" * (len(header) - 2))
    gains = []
    for w, result in results.items():
        rates = [result.rates.get(name, 0) for name in names]
        if speed:
            scale = result.rates["cudnn"] / w.cudnn if w.cudnn else speed
            rates += [w.rival * scale, w.target * scale]
            if w.rival and "ours" in result.rates:
                gains.append(result.rates["ours"] / (w.rival * scale))
        cells = [f"{rate:.0f}" if rate else "-" for rate in rates]
        print("|", " | ".join([w.name, w.unit, *cells]), "|")
    if gains:
        print(f"\nGeometric mean against FA3 and FlashMLA: {statistics.geometric_mean(gains):.3f}")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", default="", help="a pattern of workload names")
    parser.add_argument("--peers", default="cudnn,flex", help=f"any of {', '.join(PEERS)}")
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    peers = {name: PEERS[name] for name in arguments.peers.split(",") if name}

    results = {}
    for w in load_workloads(arguments.only):
        results[w] = measure(w, {"ours": ours, **peers})
        print(w.name, results[w].failures.get("ours", "done"), file=sys.stderr, flush=True)

    device = torch.cuda.get_device_name()
    print(f"{device}, PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}\n")
    print_table(results, ["ours", *peers])
    if arguments.json:
        table = {w.name: result._asdict() for w, result in results.items()}
        arguments.json.write_text(json.dumps({"device": device, "results": table}, indent=1))
    return int(any("ours" in result.failures for result in results.values()))


if __name__ == "__main__":
    sys.exit(main())
