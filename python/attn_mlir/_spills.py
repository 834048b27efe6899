"""Writes ptxas's spills back into PTX, so that the emulator's clock counts them."""

import os
import re
import shutil
import subprocess
import tempfile
import warnings
from collections import defaultdict
from pathlib import Path

from . import _cache, _native

# Either the PTX line of the machine instructions that follow, or an access to local memory.
_LISTING = re.compile(r'"\.nv_debug_ptx_txt", line (\d+)|\b(LDL|STL)\S*?(?:\.(64|128))? ')
_STATEMENT_END = re.compile(r"[;:{}]\s*(//.*)?$")


def for_clock(ptx: bytes) -> bytes:
    """The same PTX, unless a profile is asked for. Lines keep their numbers."""
    if not os.environ.get("ATTN_EMULATOR_PROFILE"):
        return ptx
    ptxas = _native.ptxas_path()
    key = [_cache.fingerprint(ptxas), b"spills", ptx]
    try:
        listing = _cache.fetch(key, lambda: _list_spills(ptxas, ptx))
    except subprocess.CalledProcessError as failure:
        reason = failure.stderr.decode(errors="replace").strip()
        warnings.warn(f"the profile leaves out spills: {reason}", RuntimeWarning, stacklevel=3)
        return ptx
    return _insert(ptx.decode("latin-1"), listing.decode()).encode("latin-1") if listing else ptx


def _list_spills(ptxas: Path, ptx: bytes) -> bytes:
    """The machine code with its PTX lines, or nothing if no register is spilled."""
    target = re.search(rb"^\s*\.target\s+(\w+)", ptx, re.MULTILINE)
    with tempfile.TemporaryDirectory(prefix="attn-") as folder:
        source, cubin = Path(folder, "kernel.ptx"), Path(folder, "kernel.cubin")
        source.write_bytes(ptx)
        options = ["-v", "-lineinfo", *(["-arch", target[1].decode()] if target else [])]
        run = subprocess.run(
            [ptxas, *options, source, "-o", cubin], capture_output=True, check=True
        )
        if not re.search(rb"\b[1-9]\d* bytes spill", run.stderr):
            return b""
        nvdisasm = shutil.which("nvdisasm", path=ptxas.parent) or shutil.which("nvdisasm")
        if not nvdisasm:
            raise FileNotFoundError(
                "this kernel spills registers, so profiling it needs nvdisasm: "
                "run 'pip install nvidia-cuda-nvdisasm'"
            )
        return subprocess.run(
            [nvdisasm, "-c", "-gp", cubin], capture_output=True, check=True
        ).stdout


def _insert(ptx: str, listing: str) -> str:
    lines = ptx.split("\n")
    added: dict[int, str] = defaultdict(str)
    index = 0
    for line, opcode, bits in _LISTING.findall(listing):
        if line:
            index = int(line) - 1
        # The kernel's own accesses count already, and those of a prologue hardly matter.
        elif not re.search(r"\.(local|entry|func)\b", lines[index]):
            earlier = (i for i in reversed(range(index)) if _STATEMENT_END.search(lines[i]))
            added[next(earlier) + 1] += _access(opcode, int(bits or 32) // 32)
    return "\n".join(added[index] + line for index, line in enumerate(lines))


def _access(opcode: str, count: int) -> str:
    """It takes the time of the spill, and leaves the kernel's own registers alone."""
    kind = f"local.v{count}.b32" if count > 1 else "local.b32"
    words = "{" + ", ".join(f"word{i}" for i in range(count)) + "}"
    access = (
        f"ld.{kind} {words}, [spilled];" if opcode == "LDL" else f"st.{kind} [spilled], {words};"
    )
    return f"{{ .local .align 16 .b8 spilled[16]; .reg .b32 word<{count}>; {access} }} "
