//===- Refuter.h - Looks for small inputs that break a protocol -----------===//

#ifndef ATTN_ANALYSIS_REFUTER_H
#define ATTN_ANALYSIS_REFUTER_H

#include "Program.h"

namespace mlir::attn::protocol {

struct Refutation {
  /// A fault that happened in a run, with that run's trip counts.
  std::optional<ProtocolFinding> fault;
  /// How many runs reached their end, and the most steps that an actor took
  /// in one.
  int64_t cleanRuns = 0;
  int64_t longestRun = 0;
};

/// The same program always gives the same result.
Refutation refute(Program &program);

} // namespace mlir::attn::protocol

#endif // ATTN_ANALYSIS_REFUTER_H
