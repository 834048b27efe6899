//===- Launch.cpp - The launches of the backward pass ---------------------===//

#include "Backward/Launch.h"
#include "Backward/CapturedGradients.h"
#include "Backward/ListedSweep.h"
#include "Backward/Margins.h"
#include "Backward/Operands.h"
#include "Backward/Panels.h"
#include "Backward/RelaySweep.h"
#include "Backward/Schedule.h"
#include "Backward/Sinks.h"
#include "Common/Repack.h"

#include <numeric>

namespace mlir::attn::schedules {

constexpr int64_t kLeastStatisticsBlock = 128;

/// Cuts the gradients into tasks of at most `most` columns. Each task computes
/// the scores again.
static SmallVector<Task> cutColumns(const Problem &problem, int64_t most) {
  int64_t keyDim = padHead(problem.keyDim);
  int64_t valueDim = padHead(problem.valueDim);
  SmallVector<Task> tasks;
  auto cut = [&](int64_t size, bool ownsKeys, Columns Task::*gradient) {
    for (int64_t first = 0; first < size; first += most)
      tasks.emplace_back(Task{ownsKeys}).*
          gradient = {first, std::min(most, size - first)};
  };
  cut(keyDim, /*ownsKeys=*/false, &Task::score);
  if (!isWide(problem) && keyDim + valueDim <= most) {
    tasks.push_back({/*ownsKeys=*/true, {0, keyDim}, {0, valueDim}});
  } else {
    cut(keyDim, /*ownsKeys=*/true, &Task::score);
    cut(valueDim, /*ownsKeys=*/true, &Task::value);
  }
  return tasks;
}

static SweepSchedule scheduleSweep(const Problem &problem, const Task &task,
                                   const Overrides &overrides) {
  return (problem.target == Target::SM90
              ? scheduleSm90Sweep
              : scheduleSm100Sweep)(problem, task, overrides);
}

static SmallVector<SweepSchedule> scheduleSweeps(const Problem &problem,
                                                 const Overrides &overrides) {
  bool isSm90 = problem.target == Target::SM90;
  SmallVector<Task> tasks = cutColumns(
      problem, (isSm90 ? getSm90TaskColumns : getSm100TaskColumns)(problem));
  // The chain sweep does the work of two tasks, for dK and for dV.
  if (suitsChains(problem) && tasks.size() > 2)
    return {scheduleSm90Sweep(problem, tasks.front(), overrides),
            scheduleSm90Chains(problem, /*storesScores=*/false, overrides)};
  return llvm::map_to_vector(tasks, [&](const Task &task) {
    return scheduleSweep(problem, task, overrides);
  });
}

static std::string nameOf(const Task &task) {
  std::string name = !task.ownsKeys ? "_dq"
                     : !task.value  ? "_dk"
                     : !task.score  ? "_dv"
                                    : "_dkv";
  int64_t first = task.score.first + task.value.first;
  return first ? name + "_from_" + std::to_string(first) : name;
}

/// Corrects delta in `statistics`. The sweep reads a copy, since the padding of
/// a tile reads rows that other threads write.
static void launchBalance(StringRef name, const Problem &problem,
                          Gradients gradients, const Statistics &statistics,
                          const Overrides &overrides) {
  constexpr int64_t kFewestColumns = 64;
  Statistics rounded(problem, kLeastStatisticsBlock);
  rounded.compute(name + "_rounded_statistics", gradients.output, gradients.lse,
                  {});
  gradients.balanced = &statistics;
  Task task{/*ownsKeys=*/false, {0, kFewestColumns}, {}, /*balances=*/true};
  (problem.indices ? launchOverHeads : launchSweeps)(
      name + "_balance", problem, scheduleSweep(problem, task, overrides),
      gradients, rounded);
}

void launchBackward(StringRef name, AttentionBackwardOp op, Problem &problem,
                    const ScheduleOptions &options) {
  auto matrix = [&](Value value) {
    return putHeadsLast(value, op.getHeadsFirst());
  };
  problem.output = makeAddressable(problem.output, problem, name + "_repack_o");
  Gradients gradients{
      makeAddressable(matrix(op.getGradOutput()), problem, name + "_repack_do"),
      matrix(op.getGradQuery()), matrix(op.getGradKey()),
      matrix(op.getGradValue()), Array{op.getGradLse()}};
  CapturedGradients captured(op, problem, name);
  if (!captured.empty())
    gradients.captured = &captured;

  // Captured arrays take one sweep to measure, and another to add.
  bool relays = suitsRelay(problem) && captured.empty();
  int64_t scratchBytes = !relays && suitsPanels(problem)
                             ? options.prefill.scratch.valueOr(1024) << 20
                             : 0;
  bool recomputes = !relays && !scratchBytes;

  SmallVector<SweepSchedule> schedules;
  if (recomputes)
    schedules = scheduleSweeps(problem, options.prefill);
  int64_t statisticsBlock = 64;
  for (const SweepSchedule &schedule : schedules)
    if (schedule.task.ownsKeys)
      statisticsBlock = std::lcm(statisticsBlock, schedule.block);

  Expr hasQueries = (problem.batch > 0) & (problem.query.size(-3) > 0);
  Expr hasKeys = (problem.batch > 0) & (problem.key.size(-3) > 0);
  Statistics statistics(problem,
                        std::max(statisticsBlock, kLeastStatisticsBlock));
  when(hasQueries, [&] {
    statistics.compute(name + "_statistics", gradients.output, gradients.lse,
                       recomputes ? Array() : gradients.query);
    if (gradients.captured)
      launchBalance(name, problem, gradients, statistics, options.prefill);
  });
  if (relays)
    when(hasKeys, [&] {
      launchRelay(name + "_dqkv", problem, options.prefill, gradients,
                  statistics);
    });
  if (scratchBytes)
    when(hasKeys, [&] {
      Panels panels(problem, gradients, scratchBytes);
      loop(0, panels.count(), [&](const Expr &number) {
        launchSm90Panel(name, panels, number, statistics, options.prefill);
      });
      panels.finish(name);
    });
  std::optional<KeySums> keySums;
  if (problem.indices)
    keySums.emplace(problem, schedules,
                    std::max<int64_t>(options.prefill.scratch.valueOr(1024), 1)
                        << 20);
  for (const SweepSchedule &schedule : schedules)
    when(schedule.task.ownsKeys ? hasKeys : hasQueries, [&] {
      std::string own = name.str() + nameOf(schedule.task);
      if (keySums)
        launchListedSweeps(own, problem, schedule, gradients, statistics,
                           *keySums);
      else
        launchSweeps(own, problem, schedule, gradients, statistics);
    });
  if (problem.queryOffsets || problem.keyOffsets)
    launchClearMargins(name + "_clear", problem, gradients);
  captured.finish(name);
  if (Array sinks{op.getGradSinks()})
    launchSinkGradient(name + "_dsinks", problem, statistics, sinks);
}

} // namespace mlir::attn::schedules
