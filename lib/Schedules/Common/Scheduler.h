//===- Scheduler.h - Which cluster does which work ------------------------===//
//
// Kernels are persistent and their order is a pure function of the arguments.
// So every role can work it out alone, and every run gives the same bits.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_SCHEDULES_COMMON_SCHEDULER_H
#define ATTN_SCHEDULES_COMMON_SCHEDULER_H

#include "Common/BlockSequence.h"

namespace mlir::attn::schedules {

/// Some of a tile's blocks.
struct Split {
  /// Whether it completes the tile.
  Expr isFinal;
  /// If not, the number of its partial result among those of the launch.
  Expr partial;
  /// Only for a segment: whether it is merged with what that result holds.
  Expr resumes = {};
};

/// One iteration of the tile loop.
struct WorkItem {
  Tile tile;
  BlockSequence blocks;
  /// Only from a scheduler that splits tiles.
  std::optional<Split> split;
};

/// Says whether a sequence is this kernel's. Null stands for all of them. One
/// that is not has no tiles, while one without keys has tiles without blocks.
using Selection = std::function<Expr(const Sequence &)>;

/// Made in the host function, just before its kernel is launched.
class Scheduler {
public:
  virtual ~Scheduler() = default;

  /// In the kernel: the tile loop.
  virtual void forEachTile(function_ref<void(const WorkItem &)> body) const = 0;

  Expr clusters;
};

/// How many KV heads there are in all sequences, or in the one packed array.
Expr countUnits(const Problem &problem);
/// In the host function: how many tiles there are, at most.
Expr countTiles(const Problem &problem, const Tiling &tiling);

/// On the host: the tiles of tokens in one sequence or, at most, in all packed
/// ones together.
Expr countTokenTiles(const Problem &problem, const Tiling &tiling);
/// Where a packed sequence's tiles start among those.
Expr firstTokenTile(const Tiling &tiling, const Sequence &sequence);

/// The default of `sectionWaves`, below.
int64_t chooseSectionWaves(const Problem &problem);

/// Deals out whole tiles, the longest first. `sectionWaves` waves of them are
/// sorted together, or none if it is 0. `leavesGaps` says that `selection` may
/// drop many sequences. This may launch kernels that prepare the order.
std::unique_ptr<Scheduler> scheduleLongestFirst(const Problem &problem,
                                                const Tiling &tiling,
                                                Selection selection,
                                                int64_t sectionWaves,
                                                const Expr &leavesGaps = false);

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_COMMON_SCHEDULER_H
