//===- LoadersSm90.h - The warps that feed an SM90 kernel -----------------===//

#ifndef ATTN_SCHEDULES_LOADERSSM90_H
#define ATTN_SCHEDULES_LOADERSSM90_H

#include "KvRing.h"

namespace mlir::attn::schedules {

/// A warp each for Q, K and V, so that none waits behind another's slot, and
/// warps that convert. Those take up what is left of `warpgroups`.
class Loaders {
public:
  using Visit = function_ref<void(const Chunk &, const KvRing::Place &)>;
  /// Visits the chunks of the step that starts at a key.
  using Order = function_ref<void(const Expr &key, Visit)>;

  /// `values` is null if they lie in the keys.
  Loaders(const KvRing &keys, const KvRing *values, int64_t registers,
          int64_t warpgroups);

  void feed(const Work &work, Body loadQueries, Order keyOrder,
            Order valueOrder) const;

private:
  struct Stream {
    const KvRing *ring;
    Role load;
    Role convert;
  };
  static void feed(const Work &work, const Stream &stream, Order order);

  Stream keys, values;
  Role queries;
};

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_LOADERSSM90_H
