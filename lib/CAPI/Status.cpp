//===- Status.cpp - From llvm::Error to the C API's status ----------------===//

#include "Status.h"

#include "attn/Emulator/Emulator.h"
#include "attn/Runtime/Error.h"

#include <string>

using attn::emulator::EmulatorError;

static thread_local std::string lastError;

static AttnStatus classify(EmulatorError::Kind kind) {
  switch (kind) {
  case EmulatorError::Kind::InvalidInput:
    return AttnStatusInvalidInput;
  case EmulatorError::Kind::Unsupported:
    return AttnStatusUnsupported;
  case EmulatorError::Kind::Fault:
    return AttnStatusKernelFault;
  }
  llvm_unreachable("unknown kind of emulator error");
}

static AttnStatus classify(std::error_code code) {
  if (code == attn::runtime::unsupportedCode)
    return AttnStatusUnsupported;
  if (code == attn::runtime::driverErrorCode)
    return AttnStatusDriverError;
  return AttnStatusInvalidInput;
}

AttnStatus attn::capi::toStatus(llvm::Error error) {
  AttnStatus status = AttnStatusSuccess;
  llvm::handleAllErrors(
      std::move(error),
      [&](const EmulatorError &info) {
        status = classify(info.getKind());
        lastError = info.message();
      },
      [&](const llvm::ErrorInfoBase &info) {
        status = classify(info.convertToErrorCode());
        lastError = info.message();
      });
  return status;
}

const char *attnLastError() { return lastError.c_str(); }
