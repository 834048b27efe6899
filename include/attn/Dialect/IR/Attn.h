//===- Attn.h - The attn dialect ------------------------------------------===//

#ifndef ATTN_DIALECT_IR_ATTN_H
#define ATTN_DIALECT_IR_ATTN_H

#include "attn/Layout/SmemLayout.h"
#include "attn/Layout/TileLayout.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "attn/Dialect/IR/AttnDialect.h.inc"
#include "attn/Dialect/IR/AttnEnums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "attn/Dialect/IR/AttnAttrs.h.inc"

#define GET_TYPEDEF_CLASSES
#include "attn/Dialect/IR/AttnTypes.h.inc"

namespace mlir::attn {

constexpr int64_t kSmemBytes = 232448;
constexpr int64_t kTmemColumns = 512;
constexpr int64_t kBarrierBytes = 8;

/// Whether `type` is a tensor with an `#attn.layout`.
bool isTile(Type type);

/// Which thread and register holds each element of a register tile.
TileLayout getTileLayout(RankedTensorType tile);

/// The type with one `element` for each row of `tile`.
RankedTensorType getRowVectorType(RankedTensorType tile, Type element);

/// The type of one stage of shared or tensor memory.
Type getStageType(Type storage);

namespace detail {
LogicalResult verifyRunsInKernel(Operation *op);
LogicalResult verifyRunsInRole(Operation *op);
} // namespace detail
} // namespace mlir::attn

namespace mlir::OpTrait {

/// Declares storage, a barrier or a role for the whole of a kernel.
template <typename Op>
struct Declaration : TraitBase<Op, Declaration> {};

template <typename Op>
struct RunsInKernel : TraitBase<Op, RunsInKernel> {
  static LogicalResult verifyTrait(Operation *op) {
    return attn::detail::verifyRunsInKernel(op);
  }
};

template <typename Op>
struct RunsInRole : TraitBase<Op, RunsInRole> {
  static LogicalResult verifyTrait(Operation *op) {
    return attn::detail::verifyRunsInRole(op);
  }
};

} // namespace mlir::OpTrait

#define GET_OP_CLASSES
#include "attn/Dialect/IR/AttnOps.h.inc"

#endif // ATTN_DIALECT_IR_ATTN_H
