//===- Error.h - Errors of the runtime --------------------------*- C++ -*-===//

#ifndef ATTN_RUNTIME_ERROR_H
#define ATTN_RUNTIME_ERROR_H

#include "llvm/ADT/Twine.h"
#include "llvm/Support/Error.h"

#include <system_error>

namespace attn::runtime {

// The error code of a `llvm::StringError` says what kind of failure it is.
inline constexpr std::errc unsupportedCode = std::errc::not_supported;
inline constexpr std::errc driverErrorCode = std::errc::io_error;

inline llvm::Error invalidInput(const llvm::Twine &message) {
  return llvm::createStringError(
      std::make_error_code(std::errc::invalid_argument), message);
}

inline llvm::Error unsupported(const llvm::Twine &message) {
  return llvm::createStringError(std::make_error_code(unsupportedCode),
                                 message);
}

inline llvm::Error driverError(const llvm::Twine &message) {
  return llvm::createStringError(std::make_error_code(driverErrorCode),
                                 message);
}

} // namespace attn::runtime

#endif // ATTN_RUNTIME_ERROR_H
