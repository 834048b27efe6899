//===- Output.h - Where a tile's results go -------------------------------===//

#ifndef ATTN_SCHEDULES_FORWARD_OUTPUT_H
#define ATTN_SCHEDULES_FORWARD_OUTPUT_H

#include "Common/Scheduler.h"
#include "Forward/OnlineSoftmax.h"

namespace mlir::attn::schedules {

/// The results of split tiles, in the workspace.
struct Partials {
  /// On the host.
  static Partials allocate(const Problem &problem, const Tiling &tiling,
                           const Expr &count);

  /// The first index of the arrays below.
  Expr at(const Expr &partial, const Expr &row) const {
    return row + partial * rows;
  }

  int64_t rows = 0;
  /// [count * rows, value columns], not yet normalised.
  Array outputs;
  /// [count * rows]: the members of a `RowSum`.
  Array references, totals;
};

/// The sum of a row's segments so far and of the next. Every kernel that merges
/// segments does so by these formulas, which leave a side's bits as they are if
/// the other has seen no key.
struct Merge {
  /// `scale` is the `remainingScale` of the scores.
  Merge(const RowSum &earlier, const RowSum &next, const Expr &scale);

  RowSum sum;
  /// The merged output is fma(earlier, kept, next * added).
  Expr kept, added;
};

/// Writes from registers to the op's results or, for a split tile, to its
/// partial result.
class Output {
public:
  Output(const WorkItem &work, const Partials &partials)
      : problem(work.tile.problem), split(work.split), partials(partials) {}

  Expr isFinal() const { return split ? split->isFinal : true; }

  /// What is left to do for rows that have seen this work item's keys.
  struct Ending {
    RowSum sum;
    /// What the output is to be multiplied by.
    Expr normaliser;
    Expr lse;
    /// For `write`.
    SmallVector<Expr> mergeMultipliers;
  };
  Ending end(const Rows &rows, const OnlineSoftmax &softmax) const {
    return end(rows, softmax, softmax.sum());
  }
  Ending end(const Rows &rows, const OnlineSoftmax &softmax,
             const RowSum &sum) const;
  /// How many `mergeMultipliers` an ending has.
  int64_t countMergeMultipliers() const { return isSegment() ? 2 : 0; }

  /// `values` have been multiplied by the ending's normaliser.
  void write(const Rows &rows, const Expr &values, const Expr &column,
             ArrayRef<Expr> mergeMultipliers) const;
  void writeLse(const Rows &rows, const Ending &ending,
                const Expr &condition = true) const;

private:
  bool isSegment() const { return split && split->resumes.exists(); }
  void store(const Rows &rows, const Expr &values, const Expr &column,
             const Expr &finalMultiplier = {}) const;

  const Problem &problem;
  const std::optional<Split> &split;
  const Partials &partials;
};

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_FORWARD_OUTPUT_H
