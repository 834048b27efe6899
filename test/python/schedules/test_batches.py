"""Packed batches whose sequences are many, or of different kinds."""

import numpy as np
import pytest
from ml_dtypes import float8_e4m3fn as e4m3

from conformance import inputs, judge

from . import shipped


def products_by_kernel(run):
    lines = run.events["line"][run.matches(r"wgmma\.mma_async|tcgen05\.mma")]
    names = [run.launch_at(line)["kernel"].removeprefix("attention_") for line in lines]
    return {name: names.count(name) for name in set(names)}


@pytest.mark.parametrize("target", shipped.TARGETS)
@pytest.mark.parametrize("hints", [{}, dict(max_seqlen_q=150, max_seqlen_k=400)], ids=len)
def test_each_sequence_of_a_mixed_step_gets_its_own_kernel(hints, target):
    def products(queries, keys, **hints):
        args = inputs.paged(queries, keys, 16, hq=8, hkv=2, causal=True, **hints)
        return products_by_kernel(shipped.Run(args, target))

    decoded, prefilled = products([1, 3], [77, 300]), products([150], [400])
    assert (list(decoded), list(prefilled)) == (["decode"], ["prefill"])
    assert products([1, 150, 3], [77, 400, 300], **hints) == decoded | prefilled


@pytest.mark.parametrize("batch", [140, pytest.param(1500, marks=pytest.mark.full)])
def test_many_sequences(batch, where):
    lengths = np.random.default_rng(batch).choice([0, 3, 40, 270], batch, p=[0.8, 0.1, 0.08, 0.02])
    args = inputs.ragged(lengths, lengths, hq=2, hkv=2, d=64, causal=True, num_splits=1)
    judge.check(args, where)


@pytest.mark.parametrize("batch", [9, 67, pytest.param(530, marks=pytest.mark.full)])
def test_decoding_finds_its_share_of_any_batch(batch, where):
    """Each batch takes one more round of the search, and leaves its last part short."""
    random = np.random.default_rng(batch)
    queries = random.choice([0, 1, 2], batch, p=[0.5, 0.4, 0.1])
    keys = random.choice([0, 5, 70, 300], batch, p=[0.2, 0.5, 0.25, 0.05])
    queries[-1], keys[-1] = 1, 300
    args = inputs.paged(queries.tolist(), keys, 16, hq=4, hkv=1, d=64, causal=True, num_splits=4)
    judge.check(args, where)


@pytest.mark.full
def test_finding_sequences_takes_time_linear_in_the_batch():
    def loads(batch):
        args = inputs.ragged([2] * batch, [2] * batch, hq=1, d=64, num_splits=1)
        run = shipped.Run(args, "sm_90a")
        first = next(line for line, launch in run.launches if "prefill" in launch["kernel"])
        return (run.matches(r"ld\.global") & (run.events["line"] >= first)).sum()

    assert loads(600) <= 3 * loads(200)


def short_batch(lengths, **options):
    return inputs.ragged(lengths, lengths, **dict(hq=3, d=64, num_splits=1) | options)


def test_short_sequences_get_only_the_warpgroups_that_they_need():
    def products_by_warpgroup(length):
        run = shipped.Run(inputs.dense(length, length, d=64, batch=6, num_splits=1), "sm_90a")
        assert list(products_by_kernel(run)) == ["prefill_short"]
        return np.bincount(run.events["warp"][run.matches(r"wgmma\.mma_async")] // 4)[1:]

    one, two = products_by_warpgroup(40), products_by_warpgroup(70)
    assert one.tolist() == [one[0]] * 3
    assert (two == 2 * one).all()


SHORT = {
    "packed": lambda: short_batch([5, 0, 70, 300, 16, 64, 65, 113, 1]),
    "causal-groups": lambda: short_batch([5, 33, 70, 17, 1, 0], hq=8, hkv=2, causal=True),
    "dense": lambda: inputs.dense(197, 197, hq=3, d=40, batch=2),
    "no-hints": lambda: inputs.dense(50, 50, d=64, batch=5),
    "padded": lambda: inputs.padded(100, [0, 1, 47, 130, 200], 210, d=64, num_splits=1),
    "fp8": lambda: short_batch([5, 70, 140, 48], dtype=e4m3),
}


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=() if name == "packed" else pytest.mark.full) for name in SHORT],
)
def test_short_sequences(name):
    assert list(products_by_kernel(shipped.Run(SHORT[name](), "sm_90a"))) == ["prefill_short"]


LONG = {
    "dense": lambda: inputs.dense(380, 700, hq=2, num_splits=1),
    "steep": lambda: shipped.peaked(inputs.dense(380, 700, hq=2, num_splits=1)),
    "causal-groups": lambda: inputs.dense(95, 900, hq=8, hkv=2, d=96, causal=True, num_splits=1),
    "packed": lambda: inputs.ragged([300, 0, 130], [3000, 9, 1500], hq=8, hkv=1, num_splits=1),
    "padded": lambda: inputs.padded(190, [0, 1, 333, 800], 800, d=104, num_splits=1),
    "fp8": lambda: inputs.dense(380, 700, hq=2, dtype=e4m3, num_splits=1),
}


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=() if name == "steep" else pytest.mark.full) for name in LONG],
)
def test_long_sequences(name):
    assert list(products_by_kernel(shipped.Run(LONG[name](), "sm_90a"))) == ["prefill_long"]


def test_a_third_warpgroup_is_not_taken_where_it_would_idle():
    args = inputs.dense(256, 700, hq=2, num_splits=1)
    assert list(products_by_kernel(shipped.Run(args, "sm_90a"))) == ["prefill"]
