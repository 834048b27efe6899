//===- OperandChecks.h - Checking an attention op's operands at run time --===//

#ifndef ATTN_OPERANDCHECKS_H
#define ATTN_OPERANDCHECKS_H

#include "attn/Dialect/IR/Attn.h"

namespace mlir::attn {

/// Emits the size of a dimension of a tensor or a memref.
using SizeBuilder = function_ref<Value(Value array, int64_t dimension)>;

/// Emits `cf.assert`s that dynamic sizes agree, that scalars are in their
/// ranges, and that the regions load from no empty array.
void emitOperandChecks(AttentionOpInterface op, SizeBuilder getSize);

} // namespace mlir::attn

#endif // ATTN_OPERANDCHECKS_H
