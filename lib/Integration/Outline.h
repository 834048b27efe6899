//===- Outline.h - One attn.attention as a module of its own --------------===//

#ifndef ATTN_LIB_INTEGRATION_OUTLINE_H
#define ATTN_LIB_INTEGRATION_OUTLINE_H

#include "attn/Integration/Passes.h"

namespace mlir::attn {

/// Input for the compiler: one function on memrefs around a copy of the op.
struct Outlined {
  explicit Outlined(AttentionOp original);

  struct Argument {
    Value value;
    /// If `value` is a memref of another type, TMA cannot address it and the
    /// kernel takes a row-major copy. Of a scalar it then takes the bits.
    Type type;
    bool isWritten;
  };

  OwningOpRef<ModuleOp> module;
  AttentionOp op;
  SmallVector<Argument> arguments;
};

} // namespace mlir::attn

#endif // ATTN_LIB_INTEGRATION_OUTLINE_H
