"""The SM100 prefill schedule overlaps and skips the work that it is built to."""

import functools
import itertools

import numpy as np
import pytest

from conformance import inputs

from . import shipped

STEPS = 8


@functools.cache
def one_work_tile(causal=False, peaked=False):
    """If causal, only two of the steps cross the diagonal."""
    inputs.rng = np.random.default_rng(0)
    args = inputs.dense(256, 128 * STEPS, hq=1, causal=causal, num_splits=1)
    args = shipped.peaked(args) if peaked else inputs.scaled(args, q=0.5)
    return shipped.Run(args, "sm_100a")


def first_warp(run, role):
    roles = run.launch_at(run.events["line"][0])["roles"]
    return next(each["first_warp"] for each in roles if each["name"] == role)


def softmax_steps(run, tile):
    """For each step, the indices of a softmax warp's events from its first load of scores on."""
    own = run.of_warp(first_warp(run, f"softmax[{tile}]"))
    loads = np.flatnonzero(own & run.matches(r"tcgen05\.ld"))
    starts = loads.reshape(STEPS, -1)[:, 0]
    events = np.flatnonzero(own)
    return np.split(events, np.searchsorted(events, starts))[1:]


def accumulators(run):
    """The column of each MMA's result, by the index of its event."""
    indices = np.flatnonzero(run.matches(r"tcgen05\.mma"))
    return dict(zip(indices, run.events["values"][indices, 2] >> 32 & 0xFFFF, strict=True))


@pytest.mark.parametrize("tile", [0, 1])
def test_one_tile_multiplies_during_the_other_tiles_softmax(tile, tmp_path, monkeypatch):
    monkeypatch.setenv("ATTN_EMULATOR_PROFILE", str(tmp_path))  # Events come in modelled time.
    run = one_work_tile.__wrapped__()
    columns = accumulators(run)
    s0, s1, o0, o1 = sorted(set(columns.values()))
    other = (s1, o1) if tile == 0 else (s0, o0)
    commits = np.flatnonzero(run.matches(r"tcgen05\.commit"))
    completions = np.flatnonzero(run.matches(r"tcgen05\.commit", completed=True))
    in_flight = np.zeros(len(run.events), bool)
    for index in (index for index, column in columns.items() if column in other):
        in_flight[index : completions[np.searchsorted(commits, index)]] = True
    exponentials = run.matches(r"ex2\.")
    for step in softmax_steps(run, tile)[1:-1]:
        assert (in_flight[step] & exponentials[step]).any()


def test_weights_arrive_in_two_parts():
    run = one_work_tile()
    stores, arrivals = run.matches(r"tcgen05\.st"), run.matches(r"mbarrier\.arrive")
    for step in softmax_steps(run, 0):
        order = "".join("s" if stores[i] else "a" * arrivals[i].item() for i in step)
        assert order.lstrip("a").startswith("sssasa")

    # The product starts on the first part, and waits for the second only after six of eight MMAs.
    from_tmem, waits = run.matches(r"tcgen05\.mma.*\], \["), run.matches("try_wait")
    order = from_tmem[run.of_warp(first_warp(run, "mma")) & (from_tmem | waits)]
    lengths = [len(list(group)) for is_mma, group in itertools.groupby(order) if is_mma]
    assert lengths == [6, 2] * 2 * STEPS


def test_only_a_large_rise_of_the_maximum_rescales():
    def rescaling_stores(run):
        return (run.of_warp(first_warp(run, "correction")) & run.matches(r"tcgen05\.st")).sum()

    assert rescaling_stores(one_work_tile()) == 0
    assert rescaling_stores(one_work_tile(peaked=True)) > 0


def test_only_the_steps_at_the_edges_run_mask_code():
    run = one_work_tile(causal=True)
    selects = run.matches(r"\bselp\.")
    counts = [selects[step].sum() for step in softmax_steps(run, 1)]
    masked = [count for count in counts if count >= 128]
    assert 1 <= len(masked) <= 3
    assert sorted(counts)[-len(masked) - 1] < 16
