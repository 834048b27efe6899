"""Compiles the Triton and Gluon kernels with no GPU."""

import json
import sys
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon._runtime import GluonASTSource
from triton.experimental.gluon.language.nvidia import blackwell
from triton.experimental.gluon.language.nvidia.blackwell import mbarrier, tma


@triton.jit
def matmul(a, b, d, depth, b_k_major: tl.constexpr, specialize: tl.constexpr):
    rows: tl.constexpr = d.block_shape[0]
    columns: tl.constexpr = d.block_shape[1]
    m, n = tl.program_id(0) * rows, tl.program_id(1) * columns
    total = tl.zeros((rows, columns), tl.float32)
    for k in tl.range(0, depth, a.block_shape[1], warp_specialize=specialize):
        right = b.load([n, k]).T if b_k_major else b.load([k, n])
        total = tl.dot(a.load([m, k]), right, total)
    d.store([m, n], total.to(d.dtype))


@triton.jit
def attention(q, k, v, out, length, scale, specialize: tl.constexpr):
    rows: tl.constexpr = q.block_shape[0]
    first = tl.program_id(0) * rows
    query = q.load([first, 0])
    peak = tl.full((rows,), -1e30, tl.float32)
    weight = tl.zeros((rows,), tl.float32)
    total = tl.zeros((rows, v.block_shape[1]), tl.float32)
    for key in tl.range(0, length, k.block_shape[0], warp_specialize=specialize):
        scores = tl.dot(query, k.load([key, 0]).T) * scale
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp(scores - new_peak[:, None])
        decay = tl.exp(peak - new_peak)
        weight = weight * decay + tl.sum(weights, 1)
        total = tl.dot(weights.to(v.dtype), v.load([key, 0]), total * decay[:, None])
        peak = new_peak
    out.store([first, 0], (total / weight[:, None]).to(out.dtype))


@gluon.jit
def indices(tile, layout: gl.constexpr):
    rows = gl.arange(0, tile.shape[0], gl.SliceLayout(1, layout))
    columns = gl.arange(0, tile.shape[1], gl.SliceLayout(0, layout))
    return rows[:, None] * tile.shape[1] + columns[None, :]


@gluon.jit
def tmem_tile(dtype: gl.constexpr, rows: gl.constexpr, columns: gl.constexpr):
    pair: gl.constexpr = gl.num_ctas() == 2
    layout: gl.constexpr = blackwell.TensorMemoryLayout(
        (rows // gl.num_ctas(), columns), 1, ((1, 0),) if pair else (), pair
    )
    return blackwell.allocate_tensor_memory(dtype, [rows, columns], layout)


@gluon.jit
def one_mma(
    a, b, a_data, d, a_in_tmem: gl.constexpr, b_k_major: gl.constexpr, access: gl.constexpr
):
    """d += a @ b in one tile, where `access` is the shape of the TMEM loads and stores."""
    rows: gl.constexpr = a.block_shape[0]
    loaded = mbarrier.allocate_mbarrier(two_ctas=gl.num_ctas() == 2)
    done = mbarrier.allocate_mbarrier()
    mbarrier.init(loaded, 1)
    mbarrier.init(done, 1)

    total = tmem_tile(gl.float32, rows, b.block_shape[0 if b_k_major else 1])
    layout: gl.constexpr = total.get_reg_layout(instr_variant=access)
    total.store(gl.load(d + indices(total, layout)))

    right = gl.allocate_shared_memory(b.dtype, b.block_shape, b.layout)
    if a_in_tmem:
        left = tmem_tile(a.dtype, rows, a.block_shape[1])
        left.store(gl.load(a_data + indices(left, left.get_reg_layout(instr_variant=access))))
        mbarrier.expect(loaded, b.nbytes_per_cta)
    else:
        left = gl.allocate_shared_memory(a.dtype, a.block_shape, a.layout)
        mbarrier.expect(loaded, a.nbytes_per_cta + b.nbytes_per_cta)
        tma.async_load(a, [0, 0], loaded, left)
    tma.async_load(b, [0, 0], loaded, right)
    mbarrier.wait(loaded, 0)

    if b_k_major:
        blackwell.tcgen05_mma(left, right.permute((1, 0)), total, mbarriers=[done])
    else:
        blackwell.tcgen05_mma(left, right, total, mbarriers=[done])
    mbarrier.wait(done, 0)
    gl.store(d + indices(total, layout), total.load(layout))


def spell(kind):
    """A parameter's type, where a descriptor is a dictionary."""
    if isinstance(kind, str):
        return kind
    text = f"{kind['dtype']}{kind['block']}"
    if "swizzle" in kind:
        bits = 8 if kind["dtype"].startswith("fp8") else 16
        text += f",{gl.NVMMASharedLayout(kind['swizzle'], bits, cga_layout=kind['split'])!r}"
    return f"tensordesc<{text}>"


def compile_kernel(kernel, parameters, constants, chip, options):
    function = globals()[kernel]
    signature = {name: spell(kind) for name, kind in parameters.items()}
    aligned = {
        (index,): [["tt.divisibility", 16]]
        for index, kind in enumerate(signature.values())
        if kind.startswith("*")
    }
    signature |= dict.fromkeys(constants, "constexpr")
    source = GluonASTSource if function.is_gluon() else ASTSource
    compiled = triton.compile(
        source(function, signature, constants, aligned), GPUTarget("cuda", chip, 32), options
    )
    facts = compiled.metadata
    return {
        "ptx": compiled.asm["ptx"],
        "warps": facts.num_warps,
        "ctas": facts.num_ctas,
        "shared": facts.shared,
        "maps": facts.tensordesc_meta,
    }


if __name__ == "__main__":
    kernels = [compile_kernel(**configuration) for configuration in json.load(sys.stdin)]
    Path(sys.argv[1]).write_text(json.dumps(kernels))
