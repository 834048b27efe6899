//===- Output.cpp - Where a tile's results go -----------------------------===//

#include "Forward/Output.h"

namespace mlir::attn::schedules {

Partials Partials::allocate(const Problem &problem, const Tiling &tiling,
                            const Expr &count) {
  Type f32 = builder().getF32Type();
  // Segments read back every column that a kernel computes, padding included.
  int64_t columns =
      problem.batchInvariant
          ? std::max<int64_t>({int64_t(llvm::PowerOf2Ceil(problem.valueDim)),
                               2 * problem.columnGranule(), 128})
          : problem.valueDim;
  Expr rows = count * tiling.rows;
  return {tiling.rows, workspace({rows, columns}, f32), workspace({rows}, f32),
          workspace({rows}, f32)};
}

Merge::Merge(const RowSum &earlier, const RowSum &next, const Expr &scale) {
  Expr top = max(earlier.reference, next.reference);
  auto weigh = [&](const Expr &reference) {
    return select(reference == top, 1.0, exp2((reference - top) * scale));
  };
  kept = weigh(earlier.reference);
  added = weigh(next.reference);
  sum = {top, fma(earlier.total, kept, next.total * added)};
}

Output::Ending Output::end(const Rows &rows, const OnlineSoftmax &softmax,
                           const RowSum &sum) const {
  if (!isSegment()) {
    auto [normaliser, lse] = softmax.finish(sum);
    return {sum, select(isFinal(), normaliser, 1.0), lse, {}};
  }
  Var reference = Expr(-INFINITY).as(sum.total.type());
  Var total = Expr(0.0).as(sum.total.type());
  when(split->resumes, [&] {
    auto load = [&](Array array) {
      return map({rows.number}, [&](ArrayRef<Expr> row) {
        return array.load({partials.at(split->partial, row[0])});
      });
    };
    // Several threads read what one of them writes.
    sync();
    reference = select(rows.exists(), load(partials.references), reference);
    total = select(rows.exists(), load(partials.totals), total);
    sync();
  });
  Merge merge({reference, total}, sum,
              ScoreTransform(rows.tile).remainingScale());
  auto [normaliser, lse] = softmax.finish(merge.sum);
  return {merge.sum, merge.added, lse, {merge.kept, normaliser}};
}

void Output::write(const Rows &rows, const Expr &values, const Expr &column,
                   ArrayRef<Expr> mergeMultipliers) const {
  if (!isSegment())
    return store(rows, values, column);
  // A wide output leaves few registers for what is read back.
  int64_t run = width(values) > 128 ? 32 : 128;
  for (int64_t first = 0; first < width(values); first += run) {
    Var piece = slice(values, first, std::min(run, width(values) - first));
    when(split->resumes, [&] {
      Expr columns =
          iota(cast<RankedTensorType>(piece.type()), 1) + (column + first);
      Expr earlier = map({columns, rows.number}, [&](ArrayRef<Expr> at) {
        return partials.outputs.load(
            {partials.at(split->partial, at[1]), at[0]});
      });
      piece = fma(earlier, mergeMultipliers[0], piece);
    });
    store(rows, piece, column + first, mergeMultipliers[1]);
  }
}

void Output::store(const Rows &rows, const Expr &values, const Expr &column,
                   const Expr &finalMultiplier) const {
  Expr exists = rows.exists();
  when(
      isFinal(),
      [&] {
        scatter(finalMultiplier.exists() ? values * finalMultiplier : values,
                problem.output, rows.indices(column), exists);
      },
      [&] {
        scatter(values, partials.outputs,
                {partials.at(split->partial, rows.number), column}, exists);
      });
}

void Output::writeLse(const Rows &rows, const Ending &ending,
                      const Expr &condition) const {
  when(
      isFinal(),
      [&] {
        if (problem.lse)
          scatter(ending.lse, problem.lse, rows.lseIndices(),
                  rows.exists() & condition);
      },
      [&] {
        // Padding rows are written too. Before L2 can serve a sector that was
        // written in part, it must fetch the rest from HBM.
        Expr row = partials.at(split->partial, rows.number);
        Expr wanted =
            condition.is(1) ? Expr() : condition.as(rows.exists().type());
        scatter(ending.sum.reference, partials.references, {row}, wanted);
        scatter(ending.sum.total, partials.totals, {row}, wanted);
      });
}

} // namespace mlir::attn::schedules
