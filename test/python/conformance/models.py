"""The attention layers of open models, with the shapes and features that each one needs."""

import numpy as np

from .inputs import dense, latent, paged


def _gemma_4_local(b, h, i, j, image):
    return (j <= i) | ((image[i] == image[j]) & (image[i] >= 0))


def _decoder(hq, hkv, d, window=None, **options):
    window = window and (window - 1, 0)
    return dict(hq=hq, hkv=hkv, d=d, causal=True, window=window, **options)


LAYERS = {
    "llama-3.1-70b": _decoder(64, 8, 128),
    "llama-3.1-8b": _decoder(32, 8, 128),
    "qwen-3.5": _decoder(32, 2, 256),
    "qwen-3.5-27b": _decoder(24, 4, 256),
    "glm-4.7": _decoder(96, 8, 128),
    "gpt-oss": _decoder(64, 8, 64, sinks=np.zeros(64, np.float32)),
    "gpt-oss-local": _decoder(64, 8, 64, 128, sinks=np.zeros(64, np.float32)),
    "gemma-2-27b": _decoder(32, 16, 128, 4096, softcap=50.0),
    "gemma-3-12b": _decoder(16, 8, 256, 1024),
    "gemma-3-27b": _decoder(32, 16, 128, 1024),
    "gemma-4-31b-local": _decoder(32, 16, 256, 1024)
    | dict(causal=False, mask_mod=_gemma_4_local, aux=(np.zeros(256, np.int32),)),
    "gemma-4-31b-global": _decoder(32, 4, 512),
    "gemma-4-26b-global": _decoder(16, 2, 512),
    "gemma-4-e2b-local": _decoder(8, 1, 256, 512),
    "gemma-4-e2b-global": _decoder(8, 1, 512),
    "gemma-4-e4b-local": _decoder(8, 2, 256, 512),
    "gemma-4-e4b-global": _decoder(8, 2, 512),
    "gemma-4-vision": dict(hq=16, d=72),
    "deepseek-v3": _decoder(128, 128, 192, dv=128),
    "kimi-k2.6": _decoder(64, 64, 192, dv=128),
    "deepseek-v3-latent": _decoder(128, 1, 576),
    "deepseek-v4-flash": _decoder(64, 1, 512, 128, sinks=np.zeros(64, np.float32), shared=True),
    "deepseek-v4-pro": _decoder(128, 1, 512, 128, sinks=np.zeros(128, np.float32), shared=True),
    "wan-2.2": dict(hq=40, d=128),
    "flux-2": dict(hq=48, d=128),
    "ltx-2": dict(hq=32, d=128),
    "autoregressive-video": dict(hq=9, d=128, num_splits=4),
}


def layer(name, storage):
    """A small call of the layer. One compiled kernel serves every length, so any will do."""
    options = dict(LAYERS[name])
    value_in_key = options.pop("shared", options["d"] == 576)
    if storage == "dense":
        args = dense(2, 2, **options)
    else:
        args = paged([1, 2], [3, 2], 64 if value_in_key else 16, **options)
    return latent(args) if value_in_key else args
