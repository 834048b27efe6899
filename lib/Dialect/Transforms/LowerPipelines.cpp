//===- LowerPipelines.cpp - Pipelines become mbarriers and cursors --------===//
//
// A slot becomes its number among all of the pipeline's slots. A cursor's
// count, modulo two laps of its ring, gives both the next slot and its phase.
//
//===----------------------------------------------------------------------===//

#include "attn/Dialect/IR/Slots.h"
#include "attn/Passes.h"
#include "attn/Staged/Expr.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::attn {
#define GEN_PASS_DEF_LOWERPIPELINESPASS
#include "attn/Passes.h.inc"
} // namespace mlir::attn

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::staged;

/// The slot that `op` gives or uses, if any.
static Value getSlot(Operation *op) {
  if (isa<AcquireOp, WaitOp>(op))
    return op->getResult(0);
  auto user = dyn_cast<SlotUserOpInterface>(op);
  return user ? user.getUsedSlot() : Value();
}

static Expr getRing(const SlotOrigin &origin) {
  return origin.ring == kOwnRing ? Expr(InstanceOp::create(builder()))
                                 : Expr(origin.ring);
}

/// An MMA's signal must not land after its CTA has gone, so producers end by
/// acquiring every slot that an MMA releases.
static void drainMmaReleases(KernelOp kernel) {
  DenseSet<Operation *> releasedByMma;
  kernel.walk([&](ReleaseOp release) {
    if (release.getBy() == Signaller::MMA)
      releasedByMma.insert(traceSlot(release.getSlot())->pipeline);
  });
  SmallVector<std::pair<RoleOp, SlotOrigin>> producers;
  kernel.walk([&](AcquireOp acquire) {
    std::pair producer(acquire->getParentOfType<OnOp>().getRoleOp(),
                       *traceSlot(acquire.getSlot()));
    if (releasedByMma.contains(producer.second.pipeline) &&
        !llvm::is_contained(producers, producer))
      producers.push_back(producer);
  });
  for (auto &[role, origin] : producers) {
    Staging staging(OpBuilder::atBlockEnd(kernel.getBody()),
                    origin.pipeline.getLoc());
    builder().createBlock(&OnOp::create(builder(), role).getBodyRegion());
    Value ring =
        origin.pipeline.getRings() > 1 ? getRing(origin).value() : nullptr;
    loop(0, origin.pipeline.getSlotsPerRing(),
         [&](Expr) { AcquireOp::create(builder(), origin.pipeline, ring); });
  }
}

namespace {
class PipelineLowering {
public:
  explicit PipelineLowering(KernelOp kernel) : kernel(kernel) {}

  LogicalResult run() {
    drainMmaReleases(kernel);
    auto pipelines = llvm::to_vector(kernel.getOps<PipelineOp>());
    for (PipelineOp pipeline : pipelines)
      if (failed(declareBarriers(pipeline)))
        return failure();

    SmallVector<std::pair<Operation *, SlotOrigin>> users;
    kernel.walk([&](Operation *op) {
      if (Value slot = getSlot(op))
        users.emplace_back(op, *traceSlot(slot));
    });
    turnSlotsIntoIndices();
    for (auto &[op, origin] : users)
      rewrite(op, origin);
    for (PipelineOp pipeline : pipelines)
      pipeline.erase();
    kernel.walk([](IndexedOpInterface op) { (void)foldIndices(op); });
    return success();
  }

private:
  struct Barriers {
    Value full;
    Value empty;
  };

  LogicalResult declareBarriers(PipelineOp pipeline) {
    OpBuilder builder(pipeline);
    for (bool full : {true, false}) {
      if (!full && pipeline.getOneWay())
        break;
      FailureOr<int64_t> arrivals = countArrivals(pipeline, full);
      if (failed(arrivals))
        return failure();
      IntegerAttr offset = pipeline.getOffsetAttr();
      if (offset && !full)
        offset = builder.getI32IntegerAttr(
            int32_t(offset.getInt() + pipeline.getSlots() * kBarrierBytes));
      Scope scope = pipeline.getScope();
      (full ? barriers[pipeline].full : barriers[pipeline].empty) =
          BarrierOp::create(
              builder, pipeline.getLoc(), builder.getType<BarrierType>(),
              (pipeline.getName() + (full ? "_full" : "_empty")).str(),
              pipeline.getSlots(), std::max<int64_t>(*arrivals, 1),
              full && scope == Scope::Cluster ? Scope::CTA : scope, offset);
    }
    return success();
  }

  void turnSlotsIntoIndices() {
    auto retype = [](ValueRange values) {
      for (Value value : values)
        if (isa<SlotType>(value.getType()))
          value.setType(IndexType::get(value.getContext()));
    };
    kernel.walk([&](Block *block) {
      retype(block->getArguments());
      for (Operation &op : *block)
        retype(op.getResults());
    });
  }

  Value getCursor(SlotOrigin origin) {
    Value &cursor = cursors[{origin.pipeline, origin.ring, origin.produces}];
    if (cursor)
      return cursor;
    Staging staging(OpBuilder(origin.pipeline), origin.pipeline.getLoc());
    StringRef side = origin.produces ? "_acquire" : "_wait";
    cursor =
        CursorOp::create(builder(), (origin.pipeline.getName() + side).str());
    return cursor;
  }

  /// Waits for the next slot, and gives its number.
  Value take(SlotOrigin origin) {
    int64_t slots = origin.pipeline.getSlotsPerRing();
    Value cursor = getCursor(origin);
    Expr position = memref::LoadOp::create(builder(), cursor);
    Expr lap, slot, next = position + 1;
    if (llvm::isPowerOf2_64(slots)) {
      lap = position / slots & 1;
      slot = position & (slots - 1);
    } else {
      Expr second = position >= slots;
      lap = select(second, 1, 0);
      slot = select(second, position - slots, position);
      next = select(next == 2 * slots, 0, next);
    }
    memref::StoreOp::create(builder(), next.value(), cursor);

    Value number = (getRing(origin) * slots + slot).value();
    auto [full, empty] = barriers[origin.pipeline];
    // A producer's first lap finds every slot empty.
    if (Value barrier = origin.produces ? empty : full)
      BarrierWaitOp::create(builder(), barrier, number,
                            (origin.produces ? lap ^ 1 : lap).value());
    return number;
  }

  void rewrite(Operation *op, SlotOrigin origin) {
    Staging staging(OpBuilder(op), op->getLoc());
    auto [full, empty] = barriers[origin.pipeline];
    TypeSwitch<Operation *>(op)
        .Case<AcquireOp, WaitOp>([&](auto) {
          op->getResult(0).replaceAllUsesWith(take(origin));
          op->erase();
        })
        .Case<CommitOp, ReleaseOp>([&](auto signal) {
          BarrierArriveOp::create(builder(), origin.produces ? full : empty,
                                  op->getOperand(0), /*rank=*/nullptr,
                                  signal.getBy());
          op->erase();
        })
        .Case([&](StageOp stage) {
          stage.getDynamicIndexMutable().assign(
              (stage.getDynamicIndex() / Expr(origin.pipeline.getSubstages()))
                  .value());
        })
        .Case<TmaLoadOp, TmaGatherOp, GatherOp>([&](auto load) {
          load.getDynamicSignalIndexMutable().assign(load.getSignal());
          load.getSignalMutable().set(full);
        });
  }

  KernelOp kernel;
  DenseMap<Operation *, Barriers> barriers;
  DenseMap<std::tuple<Operation *, int64_t, unsigned>, Value> cursors;
};

struct LowerPipelines : attn::impl::LowerPipelinesPassBase<LowerPipelines> {
  void runOnOperation() override {
    if (TileLoopOp loop = findDynamicLoop(getOperation())) {
      loop.emitOpError("is not lowered; run attn-lower-dynamic-loops first");
      return signalPassFailure();
    }
    lowerTileLoops(getOperation());
    if (failed(PipelineLowering(getOperation()).run()))
      signalPassFailure();
  }
};
} // namespace
