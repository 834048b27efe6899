//===- GatheredRow.h - A row that a thread names for a gather -------------===//

#ifndef ATTN_SCHEDULES_COMMON_GATHEREDROW_H
#define ATTN_SCHEDULES_COMMON_GATHEREDROW_H

#include "Common/BlockSequence.h"
#include "Common/Scales.h"

namespace mlir::attn::schedules {

/// Some columns of one row of Q, K or V, which may be scaled or lie in two
/// parts. Making it loads the scales, so that can be done ahead of the copy.
class GatheredRow {
public:
  /// `row` names the first part and the first column. If its condition holds,
  /// its indices are in bounds. The copy is to have elements of `element`.
  /// `scales`, if given, are f32 and take the place of the row's own.
  GatheredRow(const NamedRow &row, const Parts &parts, int64_t columns,
              Type element, ArrayRef<Expr> scales = {});

  /// Whether `copyTo` stores from registers, and so needs a proxy fence.
  bool widens() const;
  /// `slot` waits for those parts that are not widened.
  void copyTo(Smem tile, const Slot &slot = {}) const;

  /// Starts fetching the whole row into L2.
  static void prefetch(const NamedRow &row, const Parts &parts);

private:
  /// The columns that come from one array.
  struct Piece {
    NamedRow source;
    /// Where it lies in the tile.
    int64_t first, columns;
    /// Empty if it is copied as it is.
    SmallVector<Expr> factors;
  };
  SmallVector<Piece, 2> pieces;
};

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_COMMON_GATHEREDROW_H
