"""The backward pass over 128k tokens: its memory, and some of its rows against float64."""

import pytest

import attn_mlir

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

# The last tile is not full, and nor is the last entry of a mask's list.
TOKENS = (1 << 17) + 1
HEADS = 2


def documents(b, h, i, j):
    """The queries of the first document see nothing."""
    return (i // 30_001 == j // 30_001) & (j <= i) & (i >= 30_001)


#: The options of each case, and which scores they leave.
VISIBLE = {
    "causal": (dict(causal=True), lambda i, j: j <= i),
    "window": (dict(window=(5000, 70)), lambda i, j: (j >= i - 5000) & (j <= i + 70)),
    "documents": (dict(mask_mod=documents), lambda i, j: documents(0, 0, i, j)),
}


def sample_gradients(q, k, v, out, lse, grad_out, visible, rows):
    """Those rows of dQ, dK and dV."""
    q, out, grad_out = (x[0].double().transpose(0, 1) for x in (q, out, grad_out))
    k, v = (x[0, :, 0].double() for x in (k, v))
    scale, delta = k.shape[-1] ** -0.5, (out * grad_out).sum(-1)

    def weigh(i, j):
        scores = scale * q[:, i] @ k[j].T - lse[0, :, i, None]
        weights = scores.exp().where(visible(i[:, None], j), 0)
        return weights, scale * weights * (grad_out[:, i] @ v[j].T - delta[:, i, None])

    every = torch.arange(TOKENS, device="cuda")
    dq = weigh(rows, every)[1] @ k
    weights, grad_scores = weigh(every, rows)
    dk, dv = ((a.mT @ b).sum(0, True) for a, b in ((grad_scores, q), (weights, grad_out)))
    return [x.transpose(0, 1) for x in (dq, dk, dv)]


@pytest.mark.parametrize("size", [128, 256, 512])
@pytest.mark.parametrize("name", VISIBLE)
def test_long_sequences_take_bounded_scratch(name, size):
    torch.manual_seed(0)
    q, k, v, grad_out = (
        torch.randn(1, TOKENS, heads, size, device="cuda", dtype=torch.bfloat16)
        for heads in (HEADS, 1, 1, HEADS)
    )
    options, visible = VISIBLE[name]
    out, lse = attn_mlir.attention(q, k, v, return_lse=True, **options)

    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    found = attn_mlir.attention_backward(q, k, v, out, lse, grad_out, **options)[:3]
    workspace = torch.cuda.max_memory_allocated() - before - sum(x.nbytes for x in found)
    assert workspace <= (1 << 30) + 5 * q.nbytes

    edges = torch.tensor([0, 1, 30_000, 30_001, 65_535, 65_536, TOKENS - 2, TOKENS - 1])
    rows = torch.cat([edges, torch.randint(TOKENS, (120,))]).cuda()
    wanted = sample_gradients(q, k, v, out, lse, grad_out, visible, rows)
    for got, want in zip(found, wanted, strict=True):
        assert got.isfinite().all()
        error, norm = (x.norm(dim=-1) for x in (got[0, rows] - want, want))
        assert (error <= 2e-2 * (norm + norm.median())).all()
