"""Whatever a mask is made of, the kernels do only the blocks in which it shows a score."""

import numpy as np
import pytest

import attn_mlir
from attn_mlir import _lengths
from conformance import inputs, judge

from . import shipped

PRODUCTS = r"wgmma\.mma_async|tcgen05\.mma"
# A multiple of every kernel's tiles and blocks.
BLOCK = 256
SIDE = 3 * BLOCK
KEPT = np.array([[[1, 0, 1], [0, 0, 0], [0, 1, 0]], [[0, 0, 1], [1, 0, 1], [1, 0, 0]]], bool)
# The first and the last block share a document, whose number is no block's least or greatest.
OWNERS = np.repeat(np.array([5, 2, 5], np.int32), BLOCK)

MASKS = {
    "table": (lambda b, h, i, j, t: t[h, i // BLOCK, j // BLOCK], KEPT),
    "documents": (lambda b, h, i, j, t: t[i] == t[j], OWNERS),
    "every-score": (lambda b, h, i, j, t: t[i, j], KEPT[0].repeat(BLOCK, 0).repeat(BLOCK, 1)),
    "floats": (lambda b, h, i, j, t: t[i] * t[j] > 0, OWNERS.astype(np.float32) - 3),
}


def count(run, pattern):
    return run.matches(pattern).sum()


@pytest.mark.parametrize("target", shipped.TARGETS)
@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=() if name == "table" else pytest.mark.full) for name in MASKS],
)
def test_products_follow_the_visible_blocks(name, target):
    mask, table = MASKS[name]

    def products(table):
        args = inputs.dense(SIDE, SIDE, hkv=1, d=64, mask_mod=mask, aux=(table,))
        return count(shipped.Run(args, target), PRODUCTS)

    visible = mask(0, *np.ogrid[:2, :SIDE, :SIDE], table).mean()
    assert products(table) == round(visible * products(np.ones_like(table)))


def test_clear_blocks_between_masked_ones_run_no_mask_code():
    def mask_reads(hidden):
        shown = np.ones(16 * 128, bool)
        shown[hidden] = False
        args = inputs.dense(128, len(shown), hq=1, d=64, num_splits=1, aux=(shown,))
        run = shipped.Run(args | dict(mask_mod=lambda b, h, i, j, t: t[j]), "sm_90a")
        first = next(line for line, launch in run.launches if "prefill" in launch["kernel"])
        return (run.matches(r"ld\.global\S*\.[bus]8") & (run.events["line"] >= first)).sum()

    assert mask_reads([300, 900, 1500]) == 3 * mask_reads([900]) > 0


@pytest.mark.parametrize("target", shipped.TARGETS)
def test_decoding_skips_the_keys_between_the_first_and_a_window(target):
    def products(keys):
        args = inputs.dense(1, keys, hq=4, hkv=1, d=64, aux=(keys - 256,))
        args["mask_mod"] = lambda b, h, i, j, start: (j < 4) | (j >= start)
        return count(shipped.Run(args, target), PRODUCTS)

    assert products(4096) == products(512)


def test_clusters_get_equal_work_from_unequal_tiles():
    """Dealt out by position alone, all long tiles would go to one of the four clusters."""
    args = inputs.dense(16 * 128, 1024, hq=1, d=64, num_splits=1)
    args["mask_mod"] = lambda b, h, i, j: (j < 128) | ((i // 128 + 1) % 8 < 2)
    run = shipped.Run(args, "sm_90a")
    shares = np.bincount(run.events["cta"][run.matches(PRODUCTS)])
    assert shares.tolist() == [shares.max()] * 4


@pytest.mark.full
@pytest.mark.parametrize("invariant", [False, True])
def test_rows_that_are_longer_than_a_list(invariant, where):
    args = inputs.dense(3, 2**17 + 2**13 - 60, hq=1, d=16, causal=True)
    args["mask_mod"] = lambda b, h, i, j: (j + 2000) % 70_000 < 2100 + i
    placed = judge.place(args, where) | dict(batch_invariant=invariant)
    prefilled, decoded = (attn_mlir.attention(**placed, num_splits=n) for n in (1, 3))
    judge.check_result(args, prefilled)
    judge.check_result(args, decoded)
    assert not invariant or (prefilled == decoded).all()


def first_and_recent(queries, keys):
    owners = np.zeros(keys, np.int32)
    owners[:4] = owners[-700:] = 1
    args = inputs.dense(queries, keys, hq=1, d=16, causal=True, num_splits=1, aux=(owners,))
    return args | dict(mask_mod=lambda b, h, i, j, owners: owners[j] == 1)


def test_hidden_keys_make_no_superblocks():
    def products(keys):
        return count(shipped.Run(first_and_recent(3, keys), "sm_90a"), PRODUCTS)

    assert products(2**18) == products(2**11)


@pytest.mark.full
def test_tiles_do_not_each_scan_the_hidden_keys():
    def loads_for_hidden_keys(queries):
        few, many = (shipped.Run(first_and_recent(queries, n), "sm_90a") for n in (2**11, 2**17))
        return count(many, r"ld\.global") - count(few, r"ld\.global")

    assert loads_for_hidden_keys(512) < 1.5 * loads_for_hidden_keys(128)


@pytest.mark.full
@pytest.mark.parametrize("invariant", [False, True])
@pytest.mark.parametrize("shown", [1, 7], ids=["blocks", "superblocks"])
def test_rough_lists_lose_no_score(shown, invariant, where):
    """Each key of `marks` is seen by a few queries, so every rough list has others."""
    queries, keys = [700, 0, 3], [160_000 - 77, 5, 140_000]
    position = np.arange(max(keys))
    is_marked = (position % 1024 == position // 1024 * 37 % 1024) & (position // 1024 % 8 < shown)
    marks = np.where(is_marked, position // 1024 % 5, -1).astype(np.int32)
    args = inputs.ragged(queries, keys, hq=1, d=16, causal=True, aux=(marks,))
    args["mask_mod"] = lambda b, h, i, j, marks: (marks[j] >= i // 512) & (marks[j] <= i // 128)
    hints = dict(max_seqlen_k=max(keys), num_splits=1, batch_invariant=invariant)
    judge.check_result(args, attn_mlir.attention(**judge.place(args, where), **hints))


@pytest.mark.full
def test_wrong_offsets_under_a_mask_stay_inside_the_workspace(where, monkeypatch):
    monkeypatch.setattr(_lengths, "check", lambda problem, inputs: None)
    good = inputs.ragged(
        [150, 1, 9], [400, 400, 9], hq=1, d=64, mask_mod=lambda b, h, i, j: j < 200
    )
    rng = np.random.default_rng(0)
    for _ in range(10):
        offsets = rng.choice(np.int32([-(2**31), 0, 1, 50, 159, 700, 2**31 - 1]), (2, 4))
        args = good | dict(cu_seqlens_q=offsets[0], cu_seqlens_k=offsets[1])
        judge.to_float64(attn_mlir.attention(**judge.place(args, where)))
    judge.check(good, where)
