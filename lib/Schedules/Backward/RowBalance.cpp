//===- RowBalance.cpp - Taking the rounding of O out of delta -------------===//

#include "Backward/RowBalance.h"
#include "attn/Staged/WholeRow.h"

namespace mlir::attn::schedules {

RowBalance::RowBalance(const Sweep &sweep, const Expr &rows)
    : sweep(sweep), rows{sweep.tile, rows},
      weightSums(Expr(0.0).as(
          cast<RankedTensorType>(rows.type()).clone(builder().getF32Type()))),
      gradSums(weightSums) {}

void RowBalance::add(const Expr &weights, const Expr &gradScores) {
  weightSums = reduce(Reduction::Add, weights, weightSums);
  gradSums = reduce(Reduction::Add, gradScores, gradSums);
}

void RowBalance::finish(const Expr &shift, const Expr &delta) const {
  const Tile &tile = sweep.tile;
  // Padding reads the tile's first row.
  Expr number = select(rows.exists(), rows.number, 0);
  Expr total = weightSums, excess = gradSums;
  if (tile.problem.sinks) {
    Expr sink = map({Rows{tile, number}.head(), shift}, [&](ArrayRef<Expr> at) {
      return sweep.statistics.weighSink(at[0], at[1]);
    });
    total = total + sink;
    excess = excess - sink * delta;
  }
  if (Array gradLse = sweep.gradients.lse)
    excess = excess - map({number}, [&](ArrayRef<Expr> own) {
               return gradLse.load(Rows{tile, own[0]}.lseIndices());
             });

  sweep.gradients.balanced->storeDelta(rows, delta + excess * reciprocal(total),
                                       rows.exists() &
                                           isWholeRow(total, shift));
}

} // namespace mlir::attn::schedules
