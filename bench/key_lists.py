"""Times attention over a list of keys for each query, as DeepSeek's models use it.

    python bench/key_lists.py

It does not check the results; test/gpu/test_attention_on_gpu.py does.
"""

from collections.abc import Callable
from functools import partial

import torch
from jobs import Job, normal
from timing import capture, time_in_turns

import attn_mlir


def listed(queries: int, keys: int, heads: int, d: int, count: int) -> Job:
    k = normal(1, keys, 1, d)
    indices = torch.randint(keys, (1, queries, 1, count), device="cuda", dtype=torch.int32)
    return dict(q=normal(1, queries, heads, d), k=k, v=k[..., :512], indices=indices)


def cached(queries: int, heads: int, powers_of_two: bool = True) -> Job:
    """Over V3.2's cache, whose rows are 512 e4m3 values, four f32 scales and 64 bf16 values."""
    job = listed(queries, 1 << 20, heads, 576, 2048)
    scales = torch.rand(1, 1 << 20, 1, 4, device="cuda") + 0.5
    if powers_of_two:  # as the model writes them
        scales = scales.log2().round().exp2()
    parts = job["v"].to(torch.float8_e4m3fn), scales, job["k"][..., 512:].contiguous()
    rows = torch.cat([part.view(torch.uint8) for part in parts], -1)
    latent = attn_mlir.Scaled(
        rows[..., :512].view(torch.float8_e4m3fn), rows[..., 512:528].view(torch.float32)
    )
    return job | dict(k=(latent, rows[..., 528:].view(torch.bfloat16)), v=latent)


JOBS: dict[str, Callable[[], Job]] = {
    "prefill-h128": lambda: listed(4096, 32768, 128, 576, 2048),
    "prefill-h16": lambda: listed(4096, 32768, 16, 576, 2048),
    "prefill-d512": lambda: listed(4096, 32768, 64, 512, 640),
    "decode-h128": lambda: cached(256, 128),
    "decode-h16": lambda: cached(128, 16),
    "decode-h128-any-scales": lambda: cached(256, 128, powers_of_two=False),
    "decode-h16-any-scales": lambda: cached(128, 16, powers_of_two=False),
}

if __name__ == "__main__":
    for name, make in JOBS.items():
        job = make()
        graph, out = capture(partial(attn_mlir.attention, **job))
        print(f"{name:24}{1e3 * time_in_turns({name: graph}, rounds=3)[name]:10.0f} µs", flush=True)
