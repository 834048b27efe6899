//===- BlockSequence.h - The blocks of keys that a tile meets -------------===//

#ifndef ATTN_SCHEDULES_COMMON_BLOCKSEQUENCE_H
#define ATTN_SCHEDULES_COMMON_BLOCKSEQUENCE_H

#include "Common/Band.h"
#include "Common/Tile.h"

namespace mlir::attn::schedules {

/// The keys of one step of a kernel's main loop.
struct KeyBlock {
  bool isFirst() const { return step.is(0); }

  Expr step;
  Expr firstKey;
  /// False if every row is known to see every key.
  bool masked = true;
};

/// The token of a dense or packed K that a block's `column` stands for. Past
/// the sequence's end, it is the last.
Expr locateKey(const Sequence &sequence, const KeyBlock &block,
               const Expr &column);

/// The keys that some query of a range may see, cut into blocks from `begin`.
struct KeyRange : Range {
  KeyRange(const Problem &problem, const Tiling &tiling,
           const Sequence &sequence, const Expr &firstToken,
           const Expr &lastToken);

  Expr blocks;
  /// If `begin` may lie in a page left of the window, the first key that does
  /// not. Otherwise empty.
  Expr firstLoaded;
};

/// One tile's row of `BlockLists`.
struct BlockList {
  static constexpr int64_t kMostEntries = 1024;

  /// Of the block of `keys` at this position.
  Expr firstKey(const Expr &position, int64_t keys) const;

  /// Each is the first key of the last block in a superblock of 2^shift.
  Array entries;
  Expr row;
  Expr steps;
  /// The steps that need no mask code.
  Range clear;
  Expr shift;
};

/// Steps go from the last keys to the first, so that step 0 meets the ragged
/// end or the diagonal. With a list, they go in its order.
class BlockSequence {
public:
  using Visit = function_ref<void(const KeyBlock &)>;

  /// Without a list, a mask is run on every block.
  explicit BlockSequence(const Tile &tile);
  BlockSequence(const Tile &tile, const BlockList &list);

  /// Leaves only the steps from `begin` below `end`.
  void narrow(const Expr &begin, const Expr &end);

  const Expr &count() const { return steps; }
  /// Keys from here on need not be loaded.
  const Expr &keyEnd() const { return end; }
  /// Unless it is empty, keys below it must be taken for zeros: their pages may
  /// have been given away.
  const Expr &keyBegin() const { return firstLoaded; }

  KeyBlock operator[](const Expr &step) const;
  /// How many blocks start at `key` or later, if they are in the order of keys.
  Expr countFrom(const Expr &key) const;
  KeyBlock last() const { return (*this)[steps - 1]; }

  /// Whether a block needs mask code, for a loop that holds both kinds.
  Expr isMasked(const KeyBlock &block) const {
    return (block.step < unmasked.begin) | (block.step >= unmasked.end);
  }

  void ifAny(Body body) const { when(steps > 0, body); }
  /// One loop, for code that does not mask.
  void forEach(Visit visit) const { forEachFrom(0, visit); }
  void forEachFrom(int64_t first, Visit visit) const;
  /// Visits the blocks after the first, in separate loops with and without
  /// mask code. Unless `mayUnmask`, all count as masked.
  void splitRestByMask(const Expr &mayUnmask, Visit visit) const;

private:
  int64_t keys;
  Expr firstLoaded, end, topKey, steps;
  std::optional<BlockList> list;
  /// The steps of the list that come before these.
  Expr skipped = 0;
  /// The steps in which every row sees every key.
  Range unmasked;
  bool endsUnmasked;
};

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_COMMON_BLOCKSEQUENCE_H
