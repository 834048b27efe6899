"""Tensor maps and bulk copies: ranks, swizzles, clipping, overlapping dimensions, multicast."""

import math

import ml_dtypes
import numpy as np

from .case import DUMP, FILL, SHARED, Case, Map, random_bytes, seeded

TENSOR = 1 << 20
TYPES = [np.uint8, np.uint16, np.uint32, np.uint64, np.float16, ml_dtypes.bfloat16, np.float32]
COMPLETE = "mbarrier::complete_tx::bytes"


def random_map(rng, store, types=TYPES):
    """Returns a map and the coordinates of a box, which often hangs over an edge."""
    while True:
        dtype = np.dtype(rng.choice(types))
        unit, rank = 16 // dtype.itemsize, rng.randint(1, 5)
        swizzle = rng.choice([0, 32, 64, 128]) if rank > 1 else 0
        box = [(swizzle // 16 or rng.randint(1, 6)) * unit]
        box += [rng.choice([1, 2, 3, 8, 13, 32]) for _ in range(rank - 1)]
        sizes = [rng.randint(max(1, side // 2), 2 * side + 2) for side in box]
        strides, extent = [], -(-sizes[0] // unit) * 16
        for size in sizes[1:]:
            reuse = strides and not store and rng.random() < 0.3
            strides.append(rng.choice(strides) if reuse else extent + 16 * rng.randint(0, 2))
            extent += strides[-1] * (size - 1) + 32
        if math.prod(box) * dtype.itemsize <= SHARED - 2048 and extent <= TENSOR - 256:
            break
    steps = [1] + [rng.choice([1, 1, 1, 2, 3]) for _ in box[1:]]
    # A store may not start before the tensor.
    corner = [
        rng.randint(0 if store else -(side // 2), size - 1)
        for side, size in zip(box, sizes, strict=True)
    ]
    corner[0] -= corner[0] % unit
    fill_nan = dtype.kind != "u" and not store and rng.random() < 0.5
    offset = 16 * rng.randint(0, 15)
    return Map(store, offset, dtype, sizes, strides, box, steps, swizzle, fill_nan), corner


def ragged_map(rng, store):
    """Clips rows at a run-time length, as the compiler does. The box starts so late that only
    `length` rows are in bounds, and two more dimensions add an offset that may wrap around."""
    row, start = 128 * rng.randint(1, 3), rng.choice([0, 3, 50, 200])
    length, far = rng.choice([0, 1, 17, 40, 63, 64]), 1 << 30
    offset = row * (start - (64 - length)) % 2**64 // 16
    sizes, strides, box = [64, 64, far, far], [row, 16, 16 * far], [64, 64, 1, 1]
    spec = Map(store, 0, np.dtype(np.uint16), sizes, strides, box, [1] * 4, 128, False)
    return spec, [0, 64 - length, offset % far, offset // far]


def operands(rng, spec, corner):
    """Returns the set-up code, and the shared and tensor operands of a copy."""
    setup = " ".join(f"mov.u32 %r{8 + i}, {x};" for i, x in enumerate(corner))
    registers = ", ".join(f"%r{8 + i}" for i in range(len(corner)))
    return setup, f"[smem+{128 * rng.choice([0, 0, 8, 1, 3, 6])}]", f"[%map, {{{registers}}}]"


def load(rng, spec, corner, cluster=1):
    setup, shared, tensor = operands(rng, spec, corner)
    size = spec.dtype.itemsize * math.prod(
        -(-side // step) for side, step in zip(spec.box, spec.steps, strict=True)
    )
    mask = rng.randint(1, 2**cluster - 1)
    copy = f"cp.async.bulk.tensor.{len(corner)}d.shared::cluster.global.{COMPLETE}"
    if cluster > 1:
        copy += f".multicast::cluster {shared}, {tensor}, [full], %h0;"
    else:
        copy += f" {shared}, {tensor}, [full];"
    body = f"""INIT(full, 1) {FILL} READY {setup} mov.b16 %h0, {mask};
        IF(%rank, eq, {rng.randrange(cluster)}) @%first {copy} ENDIF
        bfe.u32 %a, {mask}, %rank, 1;
        IF(%a, eq, 1) @%first EXPECT(full, {size}) WAIT(full, 0) ENDIF
        SYNC_CLUSTER {DUMP}"""
    return Case(
        body, random_bytes(rng, TENSOR), np.zeros((cluster, SHARED), np.uint8), spec, cluster
    )


def store(rng, spec, corner, opcode="cp.async.bulk.tensor.{}d.global.shared::cta"):
    setup, shared, tensor = operands(rng, spec, corner)
    body = f"""{FILL} READY {setup}
        @%first {opcode.format(len(corner))}.bulk_group {tensor}, {shared};
        cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"""
    return Case(body, random_bytes(rng, SHARED), np.full(TENSOR, 0x55, np.uint8), spec)


def tensor_load(rng):
    return load(rng, *random_map(rng, store=False))


def tensor_multicast(rng):
    return load(rng, *random_map(rng, store=False), cluster=rng.choice([2, 4]))


def tensor_store(rng):
    return store(rng, *random_map(rng, store=True))


def tensor_reduce(rng):
    operation = rng.choice(["add", "min", "max", "and", "or", "xor"])
    opcode = f"cp.reduce.async.bulk.tensor.{{}}d.global.shared::cta.{operation}"
    return store(rng, *random_map(rng, True, [np.uint32]), opcode)


def ragged_load(rng):
    return load(rng, *ragged_map(rng, store=False))


def ragged_store(rng):
    return store(rng, *ragged_map(rng, store=True))


def shared_copies(rng):
    """A bulk copy from global memory, one from the peer, and zero-filling cp.async."""
    size, where = 16 * rng.randint(1, 256), 16 * rng.randint(0, 256)
    body = f"""INIT(full, 1) {FILL} READY
        IF(%t, eq, 0)
          EXPECT(full, {2 * size}) LOAD(smem+{where}, {size}, full)
          xor.b32 %r0, %rank, 1; PEER(%r1, smem+{8192 + where}, %r0) PEER(%r2, full, %r0)
          mad.lo.u32 %r3, %rank, 4096, %smem;
          cp.async.bulk.shared::cluster.shared::cta.{COMPLETE} [%r1], [%r3+16384], {size}, [%r2];
        ENDIF
        mad.lo.u32 %r0, %t, 16, %smem; mad.wide.u32 %rd0, %t, {16 * rng.randint(1, 9)}, %in;
        rem.u32 %r1, %t, 17; cp.async.cg.shared.global [%r0+32768], [%rd0], 16, %r1;
        cp.async.wait_all; WAIT(full, 0) SYNC_CLUSTER {DUMP}"""
    return Case(body, random_bytes(rng, SHARED), np.zeros((2, SHARED), np.uint8), cluster=2)


CASES = (
    seeded(60, tensor_load)
    | seeded(12, tensor_multicast)
    | seeded(40, tensor_store)
    | seeded(8, tensor_reduce)
    | seeded(16, ragged_load)
    | seeded(16, ragged_store)
    | seeded(4, shared_copies)
)
