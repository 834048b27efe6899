//===- Schedules.h - Which attention ops have a schedule ------------------===//

#ifndef ATTN_SCHEDULES_H
#define ATTN_SCHEDULES_H

#include "attn/Dialect/IR/Attn.h"
#include "llvm/Support/Error.h"

namespace mlir::attn {

/// Says why `attn-expand` would refuse `op`, once that is on memrefs.
llvm::Error checkSupported(AttentionOp op, Target target);

} // namespace mlir::attn

#endif // ATTN_SCHEDULES_H
