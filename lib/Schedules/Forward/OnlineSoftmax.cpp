//===- OnlineSoftmax.cpp - The running softmax of some rows ---------------===//

#include "Forward/OnlineSoftmax.h"
#include "Common/BiasTiles.h"
#include "Common/Bitcast.h"

#include <cfloat>
#include <numbers>

using std::numbers::ln2;
using std::numbers::log2e;

namespace mlir::attn::schedules {

/// A weight stays below 2 to this power times that of the reference.
constexpr double kSlackBits = 8.5;
/// A larger shift would be rounded by more than the weights are.
constexpr double kLargestShift = 4096;

/// The reference's weight is 2 to this power. f16 has little range, so its
/// weights lie near the top of it.
static double getHeadroomBits(const Problem &problem) {
  return problem.weight.isF16() ? 7 : 0;
}

/// A score region that computes a bias often gives large results, as ALiBi does
/// far into a row. One that loads a bias seldom does.
static bool hasLargeScores(const Problem &problem) {
  return problem.score && findBiases(problem).empty();
}

RowResult finishRows(const Rows &rows, const Expr &scale, const RowSum &sum) {
  const Tile &tile = rows.tile;
  const Problem &problem = tile.problem;
  double headroom = getHeadroomBits(problem);
  Expr total = sum.total, top = sum.reference * (scale * ln2);
  Expr numerator = problem.valueDescale.at(tile.sequence.batch, tile.kvHead);
  if (problem.dropout.exists())
    numerator = numerator * Dropout::gain(problem.dropout);
  if (problem.sinks) {
    auto load = [&](ArrayRef<Expr> head) {
      return problem.sinks.load({min(head[0], problem.sinks.size(0) - 1)});
    };
    Expr head = rows.head();
    Expr sink = isTile(head.type()) ? map({head}, load) : load(head);
    Expr keys = clamp(top, -double(FLT_MAX), double(FLT_MAX));
    top = max(keys, sink);
    Expr multiplier = exp2((keys - top) * log2e);
    total = fma(total, multiplier, exp2(fma(sink - top, log2e, headroom)));
    numerator = numerator * multiplier;
  }
  return {select(total == 0.0, 0.0, numerator * reciprocal(total)),
          fma(log2(total) - headroom, ln2, top)};
}

static RankedTensorType withF32(const Expr &rowValues, bool narrowColumns) {
  auto type = cast<RankedTensorType>(rowValues.type());
  SmallVector<int64_t> shape{type.getDimSize(0)};
  if (narrowColumns)
    shape.push_back(getTileLayout(type).columnGranule());
  return type.clone(shape, builder().getF32Type());
}

OnlineSoftmax::OnlineSoftmax(const Rows &rows, const ScoreTransform &transform,
                             int64_t polynomial, Exchange exchange)
    : rows(rows), problem(rows.tile.problem), polynomial(polynomial),
      exchange(std::move(exchange)), scale(transform.remainingScale()),
      slack(kSlackBits * reciprocal(scale)),
      reference(Expr(-INFINITY).as(withF32(rows.number, false))),
      shift(Expr(0.0).as(reference.type())), subtractsFirst(false),
      sums(Expr(0.0).as(withF32(rows.number, true))) {
  if (problem.dropout.exists())
    dropout.emplace(rows);
}

Expr OnlineSoftmax::rowMaximum(const Expr &scores) const {
  Expr largest = reduce(Reduction::Max, scores);
  return exchange ? exchange(Reduction::Max, largest) : largest;
}

Expr OnlineSoftmax::shiftFor(const Expr &score) const {
  return fma(score, scale, -getHeadroomBits(problem));
}

// One FMA scales and shifts a score, unless the scaled reference is too large
// to serve as the shift. The results of a score region often are.
Expr OnlineSoftmax::setReference(const Expr &next, const Expr &scores) {
  reference = next;
  // A row that has seen no key needs a finite shift, or it would give NaN.
  auto finite = [](const Expr &x) { return max(x, -double(FLT_MAX)); };
  if (hasLargeScores(problem)) {
    shift = finite(next);
    return scores;
  }
  shift = shiftFor(next);
  subtractsFirst = false;
  Expr isLarge = abs(shift) > kLargestShift;
  Var result = scores;
  hasLargeShift = any(isLarge);
  when(hasLargeShift, [&] {
    Expr far = isLarge & (next > -INFINITY);
    shift = select(far, -getHeadroomBits(problem), finite(shift));
    subtractsFirst = any(far);
    when(subtractsFirst, [&] { result = scores - select(far, next, 0.0); });
  });
  return result;
}

/// A bias's tile leaves no registers for the bound. With a softcap, the plain
/// maximum is free, as it runs while the tanh unit sets the pace.
static bool boundsByBits(const Problem &problem) {
  return problem.target == Target::SM90 && findBiases(problem).empty() &&
         !problem.softcap.exists();
}

/// The largest of zero and the scores that are `columns` apart. Floats that are
/// not negative are ordered as their bits are, and SM90 takes the maximum of
/// three integers in one instruction, but only of two floats.
static Expr boundByBits(const Expr &scores, int64_t columns) {
  Expr bits = bitcast(scores, builder().getI32Type()), bound = 0;
  for (int64_t first = 0; first < width(scores); first += columns)
    bound = max(bound, slice(bits, first, columns));
  return bitcast(bound, builder().getF32Type());
}

Expr OnlineSoftmax::callsForCorrection(const Expr &largest) const {
  Expr grown = any(largest - reference > slack);
  return hasLargeScores(problem) ? grown : grown | subtractsFirst;
}

/// Moves the references that have fallen too far behind. Gives the correction.
Expr OnlineSoftmax::follow(const Expr &largest, Var &scores) {
  Expr grown = largest - reference > slack;
  Expr multiplier = select(grown, exp2((reference - largest) * scale), 1.0);
  sums = sums * multiplier;
  scores = setReference(select(grown, largest, reference), scores);
  return multiplier;
}

OnlineSoftmax::Correction OnlineSoftmax::observe(const KeyBlock &block,
                                                 Expr &scores,
                                                 const Expr &firstColumn) {
  if (dropout)
    dropout->moveTo(block, firstColumn);
  Var multiplier = Expr(1.0).as(reference.type());
  if (block.isFirst()) {
    scores = setReference(rowMaximum(scores), scores);
    return {multiplier, false};
  }
  // The threads of a row need not compare notes unless one of them has news.
  bool ownsRow =
      getTileLayout(cast<RankedTensorType>(scores.type())).lanesPerRow == 1;
  Expr possible = boundsByBits(problem)
                      ? callsForCorrection(boundByBits(scores, width(sums)))
                      : true;
  Var needed = false, result = scores;
  when(possible, [&] {
    Expr own = ownsRow ? rowMaximum(scores)
                       : reduce(Reduction::Max, scores, {}, width(sums));
    needed = callsForCorrection(own);
    when(needed,
         [&] { multiplier = follow(ownsRow ? own : rowMaximum(own), result); });
  });
  scores = result;
  return {multiplier, needed};
}

Expr OnlineSoftmax::exponentiate(const Expr &scores, int64_t first,
                                 int64_t columns) const {
  Expr part = slice(scores, first, columns);
  double headroom = getHeadroomBits(problem);
  Expr bits = hasLargeScores(problem) ? fma(part - shift, log2e, headroom)
                                      : fma(part, scale, -shift);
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
                       ? exp2Polynomial(run, /*noOverflow=*/true)
                       : exp2(run));
  }
  return concat(runs);
}

Expr OnlineSoftmax::weigh(const Expr &scores, int64_t first, int64_t columns) {
  Expr weights = exponentiate(scores, first, columns);
  if (!dropout)
    return weights;
  // A row's sum includes the weights that are dropped.
  sums = reduce(Reduction::Add, weights, sums, width(sums));
  return dropout->apply(weights, first);
}

void OnlineSoftmax::count(const Expr &weights) {
  if (dropout)
    return;
  // Batch invariance needs the order in which `speculate` adds.
  sums = problem.batchInvariant
             ? sums + reduce(Reduction::Add, weights, {}, width(sums))
             : reduce(Reduction::Add, weights, sums, width(sums));
}

Expr OnlineSoftmax::speculate(const Expr &scores, Var &output) {
  assert(!problem.score && !dropout && !exchange && !polynomial);
  auto weighAll = [&](const Expr &own) {
    Expr exact = exponentiate(own, 0, width(own));
    return std::pair(exact.cast(problem.weight),
                     reduce(Reduction::Add, exact, {}, width(sums)));
  };
  Var weights, added;
  std::tie(weights, added) = weighAll(scores);
  // No weight exceeds the sum that it is in. Half a bit covers the rounding.
  double limit = std::exp2(kSlackBits - 0.5 + getHeadroomBits(problem));
  when(any(added > limit) | hasLargeShift, [&] {
    Expr largest = rowMaximum(scores);
    when(callsForCorrection(largest), [&] {
      Expr isWrong = (largest - reference > slack) |
                     (abs(shiftFor(reference)) > kLargestShift);
      Var own = scores;
      output = output * follow(largest, own);
      auto [again, sumsAgain] = weighAll(own);
      // The other rows come out the same. But unless the first weights are used
      // here, they stay in f32 until after this branch, in twice the registers.
      weights = select(isWrong, again, weights);
      added = sumsAgain;
    });
  });
  sums = sums + added;
  return weights;
}

void OnlineSoftmax::restart() {
  reference = -INFINITY;
  hasLargeShift = true;
  sums = 0.0;
}

RowSum OnlineSoftmax::sum() const {
  Expr total = reduce(Reduction::Add, sums);
  return {reference, exchange ? exchange(Reduction::Add, total) : total};
}

} // namespace mlir::attn::schedules
