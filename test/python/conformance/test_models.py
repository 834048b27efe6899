"""Every model's layer compiles for both chips, and ptxas keeps it in registers."""

import re

import pytest

from schedules.sass import assemble

from . import judge, models

QUICK = {("llama-3.1-8b", "dense")}


@pytest.mark.parametrize(
    ("name", "storage"),
    [
        pytest.param(name, storage, marks=() if (name, storage) in QUICK else pytest.mark.full)
        for name in models.LAYERS
        for storage in ("dense", "paged")
    ],
)
def test_no_spills(name, storage, where):
    kernel = judge.compiled(models.layer(name, storage), where)
    report = assemble(kernel.ptx).report
    spills = re.findall(r"(\d+) bytes spill stores, (\d+) bytes spill loads", report)
    assert spills == [("0", "0")] * kernel.ptx.count(".entry"), report
    assert "Potential Performance Loss" not in report
