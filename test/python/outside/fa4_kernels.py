"""FlashAttention-4's forward kernel, with the parameters that its own host code builds."""

import struct

import numpy as np

import attn_mlir

from . import numerics, toolchain

PAIR = dict(use_2cta_instrs=True)
CAUSAL = dict(is_causal=True, is_static_persistent=False)
ONE_TILE = dict(q_stage=1, use_s_ping_pong=True)
#: A head size and the options that its own interface chooses.
VARIANTS = {
    "causal": (128, CAUSAL),
    "pair": (128, PAIR),
    "pair_256": (256, PAIR | ONE_TILE),
    "causal_256": (256, PAIR | ONE_TILE | CAUSAL),
}


def translate(parameter, addresses):
    """The CuTe DSL encodes a map in the hardware's format, which the emulator does not share."""
    if len(parameter) != 128:
        return parameter
    address, flags, *fields = struct.unpack_from("<QI4I4x5I3x5B", parameter)
    strides, sizes, box = fields[:4], fields[4:9], fields[9:]
    rank = (flags >> 4 & 7) + 1
    return attn_mlir.TensorMap.encode(
        np.float16,
        addresses[address],
        [size + 1 for size in sizes[:rank]],
        [stride * 16 for stride in strides[: rank - 1]],
        [side + 1 for side in box[:rank]],
        swizzle=(0, 32, 64, 128)[flags >> 13 & 3],
    )


def forward(name, length=768, heads=2):
    size, options = VARIANTS[name]
    shape = (1, length, heads, size)

    def run(emulate):
        (kernel,) = toolchain.run_python(
            "fa4", "fa4_compile.py", [dict(shape=shape, options=options)]
        )
        q, k, v = (numerics.normal(seed, shape, np.float16) for seed in range(3))
        k[0, 100] *= 4  # A late peak in some rows, so that the kernel rescales.
        out = numerics.unwritten(shape)
        arrays = [q, k, v, out]
        addresses = dict(zip(kernel["addresses"], (x.ctypes.data for x in arrays), strict=True))
        emulate(
            kernel["ptx"],
            [translate(bytes.fromhex(text), addresses) for text in kernel["parameters"]],
            grid=tuple(kernel["grid"]),
            block=tuple(kernel["block"]),
            cluster=2 if "use_2cta_instrs" in options else 1,
            shared=kernel["shared"],
            memory=arrays,
        )
        by_head = (x.swapaxes(1, 2) for x in (out, q, k, v))
        numerics.assert_attention(*by_head, causal="is_causal" in options)

    return run


FA4 = {name: forward(name) for name in VARIANTS}
