//===- Status.h - From llvm::Error to the C API's status --------*- C++ -*-===//

#ifndef ATTN_LIB_CAPI_STATUS_H
#define ATTN_LIB_CAPI_STATUS_H

#include "attn-c/Status.h"

#include "llvm/Support/Error.h"

namespace attn::capi {

/// Consumes `error`, keeping its message for `attnLastError`.
AttnStatus toStatus(llvm::Error error);

} // namespace attn::capi

#endif // ATTN_LIB_CAPI_STATUS_H
