//===- Mbarrier.cpp - An mbarrier and the rules of its phases -------------===//

#include "Machine/Mbarrier.h"

#include "Machine/Report.h"
#include "Machine/Step.h"

namespace attn::emulator {

constexpr int64_t maxCount = (1 << 20) - 1;
constexpr uint32_t mbarrierBytes = 8;

Signal makeSignal(Step &step, Ordering ordering) {
  Signal signal{step.mark()};
  step.warp.order.release(step.lanes, signal.known, ordering);
  return signal;
}

/// Keeps the latest mark of each fact.
static void note(llvm::SmallVectorImpl<Mark> &marks, const Mark &mark) {
  auto *found = llvm::find_if(
      marks, [&](const Mark &other) { return other.fact == mark.fact; });
  if (found == marks.end())
    marks.push_back(mark);
  else if (found->tick <= mark.tick)
    *found = mark;
}

std::string Mbarrier::name() const {
  return "the mbarrier in " + describeShared(cta, offset);
}

std::string Mbarrier::state() const {
  std::string result = text("phase {} has {} of {} arrivals", completedPhases,
                            int64_t(expected) - pending, expected);
  if (phases[0].bytesExpected != 0 || phases[0].bytesSent != 0)
    result += text(", expects {} bytes and was sent {}",
                   phases[0].bytesExpected, phases[0].bytesSent);
  return result;
}

Mbarrier &Mbarrier::find(Step &step, unsigned lane, Cta &cta, uint32_t offset) {
  auto found = cta.mbarriers.find(offset);
  if (found == cta.mbarriers.end() || !found->second.live)
    fault(Fault::Barrier, "{} holds no initialised mbarrier",
          describeShared(cta, offset));
  Mbarrier &barrier = found->second;

  const Mark &start = barrier.initialization;
  const Knowledge &known = step.warp.order.of(lane);
  uint32_t thread = start.site.warp * warpSize + firstLane(start.site.lanes);
  // CUTLASS initialises one barrier after its fence.
  bool isFenced = barrier.initializationFenced || !step.cluster.strict;
  if (start.site.warp != step.warp.index &&
      known.accesses[thread] < start.tick &&
      (!isFenced || known.facts[start.fact] < start.tick))
    cta.cluster.report(
        Fault::Barrier,
        "{} is used with no synchronisation after its initialisation\n"
        "  initialised at {}",
        barrier.name(), describe(cta.cluster, start.site));
  if (&cta != &step.cta)
    note(barrier.visitors, step.mark());
  return barrier;
}

void Mbarrier::initialize(Step &step, Cta &cta, uint32_t offset,
                          uint32_t count) {
  if (count < 1 || count > maxCount)
    fault(Fault::Barrier, "an mbarrier counts 1 to {} arrivals, not {}",
          maxCount, count);
  auto found = cta.mbarriers.find(offset);
  if (found == cta.mbarriers.end())
    found =
        cta.mbarriers.try_emplace(offset, cta, offset, cta.cluster.newFact())
            .first;
  Mbarrier &barrier = found->second;
  // Several threads may initialise a barrier alike before its first use.
  if (barrier.live && barrier.expected == count && barrier.pending == count &&
      barrier.completedPhases == 0)
    return;
  Access(step, Unit::Mbarrier, Mode::Write, 0, step.warp.order.now())
      .shared(cta, offset, mbarrierBytes);
  barrier.live = true;
  barrier.initialization = step.mark();
  barrier.initializationFenced = false;
  barrier.firstTick += std::exchange(barrier.completedPhases, 0) + 1;
  barrier.expected = barrier.pending = count;
  barrier.bytesOwed = 0;
  barrier.phases = {};
  barrier.gathered = barrier.published = {};
  barrier.waiters.clear();
}

void Mbarrier::invalidate(Step &step) {
  if (copiesInFlight != 0)
    cta.cluster.report(Fault::Barrier,
                       "{} is invalidated under a copy that signals it",
                       name());
  live = false;
  uint32_t parts = lowBits(mbarrierBytes) << offset % ledgerBytes;
  for (Record &record : cta.sharedLedgers[offset / ledgerBytes])
    if (record.parts == parts)
      record = {.agent = step.mark().fact,
                .tick = step.mark().tick,
                .site = step.site(),
                .parts = parts,
                .unit = Unit::Warp,
                .mode = Mode::Write};
  cta.makeUndefined(offset, mbarrierBytes);
}

void Mbarrier::fenceInitialization(unsigned warp) {
  initializationFenced |= initialization.site.warp == warp;
}

const Mark *Mbarrier::findUnknown(const Ticks &facts, uint32_t ownFact,
                                  unsigned age) const {
  if (completedPhases < age || facts[fact] >= tickOfPhase() - age)
    return nullptr;
  for (const Mark &mark : phases[age].signals)
    if (mark.fact != ownFact && facts[mark.fact] < mark.tick)
      return &mark;
  return nullptr;
}

void Mbarrier::admit(const Signal &signal, int64_t bytesSent) {
  if (!live)
    fault(Fault::Barrier, "{} was invalidated before this signal reached it",
          name());
  if (const Mark *rival =
          findUnknown(signal.known.facts, signal.mark.fact, 1)) {
    const Phase &last = phases[1];
    if (bytesSent != 0)
      cta.cluster.report(
          Fault::Barrier,
          "phase {} of {} expects {} bytes, but this copy is not ordered "
          "after its end and would make {}\n  that phase was signalled at {}",
          completedPhases - 1, name(), last.bytesExpected,
          last.bytesSent + bytesSent, describe(cta.cluster, rival->site));
    else
      cta.cluster.report(
          Fault::Phase,
          "this signal went to phase {} of {}, but nothing orders it after the "
          "end of phase {}, which takes {} arrivals\n"
          "  that phase was signalled at {}",
          completedPhases, name(), completedPhases - 1, expected,
          describe(cta.cluster, rival->site));
  }
  gathered.join(signal.known);
  note(phases[0].signals, signal.mark);
  phases[0].bytesSent += bytesSent;
}

void Mbarrier::addBytes(int64_t bytes) {
  bytesOwed += bytes;
  if (std::abs(bytesOwed) > maxCount)
    fault(Fault::Barrier, "{} is owed {} bytes, but can count only {}", name(),
          bytesOwed, maxCount);
}

void Mbarrier::completeIfDue() {
  if (pending != 0 || bytesOwed != 0)
    return;
  if (copiesInFlight != 0)
    cta.cluster.report(Fault::Barrier,
                       "{} moves on while a copy is under way: {}", name(),
                       state());
  for (const Mark &waiter : waiters)
    if (gathered.facts[waiter.fact] < waiter.tick)
      cta.cluster.report(
          Fault::Phase,
          "phase {} of {} can end before a wait for the parity before it has "
          "run, and that wait would then miss its turn\n  the wait is at {}",
          completedPhases, name(), describe(cta.cluster, waiter.site));
  waiters.clear();
  gathered.facts.raise(fact, firstTick + ++completedPhases);
  published = gathered;
  pending = expected;
  phases = {Phase(), std::move(phases[0]), std::move(phases[1])};
}

void Mbarrier::arrive(const Signal &signal, uint32_t count, int64_t bytes) {
  admit(signal, 0);
  if (count == 0 || count > pending)
    fault(Fault::Barrier, "{} gets {} more arrivals, but {}", name(), count,
          state());
  phases[0].bytesExpected += bytes;
  addBytes(bytes);
  pending -= count;
  completeIfDue();
}

void Mbarrier::expect(const Signal &signal, int64_t bytes) {
  admit(signal, 0);
  phases[0].bytesExpected += bytes;
  addBytes(bytes);
  completeIfDue();
}

void Mbarrier::completeBytes(const Signal &signal, int64_t bytes) {
  admit(signal, bytes);
  addBytes(-bytes);
  completeIfDue();
}

Tick Mbarrier::startCopy(Step &step, const Signal &signal, uint32_t bytes) {
  admit(signal, bytes);
  Tick done = tickOfPhase();
  note(phases[0].signals, {fact, done, signal.mark.site});
  ++copiesInFlight;
  cta.cluster.post(step, [this, bytes] {
    --copiesInFlight;
    addBytes(-int64_t(bytes));
    completeIfDue();
  });
  return done;
}

void Mbarrier::observe(Step &step, Ordering ordering) {
  const Ticks &facts = step.warp.order.of(firstLane(step.lanes)).facts;
  if (const Mark *unknown = findUnknown(facts, step.mark().fact, 2))
    cta.cluster.report(
        Fault::Phase,
        "this wait saw phase {} of {} end, but nothing orders it after phase "
        "{}, so its parity could have passed two phases early\n"
        "  that phase was signalled at {}",
        completedPhases - 1, name(), completedPhases - 2,
        describe(cta.cluster, unknown->site));
  note(waiters, step.mark());
  step.warp.order.acquire(step.lanes, published, ordering);
}

void Mbarrier::checkIsIdle() const {
  for (const Mark &visitor : visitors)
    if (cta.atExit.facts[visitor.fact] < visitor.tick)
      cta.cluster.report(
          Fault::Exit,
          "the CTA can exit before another one signals {}\n  signalled at {}",
          name(), describe(cta.cluster, visitor.site));
}

} // namespace attn::emulator
