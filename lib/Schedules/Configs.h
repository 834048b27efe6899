//===- Configs.h - Choosing and overriding kernel parameters --------------===//

#ifndef ATTN_SCHEDULES_CONFIGS_H
#define ATTN_SCHEDULES_CONFIGS_H

#include "mlir/Support/LLVM.h"
#include "llvm/Support/Error.h"

namespace mlir::attn::schedules {

enum class Mode : uint8_t {
  /// Each tile of queries meets all of its keys in one cluster.
  Prefill,
  /// Few queries, and their keys are split over the whole GPU.
  Decode,
};

/// A row of a table of defaults.
template <typename Setting>
struct Choice {
  bool applies;
  Setting setting;
};

/// The setting of the first row that applies, or else `otherwise`.
template <typename Setting>
Setting choose(std::initializer_list<Choice<Setting>> table,
               Setting otherwise) {
  for (const Choice<Setting> &row : table)
    if (row.applies)
      return row.setting;
  return otherwise;
}

/// A parameter that the user may have set.
class Override {
public:
  int64_t valueOr(int64_t otherwise) const {
    wasRead = true;
    return value.value_or(otherwise);
  }
  bool isGiven() const { return value.has_value(); }

private:
  friend class ScheduleOptions;
  std::optional<int64_t> value;
  mutable bool wasRead = false;
};

/// For the kernel of one mode. docs/performance.md says what each does.
struct Overrides {
  bool decodes() const { return mode == Mode::Decode; }

  Mode mode;
  Override cluster, consumers, evictFirst, keyStages, keys, lateCommit, only;
  Override pack, pingPong, polynomial, prefetch, queryRegisters, queryStages;
  Override scratch, sectionWaves, team, tmaOutput, upTo, valueKeys, valueStages;
};

class ScheduleOptions {
public:
  /// From `name=value` pairs. A name that starts with `decode_` is for that
  /// mode, and any other for prefill.
  static llvm::Expected<ScheduleOptions> parse(StringRef text);

  /// The names that were given, and that no kernel has asked for.
  SmallVector<std::string> findUnread() const;

  Overrides prefill{Mode::Prefill}, decode{Mode::Decode};
};

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_CONFIGS_H
