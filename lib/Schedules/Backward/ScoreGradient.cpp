//===- ScoreGradient.cpp - From products to weights and to dS -------------===//

#include "Backward/ScoreGradient.h"
#include "Backward/CapturedGradients.h"
#include "Common/UserCode.h"
#include "attn/Staged/Derivative.h"

namespace mlir::attn::schedules {

ScoreGradient::ScoreGradient(const Sweep &sweep, const Operands *operands,
                             const Task &task, const Expr &rows,
                             const Expr &column)
    : sweep(sweep), operands(operands), task(task), transform(sweep.tile),
      rows(rows), column(column) {
  const Problem &problem = sweep.tile.problem;
  if (problem.dropout.exists())
    dropout.emplace(problem.dropout, problem.dropoutSeed.load({0}),
                    sweep.tile.sequence.batch);
  if (task.ownsKeys)
    return;
  shift = sweep.loadStatistic(Statistic::Shift, rows);
  delta = sweep.loadStatistic(Statistic::Delta, rows);
  if (task.balances)
    balance = std::make_shared<RowBalance>(sweep, rows);
}

void ScoreGradient::finish() const {
  if (balance)
    balance->finish(shift, delta);
}

Expr ScoreGradient::statistic(Statistic which, const Slot &slot,
                              const Expr &like) const {
  if (task.ownsKeys)
    return operands->statistic(which, slot, like, column).as(like.type());
  return which == Statistic::Shift ? shift : delta;
}

Expr ScoreGradient::regionInputs(const Expr &products) const {
  const Problem &problem = sweep.tile.problem;
  Expr scaled = products * problem.scale;
  if (!problem.softcap.exists())
    return scaled;
  // With a score region, only a cap that is off keeps blocks masked.
  const Expr &cap = problem.softcap;
  return select(transform.mayUnmask(),
                tanh(products * (problem.scale * reciprocal(cap))) * cap,
                scaled);
}

Expr ScoreGradient::regionSlope(const Weights &weights) const {
  Region &score = *sweep.tile.problem.score;
  std::unique_ptr<Region> derivative =
      staged::differentiate(score, score.getArgument(0));
  const auto &[head, query, key, band] = weights.at;
  return map({weights.inputs, head, query, key}, [&](ArrayRef<Expr> own) {
    return inlineRegion(*derivative, {own[0], sweep.tile.sequence.batch, own[1],
                                      own[2], own[3]});
  });
}

/// SM100's products outrun its exponentials, so some are polynomials. A
/// score region keeps the FMA units busy already, and a `RowBalance` holds only
/// if every sweep finds the same weights.
static Expr exponentiate(const Problem &problem, const Expr &bits) {
  constexpr int64_t kPeriod = 32, kByPolynomial = 8;
  if (problem.target != Target::SM100 || problem.score || width(bits) % kPeriod)
    return exp2(bits);
  SmallVector<Expr> runs;
  for (int64_t first = 0; first < width(bits); first += kPeriod) {
    runs.push_back(exp2(slice(bits, first, kPeriod - kByPolynomial)));
    runs.push_back(exp2Polynomial(
        slice(bits, first + kPeriod - kByPolynomial, kByPolynomial)));
  }
  return concat(runs);
}

/// Columns of queries start at a multiple of their number. Where a draw serves
/// several, they get the very same coordinates, so that LLVM draws once.
static Expr drop(const Dropout &dropout, const Expr &weights,
                 const ScoreTransform::Coordinates &at,
                 bool columnsAreQueries) {
  constexpr int64_t kRun = Dropout::kMembers * Dropout::kSpacing;
  if (!columnsAreQueries || width(weights) % kRun)
    return map({weights, at.head, at.query, at.key}, [&](ArrayRef<Expr> own) {
      return select(dropout.keeps(own[1], own[2], own[3]), own[0], 0.0);
    });
  SmallVector<Expr> runs;
  for (int64_t column = 0; column < width(weights); column += Dropout::kSpacing)
    runs.push_back(map(
        {slice(weights, column, Dropout::kSpacing), at.head,
         slice(at.query, column - column % kRun, Dropout::kSpacing), at.key},
        [&](ArrayRef<Expr> own) {
          return select(dropout.keeps(own[1], own[2],
                                      column % kRun / Dropout::kSpacing,
                                      own[3]),
                        own[0], 0.0);
        }));
  return concat(runs);
}

ScoreGradient::Weights ScoreGradient::weigh(const Expr &products,
                                            const Step &step,
                                            const Slot &slot) const {
  const Problem &problem = sweep.tile.problem;
  bool hasSlope = task.score && problem.softcap.exists();
  // Inside the branches, ptxas cannot move exponentials behind the wait for dP.
  // But a branch that read shared memory would defeat the protocol checker, and
  // SM90 has no registers to read the columns' shifts beforehand.
  bool weighsInBranch =
      !task.ownsKeys || (problem.target != Target::SM90 && !hasSlope &&
                         !problem.score && !problem.mask);
  Expr early =
      weighsInBranch ? statistic(Statistic::Shift, slot, products) : Expr();
  auto toWeights = [&](const Expr &scores) {
    Expr own =
        weighsInBranch ? early : statistic(Statistic::Shift, slot, products);
    const Expr &scale = transform.remainingScale();
    return exponentiate(problem, problem.score ? (scores + own) * scale
                                               : fma(scores, scale, own));
  };
  Var values = products, slope = hasSlope ? products : Expr();
  auto apply = [&](bool masked) {
    Expr derivative;
    ScoreTransform::Coordinates at = sweep.locate(products, rows, step, column);
    Expr scores =
        transform.apply(products, at, masked, hasSlope ? &derivative : nullptr);
    if (problem.indices)
      scores =
          select(at.key < sweep.tile.sequence.listableKeys, scores, -INFINITY);
    values = weighsInBranch ? toWeights(scores) : scores;
    if (hasSlope)
      slope = derivative;
  };
  when(
      sweep.isMasked(step) | !transform.mayUnmask(),
      [&] { apply(/*masked=*/true); }, [&] { apply(/*masked=*/false); });

  Expr weights = weighsInBranch ? Expr(values) : toWeights(values);
  Weights result{weights, hasSlope ? weights * slope : weights, weights};
  if (problem.score || dropout)
    result.at = sweep.locate(products, rows, step, column);
  if (problem.score && task.score) {
    result.inputs = regionInputs(products);
    // A region's slope may be anything where its score is hidden.
    result.sloped =
        select(weights == 0.0, 0.0, result.sloped * regionSlope(result));
  }
  if (dropout)
    result.applied = drop(*dropout, weights * Dropout::gain(problem.dropout),
                          result.at, task.ownsKeys);
  return result;
}

Expr ScoreGradient::differentiate(const Weights &weights,
                                  const Expr &gradWeights,
                                  const Slot &slot) const {
  const Problem &problem = sweep.tile.problem;
  if (dropout && !problem.score && !problem.softcap.exists())
    return fma(weights.applied, gradWeights,
               -weights.plain * statistic(Statistic::Delta, slot, gradWeights));
  Expr centred = gradWeights;
  if (dropout)
    centred = select(weights.applied == 0.0, 0.0,
                     centred * Dropout::gain(problem.dropout));
  centred = centred - statistic(Statistic::Delta, slot, gradWeights);
  // The first task of each side sees every score, and the queries' runs first.
  if (sweep.gradients.captured && task.score.first == 0) {
    using Phase = CapturedGradients::Phase;
    Expr gradScores = select(isRepeated | (weights.plain == 0.0), 0.0,
                             weights.plain * centred);
    if (balance)
      balance->add(weights.plain, gradScores);
    else
      sweep.gradients.captured->visit(
          task.ownsKeys ? Phase::Add : Phase::Measure, sweep.tile.sequence,
          weights.inputs, weights.at, gradScores);
  }
  return weights.sloped * centred;
}

} // namespace mlir::attn::schedules
