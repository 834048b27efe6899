//===- Launch.cpp - Launching the forward pass's kernels ------------------===//

#include "Forward/Launch.h"
#include "Common/Inputs.h"
#include "Common/Repack.h"
#include "Common/Segments.h"
#include "Forward/Combine.h"
#include "Forward/ModeChoice.h"
#include "Forward/PrefillInputs.h"
#include "Forward/SpecialPrefill.h"

namespace mlir::attn::schedules {

static void launchKernel(const Twine &name, const Problem &problem,
                         const Schedule &schedule, const Scheduler &scheduler,
                         const Partials &partials = {}) {
  launch({name.str(), problem.target, schedule.tiling.cluster, schedule.pair},
         {scheduler.clusters}, [&] { schedule.emit(scheduler, partials); });
}

static void launchPrefill(const Twine &name, const Problem &problem,
                          const Schedule &schedule, const Overrides &overrides,
                          Selection selection, const Expr &leavesGaps) {
  int64_t sectionWaves =
      overrides.sectionWaves.valueOr(chooseSectionWaves(problem));
  std::unique_ptr<Scheduler> scheduler = scheduleLongestFirst(
      problem, schedule.tiling, std::move(selection), sectionWaves, leavesGaps);
  Partials partials;
  if (problem.batchInvariant && !schedule.mergesSegments) {
    scheduler = inSegments(std::move(scheduler));
    partials =
        Partials::allocate(problem, schedule.tiling, scheduler->clusters);
  }
  launchKernel(name, problem, schedule, *scheduler, partials);
}

static void launchDecode(const Twine &name, const Problem &problem,
                         const Schedule &schedule, const Overrides &overrides,
                         Selection selection = {}) {
  StreamK scheduler(problem, schedule.tiling, std::move(selection),
                    overrides.team.valueOr(8), schedule.mergesSegments);
  Partials partials =
      Partials::allocate(problem, schedule.tiling, scheduler.countPartials());
  launchKernel(name + "_decode", problem, schedule, scheduler, partials);
  launchCombine(name + "_combine", problem, schedule.tiling, scheduler,
                partials);
}

void launchForward(const Twine &name, const Problem &problem,
                   const ScheduleOptions &options) {
  PrefillInputs inputs(problem);
  const Problem &prefillProblem = inputs.prefillProblem;
  Problem decodeProblem = problem;
  Schedule prefill = chooseSchedule(prefillProblem, options.prefill);
  std::optional<SpecialPrefill> special =
      findSpecialPrefill(prefillProblem, options.prefill);
  Schedule decode = chooseSchedule(decodeProblem, options.decode);
  auto prefills = [&](const Selection &selection, const Expr &leavesGaps) {
    inputs.launchCopies(name);
    auto run = [&](const Schedule &schedule, StringRef suffix) {
      launchPrefill(name + "_prefill" + suffix, prefillProblem, schedule,
                    options.prefill, selection, leavesGaps);
    };
    when(
        special ? special->applies : false,
        [&] { run(special->schedule, special->suffix); },
        [&] { run(prefill, ""); });
  };
  auto decodes = [&](Selection selection) {
    if (suitsBlockScales(problem))
      decodeProblem.query = dequantise(problem, problem.query,
                                       problem.queryParts, name + "_widen_q");
    launchDecode(name, decodeProblem, decode, options.decode,
                 std::move(selection));
  };

  chooseMode(
      problem, options,
      {.prefill = prefill.tiling,
       .decode = decode.tiling,
       .hasShortKernel = special && special->isShort ? special->applies : false,
       .prefills = prefills,
       .decodes = decodes});
}

} // namespace mlir::attn::schedules
