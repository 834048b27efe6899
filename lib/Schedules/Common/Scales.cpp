//===- Scales.cpp - The scales of a quantised row -------------------------===//

#include "Common/Scales.h"
#include "Common/Bitcast.h"

#include <deque>

namespace mlir::attn::schedules {

// An e8m0 is the exponent of an f32, except that 255 is NaN. Its least value
// becomes 0, as any subnormal would in a kernel.
Expr widenScale(const Expr &scale) {
  if (scale.type().isF32())
    return scale;
  Expr exponent =
      bitcast(scale, builder().getI8Type()).cast(builder().getI32Type()) & 255;
  return select(exponent == 255, NAN,
                bitcast(exponent << 23, builder().getF32Type()));
}

constexpr int64_t kDroppedBits = 20;

Expr shortenScale(const Expr &scale) {
  return bitcast(bitcast(scale, builder().getI32Type()) & -(1 << kDroppedBits),
                 builder().getF32Type());
}

Expr anyFallsShort(ArrayRef<Expr> scales) {
  Expr bits = 0;
  for (const Expr &scale : scales)
    bits = bits | bitcast(scale, builder().getI32Type());
  return (bits & ((1 << kDroppedBits) - 1)) != 0;
}

// Without its exponent, no scale is 0 or too large to divide by.
Expr getShortfall(const Expr &scale) {
  constexpr int64_t kFraction = 0x7fffff, kOne = 0x3f800000;
  Expr fraction =
      bitcast((bitcast(scale, builder().getI32Type()) & kFraction) | kOne,
              builder().getF32Type());
  return fraction * reciprocal(shortenScale(fraction));
}

SmallVector<Expr> loadScales(const NamedRow &row, Array array) {
  Type held = array.type().getElementType();
  if (!held.isF32())
    held = builder().getI8Type();
  std::deque<Var> scales(array.type().getShape().back(), Expr(0).as(held));
  when(row.condition, [&] {
    for (auto [run, scale] : llvm::enumerate(scales)) {
      SmallVector<Expr> at = row.indices;
      at.push_back(int64_t(run));
      scale = bitcast(array.load(at), held);
    }
  });
  return {scales.begin(), scales.end()};
}

} // namespace mlir::attn::schedules
