//===- Margins.h - Zeroing packed rows that belong to no sequence ---------===//

#ifndef ATTN_SCHEDULES_BACKWARD_MARGINS_H
#define ATTN_SCHEDULES_BACKWARD_MARGINS_H

#include "Backward/Sweep.h"

namespace mlir::attn::schedules {

/// On the host. Launches a kernel that zeroes the gradients' packed rows before
/// the first sequence and after the last, which no tile owns.
void launchClearMargins(const Twine &name, const Problem &problem,
                        const Gradients &gradients);

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_BACKWARD_MARGINS_H
