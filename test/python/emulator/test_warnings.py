"""A kind of fault can be a warning, and a refusal lists every unknown form."""

import re

import pytest

import attn_mlir

from .faults import FAULTS, READ, WRITE
from .protocol_bugs import BUGS
from .snippets import Snippet, each

SURVIVABLE = ["race", "phase", "barrier", "registers", "exit", "tensor-memory", "uninitialized"]


def test_each_racing_instruction_warns_once_and_the_kernel_goes_on():
    racy = Snippet("FOR(%i, 3) st.shared.u32 [smem], %t; ENDFOR @%first RESULT(9)")
    with pytest.warns(RuntimeWarning, match=r"(?s)^race: .*at PTX line \d+: st.shared") as caught:
        assert racy.run(warn="race")[0] == 9
    assert [warning.filename.endswith("snippets.py") for warning in caught] == [True]


# Clusters that may wait for each other run in turns.
@pytest.mark.parametrize("poll", ["", "ld.acquire.gpu.global.u32 %r0, [%in];"])
def test_other_kinds_still_stop_the_kernel_after_the_warnings(poll):
    snippet = Snippet(f"{poll} {WRITE} {READ} SYNC trap;")
    with pytest.warns(RuntimeWarning, match="^race"), pytest.raises(attn_mlir.KernelFault) as stop:
        snippet.run(warn=["race", "phase"])
    assert stop.value.kind == "trap"
    with pytest.raises(attn_mlir.KernelFault, match=r"^race"):
        snippet.run(warn="exit")


@each(BUGS | FAULTS)
def test_no_fault_is_lost_when_every_kind_is_a_warning(snippet, recwarn):
    try:
        snippet.run(repaired=False, warn=SURVIVABLE)
        reports = []
    except attn_mlir.KernelFault as fault:
        reports = [fault]
    reports += [warning.message for warning in recwarn]
    assert {str(report).partition(":")[0] for report in reports} & set(snippet.kind.split("|"))


@pytest.mark.parametrize(
    ("kind", "error"), [("deadlock", ValueError), ("Race", ValueError), (True, TypeError)]
)
def test_a_kind_that_cannot_be_a_warning_is_refused(kind, error):
    with pytest.raises(error, match="race"):
        Snippet("").run(warn=kind)


def test_all_unknown_forms_are_listed_once():
    shift = "tcgen05.shift.cta_group::1.down [%a];"
    body = "\n".join([shift, "dp4a.u32.u32 %a, %t, %t, %t;", shift, "add.cc.u32 %a, %t, %t;"])
    with pytest.raises(attn_mlir.UnsupportedError) as caught:
        Snippet(body).run()
    listed = re.findall(r"PTX line (\d+): .*'(\w+)\.", str(caught.value))
    first = int(listed[0][0])
    assert listed == [(str(first + n), op) for n, op in ((0, "tcgen05"), (1, "dp4a"), (3, "add"))]
