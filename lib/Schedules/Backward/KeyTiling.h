//===- KeyTiling.h - Tiling the keys as if they were queries --------------===//

#ifndef ATTN_SCHEDULES_BACKWARD_KEYTILING_H
#define ATTN_SCHEDULES_BACKWARD_KEYTILING_H

#include "Common/BlockSequence.h"

namespace mlir::attn::schedules {

/// The problem with keys and queries exchanged, so that the components which
/// deal out tiles and find their blocks do that for keys.
struct KeyTiling {
  KeyTiling(const Problem &original, int64_t rows, int64_t block,
            int64_t cluster = 1);

  /// The same tile of the original problem, and its blocks.
  std::pair<Tile, BlockSequence> restore(const Tile &exchanged,
                                         BlockSequence blocks) const;

  const Problem &original;
  Region mask;
  Problem transposed;
  /// A tile's blocks are those that any head of its group needs.
  Tiling tiling;
};

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_BACKWARD_KEYTILING_H
