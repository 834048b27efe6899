"""Assembles PTX and finds the loops of its machine code."""

import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple


def tool(name):
    """A CUDA program from the pinned packages, or else from PATH."""
    packaged = Path(sysconfig.get_path("purelib"), "nvidia/cu13/bin")
    found = shutil.which(name, path=f"{packaged}{os.pathsep}{os.environ['PATH']}")
    assert found, f"{name} is not installed"
    return found


class Assembly(NamedTuple):
    #: What ptxas says of registers, spills and lost performance.
    report: str
    sass: str

    @property
    def opcodes(self):
        return count_opcodes(self.sass)

    def loops(self):
        """The opcodes between each backward branch and its target.

        ptxas moves the retries of barrier waits behind the kernel's last EXIT, from where they
        branch back into its body. Those are no loops.
        """
        found = []
        for text in self.sass.split(".section\t.text")[1:]:
            body = text[: text.rindex("EXIT")]
            for branch in re.finditer(r"BRA\S* .*`\((\.L_x_\d+)\)", body):
                if 0 <= (start := body.find(f"\n{branch[1]}:")) < branch.start():
                    found.append(count_opcodes(body[start : branch.end()]))
        return found

    def steady_softmax_loop(self):
        """The shortest loop that reads tensor memory and exponentiates 128 scores."""
        loops = [
            loop
            for loop in self.loops()
            if loop["LDTM"] and loop["F2FP"] >= 64 and loop["MUFU"] >= 64
        ]
        return min(loops, key=Counter.total)


def count_opcodes(sass):
    return Counter(re.findall(r"/\*[0-9a-f]{4,}\*/\s+(?:@\S+ )?([A-Z0-9]+)", sass))


def assemble(ptx):
    target = re.search(r"^\.target (\w+)", ptx, re.MULTILINE)[1]
    with tempfile.TemporaryDirectory() as folder:

        def run(name, *arguments):
            command = [tool(name), *arguments]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
            assert done.returncode == 0, done.stderr
            return done.stdout + done.stderr

        Path(folder, "kernel.ptx").write_text(ptx)
        report = run("ptxas", "-v", f"-arch={target}", "kernel.ptx", "-o", "kernel.cubin")
        return Assembly(report, run("nvdisasm", "--print-code", "kernel.cubin"))
