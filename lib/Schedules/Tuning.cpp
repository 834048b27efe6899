//===- Tuning.cpp - Overrides of a schedule's parameters ------------------===//

#include "Tuning.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::attn::schedules;

namespace {
struct Parameter {
  StringLiteral name;
  int64_t least;
  int64_t most;
  int64_t multiple = 1;
};
} // namespace

// docs/performance.md says what each does.
constexpr Parameter kParameters[] = {
    {"cluster", 1, 2},
    {"consumers", 1, 3},
    {"evict_first", 0, 1},
    {"key_stages", 1, 16},
    {"keys", 32, 256, 16},
    {"late_commit", 0, 2},
    {"only", 0, 1},
    {"pack", 0, 1},
    {"ping_pong", 0, 1},
    {"polynomial", 0, 128, 8},
    {"prefetch", 0, 8},
    {"query_registers", 0, 576, 32},
    {"query_stages", 1, 2},
    {"section_waves", 0, 64},
    {"staged_output", 0, 1},
    {"team", 1, 16},
    {"value_keys", 32, 128, 32},
    {"value_stages", 1, 16},
};

constexpr StringLiteral kDecodePrefix = "decode_";

llvm::Expected<Tuning> Tuning::parse(StringRef text) {
  Tuning tuning;
  SmallVector<StringRef> pairs;
  llvm::SplitString(text, pairs);
  for (StringRef pair : pairs) {
    auto [key, digits] = pair.split('=');
    StringRef name = key;
    name.consume_front(kDecodePrefix);
    const Parameter *parameter =
        std::ranges::find(kParameters, name, &Parameter::name);
    if (parameter == std::end(kParameters))
      return llvm::createStringError(
          "unknown schedule parameter '" + key + "'; there are " +
          llvm::join(
              llvm::map_range(kParameters, std::mem_fn(&Parameter::name)),
              ", "));
    int64_t &value = tuning.overrides[key];
    if (digits.getAsInteger(10, value) || value < parameter->least ||
        value > parameter->most || value % parameter->multiple)
      return llvm::createStringError(llvm::formatv(
          "schedule parameter '{0}' goes from {1} to {2} in steps of {3}, but "
          "got '{4}'",
          key, parameter->least, parameter->most, parameter->multiple, digits));
  }
  return tuning;
}

Tuning Tuning::in(Phase other) const {
  Tuning copy = *this;
  copy.phase = other;
  return copy;
}

int64_t Tuning::get(StringRef name, int64_t otherwise) const {
  auto found = overrides.find(
      ((phase == Phase::Decode ? kDecodePrefix.str() : "") + name).str());
  return found == overrides.end() ? otherwise : found->second;
}
