//===- Tuning.h - Overrides of a schedule's parameters --------------------===//

#ifndef ATTN_SCHEDULES_TUNING_H
#define ATTN_SCHEDULES_TUNING_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Error.h"

namespace mlir::attn::schedules {

enum class Phase : uint8_t {
  /// Each tile of queries meets all of its keys in one cluster.
  Prefill,
  /// Few queries, and their keys are shared out over the whole GPU.
  Decode,
};

class Tuning {
public:
  /// From `name=value` pairs. A name that starts with `decode_` is for that
  /// phase, and any other for prefill.
  static llvm::Expected<Tuning> parse(StringRef text);

  Tuning in(Phase other) const;
  int64_t get(StringRef name, int64_t otherwise) const;

  Phase phase = Phase::Prefill;

private:
  llvm::StringMap<int64_t> overrides;
};

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_TUNING_H
