//===- Verifiers.h - Checks that several ops share ------------------------===//
//
// MLIR verifies ops in order, and dominance last. An op's own verifier may so
// rely on its ancestors and on earlier declarations, but on nothing else. Most
// checks of the whole kernel are in `KernelOp::verifyRegions`.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_DIALECT_IR_VERIFIERS_H
#define ATTN_LIB_DIALECT_IR_VERIFIERS_H

#include "attn/Dialect/IR/Attn.h"

namespace mlir::attn {

inline KernelOp getKernel(Operation *op) {
  return op->getParentOfType<KernelOp>();
}

/// The role that runs `op`, which lies inside an `attn.on`.
inline RoleOp getRunningRole(Operation *op) {
  return op->getParentOfType<OnOp>().getRoleOp();
}

/// Checks that `handle` is the result of a `name` op that comes before `user`.
LogicalResult verifyDeclared(Operation *user, Value handle, StringRef name);

/// The declaration behind `handle`, or null after an error.
template <typename Declaration>
Declaration getDeclaration(Operation *user, Value handle) {
  if (failed(verifyDeclared(user, handle, Declaration::getOperationName())))
    return {};
  return handle.getDefiningOp<Declaration>();
}

/// Adds a note that points at a declaration.
LogicalResult noteDeclaration(InFlightDiagnostic error, Operation *declaration);

/// Checks an optional index into the `count` things of `declaration`.
LogicalResult verifyIndex(Operation *op, OpFoldResult index, int64_t count,
                          StringRef things, Operation *declaration);

/// Checks a use of one of the mbarriers of an `attn.barrier`.
LogicalResult verifyBarrierUse(Operation *op, Value barrier,
                               OpFoldResult index);

/// Refuses `feature` in a kernel for SM90.
LogicalResult verifyHasTensorMemory(Operation *op, StringRef feature);

/// Checks that storage is one tile rather than several stages.
LogicalResult verifyOneStage(Operation *op, Value storage);

/// The row of its source at which `tile` starts, if it is a constant slice.
int64_t getKnownFirstRow(Value tile);

/// Refuses a tile with a general swizzle.
LogicalResult verifyNoXor(Operation *op, SmemType tile);

/// Checks that `memory` is an argument of the kernel around `op`.
LogicalResult verifyKernelArgument(Operation *op, Value memory);

/// Checks that rows of `memory` are dense and 16 bytes aligned, as far as its
/// type says.
LogicalResult verifyAlignedRows(Operation *op, MemRefType memory);

/// Checks the shapes of the tiles that `op` takes and gives, and that its role
/// can hold them.
LogicalResult verifyTiles(Operation *op);

/// Checks a score, mask or map region.
LogicalResult verifyScalarRegion(Region &region, StringRef name,
                                 TypeRange arguments, Type result);

/// Checks that a kernel holds only what can be lowered.
LogicalResult verifyKernelBody(KernelOp kernel);

/// Checks that each slot has one origin, and is used as that side may.
LogicalResult verifySlots(KernelOp kernel);

/// Checks that memory of this type can be added to atomically.
LogicalResult verifyAddable(Operation *op, Type element);

/// Whether a kernel can compute with values of this type.
bool isNumber(Type type);

} // namespace mlir::attn

#endif // ATTN_LIB_DIALECT_IR_VERIFIERS_H
