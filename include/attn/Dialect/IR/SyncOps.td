//===- SyncOps.td - Pipelines, barriers and fences ------------------------===//

def PipelineOp : Attn_DeclarationOp<"pipeline"> {
  let summary = "Declares a ring of full and empty barriers";
  let example = [{
    %kv = attn.pipeline "kv" stages = 4
    %turns = attn.pipeline "turns" stages = 1 substages = 2 rings = 2 one_way
  }];
  let description = [{
    Producers acquire a slot, fill it and commit it; consumers wait for it, use
    it and release it. Each role goes round the ring at its own pace. A slot is
    full once every role that commits has done so and its TMA copies have
    landed, and empty once every role that releases has. The pipeline owns no
    storage: `attn.stage` maps its slots onto any.

    - With `substages`, that many consecutive slots share one stage of storage,
      so that its parts are signalled separately.
    - With `rings`, there are several independent rings. Ops choose one by a
      constant or by `attn.instance`.
    - A `one_way` pipeline has no empty barriers. Acquiring does not wait and
      nothing is released, so something else must hold the producer back.

    | `scope` | Commits reach | Releases reach |
    |---|---|---|
    | `cta` | This CTA | This CTA |
    | `cluster`, for multicast loads | This CTA | Every CTA |
    | `pair` | By threads or TMA, the leader; by MMA, both CTAs | The same |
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
    DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmResultNames"]>]> {
  let arguments = (ins Attn_PipelineType:$pipeline, Optional<Index>:$ring);
  let results = (outs Attn_SlotType:$slot);
  let assemblyFormat = "$pipeline (`[` $ring^ `]`)? attr-dict";
  let extraClassDefinition = [{
    void $cppClass::getAsmResultNames(OpAsmSetValueNameFn setName) {
      if (auto pipeline = getPipeline().getDefiningOp<PipelineOp>())
        setName(getSlot(), (pipeline.getName() + "_slot").str());
    }
  }];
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

class Attn_SignalSlotOp<string mnemonic> : Attn_RoleOp<mnemonic> {
  let description = [{
    `by mma` signals once all of the instance's earlier `attn.mma`s have
    finished, without waiting for them. Slots may be held for any time and
    carried by loops.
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
    A phase ends after `arrivals` arrivals, once all expected bytes have
    landed. With `scope = cluster`, an arrival reaches every CTA. With
    `scope = pair`, threads and TMA signal the leader, and MMAs both CTAs.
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

def BarrierArriveOp : Attn_RoleOp<"barrier.arrive",
                                  [AttrSizedOperandSegments]> {
  let summary = "Arrives on an mbarrier";
  let example = [{
    attn.barrier.arrive %ready[%instance]
    attn.barrier.arrive %ready[%instance] in %c0
  }];
  let description = [{
    Each warp arrives once, after all of its threads have got here. `by mma`
    makes one arrival, when the instance's earlier `attn.mma`s have finished.
    `in` sends the arrivals to the CTA of that rank instead.
  }];
  let arguments = (ins Attn_BarrierType:$barrier, Optional<Index>:$index,
      Optional<Index>:$rank,
      DefaultValuedAttr<Attn_Signaller, "Signaller::Threads">:$by);
  let assemblyFormat = [{
    $barrier (`[` $index^ `]`)? (`in` $rank^)? (`by` $by^)? attr-dict
  }];
  let hasVerifier = 1;
}

def BarrierExpectOp : Attn_RoleOp<"barrier.expect",
                                  [AttrSizedOperandSegments]> {
  let summary = "Makes an mbarrier's phase wait for more bytes";
  let example = "attn.barrier.expect %ready[%c0] bytes %c64 if %elected";
  let description = [{
    `attn.tma.load` announces its own bytes, so this is for copies written in
    `attn.inline_ptx`. It is one predicated instruction of the elected thread.
  }];
  let arguments = (ins Attn_BarrierType:$barrier, Optional<Index>:$index,
                       Index:$bytes, Optional<I1>:$condition);
  let assemblyFormat = [{
    $barrier (`[` $index^ `]`)? `bytes` $bytes (`if` $condition^)? attr-dict
  }];
  let hasVerifier = 1;
}

def BarrierWaitOp : Attn_RoleOp<"barrier.wait"> {
  let summary = "Waits until an mbarrier's phase of this parity has ended";
  let example = "attn.barrier.wait %ready[%instance] parity %c0";
  let description = "On a fresh barrier, parity 1 passes at once.";
  let arguments = (ins Attn_BarrierType:$barrier, Optional<Index>:$index,
                       Index:$parity);
  let assemblyFormat = "$barrier (`[` $index^ `]`)? `parity` $parity attr-dict";
  let hasVerifier = 1;
}

def NamedBarrierOp : Attn_DeclarationOp<"named_barrier"> {
  let summary = "Declares an array of hardware barriers";
  let example = [{
    %order = attn.named_barrier "order" count = 2 warps = 8
  }];
  let description = [{
    Each opens when `warps` warps have arrived or synchronised on it. A kernel
    has 15, less one for each instance of a role that uses `attn.sync`.
  }];
  let arguments = (ins StrAttr:$name, Attn_Count<1>:$count,
                       Attn_Positive:$warps);
  let results = (outs Attn_NamedBarrierType:$result);
  let assemblyFormat = [{
    $name (`count` `=` $count^)? `warps` `=` $warps attr-dict
  }];
}

class Attn_NamedBarrierUseOp<string mnemonic> : Attn_RoleOp<mnemonic> {
  let arguments = (ins Attn_NamedBarrierType:$barrier, Optional<Index>:$index);
  let assemblyFormat = "$barrier (`[` $index^ `]`)? attr-dict";
  let hasVerifier = 1;
}

def NamedBarrierArriveOp : Attn_NamedBarrierUseOp<"named_barrier.arrive"> {
  let summary = "Arrives on a hardware barrier and goes on";
  let example = "attn.named_barrier.arrive %order[%c0]";
}

def NamedBarrierSyncOp : Attn_NamedBarrierUseOp<"named_barrier.sync"> {
  let summary = "Arrives on a hardware barrier and waits until it opens";
  let example = "attn.named_barrier.sync %order[%instance]";
}

def SyncOp : Attn_RoleOp<"sync"> {
  let summary = "Waits for all threads of the role's instance";
  let example = "attn.sync";
  let assemblyFormat = "attr-dict";
}

def ProxyFenceOp : Attn_RoleOp<"proxy_fence"> {
  let summary = "Makes the thread's shared-memory stores visible to TMA and MMAs";
  let example = "attn.proxy_fence";
  let description = "The writer runs it after its stores and before it signals.";
  let assemblyFormat = "attr-dict";
}
