//===- KernelResources.h - What a kernel takes from its SM ----------------===//

#ifndef ATTN_DIALECT_IR_KERNELRESOURCES_H
#define ATTN_DIALECT_IR_KERNELRESOURCES_H

#include "attn/Dialect/IR/Attn.h"
#include "attn/Layout/Span.h"

namespace mlir::attn {

/// Which warps each role gets.
struct WarpPlan {
  explicit WarpPlan(KernelOp kernel);

  llvm::MapVector<RoleOp, int64_t> firstWarp;
  /// Includes idle warps, which fill up a warpgroup.
  int64_t warps = 0;
  /// Whether the roles have register budgets.
  bool budgeted = false;

  int64_t threads() const { return warps * kWarpThreads; }
  /// What each thread has before the budgets take effect.
  int64_t launchRegisters() const;
};

/// The numbers of the hardware barriers. 0 belongs to the prologue.
struct NamedBarrierPlan {
  explicit NamedBarrierPlan(KernelOp kernel);

  /// For each `attn.named_barrier`, and each role that needs one for
  /// `attn.sync`.
  DenseMap<Operation *, int64_t> firstId;
  int64_t used = 1;
};

/// Where storage and mbarriers lie.
struct StoragePlan {
  /// Takes the offsets that declarations have, and places the rest around them.
  /// Reports offsets and overlays that do not fit, and exceeded budgets.
  static FailureOr<StoragePlan> compute(KernelOp kernel);

  /// By declaration: bytes of shared memory, or columns of TMEM. A pipeline
  /// has its full barriers first, then its empty ones.
  llvm::MapVector<Operation *, Span> placement;
  int64_t smemBytes = 0;
  /// What the kernel allocates: 0, or a power of two.
  int64_t tmemColumns = 0;
  /// Where the address of that allocation is written.
  int64_t tmemAddressOffset = 0;
};

/// Writes the offsets of a `StoragePlan` into the declarations.
LogicalResult layOutStorage(KernelOp kernel);

} // namespace mlir::attn

#endif // ATTN_DIALECT_IR_KERNELRESOURCES_H
