//===- KeySums.h - The gradients of keys that many queries list -----------===//

#ifndef ATTN_SCHEDULES_BACKWARD_KEYSUMS_H
#define ATTN_SCHEDULES_BACKWARD_KEYSUMS_H

#include "Backward/FixedPoint.h"
#include "Backward/Sweep.h"

namespace mlir::attn::schedules {

/// One task's columns of dK and dV, in fixed point. Each place of each list
/// adds a term to one row. The columns of a row share their peak.
///
/// The scratch may hold only a *span* of the rows, which go by KV head, then by
/// sequence and then by key.
class KeySums {
public:
  /// On the host. The tasks of `schedules` use one workspace, one at a time.
  KeySums(const Problem &problem, ArrayRef<SweepSchedule> schedules,
          int64_t scratchBytes);

  /// On the host. The methods below are called on what `visit` receives.
  void forEachSpan(function_ref<void(const KeySums &)> visit) const;

  // On the host, before and after a task's sweeps.
  void clear(const Twine &name) const;
  void finish(const Twine &name, const Task &task,
              const Gradients &gradients) const;

  /// Whether the span has any of the tile's keys, and whether it has this one.
  Expr holdsAny(const Tile &tile) const;
  Expr holds(const Tile &tile, const Expr &key) const;

  /// In a sweep. Each row of `terms` belongs to its entry of `keys`, or to no
  /// key if that is negative. They start at `column` of the gradient.
  void update(FixedPoint::Phase phase, const Task &task, Matrix matrix,
              const Tile &tile, const Expr &keys, const Expr &terms,
              const Expr &column) const;

private:
  FixedPoint format() const;
  /// The keys of all sequences.
  Expr countKeys() const;
  /// The row of the tile's key 0, which may lie outside the span.
  Expr firstRow(const Tile &tile) const;
  /// Launches a kernel in which a warp visits each row.
  void launchOverRows(const Twine &name,
                      function_ref<void(const Expr &)> visit) const;

  const Problem &problem;
  Expr span;
  /// `[rows of a span, matrices]` and `[rows of a span, columns]`.
  Array peaks, totals;
};

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_BACKWARD_KEYSUMS_H
