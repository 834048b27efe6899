"""Reductions of bugs that were reported in real warp-specialised kernels, each with its repair."""

from .snippets import SIXTEEN, Snippet


def empty_tiles(count):
    """Every tile but the last has no keys, and the producer signals only for tiles with keys."""
    return Snippet(
        f"""
        INIT(full, 1) READY
        IF(%t, eq, 0) EXPECT(full, 16) LOAD(smem, 16, full) ENDIF
        IF(%t, eq, 32)
          mov.u32 %r0, 0;
          FOR(%i, {count})
            mov.u32 %r1, 0;
        +   IF(%i, eq, {count - 1})
            WAIT(full, %r0) xor.b32 %r0, %r0, 1;
        +   ENDIF
            IF(%i, eq, {count - 1}) ld.shared.u32 %r1, [smem]; ENDIF
            mad.wide.u32 %rd0, %i, 4, %out; st.global.u32 [%rd0], %r1;
          ENDFOR
        ENDIF
        """,
        "deadlock",
        ("full",),
        result=(0,) * (count - 1) + (1,),
    )


def restarted_parity(steps):
    """Two tiles pass through a ring of two stages, whose position restarts with each tile."""
    stage = f"""
        -   mov.u32 %r0, %j;
        +   mad.lo.u32 %r0, %i, {steps}, %j;
            bfe.u32 %r1, %r0, 1, 1; and.b32 %r0, %r0, 1; mad.lo.u32 %r2, %r0, 16, %smem;
            mov.u32 %r3, full; mad.lo.u32 %r3, %r0, 8, %r3;
            mov.u32 %r4, empty; mad.lo.u32 %r4, %r0, 8, %r4;"""
    return Snippet(
        f"""
        INIT(full, 1) INIT(full+8, 1) INIT(empty, 1) INIT(empty+8, 1) READY
        IF(%t, eq, 0)
          FOR(%i, 2) FOR(%j, {steps}) {stage}
            xor.b32 %r1, %r1, 1; WAIT(%r4, %r1) EXPECT(%r3, 16) LOAD(%r2, 16, %r3)
          ENDFOR ENDFOR
        ENDIF
        IF(%t, eq, 32)
          mov.u32 %r6, 0;
          FOR(%i, 2) FOR(%j, {steps}) {stage}
            WAIT(%r3, %r1) ld.shared.u32 %r5, [%r2]; add.u32 %r6, %r6, %r5; ARRIVE(%r4)
          ENDFOR ENDFOR
          RESULT(%r6)
        ENDIF
        """,
        # A wait passes on an old phase; which of its effects comes first depends on the seed.
        "phase|barrier|race|deadlock|exit",
        result=(2 * steps,),
    )


def pair_bytes(expected):
    """In a cluster of four, each pair sends two tiles of 16384 bytes to its leader's barrier."""
    return Snippet(
        f"""
        INIT(full, 1) READY
        and.b32 %r0, %rank, 2;
        IF(%t, eq, 0)
          IF(%rank, eq, %r0)
        -   EXPECT(full, {expected})
        +   EXPECT(full, 32768)
          ENDIF
          PEER(%r1, full, %r0) mov.u32 %r2, 0;
          cp.async.bulk.tensor.2d.cta_group::2.shared::cluster.global.mbarrier::complete_tx::bytes
            [smem], [%map, {{%r2, %r2}}], [%r1];
          IF(%rank, eq, %r0) WAIT(full, 0) ld.shared.u32 %r3, [smem]; ENDIF
          IF(%rank, eq, 0) RESULT(%r3) ENDIF
        ENDIF
        SYNC_CLUSTER
        """,
        "deadlock|barrier",
        (str(expected), "32768"),
        result=(1,),
        cluster=4,
        shared=16384,
    )


def staging_over_values(tiles):
    return Snippet(
        f"""
        INIT(full, 1) INIT(empty, 1) READY
        FOR(%i, {tiles})
          and.b32 %r0, %i, 1; xor.b32 %r1, %r0, 1;
          IF(%t, eq, 0) WAIT(empty, %r1) EXPECT(full, 16) LOAD(smem, 16, full) ENDIF
          IF(%t, eq, 32)
            WAIT(full, %r0) ld.shared.u32 %r2, [smem+4];
        -   ARRIVE(empty)
            st.shared.u32 [smem], %r2; fence.proxy.async;
            STORE(smem, 16) cp.async.bulk.wait_group 0;
        +   ARRIVE(empty)
          ENDIF
        ENDFOR
        """,
        "race",
        result=(2, 2, 3, 4),
    )


def registers(launched, faulty, repaired):
    def requests(sign, counts):
        return "\n".join(
            f"{sign} IF(%r0, eq, {group}) setmaxnreg.{'inc' if count > launched else 'dec'}"
            f".sync.aligned.u32 {count}; ENDIF"
            for group, count in enumerate(counts)
            if count != launched
        )

    return Snippet(
        f"shr.u32 %r0, %warp, 2;\n{requests('-', faulty)}\n{requests('+', repaired)}\nSYNC",
        "deadlock|registers",
        ("register",),
        threads=128 * len(faulty),
        directives=f".maxnreg {launched}",
    )


BUGS = {
    "phase_of_one_empty_tile": empty_tiles(2),
    "phase_of_two_empty_tiles": empty_tiles(3),
    "phase_restarts_with_each_tile": restarted_parity(3),
    "roles_disagree_on_the_trip_count": Snippet(
        """
        INIT(full, 1) READY
        mov.u32 %r0, 0x10000;
        IF(%t, eq, 0)
        - and.b32 %r1, %r0, 0xffff;
        + shr.u32 %r1, %r0, 16;
          FOR(%i, %r1) ARRIVE(full) ENDFOR
        ENDIF
        IF(%t, eq, 32) shr.u32 %r1, %r0, 16; FOR(%i, %r1) WAIT(full, 0) ENDFOR ENDIF
        """,
        "deadlock",
        ("full",),
    ),
    "bytes_declared_with_no_arrival": Snippet(
        """
        INIT(full, 1) READY
        IF(%t, eq, 0)
        - mbarrier.expect_tx.shared::cta.b64 [full], 16;
        + EXPECT(full, 16)
          LOAD(smem, 16, full)
        ENDIF
        WAIT(full, 0)
        """,
        "deadlock",
        ("0 of 1",),
    ),
    "whole_warp_arrives_for_one_thread": Snippet(
        """
        INIT(full, 1) READY
        IF(%warp, eq, 0)
        + elect.sync _|%p, -1; @%p
          ARRIVE(full)
        ENDIF
        IF(%warp, eq, 1) WAIT(full, 0) ENDIF
        """,
        "barrier|phase",
    ),
    "barrier_counts_one_thread_of_a_warp": Snippet(
        """
        - INIT(full, 1)
        + INIT(full, 32)
        READY
        IF(%warp, eq, 0) ARRIVE(full) ENDIF
        IF(%warp, eq, 1) WAIT(full, 0) ENDIF
        """,
        "barrier|phase",
    ),
    "pair_expects_too_many_bytes": pair_bytes(65536),
    "pair_expects_too_few_bytes": pair_bytes(16384),
    "proxy_fence_in_a_loop_of_no_trips": Snippet(
        """
        IF(%t, lt, 4) mad.lo.u32 %r0, %t, 4, %smem; st.shared.u32 [%r0], 7; ENDIF
        FOR(%i, 0) fence.proxy.async; ENDFOR
        + fence.proxy.async;
        SYNC
        IF(%t, eq, 32) STORE(smem, 16) cp.async.bulk.wait_group 0; ENDIF
        """,
        "race",
        ("fence.proxy.async",),
        result=(7, 7, 7, 7),
    ),
    "second_half_of_p_is_not_awaited": Snippet(
        """
        INIT(full, 128) INIT(done, 1) ONES READY ALLOC(32, 1)
        IF(%warp, lt, 4)
          ST_ONES(16) WAIT_ST ST_ONES(20)
        + WAIT_ST
          BEFORE ARRIVE(full)
          WAIT(done, 0) AFTER LD(%r0, 0) WAIT_LD @%first RESULT(%r0)
        ENDIF
        IF(%t, eq, 128) WAIT(full, 0) AFTER MMA_TS(0, 16) COMMIT(done) ENDIF
        SYNC_TMEM FREE(32, 1)
        """,
        "race",
        ("tcgen05.st", "tcgen05.mma"),
        result=(SIXTEEN,),
        threads=160,
    ),
    "columns_released_while_being_loaded": Snippet(
        """
        INIT(full, 1) INIT(empty, 32) INIT(done, 1) ONES READY ALLOC(32, 1)
        IF(%warp, eq, 0)
          WAIT(full, 0) AFTER LD(%r0, 0)
        + WAIT_LD
          BEFORE ARRIVE(empty) WAIT_LD @%first RESULT(%r0)
        ENDIF
        IF(%t, eq, 32)
          MMA(0) COMMIT(full) WAIT(empty, 0) AFTER MMA(0) COMMIT(done) WAIT(done, 0)
        ENDIF
        SYNC_TMEM FREE(32, 1)
        """,
        "race",
        ("tcgen05.ld", "tcgen05.mma"),
        result=(SIXTEEN,),
    ),
    "output_staged_over_the_next_values": staging_over_values(2),
    "tmem_freed_under_its_readers": Snippet(
        """
        ALLOC(32, 1) ST_ONES(0) WAIT_ST LD(%r0, 0) WAIT_LD
        + SYNC_TMEM
        FREE(32, 1)
        """,
        "race|tensor-memory",
    ),
    "tmem_freed_before_the_peer_allocates": Snippet(
        """
        SYNC_CLUSTER ALLOC(32, 2)
        + SYNC_CLUSTER
        FREE(32, 2)
        """,
        "race|tensor-memory",
        cluster=2,
    ),
    "cta_exits_before_a_remote_arrival": Snippet(
        """
        INIT(full, 1) READY
        IF(%rank, eq, 1) IF(%t, eq, 0) ARRIVE_AT(0, full) ENDIF ENDIF
        + SYNC_CLUSTER
        """,
        "exit",
        cluster=2,
    ),
    "no_warpgroup_gives_up_registers": registers(128, (128, 168, 168, 128), (80, 168, 168, 88)),
    "registers_exceed_the_launch": registers(168, (24, 248, 248), (24, 240, 240)),
    "accumulator_never_allocated": Snippet(
        """
        INIT(done, 1) ONES READY
        - mov.u32 %tmem, 0;
        + ALLOC(32, 1)
        IF(%t, eq, 0) MMA(0) COMMIT(done) WAIT(done, 0) ENDIF
        + SYNC_TMEM FREE(32, 1)
        """,
        "tensor-memory",
    ),
    "tiles_need_640_columns": Snippet(
        """
        - ALLOC(512, 1)
        + ALLOC(256, 1)
        SYNC mov.u32 %r0, %tmem; ALLOC(128, 1) FREE(128, 1) mov.u32 %tmem, %r0;
        - FREE(512, 1)
        + FREE(256, 1)
        """,
        "deadlock|tensor-memory",
        ("128",),
    ),
    "row_maxima_overrun_their_buffer": Snippet(
        """
        mad.lo.u32 %r0, %t, 4, %smem;
        - st.shared.u32 [%r0+1024], %t;
        + st.shared.u32 [%r0+512], %t;
        """,
        "out-of-bounds",
        threads=128,
        shared=1024,
    ),
    "empty_tile_returns_without_freeing": Snippet(
        """
        ALLOC(32, 1)
        - IF(%rank, eq, 0) ret; ENDIF
        FREE(32, 1)
        """,
        "tensor-memory",
    ),
}

#: The faulty text of two bugs, on inputs that never reach the bug.
HIDDEN = {"four_steps": restarted_parity(4), "one_tile": staging_over_values(1)}

CORRECT = {
    "p_shares_columns_with_the_next_s": Snippet(
        """
        INIT(full, 128) INIT(done, 1) ONES READY ALLOC(32, 1)
        IF(%warp, lt, 4)
          ST_ONES(8) ST_ONES(12) WAIT_ST BEFORE ARRIVE(full)
          WAIT(done, 0) AFTER LD(%r0, 16) WAIT_LD @%first RESULT(%r0)
        ENDIF
        IF(%t, eq, 128) WAIT(full, 0) AFTER MMA_TS(16, 8) MMA(0) COMMIT(done) ENDIF
        SYNC_TMEM FREE(32, 1)
        """,
        result=(SIXTEEN,),
        threads=160,
    ),
    "one_proxy_fence_covers_two_buffers": Snippet(
        """
        IF(%t, eq, 0)
          st.shared.v4.u32 [smem], {1, 2, 3, 4}; st.shared.v4.u32 [smem+16], {5, 6, 7, 8};
          fence.proxy.async; STORE(smem, 16) cp.async.bulk.wait_group 0;
        ENDIF
        SYNC
        IF(%t, eq, 32) STORE(smem+16, 16) cp.async.bulk.wait_group 0; ENDIF
        """,
        result=(5, 6, 7, 8),
    ),
    "a_later_commit_frees_the_p_buffer": Snippet(
        """
        INIT(full, 128) INIT(done, 1) ONES READY ALLOC(64, 1)
        FOR(%j, 3)
          and.b32 %r1, %j, 1;
          IF(%t, eq, 128) MMA(0) COMMIT(done) WAIT(full, %r1) AFTER MMA_TS(16, 32) ENDIF
          IF(%warp, lt, 4)
            WAIT(done, %r1) AFTER LD(%r0, 0) WAIT_LD
            ST_ONES(32) ST_ONES(36) WAIT_ST BEFORE ARRIVE(full)
          ENDIF
        ENDFOR
        IF(%t, eq, 128) COMMIT(done) ENDIF
        IF(%warp, lt, 4) WAIT(done, 1) AFTER LD(%r0, 16) WAIT_LD @%first RESULT(%r0) ENDIF
        SYNC_TMEM FREE(64, 1)
        """,
        result=(SIXTEEN,),
        threads=160,
    ),
}
