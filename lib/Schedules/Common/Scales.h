//===- Scales.h - The scales of a quantised row ---------------------------===//

#ifndef ATTN_SCHEDULES_COMMON_SCALES_H
#define ATTN_SCHEDULES_COMMON_SCALES_H

#include "Common/Problem.h"

namespace mlir::attn::schedules {

/// An f32 or e8m0 scale, as an f32.
Expr widenScale(const Expr &scale);

/// The leading four bits of an f32 scale. Their product with an e4m3 is exact
/// in bf16.
Expr shortenScale(const Expr &scale);
/// What a shortened scale must be multiplied by. It is from 1 up to 9/8.
Expr getShortfall(const Expr &scale);
/// Whether that is not 1 for some of them.
Expr anyFallsShort(ArrayRef<Expr> scales);

/// Whether multiplying by these scales, if any, can round a 16-bit value.
inline bool hasRoundingScales(const Parts &parts) {
  return parts.scales && parts.scales.type().getElementType().isF32();
}

/// Starts loading all the scales of a row, for `widenScale`.
SmallVector<Expr> loadScales(const NamedRow &row, Array array);

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_COMMON_SCALES_H
