//===- PackedTiles.h - Which packed sequence a tile belongs to ------------===//

#ifndef ATTN_SCHEDULES_COMMON_PACKEDTILES_H
#define ATTN_SCHEDULES_COMMON_PACKEDTILES_H

#include "Common/Scheduler.h"

namespace mlir::attn::schedules {

/// For one of the `tokenTiles` of all packed sequences: its sequence, and its
/// number there, which may lie beyond the tokens.
inline std::pair<Sequence, Expr> findPackedTile(const Problem &problem,
                                                const Tiling &tiling,
                                                const Expr &tokenTile,
                                                const Expr &tokenTiles) {
  Var low = 0, high = problem.batch;
  loopWhile([&] { return high - low > 1; },
            [&] {
              Expr middle = (low + high) / 2;
              Expr beyond =
                  firstTokenTile(tiling, problem.sequence(middle)) <= tokenTile;
              high = select(beyond, high, middle);
              low = select(beyond, middle, low);
            });
  Sequence sequence = problem.sequence(low);
  Expr own = tokenTile - firstTokenTile(tiling, sequence);
  // Rows before the first offset belong to no sequence.
  return {sequence, select(own < 0, tokenTiles, own)};
}

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_COMMON_PACKEDTILES_H
