//===- BlockLists.h - The blocks of keys that a mask leaves ---------------===//

#ifndef ATTN_SCHEDULES_COMMON_BLOCKLISTS_H
#define ATTN_SCHEDULES_COMMON_BLOCKLISTS_H

#include "Common/Scheduler.h"

namespace mlir::attn::schedules {

/// For each tile, the blocks in which the mask hides only some scores, and then
/// those in which it hides none. Tiles that the mask cannot tell apart may
/// share a list. Under batch invariance, the two kinds are mixed in the order
/// of keys.
class BlockLists {
public:
  /// On the host: launches the kernels that make them, if they are of use.
  /// Where there may be `manyTiles`, rough lists first rule out far keys.
  static std::optional<BlockLists> launchFor(const Problem &problem,
                                             const Tiling &tiling,
                                             const Selection &selection,
                                             bool manyTiles);

  // These are for the kernels that come after.
  BlockList of(const Tile &tile) const;
  /// No tile of the sequence has more steps. Its keys make up `blocks`.
  Expr mostSteps(const Sequence &sequence, const Expr &blocks) const;

protected:
  enum Header : uint8_t { Steps, ClearBegin, ClearEnd, Shift, HeaderSize };
  enum State : uint8_t { Hidden, Masked, Clear };
  /// Of the CTA that makes a list.
  static constexpr int64_t kWarps = 8;

  /// Superblocks of 2^shift blocks that a CTA looks at, in the order of keys.
  struct Candidates {
    Expr count, shift;
    std::function<Expr(const Expr &number)> firstKey;
  };

  /// In a rough list, a masked superblock may also be hidden or clear.
  BlockLists(const Problem &problem, const Tiling &tiling,
             const Expr &isWanted = true, bool isRough = false);

  static Expr countBits(const Expr &bits);
  static Expr hasBit(const Expr &bits, const Expr &number);
  /// The base-2 logarithm of the blocks in a superblock.
  static Expr chooseShift(const Expr &blocks);

  Expr listOf(const Tile &tile) const;
  Expr read(const Expr &list, Header header) const;
  Expr firstOf(const Sequence &sequence) const;
  Tile tileOf(const Expr &list) const;
  void launchListing(StringRef job, const Selection &selection,
                     const BlockLists *rough) const;
  Candidates findCandidates(const Tile &tile, const KeyRange &range,
                            const BlockLists *rough) const;
  /// Writes the states of the CTA's list, from `firstState` on.
  void classify(const Tile &tile, const KeyRange &range,
                const Candidates &candidates, const Expr &firstState = 0) const;
  void compact(const Candidates &candidates) const;

  const Problem &problem;
  const Tiling &tiling;
  Expr isWanted;
  bool isRough;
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
