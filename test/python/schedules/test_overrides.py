"""Kernels with their parameters overridden are proved, and still right."""

import pytest

from conformance import inputs, judge

# The parameters that change a protocol, with a head size whose kernels have them.
OVERRIDES = [
    ("sm_90a", 128, "cluster=2"),
    ("sm_90a", 128, "consumers=1"),
    ("sm_90a", 64, "consumers=3 keys=64"),
    ("sm_90a", 128, "consumers=2 ping_pong=0"),
    ("sm_90a", 128, "key_stages=5 value_stages=3 keys=32"),
    ("sm_90a", 128, "key_stages=1 value_stages=1"),
    ("sm_90a", 128, "query_stages=2 keys=64"),
    ("sm_90a", 128, "query_registers=128"),
    ("sm_90a", 128, "staged_output=0"),
    ("sm_90a", 512, "cluster=1"),
    ("sm_90a", 512, "cluster=2"),
    ("sm_90a", 512, "late_commit=0"),
    ("sm_90a", 512, "late_commit=1"),
    ("sm_90a", 512, "query_registers=128"),
    ("sm_90a", 512, "value_stages=1"),
    ("sm_90a", 512, "value_keys=64 key_stages=1 value_stages=1"),
    ("sm_100a", 128, "key_stages=1"),
    ("sm_100a", 128, "key_stages=2"),
    ("sm_100a", 128, "staged_output=0"),
    ("sm_100a", 256, "cluster=1"),
    ("sm_100a", 256, "cluster=2"),
    ("sm_100a", 512, "key_stages=1"),
    ("sm_100a", 512, "key_stages=2"),
    ("sm_103a", 128, ""),
]


@pytest.mark.full
@pytest.mark.filterwarnings("ignore:.*has no effect")  # Some are for one phase only.
@pytest.mark.parametrize(("target", "d", "overrides"), OVERRIDES)
def test_override(target, d, overrides, monkeypatch):
    both_phases = " ".join(f"{pair} decode_{pair}" for pair in overrides.split())
    monkeypatch.setenv("ATTN_SCHEDULE", both_phases)
    for queries, splits in (200, 1), (2, 3):
        args = inputs.padded(queries, [600, 0, 90], 600, hq=1, d=d, causal=True, num_splits=splits)
        judge.check(args, target)


@pytest.mark.parametrize("most", [1, pytest.param(70, marks=pytest.mark.full)])
def test_each_sequence_goes_to_one_kernel(most, where, monkeypatch):
    monkeypatch.setenv("ATTN_SCHEDULE", f"decode_up_to={most}")
    for queries in [150, 1, 0, 1, 70, 1], [1, 1, 1, 1, 1, 1], [80, 0, 90, 71, 0, 200]:
        args = inputs.paged(queries, [300, 1500, 9, 0, 70, 33], 16, hq=4, hkv=1, d=64, causal=True)
        args["out"] = inputs.normal(*args["q"].shape)
        judge.check(args, where)


@pytest.mark.full
def test_the_polynomial_never_meets_a_score_far_above_the_reference(where, monkeypatch):
    monkeypatch.setenv("ATTN_SCHEDULE", "polynomial=16")
    args = inputs.dense(128, 512, hq=1, num_splits=1)
    args["q"][:], args["k"][:], args["k"][:, 56] = 1, 0, 12
    judge.check(args, where)


@pytest.mark.full
@pytest.mark.filterwarnings("ignore:.*has no effect")
@pytest.mark.parametrize("overrides", ["key_stages=1", "late_commit=1 decode_late_commit=1"])
def test_a_gathered_latent_is_late_only_with_room_for_two_blocks(overrides, monkeypatch):
    monkeypatch.setenv("ATTN_SCHEDULE", overrides)
    args = inputs.listed(inputs.dense(3, 300, hq=16, hkv=1, d=576, num_splits=1), 200)
    judge.check(inputs.latent(args), "sm_90a")
    front, tail = inputs.quantised(args["k"][..., :64].copy()), args["k"][..., 64:].copy()
    judge.check(args | dict(k=(front, tail), v=(front, tail[..., :448])), "sm_90a")
