//===- Fragment.h - The type of a wgmma's tile in registers ---------------===//

#ifndef ATTN_SCHEDULES_COMMON_FRAGMENT_H
#define ATTN_SCHEDULES_COMMON_FRAGMENT_H

#include "Common/Problem.h"

namespace mlir::attn::schedules {

/// With the 64 rows that a warpgroup computes on SM90.
inline RankedTensorType fragment(int64_t columns, Type element) {
  constexpr int64_t kWgmmaRows = 64;
  return tileType(Distribution::Fragment, kWgmmaRows, columns, element);
}

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_COMMON_FRAGMENT_H
