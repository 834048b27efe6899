//===- Convergence.cpp - Shows that the threads of each op act as one -----===//

#include "Convergence.h"
#include "Divergence.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::protocol;

/// An op of the dialect with effects and no region needs its warp unless it is
/// listed. A pure op that needs it must be listed.
static bool needsWholeWarp(Operation *op) {
  auto sharesRows = [](RankedTensorType tile) {
    return tile.getRank() == 2 && getTileLayout(tile).lanesPerRow > 1;
  };
  // These move between lanes by `ldmatrix`, `stmatrix` or shuffles.
  auto isExchanged = [&](RankedTensorType tile) {
    return sharesRows(tile) && tile.getElementTypeBitWidth() == 16;
  };
  return TypeSwitch<Operation *, bool>(op)
      .Case([](scf::ParallelOp) { return true; })
      .Case([&](TileReduceOp reduce) {
        return sharesRows(reduce.getSource().getType()) &&
               reduce.getType().getRank() == 1;
      })
      .Case([&](TileLoadOp load) { return isExchanged(load.getType()); })
      .Case<TileStoreOp, TileScatterOp, TileScatterAddOp>(
          [&](auto store) { return isExchanged(store.getValue().getType()); })
      .Case([](SmemConvertOp convert) { return convert.getTransposed(); })
      .Case([](InlinePtxOp ptx) {
        return ptx.getText().contains(".sync") ||
               ptx.getText().contains(".aligned");
      })
      .Case<OnOp, TileMapOp, PrintOp, FetchOp, DepositOp, SmemLoadOp,
            SmemStoreOp, GatherPrefetchOp, ProxyFenceOp, AwaitPreviousOp,
            StartNextOp>([](auto) { return false; })
      .Default([](Operation *other) {
        return isa<AttnDialect>(other->getDialect()) &&
               !other->getNumRegions() && !isMemoryEffectFree(other);
      });
}

/// The operands on which all threads that run `op` together must agree.
static SetVector<Value> getUniformOperands(Operation *op) {
  SetVector<Value> operands;
  if (auto loop = dyn_cast<scf::ParallelOp>(op)) {
    operands.insert_range(op->getOperands());
    getUsedValuesDefinedAbove(loop.getRegion(), operands);
  }
  // Only the elected thread starts SM100's MMAs and copies into TMEM.
  for (Value operand : op->getOperands())
    if (isa<WgmmaOp>(op) ? isa<SmemType>(operand.getType())
                         : isa<TmemType>(operand.getType()) &&
                               !op->hasTrait<OpTrait::RunsOnTensorCores>())
      operands.insert(operand);
  return operands;
}

std::optional<ProtocolFinding>
protocol::findSplitWarp(KernelOp kernel, WarpUniformity &uniformity) {
  const DenseSet<Value> &byLane = uniformity.getLaneDependent();

  auto check = [&](Operation *op) -> std::optional<ProtocolFinding> {
    bool isWide = isa<WgmmaOp>(op);
    const DenseSet<Value> &divergent =
        isWide ? uniformity.getDivergent() : byLane;
    std::string group = isWide ? "warpgroup" : "warp";
    for (Operation *outer = op; outer != kernel; outer = outer->getParentOp())
      if (isSteeredBy(outer, byLane))
        return ProtocolFinding{
            op,
            "this op needs its whole " + group +
                ", but only some of the threads may reach it",
            {{outer, "the lanes of a warp may go separate ways here"}}};
    if (llvm::none_of(getUniformOperands(op),
                      [&](Value value) { return divergent.contains(value); }))
      return std::nullopt;
    return ProtocolFinding{op, "this op needs the same operands in its whole " +
                                   group + ", but they may differ"};
  };
  std::optional<ProtocolFinding> finding;
  kernel.getBody()->walk([&](Operation *op) {
    if (needsWholeWarp(op))
      finding = check(op);
    return finding ? WalkResult::interrupt() : WalkResult::advance();
  });
  return finding;
}
