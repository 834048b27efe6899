//===- Decompose.cpp - attn.attention as linalg ---------------------------===//

#include "Decomposition.h"
#include "Rewrites.h"
#include "attn/OperandChecks.h"
#include "attn/Staged/Derivative.h"
#include "attn/Staged/Dropout.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::arrays;
using namespace mlir::attn::staged;

static Expr offset(Value array, const Expr &batch) {
  return load(array, {batch}).cast(builder().getIndexType());
}

std::pair<Expr, Expr> Decomposition::getRange(Value offsets, const Expr &batch,
                                              const Expr &total) {
  Expr begin = clamp(offset(offsets, batch), 0, total);
  return {begin, clamp(offset(offsets, batch + 1), begin, total)};
}

Decomposition::Decomposition(AttentionOpInterface op)
    : op(op), onTensors(isa<TensorType>(op.getQuery().getType())),
      isPacked(op.getCuSeqlensQ()),
      isRagged(isPacked || op.getCuSeqlensK() || op.getSeqlensK() ||
               op.getIndices() || op.getQScales() || op.getKScales() ||
               op.getVScales() || op.getKTail() || op.getVTail()) {
  Value query = op.getQuery(), key = op.getKey();
  real = getElementTypeOrSelf(query).isF64() ? builder().getF64Type()
                                             : Type(builder().getF32Type());
  bindDims(op.getContext(), n, h, i, j, c);
  auto fromEnd = [](Value array, int64_t distance) {
    return size(array, cast<ShapedType>(array.getType()).getRank() - distance);
  };
  int64_t headsAt = op.getHeadsFirst() ? 3 : 2, rowsAt = 5 - headsAt;
  outer = isPacked ? 1 : size(query, 0);
  heads = fromEnd(query, headsAt);
  group = *heads.known() / *fromEnd(key, headsAt).known();
  rows = fromEnd(query, rowsAt);
  mostKeys = fromEnd(key, rowsAt);
  if (Value table = op.getPageTable())
    mostKeys = select(size(key, 0) == 0, 0, mostKeys * size(table, 1));
  places = op.getIndices() ? fromEnd(op.getIndices(), 1) : mostKeys;
}

Value Decomposition::temporary(ArrayRef<Expr> inner, Type element) {
  SmallVector<Expr> sizes{outer, heads, rows};
  llvm::append_range(sizes, inner);
  return temporaries.emplace_back(allocate(onTensors, sizes, element));
}

/// For each packed row, how many offsets lie at or before it.
Value Decomposition::findSequences() {
  temporaries.push_back(allocate(onTensors, rows, builder().getI32Type()));
  return generic(2, {{op.getCuSeqlensQ(), {h}}},
                 {fill(temporaries.back(), 0), {n}}, [](Point at) {
                   Expr count = at.elements[1];
                   return select(at.index(0) >= at.elements[0], count + 1,
                                 count);
                 });
}

Decomposition::Row Decomposition::locate(const Expr &entry, const Expr &head,
                                         const Expr &position) {
  Row row{entry, head, {}, position, rows, {}, true};
  row.kvHead = row.head / group;
  Var batch = row.batch, query = row.query, queries = rows, keys = mostKeys;
  if (isPacked) {
    batch = offset(sequences, row.query) - 1;
    row.exists = (batch >= 0) & (batch + 1 < size(op.getCuSeqlensQ(), 0));
  }
  when(row.exists, [&] {
    if (Value offsets = op.getCuSeqlensQ()) {
      auto [begin, end] = getRange(offsets, batch, rows);
      query = query - begin;
      queries = end - begin;
    }
    if (Value offsets = op.getCuSeqlensK()) {
      auto [begin, end] = getRange(offsets, batch, mostKeys);
      keys = end - begin;
    }
    if (Value lengths = op.getSeqlensK())
      keys = clamp(offset(lengths, batch), 0, keys);
  });
  row.batch = batch;
  row.query = query;
  row.queries = queries;
  row.keys = keys;
  return row;
}

Expr Decomposition::keyAt(ArrayRef<Expr> point, const Row &row) {
  Value lists = op.getIndices();
  if (!lists)
    return point[3];
  bool isShared = size(lists, isPacked ? 1 : 2).is(1);
  const Expr at[] = {point[0], point[2], isShared ? 0 : row.kvHead, point[3]};
  return load(lists, ArrayRef(at).drop_front(isPacked))
      .cast(builder().getIndexType());
}

Expr Decomposition::isInWindow(const Row &row, const Expr &key) {
  Expr ahead = key - row.query;
  if (!op.getTopLeft())
    ahead = ahead - (row.keys - row.queries);
  Expr visible = isRagged ? row.exists & (key < row.keys) : true;
  Type index = builder().getIndexType();
  if (op.getIndices())
    visible = visible & (key >= 0);
  if (op.getCausal())
    visible = visible & (ahead <= 0);
  if (Value left = op.getWindowLeft())
    visible = visible & (-ahead <= Expr(left).cast(index));
  if (Value right = op.getWindowRight())
    visible = visible & (ahead <= Expr(right).cast(index));
  return visible;
}

static int64_t getColumns(Value array) {
  return array ? cast<ShapedType>(array.getType()).getShape().back() : 0;
}

Expr Decomposition::element(const Parts &parts, SmallVector<Expr> indices) {
  Expr column = indices.back();
  auto loadAt = [&](Value array, const Expr &own) {
    indices.back() = own;
    return load(array, indices).cast(real);
  };
  int64_t columns = getColumns(parts.first);
  Expr own = parts.tail ? min(column, columns - 1) : column;
  Expr result = loadAt(parts.first, own);
  if (parts.scales)
    result = result *
             loadAt(parts.scales, own / (columns / getColumns(parts.scales)));
  if (!parts.tail)
    return result;
  return select(column < columns, result,
                loadAt(parts.tail, max(column - columns, 0)));
}

Expr Decomposition::gather(const Parts &parts, const Row &row, const Expr &key,
                           const Expr &column) {
  Value cache = parts.first;
  Expr batch = row.batch, position = key, exists = true;
  if (Value table = op.getPageTable()) {
    Expr pageSize = size(cache, op.getHeadsFirst() ? 2 : 1);
    batch =
        load(table, {row.batch, key / pageSize}).cast(builder().getIndexType());
    exists = (batch >= 0) & (batch < size(cache, 0));
    batch = select(exists, batch, 0);
    position = key % pageSize;
  } else if (Value offsets = op.getCuSeqlensK()) {
    position = getRange(offsets, row.batch, mostKeys).first + key;
  }
  Expr found = element(parts, order(bool(op.getCuSeqlensK()), batch, row.kvHead,
                                    position, column));
  return select(exists, found, 0.0);
}

Expr Decomposition::descale(Value factor, const Row &row) {
  if (factor == nullptr)
    return 1.0;
  if (!isa<ShapedType>(factor.getType()))
    return factor;
  return load(factor, {row.batch, row.kvHead});
}

Expr Decomposition::sink(const Point &point) {
  return op.getSinks() ? load(op.getSinks(), {point.index(1)}) : -kInfinity;
}

/// Copies a score or mask region here, and clamps the indices of its loads.
Expr Decomposition::evaluate(Region &region, ArrayRef<Expr> arguments) {
  IRMapping copies;
  for (auto [own, given] : llvm::zip(region.getArguments(), arguments))
    copies.map(own, given.as(own.getType()));
  for (Operation &inner : region.front().without_terminator()) {
    if (!isa<memref::LoadOp>(inner) &&
        inner.getName().getStringRef() != "tensor.extract") {
      builder().clone(inner, copies);
      continue;
    }
    Value array = inner.getOperand(0);
    SmallVector<Expr> indices;
    for (Value index : inner.getOperands().drop_front())
      indices.push_back(clamp(copies.lookupOrDefault(index), 0,
                              size(array, indices.size()) - 1));
    copies.map(inner.getResult(0), load(array, indices).value());
  }
  return copies.lookupOrDefault(region.front().back().getOperand(0));
}

Expr Decomposition::cappedScore(const Expr &product, const Row &row) {
  Expr score = product * op.getScale() * descale(op.getQDescale(), row) *
               descale(op.getKDescale(), row);
  Value cap = op.getSoftcap();
  return cap ? select(Expr(cap) == 0.0, score, cap * tanh(score / cap)) : score;
}

Expr Decomposition::dropoutFactor(const Row &row, const Expr &key) {
  Value chance = op.getDropoutP();
  if (!chance)
    return 1.0;
  Dropout dropout(chance, load(op.getDropoutSeed(), {0}), row.batch);
  return select(dropout.keeps(row.head, row.query, key), Dropout::gain(chance),
                0.0);
}

Value Decomposition::multiplyKeys(Value queries, Value keys) {
  SmallVector<Access> inputs{{queries, order(isPacked, n, h, i, c)}};
  if (!isRagged)
    inputs.push_back({keys, order(false, n, h.floorDiv(group), j, c)});
  Value zeros = fill(temporary(places, real), 0.0);
  return generic(5, inputs, perScore(zeros), [&](Point at) -> Expr {
    Expr query = Expr(at.elements[0]).cast(real);
    if (!isRagged)
      return at.elements.back() + query * Expr(at.elements[1]).cast(real);
    Var sum = at.elements.back();
    Row row = locate(at);
    Expr key = keyAt(at, row), column = at.index(4);
    if (op.getQScales())
      query = element(
          {queries, op.getQScales()},
          order(isPacked, at.index(0), at.index(1), at.index(2), column));
    Parts parts{keys, op.getKScales(), op.getKTail()};
    when(isInWindow(row, key),
         [&] { sum = sum + query * gather(parts, row, key, column); });
    return sum;
  });
}

Value Decomposition::finishScores(Value products) {
  return generic(4, {}, perScore(products), [&](Point at) -> Expr {
    Row row = locate(at);
    Expr key = keyAt(at, row);
    Var result = Expr(-kInfinity).cast(real);
    when(isInWindow(row, key), [&] {
      Expr score = cappedScore(at.elements[0], row);
      if (!op.getScore().empty())
        score = evaluate(op.getScore(),
                         {score, row.batch, row.head, row.query, key});
      if (!op.getMask().empty())
        score = select(
            evaluate(op.getMask(), {row.batch, row.head, row.query, key}),
            score, -kInfinity);
      result = score.cast(real);
    });
    return result;
  });
}

Value Decomposition::multiplyValues(Value weights, Value values) {
  SmallVector<Access> inputs{perScore(weights)};
  if (!isRagged)
    inputs.push_back({values, order(false, n, h.floorDiv(group), j, c)});
  Expr columns = getColumns(values) + getColumns(op.getVTail());
  Value zeros = fill(temporary(columns, real), 0.0);
  return generic(5, inputs, {zeros, {n, h, i, c}}, [&](Point at) -> Expr {
    Expr weight = at.elements[0];
    if (!isRagged)
      return at.elements.back() + weight * Expr(at.elements[1]).cast(real);
    // Keys that are not in use may hold anything, and 0 times NaN is NaN.
    Var sum = at.elements.back();
    Row row = locate(at);
    Expr key = keyAt(at, row), column = at.index(4);
    Parts parts{values, op.getVScales(), op.getVTail()};
    when(isInWindow(row, key),
         [&] { sum = sum + weight * gather(parts, row, key, column); });
    return sum;
  });
}

SmallVector<Value> Decomposition::emitForward() {
  Value scores = finishScores(multiplyKeys(op.getQuery(), op.getKey()));

  Value peaks = generic(3, {}, perRow(temporary({}, real)),
                        [&](Point at) { return sink(at); });
  peaks = generic(4, {perScore(scores)}, perRow(peaks),
                  [](Point at) { return max(at.elements[0], at.elements[1]); });
  peaks = generic(3, {}, perRow(peaks), [](Point at) {
    Expr peak = at.elements[0];
    return select(peak == -kInfinity, 0.0, peak);
  });
  Value weights = generic(4, {perRow(peaks)}, perScore(scores), [](Point at) {
    return exponential(Expr(at.elements[1]) - at.elements[0]);
  });
  Value sums =
      generic(3, {perRow(peaks)}, perRow(temporary({}, real)),
              [&](Point at) { return exponential(sink(at) - at.elements[0]); });
  sums = generic(4, {perScore(weights)}, perRow(sums), [](Point at) {
    return Expr(at.elements[0]) + at.elements[1];
  });

  // Runs `body` on the rows that exist. The others keep what they hold.
  auto write = [&](const Point &at, function_ref<Expr(const Row &)> body) {
    Row row = locate(at);
    Var result = at.elements.back();
    when(row.exists, [&] { result = body(row).cast(result.type()); });
    return Expr(result);
  };
  if (op.getDropoutP())
    weights = generic(4, {}, perScore(weights), [&](Point at) {
      Row row = locate(at);
      return at.elements[0] * dropoutFactor(row, keyAt(at, row));
    });
  Value totals = multiplyValues(weights, op.getValue());
  SmallVector<Value> results{
      generic(4, {perScore(totals), perRow(sums)}, queryRows(op.getOutput()),
              [&](Point at) {
                return write(at, [&](const Row &row) {
                  Expr total = at.elements[0], sum = at.elements[1];
                  return select(sum == 0.0, 0.0,
                                total / sum * descale(op.getVDescale(), row));
                });
              })};
  if (op.getLse()) {
    results.push_back(generic(
        3, {perRow(peaks), perRow(sums)}, likeLse(op.getLse()), [&](Point at) {
          return write(at, [&](const Row &) {
            return Expr(at.elements[0]) +
                   math::LogOp::create(builder(), at.elements[1]);
          });
        }));
  }
  return results;
}

SmallVector<Value> Decomposition::emit() {
  if (isPacked)
    sequences = findSequences();
  auto backward = dyn_cast<AttentionBackwardOp>(*op);
  SmallVector<Value> results =
      backward ? emitBackward(backward) : emitForward();
  if (!onTensors)
    for (Value buffer : temporaries)
      memref::DeallocOp::create(builder(), buffer);
  return results;
}

LogicalResult attn::decompose(AttentionOpInterface op) {
  if (isa<AttentionBackwardOp>(op))
    if (Operation *inner = findUndifferentiable(op.getScore()))
      return inner->emitError("unsupported: the derivative of '")
             << inner->getName() << "' is not known";
  if (op->walk([](RoundedOp rounded) {
          rounded.emitError("unsupported: upstream dialects cannot choose a "
                            "rounding direction");
          return WalkResult::interrupt();
        }).wasInterrupted())
    return failure();
  Staging staging(OpBuilder(op), op.getLoc());
  emitOperandChecks(op, [](Value array, int64_t dimension) {
    return size(array, dimension).value();
  });
  SmallVector<Value> results = Decomposition(op).emit();
  op->replaceAllUsesWith(ArrayRef(results).take_front(op->getNumResults()));
  op->erase();
  return success();
}
