//===- Scheduler.cpp - Interleaves lanes, warps and events ----------------===//

#include "Clock/Clock.h"
#include "Machine/Report.h"
#include "Machine/Step.h"

#include <list>

namespace attn::emulator {

constexpr unsigned maxTurnLength = 4096;
/// Lanes at a join go on alone once others have used up more than this many
/// whole turns in a row, which suggests that they spin on a flag.
constexpr unsigned patience = 16;
/// Instructions that a cluster may run without signalling or storing anything.
constexpr uint64_t maxIdleInstructions = uint64_t(1) << 26;
/// What a poll of global memory counts as, since it is slow to emulate.
constexpr uint64_t pollInstructions = 1024;
constexpr size_t maxBufferedRecords = 1 << 20;

namespace {

class Scheduler {
public:
  /// Clusters that wait for each other share `idleInstructions`.
  Scheduler(Cluster &cluster, uint64_t &idleInstructions)
      : cluster(cluster), code(cluster.grid.kernel.code),
        stickiness(2U << 2 * cluster.random(3)),
        idleInstructions(idleInstructions) {}

  /// Stops early after so many turns, or a poll of global memory. Returns
  /// whether the cluster has ended.
  bool run(uint64_t turns = UINT64_MAX);

private:
  /// What becomes of a path after an instruction.
  enum class Outcome : uint8_t { Continues, Pauses, Ends };

  Warp *pickWarp();
  Warp *pickEarliestWarp();
  void runEvent();
  void runTurn(Warp &warp);
  Outcome runInstruction(Warp &warp, Path &path);
  Outcome finishInstruction(Warp &warp, Path &path, Step &step);
  LaneMask applyGuard(const Step &step);
  bool gather(Warp &warp, Path &path, LaneMask &active);
  void branch(Warp &warp, Path &path, Step &step);
  void exit(Warp &warp, LaneMask lanes);
  void trace(bool completes, const std::array<uint64_t, 3> &operands);
  void flushTrace();

  Cluster &cluster;
  const std::vector<Instruction> &code;
  /// One synchronising instruction in this many ends a warp's turn.
  const unsigned stickiness;
  uint64_t &idleInstructions;
  std::vector<TraceRecord> records;
};

} // namespace

static bool canRun(const Path &path) {
  return path.wait ? path.wait->isOver() : !path.gathering;
}

/// Sends the lanes at a join on their way.
static void dissolve(Warp &warp, Join *join) {
  if (join->arrived != 0)
    warp.paths.push_back({{join->pc, join->arrived}});
  warp.joins.erase(join);
  warp.turnsApart = 0;
}

// A GPU, too, gives up on reconvergence when waiting would block progress.
static bool abandonJoin(Warp &warp) {
  for (Join &join : llvm::reverse(warp.joins))
    if (join.arrived != 0) {
      dissolve(warp, &join);
      return true;
    }
  return false;
}

/// Takes from `path` the lanes that must wait here for others.
static void arriveAtJoin(Warp &warp, Path &path) {
  for (Join &join : llvm::reverse(warp.joins)) {
    if (join.pc != path.pc || (join.lanes & path.lanes) == 0)
      continue;
    join.arrived |= join.lanes & path.lanes;
    path.lanes &= ~join.lanes;
    if (join.arrived == join.lanes) {
      path.lanes |= std::exchange(join.arrived, 0);
      dissolve(warp, &join);
      arriveAtJoin(warp, path);
    }
    return;
  }
}

static LaneMask lanesNeeded(const Step &step) {
  const Instruction &instruction = step.instruction;
  if (instruction.convergence == Convergence::Warp &&
      step.warp.live != allLanes)
    fault(Fault::IllegalInstruction,
          "this needs all 32 lanes, but the warp has only the lanes {:x}",
          step.warp.live);
  if (instruction.convergence != Convergence::Members)
    return step.warp.live;
  step.requireDefined(instruction.members, step.lanes);
  const Lanes<uint32_t> &masks = step.words(instruction.members).values;
  LaneMask needed = 0;
  for (unsigned lane : SetBits(step.lanes)) {
    if (!hasLane(masks[lane], lane))
      fault(Fault::IllegalInstruction, "lane {} is not in its member mask {:x}",
            lane, masks[lane]);
    needed |= masks[lane];
  }
  return needed & step.warp.live;
}

/// Adds to `active` the lanes that wait to run this instruction with it.
/// Returns whether that is all that it needs.
bool Scheduler::gather(Warp &warp, Path &path, LaneMask &active) {
  LaneMask needed = lanesNeeded(Step(warp, path.pc, active));
  if ((needed & ~active) == 0)
    return true;
  if (LaneMask skipping = path.lanes & ~active)
    warp.paths.push_back({{path.pc + 1, skipping}});

  Meeting meeting = code[path.pc].meeting;
  auto takesPart = [&](const Path &other) {
    return other.gathering && (other.lanes & needed) != 0 &&
           (other.pc == path.pc ||
            (meeting != Meeting::None && code[other.pc].meeting == meeting));
  };
  path.lanes = active;
  for (const Path &other : warp.paths)
    active |= takesPart(other) ? other.lanes : 0;
  path.gathering = (needed & ~active) != 0;
  if (path.gathering)
    return false;
  for (const Path &other : llvm::make_filter_range(warp.paths, takesPart)) {
    if (other.pc == path.pc)
      path.lanes |= other.lanes;
    else
      path.guests.push_back(other);
  }
  llvm::erase_if(warp.paths, takesPart);
  return true;
}

LaneMask Scheduler::applyGuard(const Step &step) {
  const Instruction &instruction = step.instruction;
  LaneMask unknown = step.undefined(instruction.guard) & step.lanes;
  if (unknown != 0 && instruction.effect > Effect::Compute)
    step.requireDefined(instruction.guard, step.lanes);
  LaneMask active = step.test(instruction.guard) & ~unknown;
  if (unknown != 0)
    for (SlotUse use : instruction.slots)
      if (use.written)
        step.warp.slots[use.index].poison.assign(Poison::of(allLanes), unknown);
  return active;
}

void Scheduler::branch(Warp &warp, Path &path, Step &step) {
  if (LaneMask staying = path.lanes & ~step.lanes)
    step.jumps.push_back({path.pc + 1, staying});
  if (step.jumps.size() > 1) {
    uint32_t target = step.instruction.join;
    if (target != noPc && llvm::none_of(warp.joins, [&](const Join &join) {
          return join.pc == target && (path.lanes & ~join.lanes) == 0;
        }))
      warp.joins.push_back({{target, path.lanes}});
    std::swap(step.jumps[0], step.jumps[cluster.random(step.jumps.size())]);
    for (Position jump : llvm::drop_begin(step.jumps))
      warp.paths.push_back({jump});
  }
  static_cast<Position &>(path) = step.jumps[0];
}

static void checkExit(const Cta &cta) {
  if (!cta.tensor.allocations.empty())
    cta.cluster.report(
        Fault::TensorMemory,
        "the CTA exits without freeing {} columns of tensor memory\n"
        "  allocated at {}",
        cta.tensor.allocations[0].count,
        describe(cta.cluster, cta.tensor.allocations[0].site));
  checkRegisterRequests(cta);
  checkSharedMemoryIsIdle(cta);
  for (const Mbarrier &barrier : llvm::make_second_range(cta.mbarriers))
    barrier.checkIsIdle();
}

void Scheduler::exit(Warp &warp, LaneMask lanes) {
  warp.live &= ~lanes;
  warp.order.retire(lanes);
  for (Path &other : warp.paths)
    other.gathering = false;
  for (size_t i = warp.joins.size(); i-- > 0;) {
    Join &join = warp.joins[i];
    join.lanes &= ~lanes;
    if (join.lanes == join.arrived)
      dissolve(warp, &join);
  }
  if (warp.live != 0)
    return;
  warp.order.release(allLanes, warp.cta.atExit, Ordering::ReleaseAcquire);
  --warp.cta.liveWarps;
  leaveBarriers(warp);
  if (warp.cta.hasExited())
    checkExit(warp.cta);
}

Scheduler::Outcome Scheduler::finishInstruction(Warp &warp, Path &path,
                                                Step &step) {
  Effect effect = step.instruction.effect;
  if (effect == Effect::Branch) {
    branch(warp, path, step);
    return Outcome::Continues;
  }
  if (path.wait)
    return Outcome::Pauses;
  ++path.pc;
  for (Position guest : path.guests)
    warp.paths.push_back({{guest.pc + 1, guest.lanes}});
  path.guests.clear();
  if (effect == Effect::Exit) {
    exit(warp, step.lanes);
    path.lanes &= ~step.lanes;
    return path.lanes == 0 ? Outcome::Ends : Outcome::Continues;
  }
  if (effect != Effect::Load && effect != Effect::Poll) {
    path.polls.clear();
    idleInstructions = 0;
  }
  if (cluster.hasPolled)
    return Outcome::Pauses;
  return effect > Effect::Trap &&
                 (cluster.clock || cluster.random(stickiness) == 0)
             ? Outcome::Pauses
             : Outcome::Continues;
}

Scheduler::Outcome Scheduler::runInstruction(Warp &warp, Path &path) {
  if (!warp.joins.empty()) {
    arriveAtJoin(warp, path);
    if (path.lanes == 0)
      return Outcome::Ends;
  }
  const Instruction &instruction = code[path.pc];
  if (cluster.clock && cluster.clock->holdsBack(warp, instruction))
    return Outcome::Pauses;
  LaneMask active = path.lanes;
  cluster.current = {path.pc, warp.index, active};
  if (instruction.guard)
    active = applyGuard(Step(warp, path.pc, active));
  if (active == 0) {
    ++path.pc;
    return Outcome::Continues;
  }
  if (instruction.convergence != Convergence::None) {
    if (!gather(warp, path, active))
      return Outcome::Pauses;
    warp.order.meet(active, Ordering::Relaxed);
  }
  cluster.current.lanes = active;
  Step step(warp, path.pc, active, &path);
  if (!warp.registerStates.empty())
    trackRegisters(step);
  instruction.run(step);
  if (cluster.clock)
    cluster.clock->account(step);
  if (cluster.grid.traceFile)
    trace(/*completes=*/false, step.traced);
  if (instruction.effect > Effect::Compute)
    return finishInstruction(warp, path, step);
  ++path.pc;
  return Outcome::Continues;
}

void Scheduler::runTurn(Warp &warp) {
  Path *next = llvm::find_if(warp.paths, canRun);
  Path path = std::move(*next);
  warp.paths.erase(next);

  Outcome outcome = Outcome::Continues;
  if (std::unique_ptr<Wait> wait = std::move(path.wait)) {
    Step step(warp, path.pc, wait->lanes, &path);
    cluster.current = step.site();
    if (cluster.clock)
      cluster.clock->resume(step);
    if (wait->finish)
      wait->finish(step);
    outcome = finishInstruction(warp, path, step);
  }
  for (unsigned length = 0;
       outcome == Outcome::Continues && length < maxTurnLength;
       ++length, ++idleInstructions)
    outcome = runInstruction(warp, path);
  if (outcome != Outcome::Ends)
    warp.paths.push_back(std::move(path));

  warp.turnsApart = outcome == Outcome::Continues ? warp.turnsApart + 1 : 0;
  if (warp.turnsApart > patience ||
      llvm::all_of(warp.paths, std::mem_fn(&Path::gathering)))
    abandonJoin(warp);
}

/// Moves time on to the next warp that can run, unless an event comes first.
Warp *Scheduler::pickEarliestWarp() {
  Warp *earliest = nullptr;
  uint64_t time =
      cluster.events.empty() ? UINT64_MAX : cluster.events.front().due;
  for (Warp *warp : cluster.warps)
    if (cluster.clock->readyAt(*warp) < time &&
        llvm::any_of(warp->paths, canRun)) {
      earliest = warp;
      time = cluster.clock->readyAt(*warp);
    }
  if (earliest)
    cluster.now = std::max(cluster.now, time);
  return earliest;
}

Warp *Scheduler::pickWarp() {
  if (cluster.clock)
    return pickEarliestWarp();
  ++cluster.now;
  size_t count = cluster.warps.size();
  for (size_t i = 0, index = cluster.random(count); i < count; ++i) {
    if (llvm::any_of(cluster.warps[index]->paths, canRun))
      return cluster.warps[index];
    index = index + 1 == count ? 0 : index + 1;
  }
  return nullptr;
}

void Scheduler::trace(bool completes, const std::array<uint64_t, 3> &operands) {
  const Warp &warp = *cluster.warps[cluster.current.warp];
  const Dim3 &id = warp.cta.id, &size = cluster.grid.launch.grid;
  records.push_back({id[0] + size[0] * (id[1] + size[1] * id[2]), warp.number,
                     code[cluster.current.pc].line, completes, operands});
  if (records.size() == maxBufferedRecords)
    flushTrace();
}

void Scheduler::flushTrace() {
  if (!records.empty())
    cluster.grid.traceFile->append(std::exchange(records, {}));
}

void Scheduler::runEvent() {
  std::pop_heap(cluster.events.begin(), cluster.events.end());
  Event event = std::move(cluster.events.back());
  cluster.events.pop_back();
  cluster.now = std::max(cluster.now, event.due);
  cluster.current = event.site;
  event.happen();
  if (cluster.grid.traceFile)
    trace(/*completes=*/true, {});
}

bool Scheduler::run(uint64_t turns) {
  const Launch &launch = cluster.grid.launch;
  try {
    while (idleInstructions < maxIdleInstructions) {
      if (launch.shouldStop && launch.shouldStop())
        invalid("the caller stopped the kernel");
      if (std::exchange(cluster.hasPolled, false)) {
        idleInstructions += pollInstructions;
        return false;
      }
      if (turns-- == 0)
        return false;
      bool hasEvent = !cluster.events.empty();
      if (hasEvent && cluster.events.front().due <= cluster.now) {
        runEvent();
      } else if (Warp *warp = pickWarp()) {
        runTurn(*warp);
      } else if (hasEvent) {
        runEvent();
      } else if (llvm::none_of(cluster.warps, [](Warp *stuck) {
                   return abandonJoin(*stuck);
                 })) {
        break;
      }
    }
  } catch (Failure &failure) {
    flushTrace();
    failure.message += "\n  at " + describe(cluster, cluster.current);
    throw;
  }
  flushTrace();
  if (idleInstructions >= maxIdleInstructions)
    reportDeadlock(cluster, text("{} instructions ran without a store or a "
                                 "signal",
                                 maxIdleInstructions));
  if (!llvm::all_of(cluster.ctas, std::mem_fn(&Cta::hasExited)))
    reportDeadlock(cluster, "no warp can go on");
  if (!cluster.undefinedOutput.empty())
    fault(Fault::Uninitialized, "{}", cluster.undefinedOutput);
  return true;
}

void runCluster(Cluster &cluster) {
  std::optional<Clock> clock;
  if (cluster.grid.profile)
    cluster.clock = &clock.emplace(cluster, *cluster.grid.profile);
  uint64_t idleInstructions = 0;
  for (Scheduler scheduler(cluster, idleInstructions); !scheduler.run();)
    continue;
  if (clock)
    clock->finish();
  cluster.clock = nullptr;
}

// As on a GPU that is shared, a cluster may have to wait for another to end
// before it starts. A kernel that needs more than three at once is found to
// hang.
void runInTurns(Grid &grid) {
  constexpr size_t residentClusters = 3;
  constexpr uint32_t mostTurns = 256;
  struct Resident {
    Resident(Grid &grid, uint64_t &idleInstructions)
        : cluster(grid, grid.nextCluster++),
          scheduler(cluster, idleInstructions) {}
    Cluster cluster;
    Scheduler scheduler;
  };
  uint64_t idleInstructions = 0;
  std::list<Resident> residents;
  do {
    while (residents.size() < residentClusters &&
           grid.nextCluster < grid.clusters)
      residents.emplace_back(grid, idleInstructions);
    for (auto next = residents.begin(); next != residents.end();)
      next = next->scheduler.run(1 + next->cluster.random(mostTurns))
                 ? residents.erase(next)
                 : std::next(next);
  } while (!residents.empty() || grid.nextCluster < grid.clusters);
}

} // namespace attn::emulator
