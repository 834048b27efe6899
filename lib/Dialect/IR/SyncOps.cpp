//===- SyncOps.cpp - Verifiers of pipelines and barriers ------------------===//

#include "Verifiers.h"
#include "attn/Dialect/IR/Slots.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::attn;

static LogicalResult verifyScope(Operation *op, Scope scope) {
  if (scope == Scope::Pair && !getKernel(op).getPair())
    return op->emitOpError("has pair scope, but the kernel is not a pair");
  return success();
}

static LogicalResult verifySignaller(Operation *op, Signaller by) {
  if (by == Signaller::Threads)
    return success();
  return verifyHasTensorMemory(op, "a signal by MMA");
}

//===----------------------------------------------------------------------===//
// Pipelines
//===----------------------------------------------------------------------===//

LogicalResult PipelineOp::verify() {
  constexpr unsigned kMost = 1024;
  if (std::max({getStages(), getSubstages(), getRings()}) > kMost)
    return emitOpError("can have at most ")
           << kMost << " stages, substages and rings";
  return verifyScope(*this, getScope());
}

static LogicalResult verifyTakeSlot(Operation *op, Value handle, Value ring) {
  auto pipeline = getDeclaration<PipelineOp>(op, handle);
  if (!pipeline ||
      failed(verifyIndex(op, ring, pipeline.getRings(), "rings", pipeline)))
    return failure();
  if (!ring || getConstantIntValue(ring))
    return success();
  if (!ring.getDefiningOp<InstanceOp>())
    return op->emitOpError(
        "must choose its ring by a constant or by attn.instance");
  unsigned instances = getRunningRole(op).getInstances();
  if (instances > pipeline.getRings())
    return noteDeclaration(op->emitOpError("needs a ring for each of ")
                               << instances << " instances, but there are "
                               << pipeline.getRings(),
                           pipeline);
  return success();
}

LogicalResult AcquireOp::verify() {
  return verifyTakeSlot(*this, getPipeline(), getRing());
}

LogicalResult WaitOp::verify() {
  return verifyTakeSlot(*this, getPipeline(), getRing());
}

LogicalResult CommitOp::verify() { return verifySignaller(*this, getBy()); }

LogicalResult ReleaseOp::verify() { return verifySignaller(*this, getBy()); }

static LogicalResult verifySlotUse(Operation *op, Value slot) {
  std::optional<SlotOrigin> origin = traceSlot(slot);
  if (!origin)
    return op->emitOpError(
        "needs a slot that comes from the same side of the same ring on every "
        "path, through scf.for, scf.if and arith.select only");
  PipelineOp pipeline = origin->pipeline;
  auto refuse = [&](const Twine &reason) {
    return noteDeclaration(op->emitOpError(reason), pipeline);
  };

  if (auto stage = dyn_cast<StageOp>(op)) {
    int64_t stages = TypeSwitch<Type, int64_t>(stage.getSource().getType())
                         .Case<SmemType, TmemType>(
                             [](auto type) { return type.getStages(); });
    int64_t expected = pipeline.getStages() * pipeline.getRings();
    if (stages != expected)
      return refuse("has storage of " + Twine(stages) +
                    " stages, but the slot's pipeline has " + Twine(expected));
    return success();
  }
  if (isa<ReleaseOp>(op)) {
    if (origin->produces)
      return refuse("needs a slot from attn.wait; an acquired one is handed "
                    "on by attn.commit");
    if (pipeline.getOneWay())
      return refuse("cannot release a slot of a one_way pipeline");
    return success();
  }
  if (!origin->produces)
    return refuse("needs a slot from attn.acquire, not from attn.wait");
  auto load = dyn_cast<TmaLoadOp>(op);
  if (load && load.getMulticast() && getKernel(op).getCluster() > 1 &&
      pipeline.getScope() != Scope::Cluster && !pipeline.getOneWay())
    return refuse("multicasts, so its pipeline needs cluster scope to hear "
                  "every CTA's release");
  return success();
}

LogicalResult attn::verifySlots(KernelOp kernel) {
  WalkResult result = kernel.walk([](Operation *op) {
    if (isa<StageOp, CommitOp, ReleaseOp, TmaLoadOp>(op))
      for (Value operand : op->getOperands())
        if (isa<SlotType>(operand.getType()))
          return WalkResult(verifySlotUse(op, operand));
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

//===----------------------------------------------------------------------===//
// Barriers
//===----------------------------------------------------------------------===//

LogicalResult BarrierOp::verify() {
  constexpr unsigned kMostArrivals = (1 << 20) - 1;
  if (getArrivals() > kMostArrivals)
    return emitOpError("counts ")
           << getArrivals() << " arrivals, but the most is " << kMostArrivals;
  return verifyScope(*this, getScope());
}

LogicalResult BarrierArriveOp::verify() {
  if (failed(verifyBarrierUse(*this, getBarrier(), getIndex())) ||
      failed(verifySignaller(*this, getBy())))
    return failure();
  if (!getRank())
    return success();
  if (getBy() == Signaller::MMA)
    return emitOpError("cannot send an arrival by MMA to a rank; give the "
                       "barrier pair scope");
  int64_t cluster = getKernel(*this).getCluster();
  int64_t rank = getConstantIntValue(getRank()).value_or(0);
  if (rank < 0 || rank >= cluster)
    return emitOpError("arrives in CTA ")
           << rank << " of a cluster of " << cluster;
  return success();
}

LogicalResult BarrierExpectOp::verify() {
  return verifyBarrierUse(*this, getBarrier(), getIndex());
}

LogicalResult BarrierWaitOp::verify() {
  int64_t parity = getConstantIntValue(getParity()).value_or(0);
  if (parity != 0 && parity != 1)
    return emitOpError("needs a parity of 0 or 1, not ") << parity;
  return verifyBarrierUse(*this, getBarrier(), getIndex());
}

// Its limits depend on the whole kernel, whose verifier checks them.
LogicalResult NamedBarrierOp::verify() { return success(); }

static LogicalResult verifyNamedBarrierUse(Operation *op, Value handle,
                                           Value index) {
  auto barrier = getDeclaration<NamedBarrierOp>(op, handle);
  if (!barrier)
    return failure();
  return verifyIndex(op, index, barrier.getCount(), "barriers", barrier);
}

LogicalResult NamedBarrierArriveOp::verify() {
  return verifyNamedBarrierUse(*this, getBarrier(), getIndex());
}

LogicalResult NamedBarrierSyncOp::verify() {
  return verifyNamedBarrierUse(*this, getBarrier(), getIndex());
}
