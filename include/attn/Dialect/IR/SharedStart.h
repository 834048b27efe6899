//===- SharedStart.h - Code that all warps run before they part -----------===//

#ifndef ATTN_DIALECT_IR_SHAREDSTART_H
#define ATTN_DIALECT_IR_SHAREDSTART_H

#include "attn/Dialect/IR/Attn.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::attn {

/// The ops of a kernel's body, in order, that run once before the roles part.
///
/// Usually there are none, since a role's copy can drop what the role does not
/// need. But a kernel that starts with an `scf.parallel` searches for its work,
/// which is much code. Every role needs the result before its first load, and
/// each copy would be fetched from memory. So there, the scalars before the
/// roles' work are computed once, if they follow from the arguments and from
/// arrays that the kernel only reads. A kernel with an `attn.await_previous`
/// shares nothing.
SetVector<Operation *> findSharedStart(KernelOp kernel);

} // namespace mlir::attn

#endif // ATTN_DIALECT_IR_SHAREDSTART_H
