//===- Operands.h - The tiles that a backward kernel multiplies -----------===//

#ifndef ATTN_SCHEDULES_BACKWARD_OPERANDS_H
#define ATTN_SCHEDULES_BACKWARD_OPERANDS_H

#include "Backward/Sweep.h"
#include "Common/Ring.h"

namespace mlir::attn::schedules {

/// The columns of a head in shared memory. Two warpgroups can halve those of a
/// wide one.
int64_t padHead(int64_t size);

/// The sizes of a kernel's tiles in shared memory.
struct OperandConfig {
  OperandConfig(const Problem &problem, const Task &task);

  /// Takes the first of `blocks` that fits, or else the last, and then a few
  /// more stages if they fit.
  void fit(ArrayRef<int64_t> blocks);

  bool fits() const;

  /// What is loaded of a streamed matrix.
  Columns columns(Matrix matrix) const;

  Task task;
  int64_t keyDim, valueDim;
  /// A larger block would be mostly padding.
  int64_t mostBlock = INT64_MAX;
  /// How many rows a CTA owns, and how many a streamed block has.
  int64_t rows = 0, block = 0;
  /// How many CTAs stream the same blocks.
  int64_t cluster = 1;
  int64_t ownStages = 1, scoreStages = 2, valueStages = 1;
  int64_t loaderRegisters = 0;
  /// The owned Q or K can be sliced at multiples of this many columns.
  int64_t ownSlab = 64;
  /// Whether one warp loads both streamed matrices.
  bool sharesLoader = false;
  /// The shared memory that the kernel needs besides.
  int64_t otherBytes = 0;
};

/// The rings of the owned and the streamed tiles, and the warps that fill them.
class Operands {
public:
  Operands(const Problem &problem, const OperandConfig &config);

  void load(const Sweep &sweep) const;
  /// It is done with a tile a few steps before the other roles are.
  Role streamLoader() const { return scoreLoader; }

  /// One slot has both owned matrices. Without dS there is only the first.
  Slot waitOwn() const { return ownRing.wait(); }
  Smem own(Matrix matrix, const Slot &slot) const {
    return (matrix == Matrix::Score ? ownScore : ownValue)[slot];
  }

  const Ring &streamed(Matrix matrix) const {
    return matrix == Matrix::Score ? score : value;
  }
  /// The columns of a streamed tile that the task's gradient takes.
  Smem summed(Matrix matrix, const Slot &slot) const;

  /// Streamed queries bring their statistics in the slot of Q. Gives a value
  /// for each column of `products`, which start at `column` of the block.
  Expr statistic(Statistic which, const Slot &slot, const Expr &products,
                 const Expr &column) const;

private:
  void loadOwn(const Sweep &sweep) const;

  const OperandConfig &config;
  Smem ownScore, ownValue, statistics;
  Pipeline ownRing;
  Ring score, value;
  Role ownLoader, scoreLoader, valueLoader;
};

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_BACKWARD_OPERANDS_H
