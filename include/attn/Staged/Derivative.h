//===- Derivative.h - Differentiating a scalar region ---------------------===//

#ifndef ATTN_STAGED_DERIVATIVE_H
#define ATTN_STAGED_DERIVATIVE_H

#include "attn/Staged/Expr.h"

namespace mlir::attn::staged {

/// A region with the arguments of `region`, which yields the f32 derivative of
/// its result by `variable`: one of its arguments or of its ops' results. What
/// passes through an integer, as a comparison does, counts as constant.
std::unique_ptr<Region> differentiate(Region &region, Value variable);

/// A region with the arguments of `region`, which yields one of its values.
std::unique_ptr<Region> yielding(Region &region, Value value);

/// The first op of `region` whose derivative is not known, or null.
Operation *findUndifferentiable(Region &region);

/// Whether weights that sum to `total` are all of their row's, up to the
/// rounding of O and of `lse`. A backward pass may be given only some of the
/// keys, as in a ring of GPUs.
inline Expr isWholeRow(const Expr &total, const Expr &lse) {
  return abs(total - 1.0) < min(0x1p-9 + abs(lse) * 0x1p-22, 0.5);
}

} // namespace mlir::attn::staged

#endif // ATTN_STAGED_DERIVATIVE_H
