//===- CountedLoop.h - One view of the loops that have a counter ----------===//

#ifndef ATTN_ANALYSIS_COUNTEDLOOP_H
#define ATTN_ANALYSIS_COUNTEDLOOP_H

#include "attn/Dialect/IR/Attn.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::attn::protocol {

/// An `scf.for` or an `attn.tile_loop`. It is null for any other op.
class CountedLoop : public LoopLikeOpInterface {
public:
  CountedLoop() = default;
  explicit CountedLoop(Operation *op)
      : LoopLikeOpInterface(
            isa_and_present<scf::ForOp, TileLoopOp>(op) ? op : nullptr) {}

  Value getLowerBound() { return cast<Value>(*getSingleLowerBound()); }
  Value getUpperBound() { return cast<Value>(*getSingleUpperBound()); }
  Value getStep() { return cast<Value>(*getSingleStep()); }
  Value getInductionVar() { return *getSingleInductionVar(); }
  Block *getBody() { return &getOperation()->getRegion(0).front(); }
  /// Whether a cluster runs only some of the iterations, in any order.
  bool isDynamic() {
    auto loop = dyn_cast_if_present<TileLoopOp>(getOperation());
    return loop && loop.isDynamic();
  }
  bool isUnsigned() {
    auto loop = dyn_cast<scf::ForOp>(getOperation());
    return loop && loop.getUnsignedCmp();
  }
};

} // namespace mlir::attn::protocol

#endif // ATTN_ANALYSIS_COUNTEDLOOP_H
