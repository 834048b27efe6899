"""Each faulty kernel is caught at both levels and for every seed, and its twin never is."""

import pytest

from .faults import FAULTS
from .protocol_bugs import BUGS, CORRECT, HIDDEN
from .snippets import Snippet, each
from .tolerances import TOLERATED


@each(BUGS | FAULTS)
def test_fault_is_caught(snippet):
    snippet.assert_caught()


@each(BUGS | FAULTS | TOLERATED | CORRECT)
def test_correct_kernel_raises_no_alarm(snippet):
    snippet.assert_clean()


@each(TOLERATED)
def test_liberty_is_a_fault_only_at_the_strict_level(snippet):
    snippet.assert_clean(repaired=False, levels=[False])
    snippet.assert_caught(levels=[True])


@each(HIDDEN)
def test_bug_that_the_input_never_reaches_raises_no_alarm(snippet):
    snippet.assert_clean(repaired=False)


def test_shared_memory_over_the_limit_is_refused():
    static = 1024  # The snippet's barriers, padded to the alignment of `smem`.
    Snippet("INIT(full, 1)", shared=232448 - static).run()
    with pytest.raises(ValueError, match=r"233472.*232448"):
        Snippet("INIT(full, 1)", shared=233472 - static).run()


@pytest.mark.full
@each(BUGS | FAULTS | TOLERATED | CORRECT)
def test_both_twins_are_valid_ptx(snippet, tmp_path):
    snippet.assemble(False, tmp_path)
    snippet.assemble(True, tmp_path)
