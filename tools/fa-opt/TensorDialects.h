//===- TensorDialects.h - What higher-level compilers hand down -----------===//

#ifndef ATTN_TOOLS_FA_OPT_TENSORDIALECTS_H
#define ATTN_TOOLS_FA_OPT_TENSORDIALECTS_H

#include "mlir/IR/DialectRegistry.h"

/// Linalg and the dialects that come with it, and `one-shot-bufferize`.
void registerTensorDialects(mlir::DialectRegistry &registry);

#endif // ATTN_TOOLS_FA_OPT_TENSORDIALECTS_H
