//===- Trace.h - A record of every instruction that ran ---------*- C++ -*-===//

#ifndef ATTN_EMULATOR_MACHINE_TRACE_H
#define ATTN_EMULATOR_MACHINE_TRACE_H

#include "llvm/ADT/ArrayRef.h"

#include <array>
#include <memory>
#include <mutex>

namespace llvm {
class raw_fd_ostream;
} // namespace llvm

namespace attn::emulator {

/// The layout is described in docs/emulator.md.
struct TraceRecord {
  uint32_t cta;
  uint32_t warp;
  uint32_t line;
  /// Whether this is the end of the instruction's asynchronous work.
  uint32_t completes;
  std::array<uint64_t, 3> operands;
};

/// The file that `ATTN_EMULATOR_TRACE` names.
class TraceFile {
public:
  /// Null if no trace is asked for.
  static std::unique_ptr<TraceFile> open();

  explicit TraceFile(std::unique_ptr<llvm::raw_fd_ostream> stream);
  ~TraceFile();

  void append(llvm::ArrayRef<TraceRecord> records);

private:
  std::mutex mutex;
  std::unique_ptr<llvm::raw_fd_ostream> stream;
};

} // namespace attn::emulator

#endif // ATTN_EMULATOR_MACHINE_TRACE_H
