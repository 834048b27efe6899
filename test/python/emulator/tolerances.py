"""The liberties that vendors' kernels take with the PTX ISA: all that the default level allows."""

from .faults import END_MMA, START_MMA, omission, operand
from .snippets import SIXTEEN, Snippet

ST_ONE = "tcgen05.st.sync.aligned.32x32b.x1.b32 [%a], {%t};"

TOLERATED = {
    "no_fence_after_a_wait": omission(
        f"{START_MMA} IF(%t, eq, 32) MMA(0) COMMIT(done) ENDIF WAIT(done, 0)",
        "AFTER",
        f"LD(%r0, 0) WAIT_LD @%first RESULT(%r0) {END_MMA}",
        "race",
        "after_thread_sync",
        result=(SIXTEEN,),
    ),
    "no_fence_before_a_barrier": omission(
        f"{START_MMA} ST_ONES(0) WAIT_ST",
        "BEFORE",
        f"SYNC AFTER IF(%t, eq, 32) MMA(0) COMMIT(done) ENDIF WAIT(done, 0) {END_MMA}",
        "race",
        "before_thread_sync",
    ),
    "use_of_a_loaded_value_stands_for_the_wait": omission(
        f"{START_MMA} ST_ONES(0) WAIT_ST LD(%r0, 0)",
        "WAIT_LD",
        f"""add.u32 %r0, %r0, 1; SYNC_TMEM
        IF(%t, eq, 32) MMA(0) COMMIT(done) ENDIF WAIT(done, 0) {END_MMA}""",
        "race",
        "wait::ld",
    ),
    "value_passed_between_warps_with_no_wait": omission(
        "ALLOC(64, 1) IF(%warp, eq, 4) ST_ONES(0)",
        "WAIT_ST",
        f"""ENDIF SYNC_TMEM IF(%warp, eq, 0) LD(%r0, 0) WAIT_LD @%first RESULT(%r0) ENDIF
        WAIT_ST {END_MMA}""",
        "race",
        "wait::st",
        result=(0x3F803F80,),
        threads=160,
    ),
    "exit_while_a_store_reads_shared_memory": omission(
        "ONES fence.proxy.async; IF(%t, eq, 0) STORE(smem, 16)",
        "cp.async.bulk.wait_group.read 0;",
        "ENDIF",
        "exit",
        result=(0x3F803F80,),
    ),
    "every_warp_addresses_lane_zero": operand(
        "mov.u32 %a, %tmem;",
        "COLUMN(0)",
        "tensor-memory",
        "ALLOC(64, 1)",
        f"{ST_ONE} WAIT_ST {END_MMA}",
    ),
    "barrier_initialised_after_its_fence": Snippet(
        """
        + INIT(full, 1)
        fence.mbarrier_init.release.cluster;
        - INIT(full, 1)
        barrier.cluster.arrive.relaxed; barrier.cluster.wait;
        IF(%rank, eq, 1) IF(%t, eq, 0) ARRIVE_AT(0, full) ENDIF ENDIF SYNC_CLUSTER
        """,
        "barrier",
        cluster=2,
    ),
    "warps_of_a_warpgroup_keep_different_registers": operand(
        "IF(%warp, eq, 0) setmaxnreg.dec.sync.aligned.u32 32; ENDIF",
        "IF(%warp, eq, 0) setmaxnreg.dec.sync.aligned.u32 40; ENDIF",
        "registers",
        after="IF(%warp, ne, 0) setmaxnreg.dec.sync.aligned.u32 40; ENDIF SYNC",
        threads=128,
        directives=".maxnreg 128",
    ),
}
