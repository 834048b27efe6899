//===- KernelOps.td - Kernels, roles and coordinates ----------------------===//

def KernelOp : Attn_Op<"kernel", [
    AutomaticAllocationScope, FunctionOpInterface, IsolatedFromAbove,
    NoTerminator, SingleBlock,
    DeclareOpInterfaceMethods<OpAsmOpInterface,
                              ["getAsmBlockArgumentNames"]>]> {
  let summary = "A warp-specialised GPU kernel";
  let example = [{
    attn.kernel @greet(%n: index) target = sm_90a {
      %warp = attn.role "warp" warps = 1
      attn.on %warp {
        attn.print "hello", %n : index
      }
    }
  }];
  let description = [{
    The arguments are scalars, and strided memrefs in global memory. The body
    first declares storage, barriers and *roles*, which are sets of warps. It
    then gives each role its work, in `attn.on` blocks. Arguments keep their
    names in dumps: each name is stored in the argument's location.

    Code outside `attn.on` is run by every role of every CTA in the cluster. It
    may compute, load from global memory, branch and loop. So the order of tiles
    and their trip counts are written once, and all roles agree on them.

    An `scf.parallel` divides its iterations among the lanes of a warp, which
    must all reach it with the same values. It may only compute, load and reduce
    integers. Every lane gets its results.

    `cluster` is the number of CTAs in a cluster. With `pair`, CTAs `2i` and
    `2i + 1` work together on each `attn.mma`. The even one, called the leader,
    issues it.

    The compiler writes the code that starts the kernel, which initialises
    barriers and allocates tensor memory. It also writes the code that ends it,
    which waits for stores and for releases `by mma`, holds each CTA until its
    whole cluster is done, and frees tensor memory.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name,
                       TypeAttrOf<FunctionType>:$function_type,
                       OptionalAttr<Attn_Target>:$target,
                       Attn_Count<1>:$cluster, UnitAttr:$pair,
                       OptionalAttr<DictArrayAttr>:$arg_attrs,
                       OptionalAttr<DictArrayAttr>:$res_attrs);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let extraClassDeclaration = [{
    Region *getCallableRegion() { return &getBodyRegion(); }
    ArrayRef<Type> getArgumentTypes() { return getFunctionType().getInputs(); }
    ArrayRef<Type> getResultTypes() { return {}; }
    using OpTrait::SingleBlock<KernelOp>::getBody;
  }];
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
}

def RoleOp : Attn_DeclarationOp<"role"> {
  let summary = "Declares a set of warps with one job";
  let example = [{
    %softmax = attn.role "softmax" warps = 4 instances = 2 registers = 232
  }];
  let description = [{
    A role has `instances` copies, each of `warps` warps, which all run the same
    code. To hold register tiles, each instance needs exactly four warps, a
    warpgroup.

    Roles take the CTA's warps in the order of their declarations. A role whose
    `warps` is four or more starts a new warpgroup.

    `registers` is how many registers each thread may use, as `setmaxnreg` sets
    it. If one role has such a budget, all must, and roles that share a
    warpgroup must have the same. A `leader` role runs only in the even CTA of a
    pair.
  }];
  let arguments = (ins StrAttr:$name, Attn_Positive:$warps,
                       Attn_Count<1>:$instances,
                       OptionalAttr<I32Attr>:$registers, UnitAttr:$leader);
  let results = (outs Attn_RoleType:$result);
  let assemblyFormat = [{
    $name `warps` `=` $warps (`instances` `=` $instances^)?
    (`registers` `=` $registers^)? (`leader` $leader^)? attr-dict
  }];
}

def OnOp : Attn_Op<"on", [NoTerminator, SingleBlock, NoRegionArguments]> {
  let summary = "Code that one role runs and the others skip";
  let example = [{
    attn.on %load {
      attn.print "loading"
    }
  }];
  let description = [{
    A role may have any number of these blocks, and runs them in program order.
    Entering or leaving one does not synchronise.
  }];
  let arguments = (ins Attn_RoleType:$role);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = "$role attr-dict-with-keyword $bodyRegion";
  let extraClassDeclaration = [{
    RoleOp getRoleOp();
  }];
  let hasVerifier = 1;
}

def TileLoopOp : Attn_Op<"tile_loop", [
    AttrSizedOperandSegments, NativeOpTrait<"RunsInKernel">,
    RecursiveMemoryEffects, SingleBlockImplicitTerminator<"ContinueOp">,
    DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmBlockArgumentNames"]>,
    DeclareOpInterfaceMethods<LoopLikeOpInterface, [
        "getInitsMutable", "getLoopInductionVars", "getLoopLowerBounds",
        "getLoopResults", "getLoopSteps", "getLoopUpperBounds",
        "getRegionIterArgs", "getYieldedValuesMutable"]>]> {
  let summary = "The loop over the output tiles that a cluster computes";
  let example = [{
    %done = attn.tile_loop %tile = %cluster to %n step %clusters iter_args(%before = %c0) -> (index) {
      %after = arith.addi %before, %c1 : index
      attn.continue %after : index
    }
    attn.tile_loop %tile = %c0 to %n step %c1 dynamic(%load) {}
  }];
  let description = [{
    A persistent kernel has one cluster for each SM, or for a few SMs, and each
    cluster computes many tiles. This is that loop. It stands outside `attn.on`,
    so every role takes the same tiles in the same order. Unless the loop is
    `dynamic`, roles do not wait for each other between tiles.

    It counts as `scf.for` does, from the lower bound up to but not including
    the upper one, in positive steps. `iter_args` carries scalars from one tile
    to the next, and the results are their last values.

    The range of a `dynamic` loop is that of the whole grid. Each tile goes to
    one cluster, and a cluster that finishes early takes more of them. The role
    in parentheses, usually the one that loads, asks for the next tile when it
    has done its work on the present one. At most two answers wait for the other
    roles to read them. Tiles are handed out roughly in order, so put long ones
    first.

    Launch such a kernel on a one-dimensional grid with a cluster for each tile.
    Any other positive size gives the same results. On SM100, running clusters
    cancel those that have not started and take their tiles (cluster launch
    control). On SM90, the launch plan cuts the grid to one CTA for each SM, and
    clusters take tiles from an atomic counter in the workspace, which a small
    kernel clears before each launch. If tiles report their progress, SM100 uses
    that counter too.

    So not every cluster of the grid runs, and the kernel may use neither
    `attn.cluster_id` nor `attn.cluster_count`. It has at most one dynamic loop,
    which stands directly in its body.
  }];
  let arguments = (ins Index:$lowerBound, Index:$upperBound, Index:$step,
                       Variadic<AnyType>:$initArgs,
                       Optional<Attn_RoleType>:$scheduler);
  let results = (outs Variadic<AnyType>:$results);
  let regions = (region SizedRegion<1>:$region);
  let skipDefaultBuilders = 1;
  let builders = [
    // The body gets its arguments, and no terminator.
    OpBuilder<(ins "Value":$lowerBound, "Value":$upperBound, "Value":$step,
                   CArg<"ValueRange", "{}">:$initArgs,
                   CArg<"Value", "{}">:$scheduler)>];
  let extraClassDeclaration = [{
    Value getInductionVar() { return getBody()->getArgument(0); }
    BlockArgument getRegionIterArg(unsigned number) {
      return getRegionIterArgs()[number];
    }
    unsigned getNumControlOperands() { return 3; }
    bool isDynamic() { return getScheduler() != nullptr; }
  }];
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
}

def ContinueOp : Attn_Op<"continue", [
    Pure, Terminator, HasParent<"TileLoopOp">]> {
  let summary = "Ends an iteration of `attn.tile_loop`";
  let example = "attn.continue %after : index";
  let description = [{
    Its operands are the next iteration's `iter_args`. A loop with none may leave
    it out.
  }];
  let arguments = (ins Variadic<AnyType>:$values);
  let builders = [OpBuilder<(ins)>];
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

class Attn_CoordinateOp<string mnemonic, string prefix, list<Trait> traits>
    : Attn_Op<mnemonic, !listconcat(traits, [
        NoMemoryEffect,
        DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmResultNames"]>])> {
  let results = (outs Index:$result);
  let assemblyFormat = "attr-dict";
  let extraClassDefinition = [{
    void $cppClass::getAsmResultNames(OpAsmSetValueNameFn setName) {
      setName(getResult(), "}] # prefix # [{");
    }
  }];
}

def ClusterIdOp : Attn_CoordinateOp<"cluster_id", "cluster",
                                    [NativeOpTrait<"RunsInKernel">]> {
  let summary = "The cluster's index in the grid";
  let example = "%cluster = attn.cluster_id x";
  let description = "A kernel without clusters has one CTA in each.";
  let arguments = (ins Attn_Axis:$axis);
  let assemblyFormat = "$axis attr-dict";
}

def ClusterCountOp : Attn_CoordinateOp<"cluster_count", "clusters",
                                       [NativeOpTrait<"RunsInKernel">]> {
  let summary = "The number of clusters along an axis of the grid";
  let example = "%clusters = attn.cluster_count x";
  let arguments = (ins Attn_Axis:$axis);
  let assemblyFormat = "$axis attr-dict";
}

def CtaRankOp : Attn_CoordinateOp<"cta_rank", "rank",
                                  [NativeOpTrait<"RunsInRole">]> {
  let summary = "The CTA's index in its cluster";
  let example = "%rank = attn.cta_rank";
}

def InstanceOp : Attn_CoordinateOp<"instance", "instance",
                                   [NativeOpTrait<"RunsInRole">]> {
  let summary = "Which copy of the role this is";
  let example = "%instance = attn.instance";
}

def ThreadIdOp : Attn_CoordinateOp<"thread_id", "thread",
                                   [NativeOpTrait<"RunsInRole">]> {
  let summary = "The thread's index in its role's instance";
  let example = "%thread = attn.thread_id";
}

def ElectOp : Attn_RoleOp<"elect", [Attn_Ordered]> {
  let summary = "True in one thread of the role's instance";
  let example = "%elected = attn.elect";
  let description = [{
    That thread is the one that issues the instance's TMA copies and
    `attn.mma`s. Those ops elect it themselves, and need no branch on this.
  }];
  let results = (outs I1:$result);
  let assemblyFormat = "attr-dict";
}

def AwaitPreviousOp : Attn_Op<"await_previous", [
    NativeOpTrait<"RunsInKernel">, Attn_Synchronises]> {
  let summary = "Waits until the previous kernel has ended (PDL)";
  let example = "attn.await_previous";
  let description = [{
    With programmatic dependent launch (PDL), which `attn.launch dependent` asks
    for, a kernel may start while the one before it still runs. It must run this
    op, `griddepcontrol.wait`, before it touches that kernel's output.
  }];
  let assemblyFormat = "attr-dict";
}

def StartNextOp : Attn_Op<"start_next", [
    NativeOpTrait<"RunsInKernel">, Attn_Synchronises]> {
  let summary = "Lets the next kernel start early (PDL)";
  let example = "attn.start_next";
  let description = [{
    This is `griddepcontrol.launch_dependents`. Once every CTA has run it or has
    ended, a kernel that was launched `dependent` on this one may start.
  }];
  let assemblyFormat = "attr-dict";
}

def PrintOp : Attn_RoleOp<"print", [Attn_Ordered]> {
  let summary = "Prints a label, and scalars or tiles";
  let example = [{
    attn.print "thread and clock", %thread, %clock : index, i32
  }];
  let description = [{
    Every thread that runs it prints a line. If some values are tiles, there is
    instead one line for each element, such as `scores [3, 17] 0.5`. The tiles
    must have one shape and layout. Lines come in no particular order.
  }];
  let arguments = (ins StrAttr:$label,
      Variadic<AnyTypeOf<[Index, I1, I32, I64, F16, BF16, F32,
                          Attn_Tile]>>:$values);
  let assemblyFormat = "$label (`,` $values^ `:` type($values))? attr-dict";
  let hasVerifier = 1;
}

def InlinePtxOp : Attn_RoleOp<"inline_ptx", [
    AttrSizedOperandSegments, Attn_EffectsByType]> {
  let summary = "Runs PTX that the dialect has no op for";
  let example = [{
    %clock = attn.inline_ptx "mov.u32 $0, %clock;" -> i32
    attn.inline_ptx "st.shared.u32 [$1], $0;" (%clock : i32)
        writes(%o : !attn.smem<64x64xf32>)
    // A memref gives its first element's address, and a barrier its first mbarrier's.
    attn.inline_ptx "prefetch.global.L2 [$0]; mbarrier.inval.shared.b64 [$1];"
        (%lse, %all : memref<?xf32>, !attn.barrier)
  }];
  let description = [{
    Every thread that reaches the op runs the text. In it, `$0`, `$1` and so on
    name the result, if there is one, then the inputs, then the addresses of the
    tiles that it `reads` and `writes`.

    The compiler takes each such tile to be read or written whole, and a memref
    to be both. It adds the fences that tensor memory needs, and the protocol
    checker looks for races on the tiles. Both trust the text to touch no other
    tile and not to synchronise. If it takes a barrier, the protocol is
    undecided.
  }];
  let arguments = (ins StrAttr:$text,
      Variadic<AnyTypeOf<[Index, I1, I16, I32, I64, F32, AnyStridedMemRef,
                          Attn_BarrierType]>>:$inputs,
      Variadic<Attn_Storage>:$reads, Variadic<Attn_Storage>:$writes);
  let results = (outs Optional<AnyTypeOf<[I1, I16, I32, I64, F32]>>:$result);
  let assemblyFormat = [{
    $text (`(` $inputs^ `:` type($inputs) `)`)?
    (`reads` `(` $reads^ `:` type($reads) `)`)?
    (`writes` `(` $writes^ `:` type($writes) `)`)?
    attr-dict (`->` type($result)^)?
  }];
  let hasVerifier = 1;
}
