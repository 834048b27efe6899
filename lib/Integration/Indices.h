//===- Indices.h - Symbolic sizes, and indices that survive reshapes ------===//

#ifndef ATTN_LIB_INTEGRATION_INDICES_H
#define ATTN_LIB_INTEGRATION_INDICES_H

#include "attn/Staged/Expr.h"

#include <deque>

namespace mlir::attn::raising {

/// A constant times a product of unknowns.
struct Size {
  /// A dimension of a tensor, or with `kScalar` an integer.
  using Unknown = std::pair<Value, int64_t>;
  static constexpr int64_t kScalar = -1;

  Size(int64_t factor = 1) : factor(factor) {}
  explicit Size(Unknown unknown) : unknowns{unknown} {}

  bool isStatic() const { return unknowns.empty(); }
  bool operator==(const Size &other) const;
  Size operator*(const Size &other) const;
  /// Nothing unless it is exact.
  std::optional<Size> operator/(const Size &divisor) const;
  staged::Expr emit() const;

  int64_t factor = 1;
  SmallVector<Unknown, 2> unknowns;
};

/// Traces sizes back through the ops that make tensors and compute shapes.
class Sizes {
public:
  Size of(Value value, int64_t dimension = Size::kScalar);
  SmallVector<Size> ofAll(Value tensor);

private:
  std::optional<Size> traceScalar(Value scalar);
  std::optional<Size> traceDimension(Value tensor, int64_t dimension);

  DenseMap<Size::Unknown, Size> traced;
  int depth = 0;
};

/// A variable that counts up to its extent, which is not 1. A reshape may find
/// that it is made of two.
struct Axis {
  Size extent;
  Axis *outer = nullptr, *inner = nullptr;
};

/// The digits of a number, most significant first. It ranges over the whole of
/// the dimension that it indexes, so that of a dimension of size 1 is empty.
using Index = SmallVector<Axis *, 2>;

/// All the axes of `indices`, in order, as far as they have been split.
Index digitsOf(ArrayRef<Index> indices);
Size extentOf(const Index &index);
bool areSame(ArrayRef<Index> a, ArrayRef<Index> b);
bool overlap(const Index &a, const Index &b);

class Axes {
public:
  Index create(const Size &extent);

  /// The row-major indices of element number `index` in an array of `sizes`.
  std::optional<SmallVector<Index>> delinearize(const Index &index,
                                                ArrayRef<Size> sizes);

  /// From indices into an array of shape `to` to those in one of shape `from`.
  std::optional<SmallVector<Index>>
  undoReshape(ArrayRef<Index> indices, ArrayRef<Size> to, ArrayRef<Size> from);

private:
  std::deque<Axis> all;
};

} // namespace mlir::attn::raising

#endif // ATTN_LIB_INTEGRATION_INDICES_H
