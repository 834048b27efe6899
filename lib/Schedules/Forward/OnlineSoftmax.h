//===- OnlineSoftmax.h - The running softmax of some rows -----------------===//

#ifndef ATTN_SCHEDULES_FORWARD_ONLINESOFTMAX_H
#define ATTN_SCHEDULES_FORWARD_ONLINESOFTMAX_H

#include "Common/BlockDropout.h"
#include "Common/ScoreTransform.h"

namespace mlir::attn::schedules {

/// What is known of a row once some of its keys have been seen.
struct RowSum {
  /// The score that the weights are relative to.
  Expr reference;
  Expr total;
};

struct RowResult {
  /// What the output is to be multiplied by.
  Expr normaliser;
  Expr lse;
};

/// For rows that have seen all their keys. It adds the sinks. `scale` is the
/// `remainingScale` of their scores.
RowResult finishRows(const Rows &rows, const Expr &scale, const RowSum &sum);

/// Weights are taken relative to a reference score, which follows each row's
/// maximum only when that has grown some hundredfold. So the output is seldom
/// rescaled.
class OnlineSoftmax {
public:
  /// Combines a value for each row with that of whoever has the row's other
  /// columns.
  using Exchange = std::function<Expr(Reduction, const Expr &)>;

  /// `polynomial` of every 128 exponentials run on the FMA units.
  OnlineSoftmax(const Rows &rows, const ScoreTransform &transform,
                int64_t polynomial, Exchange exchange = nullptr);

  /// What each row of the output so far must be multiplied by.
  struct Correction {
    Expr multiplier;
    /// False if it is 1 in all of the warp's rows.
    Expr needed;
  };
  /// Moves the reference if a block's scores call for it, and readies them for
  /// `weigh`. They start at `firstColumn` of the block.
  Correction observe(const KeyBlock &block, Expr &scores,
                     const Expr &firstColumn = 0);

  /// For `columns` of the scores, from `first`. Each column is weighed once,
  /// and then counted.
  Expr weigh(const Expr &scores, int64_t first, int64_t columns);
  Expr weigh(const Expr &scores) { return weigh(scores, 0, width(scores)); }
  void count(const Expr &weights);

  /// Gives the same as the three above, in the weights' own type, for a block
  /// after the first and without a score region, dropout or the polynomial,
  /// which must not overflow. It seldom searches for a maximum: it weighs at
  /// once, and again only if a weight is too large. It corrects `output`
  /// itself, so no product may be using that.
  Expr speculate(const Expr &scores, Var &output);

  RowSum sum() const;
  /// Forgets all keys so far.
  void restart();
  RowResult finish(const RowSum &sum) const {
    return finishRows(rows, scale, sum);
  }

private:
  Expr rowMaximum(const Expr &scores) const;
  Expr callsForCorrection(const Expr &largest) const;
  Expr exponentiate(const Expr &scores, int64_t first, int64_t columns) const;
  Expr shiftFor(const Expr &score) const;
  Expr follow(const Expr &largest, Var &scores);
  Expr setReference(const Expr &next, const Expr &scores);

  Rows rows;
  const Problem &problem;
  int64_t polynomial;
  Exchange exchange;
  Expr scale;
  /// How far a score may rise above the reference.
  Expr slack;
  /// Minus infinity until the row has seen a key.
  Var reference;
  /// What `weigh` subtracts.
  Var shift;
  /// Whether a row of the warp has its reference subtracted before scaling.
  Var subtractsFirst;
  /// The same, or a row has no reference yet.
  Var hasLargeShift = true;
  /// As many partial sums as a thread has neighbouring columns.
  Var sums;
  std::optional<BlockDropout> dropout;
};

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_FORWARD_ONLINESOFTMAX_H
