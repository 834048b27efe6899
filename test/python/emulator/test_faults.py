"""Each faulty kernel is caught at both levels and for every seed, and its twin never is."""

import pytest

from .faults import FAULTS
from .protocol_bugs import BUGS, CORRECT, HIDDEN
from .snippets import Snippet, each


@each(BUGS | FAULTS)
def test_fault_is_caught(snippet):
    snippet.assert_caught()


@each(BUGS | FAULTS | CORRECT)
def test_correct_kernel_raises_no_alarm(snippet):
    snippet.assert_clean()


@each(HIDDEN)
def test_bug_that_the_input_never_reaches_raises_no_alarm(snippet):
    snippet.assert_clean(repaired=False)


def test_shared_memory_over_the_limit_is_refused():
    static = 1024  # The snippet's barriers, padded to the alignment of `smem`.
    Snippet("", shared=232448 - static).run()
    with pytest.raises(ValueError, match=r"233472.*232448"):
        Snippet("", shared=233472 - static).run()


@pytest.mark.full
@each(BUGS | FAULTS | CORRECT)
def test_both_twins_are_valid_ptx(snippet, tmp_path):
    snippet.assemble(False, tmp_path)
    snippet.assemble(True, tmp_path)
