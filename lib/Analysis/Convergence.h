//===- Convergence.h - Shows that the threads of each op act as one -------===//

#ifndef ATTN_ANALYSIS_CONVERGENCE_H
#define ATTN_ANALYSIS_CONVERGENCE_H

#include "WarpUniformity.h"

namespace mlir::attn::protocol {

/// The first op that a warp or warpgroup must run as one, but that only some of
/// its threads may reach, or that they may give different operands.
std::optional<ProtocolFinding> findSplitWarp(KernelOp kernel,
                                             WarpUniformity &uniformity);

} // namespace mlir::attn::protocol

#endif // ATTN_ANALYSIS_CONVERGENCE_H
