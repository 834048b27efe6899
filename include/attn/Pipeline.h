//===- Pipeline.h - What a tool needs to run the compiler on a file -------===//

#ifndef ATTN_PIPELINE_H
#define ATTN_PIPELINE_H

#include "attn/Passes.h"
#include "llvm/Support/MemoryBuffer.h"

namespace mlir::attn {

/// From `attn.attention` to the kernels that `fa-compile --emit kernel` prints.
void buildExpansionPipeline(OpPassManager &passes,
                            const ExpandPassOptions &options);

/// From those kernels to NVVM and a manifest. With `checkProtocol`, each kernel
/// must be proved or, if `allowUndecided` is set, not refuted.
void buildLoweringPipeline(OpPassManager &passes, bool checkProtocol = true,
                           bool allowUndecided = false);

/// The dialects that the compiler reads and writes.
void registerDialects(DialectRegistry &registry);

/// Each pass of attn/Passes.td by its name, and both halves together as
/// `attn-compile`.
void registerPassesAndPipeline();

/// Reads a file, or standard input for "-". Refuses input so large or so deeply
/// nested that MLIR's recursive parser should not see it. Null after an error.
std::unique_ptr<llvm::MemoryBuffer> readInput(MLIRContext *context,
                                              StringRef path);

/// Prints the first syntax error of a text, and ends the process with status 1.
/// MLIR's parser can touch freed memory while it unwinds from such an error, if
/// one region has used a value that a later one defines.
void exitOnSyntaxError(const DialectRegistry &registry,
                       llvm::MemoryBufferRef input,
                       bool allowUnregisteredDialects = false);

} // namespace mlir::attn

#endif // ATTN_PIPELINE_H
