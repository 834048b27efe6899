//===- PingPong.h - Warpgroups that take turns at the tensor cores --------===//

#ifndef ATTN_SCHEDULES_COMMON_PINGPONG_H
#define ATTN_SCHEDULES_COMMON_PINGPONG_H

#include "Common/Problem.h"

namespace mlir::attn::schedules {

/// Lets the instances of a role start their products in rotation, so that one's
/// softmax hides behind the others' products.
class PingPong {
public:
  /// Every turn begins at once.
  PingPong() = default;
  /// Outside any role. Each of the `instances` is a warpgroup.
  PingPong(Role role, int64_t instances)
      : instances(instances), turns("turn", instances, 2 * kWarpgroupWarps) {
    on(role,
       [&] { when(instance() == instances - 1, [&] { turns.arrive(0); }); });
  }

  void beginTurn() const {
    if (instances)
      turns.sync(instance());
  }
  void endTurn() const {
    if (instances)
      turns.arrive((instance() + 1) % instances);
  }

private:
  int64_t instances = 0;
  NamedBarrier turns;
};

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_COMMON_PINGPONG_H
