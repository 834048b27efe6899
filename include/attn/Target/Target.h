//===- Target.h - From NVVM to PTX, cubin and SASS ------------------------===//
//
// Every function reports its errors as MLIR diagnostics.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_TARGET_TARGET_H
#define ATTN_TARGET_TARGET_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/StringMap.h"

namespace mlir::attn {

/// String attributes that `attn-plan-launches` leaves on the module. There is
/// no manifest if there was no function.
constexpr llvm::StringLiteral kManifestAttrName = "attn.manifest";
constexpr llvm::StringLiteral kTargetAttrName = "attn.target";

/// Marks a `memref.load` of a launch plan that only feeds a `cf.assert`. Such a
/// check is for `attnKernelCheckContents`, as the host reads no tensor when it
/// launches.
constexpr llvm::StringLiteral kContentCheckAttrName = "attn.content_check";

/// Adds what the two translations need.
void registerTranslations(DialectRegistry &registry);

/// These take the result of `attn-compile`, and lower it further in place.
FailureOr<std::string> translateToLLVMIR(ModuleOp module);
FailureOr<std::string> translateToPTX(ModuleOp module);

/// What ptxas says of one kernel.
struct KernelUsage {
  int64_t registers = 0;
  int64_t spilledBytes = 0;
};

struct Cubin {
  std::string bytes;
  llvm::StringMap<KernelUsage> kernels;
};

/// Assembles the PTX of `module`, and warns of whatever ptxas did that costs
/// speed. An empty `ptxas` is looked for in ATTN_PTXAS, then as a CUDA tool.
FailureOr<Cubin> assemble(ModuleOp module, StringRef ptx, StringRef ptxas);

/// Runs nvdisasm, which is looked for in ATTN_NVDISASM, then as a CUDA tool.
FailureOr<std::string> disassemble(MLIRContext *context, const Cubin &cubin);

} // namespace mlir::attn

#endif // ATTN_TARGET_TARGET_H
