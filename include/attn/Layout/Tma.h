//===- Tma.h - Which arrays TMA can address -------------------------------===//

#ifndef ATTN_LAYOUT_TMA_H
#define ATTN_LAYOUT_TMA_H

#include "attn/Layout/SmemLayout.h"

#include <cstdint>
#include <limits>
#include <span>
#include <string>

namespace mlir::attn {

/// A size, stride or offset that only the launch will know, and check.
constexpr int64_t kUnknown = std::numeric_limits<int64_t>::min();

/// A tensor map's strides are fewer bytes than this.
constexpr int64_t kTmaStrideLimit = int64_t(1) << 40;

/// Whether TMA can step by so many elements, as a stride or an offset. `Number`
/// is an integer, or an expression that a launch evaluates.
template <typename Number>
auto isTmaStep(const Number &elements, int64_t elementBits) {
  return (elements >= 0) & ((elements & (kVectorBits / elementBits - 1)) == 0);
}

/// Why TMA cannot address an array, in words that follow the array's name.
/// Empty if it can. Strides and the offset count elements.
///
/// Each row must be contiguous and start on a multiple of 16 bytes, and nothing
/// may run backwards. The stride of a dimension of size 1 is never used.
std::string explainTmaObstacle(std::span<const int64_t> sizes,
                               std::span<const int64_t> strides, int64_t offset,
                               int64_t elementBits);

} // namespace mlir::attn

#endif // ATTN_LAYOUT_TMA_H
