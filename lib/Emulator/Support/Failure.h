//===- Failure.h - How parsing and emulation stop ---------------*- C++ -*-===//

#ifndef ATTN_EMULATOR_SUPPORT_FAILURE_H
#define ATTN_EMULATOR_SUPPORT_FAILURE_H

#include "attn/Emulator/Emulator.h"
#include "llvm/Support/FormatVariadic.h"

#include <exception>
#include <string>

namespace attn::emulator {

using llvm::ArrayRef;
using llvm::SmallVector;
using llvm::StringRef;

/// Unwinds from deep inside an instruction to the parser or the scheduler,
/// which add the location. `Program` turns it into an `llvm::Error`.
struct Failure : std::exception {
  using Kind = EmulatorError::Kind;

  Failure(Kind kind, std::string message)
      : kind(kind), message(std::move(message)) {}
  const char *what() const noexcept override { return message.c_str(); }

  Kind kind;
  std::string message;
};

template <typename... Args>
std::string text(const char *format, const Args &...args) {
  return llvm::formatv(format, args...).str();
}

template <typename... Args>
[[noreturn, gnu::cold]] void invalid(const char *format, const Args &...args) {
  throw Failure(Failure::Kind::InvalidInput, text(format, args...));
}

template <typename... Args>
[[noreturn, gnu::cold]] void unsupported(const char *format,
                                         const Args &...args) {
  throw Failure(Failure::Kind::Unsupported, text(format, args...));
}

enum class Fault : uint8_t {
  Race,
  Deadlock,
  Phase,
  Barrier,
  OutOfBounds,
  Misaligned,
  TensorMemory,
  Registers,
  Exit,
  Uninitialized,
  IllegalInstruction,
  Trap,
};

/// A report starts with this word, so that programs can tell faults apart.
constexpr const char *nameOf(Fault kind) {
  constexpr std::array names = {"race",
                                "deadlock",
                                "phase",
                                "barrier",
                                "out-of-bounds",
                                "misaligned",
                                "tensor-memory",
                                "registers",
                                "exit",
                                "uninitialized",
                                "illegal-instruction",
                                "trap"};
  return names[static_cast<unsigned>(kind)];
}

template <typename... Args>
[[noreturn, gnu::cold]] void fault(Fault kind, const char *format,
                                   const Args &...args) {
  throw Failure(Failure::Kind::Fault,
                nameOf(kind) + (": " + text(format, args...)));
}

} // namespace attn::emulator

#endif // ATTN_EMULATOR_SUPPORT_FAILURE_H
