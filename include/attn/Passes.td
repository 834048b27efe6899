//===- Passes.td - Every step from attention to NVVM ----------------------===//

#ifndef ATTN_PASSES_TD
#define ATTN_PASSES_TD

include "mlir/Pass/PassBase.td"

def InlineHelpersPass : Pass<"attn-inline-helpers", "::mlir::ModuleOp"> {
  let summary = "Replace each call in a kernel by the body of its helper";
  let description = [{
    A helper is a private `func.func` of one block, which may call others but
    not itself. It takes and gives numbers, register tiles, futures and storage,
    and takes memrefs. It may compute, access storage, run `attn.wgmma` and
    `attn.sync`, and print. Ops of `attn` that name a barrier, a pipeline or a
    kernel's argument must stand in the kernel itself. So must `attn.commit`,
    `attn.release`, `attn.mma`, `attn.mma.scaled`, `attn.tmem.copy`,
    `attn.inline_ptx`, `attn.cluster_id`, `attn.cluster_count`,
    `attn.await_previous` and `attn.start_next`.

    Errors in inlined code point at both the op and the call. Helpers that are no
    longer called are removed.
  }];
}

def ExpandPass : Pass<"attn-expand", "::mlir::ModuleOp"> {
  let summary = "Replace attn.attention by kernels and their launches";
  let description = [{
    Picks schedules for the target and the head size, and expands
    `attn.attention_backward` too. Kernels that name no target get this one; a
    kernel for another chip is an error.
  }];
  let options = [
    Option<"target", "target", "std::string", [{"sm_100a"}],
           "sm_90a, sm_100a or sm_103a">,
    Option<"schedule", "schedule", "std::string", "",
           "Schedule parameters, as key=value separated by spaces">];
  let dependentDialects = [
    "AttnDialect", "arith::ArithDialect", "cf::ControlFlowDialect",
    "math::MathDialect", "memref::MemRefDialect", "scf::SCFDialect"];
}

def CheckProtocolPass : Pass<"attn-check-protocol", "KernelOp"> {
  let summary = "Prove that a kernel cannot deadlock, or race in shared or "
                "tensor memory";
  let description = [{
    A refuted protocol is an error, with the trip counts that break it. So is
    an undecided one, which is neither proved nor refuted. Run it before
    pipelines are lowered.
  }];
  let options = [
    Option<"remark", "remark", "bool", "false",
           "Emit a remark for each kernel that is proved">,
    Option<"allowUndecided", "allow-undecided", "bool", "false",
           "Only warn of a kernel that is neither proved nor refuted">];
}

def LayoutStoragePass : Pass<"attn-layout-storage", "KernelOp"> {
  let summary = "Give shared and tensor memory their offsets";
  let description = [{
    Keeps each `offset` that is written, and places the other declarations
    around those. Later passes read the offsets. It refuses a kernel that needs
    more memory than there is, or in which a slice, a TMA box or an operand of an
    MMA may lack its alignment at run time.
  }];
}

def LowerDynamicLoopsPass
    : Pass<"attn-lower-dynamic-loops", "::mlir::ModuleOp"> {
  let summary = "Replace each dynamic tile loop by a loop over tickets";
  let description = [{
    Adds a ring of two tickets and its barriers, in at most 192 bytes of shared
    memory. On SM90, or if tiles wait for each other, the kernel also gets a
    counter as its last argument. Each launch takes that from the workspace, after
    a kernel that clears it. Run this pass after the protocol checker.
  }];
  let dependentDialects = [
    "arith::ArithDialect", "memref::MemRefDialect", "scf::SCFDialect"];
}

def LowerPipelinesPass : Pass<"attn-lower-pipelines", "KernelOp"> {
  let summary = "Replace pipelines by mbarriers and a cursor for each role";
  let description = [{
    Dynamic tile loops must already be lowered, and each other `attn.tile_loop`
    first becomes an `scf.for`. A cursor is a role's position in a ring, and
    gives the slot and its phase. Arrival counts come from the roles that
    signal. Before a producer exits, it waits for the releases that MMAs have
    yet to signal.
  }];
  let dependentDialects = [
    "arith::ArithDialect", "memref::MemRefDialect", "scf::SCFDialect"];
}

def SpecializeRolesPass : Pass<"attn-specialize-roles", "KernelOp"> {
  let summary = "Give each role its own copy of the code that all roles run";
}

def PlanLaunchesPass : Pass<"attn-plan-launches", "::mlir::ModuleOp"> {
  let summary = "Replace the host function by its manifest";
  let description = [{
    The manifest, as JSON text, becomes the module's `attn.manifest`.
  }];
}

def ConvertToNVVMPass : Pass<"convert-attn-to-nvvm", "::mlir::ModuleOp"> {
  let summary = "Lower kernels to the NVVM and LLVM dialects";
  let description = [{
    Register tiles become one thread's values, and storage becomes addresses.
    Storage must be laid out, pipelines lowered and roles specialised.
  }];
  let dependentDialects = [
    "arith::ArithDialect", "cf::ControlFlowDialect", "LLVM::LLVMDialect",
    "math::MathDialect", "NVVM::NVVMDialect", "scf::SCFDialect"];
}

#endif // ATTN_PASSES_TD
