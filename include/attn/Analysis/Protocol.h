//===- Protocol.h - Proves a kernel's synchronisation for all sizes -------===//

#ifndef ATTN_ANALYSIS_PROTOCOL_H
#define ATTN_ANALYSIS_PROTOCOL_H

#include "attn/Dialect/IR/Attn.h"

namespace mlir::attn {

enum class Verdict : uint8_t { Proved, Refuted, Undecided };

/// "proved", "refuted" or "undecided".
StringRef stringifyVerdict(Verdict verdict);

/// Something to say about an op, and about others that have a part in it.
struct ProtocolFinding {
  Operation *op = nullptr;
  std::string message;
  std::vector<ProtocolFinding> notes;
};

struct ProtocolReport {
  Verdict verdict;
  /// The fault, or why there is no proof. It points into the kernel.
  ProtocolFinding finding;
  /// How many states the proof took.
  int64_t states = 0;
};

/// Decides whether a verified kernel, whose storage fits and whose pipelines
/// are not yet lowered, can hang or race; see docs/protocol.md. It leaves the
/// kernel as it is, and the report to the caller.
ProtocolReport checkProtocol(KernelOp kernel);

} // namespace mlir::attn

#endif // ATTN_ANALYSIS_PROTOCOL_H
