//===- SweepLaunch.cpp - Dealing out the tiles of a sweep -----------------===//

#include "Backward/KeyTiling.h"
#include "Backward/Sweep.h"
#include "Common/Scheduler.h"

#include <numeric>

using namespace mlir;

namespace mlir::attn::schedules {

static void launchOverQueries(const Twine &name, const Problem &problem,
                              const SweepSchedule &schedule,
                              const Gradients &gradients,
                              const Statistics &statistics) {
  Tiling tiling(problem, /*cluster=*/1, schedule.rows, schedule.block,
                std::gcd(problem.group, 64));
  std::unique_ptr<Scheduler> scheduler =
      scheduleLongestFirst(problem, tiling, {}, chooseSectionWaves(problem));
  launch({name.str(), problem.target}, {scheduler->clusters}, [&] {
    schedule.emit([&](Role, SweepSchedule::Run run) {
      scheduler->forEachTile([&](const WorkItem &work) {
        run(QuerySweep(work.tile, work.blocks, gradients, statistics));
      });
    });
  });
}

static void launchOverKeys(const Twine &name, const Problem &problem,
                           const SweepSchedule &schedule,
                           const Gradients &gradients,
                           const Statistics &statistics) {
  KeyTiling keys(problem, schedule.rows, schedule.block, schedule.cluster);
  std::unique_ptr<Scheduler> scheduler = scheduleLongestFirst(
      keys.transposed, keys.tiling, {}, chooseSectionWaves(problem));
  launch({name.str(), problem.target, schedule.cluster}, {scheduler->clusters},
         [&] {
           schedule.emit([&](Role, SweepSchedule::Run run) {
             scheduler->forEachTile([&](const WorkItem &work) {
               auto [tile, blocks] = keys.restore(work.tile, work.blocks);
               run(KeySweep(tile, blocks, gradients, statistics,
                            work.tile.sequence.queries));
             });
           });
         });
}

void launchSweeps(const Twine &name, const Problem &problem,
                  const SweepSchedule &schedule, const Gradients &gradients,
                  const Statistics &statistics) {
  (schedule.task.ownsKeys ? launchOverKeys : launchOverQueries)(
      name, problem, schedule, gradients, statistics);
}

} // namespace mlir::attn::schedules
