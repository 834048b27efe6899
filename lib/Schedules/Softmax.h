//===- Softmax.h - The online softmax of some rows ------------------------===//

#ifndef ATTN_SCHEDULES_SOFTMAX_H
#define ATTN_SCHEDULES_SOFTMAX_H

#include "Work.h"

namespace mlir::attn::schedules {

/// Weights are taken relative to a shift that follows each row's maximum only
/// when that has grown some hundredfold, so the output is seldom rescaled.
class Softmax {
public:
  /// Combines a value for each row with that of whoever has the row's other
  /// columns.
  using Exchange = std::function<Expr(Reduction, const Expr &)>;

  /// `polynomial` of every 128 exponentials run on the FMA units.
  Softmax(const Rows &rows, int64_t polynomial, Exchange exchange = nullptr);

  /// Applies the soft cap, the score region and, if `masked`, the masks to
  /// products whose first column is key `key`.
  Expr score(Expr products, const Expr &key, bool masked);

  /// Sets the shift from the first step's scores.
  void start(const Expr &scores);

  struct Correction {
    /// For each row of the output so far.
    Expr factor;
    /// Whether any of the warp's factors is not 1.
    Expr needed;
  };
  /// Moves the shift if a later step's scores call for it.
  Correction follow(const Expr &scores);

  /// For `columns` of the scores, from `first`.
  Expr weigh(const Expr &scores, int64_t first, int64_t columns) const;
  Expr weigh(const Expr &scores) const {
    return weigh(scores, 0, width(scores));
  }
  void count(const Expr &weights);

  struct Totals {
    /// What the output is to be multiplied by.
    Expr normaliser;
    Expr lse;
  };
  Totals finish() const;

private:
  Expr rowMaximum(const Expr &scores) const;
  Expr power(const Expr &difference) const;

  Rows rows;
  const Problem &problem;
  int64_t polynomial;
  Exchange exchange;
  /// What turns a score into the shift's unit. That unit is a power of 2, but
  /// of e with a score region, whose results may be too large to convert.
  Expr gain;
  double unitInBits;
  /// How far below the maximum a new shift lies.
  double headroom;
  Var shift;
  /// As many partial sums as a thread has neighbouring columns.
  Var sums;
};

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_SOFTMAX_H
