"""Feeds the tools seeded mutants of the test IR, and fails if one crashes or hangs."""

import argparse
import json
import random
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
NUMBER = r"(?<![A-Za-z%_\d.])\d+|(?<=x)\d+(?=x)"
NUMBERS = [0, 1, 2, 3, 7, 8, 16, 24, 32, 64, 65, 128, 256, 1024, 2**31 - 1, 2**31, 2**63 - 1, -1]
FAMILIES = [
    ["f16", "bf16", "f32", "f64", "f8E4M3FN", "f8E5M2", "i1", "i8", "i16", "i32", "i64", "index"],
    ["fragment", "rows", "lane_fragment"],
    ["sm_90a", "sm_100a", "sm_103a"],
    ["acquire", "wait"],
    ["commit", "release"],
    ["pair", "cluster", "cta"],
    ["transposed", "one_way", "leader", "multicast", "by mma", "unaligned", ""],
    ["addf", "divf", "remf", "maximumf", "minnumf", "subf", "mulf"],
    ["addi", "muli", "divui", "remsi", "ceildivsi", "floordivsi", "shli", "subi", "maxui"],
    ["instance", "thread_id", "cta_rank", "sm_count"],
]


def load_seeds() -> tuple[list[str], list[str]]:
    """Programs that compile, and fragments that mostly do not."""

    def read(*patterns):
        paths = sorted(path for pattern in patterns for path in ROOT.glob(pattern))
        parts = (part for path in paths for part in path.read_text().split("// -----"))
        return [re.sub(r"\s*//.*", "", part) for part in parts]

    return read("examples/*.mlir", "test/Execute/*.mlir"), read("test/[ACDT]*/*.mlir")


def replace(text: str, pattern: str, choices: list, rng: random.Random) -> str:
    """Changes one match, or all equal ones, which more often leaves the types agreeing."""
    if not (matches := list(re.finditer(pattern, text))):
        return text
    chosen, new = rng.choice(matches), str(rng.choice(choices))
    if rng.random() < 0.5:
        return text[: chosen.start()] + new + text[chosen.end() :]
    return re.sub(pattern, lambda match: new if match[0] == chosen[0] else match[0], text)


def mutate(text: str, rng: random.Random) -> str:
    kind = rng.randrange(8)
    if kind < 2:
        return replace(text, NUMBER, NUMBERS, rng)
    if kind < 4:
        family = rng.choice(FAMILIES)
        return replace(text, rf"(?:\b|(?<=x))({'|'.join(filter(None, family))})\b", family, rng)
    if kind < 6:
        name = r"%\w+\b(?! =|:)" if kind == 4 else r"!\w+\b(?![.]| =)"
        return replace(text, name, re.findall(name, text) or [""], rng)
    # An op's continuation lines stay with it.
    ops = re.split(r"\n(?! *(?::|->|to |signal |iter_args))", text)
    op = ops[rng.randrange(len(ops))]
    if rng.random() < 0.7:
        ops.remove(op)
    if rng.random() < 0.6:
        ops.insert(rng.randrange(len(ops) + 1), op)
    return "\n".join(ops)


def editor_session(text: str) -> bytes:
    document = dict(uri="test:///mutant.mlir", languageId="mlir", version=1, text=text)
    messages = [
        dict(id=0, method="initialize", params=dict(capabilities={})),
        dict(method="textDocument/didOpen", params=dict(textDocument=document)),
        dict(id=1, method="shutdown"),
        dict(method="exit"),
    ]
    return "\n// -----\n".join(json.dumps(dict(jsonrpc="2.0", **m)) for m in messages).encode()


def is_refused(text: str) -> bool:
    return subprocess.run(["fa-opt"], input=text.encode(), capture_output=True).returncode == 1


def make_case(seeds: tuple[list[str], list[str]], rng: random.Random) -> tuple[list[str], bytes]:
    # Most mutants stop at the verifier, so most cases search for one that gets further.
    deep = rng.random() < 0.7
    text = rng.choice(seeds[not deep])
    for _ in range(rng.choice([1, 2, 4, 8] if deep else [1, 2])):
        mutants = (mutate(text, rng) for _ in range(10))
        text = next((m for m in mutants if m != text and not (deep and is_refused(m))), text)
    tool = rng.random()
    # Upstream's server reads documents itself, so the limits on input do not guard it.
    if tool < 0.05 and not re.search(r"#\d{4}", text):
        return ["fa-lsp-server", "-lit-test"], editor_session(text)
    if tool < 0.25:
        passes = ["attn-expand", "attn-check-protocol", "attn-layout-storage", "canonicalize"]
        passes += ["attn-lower-pipelines", "attn-specialize-roles", "attn-plan-launches"]
        chosen = rng.sample([*passes, "convert-attn-to-nvvm"], rng.randrange(5))
        return ["fa-opt", *(f"--{name}" for name in chosen)], text.encode()
    data = bytearray(text.encode())
    if tool < 0.35:
        command = ["fa-opt", "--emit-bytecode"]
        data = bytearray(subprocess.run(command, input=data, capture_output=True).stdout) or data
        if data:
            data[rng.randrange(len(data))] = rng.randrange(256)
    targets = [] if "target =" in text else ["--target", rng.choice(FAMILIES[2])]
    return ["fa-compile", "-", "--report", "-", *targets], bytes(data)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("folder", type=Path, help="where to keep inputs that fail")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    seeds, outcomes = load_seeds(), Counter()
    for seed in range(options.first, options.first + options.count):
        command, data = make_case(seeds, random.Random(seed))
        try:
            run = subprocess.run(command, input=data, capture_output=True, timeout=120)
            explained = run.returncode in (1, 2) and b"error" in run.stderr
            outcome = "accepted" if run.returncode == 0 else "refused" if explained else "crashed"
        except subprocess.TimeoutExpired:
            outcome = "hung"
        outcomes[outcome] += 1
        if outcome in ("crashed", "hung"):
            options.folder.mkdir(parents=True, exist_ok=True)
            (path := options.folder / f"{seed}.mlir").write_bytes(data)
            print(f"{outcome}: {' '.join(command)} < {path}", flush=True)
    print(dict(outcomes))
    sys.exit(set(outcomes) != {"accepted", "refused"})


if __name__ == "__main__":
    main()
