//===- Expand.cpp - attn-expand: from attn.attention to kernels -----------===//

#include "ArgumentNames.h"
#include "Backward/Launch.h"
#include "Common/Inputs.h"
#include "Common/KeyNotes.h"
#include "Forward/Launch.h"
#include "Forward/Schedule.h"
#include "LaunchChecks.h"
#include "attn/Passes.h"
#include "attn/Schedules.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::attn {
#define GEN_PASS_DEF_EXPANDPASS
#include "attn/Passes.h.inc"
} // namespace mlir::attn

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::schedules;

static void expand(AttentionOpInterface op, Target target,
                   const ScheduleOptions &options) {
  Staging staging(OpBuilder(op), op.getLoc());
  std::string name = op->getParentOfType<FunctionOpInterface>().getName().str();
  Operation *before = op->getPrevNode();
  emitLaunchChecks(op);
  Problem problem(op, target);
  if (suitsNarrow(problem))
    leaveScalesToNotes(problem);
  repackInputs(problem, name);
  if (!suitsLatent(problem))
    avoidRoundingKeys(problem, name);
  if (auto backward = dyn_cast<AttentionBackwardOp>(*op))
    launchBackward(name, backward, problem, options);
  else
    when((problem.batch > 0) & (problem.query.size(-3) > 0),
         [&] { launchForward(name, problem, options); });
  for (Operation *added = op->getPrevNode(); added != before;
       added = added->getPrevNode())
    added->walk([&](LaunchOp launch) {
      nameKernelArguments(launch, op);
      SymbolTable::lookupNearestSymbolFrom(launch, launch.getKernelAttr())
          ->walk([](IndexedOpInterface op) { (void)foldIndices(op); });
    });
  op->erase();
}

static LogicalResult verifyExpandable(AttentionOpInterface op, Target target) {
  if (llvm::Error error = checkSupported(op, target))
    return op.emitError("unsupported: ") << llvm::toString(std::move(error));
  if (!cast<DestinationStyleOpInterface>(*op).hasPureBufferSemantics())
    return op.emitOpError("works on tensors; bufferize it first");
  auto function = op->getParentOfType<FunctionOpInterface>();
  if (!function || !isa<ModuleOp>(function->getParentOp()))
    return op.emitOpError("must be inside a function of a module");
  return success();
}

static LogicalResult setTarget(KernelOp kernel, Target target) {
  if (kernel.getTarget().value_or(target) != target)
    return kernel.emitError("kernel is written for ")
           << stringifyTarget(*kernel.getTarget()) << ", but the target is "
           << stringifyTarget(target);
  kernel.setTarget(target);
  return success();
}

namespace {
struct Expand : attn::impl::ExpandPassBase<Expand> {
  using ExpandPassBase::ExpandPassBase;

  void runOnOperation() override {
    if (failed(run(getOperation())))
      signalPassFailure();
  }

  LogicalResult run(ModuleOp module) {
    std::optional<Target> chip = symbolizeTarget(target);
    if (!chip)
      return emitError(module.getLoc(), "unknown target '")
             << target << "'; expected sm_90a, sm_100a or sm_103a";
    llvm::Expected<ScheduleOptions> options = ScheduleOptions::parse(schedule);
    if (!options)
      return emitError(module.getLoc(), llvm::toString(options.takeError()));

    for (KernelOp kernel : module.getOps<KernelOp>())
      if (failed(setTarget(kernel, *chip)))
        return failure();
    SmallVector<AttentionOpInterface> ops;
    module.walk([&](AttentionOpInterface op) { ops.push_back(op); });
    for (AttentionOpInterface op : ops) {
      if (failed(verifyExpandable(op, *chip)))
        return failure();
      expand(op, *chip, *options);
    }
    for (const std::string &name : options->findUnread())
      emitWarning(module.getLoc(), "schedule parameter '")
          << name << "' has no effect on these kernels";
    return success();
  }
};
} // namespace
