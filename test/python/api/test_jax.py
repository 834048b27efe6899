"""`attn_mlir.jax` against JAX's own attention."""

import inspect
import runpy
from pathlib import Path

import numpy as np
import pytest

import attn_mlir

pytestmark = pytest.mark.full
jax = pytest.importorskip("jax")

import jax.numpy as jnp  # noqa: E402

from attn_mlir.jax import attention, dot_product_attention  # noqa: E402


@pytest.fixture
def normal(device):
    rng = np.random.default_rng(0)
    with jax.default_device(jax.devices(device)[0]), jax.default_matmul_precision("highest"):
        yield lambda *shape: jnp.asarray(rng.normal(size=shape), jnp.float16)


def widen(tree):
    return jax.tree.map(lambda x: x.astype(jnp.float32) if x.dtype == jnp.float16 else x, tree)


def assert_near(got, want):
    for a, b in zip(jax.tree.leaves(widen(got)), jax.tree.leaves(widen(want)), strict=True):
        assert a.shape == b.shape
        np.testing.assert_allclose(a, b, rtol=4e-3, atol=4e-3)


def test_the_signature_is_jaxs():
    ours, theirs = (
        [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]
        for function in (dot_product_attention, jax.nn.dot_product_attention)
    )
    assert ours == theirs


CASES = {
    "plain": dict(return_residual=True),
    "causal window": dict(is_causal=True, local_window_size=9, scale=0.2),
    "window": dict(local_window_size=(3, 20)),
    "bias and mask": dict(bias=(1, 4, 30, 50), mask=(2, 1, 1, 50)),
    "lengths": dict(query_seq_lengths=[30, 7], key_value_seq_lengths=[20, 50]),
}


def make_case(name, normal):
    """The arrays, and the other options."""
    options = dict(CASES[name])
    arrays = dict(query=normal(2, 30, 4, 64), key=normal(2, 50, 2, 64), value=normal(2, 50, 2, 64))
    if "bias" in options:
        arrays |= dict(bias=normal(*options.pop("bias")), mask=normal(*options.pop("mask")) > 0)
    for lengths in [key for key in options if key.endswith("lengths")]:
        arrays[lengths] = jnp.array(options.pop(lengths), jnp.int32)
    return arrays, options


@pytest.mark.parametrize("name", CASES)
def test_the_result(name, normal):
    arrays, options = make_case(name, normal)
    got = jax.jit(lambda arrays: dot_product_attention(**arrays, **options))(arrays)
    assert_near(got, jax.nn.dot_product_attention(**widen(arrays), **options))


def test_a_window_ignores_the_keys_in_use(normal):
    """JAX aligns it to the top left, where `attention` would follow the lengths."""
    q, k, v = normal(3, 1, 30, 2, 64)
    options = dict(local_window_size=(12, 2), key_value_seq_lengths=jnp.array([20], jnp.int32))
    want = jax.nn.dot_product_attention(*widen((q, k, v)), **options)
    assert_near(dot_product_attention(q, k, v, **options), want)


def assert_gradients_agree(got, want):
    for a, b in zip(jax.tree.leaves(widen(got)), jax.tree.leaves(want), strict=True):
        assert a.shape == b.shape
        assert jnp.linalg.norm(a - b) < 2.5e-3 * jnp.linalg.norm(b)


@pytest.mark.parametrize("name", ["causal window", "bias and mask", "lengths"])
def test_the_gradients(name, normal):
    arrays, options = make_case(name, normal)
    learned = {key: arrays.pop(key) for key in ("query", "key", "value", "bias") if key in arrays}
    upstream = widen(normal(2, 30, 4, 64))

    def gradient(function):
        return jax.grad(lambda x: (function(**x, **arrays, **options) * upstream).sum())

    got = jax.jit(gradient(dot_product_attention))(learned)
    assert_gradients_agree(got, gradient(jax.nn.dot_product_attention)(widen(learned)))


@pytest.mark.parametrize("vmap_first", [False, True])
def test_vmap_with_gradients_through_the_lse(vmap_first, normal):
    def ours(q, k):
        out, lse = attention(q, k, k * 2, return_lse=True)
        return jnp.sin(widen(out)).sum() + jnp.sin(lse).sum()

    def theirs(q, k):
        lse = jax.nn.logsumexp(jnp.einsum("bihd,bjhd->bhij", q, k) / 8, -1)
        return jnp.sin(jax.nn.dot_product_attention(q, k, k * 2)).sum() + jnp.sin(lse).sum()

    def transform(loss):
        if vmap_first:
            return jax.grad(lambda q, k: jax.vmap(loss, (0, None))(q, k).sum(), (0, 1))
        return jax.vmap(jax.grad(loss, (0, 1)), (0, None))

    arrays = normal(3, 2, 9, 2, 64), normal(2, 20, 2, 64)
    assert_gradients_agree(jax.jit(transform(ours))(*arrays), transform(theirs)(*widen(arrays)))


def test_shard_map(normal, device):
    q, k = normal(2, 9, 2, 64), normal(2, 20, 2, 64)
    mesh, spec = jax.sharding.Mesh(jax.devices(device)[:1], "x"), jax.sharding.PartitionSpec

    def gradients(function):
        specs = dict(in_specs=(spec(None, "x"), spec()), out_specs=spec(None, "x"))
        mapped = jax.shard_map(lambda q, k: function(q, k, k * 2), mesh=mesh, **specs)
        return jax.jit(jax.grad(lambda q, k: jnp.sin(widen(mapped(q, k))).sum(), (0, 1)))

    want = gradients(jax.nn.dot_product_attention)(*widen((q, k)))
    assert_gradients_agree(gradients(dot_product_attention)(q, k), want)


def test_dropout(normal):
    q, k = normal(2, 1, 64, 2, 64)
    identity = jnp.broadcast_to(jnp.eye(64, dtype=q.dtype)[None, :, None], q.shape)

    def drop(seed, v=identity):
        return attention(q, k, v, dropout_p=0.5, dropout_seed=seed)

    assert jnp.array_equal(jax.jit(drop)(-5), drop(-5))
    weights, pull_back = jax.vjp(lambda v: drop(jax.random.key(0), v), identity)
    assert 0.45 < ((weights == 0) != (drop(jax.random.key(1)) == 0)).mean() < 0.55
    assert_near(pull_back(identity)[0], weights.swapaxes(1, 3))
    with pytest.raises(ValueError, match="'dropout_seed' must be given"):
        drop(None)


def test_the_example_learns():
    example = runpy.run_path(str(Path(__file__).parents[3] / "examples/train_jax.py"))
    parameters, losses = example["initialise"](jax.random.key(0)), []
    for _ in range(3):
        parameters, loss = example["step"](parameters, jax.random.key(1))
        losses.append(loss)
    assert losses[2] < losses[1] < losses[0] - 0.1


def test_without_jit_or_a_batch(normal):
    q, k, v = normal(3, 9, 4, 60)
    assert_near(dot_product_attention(q, k, v), jax.nn.dot_product_attention(*widen((q, k, v))))


@pytest.mark.parametrize("biased", [False, True])
def test_vmap(biased, normal):
    q, k, v = normal(2, 3, 2, 9, 4, 64), normal(2, 20, 2, 64), normal(2, 20, 3, 2, 64)
    bias = normal(3, 9, 20) if biased else None

    def twice(function):
        return jax.vmap(jax.vmap(function, (0, None, 2, 0)), (0, None, None, None))

    got = jax.jit(twice(dot_product_attention))(q, k, v, bias)
    assert_near(got, twice(jax.nn.dot_product_attention)(*widen((q, k, v, bias))))


def test_attention_takes_its_usual_arguments(normal, device):
    q, cache = normal(2, 1, 4, 64), normal(2, 6, 16, 2, 64)
    table, lengths = np.array([[4, 1, 0], [2, 5, 3]], np.int32), np.array([20, 48], np.int32)

    @jax.jit
    def step(q, cache, lengths):
        return attention(q, *cache, page_table=table, seqlens_k=lengths, num_splits=2)

    k, v = widen(cache)[:, table].reshape(2, 2, 48, 2, 64)
    want = jax.nn.dot_product_attention(widen(q), k, v, key_value_seq_lengths=lengths)
    assert_near(step(q, cache, lengths), want)


def test_errors(normal):
    q = normal(1, 9, 4, 64)
    with pytest.raises(TypeError, match="'q' must have dtype"):
        jax.jit(attention)(*widen((q, q, q)))
    with pytest.raises(ValueError, match="'bias' must broadcast"):
        dot_product_attention(q, q, q, normal(9, 8))
    with pytest.raises(attn_mlir.UnsupportedError, match="'out' must be None"):
        attention(q, q, q, out=q)
    wide = normal(1, 9, 1, 128)
    with pytest.raises(attn_mlir.UnsupportedError, match="inputs in parts"):
        jax.grad(lambda q: attention(q, (wide[..., :64], wide[..., 64:]), wide).sum())(wide)
    stale = jax.ffi.ffi_call("attn_mlir_launch", [jax.ShapeDtypeStruct((256,), np.uint8)])
    attention(q, q, q)
    one = np.zeros(1, np.int64)
    with pytest.raises(jax.errors.JaxRuntimeError, match="has not loaded this kernel"):
        jax.block_until_ready(stale(kernel=one, arguments=np.zeros(14, np.int64), sources=one))
