//===- Symmetry.cpp - Rings whose stages are all alike --------------------===//

#include "Symmetry.h"
#include "Machine.h"
#include "attn/Dialect/IR/KernelResources.h"
#include "attn/Dialect/IR/Slots.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::protocol;

/// Moves `position` on round the circle of `size` that starts at `first`.
static std::optional<int> moveRound(int position, int first, int size,
                                    int distance) {
  if (position < first || position >= first + size)
    return std::nullopt;
  return first + (position - first + distance) % size;
}

int SymmetricRing::rotateBarrier(int barrier, int steps) const {
  for (int first : firstBarriers)
    if (std::optional<int> moved = moveRound(barrier, first, slots, steps))
      return *moved;
  return barrier;
}

int SymmetricRing::rotateAddress(int address, int steps) const {
  for (auto [first, stageBytes] : buffers)
    if (std::optional<int> moved =
            moveRound(address, first, slots / substages * stageBytes,
                      steps / substages * stageBytes))
      return *moved;
  return address;
}

/// The pipeline by whose slot `op` chooses a stage, if it does.
static PipelineOp getChooser(Operation *op) {
  Value slot =
      isa<StageOp>(op) ? cast<SlotUserOpInterface>(op).getUsedSlot() : Value();
  return slot ? traceSlot(slot)->pipeline : nullptr;
}

/// The regions whose stages `pipeline` chooses. Fails if their memory can be
/// reached in any other way, or if the pipeline also chooses other storage.
static FailureOr<SetVector<SmemRegionOp>>
findOwnRegions(KernelOp kernel, PipelineOp pipeline, const StoragePlan &plan) {
  SetVector<SmemRegionOp> regions;
  kernel.walk([&](StageOp stage) {
    if (getChooser(stage) == pipeline)
      regions.insert(stage.getSource().getDefiningOp<SmemRegionOp>());
  });
  for (SmemRegionOp region : regions) {
    if (!region || llvm::any_of(region->getUsers(), [&](Operation *user) {
          return getChooser(user) != pipeline;
        }))
      return failure();
    Span own = plan.placement.lookup(region);
    for (auto [other, span] : plan.placement)
      if (other != region && !isa<TmemTileOp>(other) &&
          span.offset < own.offset + own.size &&
          own.offset < span.offset + span.size)
        return failure();
  }
  return regions;
}

/// The ring that `leader` is on, unless its stages may differ.
static std::optional<SymmetricRing> describeRing(const Program &program,
                                                 const Cursor &leader,
                                                 const StoragePlan &plan) {
  SymmetricRing ring{leader.slots, leader.substages};
  auto regions = findOwnRegions(program.kernel, leader.pipeline, plan);
  if (ring.slots == ring.substages || failed(regions))
    return std::nullopt;
  for (SmemRegionOp region : *regions) {
    int stageBytes = int(cast<SmemType>(region.getType()).getStageBytes());
    ring.buffers.push_back({int(plan.placement.lookup(region).offset) +
                                leader.firstSlot / ring.substages * stageBytes,
                            stageBytes});
  }

  for (auto [number, cursor] : llvm::enumerate(program.cursors)) {
    if (cursor.pipeline != leader.pipeline ||
        cursor.firstSlot != leader.firstSlot)
      continue;
    ring.cursors.push_back(int(number));
    if (cursor.awaited < 0)
      continue;
    int first = program.getBarrier(cursor.awaited, cursor.firstSlot,
                                   program.actors[cursor.actor].cta);
    if (!llvm::is_contained(ring.firstBarriers, first))
      ring.firstBarriers.push_back(first);
  }
  // A barrier that nobody waits for does not keep step with the cursors.
  int sides = PipelineOp(leader.pipeline).getOneWay() ? 1 : 2;
  if (int(ring.firstBarriers.size()) != sides * program.ctas)
    return std::nullopt;
  return ring;
}

std::vector<SymmetricRing>
protocol::findSymmetricRings(const Program &program) {
  std::vector<SymmetricRing> rings;
  FailureOr<StoragePlan> plan = StoragePlan::compute(program.kernel);
  DenseSet<std::pair<Operation *, int>> seen;
  for (const Cursor &cursor : program.cursors)
    if (succeeded(plan) &&
        seen.insert({cursor.pipeline, cursor.firstSlot}).second)
      if (auto ring = describeRing(program, cursor, *plan))
        rings.push_back(*ring);
  return rings;
}

void Machine::rotateToStart(const SymmetricRing &ring) {
  int position = cursors[ring.cursors.front()].taken % ring.slots;
  int steps = ring.slots - position / ring.substages * ring.substages;
  if (steps == ring.slots)
    return;

  // Slot number n, counted from the start, becomes number n + steps.
  for (int number : ring.cursors) {
    CursorState &cursor = cursors[number];
    cursor.taken += steps;
    cursor.held = APInt(ring.slots, cursor.held).rotl(steps).getZExtValue();
  }
  for (int first : ring.firstBarriers) {
    auto own = MutableArrayRef(barriers).slice(first, ring.slots);
    for (BarrierState &wrapped : own.take_back(steps))
      ++wrapped.phase;
    std::rotate(own.begin(), own.end() - steps, own.end());
  }
  for (ActorState &actor : actors) {
    for (Register &reg : actor.registers) {
      if (reg.cursor < 0 && reg.slack != Register::kOutOfBounds)
        reg.value = ring.rotateAddress(reg.value, steps);
      else if (llvm::is_contained(ring.cursors, reg.cursor))
        reg.value += steps;
    }
  }
  history.rotate(ring, steps, program->footprints);
}

void History::rotate(const SymmetricRing &ring, int steps,
                     Footprints &footprints) {
  for (Event &event : events) {
    event.subject =
        event.kind == Event::Accessed
            ? footprints.move(event.subject,
                              ring.rotateAddress(
                                  footprints.getAddress(event.subject), steps))
            : ring.rotateBarrier(event.subject, steps);
    Knowers before = event.knowers;
    for (int first : ring.firstBarriers) {
      for (int slot = 0; slot < ring.slots; ++slot) {
        int from = first + slot, to = first + (slot + steps) % ring.slots;
        for (auto phase : {Knowers::nextPhase, Knowers::lastPhase})
          event.knowers.set(phase(to), before.has(phase(from)));
      }
    }
  }
}
