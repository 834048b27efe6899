//===- MaskBounds.h - What the mask region does to a block ----------------===//

#ifndef ATTN_SCHEDULES_COMMON_MASKBOUNDS_H
#define ATTN_SCHEDULES_COMMON_MASKBOUNDS_H

#include "Common/UserCode.h"

namespace mlir::attn::schedules {

/// Both ends belong to it. For a truth value they are "surely" and "possibly".
struct Interval {
  Expr low;
  Expr high;
};

/// Batch, head, query and key.
using MaskArguments = std::array<Interval, 4>;

enum class MaskAxis : uint8_t { Batch, Head, Query, Key };

/// Whether the mask's result may depend on that argument.
bool reads(Region &mask, MaskAxis axis);

/// Bounds the mask over a block of scores, in a few instructions of one thread.
Interval boundMask(Region &mask, const MaskArguments &arguments);

/// Whether some load's address depends on the query or the key.
bool loadsAlongBlock(Region &mask);
/// Bounds the mask by the least and greatest elements that such loads give. It
/// takes a whole warp.
Interval scanMask(Region &mask, const MaskArguments &arguments);

/// Says exactly whether all and whether any of a block's scores are visible. It
/// takes a whole warp.
Interval classifyBlock(Region &mask, const MaskArguments &arguments);

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_COMMON_MASKBOUNDS_H
