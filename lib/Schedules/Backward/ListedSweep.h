//===- ListedSweep.h - The sweeps over lists of keys ----------------------===//
//
// No two tokens share their keys, so a sweep stays within one token. Its two
// sides are the heads of a group and the places of their list, whose keys are
// gathered. The chips' kernels are those of other sweeps.
//
// Owned heads sum their whole dQ. Owned places sum only one token's terms of dK
// and dV, which `KeySums` adds up.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_SCHEDULES_BACKWARD_LISTEDSWEEP_H
#define ATTN_SCHEDULES_BACKWARD_LISTEDSWEEP_H

#include "Backward/KeySums.h"

namespace mlir::attn::schedules {

/// On the host: `launchSweeps` for a problem with `indices`.
void launchListedSweeps(const Twine &name, const Problem &problem,
                        const SweepSchedule &schedule,
                        const Gradients &gradients,
                        const Statistics &statistics, const KeySums &sums);

/// The same for a task that owns queries, which needs no `sums`.
void launchOverHeads(const Twine &name, const Problem &problem,
                     const SweepSchedule &schedule, const Gradients &gradients,
                     const Statistics &statistics);

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_BACKWARD_LISTEDSWEEP_H
