"""Small pages, key lists, and inputs with scales or in parts."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn

import attn_mlir

from . import gathered, inputs, judge, mixes, reference
from .test_cases import quick_if


@pytest.mark.parametrize("name", [quick_if(x in gathered.QUICK, x) for x in gathered.CASES])
def test_gathered_case(name, where):
    judge.check(gathered.build(name), where)


@pytest.mark.parametrize("name", [quick_if(x == "runs-decode", x) for x in gathered.ROUNDING])
def test_scales_do_not_round_the_keys(name, where):
    # Large scores magnify the rounding, so that no seed lets it pass.
    args = inputs.scaled(gathered.build(name), q=6)
    judge.check(args, where)

    dtype = bfloat16 if args["q"].dtype == float8_e4m3fn else args["q"].dtype
    rounded = reference.attention(**args | dict(k=reference.values(args["k"]).astype(dtype)))
    with pytest.raises(AssertionError, match="rows are wrong"):
        judge.check_result(args, rounded.astype(dtype))


def test_keys_that_only_a_rounded_copy_could_hold_are_refused():
    args = inputs.dense(1, 9, hq=1, d=576, dv=64)
    with pytest.raises(attn_mlir.UnsupportedError, match="'k' would have 768 columns"):
        attn_mlir.attention(**inputs.with_scales(args, "k", 24))


@pytest.mark.full
def test_a_query_that_needs_a_gradient_meets_the_same_keys():
    args = judge.to_torch(gathered.build("regrouped"), "cpu") | dict(target="sm_90a")
    plain = attn_mlir.attention(**args)
    args["q"].requires_grad_()
    watched = attn_mlir.attention(**args)
    assert watched.equal(plain)
    with pytest.raises(attn_mlir.UnsupportedError, match="no gradient with fp8 inputs"):
        watched.sum().backward()


@pytest.mark.full
def test_example_of_two_caches(capsys):
    runpy.run_path(str(Path(__file__).parents[3] / "examples/two_caches.py"))["main"]()
    assert "one softmax" in capsys.readouterr().out


@pytest.mark.full
@pytest.mark.parametrize("seed", range(6))
def test_gathered_mix(seed, where):
    args = gathered.mix(seed)
    print(mixes.describe(args))
    judge.check(args, where)


@pytest.mark.full
def test_dropout_follows_the_listed_key(where):
    args = inputs.dense(5, 64, hq=4, hkv=1, dropout_p=0.3, dropout_seed=3, target=where)
    shuffled = np.tile(inputs.rng.permutation(64).astype(np.int32), (1, 5, 1, 1))
    listed, dense = attn_mlir.attention(**args, indices=shuffled), attn_mlir.attention(**args)
    np.testing.assert_allclose(judge.to_float64(listed), judge.to_float64(dense), atol=2e-2)


@pytest.mark.full
def test_a_listed_row_has_the_same_bits_in_any_batch(where):
    args = inputs.listed(inputs.dense(40, 900, hq=8, hkv=1, d=64, batch=2), 700)
    last = {name: x[:1, -1:] if name in ("q", "indices") else x[:1] for name, x in args.items()}
    whole, alone = (
        attn_mlir.attention(**given, batch_invariant=True, target=where) for given in (args, last)
    )
    judge.check_result(last, alone)
    assert np.array_equal(whole[:1, -1:], alone)


@pytest.mark.full
@pytest.mark.parametrize("dtype", [bfloat16, float8_e4m3fn])
def test_a_gathered_latent_has_the_bits_of_a_loaded_one(dtype):
    args = inputs.latent(inputs.dense(1, 200, hq=16, hkv=1, d=576, kv_dtype=dtype))
    args |= dict(batch_invariant=True, target="sm_90a")
    paging = dict(page_table=np.arange(200, dtype=np.int32)[None], seqlens_k=np.int32([200]))
    paged = inputs.latent(args | paging | dict(k=args["k"].reshape(200, 1, 1, 576)))
    assert np.array_equal(attn_mlir.attention(**args), attn_mlir.attention(**paged))


@pytest.mark.full
def test_a_scaled_cache_has_the_bits_of_dense_keys():
    args = inputs.with_scales(inputs.dense(1, 200, hq=4, hkv=1), "kv")
    args |= dict(batch_invariant=True, target="sm_90a")
    cached = attn_mlir.attention(**args, seqlens_k=np.int32([200]))
    assert np.array_equal(attn_mlir.attention(**args), cached)


@pytest.mark.full
@pytest.mark.parametrize("name", gathered.IN_PLACE)
def test_cache_is_read_in_place(name):
    kernel = judge.compiled(gathered.build(name), "sm_90a")
    assert not [launch for launch in kernel.manifest["launches"] if "repack" in launch["kernel"]]
    assert "cp.async.c" in kernel.ptx


@pytest.mark.full
def test_blackwell_multiplies_mxfp8_as_it_comes():
    assert "block_scale" in judge.compiled(gathered.build("scales/mxfp8"), "sm_100a").ptx


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda k: dict(indices=np.zeros((1, 3, 1, 4), np.int64)), TypeError, "'indices' .* int32"),
        (
            lambda k: dict(indices=np.zeros((1, 2, 1, 4), np.int32)),
            ValueError,
            "'indices' .* shape",
        ),
        (lambda k: dict(indices=np.zeros((1, 3, 3, 4), np.int32)), ValueError, "1 or 2 lists"),
        (lambda k: dict(k=attn_mlir.Scaled(k, k)), TypeError, "'k.data' must have dtype"),
        (
            lambda k: dict(k=inputs.quantised(k)._replace(scales=np.ones((1, 9, 2, 3), "f4"))),
            ValueError,
            "'k.scales' must have the shape",
        ),
        (lambda k: dict(k=(k[..., :64], k[:, 1:, :, 64:])), ValueError, "parts of 'k' may differ"),
        (lambda k: dict(k=(k, k)), ValueError, "128 columns of 'q'"),
        (lambda k: dict(v=()), ValueError, "'v' must have at least one part"),
    ],
)
def test_refusal(change, error, message):
    args = inputs.dense(3, 9)
    with pytest.raises(error, match=message):
        attn_mlir.attention(**args | change(args["k"]))
