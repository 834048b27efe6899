//===- Schedules.h - Which attention ops have a schedule ------------------===//

#ifndef ATTN_SCHEDULES_H
#define ATTN_SCHEDULES_H

#include "attn/Dialect/IR/Attn.h"
#include "llvm/Support/Error.h"

namespace mlir::attn {

/// Says why `attn-expand` would refuse `op`, once that is on memrefs.
llvm::Error checkSupported(AttentionOpInterface op, Target target);

/// Whether `convert-attn-to-nvvm` takes `op` without its math library, if that
/// is of arith or math.
bool canLowerInKernel(Operation *op);

} // namespace mlir::attn

#endif // ATTN_SCHEDULES_H
