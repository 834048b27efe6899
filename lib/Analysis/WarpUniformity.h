//===- WarpUniformity.h - What the lanes of a warp agree on ---------------===//

#ifndef ATTN_ANALYSIS_WARPUNIFORMITY_H
#define ATTN_ANALYSIS_WARPUNIFORMITY_H

#include "Scalars.h"

namespace mlir::attn::protocol {

/// Finds values that all lanes of a warp agree on although they come from the
/// thread's number, such as `thread / 32` and `thread < 64`.
class WarpUniformity {
public:
  explicit WarpUniformity(KernelOp kernel);

  /// The values on which the threads of an instance may disagree.
  const DenseSet<Value> &getDivergent() const { return facts.divergent; }
  /// The values on which the lanes of a warp may disagree.
  const DenseSet<Value> &getLaneDependent() const { return laneDependent; }
  /// Nothing unless `value` is a function of the thread's number alone.
  std::optional<int64_t> evaluate(Value value, int64_t thread) {
    return evaluate(scalars.get(value), thread);
  }

private:
  bool isUniform(Value value);
  std::optional<int64_t> evaluate(Term term, int64_t thread);

  Program program;
  ScalarFacts facts;
  ScalarTranslator scalars;
  DenseMap<std::pair<int, int64_t>, std::optional<int64_t>> values;
  DenseSet<Value> laneDependent;
};

} // namespace mlir::attn::protocol

#endif // ATTN_ANALYSIS_WARPUNIFORMITY_H
