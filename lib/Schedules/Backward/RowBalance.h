//===- RowBalance.h - Taking the rounding of O out of delta ---------------===//
//
// Adding a constant to a row's scores changes only its log-sum-exp, so the
// row's dS sums to that one's gradient. Delta comes from the rounded O, and so
// leaves an excess. That hardly matters to dQ and dK. But a captured array's
// gradient takes it times the score's slope, which may be as large as a
// position. So a sweep before the others finds the excess, and corrects delta.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_SCHEDULES_BACKWARD_ROWBALANCE_H
#define ATTN_SCHEDULES_BACKWARD_ROWBALANCE_H

#include "Backward/Sweep.h"

namespace mlir::attn::schedules {

/// For owned queries, in threads that see all scores of their `rows`.
class RowBalance {
public:
  RowBalance(const Sweep &sweep, const Expr &rows);

  void add(const Expr &weights, const Expr &gradScores);
  /// Writes delta into `Gradients::balanced`.
  void finish(const Expr &shift, const Expr &delta) const;

private:
  const Sweep &sweep;
  Rows rows;
  Var weightSums, gradSums;
};

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_BACKWARD_ROWBALANCE_H
