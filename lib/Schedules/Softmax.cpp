//===- Softmax.cpp - The online softmax of some rows ----------------------===//

#include "Softmax.h"
#include "UserCode.h"

#include <cfloat>
#include <numbers>

using namespace mlir;
using std::numbers::ln2;
using std::numbers::log2e;

namespace mlir::attn::schedules {

/// Weights stay below 2 to this power, which f16 and fp8 can hold.
constexpr double kMostBits = 8.5;
/// fp8 has so little range that the largest weight should be near its top. Any
/// nearer, and ordinary scores would call for a rescale in most steps.
constexpr double kFp8HeadroomBits = 6;
/// The shift of a row that has seen no key: finite, or differences give NaN.
constexpr double kNoShift = -FLT_MAX;

static RankedTensorType withF32(const Expr &rowValues, bool narrowColumns) {
  auto type = cast<RankedTensorType>(rowValues.type());
  SmallVector<int64_t> shape{type.getDimSize(0)};
  if (narrowColumns)
    shape.push_back(getTileLayout(type).columnGranule());
  return type.clone(shape, builder().getF32Type());
}

Softmax::Softmax(const Rows &rows, int64_t polynomial, Exchange exchange)
    : rows(rows), problem(rows.work.problem), polynomial(polynomial),
      exchange(std::move(exchange)), unitInBits(problem.score ? log2e : 1),
      headroom(problem.isFp8() ? kFp8HeadroomBits / unitInBits : 0),
      shift(Expr(kNoShift).as(withF32(rows.number, false))),
      sums(Expr(0.0).as(withF32(rows.number, true))) {
  if (problem.score)
    gain = 1.0;
  else if (problem.softcap.exists())
    gain = abs(problem.softcap) * log2e;
  else
    gain = select(rows.work.scalesLate, rows.work.scale, 1.0) * log2e;
}

Expr Softmax::score(Expr products, const Expr &key, bool masked) {
  const Work &work = rows.work;
  Var scores = products;
  Expr scale = work.scale;
  if (problem.softcap.exists()) {
    scores = tanh(scores * (scale * reciprocal(abs(problem.softcap))));
    scale = abs(problem.softcap);
  }
  auto apply = [&](const Expr &tile,
                   function_ref<Expr(const Expr &, ArrayRef<Expr>)> function) {
    // The bounds change nothing. They tell LLVM that no key is negative, and
    // keep it from holding a register for each column outside the loop.
    Expr keys = clamp(key, 0, INT32_MAX - width(tile)) +
                iota(cast<RankedTensorType>(tile.type()), 1);
    return map({tile, rows.head(), rows.token(), keys}, [&](ArrayRef<Expr> at) {
      return function(at[0], {work.sequence.batch, at[1], at[2], at[3]});
    });
  };
  auto hide = [&](const Expr &x, ArrayRef<Expr> place) {
    return masked && problem.mask
               ? select(inlineRegion(*problem.mask, place), x, -INFINITY)
               : x;
  };
  // In one pass, what the two regions share is held for one score at a time.
  if (problem.score)
    scores = apply(scores * scale, [&](const Expr &x, ArrayRef<Expr> place) {
      SmallVector<Expr> arguments{x};
      llvm::append_range(arguments, place);
      return hide(inlineRegion(*problem.score, arguments), place);
    });
  if (!masked)
    return scores;

  when(!work.scalesLate, [&] { scores = scores * scale; });
  if (problem.mask && !problem.score)
    scores = apply(scores, hide);
  Expr facing = rows.token() + work.sequence.diagonal;
  Expr end = work.sequence.keys;
  if (problem.right.exists())
    end = min(facing + (problem.right + 1), end);
  return maskColumns(
      scores, problem.left.exists() ? facing - problem.left - key : Expr(),
      end - key);
}

Expr Softmax::rowMaximum(const Expr &scores) const {
  Expr largest = reduce(Reduction::Max, scores);
  return (exchange ? exchange(Reduction::Max, largest) : largest) * gain;
}

Expr Softmax::power(const Expr &difference) const {
  return exp2(difference * unitInBits);
}

void Softmax::start(const Expr &scores) {
  shift = max(rowMaximum(scores) - headroom, kNoShift);
}

Softmax::Correction Softmax::follow(const Expr &scores) {
  double limit = kMostBits / unitInBits;
  Var factor = Expr(1.0).as(shift.type());
  auto move = [&](const Expr &largest) {
    Expr grown = largest - shift > limit;
    Expr next = select(grown, largest - headroom, shift);
    Expr bits = (shift - next) * unitInBits;
    factor = select(grown, polynomial ? exp2Polynomial(bits) : exp2(bits), 1.0);
    sums = sums * factor;
    shift = next;
    return grown;
  };
  if (getTileLayout(cast<RankedTensorType>(scores.type())).lanesPerRow == 1) {
    Expr grown = move(rowMaximum(scores));
    return {factor, any(grown)};
  }
  // The threads of a row need not compare notes unless one of them has news.
  Expr own = reduce(Reduction::Max, scores, {}, width(sums));
  Expr needed = any(fma(own, gain, -shift) > limit);
  when(needed, [&] { move(rowMaximum(own)); });
  return {factor, needed};
}

Expr Softmax::weigh(const Expr &scores, int64_t first, int64_t columns) const {
  Expr part = slice(scores, first, columns);
  Expr bits = problem.score ? (part - shift) * log2e : fma(part, gain, -shift);
  // The polynomial's share is spread evenly, so that both units stay busy.
  constexpr int64_t kRun = 8, kPeriod = 128;
  auto due = [&](int64_t column) {
    return column / kRun * polynomial / kPeriod;
  };
  if (due(first) == due(first + columns))
    return exp2(bits);
  SmallVector<Expr> runs;
  for (int64_t column = 0; column < columns; column += kRun) {
    Expr run = slice(bits, column, kRun);
    runs.push_back(due(first + column) != due(first + column + kRun)
                       ? exp2Polynomial(run)
                       : exp2(run));
  }
  return concat(runs);
}

void Softmax::count(const Expr &weights) {
  sums = reduce(Reduction::Add, weights, sums, width(sums));
}

Softmax::Totals Softmax::finish() const {
  const Work &work = rows.work;
  Expr total = reduce(Reduction::Add, sums);
  if (exchange)
    total = exchange(Reduction::Add, total);
  Expr top = shift;
  Expr numerator = problem.valueDescale.at(work.sequence.batch, work.kvHead);
  if (problem.sinks) {
    Expr sink = map({rows.head()}, [&](ArrayRef<Expr> head) {
      Expr logit =
          problem.sinks.load({min(head[0], problem.sinks.size(0) - 1)});
      return select(work.piece ? work.piece->isFirst : true,
                    logit * (log2e / unitInBits), -INFINITY);
    });
    top = max(top, sink);
    Expr factor = power(shift - top);
    total = fma(total, factor, power(sink - top));
    numerator = numerator * factor;
  }
  return {select(total == 0.0, 0.0, numerator * reciprocal(total)),
          fma(log2(total), ln2, top * (unitInBits * ln2))};
}

} // namespace mlir::attn::schedules
