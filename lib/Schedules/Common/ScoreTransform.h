//===- ScoreTransform.h - From products of Q and K to scores --------------===//

#ifndef ATTN_SCHEDULES_COMMON_SCORETRANSFORM_H
#define ATTN_SCHEDULES_COMMON_SCORETRANSFORM_H

#include "Common/BlockSequence.h"
#include "Common/UserCode.h"

namespace mlir::attn::schedules {

/// Applies the scale, the soft cap, the score region and the masks. What it can
/// of the scale is left to the caller, whose FMA before the exponential takes
/// it for free.
class ScoreTransform {
public:
  explicit ScoreTransform(const Tile &tile);

  /// Where each element of a register tile lies. Any of the three may vary
  /// along its rows or along its columns.
  struct Coordinates {
    Expr head, query, key;
    /// The columns of each row that lie in the band. A bound may be empty.
    Range band;
  };
  /// With a soft cap, `slope` receives the cap's derivative at each scaled
  /// product. `preloaded` holds tiles like `products`.
  Expr apply(const Expr &products, const Coordinates &at, bool masked,
             Expr *slope = nullptr, ArrayRef<Preloaded> preloaded = {}) const;

  /// For products whose rows are queries, and whose columns are a block's keys
  /// from `firstColumn` on.
  Expr apply(const Expr &products, const Rows &rows, const KeyBlock &block,
             const Expr &firstColumn = 0,
             ArrayRef<Preloaded> preloaded = {}) const;
  /// Likewise for listed keys, where those that are to be skipped are negative.
  /// There are none unless it `hasGaps`.
  Expr applyToListed(const Expr &products, const Rows &rows, const Expr &keys,
                     const Expr &hasGaps = true) const;

  /// Turns the results of `apply` into powers of 2. It is positive.
  const Expr &remainingScale() const { return remaining; }

  /// False for a soft cap that is off or, without a cap or a score region, for
  /// a scale that is not positive. Only the masked form of `apply` handles
  /// those, or a list of keys.
  Expr mayUnmask() const { return tile.problem.indices ? false : isOrdinary; }

private:
  /// Prepares for a scale and a cap of any value, and gives the positive factor
  /// that is left to the caller.
  Expr splitAnyScale();

  const Tile &tile;
  Expr scale, cap, isOrdinary, remaining;
  /// What products are multiplied by at once, in that case.
  Expr earlyScale;
};

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_COMMON_SCORETRANSFORM_H
