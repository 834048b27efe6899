//===- BlockLists.h - The blocks of keys that a mask leaves ---------------===//

#ifndef ATTN_SCHEDULES_COMMON_BLOCKLISTS_H
#define ATTN_SCHEDULES_COMMON_BLOCKLISTS_H

#include "Common/Scheduler.h"

namespace mlir::attn::schedules {

/// For each tile, the blocks in which the mask hides only some scores, and then
/// those in which it hides none. Tiles that the mask cannot tell apart share a
/// list. Under batch invariance, the two kinds are mixed in the order of keys.
class BlockLists {
public:
  /// On the host: launches the kernel that makes them, if they are of use.
  static std::optional<BlockLists> launchFor(const Problem &problem,
                                             const Tiling &tiling,
                                             const Selection &selection);

  // These are for the kernels that come after.
  BlockList of(const Tile &tile) const;
  /// No tile of the sequence has more steps. Its keys make up `blocks`.
  Expr mostSteps(const Sequence &sequence, const Expr &blocks) const;

private:
  BlockLists(const Problem &problem, const Tiling &tiling);

  Expr firstOf(const Sequence &sequence) const;
  Tile tileOf(const Expr &list) const;
  void classify(const Tile &tile, const KeyRange &range,
                const Expr &superblockKeys, const Expr &superblocks) const;
  void compact(const KeyRange &range, const Expr &shift,
               const Expr &superblocks) const;

  const Problem &problem;
  const Tiling &tiling;
  /// Whether the entries of the batch have lists of their own.
  bool bySequence;
  /// How many lists there are for the same tokens.
  int64_t headLists;
  /// Of all packed sequences together, or else of one.
  Expr tokenTiles;
  Expr count;
  Array headers, states, entries;
};

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_COMMON_BLOCKLISTS_H
