"""Whole models give the logits of eager attention, to rounding, and generate the same text."""

import copy

import pytest

import attn_mlir
from conformance import gpt2

pytestmark = pytest.mark.full
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

SMALL = dict(
    vocab_size=300, hidden_size=128, intermediate_size=128, num_hidden_layers=2, head_dim=64,
    num_attention_heads=4, num_key_value_heads=2, pad_token_id=0, bos_token_id=1,
    eos_token_id=None, initializer_range=0.1,
)  # fmt: skip
CONFIGS = {
    "llama": SMALL,
    "gemma2": SMALL | dict(sliding_window=16, attn_logit_softcapping=1.0, query_pre_attn_scalar=9),
    "gpt_oss": SMALL | dict(sliding_window=16, num_local_experts=2, num_experts_per_tok=2),
    "gpt2": dict(vocab_size=300, n_embd=128, n_layer=2, n_head=2, initializer_range=0.1),
}


def variants(model, device):
    """The model in float32 and in float16 with eager attention, and in float16 with ours."""
    attn_mlir.register_transformers()
    exact = model.to(device).eval()
    rounded, ours = copy.deepcopy(exact).half(), copy.deepcopy(exact).half()
    ours.set_attn_implementation("attn_mlir")
    assert ours.config._attn_implementation == "attn_mlir"
    return exact, rounded, ours


@torch.no_grad()
def assert_logits_agree(models, input_ids, attention_mask):
    used = attention_mask.bool()
    exact, rounded, ours = (
        model(input_ids=input_ids, attention_mask=attention_mask)
        .logits[used]
        .float()
        .log_softmax(-1)
        for model in models
    )
    assert (ours - exact).norm() < 1.5 * (rounded - exact).norm()


@pytest.mark.parametrize("kind", CONFIGS)
def test_small_model(kind, device):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **CONFIGS[kind])
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    exact, _, ours = models = variants(model, device)
    tokens = torch.randint(2, 300, (3, 40), device=device)
    padded = (torch.arange(40) >= torch.tensor([[0], [7], [35]])).long().to(device)
    for mask in (torch.ones_like(padded), padded):
        assert_logits_agree(models, tokens, mask)
        options = dict(max_new_tokens=3, do_sample=False, pad_token_id=0, attention_mask=mask)
        options |= dict(output_logits=True, return_dict_in_generate=True)
        got, want = (model.generate(tokens, **options) for model in (ours, exact))
        assert torch.equal(got.sequences, want.sequences)
        torch.testing.assert_close(got.logits, want.logits, rtol=0, atol=0.05)


def test_gpt2(device):
    attn_mlir.register_transformers()
    tokenizer = transformers.AutoTokenizer.from_pretrained(gpt2.MODEL, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token

    def encode(*texts):
        return tokenizer(list(texts), padding=True, return_tensors="pt").to(device)

    load = transformers.AutoModelForCausalLM.from_pretrained
    exact, rounded, _ = variants(load(gpt2.MODEL, attn_implementation="eager"), device)
    ours = load(gpt2.MODEL, attn_implementation="attn_mlir", dtype=torch.float16).to(device)
    # Over a dozen tokens, the error is mostly luck in how one or two top logits round.
    assert_logits_agree((exact, rounded, ours), **encode(gpt2.TEXT[:300], gpt2.TEXT[-150:]))
    batch = encode(gpt2.TEXT[:50], "The capital of France")
    got, want = (
        tokenizer.batch_decode(model.generate(**batch, max_new_tokens=6, do_sample=False))
        for model in (ours, exact)
    )
    assert got == want
    with pytest.raises(attn_mlir.UnsupportedError, match="dropout"):
        ours.train()(**batch)
