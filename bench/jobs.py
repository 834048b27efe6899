"""Everyday work, as keyword arguments of `attn_mlir.attention` on the GPU."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

Job = dict[str, Any]


def normal(*shape: int) -> Tensor:
    return torch.randn(*shape, device="cuda", dtype=torch.bfloat16)


def ints(values: Any) -> Tensor:
    return torch.as_tensor(np.asarray(values), device="cuda", dtype=torch.int32)


def skewed(count: int, total: int) -> list[int]:
    """Log-normal lengths that sum to `total`; the same on every run."""
    shares = np.random.default_rng(count).lognormal(size=count)
    lengths = np.maximum(1, shares / shares.sum() * total).astype(int)
    lengths[lengths.argmax()] += total - lengths.sum()
    return lengths.tolist()


def dense(batch: int, sq: int, hq: int, hkv: int, d: int, sk: int = 0, **options: Any) -> Job:
    k, v = (normal(batch, sk or sq, hkv, d) for _ in "kv")
    return dict(q=normal(batch, sq, hq, d), k=k, v=v, **options)


def packed(lengths: Sequence[int], hq: int, hkv: int, d: int, **options: Any) -> Job:
    job = {name: tensor[0] for name, tensor in dense(1, sum(lengths), hq, hkv, d).items()}
    job["cu_seqlens_q"] = job["cu_seqlens_k"] = ints(np.cumsum([0, *lengths]))
    return dict(job, max_seqlen_q=max(lengths), max_seqlen_k=max(lengths), **options)


def served(
    queries: Sequence[int], keys: Sequence[int], hq: int = 32, hkv: int = 8, d: int = 128,
    page: int = 16,
) -> Job:  # fmt: skip
    """A serving engine's step: packed queries over pages in random order."""
    counts = -(-ints(keys) // page)
    pages = int(counts.sum())
    table = torch.zeros(len(keys), -(-max(keys) // page), device="cuda", dtype=torch.int32)
    used = torch.arange(table.shape[1], device="cuda") < counts[:, None]
    table[used] = torch.randperm(pages, device="cuda", dtype=torch.int32)
    k, v = (normal(pages, page, hkv, d) for _ in "kv")
    return dict(
        q=normal(sum(queries), hq, d), k=k, v=v, causal=True, page_table=table,
        cu_seqlens_q=ints(np.cumsum([0, *queries])), seqlens_k=ints(keys),
        max_seqlen_q=max(queries), max_seqlen_k=max(keys),
    )  # fmt: skip


def in_fp8(job: Job, names: str) -> Job:
    return job | {name: job[name].to(torch.float8_e4m3fn) for name in names}


def documents(count: int, tokens: int, *heads: int) -> Job:
    owners = ints(np.repeat(np.arange(count), skewed(count, tokens)))
    job = dense(1, tokens, *heads, aux=(owners,))
    return job | dict(mask_mod=lambda b, h, i, j, owner: (owner[i] == owner[j]) & (j <= i))


def neighbours(batch: int, side: int, reach: int, *heads: int) -> Job:
    def is_near(b: Any, h: Any, i: Any, j: Any) -> Any:
        return (abs(i // side - j // side) <= reach) & (abs(i % side - j % side) <= reach)

    return dense(batch, side * side, *heads, mask_mod=is_near)


def chosen_blocks(block: int, tokens: int, hq: int, hkv: int, d: int) -> Job:
    """An eighth of the blocks, chosen anew for each head."""
    count = -(-tokens // block)
    kept = torch.rand(hq, count, count, device="cuda").argsort(-1) <= (count - 1) // 8
    job = dense(1, tokens, hq, hkv, d, aux=(kept,))
    return job | dict(mask_mod=lambda b, h, i, j, kept: kept[h, i // block, j // block])


def first_and_recent(first: int, recent: int, tokens: int, *heads: int) -> Job:
    job = dense(1, tokens, *heads, causal=True, aux=(first, recent))
    return job | dict(mask_mod=lambda b, h, i, j, first, recent: (j < first) | (i - j < recent))


def biased() -> Job:
    job = dense(8, 2048, 16, 16, 64, aux=(normal(16, 2048, 2048),))
    return job | dict(score_mod=lambda s, b, h, i, j, bias: s + bias[h, i, j])


def lengths(job: Job) -> tuple[Tensor, Tensor]:
    """The queries and the keys of each sequence."""

    def of(matrix: str, offsets: str) -> Tensor:
        if offsets in job:
            return job[offsets].diff().long()
        return torch.full([len(job[matrix])], job[matrix].shape[1], device="cuda")

    keys = job["seqlens_k"].long() if "seqlens_k" in job else of("k", "cu_seqlens_k")
    return of("q", "cu_seqlens_q"), keys


def visible(job: Job, batch: int, head: int, rows: Tensor, queries: int, keys: int) -> Tensor:
    i, j = rows[:, None], torch.arange(keys, device="cuda")
    shown = j <= i + (keys - queries if job.get("causal") else keys)
    if "mask_mod" in job:
        shown &= job["mask_mod"](batch, head, i, j, *job.get("aux", ()))
    return shown


EVERYDAY: dict[str, Callable[[], Job]] = {
    "packed-docs-32k": lambda: packed(skewed(24, 32768), 32, 8, 128, causal=True),
    "packed-short-2k": lambda: packed(skewed(2000, 131072), 12, 12, 64),
    "packed-20k-of-100": lambda: packed([100] * 20000, 4, 4, 64),
    "vit-197": lambda: dense(256, 197, 16, 16, 64),
    "siglip-d72": lambda: dense(32, 729, 16, 16, 72),
    "video-32760": lambda: dense(1, 32760, 12, 12, 128),
    "cross-512": lambda: dense(1, 32760, 40, 40, 128, sk=512),
    "prompt-512": lambda: dense(1, 512, 32, 8, 128, causal=True),
    "prefill-fp8": lambda: in_fp8(dense(4, 8192, 16, 16, 128), "qkv"),
    "chunk-2k-on-32k": lambda: served([2048], [32768]),
    "mixed-step": lambda: served([512] + [1] * 127, [4096, *skewed(127, 127 * 4096)]),
    "decode-b1-2k": lambda: served([1], [2048]),
    "decode-b8-4k": lambda: served([1] * 8, skewed(8, 8 * 4096)),
    "decode-b256-512": lambda: served([1] * 256, skewed(256, 256 * 512)),
    "speculate-4": lambda: served([4] * 32, [8192] * 32),
    "decode-page1": lambda: served([1] * 64, [4096] * 64, page=1),
    "decode-fp8": lambda: in_fp8(served([1] * 64, [8192] * 64), "qkv"),
    "decode-fp8-cache": lambda: in_fp8(served([1] * 64, [8192] * 64), "kv"),
    "documents-32k": lambda: documents(24, 32768, 32, 8, 128),
    "neighbours-13x13": lambda: neighbours(2, 128, 6, 16, 16, 64),
    "video-blocks": lambda: chosen_blocks(128, 32768, 12, 12, 128),
    "bias-2k": biased,
}


def draw(seed: int) -> tuple[str, Job]:
    """A job of a random kind and size, and a name that describes it."""
    rng = np.random.default_rng(seed)

    def size(least: int, most: int) -> int:
        return round(np.exp(rng.uniform(np.log(least), np.log(most))))

    def pick(*choices: Any) -> Any:
        return choices[rng.integers(len(choices))]

    heads = (*pick((16, 16), (32, 8), (28, 4), (8, 1)), pick(64, 80, 128, 128, 256))
    tokens, count, keys = size(2048, 32768), size(1, 200), size(256, 8192)
    chunk, page, block = pick(1, 1, 4, size(16, 2048)), pick(1, 16, 64, 256), pick(64, 128, 256)
    side, window = round(tokens**0.5), size(64, 2048)
    cached = [chunk + length for length in skewed(count, count * keys)]
    kinds = {
        f"dense {count}x{keys // 4}": lambda: dense(count, keys // 4, *heads),
        f"causal {tokens}": lambda: dense(1, tokens, *heads, causal=True),
        f"packed {10 * count} in {4 * tokens}": lambda: packed(
            skewed(10 * count, 4 * tokens), *heads, causal=True
        ),
        f"served {chunk}+{count - 1} on {keys}, page {page}": lambda: served(
            [chunk] + [1] * (count - 1), cached, *heads, page=page
        ),
        f"{count} documents in {tokens}": lambda: documents(count, tokens, *heads),
        f"neighbours in {side}x{side}": lambda: neighbours(1, side, 6, *heads),
        f"blocks of {block} in {tokens}": lambda: chosen_blocks(block, tokens, *heads),
        f"first 4 and last {window} of {tokens}": lambda: first_and_recent(
            4, window, tokens, *heads
        ),
    }
    name = pick(*kinds)
    torch.manual_seed(seed)
    return f"{name}, {heads[0]}/{heads[1]} heads of {heads[2]}", kinds[name]()
