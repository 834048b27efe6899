//===- Schedule.h - The kernels of the forward pass -----------------------===//

#ifndef ATTN_SCHEDULES_FORWARD_SCHEDULE_H
#define ATTN_SCHEDULES_FORWARD_SCHEDULE_H

#include "Configs.h"
#include "Forward/Output.h"

namespace mlir::attn::schedules {

/// What is left for tiles when barriers and scratch are taken off.
constexpr int64_t kTileBytes = 224 * 1024;

/// A kernel whose parameters are chosen.
struct Schedule {
  /// `Kernel` declares its storage and roles when it is made, and emits one
  /// iteration of the tile loop in `run`.
  template <typename Kernel, typename Config>
  static Schedule of(const Problem &problem, const Config &config,
                     const Tiling &tiling, bool pair = false) {
    return {tiling, pair,
            [&problem, config](const Scheduler &scheduler,
                               const Partials &partials) {
              Kernel kernel(problem, config);
              scheduler.forEachTile([&](const WorkItem &work) {
                kernel.run(work, Output(work, partials));
              });
            }};
  }

  Tiling tiling;
  bool pair;
  /// Emits the kernel's body.
  std::function<void(const Scheduler &, const Partials &)> emit;
  /// Whether, under batch invariance, it takes several segments at once.
  bool mergesSegments = false;
};

Schedule chooseSchedule(const Problem &problem, const Overrides &overrides);

/// SM90, heads up to 256: each warpgroup takes 64 rows from scores to output.
Schedule scheduleNarrow(const Problem &problem, const Overrides &overrides);
inline bool suitsNarrow(const Problem &problem) {
  return problem.target == Target::SM90 &&
         std::max(problem.keyDim, problem.valueDim) <= 256;
}

/// SM90, larger heads: one warpgroup has the scores and two share the output.
Schedule scheduleWide(const Problem &problem, const Overrides &overrides);

/// Likewise where V lies in K, and threads gather it.
Schedule scheduleLatent(const Problem &problem, const Overrides &overrides);
/// Whether that kernel takes the problem. It applies any scale exactly.
bool suitsLatent(const Problem &problem);

/// SM100 prefill, keys up to 192 and values up to 128: two tiles of 128 rows
/// take turns.
Schedule scheduleTwoTiles(const Problem &problem, const Overrides &overrides);

/// SM100, heads up to 256: a CTA pair with 128 rows in each.
Schedule scheduleOneTile(const Problem &problem, const Overrides &overrides);

/// SM100, any head: 64 rows in a CTA, folded over all of TMEM's lanes.
Schedule scheduleFolded(const Problem &problem, const Overrides &overrides);

/// Likewise, for a lone CTA that takes V from its tile of K.
Schedule scheduleMla(const Problem &problem, const Overrides &overrides);

// Defaults that several kernels share.

/// CTAs share only what TMA loads.
inline int64_t chooseCluster(const Problem &problem, const Overrides &overrides,
                             int64_t preferred) {
  return problem.gathers() ? 1 : overrides.cluster.valueOr(preferred);
}
Tiling chooseTiling(const Problem &problem, const Overrides &overrides,
                    int64_t cluster, int64_t ctaRows, int64_t keys);
Eviction chooseEviction(const Tiling &tiling, const Overrides &overrides);
/// The columns in a chunk of a wide K.
inline int64_t chooseChunkColumns(int64_t keyDim) {
  return choose<int64_t>({{keyDim % 128 == 0, 128}, {keyDim % 192 == 0, 192}},
                         64);
}
/// How many of 128 exponentials SM100 computes by polynomial.
int64_t choosePolynomial(const Problem &problem, const Overrides &overrides);

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_FORWARD_SCHEDULE_H
