//===- Relay.h - The warps that add contributions to dQ -------------------===//

#ifndef ATTN_SCHEDULES_BACKWARD_RELAY_H
#define ATTN_SCHEDULES_BACKWARD_RELAY_H

#include "Backward/RelaySweep.h"

namespace mlir::attn::schedules {

/// The ring that contributions to dQ pass through, and two warps: one waits for
/// the tile before, and the other adds.
class Relay {
public:
  Relay(int64_t block, int64_t columns, int64_t stages, int64_t registers);

  void run(const RelaySweep &sweep) const;
  /// In the role that computes the step's contribution, of which `terms` starts
  /// at this row and column.
  void hand(const RelaySweep &sweep, const Step &step, const Expr &terms,
            const Expr &row, const Expr &column) const;

private:
  Smem asRows(const Slot &slot) const;

  Smem contributions;
  /// A stage is offered once it is free, with the earlier sums in it if this
  /// tile finishes them. It is due once it is filled and the tile before has
  /// added.
  Pipeline offered, due;
  Role waiter, adder;
};

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_BACKWARD_RELAY_H
