//===- LoweredOps.td - What dynamic loops and pipelines are lowered to ----===//

def TicketTakeOp : Attn_RoleOp<"ticket.take", [Attn_Ordered]> {
  let summary = "Starts asking for the cluster's next tile";
  let example = [{
    attn.ticket.take into %ticket signal %ready[%c0] : !attn.smem<1x4xi32>
    attn.ticket.take from(%counter : memref<i32>) into %ticket signal %ready[%c0]
        : !attn.smem<1x4xi32>
  }];
  let description = [{
    `attn-lower-dynamic-loops` emits this op, and the protocol checker does not
    understand it. Write a dynamic `attn.tile_loop` instead.

    Cluster `c` starts with the loop's iteration `c`, and a *ticket* is the number
    of the iteration that it runs next. With a counter, the ticket is the number
    of clusters in the grid plus the counter, which grows by one. Without one,
    SM100 cancels a cluster that has not started and gives its number. It must
    not be asked again once it has found none. If tiles report their progress, a
    cluster also needs a ticket for its first iteration, and each iteration is
    its ticket less the number of clusters.

    The ticket goes to the same 16 bytes of every CTA in the cluster. In each it
    makes one arrival on the barrier, whose phase lasts until it has landed.
  }];
  let arguments = (ins
      Arg<Optional<MemRefRankOf<[I32], [0]>>, "",
          [MemRead<GlobalMemory>, MemWrite<GlobalMemory>]>:$counter,
      Attn_Written<Attn_SmemType, SharedMemory>:$ticket,
      Attn_BarrierType:$barrier, Index:$index);
  let assemblyFormat = [{
    (`from` `(` $counter^ `:` type($counter) `)`)? `into` $ticket
    `signal` $barrier `[` $index `]` attr-dict `:` qualified(type($ticket))
  }];
  let hasVerifier = 1;
}

def TicketReadOp : Attn_RoleOp<"ticket.read", [Attn_Ordered]> {
  let summary = "Reads what `attn.ticket.take` has left in shared memory";
  let example = "%next = attn.ticket.read cancelled %ticket : !attn.smem<1x4xi32>";
  let description = [{
    `cancelled` says that the ticket was taken without a counter. The result is
    then -1 if there was no cluster to cancel.
  }];
  let arguments = (ins Attn_Read<Attn_SmemType, SharedMemory>:$ticket,
                       UnitAttr:$cancelled);
  let results = (outs Index:$result);
  let assemblyFormat = [{
    (`cancelled` $cancelled^)? $ticket attr-dict `:` qualified(type($ticket))
  }];
  let hasVerifier = 1;
}

def CursorOp : Attn_Op<"cursor", [
    NativeOpTrait<"RunsInKernel">,
    DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmResultNames"]>]> {
  let summary = "A role's position in a pipeline or in a dynamic tile loop";
  let example = [{
    %kv_cursor = attn.cursor "kv" : memref<index>
  }];
  let description = [{
    This is a `memref.alloca` that has a name and starts at 0. Passes emit it
    after the protocol checker has run, and the checker does not understand it.
  }];
  let arguments = (ins StrAttr:$name);
  let results = (outs Res<MemRefRankOf<[Index], [0]>, "", [MemAlloc]>:$result);
  let assemblyFormat = "$name attr-dict `:` type($result)";
  let builders = [OpBuilder<(ins "StringRef":$name), [{
    build($_builder, $_state, MemRefType::get({}, $_builder.getIndexType()), name);
  }]>];
  let extraClassDefinition = [{
    void $cppClass::getAsmResultNames(OpAsmSetValueNameFn setName) {
      setName(getResult(), (getName() + "_cursor").str());
    }
  }];
}
