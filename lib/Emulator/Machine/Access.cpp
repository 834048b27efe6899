//===- Access.cpp - The hook that every on-chip access passes -------------===//

#include "Machine/Access.h"

#include "Clock/Clock.h"
#include "Machine/Report.h"
#include "Machine/Step.h"

namespace attn::emulator {

static bool isPerThread(Unit unit) { return unit <= Unit::ThreadCopy; }
static bool usesAsyncProxy(Unit unit) { return unit >= Unit::BulkCopy; }
static bool isAtomic(Mode mode) { return mode >= Mode::AtomicRead; }
static bool isTensorTransfer(Unit unit) {
  return unit == Unit::TensorLoad || unit == Unit::TensorStore;
}

Access::Access(const Step &step, Unit unit, Mode mode, uint32_t agent,
               Tick tick)
    : record{.agent = agent,
             .tick = tick,
             .site = step.site(),
             .unit = unit,
             .mode = mode},
      warp(step.warp), strict(step.cluster.strict) {
  warp.order.collect(step.lanes, views);
}

Access::Access(const Step &step, Mode mode)
    : Access(step, Unit::Thread, mode, step.warp.index * warpSize,
             step.warp.order.now()) {}

void Access::selectLane(unsigned lane) {
  record.site.lanes = laneBit(lane);
  views.assign(1, &warp.order.of(lane));
  cleared = {};
}

void Access::include(const Warp &other) {
  other.order.collect(other.live, views);
}

Access::Hazard Access::afterThread(const Record &prior,
                                   const Knowledge &known) const {
  bool inProgramOrder =
      prior.unit == Unit::Thread && prior.site.warp == warp.index;
  for (unsigned lane : SetBits(prior.site.lanes)) {
    if (known.accesses[prior.agent + lane] < prior.tick &&
        (!inProgramOrder || record.site.lanes != laneBit(lane)))
      return prior.unit == Unit::Thread ? Hazard::Unordered
                                        : Hazard::Unfinished;
    // FlashMLA and FlashAttention-4 feed their MMAs by cp.async with no fence.
    if (usesAsyncProxy(record.unit) && prior.writes() &&
        (strict || prior.unit == Unit::Thread) &&
        known.fenced[prior.agent + lane] < prior.tick)
      return Hazard::NoProxyFence;
  }
  return Hazard::None;
}

// The pipelined pairs and the fences are those of PTX ISA 9.4.
Access::Hazard Access::afterTensorAccess(const Record &prior,
                                         const Knowledge &known) const {
  bool sameWarp = prior.site.warp == warp.index;
  bool isTransfer = isTensorTransfer(prior.unit);
  if (sameWarp && isTransfer && isTensorTransfer(record.unit))
    return Hazard::None;
  // Of the tensor cores' work, only an MMA's result needs a wait, and then not
  // by an MMA with the same accumulator.
  if (sameWarp && prior.unit >= Unit::TensorMma &&
      record.unit >= Unit::TensorMma &&
      (prior.unit == Unit::TensorCopy || !prior.writes() ||
       (record.unit == Unit::TensorMma && record.writes() &&
        prior.accumulator == record.accumulator)))
    return Hazard::None;

  if (known.facts[prior.agent] < prior.tick) {
    // CUTLASS passes row statistics from warp to warp without either wait.
    bool passesValues = prior.unit == Unit::TensorStore
                            ? record.unit != Unit::TensorMma || record.writes()
                            : prior.readsOtherWarpsStore;
    bool tolerated = !strict && passesValues &&
                     known.facts[factOf(prior.site.warp)] >= prior.tick;
    return tolerated ? Hazard::None : Hazard::Unfinished;
  }
  if (!strict || record.unit == Unit::Warp || (sameWarp && isTransfer))
    return Hazard::None;
  // A commit implies the first fence.
  uint32_t fenced = prior.agent + (isTransfer ? 1 : 0);
  if (known.facts[fenced] < prior.tick)
    return Hazard::NoFenceBefore;
  return warp.order.tensorFacts[fenced] < prior.tick ? Hazard::NoFenceAfter
                                                     : Hazard::None;
}

Access::Hazard Access::after(const Record &prior) {
  if (prior.unit == Unit::Mbarrier)
    return Hazard::LiveBarrier;
  for (const Record &known : cleared)
    if (known.tick == prior.tick && known.agent == prior.agent &&
        known.site.pc == prior.site.pc && known.mode == prior.mode &&
        known.site.lanes == prior.site.lanes &&
        known.accumulator == prior.accumulator &&
        known.readsOtherWarpsStore == prior.readsOtherWarpsStore)
      return Hazard::None;
  for (const Knowledge *known : views) {
    Hazard hazard = Hazard::None;
    if (isPerThread(prior.unit))
      hazard = afterThread(prior, *known);
    else if (prior.unit == Unit::Warp)
      hazard = prior.site.warp == warp.index ||
                       known->facts[prior.agent] >= prior.tick
                   ? Hazard::None
                   : Hazard::Unordered;
    else if (inTensorMemory)
      hazard = afterTensorAccess(prior, *known);
    else if (known->facts[prior.agent] < prior.tick)
      hazard = Hazard::Unfinished;
    if (hazard != Hazard::None)
      return hazard;
  }
  cleared = {prior, cleared[0]};
  return Hazard::None;
}

void Access::visit(Ledger &ledger, uint32_t parts, Place place) {
  bool merged = false, readsOtherWarpsStore = false;
  Record *kept = ledger.begin();
  for (Record &prior : ledger) {
    if ((prior.parts & parts) != 0) {
      bool conflicts = (prior.writes() || record.writes()) &&
                       !(isAtomic(prior.mode) && isAtomic(record.mode));
      if (conflicts && after(prior) != Hazard::None) {
        if (!changesNothing || !prior.writes() || !isPerThread(prior.unit))
          report(prior, place);
        conflicts = false;
      }
      readsOtherWarpsStore |= record.unit == Unit::TensorLoad &&
                              prior.unit == Unit::TensorStore &&
                              prior.site.warp != warp.index;
      bool sameAgent = prior.agent == record.agent &&
                       prior.unit == record.unit && prior.mode == record.mode;
      if (conflicts && record.mode == Mode::Write) {
        prior.parts &= ~parts;
      } else if (sameAgent && !isPerThread(record.unit)) {
        prior.parts &= ~parts;
      } else if (sameAgent && prior.parts == parts) {
        if (prior.tick == record.tick && prior.site.pc == record.site.pc) {
          prior.site.lanes |= record.site.lanes;
          merged = true;
        } else {
          prior.site.lanes &= ~record.site.lanes;
        }
      }
    }
    if (prior.parts != 0 && prior.site.lanes != 0) {
      if (kept != &prior)
        *kept = prior;
      ++kept;
    }
  }
  ledger.truncate(kept - ledger.begin());
  if (!merged) {
    ledger.push_back(record);
    ledger.back().parts = parts;
    ledger.back().readsOtherWarpsStore = readsOtherWarpsStore;
  }
}

void Access::shared(Cta &cta, uint32_t offset, uint32_t size) {
  if (Clock *clock = cta.cluster.clock)
    clock->noteShared(cta, offset, size);
  for (uint32_t end = offset + size; offset < end;) {
    uint32_t first = offset % ledgerBytes;
    uint32_t count = std::min(ledgerBytes - first, end - offset);
    visit(cta.sharedLedgers[offset / ledgerBytes], ((1U << count) - 1) << first,
          [&](const Record &) { return describeShared(cta, offset); });
    offset += count;
  }
}

void Access::tensor(Cta &cta, unsigned quarter, uint32_t column, uint32_t count,
                    LaneMask lanes) {
  inTensorMemory = true;
  for (uint32_t end = column + count; column < end; ++column)
    visit(cta.tensor.ledgers[quarter * tensorColumns + column], lanes,
          [&](const Record &prior) {
            unsigned lane = quarter * warpSize + firstLane(lanes & prior.parts);
            return describeTensor(cta, lane, column);
          });
}

static const char *howToAwait(const Record &prior) {
  switch (prior.unit) {
  case Unit::ThreadCopy:
    return "cp.async.wait_group or an mbarrier";
  case Unit::TensorLoad:
    return "tcgen05.wait::ld";
  case Unit::TensorStore:
    return "tcgen05.wait::st";
  case Unit::Wgmma:
    return "wgmma.wait_group";
  case Unit::TensorMma:
  case Unit::TensorCopy:
    return "tcgen05.commit from the same thread and a wait on its mbarrier";
  default:
    return prior.writes() ? "a wait on its mbarrier"
                          : "cp.async.bulk.wait_group in the same thread, or "
                            "a wait on its mbarrier";
  }
}

static const char *nounFor(const Record &record) {
  return record.writes() ? "write" : "read";
}

void Access::report(const Record &prior, Place place) {
  Cluster &cluster = warp.cta.cluster;
  if (prior.unit != Unit::Mbarrier && cluster.hasWarned(Fault::Race))
    return;
  std::string earlier = describe(cluster, prior.site);
  std::string cause;
  switch (after(prior)) {
  case Hazard::LiveBarrier:
    return cluster.report(
        Fault::Barrier,
        "a {} of {}, which holds an mbarrier that was not invalidated\n"
        "  initialised at {}",
        nounFor(record), place(prior), earlier);
  case Hazard::Unfinished:
    cause = text("that may be unfinished: it takes {}, then synchronisation "
                 "with this thread",
                 howToAwait(prior));
    break;
  case Hazard::NoProxyFence:
    cause = "with no fence.proxy.async between them";
    break;
  case Hazard::NoFenceBefore:
    cause = "that no tcgen05.fence::before_thread_sync follows (a strict rule)";
    break;
  case Hazard::NoFenceAfter:
    cause = "with no tcgen05.fence::after_thread_sync after the wait (a strict "
            "rule)";
    break;
  default:
    cause = "with no synchronisation between them";
  }
  cluster.report(Fault::Race, "a {} of {} follows a {} {}\n  earlier {} at {}",
                 nounFor(record), place(prior), nounFor(prior), cause,
                 nounFor(prior), earlier);
}

void checkSharedMemoryIsIdle(const Cta &cta) {
  for (size_t index = 0; index < cta.sharedLedgers.size(); ++index)
    for (const Record &prior : cta.sharedLedgers[index]) {
      // CUTLASS's GEMMs exit without waiting for their last store.
      if (!cta.cluster.strict && prior.unit == Unit::BulkCopy &&
          !prior.writes())
        continue;
      bool isSynchronous = prior.unit <= Unit::Mbarrier;
      uint32_t fact = isSynchronous ? factOf(prior.site.warp) : prior.agent;
      if (cta.atExit.facts[fact] < prior.tick)
        cta.cluster.report(
            Fault::Exit,
            "the CTA exits while a {} of {} may be unfinished\n  {} at {}",
            nounFor(prior), describeShared(cta, index * ledgerBytes),
            nounFor(prior), describe(cta.cluster, prior.site));
    }
}

} // namespace attn::emulator
