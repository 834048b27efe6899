//===- Inputs.h - Deciding which inputs are read through a copy -----------===//

#ifndef ATTN_SCHEDULES_COMMON_INPUTS_H
#define ATTN_SCHEDULES_COMMON_INPUTS_H

#include "Common/Problem.h"

namespace mlir::attn::schedules {

/// The columns that share a scale in MXFP8.
constexpr int64_t kMxRun = 32;

/// Whether prefill can multiply Q and K as they come, in MXFP8. `repackInputs`
/// then leaves Q narrow.
bool suitsBlockScales(const Problem &problem);

/// On the host. Launches kernels that copy each input that TMA cannot address
/// to the workspace (unless threads read it in place), as well as a query that
/// must be widened, and makes the problem refer to the copies.
void repackInputs(Problem &problem, const Twine &name);

/// On the host. Scores magnify the rounding of a K that is multiplied by its
/// scales. This makes the problem avoid it, if need be by taking the scaled
/// columns twice, for which it launches a kernel that copies Q.
void avoidRoundingKeys(Problem &problem, const Twine &name);

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_COMMON_INPUTS_H
