//===- Outline.h - Host ops as a module of their own ----------------------===//

#ifndef ATTN_LIB_INTEGRATION_OUTLINE_H
#define ATTN_LIB_INTEGRATION_OUTLINE_H

#include "attn/Integration/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::attn {

/// Input for the compiler: one function on memrefs, and the kernels that it
/// launches.
struct Outlined {
  explicit Outlined(AttentionOpInterface original);
  /// What the launch computes from `attn.sm_count` comes with it.
  explicit Outlined(LaunchOp original);
  /// A host function that is compiled whole.
  explicit Outlined(func::FuncOp original);

  struct Argument {
    /// Whether TMA cannot address `value`, and the kernel takes a row-major
    /// copy.
    bool isCopied() const;

    Value value;
    /// Without a memory space. For some scalars, that of their bits.
    Type type;
  };

  /// Whether the arrays are in device memory: if that is `assumed`, or any is
  /// known to be.
  bool isOnDevice(bool assumed) const;
  /// Why a kernel cannot take the arrays, if it cannot.
  std::optional<std::string> findObstacleInArrays(bool onDevice) const;

  OwningOpRef<ModuleOp> module;
  /// Null unless attention was outlined.
  AttentionOpInterface op;
  SmallVector<Argument> arguments;

private:
  void addKernels(Operation *origin);
};

/// The argument of the function around `op` that is marked `attn.stream`.
Value findStream(Operation *op);

} // namespace mlir::attn

#endif // ATTN_LIB_INTEGRATION_OUTLINE_H
