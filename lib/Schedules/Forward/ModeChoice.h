//===- ModeChoice.h - Choosing between prefill and decoding ---------------===//

#ifndef ATTN_SCHEDULES_FORWARD_MODECHOICE_H
#define ATTN_SCHEDULES_FORWARD_MODECHOICE_H

#include "Common/Scheduler.h"
#include "Configs.h"

namespace mlir::attn::schedules {

struct ForwardKernels {
  const Tiling &prefill, &decode;
  /// Whether prefill would use its form for short sequences.
  Expr hasShortKernel;
  /// These emit the launches of one mode, for the selected sequences.
  function_ref<void(const Selection &, const Expr &leavesGaps)> prefills;
  function_ref<void(Selection)> decodes;
};

/// Emits the guards under which a launch prefills, decodes or does both.
void chooseMode(const Problem &problem, const ScheduleOptions &options,
                const ForwardKernels &kernels);

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_FORWARD_MODECHOICE_H
