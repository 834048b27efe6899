"""Divergence, poison, and the instructions that neither an H100 nor an outside kernel confirms."""

import numpy as np
import pytest

from attn_mlir import KernelFault

from .snippets import SIXTEEN, Snippet, each

ONE = 0x3F800000
EACH_THREAD = "mad.wide.u32 %rd0, %t, 4, %out; st.global.u32 [%rd0], %r0;"
START_MMA = "INIT(done, 1) ONES READY ALLOC(32, 1)"
FINISH_MMA = "COMMIT(done) ENDIF WAIT(done, 0) AFTER"
END_MMA = "SYNC_TMEM FREE(32, 1)"


def bits(*values):
    return tuple(np.array(values, np.float32).view(np.uint32))


def scalar(body, *result):
    """`body` leaves its results in %r0 and %r1."""
    store = "@%first st.global.v2.u32 [%out], {%r0, %r1};"
    return Snippet(f"mov.b32 %r1, 0; {body} {store}", result=result)


DIVERGENCE = {
    "lanes_meet_again_after_a_loop": Snippet(
        f"FOR(%i, %t) ENDFOR activemask.b32 %r0; {EACH_THREAD}", result=(2**32 - 1,) * 64
    ),
    "a_lane_waits_for_lanes_beyond_the_join": Snippet(
        "INIT(full, 1) READY IF(%t, eq, 0) WAIT(full, 0) RESULT(1) ENDIF\n"
        "IF(%t, eq, 5) ARRIVE(full) ENDIF",
        result=(1,),
    ),
    "a_lane_spins_on_a_flag_that_its_own_warp_sets": Snippet(
        """
        @%first st.shared.u32 [slot], 0; SYNC
        IF(%t, eq, 0) again: ld.acquire.cta.shared.u32 %r0, [slot]; setp.eq.u32 %p, %r0, 0;
          @%p bra again; ld.shared.u32 %r0, [smem]; RESULT(%r0) ENDIF
        IF(%t, eq, 1) st.shared.u32 [smem], 9; st.release.cta.shared.u32 [slot], 1; ENDIF
        """,
        result=(9,),
    ),
    "branches_meet_at_different_barrier_instructions": Snippet(
        """
        IF(%t, eq, 3) st.shared.u32 [smem], 4; barrier.sync 1; bra after; ENDIF
        barrier.sync 1;
        after: ld.shared.u32 %r0, [smem]; @%first RESULT(%r0)
        """,
        result=(4,),
    ),
    "halves_of_a_warp_reduce_apart": Snippet(
        "and.b32 %r1, %t, 16; shl.b32 %r1, 0xffff, %r1; redux.sync.add.u32 %r0, %t, %r1;\n"
        + EACH_THREAD,
        result=(120,) * 16 + (376,) * 16,
    ),
    "exited_threads_are_not_awaited": Snippet(
        "IF(%t, ge, 40) ret; ENDIF bar.red.popc.u32 %r0, 0, !%first; @%first RESULT(%r0)",
        result=(39,),
    ),
    "a_failed_peek_does_not_block": Snippet(
        """
        INIT(full, 1) READY IF(%t, eq, 0)
        mbarrier.try_wait.parity.shared::cta.b64 %p, [full], 0; selp.u32 %r0, 1, 2, %p;
        ARRIVE(full) WAIT(full, 0) RESULT(%r0) ENDIF
        """,
        result=(2,),
    ),
}

ARITHMETIC = {
    # 1.5 * 1.0078125 is a tie, which the tiny addend breaks.
    "a_narrow_fma_rounds_once": scalar(
        """.reg .b16 %h<4>; mov.b16 %h0, 0x3fc0; mov.b16 %h1, 0x3f81; mov.b16 %h2, 0x8d80;
        fma.rn.bf16 %h3, %h0, %h1, %h2; cvt.u32.u16 %r0, %h3;""",
        0x3FC1,
    ),
    "packed_fma_rounds_each_half": scalar(
        f"""mov.b64 %rd0, {{{ONE + 1}, {ONE + 1 + 2**31}}}; mov.b64 %rd1, {{{ONE + 1}, {ONE + 1}}};
        mov.b64 %rd2, 0; fma.rm.f32x2 %rd0, %rd0, %rd1, %rd2; mov.b64 {{%r0, %r1}}, %rd0;""",
        ONE + 2,
        ONE + 3 + 2**31,
    ),
    "powers_of_two_round_towards_zero_or_up": scalar(
        """{ .reg .b16 %down, %up; cvt.rz.ue8m0x2.f32 %down, 0f40400000, 0f00000000;
        cvt.rp.satfinite.ue8m0x2.f32 %up, 0f40400000, 0f7F7FFFFF;
        mov.b32 %r0, {%down, %up}; cvt.rn.bf16x2.ue8m0x2 %r1, %down; }""",
        0x81FE8000,
        0x40000040,
    ),
    "a_warp_reduces_magnitudes_and_can_keep_a_nan": scalar(
        """cvt.rn.f32.u32 %r2, %t; neg.f32 %r2, %r2; selp.b32 %r2, 0x7fc00000, %r2, %first;
        redux.sync.max.abs.f32 %r0, %r2, -1; redux.sync.max.NaN.f32 %r1, %r2, -1;""",
        *bits(31),
        0x7FFFFFFF,
    ),
    "three_inputs_skip_a_nan": scalar(
        "max.f32 %r0, 1.0, 0f7fc00000, 3.0; min.f32 %r1, 2.0, 5.0, -1.0;", *bits(3, -1)
    ),
    "mixed_precision": scalar(
        """.reg .b16 %h; mov.b16 %h, 0x4040;
        fma.rn.f32.bf16 %r0, %h, %h, 0.5; add.f32.f16 %r1, %h, 1.0;""",
        *bits(9.5, 3.125),
    ),
    "extension_and_masks": scalar(
        "szext.clamp.s32 %r0, 0x1f8, 4; bmsk.wrap.b32 %r1, 36, 3;", 2**32 - 8, 0x70
    ),
}

ASYNCHRONOUS = {
    "packing_skips_the_upper_halves": Snippet(
        f"""ALLOC(32, 1) COLUMN(0) mov.b32 %r0, 0x22221111;
        tcgen05.st.sync.aligned.32x32b.x1.unpack::16b.b32 [%a], {{%r0}};
        tcgen05.ld.sync.aligned.32x32b.x1.pack::16b.b32 {{%r0}}, [%a]; LD(%r1, 1) WAIT_LD WAIT_ST
        and.b32 %r1, %r1, 0xffff; @%first st.global.v2.u32 [%out], {{%r0, %r1}}; {END_MMA}""",
        result=(0x22221111, 0x2222),
    ),
    "mma_scales_the_old_sum_and_spares_masked_lanes": Snippet(
        f"""{START_MMA} IF(%t, eq, 0) MMA(0) mov.b32 %r1, 2; mov.b32 %r2, 0;
        tcgen05.mma.cta_group::1.kind::f16 [%tmem], %ones, %ones, 0x08040490,
          {{%r1, %r2, %r2, %r2}}, 1, 2;
        {FINISH_MMA} LD(%r0, 0) WAIT_LD {EACH_THREAD} {END_MMA}""",
        result=bits(20, 16, 20),
    ),
    "mma_negates": Snippet(
        f"""{START_MMA} IF(%t, eq, 0)
        tcgen05.mma.cta_group::1.kind::f16 [%tmem], %ones, %ones, 0x08042490, 0;
        {FINISH_MMA} LD(%r0, 0) WAIT_LD @%first RESULT(%r0) {END_MMA}""",
        result=(SIXTEEN + 2**31,),
    ),
    "remote_store_signals_its_barrier": Snippet(
        """INIT(full, 1) READY IF(%t, eq, 0)
        IF(%rank, eq, 1) PEER(%r0, smem, 0) PEER(%r1, full, 0)
          st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%r0], 6, [%r1]; ENDIF
        IF(%rank, eq, 0) EXPECT(full, 4) WAIT(full, 0) ld.shared.u32 %r0, [smem]; RESULT(%r0) ENDIF
        ENDIF SYNC_CLUSTER""",
        cluster=2,
        result=(6,),
    ),
    "thread_copies_signal_a_barrier": Snippet(
        f"""INIT(full, 64) READY mad.lo.u32 %r0, %t, 4, %smem; mad.wide.u32 %rd0, %t, 4, %in;
        cp.async.ca.shared.global [%r0], [%rd0], 4;
        cp.async.mbarrier.arrive.noinc.shared.b64 [full]; WAIT(full, 0)
        xor.b32 %r0, %r0, 252; ld.shared.u32 %r0, [%r0]; {EACH_THREAD}""",
        result=tuple(range(64, 0, -1)),
    ),
    "tensor_map_built_by_the_kernel": Snippet(
        """INIT(full, 1) READY add.u64 %rd0, %out, 1151; and.b64 %rd0, %rd0, -128;
        IF(%t, eq, 0) FOR(%i, 32) mad.lo.u32 %a, %i, 4, %smem; st.shared.u32 [%a], 0; ENDFOR
        """
        + "\n".join(
            f"tensormap.replace.tile.{field}.shared::cta.b1024.b{width} [smem], {operands};"
            for field, width, operands in [
                ("global_address", 64, "%in"),
                ("rank", 32, "1"),
                ("elemtype", 32, "2"),
                ("global_stride", 64, "0, 400"),
                *(("global_dim", 32, f"{axis}, 9") for axis in (0, 1)),
                *(("box_dim", 32, f"{axis}, 4") for axis in (0, 1)),
                *(("element_stride", 32, f"{axis}, 1") for axis in (0, 1)),
            ]
        )
        + """
        ENDIF SYNC IF(%warp, eq, 0)
        tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned
          [%rd0], [smem], 128; ENDIF
        IF(%t, eq, 0) fence.proxy.tensormap::generic.acquire.gpu [%rd0], 128;
        EXPECT(full, 64) mov.u32 %r0, 8; mov.u32 %r1, 2;
        cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes
          [smem+128], [%rd0, {%r0, %r1}], [full];
        WAIT(full, 0) STORE(smem+128, 32) cp.async.bulk.wait_group 0; ENDIF""",
        result=(209, 0, 0, 0, 309, 0, 0, 0),
    ),
}

#: %r7 and shared memory are never written. Each faulty line lets that reach something.
POISON = {
    name: Snippet(f"- {faulty}\n+ {repaired}\n{use}", "uninitialized")
    for name, (faulty, repaired, use) in {
        "output": ("ld.shared.u32 %r0, [smem];", "mov.u32 %r0, 0;", "RESULT(%r0)"),
        "maximum": ("max.f32 %r0, %r7, 1.0;", "max.f32 %r0, 0.0, 1.0;", "RESULT(%r0)"),
        "selection": (
            "selp.b32 %r0, %r7, 1, %first;",
            "selp.b32 %r0, 1, %r7, %first;",
            "@%first RESULT(%r0)",
        ),
        "branch": ("mov.u32 %r0, %r7;", "and.b32 %r0, %r7, 0;", "IF(%r0, eq, 0) RESULT(1) ENDIF"),
        "address": (
            "and.b32 %r0, %r7, 4;",
            "shr.u32 %r0, %r7, 32;",
            "add.u32 %r0, %r0, %smem; ld.shared.u32 %r0, [%r0];",
        ),
        "half_of_a_pair": (
            "cvt.rn.bf16x2.f32 %r0, 1.0, %r7;",
            "cvt.rn.bf16x2.f32 %r0, %r7, 1.0;",
            "st.global.u16 [%out], %r0;",
        ),
        "shuffle": (
            "selp.b32 %r0, %r7, 1, %leader;",
            "selp.b32 %r0, 1, %r7, %leader;",
            "shfl.sync.idx.b32 %r0, %r0, 0, 31, -1; RESULT(%r0)",
        ),
        "mma_operand": (
            "",
            "ONES",
            f"INIT(done, 1) READY ALLOC(32, 1) IF(%t, eq, 0) MMA(0) {FINISH_MMA} LD(%r0, 0) WAIT_LD"
            f" max.f32 %r0, %r0, 0.0; RESULT(%r0) {END_MMA}",
        ),
        "accumulator": (
            "mov.pred %p, 1;",
            "mov.pred %p, 0;",
            f"""{START_MMA} IF(%t, eq, 0)
            tcgen05.mma.cta_group::1.kind::f16 [%tmem], %ones, %ones, 0x08040490, %p;
            {FINISH_MMA} LD(%r0, 0) WAIT_LD RESULT(%r0) {END_MMA}""",
        ),
    }.items()
}

SNIPPETS = DIVERGENCE | ARITHMETIC | ASYNCHRONOUS | POISON


@each(SNIPPETS)
def test_result(snippet):
    snippet.assert_clean()


@each(POISON)
def test_poison_is_reported(snippet):
    snippet.assert_caught()


def test_a_collective_that_lacks_lanes_says_so():
    snippet = Snippet("IF(%t, lt, 16) shfl.sync.idx.b32 %r0, %t, 0, 31, -1; ENDIF SYNC")
    with pytest.raises(KernelFault, match="lanes 0-15: waiting for the warp's other lanes"):
        snippet.run()


@pytest.mark.full
@each(SNIPPETS)
def test_snippet_is_valid_ptx(snippet, tmp_path):
    snippet.assemble(True, tmp_path)
