//===- Trace.cpp - A record of every instruction that ran -----------------===//

#include "Machine/Trace.h"

#include "Support/Failure.h"
#include "llvm/Support/FileSystem.h"

#include <cstdlib>

namespace attn::emulator {

TraceFile::TraceFile(std::unique_ptr<llvm::raw_fd_ostream> stream)
    : stream(std::move(stream)) {}

TraceFile::~TraceFile() = default;

std::unique_ptr<TraceFile> TraceFile::open() {
  const char *path = std::getenv("ATTN_EMULATOR_TRACE");
  if (!path || *path == 0)
    return nullptr;
  std::error_code error;
  auto stream = std::make_unique<llvm::raw_fd_ostream>(
      path, error, llvm::sys::fs::OF_Append);
  if (error)
    invalid("cannot open the trace '{}': {}", path, error.message());
  return std::make_unique<TraceFile>(std::move(stream));
}

void TraceFile::append(ArrayRef<TraceRecord> records) {
  std::scoped_lock lock(mutex);
  stream->write(reinterpret_cast<const char *>(records.data()),
                records.size() * sizeof(TraceRecord));
  stream->flush();
  if (std::error_code error = stream->error()) {
    stream->clear_error();
    invalid("cannot write the trace: {}", error.message());
  }
}

} // namespace attn::emulator
