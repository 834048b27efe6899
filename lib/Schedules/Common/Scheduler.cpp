//===- Scheduler.cpp - Counting the tiles that schedulers hand out --------===//

#include "Common/Scheduler.h"

namespace mlir::attn::schedules {

/// Sequence `b` of packed queries owns the tiles from `start / tokens + b` on,
/// which needs no sum over the lengths and wastes at most a tile for each.
Expr countTokenTiles(const Problem &problem, const Tiling &tiling) {
  Expr queries = problem.query.size(-3);
  return problem.queryOffsets ? queries / tiling.tokens() + problem.batch
                              : ceilDiv(queries, tiling.tokens());
}

Expr firstTokenTile(const Tiling &tiling, const Sequence &sequence) {
  return sequence.queryStart / tiling.tokens() + sequence.batch;
}

Expr countUnits(const Problem &problem) {
  return (problem.queryOffsets ? 1 : problem.batch) * problem.kvHeads;
}

Expr countTiles(const Problem &problem, const Tiling &tiling) {
  return countTokenTiles(problem, tiling) * countUnits(problem) *
         tiling.headTiles;
}

} // namespace mlir::attn::schedules
