//===- Slots.h - Which pipeline a slot belongs to, and who signals it -----===//

#ifndef ATTN_DIALECT_IR_SLOTS_H
#define ATTN_DIALECT_IR_SLOTS_H

#include "attn/Dialect/IR/Attn.h"

namespace mlir::attn {

/// Stands for the ring that `attn.instance` chooses.
constexpr int64_t kOwnRing = -1;

/// One side of one ring, as a role sees it.
struct SlotOrigin {
  PipelineOp pipeline;
  /// A constant, or `kOwnRing`.
  int64_t ring;
  /// Whether the slot was acquired, rather than waited for.
  bool produces;
  bool operator==(const SlotOrigin &) const = default;
};

/// Follows a slot back through loops and branches. Gives nothing unless all
/// paths lead to the same origin.
std::optional<SlotOrigin> traceSlot(Value slot);

/// How many arrivals fill a slot of `pipeline` (`full`) or empty it. Reports
/// rings that would need different counts.
FailureOr<int64_t> countArrivals(PipelineOp pipeline, bool full);

} // namespace mlir::attn

#endif // ATTN_DIALECT_IR_SLOTS_H
