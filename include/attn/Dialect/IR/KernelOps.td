//===- KernelOps.td - Kernels, roles and coordinates ----------------------===//

def KernelOp : Attn_Op<"kernel", [
    AutomaticAllocationScope, FunctionOpInterface, IsolatedFromAbove,
    NoTerminator, SingleBlock]> {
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
    The arguments are scalars and strided memrefs in global memory. The body
    declares storage, barriers and roles, and then gives the roles their work.

    Code outside `attn.on` is run by every role of every CTA in the cluster. It
    may compute, load from global memory, branch and loop, so the sequence of
    tiles and their trip counts are written once and all roles agree on them.

    A warp's lanes share the iterations of an `scf.parallel`, so they must all
    reach it with the same values. It may only compute, load and reduce
    integers, and every lane gets its results.

    `cluster` is the number of CTAs in a cluster. With `pair`, CTAs `2i` and
    `2i + 1` share each `attn.mma`, which the even one, the leader, issues.

    The compiler writes the prologue and the epilogue. It initialises barriers
    and allocates TMEM; at the end it waits for stores and MMA signals in
    flight, holds each CTA until the rest of its cluster is done, and frees
    TMEM.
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
  let summary = "Declares a group of warps with one job";
  let example = [{
    %softmax = attn.role "softmax" warps = 4 instances = 2 registers = 232
  }];
  let description = [{
    A role has `instances` copies of `warps` warps each, which run the same
    code. Register tiles need exactly four warps, a warpgroup.

    Roles take warps in the order of their declarations; one of four warps or
    more starts a new warpgroup. `registers` is the budget of each thread. If
    one role has a budget, all must, and roles that share a warpgroup must have
    the same. A `leader` role runs only in the even CTA of a pair.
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
    It implies no synchronisation. A role may have any number of these, and
    runs them in program order.
  }];
  let arguments = (ins Attn_RoleType:$role);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let assemblyFormat = "$role attr-dict-with-keyword $bodyRegion";
  let extraClassDeclaration = [{
    RoleOp getRoleOp();
  }];
  let hasVerifier = 1;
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
  let summary = "The cluster's place in the grid";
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
  let summary = "The CTA's place in its cluster";
  let example = "%rank = attn.cta_rank";
}

def InstanceOp : Attn_CoordinateOp<"instance", "instance",
                                   [NativeOpTrait<"RunsInRole">]> {
  let summary = "Which copy of the role this is";
  let example = "%instance = attn.instance";
}

def ThreadIdOp : Attn_CoordinateOp<"thread_id", "thread",
                                   [NativeOpTrait<"RunsInRole">]> {
  let summary = "The thread's place in its role's instance";
  let example = "%thread = attn.thread_id";
}

def ElectOp : Attn_RoleOp<"elect"> {
  let summary = "True in one thread of the role's instance";
  let example = "%elected = attn.elect";
  let description = [{
    It is the thread that issues the instance's TMA copies and `attn.mma`s.
    Those ops elect it themselves.
  }];
  let results = (outs I1:$result);
  let assemblyFormat = "attr-dict";
}

def AwaitPreviousOp : Attn_Op<"await_previous",
                              [NativeOpTrait<"RunsInKernel">]> {
  let summary = "Waits until the kernel before a `dependent` launch has ended";
  let example = "attn.await_previous";
  let assemblyFormat = "attr-dict";
}

def StartNextOp : Attn_Op<"start_next", [NativeOpTrait<"RunsInKernel">]> {
  let summary = "Lets a `dependent` kernel start once every CTA has said so";
  let example = "attn.start_next";
  let assemblyFormat = "attr-dict";
}

def PrintOp : Attn_RoleOp<"print"> {
  let summary = "Prints a label and scalars from every thread that runs it";
  let example = [{
    attn.print "thread and clock", %thread, %clock : index, i32
  }];
  let arguments = (ins StrAttr:$label,
      Variadic<AnyTypeOf<[Index, I1, I32, I64, F16, BF16, F32]>>:$values);
  let assemblyFormat = "$label (`,` $values^ `:` type($values))? attr-dict";
}

def InlinePtxOp : Attn_RoleOp<"inline_ptx", [AttrSizedOperandSegments]> {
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
    Every thread that reaches it runs it. `$0`, `$1` and so on name the result,
    if any, then the inputs, then the addresses of the tiles that it `reads`
    and `writes`. The protocol checker takes those for ordinary accesses of the
    whole tile, and trusts the text to do nothing else that it should know of.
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
