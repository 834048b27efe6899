"""Records what the emulator executes."""

import os
import re
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

RECORD = np.dtype(
    [("cta", "u4"), ("warp", "u4"), ("line", "u4"), ("completed", "u4"), ("values", "u8", 3)]
)


class Trace:
    """Each warp instruction that `run` executes of `ptx`, in the order of each cluster."""

    def __init__(self, ptx, run):
        self.lines = ["", *ptx.split("\n")]
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "trace")
            file.touch()  # An empty problem launches nothing.
            with mock.patch.dict(os.environ, ATTN_EMULATOR_TRACE=str(file)):
                self.result = run()
            self.events = np.fromfile(file, RECORD)
        self.executed = np.unique(self.events["line"]).tolist()

    def executed_lines(self, pattern):
        return [line for line in self.executed if re.search(pattern, self.lines[line])]

    def matches(self, pattern, completed=False):
        """Which events issue, or complete, a line that holds `pattern`."""
        on_line = np.isin(self.events["line"], self.executed_lines(pattern))
        return on_line & (self.events["completed"] == completed)
