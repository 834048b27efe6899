//===- Tma.cpp - Which arrays TMA can address -----------------------------===//

#include "attn/Layout/Tma.h"

#include <algorithm>

namespace mlir::attn {

std::string explainTmaObstacle(std::span<const int64_t> sizes,
                               std::span<const int64_t> strides, int64_t offset,
                               int64_t elementBits) {
  if (std::ranges::count(sizes, 0))
    return "";
  if (sizes.empty() || (strides.back() != 1 && sizes.back() != 1))
    return "must have a last dimension of stride 1";
  auto isStep = [&](int64_t elements) {
    return elements == kUnknown || isTmaStep(elements, elementBits);
  };
  for (size_t dimension = 0; dimension + 1 < sizes.size(); ++dimension)
    if (sizes[dimension] != 1 && !isStep(strides[dimension]))
      return "has a stride of " + std::to_string(strides[dimension]) +
             ", but each must be a multiple of 16 bytes and not negative";
  if (!isStep(offset))
    return "has an offset of " + std::to_string(offset) +
           ", which must be a multiple of 16 bytes and not negative";
  return "";
}

} // namespace mlir::attn
