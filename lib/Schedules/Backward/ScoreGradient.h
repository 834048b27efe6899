//===- ScoreGradient.h - From products to weights and to dS ---------------===//

#ifndef ATTN_SCHEDULES_BACKWARD_SCOREGRADIENT_H
#define ATTN_SCHEDULES_BACKWARD_SCOREGRADIENT_H

#include "Backward/Operands.h"
#include "Backward/RowBalance.h"
#include "attn/Staged/Dropout.h"

namespace mlir::attn::schedules {

/// The elementwise maths of every backward kernel:
///
///   P = exp(score(Q K^T) - lse)      dS = P * score' * (dP * M - delta)
///
/// M is dropout's factor. dS lacks the scale, which is applied to the finished
/// sums.
class ScoreGradient {
public:
  /// For a sweep that has blocks. `rows` holds the number of each row among the
  /// owned ones, and the tiles start at `column` of each block. Only owned keys
  /// need `operands`.
  ScoreGradient(const Sweep &sweep, const Operands *operands, const Task &task,
                const Expr &rows, const Expr &column = 0);

  /// The same, for tiles that start at another column.
  ScoreGradient from(const Expr &first) const {
    ScoreGradient moved = *this;
    moved.column = first;
    return moved;
  }

  struct Weights {
    /// What multiplies dO, for the gradient of V.
    Expr applied;
    /// The weights times the derivative of their scores.
    Expr sloped;
    /// For captured arrays: the weights themselves, the score region's inputs,
    /// and where those lie.
    Expr plain, inputs;
    ScoreTransform::Coordinates at;
  };
  /// `slot` has the step's streamed `Matrix::Score`.
  Weights weigh(const Expr &products, const Step &step, const Slot &slot) const;
  /// Gives dS from dP.
  Expr differentiate(const Weights &weights, const Expr &gradWeights,
                     const Slot &slot) const;

  /// After the last step of a task that may be one that `balances`.
  void finish() const;

  /// Whether other threads have the same scores, and add for captured arrays.
  Expr isRepeated = false;

private:
  Expr statistic(Statistic which, const Slot &slot, const Expr &like) const;
  Expr regionSlope(const Weights &weights) const;
  Expr regionInputs(const Expr &products) const;

  const Sweep &sweep;
  const Operands *operands;
  const Task &task;
  ScoreTransform transform;
  Expr rows, column;
  /// Only owned queries keep theirs in registers.
  Expr shift, delta;
  std::optional<Dropout> dropout;
  /// Copies add to the same one.
  std::shared_ptr<RowBalance> balance;
};

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_BACKWARD_SCOREGRADIENT_H
