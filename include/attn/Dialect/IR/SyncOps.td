//===- SyncOps.td - Pipelines, barriers and fences ------------------------===//

def PipelineOp : Attn_DeclarationOp<"pipeline"> {
  let summary = "Declares a ring of slots that producers hand to consumers";
  let example = [{
    %kv = attn.pipeline "kv" stages = 4
    %turns = attn.pipeline "turns" stages = 1 substages = 2 rings = 2 one_way
  }];
  let description = [{
    A pipeline hands buffers from producer roles to consumer roles. It is a ring
    of `stages` *slots*, each with a "full" and an "empty" mbarrier. A producer
    acquires its next slot, fills it and commits it. A consumer waits for its
    next slot, uses it and releases it. Each role goes round the ring at its own
    pace.

    A slot is full once every role that commits has done so and its TMA copies
    have landed. It is empty once every role that releases has done so. The
    pipeline owns no storage: `attn.stage` maps its slots onto any.

    - With `substages`, that many consecutive slots share one stage of storage,
      so that the pieces of a stage can be handed over separately.
    - With `rings`, there are several independent rings. An op chooses one by a
      constant or by `attn.instance`.
    - A `one_way` pipeline has no empty barriers. Acquiring does not wait and
      nothing is released, so something else must hold the producer back.
    - `offset` places the barriers as it does an `attn.smem.region`.

    | `scope` | Commits reach | Releases reach |
    |---|---|---|
    | `cta` | This CTA | This CTA |
    | `cluster`, for multicast loads | This CTA | Every CTA of the cluster |
    | `pair` | From threads or TMA, the leader; from an MMA, both CTAs | The same |
  }];
  let arguments = (ins StrAttr:$name, Attn_Positive:$stages,
                       Attn_Count<1>:$substages, Attn_Count<1>:$rings,
                       UnitAttr:$one_way,
                       DefaultValuedAttr<Attn_Scope, "Scope::CTA">:$scope,
                       OptionalAttr<I32Attr>:$offset);
  let results = (outs Attn_PipelineType:$result);
  let assemblyFormat = [{
    $name `stages` `=` $stages (`substages` `=` $substages^)?
    (`rings` `=` $rings^)? (`one_way` $one_way^)? (`scope` `=` $scope^)?
    (`offset` `=` $offset^)? attr-dict
  }];
  let extraClassDeclaration = [{
    int64_t getSlotsPerRing() { return int64_t(getStages()) * getSubstages(); }
    int64_t getSlots() { return getSlotsPerRing() * getRings(); }
  }];
}

class Attn_TakeSlotOp<string mnemonic> : Attn_RoleOp<mnemonic, [
    Attn_Synchronises,
    DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmResultNames"]>,
    IndexedOpInterface]> {
  let arguments = (ins Attn_PipelineType:$pipeline,
      Optional<Index>:$dynamicIndex, Attn_StaticIndices:$staticIndex);
  let results = (outs Attn_SlotType:$slot);
  let assemblyFormat = [{
    $pipeline `` custom<OptionalIndex>($dynamicIndex, $staticIndex)
    attr-dict
  }];
  let extraClassDefinition = [{
    void $cppClass::getAsmResultNames(OpAsmSetValueNameFn setName) {
      if (auto pipeline = getPipeline().getDefiningOp<PipelineOp>())
        setName(getSlot(), (pipeline.getName() + "_slot").str());
    }
  }];
  let extraClassDeclaration = Attn_HasIndex;
  let hasVerifier = 1;
}

def AcquireOp : Attn_TakeSlotOp<"acquire"> {
  let summary = "Waits until the producer's next slot is empty";
  let example = "%slot = attn.acquire %kv";
}

def WaitOp : Attn_TakeSlotOp<"wait"> {
  let summary = "Waits until the consumer's next slot is full";
  let example = [{
    %slot = attn.wait %kv
    %turn = attn.wait %turns[%instance]
  }];
}

class Attn_SignalSlotOp<string mnemonic>
    : Attn_RoleOp<mnemonic, [Attn_Synchronises, Attn_UsesSlot]> {
  let description = [{
    With `by mma`, the threads go on at once, and the tensor cores send the
    signal when all of the instance's earlier MMAs and `attn.tmem.copy`s have
    finished. A role may hold a slot for any time, and carry it through
    `scf.for` and `scf.if`.
  }];
  let arguments = (ins Attn_SlotType:$slot,
      DefaultValuedAttr<Attn_Signaller, "Signaller::Threads">:$by);
  let assemblyFormat = "$slot (`by` $by^)? attr-dict";
  let hasVerifier = 1;
}

def CommitOp : Attn_SignalSlotOp<"commit"> {
  let summary = "Hands an acquired slot to the consumers";
  let example = "attn.commit %slot";
}

def ReleaseOp : Attn_SignalSlotOp<"release"> {
  let summary = "Hands a slot back to the producers";
  let example = "attn.release %slot by mma";
}

def BarrierOp : Attn_DeclarationOp<"barrier"> {
  let summary = "Declares an array of plain mbarriers";
  let example = [{
    %ready = attn.barrier "ready" count = 2 arrivals = 4
  }];
  let description = [{
    Use these where a pipeline does not fit. A barrier's phase ends after
    `arrivals` arrivals, once all expected bytes have landed.

    With `scope = cluster`, an arrival reaches every CTA. With `scope = pair`,
    threads and TMA signal the leader, and MMAs signal both CTAs. `offset` places
    the barriers as it does an `attn.smem.region`.
  }];
  let arguments = (ins StrAttr:$name, Attn_Count<1>:$count,
                       Attn_Positive:$arrivals,
                       DefaultValuedAttr<Attn_Scope, "Scope::CTA">:$scope,
                       OptionalAttr<I32Attr>:$offset);
  let results = (outs Attn_BarrierType:$result);
  let assemblyFormat = [{
    $name (`count` `=` $count^)? `arrivals` `=` $arrivals
    (`scope` `=` $scope^)? (`offset` `=` $offset^)? attr-dict
  }];
}

def BarrierArriveOp : Attn_RoleOp<"barrier.arrive", [
    AttrSizedOperandSegments, Attn_Synchronises, IndexedOpInterface]> {
  let summary = "Arrives on an mbarrier";
  let example = [{
    attn.barrier.arrive %ready[%instance]
    attn.barrier.arrive %ready[%instance] in %c0
  }];
  let description = [{
    Each warp arrives once, after all of its threads have got here. `by mma`
    makes a single arrival instead, when the tensor cores have finished the
    instance's earlier work. `in %rank` sends the arrivals to that CTA of the cluster.
  }];
  let arguments = (ins Attn_BarrierType:$barrier,
      Optional<Index>:$dynamicIndex, Optional<Index>:$rank,
      DefaultValuedAttr<Attn_Signaller, "Signaller::Threads">:$by,
      Attn_StaticIndices:$staticIndex);
  let assemblyFormat = [{
    $barrier `` custom<OptionalIndex>($dynamicIndex, $staticIndex)
    (`in` $rank^)? (`by` $by^)? attr-dict
  }];
  let extraClassDeclaration = Attn_HasIndex;
  let hasVerifier = 1;
}

def BarrierExpectOp : Attn_RoleOp<"barrier.expect", [
    AttrSizedOperandSegments, Attn_Synchronises, IndexedOpInterface]> {
  let summary = "Makes an mbarrier's phase wait for more bytes";
  let example = "attn.barrier.expect %ready[0] bytes %c64 if %elected";
  let description = [{
    `attn.tma.load` announces its own bytes, so this is only for copies written
    in `attn.inline_ptx`. The instance's elected thread runs it, if the condition
    holds.
  }];
  let arguments = (ins Attn_BarrierType:$barrier,
      Optional<Index>:$dynamicIndex, Index:$bytes, Optional<I1>:$condition,
      Attn_StaticIndices:$staticIndex);
  let assemblyFormat = [{
    $barrier `` custom<OptionalIndex>($dynamicIndex, $staticIndex)
    `bytes` $bytes (`if` $condition^)? attr-dict
  }];
  let extraClassDeclaration = Attn_HasIndex;
  let hasVerifier = 1;
}

def BarrierWaitOp : Attn_RoleOp<"barrier.wait", [
    Attn_Synchronises, IndexedOpInterface]> {
  let summary = "Waits until an mbarrier's phase of this parity has ended";
  let example = "attn.barrier.wait %ready[%instance] parity %c0";
  let description = [{
    Phases have the parities 0, 1, 0 and so on. A fresh barrier behaves as if a
    phase of parity 1 had just ended, so a wait for that passes at once.
  }];
  let arguments = (ins Attn_BarrierType:$barrier,
      Optional<Index>:$dynamicIndex, Index:$parity,
      Attn_StaticIndices:$staticIndex);
  let assemblyFormat = [{
    $barrier `` custom<OptionalIndex>($dynamicIndex, $staticIndex)
    `parity` $parity attr-dict
  }];
  let extraClassDeclaration = Attn_HasIndex;
  let hasVerifier = 1;
}

def NamedBarrierOp : Attn_DeclarationOp<"named_barrier"> {
  let summary = "Declares an array of hardware barriers";
  let example = [{
    %order = attn.named_barrier "order" count = 2 warps = 8
  }];
  let description = [{
    These are the barriers of PTX's `bar.sync` and `bar.arrive`. Each opens when
    `warps` warps have arrived or synchronised on it. A kernel has 15 of them,
    less one for each instance of a role that has several warps and uses
    `attn.sync`.
  }];
  let arguments = (ins StrAttr:$name, Attn_Count<1>:$count,
                       Attn_Positive:$warps);
  let results = (outs Attn_NamedBarrierType:$result);
  let assemblyFormat = [{
    $name (`count` `=` $count^)? `warps` `=` $warps attr-dict
  }];
}

class Attn_NamedBarrierUseOp<string mnemonic>
    : Attn_RoleOp<mnemonic, [Attn_Synchronises, IndexedOpInterface]> {
  let arguments = (ins Attn_NamedBarrierType:$barrier,
      Optional<Index>:$dynamicIndex, Attn_StaticIndices:$staticIndex);
  let assemblyFormat = [{
    $barrier `` custom<OptionalIndex>($dynamicIndex, $staticIndex)
    attr-dict
  }];
  let extraClassDeclaration = Attn_HasIndex;
  let hasVerifier = 1;
}

def NamedBarrierArriveOp : Attn_NamedBarrierUseOp<"named_barrier.arrive"> {
  let summary = "Arrives on a hardware barrier and goes on";
  let example = "attn.named_barrier.arrive %order[0]";
}

def NamedBarrierSyncOp : Attn_NamedBarrierUseOp<"named_barrier.sync"> {
  let summary = "Arrives on a hardware barrier and waits until it opens";
  let example = "attn.named_barrier.sync %order[%instance]";
}

def SyncOp : Attn_RoleOp<"sync", [Attn_Synchronises]> {
  let summary = "Waits for all threads of the role's instance";
  let example = "attn.sync";
  let assemblyFormat = "attr-dict";
}

def ProxyFenceOp : Attn_RoleOp<"proxy_fence", [Attn_Synchronises]> {
  let summary = "Makes the thread's shared-memory stores visible to TMA and MMAs";
  let example = "attn.proxy_fence";
  let description = [{
    TMA and the tensor cores reach shared memory by another path than threads
    do, which PTX calls the async proxy. A thread that writes a tile for them
    runs this fence after its stores, and before it signals.
  }];
  let assemblyFormat = "attr-dict";
}

class Attn_ProgressOp<string mnemonic>
    : Attn_RoleOp<mnemonic, [Attn_Ordered]> {
  let arguments = (ins
      Arg<MemRefRankOf<[I32], [1]>, "",
          [MemRead<GlobalMemory>, MemWrite<GlobalMemory>]>:$progress,
      Index:$tile, Index:$mark);
  let assemblyFormat = [{
    $progress `[` $tile `]` `,` $mark attr-dict `:` type($progress)
  }];
}

def ProgressReportOp : Attn_ProgressOp<"progress.report"> {
  let summary = "Tells later tiles how far this tile has come";
  let example = "attn.progress.report %progress[%tile], %n : memref<?xi32>";
  let description = [{
    `progress` has an element for each tile of a dynamic `attn.tile_loop`, and
    the launch plan clears it. The loop must count from 0 in steps of 1, and
    each cluster must be one CTA. The instance's elected thread raises that of
    the present tile to `mark`, and so publishes its earlier writes to global
    memory. Other threads' writes first need an `attn.sync`, and TMA stores an
    `attn.tma.wait_landed`.

    One role, with one instance, makes all reports. When it leaves a tile, it
    reports the largest mark.
  }];
}

def ProgressAwaitOp : Attn_ProgressOp<"progress.await"> {
  let summary = "Waits until an earlier tile has reported a mark";
  let example = "attn.progress.await %progress[%c0], %n : memref<?xi32>";
  let description = [{
    Threads and TMA then see what that tile has published. So tiles can add to
    one array in a fixed order.

    The protocol checker proves that the tile is an earlier one. In a kernel with
    this op, only running clusters take tiles, and they take them in order. So
    the wait ends, however few SMs the kernel gets.
  }];
}
