//===- Passes.td - The passes for higher-level compilers ------------------===//

#ifndef ATTN_INTEGRATION_PASSES_TD
#define ATTN_INTEGRATION_PASSES_TD

include "mlir/Pass/PassBase.td"

def RaisePass : Pass<"attn-raise"> {
  let summary = "Find attention in linalg, torch and IREE IR";
  let description = [{
    Replaces a product, a softmax and a product on tensors,
    `torch.aten.scaled_dot_product_attention` or `iree_linalg_ext.attention` by
    `attn.attention`. Any other softmax is left alone. If it is on tensors, a
    remark says why.
  }];
  let dependentDialects = [
    "AttnDialect", "arith::ArithDialect", "cf::ControlFlowDialect",
    "linalg::LinalgDialect", "tensor::TensorDialect"];
}

def ReportSupportPass : Pass<"attn-report-support"> {
  let summary = "Say of each attn.attention whether a target has a kernel for it";
  let description = [{
    Emits a remark for each op, on tensors or memrefs, and changes nothing.
  }];
  let options = [
    Option<"target", "target", "std::string", [{"sm_100a"}],
           "sm_90a, sm_100a or sm_103a">];
  let dependentDialects = ["func::FuncDialect", "memref::MemRefDialect"];
}

def DecomposePass : Pass<"attn-decompose"> {
  let summary = "Replace attn.attention by linalg";
  let description = [{
    Takes tensors or memrefs, and `attn.attention_backward` too. It computes in
    f32 (in f64 if the query is f64) and keeps all the scores in memory. Sizes
    that disagree and scalars out of range fail a `cf.assert`.
  }];
  let options = [
    Option<"unlessSupportedOn", "unless-supported-on", "std::string", "",
           "Keep the ops for which this target has a kernel">];
  let dependentDialects = [
    "arith::ArithDialect", "cf::ControlFlowDialect", "func::FuncDialect",
    "linalg::LinalgDialect", "math::MathDialect", "memref::MemRefDialect",
    "scf::SCFDialect", "tensor::TensorDialect"];
}

def LowerToRuntimePass : Pass<"attn-lower-to-runtime", "::mlir::ModuleOp"> {
  let summary = "Replace attn.attention and attn.launch by calls, and embed their kernels";
  let description = [{
    Takes memrefs, so run it after bufferization. Each op is compiled into
    globals of the LLVM dialect and becomes a call of `attnRun`, or for device
    memory of `attnRunOnStream`. Equal ops share their kernel. A function that
    holds an `attn.workspace` is compiled whole, as one launch plan.
  }];
  let options = [
    Option<"target", "target", "std::string", [{"sm_100a"}],
           "sm_90a, sm_100a or sm_103a">,
    Option<"schedule", "schedule", "std::string", "",
           "Schedule parameters, as key=value separated by spaces">,
    Option<"cubin", "cubin", "bool", "true",
           "Embed a cubin, which takes ptxas; without one the kernel is always emulated">,
    Option<"allowUndecided", "allow-undecided", "bool", "false",
           "Only warn of a kernel that is neither proved nor refuted">,
    Option<"deviceMemory", "device-memory", "bool", "false",
           "Take memrefs without a memory space to be in device memory">,
    Option<"launchesOnly", "launches-only", "bool", "false",
           "Lower only hand-written kernels, so that bufferization can follow">];
}

#endif // ATTN_INTEGRATION_PASSES_TD
