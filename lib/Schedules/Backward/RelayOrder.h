//===- RelayOrder.h - The order of the relay's tiles ----------------------===//
//
// A *unit* is a head of an entry of the batch, or of all packed entries. A
// section of the order takes a few units, which stay in L2. They alternate, so
// that each tile starts a little after the one that it waits for.
//
// A unit runs from its last keys to its first, and each tile from its first
// queries to its last. Under a causal mask, the tile before then reaches each
// block sooner.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_SCHEDULES_BACKWARD_RELAYORDER_H
#define ATTN_SCHEDULES_BACKWARD_RELAYORDER_H

#include "Backward/RelayLists.h"
#include "Backward/RelaySweep.h"
#include "Backward/Sections.h"
#include "attn/Staged/Progress.h"

namespace mlir::attn::schedules {

/// Also holds the arrays through which the tiles meet.
class RelayOrder {
public:
  /// On the host.
  RelayOrder(const Problem &problem, const RelaySchedule &schedule,
             const Overrides &overrides, const Gradients &gradients);

  /// In the kernel.
  void visit(const Expr &ticket, const Gradients &gradients,
             const Statistics &statistics,
             function_ref<void(const RelaySweep &)> run) const;
  /// Where a sequence's blocks start among the sums of a head.
  Expr firstSums(const Sequence &sequence) const;

  const Problem &problem;
  KeyTiling keys;
  std::optional<RelayLists> lists;
  /// How many query heads a tile takes. Unless that is the whole group, each
  /// leaves its own sums for dK and dV.
  Expr rounds, leavesHeadSums = false;
  /// Whether a tile takes a block for all its heads before the next block.
  bool interleavesHeads;
  Array keyHeadSums, valueHeadSums;
  Expr tiles;
  /// [blocks, rows of `kSumColumns`, those columns], and the blocks of a head.
  Array sums;
  Expr headBlocks;
  Progress progress;

private:
  Expr countBlocks() const;

  Expr keyTiles, heads;
  Sections sections;
};

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_BACKWARD_RELAYORDER_H
