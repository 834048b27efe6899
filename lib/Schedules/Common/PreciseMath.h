//===- PreciseMath.h - Elementary functions of f64 ------------------------===//
//
// A GPU has only approximations of these, in f32. Apart from `rsqrt`, the
// versions here are within 0.52 units in the last place, so a result that f64
// can hold is exact, as log2(8) and 3^5 are. Each takes about a hundred
// instructions.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_SCHEDULES_COMMON_PRECISEMATH_H
#define ATTN_SCHEDULES_COMMON_PRECISEMATH_H

#include "attn/Staged/Expr.h"

namespace mlir::attn::schedules::precise {

using staged::Expr;

Expr exp(const Expr &x);
Expr exp2(const Expr &x);
Expr log(const Expr &x);
Expr log2(const Expr &x);
Expr tanh(const Expr &x);
/// These two lose digits beyond 2^40.
Expr sin(const Expr &x);
Expr cos(const Expr &x);
Expr rsqrt(const Expr &x);
Expr pow(const Expr &x, const Expr &y);

} // namespace mlir::attn::schedules::precise

#endif // ATTN_SCHEDULES_COMMON_PRECISEMATH_H
