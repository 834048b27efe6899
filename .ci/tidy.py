"""Runs clang-tidy on each file of a Ninja build, unless it has passed with the same inputs."""

import functools
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TIDY = "clang-tidy-22"
ROOT = Path(__file__).resolve().parent.parent
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "attn" / "tidy"


def included_files(build):
    """From each object file to the files of this checkout that went into it."""
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    files = {}
    for entry in filter(str.strip, listing.split("\n\n")):
        header, *lines = entry.strip().splitlines()
        paths = (Path(os.path.normpath(build / line.strip())) for line in lines)
        files[header.partition(": #deps")[0]] = sorted(
            {path for path in paths if path.is_relative_to(ROOT) and "cmake_pch" not in path.name}
        )
    return files


@functools.cache
def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def main():
    build = Path(sys.argv[1]).resolve()
    version = subprocess.check_output([TIDY, "--version"], text=True)
    inputs = included_files(build)
    PASSED.mkdir(parents=True, exist_ok=True)

    def passes(unit):
        output = unit["command"].split(" -o ")[-1].split(" -c ")[0].strip('"')
        files = [ROOT / ".clang-tidy", Path(unit["file"]), *inputs[output]]
        key = [version, unit["command"].replace(str(ROOT), ""), *map(digest, files)]
        stamp = PASSED / hashlib.sha256(repr(key).encode()).hexdigest()
        if stamp.exists():
            return True
        command = [TIDY, "--quiet", "-p", build, unit["file"]]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode == 0:
            stamp.touch()
        else:
            print(result.stdout, result.stderr, flush=True)
        return result.returncode == 0

    units = json.loads((build / "compile_commands.json").read_text())
    units = [unit for unit in units if not Path(unit["file"]).is_relative_to(build)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        verdicts = list(pool.map(passes, units))
    print(f"clang-tidy: {sum(verdicts)} of {len(verdicts)} files pass")
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
