"""Written by python/generate_builders.py. Edit the .td files instead."""

from collections.abc import Sequence
from typing import Literal

from ._writer import Block, Value, Writer, array, case, integer, string


class Builder(Writer):
    """Has a method for each op of the dialect. docs/ops.md says what they do."""

    def acquire(self, pipeline: Value, *, index: Value | None = None) -> Value:
        """Waits until the producer's next slot is empty."""
        return self.op("attn.acquire", [pipeline, index], ["!attn.slot"])[0]

    def attention(
        self,
        query: Value,
        key: Value,
        value: Value,
        output: Value,
        scale: Value,
        *,
        lse: Value | None = None,
        cu_seqlens_q: Value | None = None,
        cu_seqlens_k: Value | None = None,
        seqlens_k: Value | None = None,
        page_table: Value | None = None,
        window_left: Value | None = None,
        window_right: Value | None = None,
        softcap: Value | None = None,
        sinks: Value | None = None,
        q_descale: Value | None = None,
        k_descale: Value | None = None,
        v_descale: Value | None = None,
        num_splits: Value | None = None,
        max_seqlen_q: Value | None = None,
        max_seqlen_k: Value | None = None,
        dropout_p: Value | None = None,
        dropout_seed: Value | None = None,
        indices: Value | None = None,
        q_scales: Value | None = None,
        k_scales: Value | None = None,
        v_scales: Value | None = None,
        k_tail: Value | None = None,
        v_tail: Value | None = None,
        causal: bool = False,
        top_left: bool = False,
        heads_first: bool = False,
        value_in_key: bool = False,
        score: Block | None = None,
        mask: Block | None = None,
        result_types: Sequence[str] = (),
    ) -> tuple[Value, ...]:
        """Computes softmax(scale * Q K^T) V."""
        return self.op(
            "attn.attention",
            [
                query,
                key,
                value,
                output,
                lse,
                scale,
                cu_seqlens_q,
                cu_seqlens_k,
                seqlens_k,
                page_table,
                window_left,
                window_right,
                softcap,
                sinks,
                q_descale,
                k_descale,
                v_descale,
                num_splits,
                max_seqlen_q,
                max_seqlen_k,
                dropout_p,
                dropout_seed,
                indices,
                q_scales,
                k_scales,
                v_scales,
                k_tail,
                v_tail,
            ],
            result_types,
            {
                "causal": "unit" if causal else None,
                "top_left": "unit" if top_left else None,
                "heads_first": "unit" if heads_first else None,
                "value_in_key": "unit" if value_in_key else None,
            },
            regions=[score, mask],
            segmented=True,
        )

    def attention_backward(
        self,
        grad_output: Value,
        grad_query: Value,
        grad_key: Value,
        grad_value: Value,
        grad_captured: Sequence[Value],
        captured: Sequence[Value],
        query: Value,
        key: Value,
        value: Value,
        output: Value,
        scale: Value,
        *,
        grad_lse: Value | None = None,
        grad_sinks: Value | None = None,
        lse: Value | None = None,
        cu_seqlens_q: Value | None = None,
        cu_seqlens_k: Value | None = None,
        seqlens_k: Value | None = None,
        page_table: Value | None = None,
        window_left: Value | None = None,
        window_right: Value | None = None,
        softcap: Value | None = None,
        sinks: Value | None = None,
        q_descale: Value | None = None,
        k_descale: Value | None = None,
        v_descale: Value | None = None,
        num_splits: Value | None = None,
        max_seqlen_q: Value | None = None,
        max_seqlen_k: Value | None = None,
        dropout_p: Value | None = None,
        dropout_seed: Value | None = None,
        indices: Value | None = None,
        q_scales: Value | None = None,
        k_scales: Value | None = None,
        v_scales: Value | None = None,
        k_tail: Value | None = None,
        v_tail: Value | None = None,
        causal: bool = False,
        top_left: bool = False,
        heads_first: bool = False,
        value_in_key: bool = False,
        score: Block | None = None,
        mask: Block | None = None,
        result_types: Sequence[str] = (),
    ) -> tuple[Value, ...]:
        """Computes the gradients of `attn.attention`."""
        return self.op(
            "attn.attention_backward",
            [
                grad_output,
                grad_lse,
                grad_query,
                grad_key,
                grad_value,
                grad_sinks,
                grad_captured,
                captured,
                query,
                key,
                value,
                output,
                lse,
                scale,
                cu_seqlens_q,
                cu_seqlens_k,
                seqlens_k,
                page_table,
                window_left,
                window_right,
                softcap,
                sinks,
                q_descale,
                k_descale,
                v_descale,
                num_splits,
                max_seqlen_q,
                max_seqlen_k,
                dropout_p,
                dropout_seed,
                indices,
                q_scales,
                k_scales,
                v_scales,
                k_tail,
                v_tail,
            ],
            result_types,
            {
                "causal": "unit" if causal else None,
                "top_left": "unit" if top_left else None,
                "heads_first": "unit" if heads_first else None,
                "value_in_key": "unit" if value_in_key else None,
            },
            regions=[score, mask],
            segmented=True,
        )

    def await_previous(self) -> None:
        """Waits until the previous kernel has ended (PDL)."""
        self.op("attn.await_previous", [], ())

    def barrier(
        self,
        name: str,
        arrivals: int,
        *,
        count: int | None = None,
        scope: Literal["cta", "cluster", "pair"] | None = None,
        offset: int | None = None,
    ) -> Value:
        """Declares an array of plain mbarriers."""
        return self.op(
            "attn.barrier",
            [],
            ["!attn.barrier"],
            {
                "name": string(name),
                "count": None if count is None else integer(count),
                "arrivals": integer(arrivals),
                "scope": None
                if scope is None
                else case(scope, {"cta": 0, "cluster": 1, "pair": 2}),
                "offset": None if offset is None else integer(offset),
            },
        )[0]

    def barrier_arrive(
        self,
        barrier: Value,
        *,
        index: Value | None = None,
        rank: Value | None = None,
        by: Literal["threads", "mma"] | None = None,
    ) -> None:
        """Arrives on an mbarrier."""
        self.op(
            "attn.barrier.arrive",
            [barrier, index, rank],
            (),
            {"by": None if by is None else case(by, {"threads": 0, "mma": 1})},
            segmented=True,
        )

    def barrier_expect(
        self,
        barrier: Value,
        bytes: Value,
        *,
        index: Value | None = None,
        condition: Value | None = None,
    ) -> None:
        """Makes an mbarrier's phase wait for more bytes."""
        self.op("attn.barrier.expect", [barrier, index, bytes, condition], (), segmented=True)

    def barrier_wait(self, barrier: Value, parity: Value, *, index: Value | None = None) -> None:
        """Waits until an mbarrier's phase of this parity has ended."""
        self.op("attn.barrier.wait", [barrier, index, parity], ())

    def cluster_count(self, axis: Literal["x", "y", "z"]) -> Value:
        """The number of clusters along an axis of the grid."""
        return self.op(
            "attn.cluster_count", [], ["index"], {"axis": case(axis, {"x": 0, "y": 1, "z": 2})}
        )[0]

    def cluster_id(self, axis: Literal["x", "y", "z"]) -> Value:
        """The cluster's index in the grid."""
        return self.op(
            "attn.cluster_id", [], ["index"], {"axis": case(axis, {"x": 0, "y": 1, "z": 2})}
        )[0]

    def commit(self, slot: Value, *, by: Literal["threads", "mma"] | None = None) -> None:
        """Hands an acquired slot to the consumers."""
        self.op(
            "attn.commit",
            [slot],
            (),
            {"by": None if by is None else case(by, {"threads": 0, "mma": 1})},
        )

    def continue_(self, *, values: Sequence[Value] = ()) -> None:
        """Ends an iteration of `attn.tile_loop`."""
        self.op("attn.continue", [values], ())

    def cta_rank(self) -> Value:
        """The CTA's index in its cluster."""
        return self.op("attn.cta_rank", [], ["index"])[0]

    def cursor(self, name: str, result_type: str) -> Value:
        """A role's position in a pipeline or in a dynamic tile loop."""
        return self.op("attn.cursor", [], [result_type], {"name": string(name)})[0]

    def deposit(self, value: Value, destination: Value) -> None:
        """Writes a fetched rectangle to a shared-memory tile of its shape."""
        self.op("attn.deposit", [value, destination], ())

    def elect(self) -> Value:
        """True in one thread of the role's instance."""
        return self.op("attn.elect", [], ["i1"])[0]

    def exp2_polynomial(
        self, source: Value, result_type: str, *, no_overflow: bool = False
    ) -> Value:
        """2 to the power of each element, on the FMA units."""
        return self.op(
            "attn.exp2_polynomial",
            [source],
            [result_type],
            {"no_overflow": "unit" if no_overflow else None},
        )[0]

    def fetch(
        self, memory: Value, indices: Sequence[Value], result_type: str, *, unaligned: bool = False
    ) -> Value:
        """Starts reading a rectangle of global memory into registers."""
        return self.op(
            "attn.fetch",
            [memory, indices],
            [result_type],
            {"unaligned": "unit" if unaligned else None},
        )[0]

    def gather(
        self,
        memory: Value,
        indices: Sequence[Value],
        column: int,
        condition: Value,
        tile: Value,
        signal: Value,
        *,
        signal_index: Value | None = None,
        unaligned: bool = False,
    ) -> None:
        """Starts copying scattered rows of global memory into a tile."""
        self.op(
            "attn.gather",
            [memory, indices, condition, tile, signal, signal_index],
            (),
            {"column": integer(column), "unaligned": "unit" if unaligned else None},
            segmented=True,
        )

    def gather_prefetch(self, memory: Value, indices: Sequence[Value], condition: Value) -> None:
        """Starts fetching one row for each thread into L2."""
        self.op("attn.gather.prefetch", [memory, indices, condition], ())

    def gather_scaled(
        self,
        memory: Value,
        indices: Sequence[Value],
        column: int,
        condition: Value,
        factors: Sequence[Value],
        tile: Value,
        *,
        unaligned: bool = False,
    ) -> None:
        """Copies scattered rows of 8-bit floats into a tile, widened and scaled."""
        self.op(
            "attn.gather.scaled",
            [memory, indices, condition, factors, tile],
            (),
            {"column": integer(column), "unaligned": "unit" if unaligned else None},
            segmented=True,
        )

    def inline_ptx(
        self,
        text: str,
        *,
        inputs: Sequence[Value] = (),
        reads: Sequence[Value] = (),
        writes: Sequence[Value] = (),
        result_type: str | None = None,
    ) -> Value | None:
        """Runs PTX that the dialect has no op for."""
        return next(
            iter(
                self.op(
                    "attn.inline_ptx",
                    [inputs, reads, writes],
                    [result_type] if result_type else [],
                    {"text": string(text)},
                    segmented=True,
                )
            ),
            None,
        )

    def instance(self) -> Value:
        """Which copy of the role this is."""
        return self.op("attn.instance", [], ["index"])[0]

    def kernel(
        self,
        sym_name: str,
        function_type: str,
        body_region: Block,
        *,
        target: Literal["sm_90a", "sm_100a", "sm_103a"] | None = None,
        cluster: int | None = None,
        pair: bool = False,
        arg_attrs: str | None = None,
        res_attrs: str | None = None,
    ) -> None:
        """A warp-specialised GPU kernel."""
        self.op(
            "attn.kernel",
            [],
            (),
            {
                "sym_name": string(sym_name),
                "function_type": function_type,
                "target": None
                if target is None
                else case(target, {"sm_90a": 90, "sm_100a": 100, "sm_103a": 103}),
                "cluster": None if cluster is None else integer(cluster),
                "pair": "unit" if pair else None,
                "arg_attrs": arg_attrs,
                "res_attrs": res_attrs,
            },
            regions=[body_region],
        )

    def launch(
        self,
        kernel: str,
        arguments: Sequence[Value],
        grid: Sequence[Value],
        *,
        dependent: bool = False,
    ) -> None:
        """Launches a kernel."""
        self.op(
            "attn.launch",
            [arguments, grid],
            (),
            {"kernel": "@" + string(kernel), "dependent": "unit" if dependent else None},
            segmented=True,
        )

    def ldmatrix(
        self, source: Value, k: Value, result_type: str, *, transposed: bool = False
    ) -> Value:
        """Reads a piece of an operand of `attn.mma_sync` from shared memory."""
        return self.op(
            "attn.ldmatrix",
            [source, k],
            [result_type],
            {"transposed": "unit" if transposed else None},
        )[0]

    def mma(
        self,
        accumulator: Value,
        a: Value,
        b: Value,
        *,
        accumulate: Value | None = None,
        transpose_a: bool = False,
        transpose_b: bool = False,
        weight_stationary: bool = False,
    ) -> None:
        """Starts an SM100 matrix product into tensor memory."""
        self.op(
            "attn.mma",
            [accumulator, a, b, accumulate],
            (),
            {
                "transposeA": "unit" if transpose_a else None,
                "transposeB": "unit" if transpose_b else None,
                "weight_stationary": "unit" if weight_stationary else None,
            },
        )

    def mma_scaled(
        self,
        accumulator: Value,
        a: Value,
        a_scales: Value,
        b: Value,
        b_scales: Value,
        *,
        accumulate: Value | None = None,
        transpose_a: bool = False,
        transpose_b: bool = False,
    ) -> None:
        """Starts an SM100 matrix product whose operands have block scales."""
        self.op(
            "attn.mma.scaled",
            [accumulator, a, a_scales, b, b_scales, accumulate],
            (),
            {
                "transposeA": "unit" if transpose_a else None,
                "transposeB": "unit" if transpose_b else None,
            },
        )

    def mma_sync(self, a: Value, b: Value, accumulator: Value, result_type: str) -> Value:
        """Adds a product of f16 or bf16 registers to an f32 tile."""
        return self.op("attn.mma_sync", [a, b, accumulator], [result_type])[0]

    def named_barrier(self, name: str, warps: int, *, count: int | None = None) -> Value:
        """Declares an array of hardware barriers."""
        return self.op(
            "attn.named_barrier",
            [],
            ["!attn.named_barrier"],
            {
                "name": string(name),
                "count": None if count is None else integer(count),
                "warps": integer(warps),
            },
        )[0]

    def named_barrier_arrive(self, barrier: Value, *, index: Value | None = None) -> None:
        """Arrives on a hardware barrier and goes on."""
        self.op("attn.named_barrier.arrive", [barrier, index], ())

    def named_barrier_sync(self, barrier: Value, *, index: Value | None = None) -> None:
        """Arrives on a hardware barrier and waits until it opens."""
        self.op("attn.named_barrier.sync", [barrier, index], ())

    def on(self, role: Value, body_region: Block) -> None:
        """Code that one role runs and the others skip."""
        self.op("attn.on", [role], (), regions=[body_region])

    def pipeline(
        self,
        name: str,
        stages: int,
        *,
        substages: int | None = None,
        rings: int | None = None,
        one_way: bool = False,
        scope: Literal["cta", "cluster", "pair"] | None = None,
        offset: int | None = None,
    ) -> Value:
        """Declares a ring of slots that producers hand to consumers."""
        return self.op(
            "attn.pipeline",
            [],
            ["!attn.pipeline"],
            {
                "name": string(name),
                "stages": integer(stages),
                "substages": None if substages is None else integer(substages),
                "rings": None if rings is None else integer(rings),
                "one_way": "unit" if one_way else None,
                "scope": None
                if scope is None
                else case(scope, {"cta": 0, "cluster": 1, "pair": 2}),
                "offset": None if offset is None else integer(offset),
            },
        )[0]

    def print(self, label: str, *, values: Sequence[Value] = ()) -> None:
        """Prints a label, and scalars or tiles."""
        self.op("attn.print", [values], (), {"label": string(label)})

    def progress_await(self, progress: Value, tile: Value, mark: Value) -> None:
        """Waits until an earlier tile has reported a mark."""
        self.op("attn.progress.await", [progress, tile, mark], ())

    def progress_report(self, progress: Value, tile: Value, mark: Value) -> None:
        """Tells later tiles how far this tile has come."""
        self.op("attn.progress.report", [progress, tile, mark], ())

    def proxy_fence(self) -> None:
        """Makes the thread's shared-memory stores visible to TMA and MMAs."""
        self.op("attn.proxy_fence", [], ())

    def release(self, slot: Value, *, by: Literal["threads", "mma"] | None = None) -> None:
        """Hands a slot back to the producers."""
        self.op(
            "attn.release",
            [slot],
            (),
            {"by": None if by is None else case(by, {"threads": 0, "mma": 1})},
        )

    def role(
        self,
        name: str,
        warps: int,
        *,
        instances: int | None = None,
        registers: int | None = None,
        leader: bool = False,
    ) -> Value:
        """Declares a set of warps with one job."""
        return self.op(
            "attn.role",
            [],
            ["!attn.role"],
            {
                "name": string(name),
                "warps": integer(warps),
                "instances": None if instances is None else integer(instances),
                "registers": None if registers is None else integer(registers),
                "leader": "unit" if leader else None,
            },
        )[0]

    def rounded(
        self,
        kind: Literal["add", "sub", "mul", "fma"],
        rounding: Literal["nearest", "zero", "down", "up"],
        inputs: Sequence[Value],
        result_type: str,
    ) -> Value:
        """f32 arithmetic with a chosen rounding direction."""
        return self.op(
            "attn.rounded",
            [inputs],
            [result_type],
            {
                "kind": case(kind, {"add": 0, "sub": 1, "mul": 2, "fma": 3}),
                "rounding": case(rounding, {"nearest": 0, "zero": 1, "down": 2, "up": 3}),
            },
        )[0]

    def slice(self, source: Value, indices: Sequence[Value], result_type: str) -> Value:
        """Selects a rectangle of a tile, from its first row and column."""
        return self.op("attn.slice", [source, indices], [result_type])[0]

    def sm_count(self) -> Value:
        """The number of SMs of the device that runs the launch plan."""
        return self.op("attn.sm_count", [], ["index"])[0]

    def smem_convert(
        self,
        source: Value,
        destination: Value,
        *,
        transposed: bool = False,
        interleaved: bool = False,
    ) -> None:
        """Copies a tile of 8-bit floats into a form that MMAs can read."""
        self.op(
            "attn.smem.convert",
            [source, destination],
            (),
            {
                "transposed": "unit" if transposed else None,
                "interleaved": "unit" if interleaved else None,
            },
        )

    def smem_load(self, source: Value, indices: Sequence[Value], result_type: str) -> Value:
        """Reads one element of shared memory in each thread."""
        return self.op("attn.smem.load", [source, indices], [result_type])[0]

    def smem_region(
        self,
        name: str,
        result_type: str,
        *,
        overlays: Sequence[Value] = (),
        offset: int | None = None,
    ) -> Value:
        """Declares shared memory that lives for the whole kernel."""
        return self.op(
            "attn.smem.region",
            [overlays],
            [result_type],
            {"name": string(name), "offset": None if offset is None else integer(offset)},
        )[0]

    def smem_store(self, value: Value, destination: Value, indices: Sequence[Value]) -> None:
        """Writes one element of shared memory from each thread."""
        self.op("attn.smem.store", [value, destination, indices], ())

    def stage(self, source: Value, result_type: str, *, index: Value | None = None) -> Value:
        """Selects one stage of a region or TMEM tile."""
        return self.op("attn.stage", [source, index], [result_type])[0]

    def start_next(self) -> None:
        """Lets the next kernel start early (PDL)."""
        self.op("attn.start_next", [], ())

    def sync(self) -> None:
        """Waits for all threads of the role's instance."""
        self.op("attn.sync", [], ())

    def thread_id(self) -> Value:
        """The thread's index in its role's instance."""
        return self.op("attn.thread_id", [], ["index"])[0]

    def ticket_read(self, ticket: Value, *, cancelled: bool = False) -> Value:
        """Reads what `attn.ticket.take` has left in shared memory."""
        return self.op(
            "attn.ticket.read", [ticket], ["index"], {"cancelled": "unit" if cancelled else None}
        )[0]

    def ticket_take(
        self, ticket: Value, barrier: Value, index: Value, *, counter: Value | None = None
    ) -> None:
        """Starts asking for the cluster's next tile."""
        self.op("attn.ticket.take", [counter, ticket, barrier, index], ())

    def tile_any(self, source: Value) -> Value:
        """Whether any element that the warp holds is true."""
        return self.op("attn.tile.any", [source], ["i1"])[0]

    def tile_broadcast(self, source: Value, result_type: str) -> Value:
        """Repeats a scalar, or the value of each row or column, over a tile."""
        return self.op("attn.tile.broadcast", [source], [result_type])[0]

    def tile_column_reduce(
        self, kind: Literal["max", "add", "min"], source: Value, scratch: Value, result_type: str
    ) -> Value:
        """Combines the rows of an f32 tile into one value for each column."""
        return self.op(
            "attn.tile.column_reduce",
            [source, scratch],
            [result_type],
            {"kind": case(kind, {"max": 0, "add": 1, "min": 2})},
        )[0]

    def tile_concat(self, parts: Sequence[Value], result_type: str) -> Value:
        """Puts tiles side by side, moving no data."""
        return self.op("attn.tile.concat", [parts], [result_type])[0]

    def tile_iota(self, dimension: int, result_type: str) -> Value:
        """A tile of each element's row (dimension 0) or column (1)."""
        return self.op("attn.tile.iota", [], [result_type], {"dimension": integer(dimension)})[0]

    def tile_load(self, source: Value, result_type: str, *, transposed: bool = False) -> Value:
        """Reads a register tile from shared memory."""
        return self.op(
            "attn.tile.load",
            [source],
            [result_type],
            {"transposed": "unit" if transposed else None},
        )[0]

    def tile_map(self, inputs: Sequence[Value], body: Block, result_type: str) -> Value:
        """Applies scalar code to each element of some tiles."""
        return self.op("attn.tile.map", [inputs], [result_type], regions=[body])[0]

    def tile_mask(
        self,
        source: Value,
        result_type: str,
        *,
        begin: Value | None = None,
        end: Value | None = None,
    ) -> Value:
        """Keeps a range of columns in each row of an f32 tile."""
        return self.op("attn.tile.mask", [source, begin, end], [result_type], segmented=True)[0]

    def tile_reduce(
        self,
        kind: Literal["max", "add", "min"],
        source: Value,
        result_type: str,
        *,
        init: Value | None = None,
    ) -> Value:
        """Combines the columns of an f32 tile."""
        return self.op(
            "attn.tile.reduce",
            [source, init],
            [result_type],
            {"kind": case(kind, {"max": 0, "add": 1, "min": 2})},
        )[0]

    def tile_scatter(
        self,
        value: Value,
        memory: Value,
        indices: Sequence[Value],
        *,
        condition: Value | None = None,
    ) -> None:
        """Writes each row of a register tile to its own address in global memory."""
        self.op("attn.tile.scatter", [value, memory, indices, condition], (), segmented=True)

    def tile_scatter_add(
        self,
        value: Value,
        memory: Value,
        indices: Sequence[Value],
        *,
        condition: Value | None = None,
    ) -> None:
        """Adds each row of a register tile to its own address in global memory."""
        self.op("attn.tile.scatter_add", [value, memory, indices, condition], (), segmented=True)

    def tile_slice(self, source: Value, column: int, result_type: str) -> Value:
        """Takes a tile's columns from `column` on, moving no data."""
        return self.op("attn.tile.slice", [source], [result_type], {"column": integer(column)})[0]

    def tile_store(self, value: Value, destination: Value, *, transposed: bool = False) -> None:
        """Writes a register tile to shared memory."""
        self.op(
            "attn.tile.store",
            [value, destination],
            (),
            {"transposed": "unit" if transposed else None},
        )

    def tile_loop(
        self,
        lower_bound: Value,
        upper_bound: Value,
        step: Value,
        region: Block,
        *,
        init_args: Sequence[Value] = (),
        scheduler: Value | None = None,
        result_types: Sequence[str] = (),
    ) -> tuple[Value, ...]:
        """The loop over the output tiles that a cluster computes."""
        return self.op(
            "attn.tile_loop",
            [lower_bound, upper_bound, step, init_args, scheduler],
            result_types,
            regions=[region],
            segmented=True,
        )

    def tma_add(
        self,
        memory: Value,
        indices: Sequence[Value],
        box: Sequence[int],
        tile: Value,
        *,
        clip_dimension: int | None = None,
        clip_length: Value | None = None,
    ) -> None:
        """Starts adding a tile to a box of global memory."""
        self.op(
            "attn.tma.add",
            [memory, indices, clip_length, tile],
            (),
            {
                "box": array("i64", box),
                "clipDimension": None if clip_dimension is None else integer(clip_dimension),
            },
            segmented=True,
        )

    def tma_gather(
        self,
        memory: Value,
        indices: Sequence[Value],
        tile: Value,
        signal: Value,
        *,
        signal_index: Value | None = None,
        eviction: Literal["normal", "first", "last"] | None = None,
    ) -> None:
        """Starts copying scattered rows of global memory into a tile, by TMA."""
        self.op(
            "attn.tma.gather",
            [memory, indices, tile, signal, signal_index],
            (),
            {
                "eviction": None
                if eviction is None
                else case(eviction, {"normal": 0, "first": 1, "last": 2})
            },
            segmented=True,
        )

    def tma_load(
        self,
        memory: Value,
        indices: Sequence[Value],
        box: Sequence[int],
        tile: Value,
        signal: Value,
        *,
        clip_dimension: int | None = None,
        clip_length: Value | None = None,
        signal_index: Value | None = None,
        multicast: bool = False,
        eviction: Literal["normal", "first", "last"] | None = None,
    ) -> None:
        """Starts copying a box of global memory into a tile."""
        self.op(
            "attn.tma.load",
            [memory, indices, clip_length, tile, signal, signal_index],
            (),
            {
                "box": array("i64", box),
                "clipDimension": None if clip_dimension is None else integer(clip_dimension),
                "multicast": "unit" if multicast else None,
                "eviction": None
                if eviction is None
                else case(eviction, {"normal": 0, "first": 1, "last": 2}),
            },
            segmented=True,
        )

    def tma_prefetch(
        self,
        memory: Value,
        indices: Sequence[Value],
        box: Sequence[int],
        *,
        clip_dimension: int | None = None,
        clip_length: Value | None = None,
    ) -> None:
        """Starts fetching a box of global memory into L2."""
        self.op(
            "attn.tma.prefetch",
            [memory, indices, clip_length],
            (),
            {
                "box": array("i64", box),
                "clipDimension": None if clip_dimension is None else integer(clip_dimension),
            },
            segmented=True,
        )

    def tma_store(
        self,
        memory: Value,
        indices: Sequence[Value],
        box: Sequence[int],
        tile: Value,
        *,
        clip_dimension: int | None = None,
        clip_length: Value | None = None,
    ) -> None:
        """Starts copying a tile into a box of global memory."""
        self.op(
            "attn.tma.store",
            [memory, indices, clip_length, tile],
            (),
            {
                "box": array("i64", box),
                "clipDimension": None if clip_dimension is None else integer(clip_dimension),
            },
            segmented=True,
        )

    def tma_wait(self, *, pending: int | None = None) -> None:
        """Waits until the instance's TMA stores have read their tiles."""
        self.op("attn.tma.wait", [], (), {"pending": None if pending is None else integer(pending)})

    def tma_wait_landed(self, *, pending: int | None = None) -> None:
        """Waits until the instance's TMA stores have reached global memory."""
        self.op(
            "attn.tma.wait_landed",
            [],
            (),
            {"pending": None if pending is None else integer(pending)},
        )

    def tmem_copy(self, source: Value, destination: Value) -> None:
        """Starts copying a tile from shared memory into TMEM."""
        self.op("attn.tmem.copy", [source, destination], ())

    def tmem_load(self, source: Value, result_type: str) -> Value:
        """Reads a TMEM tile into registers, and waits for it."""
        return self.op("attn.tmem.load", [source], [result_type])[0]

    def tmem_store(self, value: Value, destination: Value) -> None:
        """Starts writing a register tile into TMEM."""
        self.op("attn.tmem.store", [value, destination], ())

    def tmem_tile(
        self,
        name: str,
        result_type: str,
        *,
        overlays: Sequence[Value] = (),
        offset: int | None = None,
    ) -> Value:
        """Declares tensor memory that lives for the whole kernel."""
        return self.op(
            "attn.tmem.tile",
            [overlays],
            [result_type],
            {"name": string(name), "offset": None if offset is None else integer(offset)},
        )[0]

    def tmem_wait(self) -> None:
        """Waits until the warp's TMEM stores have finished."""
        self.op("attn.tmem.wait", [], ())

    def view(self, source: Value, result_type: str) -> Value:
        """Gives a tile's storage another shape or element type."""
        return self.op("attn.view", [source], [result_type])[0]

    def wait(self, pipeline: Value, *, index: Value | None = None) -> Value:
        """Waits until the consumer's next slot is full."""
        return self.op("attn.wait", [pipeline, index], ["!attn.slot"])[0]

    def wgmma(
        self,
        a: Value,
        b: Value,
        result_type: str,
        *,
        accumulator: Value | None = None,
        transpose_a: bool = False,
        transpose_b: bool = False,
        interleaved: bool = False,
    ) -> Value:
        """Starts an SM90 matrix product into registers."""
        return self.op(
            "attn.wgmma",
            [a, b, accumulator],
            [result_type],
            {
                "transposeA": "unit" if transpose_a else None,
                "transposeB": "unit" if transpose_b else None,
                "interleaved": "unit" if interleaved else None,
            },
        )[0]

    def wgmma_wait(self, future: Value, result_type: str) -> Value:
        """Waits for a product and for all that were started before it."""
        return self.op("attn.wgmma.wait", [future], [result_type])[0]

    def workspace(self, dynamic_sizes: Sequence[Value], result_type: str) -> Value:
        """Takes a row-major array from the caller's workspace."""
        return self.op("attn.workspace", [dynamic_sizes], [result_type])[0]

    def yield_(self, value: Value) -> None:
        """Gives the result of a score, mask or map region."""
        self.op("attn.yield", [value], ())
