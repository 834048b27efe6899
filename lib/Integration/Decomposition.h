//===- Decomposition.h - Attention and its gradients as linalg ------------===//
//
// The steps over scores loop over (n, h, i, j) and perhaps a column c: the
// batch, the query head, the query's row and the key. Packed queries are one
// batch, and each row finds its sequence for itself. With `indices`, j is a
// place in the query's list.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_INTEGRATION_DECOMPOSITION_H
#define ATTN_LIB_INTEGRATION_DECOMPOSITION_H

#include "Arrays.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::attn::arrays {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

inline Expr exponential(const Expr &x) {
  return math::ExpOp::create(staged::builder(), x.value());
}

class Decomposition {
public:
  explicit Decomposition(AttentionOpInterface op);
  /// Returns what the op writes, in its order.
  SmallVector<Value> emit();

private:
  SmallVector<Value> emitForward();

  /// What a point of the loops stands for.
  struct Row {
    Expr batch, head, kvHead;
    /// Its position in its sequence, and that sequence's lengths.
    Expr query, queries, keys;
    /// Packed rows may lie outside every sequence.
    Expr exists;
  };
  Row locate(const Expr &entry, const Expr &head, const Expr &position);
  Row locate(const Point &point) {
    return locate(point.index(0), point.index(1), point.index(2));
  }
  /// Where a packed sequence begins and ends, clamped as the kernels do.
  static std::pair<Expr, Expr> getRange(Value offsets, const Expr &batch,
                                        const Expr &total);
  /// The key that j stands for.
  Expr keyAt(ArrayRef<Expr> point, const Row &row);
  Expr keyAt(const Point &point, const Row &row) {
    return keyAt(
        {point.index(0), point.index(1), point.index(2), point.index(3)}, row);
  }
  Expr isInWindow(const Row &row, const Expr &key);

  /// Puts indices in the order of the op's queries, keys and values.
  template <typename T>
  SmallVector<T> order(bool packed, T batch, T head, T row, T column) {
    SmallVector<T> indices{batch, row, head, column};
    if (op.getHeadsFirst())
      std::swap(indices[1], indices[2]);
    return {indices.begin() + packed, indices.end()};
  }
  Access queryRows(Value array) { return {array, order(isPacked, n, h, i, j)}; }
  Access perRow(Value array) { return {array, {n, h, i}}; }
  Access likeLse(Value array) {
    return isPacked ? Access{array, {h, i}} : perRow(array);
  }
  Access perScore(Value array) { return {array, {n, h, i, j}}; }

  Value temporary(ArrayRef<Expr> inner, Type element);
  Value findSequences();
  /// Q, K or V, with what may go with it.
  struct Parts {
    Value first, scales, tail;
  };
  Expr element(const Parts &parts, SmallVector<Expr> indices);
  Expr gather(const Parts &parts, const Row &row, const Expr &key,
              const Expr &column);
  Expr descale(Value factor, const Row &row);
  Expr sink(const Point &point);
  Expr evaluate(Region &region, ArrayRef<Expr> arguments);

  /// The score before the score region.
  Expr cappedScore(const Expr &product, const Row &row);
  /// 0 for a weight that is dropped, and otherwise its gain.
  Expr dropoutFactor(const Row &row, const Expr &key);

  /// These take arrays that are shaped like Q or O, and like K or V.
  Value multiplyKeys(Value queries, Value keys);
  Value finishScores(Value products);
  Value multiplyValues(Value weights, Value values);

  // In DecomposeBackward.cpp.
  SmallVector<Value> emitBackward(AttentionBackwardOp backward);
  Value findDeltas(AttentionBackwardOp backward);
  Value balanceDeltas(AttentionBackwardOp backward, Value deltas, Value weights,
                      Value gradWeights);
  Expr slope(const Expr &product, const Row &row, const Expr &key);
  Value sumOverQueries(Value weights, Value queries, Value gradient);
  void forEachNonzero(Value scores,
                      function_ref<void(ArrayRef<Expr>, const Expr &)> visit);
  Value sumOverLists(Value weights, Value queries, Value gradient);
  Value sumSinks(Value deltas, Value gradient);
  Value sumCaptured(Value gradScores, Value products, Value array,
                    Value gradient);

  AttentionOpInterface op;
  bool onTensors, isPacked;
  /// Whether no indexing map can say where a key lies, whether it exists or
  /// what scales it.
  bool isRagged;
  Type real;
  AffineExpr n, h, i, j, c;
  Expr outer, heads, rows, mostKeys;
  /// How far j runs.
  Expr places;
  int64_t group;
  Value sequences;
  SmallVector<Value> temporaries;
};

} // namespace mlir::attn::arrays

#endif // ATTN_LIB_INTEGRATION_DECOMPOSITION_H
