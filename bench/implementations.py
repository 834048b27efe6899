"""Our kernels and their peers. Each is `prepare(workload, q, k, v)`, which gives a call to time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from workloads import Workload

import attn_mlir

Run = Callable[[], Tensor]
Prepare = Callable[[Workload, Tensor, Tensor, Tensor], Run]


def ours(w: Workload, q: Tensor, k: Tensor, v: Tensor) -> Run:
    options: dict[str, Any] = {"softcap": w.softcap or None}
    if w.mask_mod:
        options["mask_mod"] = lambda b, h, i, j: j <= i + (w.sk - w.sq)
    else:
        options["causal"] = w.causal
    if w.window:
        options["window"] = (w.window - 1, 0)
    if w.page or w.skewed:
        options["seqlens_k"] = torch.tensor(w.lengths, device="cuda", dtype=torch.int32)
    if w.page:
        k = k.view(-1, w.page, w.hkv, w.d)
        v = k[..., : w.dv] if w.latent else v.view(-1, w.page, w.hkv, w.value_dim)
        pages = torch.arange(len(k), device="cuda", dtype=torch.int32)
        options["page_table"] = pages.view(w.batch, -1)
    return lambda: attn_mlir.attention(q, k, v, **options)


def heads_first(
    w: Workload, q: Tensor, k: Tensor, v: Tensor
) -> tuple[Tensor, Tensor, Tensor, Callable[[Tensor], Tensor]]:
    """PyTorch's layout. A decode step's query group becomes rows, which is how peers run best."""
    k, v = k.transpose(1, 2), v.transpose(1, 2)
    if w.sq == 1:
        q = q.view(w.batch, w.hkv, -1, w.d)
        return q, k, v, lambda out: out.reshape(w.batch, 1, w.hq, -1)
    return q.transpose(1, 2), k, v, lambda out: out.transpose(1, 2)


def sdpa(backend: SDPBackend, w: Workload, q: Tensor, k: Tensor, v: Tensor) -> Run:
    if w.window or w.softcap or w.skewed or w.fp8:
        raise NotImplementedError("no window, softcap, lengths or fp8")
    q, k, v, restore = heads_first(w, q, k, v)

    def run() -> Tensor:
        with sdpa_kernel(backend):
            return restore(
                torch.nn.functional.scaled_dot_product_attention(
                    q, k, v, is_causal=w.causal, enable_gqa=q.shape[1] != k.shape[1]
                )
            )

    return run


def flex(w: Workload, q: Tensor, k: Tensor, v: Tensor) -> Run:
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    if w.latent or w.skewed or w.fp8:
        raise NotImplementedError("no head size 576, lengths or fp8")
    torch._dynamo.reset()
    q, k, v, restore = heads_first(w, q, k, v)
    options = {"enable_gqa": q.shape[1] != k.shape[1]}
    if w.causal:
        options["block_mask"] = create_block_mask(
            lambda b, h, i, j: w.visible(i, j), None, None, w.sq, w.sk
        )
    if w.softcap:
        options["score_mod"] = lambda s, b, h, i, j: w.softcap * torch.tanh(s / w.softcap)
    if w.d > 256:  # the default tiles do not fit in shared memory
        options["kernel_options"] = {"BLOCK_M": 64, "BLOCK_N": 32, "num_stages": 2, "num_warps": 8}
        if w.sq == 1:
            options["kernel_options"] = {"BLOCK_N": 32, "num_stages": 2}
    compiled = torch.compile(flex_attention, dynamic=False)
    return lambda: restore(compiled(q, k, v, **options))


def fa3(w: Workload, q: Tensor, k: Tensor, v: Tensor) -> Run:
    from flash_attn_interface import flash_attn_func

    if w.skewed:
        raise NotImplementedError("no lengths")
    window = (w.window - 1, 0) if w.window else (-1, -1)
    splits = 0 if w.sq == 1 else 1  # 0 lets it choose
    return lambda: flash_attn_func(
        q, k, v, causal=w.causal, window_size=window, softcap=w.softcap, num_splits=splits
    )


def flashmla(w: Workload, q: Tensor, k: Tensor, v: Tensor) -> Run:
    from flash_mla import flash_mla_with_kvcache, get_mla_metadata

    if not w.latent:
        raise NotImplementedError("MLA only")
    pages = k.view(-1, w.page, 1, w.d)
    table = torch.arange(len(pages), device="cuda", dtype=torch.int32).view(w.batch, -1)
    lengths = torch.tensor(w.lengths, device="cuda", dtype=torch.int32)
    schedule, _ = get_mla_metadata()
    return lambda: flash_mla_with_kvcache(q, pages, table, lengths, w.dv, schedule)[0]


PEERS: dict[str, Prepare] = {
    "cudnn": partial(sdpa, SDPBackend.CUDNN_ATTENTION),
    "flex": flex,
    "fa3": fa3,
    "flashmla": flashmla,
}
