//===- Overwrites.h - Shows that the threads of an op write apart ---------===//

#ifndef ATTN_ANALYSIS_OVERWRITES_H
#define ATTN_ANALYSIS_OVERWRITES_H

#include "WarpUniformity.h"

namespace mlir::attn::protocol {

/// The first op whose own threads may write over each other.
std::optional<ProtocolFinding> findOverwrite(KernelOp kernel,
                                             WarpUniformity &uniformity);

} // namespace mlir::attn::protocol

#endif // ATTN_ANALYSIS_OVERWRITES_H
