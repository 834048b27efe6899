"""Cases whose keys threads gather: small pages, key lists, and inputs with scales or in parts."""

import random

import numpy as np
from ml_dtypes import float8_e4m3fn as e4m3

from . import cases, inputs, mixes
from .inputs import dense, latent, listed, paged, quantised, with_scales


def unlisted_keys_are_nan():
    """Key 0 too, which a skipped index must not stand in for. One query lists nothing."""
    args = listed(dense(5, 300, hq=16, hkv=1), 70)
    args["indices"] |= 1
    args["indices"][0, 2] = -1
    args["indices"][0, 3, 0, :2] = -(2**31), 2**31 - 1
    args["k"][:, ::2] = args["v"][:, ::2] = np.nan
    return args


def in_parts(args, **cuts):
    return args | {name: tuple(np.split(args[name], at, -1)) for name, at in cuts.items()}


def mxfp8(args, names="qkv"):
    for name in names:
        args = with_scales(args, name, args[name].shape[-1] // 32, powers_of_two=True)
    return args


def strided_mxfp8():
    """Each row is followed by its scales, so TMA can address none of the three."""
    args = mxfp8(dense(150, 260, hq=1, d=64))
    for name in "qkv":
        rows = np.concatenate([x.view(np.uint8) for x in args[name]], -1)
        data, scales = rows[..., :64].view(e4m3), rows[..., 64:].view(args[name].scales.dtype)
        args[name] = args[name]._replace(data=data, scales=scales)
    return args


def inline_scales():
    """A token's row holds K, its scale, V and its scale, so it is no multiple of 16 bytes."""
    args = with_scales(paged(1, [200, 17], 16, hq=4, hkv=2), "kv")
    cache = np.concatenate([x.view(np.uint8) for x in (*args["k"], *args["v"])], -1)
    k, k_scales, v, v_scales = np.split(cache, [128, 132, 260], -1)
    return args | dict(
        k=inputs.Scaled(k.view(e4m3), k_scales.view(np.float32)),
        v=inputs.Scaled(v.view(e4m3), v_scales.view(np.float32)),
    )


def scaled_tail():
    args = in_parts(dense(3, 90), k=[64])
    return args | dict(k=(args["k"][0], quantised(args["k"][1])))


def unaligned(args, offset, padding):
    """K and V from `offset` elements into rows that are `padding` elements too long."""

    def move(x):
        if isinstance(x, inputs.Scaled):
            return x._replace(data=move(x.data))
        wide = np.full((*x.shape[:-1], x.shape[-1] + padding), np.nan, x.dtype)
        own = wide[..., offset : offset + x.shape[-1]]
        own[...] = x
        return own

    return args | {name: move(args[name]) for name in "kv"}


def rows_of_584():
    """V4's values with each token's scales behind them."""
    args = listed(paged(1, [333, 65], 64, hq=16, hkv=1, d=512), 100)
    front, tail = inputs.deepseek_v4_cache(args)["k"]
    parts = front.data, tail, front.scales, front.scales[..., :1]
    cache = np.concatenate([x.view(np.uint8) for x in parts], -1)
    front = inputs.Scaled(cache[..., :448].view(e4m3), cache[..., 576:583].view(front.scales.dtype))
    k = front, cache[..., 448:576].view(tail.dtype)
    return args | dict(k=k, v=k)


def scaled_latent(args, runs):
    """V is the first 512 columns of a K that is all scaled."""
    k = quantised(args["k"], runs)
    used = max(runs * 512 // k.data.shape[-1], 1)
    return args | dict(k=k, v=inputs.Scaled(k.data[..., :512], k.scales[..., :used]))


def one_odd_place(args):
    """Lists of key 0 once, each in another place, and of other keys elsewhere."""
    queries, keys = args["q"].shape[1], args["k"].shape[1]
    indices = inputs.rng.integers(1, keys, (1, queries, 1, 128), np.int32)
    indices[0, range(queries), 0, np.linspace(0, 127, queries).astype(int)] = 0
    return args | dict(indices=indices)


def rare_gaps():
    """The scores lie far below 0, which is what a skipped place would get."""
    args = one_odd_place(dense(6, 99, hq=16, hkv=1, d=576))
    return latent(args | dict(q=-abs(args["q"]), k=abs(args["k"]), indices=args["indices"] - 1))


def rare_shortfalls(run, dtype=inputs.bfloat16):
    """Key 0 alone has a scale that is no power of two, and it has the largest score."""
    args = one_odd_place(dense(6, 99, hq=16, hkv=1, d=576, dtype=dtype))
    args["q"] += args["k"][0, 0, 0] / 4
    args = inputs.deepseek_v3_cache(args)
    scales = args["v"].scales
    scales[...] = np.exp2(np.round(np.log2(scales)))
    scales[0, 0, 0, run] *= 1.12
    return args


def scaled_last():
    args = in_parts(dense(20, 90, d=72), k=[24])
    return args | dict(k=(args["k"][0], quantised(args["k"][1], 2)))


# Each applies f32 scales to K in another way, on at least one chip.
ROUNDING = {
    "deepseek-v3": lambda: inputs.deepseek_v3_cache(
        listed(paged(1, [300], 64, hq=64, hkv=1, d=576), 150)
    ),
    "deepseek-v3-f16": lambda: inputs.deepseek_v3_cache(
        dense(2, 200, hq=16, hkv=1, d=576, dtype=np.float16)
    ),
    "latent-one-run": lambda: scaled_latent(dense(2, 150, hq=16, hkv=1, d=512), 1),
    "latent-prefill": lambda: scaled_latent(dense(9, 100, hq=16, hkv=1, d=512, num_splits=1), 4),
    "latent-nine-runs": lambda: scaled_latent(dense(2, 150, hq=16, hkv=1, d=576), 9),
    "latent-short-runs": lambda: scaled_latent(dense(2, 150, hq=16, hkv=1, d=576), 18),
    "runs-decode": lambda: with_scales(paged(1, [200, 90], 16, hq=16, hkv=2, d=96), "kv", 3),
    "runs-prefill": lambda: with_scales(dense(200, 100, hq=1), "kv", 2),
    "regrouped": scaled_last,
    "fp8-query": lambda: with_scales(dense(200, 100, hq=1, dtype=e4m3, scale=0.3), "kv", 2),
}

CASES = {
    "pages/decode": lambda: paged(1, [700, 9, 0], 1, hq=4, hkv=1),
    "pages/prefill": lambda: paged([150, 3], [333, 40], 2, hq=2, hkv=1, causal=True),
    "pages/odd-d256": lambda: paged(140, [200], 5, hq=1, d=256, causal=True, window=(70, 0)),
    "pages/mla": lambda: latent(paged(2, [200, 33], 1, hq=16, hkv=1, d=576, causal=True)),
    "pages/fp8-cache": lambda: paged(1, [300, 17], 1, hq=4, hkv=1, kv_dtype=e4m3),
    "lists/mla-h128": lambda: latent(listed(dense(3, 900, hq=128, hkv=1, d=576), 200)),
    "lists/for-each-head": lambda: listed(dense(17, 400, hq=6, hkv=2, causal=True), 64, lists=2),
    "lists/packed-and-paged": lambda: listed(
        paged([1, 0, 12], [600, 5, 90], 16, hq=8, hkv=1, causal=True, window=(300, 0)), 128
    ),
    "lists/split": lambda: latent(
        listed(paged(1, [3000], 64, hq=16, hkv=1, d=576, num_splits=5), 700)
    ),
    "lists/score-and-mask": lambda: listed(
        cases.alibi(mask_mod=lambda b, h, i, j, slopes: (i + j) % 3 > 0), 3
    ),
    "lists/unlisted-keys-are-nan": unlisted_keys_are_nan,
    "lists/rare-gaps": rare_gaps,
    "lists/empty": lambda: listed(dense(3, 20), 0),
    "lists/no-keys": lambda: listed(dense(3, 0), 5),
    "scales/cache": lambda: with_scales(paged(1, [500, 17], 16, hq=8, hkv=2), "kv"),
    # Products in fp8 would keep too few bits of such large scores.
    "scales/cache-fp8-query": lambda: with_scales(
        paged([1, 70], [300, 200], 16, hq=4, hkv=1, d=192, dtype=e4m3, scale=1.0), "qkv"
    ),
    "scales/prefill": lambda: with_scales(dense(200, 300, hq=1), "qkv"),
    "scales/mxfp8": lambda: mxfp8(dense(70, 200, kv_dtype=e4m3), "qk"),
    "scales/mxfp8-window": lambda: mxfp8(dense(300, 500, 4, 2, d=64, batch=2, window=(150, 9))),
    "scales/mxfp8-packed": lambda: mxfp8(
        inputs.ragged([200, 1, 0, 90], [210, 600, 5, 0], hq=3, hkv=1, d=96, causal=True), "qk"
    ),
    "scales/mxfp8-wide": lambda: mxfp8(dense(280, 300, hq=1, d=192, dv=128, causal=True)),
    "scales/mxfp8-strided": strided_mxfp8,
    "scales/mxfp8-decode": lambda: mxfp8(dense(1, 300, hq=4, hkv=1)),
    "scales/query-alone": lambda: with_scales(dense(70, 200, d=72), "q"),
    "scales/rare-shortfalls": lambda: rare_shortfalls(3),
    "scales/rare-shortfalls-f16": lambda: rare_shortfalls(1, np.float16),
    "scales/cache-e8m0": lambda: with_scales(paged(1, [300], 16, hq=4, hkv=1), "kv", 1, True),
    "scales/cache-8-and-9-rows": lambda: with_scales(
        paged([8, 9], [700, 600], 16, hq=1, hkv=1, causal=True), "kv"
    ),
    "scales/inline": inline_scales,
    "parts/deepseek-v3": lambda: inputs.deepseek_v3_cache(
        listed(paged(2, [700, 40], 64, hq=16, hkv=1, d=576), 150)
    ),
    "parts/deepseek-v4": lambda: inputs.deepseek_v4_cache(
        paged(1, [333, 65], 64, hq=64, hkv=1, d=512, sinks=cases.sinks(64))
    ),
    "parts/16-bit": lambda: in_parts(dense(70, 200, d=192, dv=128), q=[128], k=[128]),
    "parts/three": lambda: in_parts(dense(3, 90), v=[8, 40]),
    "parts/scaled-tail": scaled_tail,
    "parts/rows-of-584": rows_of_584,
    "scales/cache-prefill": lambda: with_scales(paged([150, 1], [300, 70], 16, causal=True), "kv"),
    "scales/cache-window": lambda: with_scales(
        paged(3, [400], 1, hq=4, hkv=1, d=64, causal=True, window=(150, 0)), "kv"
    ),
    "unaligned/words": lambda: unaligned(paged(1, [200, 17], 16, hq=4, hkv=2), 2, 6),
    "unaligned/elements": lambda: unaligned(paged(1, [200, 17], 16, hq=4, hkv=2), 1, 3),
    "unaligned/scaled-elements": lambda: unaligned(
        with_scales(listed(dense(3, 90, d=64), 40), "kv", 2, powers_of_two=True), 1, 2
    ),
}

IN_PLACE = ["scales/inline", "parts/deepseek-v3", "parts/deepseek-v4", "parts/rows-of-584"]

QUICK = {"pages/decode", "lists/packed-and-paged", "parts/deepseek-v3"}


def build(name):
    inputs.rng = np.random.default_rng(list(name.encode()))
    return (CASES | ROUNDING)[name]()


def mix(seed):
    """One of the seeded mixes of every other feature, with key lists or scales or both."""
    args = mixes.mix(seed * mixes.SHAPES_PER_KERNEL)
    choose = random.Random(f"gathered {seed}").choice
    kind = choose(["lists", "lists", "scales", "lists and scales"])
    if "lists" in kind:
        args = listed(args, choose([1, 31, 64, 150]), choose([1, args["k"].shape[-2]]))
    if "scales" in kind and args["q"].dtype != np.float16:
        d, dv = args["k"].shape[-1], args["v"].shape[-1]
        runs = choose([1, 2]) if d % 32 == dv % 32 == 0 else 1
        args = with_scales(args, choose(["kv", "k", "v", "qkv"]), runs, choose([False, True]))
    return args
