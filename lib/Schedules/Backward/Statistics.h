//===- Statistics.h - What the backward pass needs of each query ----------===//

#ifndef ATTN_SCHEDULES_BACKWARD_STATISTICS_H
#define ATTN_SCHEDULES_BACKWARD_STATISTICS_H

#include "Common/Tile.h"

namespace mlir::attn::schedules {

enum class Statistic : uint8_t {
  /// Minus the log-sum-exp, times `Statistics::lseScale`. It is minus infinity
  /// in a row without keys and in padding, so that their weights are 0.
  Shift,
  /// The sum of O * dO along the row, less the gradient of the log-sum-exp.
  Delta,
};
constexpr int64_t kStatistics = 2;

/// The statistics of all queries, in the workspace. Each sequence is padded to
/// whole blocks, so that TMA can load those.
class Statistics {
public:
  /// On the host. `block` is a multiple of 64.
  Statistics(const Problem &problem, int64_t block);

  /// On the host: launches the kernel that computes them. It also zeroes the
  /// rows of `gradQuery` that see no key. The last two arrays may be null.
  void compute(const Twine &name, Array gradOutput, Array gradLse,
               Array gradQuery) const;

  /// Takes and gives scalars.
  Expr load(Statistic which, const Sequence &sequence, const Expr &head,
            const Expr &token) const;
  /// The weight of a head's sink in a row with this `Statistic::Shift`.
  Expr weighSink(const Expr &head, const Expr &shift) const;
  void storeDelta(const Rows &rows, const Expr &delta,
                  const Expr &condition) const;
  /// A row for each statistic. `count` divides both `firstToken` and the block.
  Box box(const Sequence &sequence, const Expr &head, const Expr &firstToken,
          int64_t count) const;

  /// 1 after a score region, whose results may be too large to be scaled before
  /// they are subtracted. Otherwise the unit is the bit.
  double lseScale() const;

private:
  SmallVector<Expr> indices(Statistic which, const Sequence &sequence,
                            const Expr &head, const Expr &token) const;
  void write(const Tile &tile, Array gradLse, function_ref<Expr()> sum) const;

  const Problem &problem;
  int64_t block;
  /// [batch, or 1 if queries are packed; heads; statistics; padded queries]
  Array array;
};

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_BACKWARD_STATISTICS_H
