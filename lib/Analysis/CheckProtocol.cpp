//===- CheckProtocol.cpp - The verdict on a kernel, and its pass ----------===//

#include "Convergence.h"
#include "Overwrites.h"
#include "Prover.h"
#include "Refuter.h"
#include "Termination.h"
#include "attn/Dialect/IR/Alignment.h"
#include "attn/Dialect/IR/KernelResources.h"
#include "attn/Dialect/IR/Slots.h"
#include "attn/Passes.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::attn {
#define GEN_PASS_DEF_CHECKPROTOCOLPASS
#include "attn/Passes.h.inc"
} // namespace mlir::attn

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::protocol;

StringRef attn::stringifyVerdict(Verdict verdict) {
  switch (verdict) {
  case Verdict::Proved:
    return "proved";
  case Verdict::Refuted:
    return "refuted";
  case Verdict::Undecided:
    return "undecided";
  }
  llvm_unreachable("unknown verdict");
}

/// The verdict on barriers and accesses, if loops end and warps stay whole.
static ProtocolReport checkSynchronisation(KernelOp kernel) {
  ProtocolFinding obstacle;
  auto forProof = Program::extract(kernel, Program::Proof, obstacle);
  if (!forProof) {
    obstacle.notes.push_back({kernel, "none of the kernel was checked"});
    return {Verdict::Undecided, obstacle};
  }
  Proof proof = prove(*forProof);
  if (!proof.obstacle)
    return {Verdict::Proved, {}, proof.states};

  // The proof works on sets of inputs, so only a run shows a fault to be real.
  auto forRuns = Program::extract(kernel, Program::Run, obstacle);
  Refutation refutation = forRuns ? refute(*forRuns) : Refutation();
  if (refutation.fault)
    return {Verdict::Refuted, *refutation.fault, proof.states};
  if (Proof slow = proveWithSolver(*forProof); !slow.obstacle)
    return {Verdict::Proved, {}, slow.states};
  proof.obstacle->notes.push_back(
      {kernel, llvm::formatv("{0} sampled runs, of up to {1} loop steps, ended "
                             "without a fault",
                             refutation.cleanRuns, refutation.longestRun)});
  return {Verdict::Undecided, *proof.obstacle, proof.states};
}

ProtocolReport attn::checkProtocol(KernelOp kernel) {
  ProtocolReport report = checkSynchronisation(kernel);
  if (report.verdict != Verdict::Proved)
    return report;
  WarpUniformity uniformity(kernel);
  std::optional<ProtocolFinding> doubt = findSplitWarp(kernel, uniformity);
  if (!doubt)
    doubt = findOverwrite(kernel, uniformity);
  if (!doubt)
    doubt = findEndlessLoop(kernel);
  if (doubt)
    return {Verdict::Undecided, *doubt, report.states};
  return report;
}

/// Reports what the lowering would refuse, as such a kernel has no protocol.
static LogicalResult verifyLowerable(KernelOp kernel) {
  for (PipelineOp pipeline : kernel.getOps<PipelineOp>())
    for (bool full : {true, false})
      if (failed(countArrivals(pipeline, full)))
        return failure();
  return success(succeeded(StoragePlan::compute(kernel)) &&
                 succeeded(verifyAlignment(kernel)));
}

namespace {
struct CheckProtocol : attn::impl::CheckProtocolPassBase<CheckProtocol> {
  using Base::Base;

  void runOnOperation() override {
    markAllAnalysesPreserved();
    KernelOp kernel = getOperation();
    if (failed(verifyLowerable(kernel)))
      return signalPassFailure();
    auto [verdict, finding, states] = checkProtocol(kernel);
    if (verdict == Verdict::Proved) {
      if (remark)
        emitRemark(kernel.getLoc(), "protocol proved in ")
            << states << " states";
      return;
    }
    Location location = finding.op->getLoc();
    bool isError = verdict == Verdict::Refuted || !allowUndecided;
    InFlightDiagnostic diagnostic =
        isError ? emitError(location) : emitWarning(location);
    diagnostic << "protocol " << stringifyVerdict(verdict) << ": "
               << finding.message;
    for (const ProtocolFinding &note : finding.notes)
      diagnostic.attachNote(note.op->getLoc()) << note.message;
    if (isError && verdict == Verdict::Undecided)
      diagnostic.attachNote(kernel.getLoc())
          << "it may hang or race; to compile it anyway, use --allow-undecided "
             "(allow_undecided=True in Python)";
    if (isError)
      signalPassFailure();
  }
};
} // namespace
