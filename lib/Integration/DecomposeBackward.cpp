//===- DecomposeBackward.cpp - attn.attention_backward as linalg ----------===//
//
// With dropout's factor M, and dP = dO V^T:
//
//   P = exp(score - lse)    delta = rowsum(dO * O) - dlse    dV = (P * M)^T dO
//   dS = P * (dP * M - delta)    dZ = dS * score'    dQ = dZ K    dK = dZ^T Q
//
// Rows that are not in use may hold anything, so they are skipped and never
// multiplied by 0.
//
//===----------------------------------------------------------------------===//

#include "Decomposition.h"
#include "attn/Staged/Derivative.h"
#include "attn/Staged/WholeRow.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::arrays;
using namespace mlir::attn::staged;

Value Decomposition::findDeltas(AttentionBackwardOp backward) {
  Value deltas = fill(temporary({}, real), 0.0);
  if (Value gradLse = backward.getGradLse())
    deltas = generic(3, {likeLse(gradLse)}, perRow(deltas),
                     [](Point at) { return -Expr(at.elements[0]); });
  return generic(
      4, {queryRows(op.getOutput()), queryRows(backward.getGradOutput())},
      perRow(deltas), [&](Point at) {
        return at.elements[2] + Expr(at.elements[0]).cast(real) *
                                    Expr(at.elements[1]).cast(real);
      });
}

/// Takes the rounding of O out of delta, as the kernels' `RowBalance` does.
Value Decomposition::balanceDeltas(AttentionBackwardOp backward, Value deltas,
                                   Value weights, Value gradWeights) {
  Value totals = fill(temporary({}, real), 0.0);
  if (op.getSinks())
    totals = generic(3, {likeLse(op.getLse())}, perRow(totals), [&](Point at) {
      return exponential(sink(at) - at.elements[0]);
    });
  totals = generic(4, {perScore(weights)}, perRow(totals), [](Point at) {
    return Expr(at.elements[1]) + at.elements[0];
  });
  Value sums = generic(4, {perScore(weights), perScore(gradWeights)},
                       perRow(fill(temporary({}, real), 0.0)), [](Point at) {
                         Expr weight = at.elements[0], sum = at.elements[2];
                         return select(weight == 0.0, sum,
                                       sum + weight * at.elements[1]);
                       });
  if (Value gradLse = backward.getGradLse())
    sums = generic(3, {likeLse(gradLse)}, perRow(sums), [](Point at) {
      return Expr(at.elements[1]) - at.elements[0];
    });
  return generic(3, {perRow(sums), perRow(totals), likeLse(op.getLse())},
                 perRow(deltas), [](Point at) {
                   Expr total = at.elements[1];
                   return select(isWholeRow(total, at.elements[2]),
                                 at.elements[0] / total, at.elements[3]);
                 });
}

/// The derivative of a score by its product.
Expr Decomposition::slope(const Expr &product, const Row &row,
                          const Expr &key) {
  Expr score = cappedScore(product, row), result = op.getScale();
  if (Value cap = op.getSoftcap()) {
    Expr ratio = select(Expr(cap) == 0.0, 0.0, score / cap);
    result = result * (1.0 - ratio * ratio);
  }
  Region &region = op.getScore();
  if (region.empty())
    return result;
  return result * evaluate(*differentiate(region, region.getArgument(0)),
                           {score, row.batch, row.head, row.query, key});
}

/// Each row of `gradient`, which is shaped like K or V, sums the rows of
/// `queries` in its own sequence and group of heads.
Value Decomposition::sumOverQueries(Value weights, Value queries,
                                    Value gradient) {
  if (op.getIndices())
    return sumOverLists(weights, queries, gradient);
  Value queryOffsets = op.getCuSeqlensQ(), keyOffsets = op.getCuSeqlensK();
  // Packed keys have no loop over the batch.
  unsigned first = keyOffsets ? 0 : 1;
  auto dimension = [&](unsigned number) {
    return getAffineDimExpr(first + number, op.getContext());
  };
  Access written{gradient, order(bool(keyOffsets), n, dimension(0),
                                 dimension(1), dimension(2))};
  return generic(first + 3, {}, written, [&](Point at) -> Expr {
    Expr kvHead = at.index(first), position = at.index(first + 1),
         column = at.index(first + 2);
    Var sum = Expr(0.0).cast(real);
    auto addSequence = [&](const Expr &batch, const Expr &key) {
      auto range = isPacked ? getRange(queryOffsets, batch, rows)
                            : std::pair<Expr, Expr>(0, rows);
      Expr entry = isPacked ? 0 : batch;
      loop(kvHead * group, (kvHead + 1) * group, [&](const Expr &head) {
        loop(range.first, range.second, [&](const Expr &row) {
          Expr weight = load(weights, {entry, head, row, key});
          Expr element =
              load(queries, order(isPacked, entry, head, row, column));
          sum = select(weight == 0.0, sum, sum + weight * element.cast(real));
        });
      });
    };
    if (!keyOffsets)
      addSequence(at.index(0), position);
    else
      loop(0, size(keyOffsets, 0) - 1, [&](const Expr &batch) {
        auto range = getRange(keyOffsets, batch, mostKeys);
        when((range.first <= position) & (position < range.second),
             [&] { addSequence(batch, position - range.first); });
      });
    return sum;
  });
}

Value Decomposition::sumSinks(Value deltas, Value gradient) {
  return generic(3, {likeLse(op.getLse()), perRow(deltas)},
                 {fill(gradient, 0.0), {h}}, [&](Point at) {
                   Expr logit = sink(at), sum = at.elements[2];
                   Expr weight = exponential(logit - at.elements[0]);
                   return select(locate(at).exists & (logit > -kInfinity),
                                 sum - weight * at.elements[1], sum);
                 });
}

/// Gives the updated array.
static Value addTo(Value array, ArrayRef<Expr> indices, const Expr &term) {
  Expr old = load(array, indices);
  Value sum = (old + term).as(old.type());
  auto values = llvm::map_to_vector(indices, std::mem_fn(&Expr::value));
  if (isa<TensorType>(array.getType()))
    return tensor::InsertOp::create(builder(), sum, array, values);
  memref::StoreOp::create(builder(), sum, array, values);
  return array;
}

/// A nest of plain loops, for sums in which any score may add to any element.
void Decomposition::forEachNonzero(
    Value scores, function_ref<void(ArrayRef<Expr>, const Expr &)> visit) {
  loop(0, outer, [&](const Expr &entry) {
    loop(0, heads, [&](const Expr &head) {
      loop(0, rows, [&](const Expr &row) {
        loop(0, places, [&](const Expr &place) {
          const Expr at[] = {entry, head, row, place};
          Expr score = load(scores, at);
          when(score != 0.0, [&] { visit(at, score); });
        });
      });
    });
  });
}

/// A place without a visible key has a weight of 0.
Value Decomposition::sumOverLists(Value weights, Value queries,
                                  Value gradient) {
  Value offsets = op.getCuSeqlensK();
  Access whole{gradient, {}};
  SmallVector<Expr> sizes;
  for (int64_t axis :
       llvm::seq(cast<ShapedType>(gradient.getType()).getRank())) {
    sizes.push_back(size(gradient, axis));
    whole.indices.push_back(getAffineDimExpr(axis, op.getContext()));
  }
  Var sums =
      fill(temporaries.emplace_back(allocate(onTensors, sizes, real)), 0.0);
  forEachNonzero(weights, [&](ArrayRef<Expr> at, const Expr &weight) {
    Row row = locate(at[0], at[1], at[2]);
    Expr position = keyAt(at, row);
    if (offsets)
      position = getRange(offsets, row.batch, mostKeys).first + position;
    loop(0, sizes.back(), [&](const Expr &column) {
      Expr element =
          load(queries, order(isPacked, at[0], at[1], at[2], column));
      Value updated =
          addTo(sums.value(),
                order(bool(offsets), row.batch, row.kvHead, position, column),
                weight * element.cast(real));
      if (onTensors)
        sums = updated;
    });
  });
  return generic(sizes.size(), {{sums.value(), whole.indices}}, whole,
                 [](Point at) { return at.elements[0]; });
}

Value Decomposition::sumCaptured(Value gradScores, Value products, Value array,
                                 Value gradient) {
  Region &region = op.getScore();
  Var sums = fill(gradient, 0.0);
  auto add = [&](ArrayRef<Expr> at, const Expr &gradScore) {
    Row row = locate(at[0], at[1], at[2]);
    const Expr arguments[] = {cappedScore(load(products, at), row), row.batch,
                              row.head, row.query, keyAt(at, row)};
    for (Operation &read : region.getOps()) {
      if (!loadsFrom(&read, array))
        continue;
      SmallVector<Expr> indices;
      for (Value index : read.getOperands().drop_front())
        indices.push_back(clamp(evaluate(*yielding(region, index), arguments),
                                0, size(gradient, std::ssize(indices)) - 1));
      Expr partial =
          evaluate(*differentiate(region, read.getResult(0)), arguments);
      Value updated = addTo(sums.value(), indices, gradScore * partial);
      if (onTensors)
        sums = updated;
    }
  };
  forEachNonzero(gradScores, add);
  return sums.value();
}

SmallVector<Value> Decomposition::emitBackward(AttentionBackwardOp backward) {
  Value gradOutput = backward.getGradOutput();
  Value products = multiplyKeys(op.getQuery(), op.getKey());
  Value copy =
      generic(4, {perScore(products)}, perScore(temporary(places, real)),
              [](Point at) { return at.elements[0]; });
  Value weights = generic(4, {likeLse(op.getLse())},
                          perScore(finishScores(copy)), [](Point at) {
                            Expr score = at.elements[1];
                            return select(score == -kInfinity, 0.0,
                                          exponential(score - at.elements[0]));
                          });
  auto dropoutFactorAt = [&](const Point &at) {
    Row row = locate(at);
    return dropoutFactor(row, keyAt(at, row));
  };
  Value gradWeights = multiplyKeys(gradOutput, op.getValue());
  if (op.getDropoutP())
    gradWeights = generic(4, {}, perScore(gradWeights), [&](Point at) {
      return at.elements[0] * dropoutFactorAt(at);
    });
  Value deltas = findDeltas(backward);
  if (!backward.getGradCaptured().empty())
    deltas = balanceDeltas(backward, deltas, weights, gradWeights);
  Value gradScores =
      generic(4, {perScore(weights), perRow(deltas)}, perScore(gradWeights),
              [](Point at) {
                Expr weight = at.elements[0];
                return select(weight == 0.0, 0.0,
                              weight * (Expr(at.elements[2]) - at.elements[1]));
              });
  Value gradProducts =
      generic(4, {perScore(gradScores), perScore(products)},
              perScore(temporary(places, real)), [&](Point at) -> Expr {
                Var result = at.elements[0];
                Row row = locate(at);
                Expr key = keyAt(at, row);
                when(result != 0.0, [&] {
                  result = result * slope(at.elements[1], row, key);
                });
                return result;
              });
  if (op.getDropoutP())
    weights = generic(4, {}, perScore(weights), [&](Point at) {
      return at.elements[0] * dropoutFactorAt(at);
    });

  SmallVector<Value> results{
      generic(4, {perScore(multiplyValues(gradProducts, op.getKey()))},
              queryRows(backward.getGradQuery()),
              [](Point at) { return at.elements[0]; }),
      sumOverQueries(gradProducts, op.getQuery(), backward.getGradKey()),
      sumOverQueries(weights, gradOutput, backward.getGradValue())};
  if (Value gradient = backward.getGradSinks())
    results.push_back(sumSinks(deltas, gradient));
  for (auto [array, gradient] :
       llvm::zip(backward.getCaptured(), backward.getGradCaptured()))
    results.push_back(sumCaptured(gradScores, products, array, gradient));
  return results;
}
