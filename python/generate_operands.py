"""Writes attn_mlir/_operands.py from the list in AttentionOperands.td."""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
LLVM = Path("/usr/lib/llvm-22")
DTYPES = {"Float": None, "F32": "float32", "I32": "int32", "I64": "int64"}

HEADER = '''\
# Written by python/generate_operands.py. Edit AttentionOperands.td instead.
"""The operands of `attn.attention`, in the op's order."""

from typing import NamedTuple


class Operand(NamedTuple):
    name: str
    # What this package calls it.
    argument: str
    # None for any float.
    dtype: str | None
    # The names of its dimensions when sequences are neither packed nor paged.
    shape: tuple[str, ...] = ()
    may_be_scalar: bool = False
    is_matrix: bool = False
    is_clause: bool = False


# fmt: off
OPERANDS = (
'''


def describe(record: dict[str, Any]) -> str:
    flags = {
        "may_be_scalar": record["type"]["def"] != "Attn_Shaped",
        "is_matrix": record["isMatrix"],
        "is_clause": record["isClause"],
    }
    names = record["name"], record["pythonName"], DTYPES[record["element"]], tuple(record["shape"])
    fields = [repr(field).replace("'", '"') for field in names]
    switches = ", ".join(f"{flag}=True" for flag, holds in flags.items() if holds)
    return f"    Operand({', '.join(fields)}" + (
        f",\n{'':12}{switches}),\n" if switches else "),\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only fail if the file is stale")
    options = parser.parse_args()
    source = ROOT / "include/attn/Dialect/IR/AttentionOperands.td"
    command = [LLVM / "bin/llvm-tblgen", "--dump-json", source, "-I", LLVM / "include"]
    records = json.loads(subprocess.check_output(list(map(str, command))))
    entries = records["Attn_AttentionOperands"]["operands"]
    text = HEADER + "".join(describe(records[entry["def"]]) for entry in entries) + ")\n"
    path = ROOT / "python/attn_mlir/_operands.py"
    if not options.check:
        path.write_text(text)
    elif path.read_text() != text:
        sys.exit(f"{path} is stale; run python/generate_operands.py")


if __name__ == "__main__":
    main()
