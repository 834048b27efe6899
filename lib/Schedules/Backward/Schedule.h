//===- Schedule.h - The kernels of the sweeps -----------------------------===//

#ifndef ATTN_SCHEDULES_BACKWARD_SCHEDULE_H
#define ATTN_SCHEDULES_BACKWARD_SCHEDULE_H

#include "Backward/Sweep.h"
#include "Configs.h"

namespace mlir::attn::schedules {

/// How many columns of gradients one task can sum.
int64_t getSm90TaskColumns(const Problem &problem);
int64_t getSm100TaskColumns(const Problem &problem);

/// Each warpgroup takes 64 rows from products to sums, in registers.
SweepSchedule scheduleSm90Sweep(const Problem &problem, const Task &task,
                                const Overrides &overrides);

/// A key sweep for heads up to 256 in which one warpgroup sums dK and another
/// dV. It can also store dS.
bool suitsChains(const Problem &problem);
SweepSchedule scheduleSm90Chains(const Problem &problem, bool storesScores,
                                 const Overrides &overrides);

/// Products and sums lie in TMEM, and up to four warpgroups share each block.
SweepSchedule scheduleSm100Sweep(const Problem &problem, const Task &task,
                                 const Overrides &overrides);

/// Whether shared memory is too small for 128 owned rows.
inline bool isWide(const Problem &problem) {
  return std::max(problem.keyDim, problem.valueDim) > 256;
}

/// Whether a thread holds more than a score and a dP for each element.
inline bool hasScoreCode(const Problem &problem) {
  return problem.score || problem.mask || problem.softcap.exists() ||
         problem.dropout.exists() || problem.indices;
}

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_BACKWARD_SCHEDULE_H
