"""Writes docs/ops.md and docs/passes.md from the dialect's TableGen files."""

import argparse
import json
import re
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
LLVM = Path("/usr/lib/llvm-22")
NOTICE = "<!-- Written by docs/generate.py. Edit the .td files instead. -->"
SECTIONS = {
    "HostOps.td": "Attention and launch plans",
    "KernelOps.td": "Kernels and roles",
    "StorageOps.td": "Storage",
    "SyncOps.td": "Pipelines and barriers",
    "AsyncOps.td": "TMA, MMAs and tensor memory",
    "TileOps.td": "Register tiles",
    "ThreadCopyOps.td": "Copies by threads, and mma.sync",
    "LoweredOps.td": "Ops that only the lowering emits",
}

Record = dict[str, Any]


class Records:
    """The definitions in one TableGen file and in what it includes."""

    def __init__(self, path: str) -> None:
        command = [LLVM / "bin/llvm-tblgen", "--dump-json", ROOT / path]
        command += ["-I", ROOT / "include", "-I", LLVM / "include"]
        self.all = json.loads(subprocess.check_output(list(map(str, command))))

    def of(self, kind: str, file: str = "") -> list[Record]:
        """In the order of their lines."""
        records = (self.all[name] for name in self.all["!instanceof"][kind])
        chosen = [record for record in records if record["!locs"][0].startswith(file)]
        return sorted(chosen, key=lambda record: int(record["!locs"][0].rpartition(":")[2]))


def prose(text: str | None) -> str:
    return textwrap.dedent(text or "").strip()


def entry(title: str, record: Record) -> Iterator[str]:
    yield f"### `{title}`"
    yield f"{record['summary'][0].upper()}{record['summary'][1:]}."
    if example := prose(record.get("example")):
        yield f"```mlir\n{example}\n```"
    yield prose(record["description"])


def syntax(op: Record) -> str:
    """The assembly format, without the parts that only a parser needs."""
    text = re.sub(r"`` custom<(SameType|RowBound)>.*|attr-dict\S*", "", op["assemblyFormat"] or "")
    text = re.sub(r"`` custom<Indices>\(.*?\)", "`[` $indices `]`", text)
    text = re.sub(r"`` custom<OptionalIndex>\(.*?\)", "(`[` $index `]`)?", text)
    text = re.sub(r"custom<SlotOrIndex>[^`]*", "$index ", text)
    text = re.sub(r"custom<Signal>[^`]*?\$staticSignalIndex\)", "$signal", text)
    text = re.sub(r"qualified\((type\(\$\w+\))\)", r"\1", text)
    text = " ".join(text.replace("^", "").split()).replace("`", "'")
    return f"Syntax: `attn.{op['opName']} {text}`" if "$" in text else ""


def ops_page(records: Records) -> Iterator[str]:
    yield from ["# Op reference", NOTICE, prose(records.all["Attn_Dialect"]["description"])]
    yield (
        "In a syntax line, quoted text is literal, `$name` is an operand or attribute, "
        "and `( )?` is optional."
    )
    yield "## Types and attributes"
    for kind, sigil in (("TypeDef", "!"), ("AttrDef", "#")):
        for record in records.of(kind, "AttnTypes.td"):
            yield from entry(f"{sigil}attn.{record['mnemonic']}", record)
    for file, title in SECTIONS.items():
        if ops := records.of("Attn_Op", file):
            yield f"## {title}"
        for op in ops:
            yield from [*entry(f"attn.{op['opName']}", op), syntax(op)]


def passes_page(records: Records) -> Iterator[str]:
    yield from ["# Pass reference", NOTICE]
    yield (
        "Each pass is an option of `fa-opt`. `--attn-compile` runs those of the first section as "
        "`fa-compile` does, in the order of [Pipeline.cpp](../lib/Pipeline/Pipeline.cpp). It takes "
        "`allow-undecided` and the options of `--attn-expand`: "
        "`fa-opt --attn-compile=target=sm_90a FILE`."
    )
    yield "## Passes"
    yield from pass_entries(records)
    yield from ["## For higher-level compilers", "See [Integration](integration.md)."]
    yield from pass_entries(Records("include/attn/Integration/Passes.td"))


def pass_entries(records: Records) -> Iterator[str]:
    for record in records.of("Pass", "Passes.td"):
        yield from entry(f"--{record['argument']}", record)
        options = [records.all[option["def"]] for option in record["options"]]
        yield "\n".join(f"- `{option['argument']}`: {option['description']}" for option in options)


def missing_examples(records: Records, test: Path) -> list[str]:
    """The ops that have no example, or one with a line that `test` lacks."""
    lines = {line.strip() for line in test.read_text().splitlines()}
    return [
        f"attn.{op['opName']} has no example that stands in {test}"
        for op in records.of("Attn_Op")
        if not op["example"] or {line.strip() for line in prose(op["example"]).splitlines()} - lines
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only fail if a page is stale")
    parser.add_argument("--check-examples", type=Path, metavar="TEST", help="only look them up")
    options = parser.parse_args()
    ops = Records("include/attn/Dialect/IR/AttnOps.td")
    if options.check_examples:
        sys.exit("\n".join(missing_examples(ops, options.check_examples)) or None)
    pages = {"ops.md": ops_page(ops), "passes.md": passes_page(Records("include/attn/Passes.td"))}
    for name, paragraphs in pages.items():
        path, text = ROOT / "docs" / name, "\n\n".join(filter(None, paragraphs)) + "\n"
        if not options.check:
            path.write_text(text)
        elif path.read_text() != text:
            sys.exit(f"{path} is stale; run docs/generate.py")


if __name__ == "__main__":
    main()
