"""With `batch_invariant`, a row's bits depend only on its query and the keys that it sees."""

import numpy as np
import pytest
from ml_dtypes import float8_e4m3fn as e4m3

import attn_mlir

from . import inputs, judge

SHAPES = {
    "gqa": dict(hq=4, hkv=1),
    "window-sinks": dict(hq=8, hkv=1, d=64, window=(700, 0), sinks=np.arange(8, dtype=np.float32)),
    # References move often here, and in the next only some rows' are too large for one FMA.
    "steep": dict(hq=4, hkv=1, scale=0.4),
    "very-steep": dict(hq=4, hkv=1, d=64, scale=64.0),
    "very-steep-d128": dict(hq=4, hkv=1, scale=45.0),
    "d72-softcap": dict(hq=6, hkv=2, d=72, softcap=10.0),
    "d256": dict(hq=2, hkv=1, d=256),
    "mla": dict(hq=2, hkv=1, d=576),
    "fp8-cache": dict(hq=4, hkv=1, kv_dtype=e4m3),
    "fp8-cache-d256-window": dict(hq=4, hkv=1, d=256, kv_dtype=e4m3, window=(700, 0)),
    "user-code": dict(
        hq=2, hkv=1, d=64,
        mask_mod=lambda b, h, i, j: (j < 300) | (j > 1400) & (j % 500 > 9),
        score_mod=lambda s, b, h, i, j: s + j * 0.001,
    ),
}  # fmt: skip

# The request's queries, the page size, the queries and keys of its mates, and the hints.
STEPS = [
    (1, 16, [], {}),
    (1, 16, [(1, 40), (70, 300), (1, 700)], {}),
    (4, 64, [], dict(max_seqlen_q=1, max_seqlen_k=1 << 20, num_splits=3)),
    (70, 16, [(1, 9)], dict(num_splits=1)),
    (70, 1, [], {}),
]


def serve(shape, request, queries, page, mates, hints):
    """The arguments of a step that ends with the request's last `queries` tokens."""
    q, k, v = request
    counts, lengths = zip(*mates, (queries, len(k)), strict=True)
    args = inputs.paged(list(counts), lengths, page, causal=True, **shape)
    position = np.arange(len(k))
    slots = args["page_table"][-1, position // page], position % page
    args["q"][-queries:], args["k"][slots], args["v"][slots] = q[-queries:], k, v
    if "window" in shape:
        evicted = args["page_table"][-1, : (len(k) - queries - shape["window"][0]) // page]
        args["k"][evicted] = args["v"][evicted] = np.nan
    return (inputs.latent(args) if shape.get("d") == 576 else args) | hints


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name == "gqa" else pytest.mark.full) for name in SHAPES]
)
def test_a_token_has_the_same_bits_in_every_step(name, where):
    shape, length = SHAPES[name], 9000 if where == "cuda" else 2100
    d = shape.get("d", 128)
    # Keys of changing size make the segments' references differ.
    gains = 1.5 + np.sin(np.arange(length) / 200)[:, None, None]
    request = (
        inputs.normal(70, shape["hq"], d),
        *(inputs.normal(length, shape["hkv"], d, gain=gain) for gain in (gains, 1)),
    )
    bits = set()
    for step in STEPS:
        args = serve(shape, request, *step)
        out, lse = attn_mlir.attention(
            **judge.place(args, where), batch_invariant=True, return_lse=True
        )
        judge.check_result(args, out, lse)
        bits.add(tuple(judge.to_float64(x).tobytes() for x in (out[-1], lse[:, -1])))
    assert len(bits) == 1


@pytest.mark.full
@pytest.mark.parametrize("d", [128, 256])
def test_values_that_only_prefill_widens_beforehand_give_the_same_bits(d, where):
    args = inputs.dense(70, 2700, hq=1, d=d, dtype=e4m3, causal=True)
    prefilled, decoded = (
        attn_mlir.attention(
            **judge.place(args | step, where), batch_invariant=True, return_lse=True
        )
        for step in (dict(num_splits=1), dict(q=args["q"][:, -1:], num_splits=2))
    )
    for last in (lambda r: r[0][:, -1], lambda r: r[1][..., -1]):
        np.testing.assert_array_equal(*(judge.to_float64(last(r)) for r in (prefilled, decoded)))


def test_a_segment_may_start_with_a_block_that_some_rows_do_not_see(where):
    def mask(b, h, i, j):
        return (j < 192) | (j < 256) & (i >= 64) | (j >= 256) & (j % 2 == 0)

    args = inputs.dense(128, 512, hq=1, mask_mod=mask, num_splits=1)
    results = attn_mlir.attention(**judge.place(args, where), batch_invariant=True, return_lse=True)
    judge.check_result(args, *results)


@pytest.mark.full
@pytest.mark.parametrize("d", [128, 192])
def test_clusters_that_take_whole_tiles_before_a_split_one(d, where):
    """They merge the whole ones in the workspace, where others leave their segments."""
    args = inputs.paged(1, [1100, 600] * (200 if where == "cuda" else 7), 16, hq=1, d=d)
    results = attn_mlir.attention(**judge.place(args, where), batch_invariant=True, return_lse=True)
    judge.check_result(args, *results)


def test_what_cannot_be_invariant_is_refused():
    args = inputs.dense(2, 2)
    with pytest.raises(attn_mlir.UnsupportedError, match="cannot go with dropout"):
        attn_mlir.attention(**args, batch_invariant=True, dropout_p=0.5)
    with pytest.raises(TypeError, match="'batch_invariant' must be a bool, not 'no'"):
        attn_mlir.attention(**args, batch_invariant="no")
