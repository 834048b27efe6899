//===- RowLookahead.h - Finding a thread's rows of K ahead of their use ---===//
//
// A row's address may depend on a key list and then on a page table, and its
// copy on its scales. Each of those reads starts a step before the next one
// needs it, so that a loader never waits for any of them.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_SCHEDULES_COMMON_ROWLOOKAHEAD_H
#define ATTN_SCHEDULES_COMMON_ROWLOOKAHEAD_H

#include "Common/BlockSequence.h"

#include <deque>

namespace mlir::attn::schedules {

/// Follows one column of a block through all the blocks of a tile.
class RowLookahead {
public:
  /// There must be a block. Rows are known `distance` steps before their use,
  /// which is at least 1.
  RowLookahead(const Tile &tile, const BlockSequence &blocks, Expr column,
               ArrayRef<Array> scaleArrays, int64_t distance);

  struct Row {
    /// In K. It reads as zero unless the tile may see it, since a weight of
    /// zero would not hide a NaN.
    NamedRow name;
    /// Negative for a row that is skipped.
    Expr key;
    /// All that the row has in `scaleArrays`, as f32.
    SmallVector<Expr> scales;
  };
  /// To be called for each step in turn, before any other use in that step.
  Row advance(const Expr &step);

  /// The row of a later step than the one that `advance` gave last.
  NamedRow peek(int64_t ahead) const { return name(locations[ahead - 1]); }

private:
  struct Location {
    Var key, page;
  };
  Expr positionAt(const Expr &step) const;
  Expr readList(const Expr &step) const;
  Location locate(const Expr &step, const Expr &entry) const;
  NamedRow name(const Location &row) const;
  SmallVector<Expr> loadNextScales() const;

  const Tile &tile;
  const BlockSequence &blocks;
  Expr column;
  SmallVector<Array, 2> scaleArrays;
  /// From the next step on.
  std::deque<Location> locations;
  /// The list's entry for the step after those.
  Var listed;
  /// Of the next step.
  std::deque<Var> scales;
};

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_COMMON_ROWLOOKAHEAD_H
