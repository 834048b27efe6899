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

} // namespace mlir::attn::staged

#endif // ATTN_STAGED_DERIVATIVE_H
