//===- Scheduler.h - Which cluster does which work ------------------------===//
//
// Kernels are persistent and their order is a pure function of the arguments.
// So every role can work it out alone, and every run gives the same bits.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_SCHEDULES_SCHEDULER_H
#define ATTN_SCHEDULES_SCHEDULER_H

#include "Work.h"

namespace mlir::attn::schedules {

/// Made in the host function, just before its kernel is launched.
class Scheduler {
public:
  virtual ~Scheduler() = default;

  /// In the kernel: runs `body` for each of this cluster's tiles.
  virtual void forEachTile(function_ref<void(const Work &)> body) const = 0;

  /// In the host function, after the launch.
  virtual void finish(const Twine &name) const {}

  Expr clusters;
};

/// Deals out whole tiles, the longest first.
std::unique_ptr<Scheduler>
dealTiles(const Problem &problem, const Tiling &tiling, const Tuning &tuning);

/// Gives every cluster the same number of steps, cutting tiles where it must,
/// and combines their pieces in a second kernel.
std::unique_ptr<Scheduler>
splitKeys(const Problem &problem, const Tiling &tiling, const Tuning &tuning);

/// In the host function: how many tiles there are, at most.
Expr countTiles(const Problem &problem, const Tiling &tiling);

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_SCHEDULER_H
