"""Gradients and dropout among PyTorch's machinery."""

import pytest

import attn_mlir
from attn_mlir import UnsupportedError

pytestmark = pytest.mark.full
torch = pytest.importorskip("torch")
checkpoint = pytest.importorskip("torch.utils.checkpoint").checkpoint


@pytest.fixture
def leaves(device):
    """q, k and v."""
    torch.manual_seed(0)
    torch._dynamo.reset()
    shapes = [(1, 40, heads, 64) for heads in (4, 2, 2)]
    return [torch.randn(s, dtype=torch.float16, device=device).requires_grad_() for s in shapes]


def gradients(function, *tensors):
    return torch.autograd.grad(function(*tensors).float().square().sum(), tensors)


def assert_same_bits(got, want):
    torch.testing.assert_close(got, want, rtol=0, atol=0)


def dropped(q, k, v):
    return attn_mlir.attention(q, k, v, dropout_p=0.3)


@pytest.mark.parametrize("learned", ["sinks", "table"])
def test_keys_in_parts_leave_other_gradients_as_they_are(learned, device):
    torch.manual_seed(0)
    q, k, v = torch.randn(3, 1, 20, 1, 128, dtype=torch.float16, device=device)
    weights = torch.randn(1 if learned == "sinks" else 20, device=device, requires_grad=True)
    options = dict(sinks=weights)
    if learned == "table":
        options = dict(score_mod=lambda s, b, h, i, j: s + weights[j])

    def gradient(keys):
        return gradients(lambda _: attn_mlir.attention(q, keys, v, **options), weights)

    assert_same_bits(gradient(k.split(64, -1)), gradient(k))


def test_attention_backward_takes_parts(device):
    torch.manual_seed(0)
    q, k, v, grad_out = torch.randn(4, 1, 20, 1, 128, dtype=torch.float16, device=device)
    results = attn_mlir.attention(q, k, v, return_lse=True)
    got, want = (
        attn_mlir.attention_backward(q, keys, v, *results, grad_out)
        for keys in (k.split(64, -1), k)
    )
    assert_same_bits(got[:3], want[:3])


def test_function_transforms_give_the_same_gradients(leaves, device):
    def layer(q, k, v, table):
        return attn_mlir.attention(q, k, v, score_mod=lambda s, b, h, i, j: s + table[j])

    def loss(function):
        return lambda *tensors: function(*tensors).float().square().sum()

    q, k, v = (x.detach() for x in leaves)
    tables = torch.randn(2, 40, device=device, requires_grad=True)
    # Here each table gets a launch of its own.
    each = torch.vmap(torch.func.grad(loss(layer), (0, 1, 2, 3)), (None, None, None, 0))
    got = [x[1] for x in each(q, k, v, tables.detach())]
    torch.testing.assert_close(got, list(gradients(layer, *leaves, tables[1])))

    plain, queries = loss(attn_mlir.attention), torch.stack([q * 0.5, q])
    want = gradients(attn_mlir.attention, *leaves)[0]
    assert_same_bits(torch.func.grad(plain)(q, k, v), want)
    inner = torch.vmap(torch.func.grad(plain), (0, None, None))(queries, k, v)
    outer = torch.func.grad(lambda x: torch.vmap(plain, (0, None, None))(x, k, v).sum())(queries)
    for found in (inner[1], outer[1], torch.func.jacrev(plain)(q, k, v)):
        assert (found - want).norm() < 2e-3 * want.norm()
    with pytest.raises(UnsupportedError, match="second derivative"):
        torch.func.grad(lambda x: torch.func.grad(plain)(x, k, v).sum())(q)


def test_the_compiled_graph_gives_the_same_gradients(leaves, device):
    def layer(q, k, v, sinks, table, unused):
        out, lse = attn_mlir.attention(
            *(q, k, v),
            sinks=sinks,
            score_mod=lambda s, b, h, i, j, unused: s + table[j],
            aux=(unused,),
            return_lse=True,
            dropout_p=0.1,
            dropout_seed=3,
        )
        return out * lse.transpose(1, 2)[..., None]

    others = [torch.randn(size, device=device, requires_grad=True) for size in (4, 40, 3)]
    want = gradients(layer, *leaves, *others)
    assert [bool(x.any()) for x in want] == [True] * 5 + [False]
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    assert_same_bits(gradients(compiled, *leaves, *others), want)


def test_the_incoming_gradient_may_have_any_strides(leaves):
    out = attn_mlir.attention(*leaves)
    for upstream in (
        out.new_ones(()).expand_as(out),
        torch.randn_like(out[:, :1]).expand_as(out),
        torch.randn_like(out.permute(3, 2, 1, 0).contiguous()).permute(3, 2, 1, 0),
    ):
        got, want = (
            torch.autograd.grad(out, leaves, x, retain_graph=True)
            for x in (upstream, upstream.contiguous())
        )
        assert_same_bits(got, want)


def test_dropout_follows_the_seed_and_survives_checkpointing(leaves):
    def seeded(function):
        torch.manual_seed(1)
        return gradients(function, *leaves)

    want = seeded(dropped)
    assert not torch.equal(gradients(dropped, *leaves)[0], want[0])
    assert_same_bits(seeded(lambda *x: checkpoint(dropped, *x, use_reentrant=False)), want)


def test_sdpa_with_a_learned_mask(leaves, device):
    tensors = [x.detach().transpose(1, 2) for x in leaves]
    tensors.append(torch.randn(40, 40, dtype=torch.float16, device=device))
    got, want = (
        gradients(
            lambda *x, sdpa=sdpa: sdpa(*x, enable_gqa=True),
            *(x.to(dtype).requires_grad_() for x in map(torch.detach, tensors)),
        )
        for sdpa, dtype in (
            (attn_mlir.scaled_dot_product_attention, torch.float16),
            (torch.nn.functional.scaled_dot_product_attention, torch.float64),
        )
    )
    for ours, exact in zip(got, want, strict=True):
        assert (ours - exact).norm() < 2.5e-3 * exact.norm()


def test_a_second_derivative_is_refused(leaves):
    out = attn_mlir.attention(*leaves)
    (first,) = torch.autograd.grad(out.sum(), leaves[0], create_graph=True)
    with pytest.raises(UnsupportedError, match="second derivative"):
        first.sum().backward()


def test_what_has_no_gradient_is_refused_only_when_differentiated(leaves, device):
    q, k, v = leaves
    numbers = torch.tensor([[0], [40]], dtype=torch.int32, device=device)
    for reason, out in {
        "page_table": attn_mlir.attention(q, k, v, page_table=numbers[:1], seqlens_k=numbers[1]),
        "detaches": attn_mlir.attention(q, k, v, score_mod=lambda s, *_: s * s.detach()),
        "fp8": attn_mlir.attention(q, *(x.detach().to(torch.float8_e4m3fn) for x in (k, v))),
    }.items():
        with pytest.raises(UnsupportedError, match=reason):
            out.sum().backward()
