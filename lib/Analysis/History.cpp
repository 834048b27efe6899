//===- History.cpp - What has happened, and who knows that it has ---------===//

#include "History.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::protocol;

void Knowers::unite(const Knowers &other) {
  for (size_t word = 0; word < std::size(words); ++word)
    words[word] |= other.words[word];
}

bool Knowers::intersect(const Knowers &other) {
  uint64_t lost = 0;
  for (size_t word = 0; word < std::size(words); ++word) {
    lost |= words[word] & ~other.words[word];
    words[word] &= other.words[word];
  }
  return lost;
}

uint64_t Event::getKey() const {
  uint64_t key = subject;
  for (uint8_t field :
       {uint8_t(kind << 4 | uint8_t(access)), actor, cta, uint8_t(age),
        uint8_t(depth << 2 | isLocal << 1 | isShare)})
    key = key << 8 | field;
  return key;
}

static bool conflicts(const Program &program, const Event &earlier,
                      const Event &later) {
  if (earlier.access == Access::Unfenced)
    return later.access > Access::Unfenced;
  if (earlier.isShare && later.isShare && earlier.subject == later.subject)
    return program.actors[earlier.actor].cta == program.actors[later.actor].cta;
  return writes(earlier.access) || writes(later.access);
}

/// Whether the hardware keeps two accesses of one actor in order.
static bool isInOrder(const Event &earlier, const Event &later,
                      Overlap overlap) {
  if (earlier.actor != later.actor || overlap.acrossThreads)
    return false;
  // Of the work of SM100's tensor cores, only an MMA's result needs a wait, and
  // then not by an MMA with the same accumulator.
  if (earlier.access >= Access::MmaRead && later.access >= Access::MmaRead)
    return earlier.access != Access::MmaWrite ||
           (later.access == Access::MmaWrite &&
            earlier.subject == later.subject);
  return earlier.isLocal || (earlier.access == Access::TmemWrite &&
                             (later.access == Access::TmemRead ||
                              later.access == Access::TmemWrite));
}

/// Whether whoever must follow `earlier` does so by following `later`, which
/// has been checked against it.
static bool replaces(const Event &later, const Event &earlier,
                     Overlap overlap) {
  // An access that threads may skip finishes nothing for them.
  if (later.depth > 0 && earlier.age != Event::kNotInFlight)
    return false;
  if (earlier.actor == later.actor && earlier.subject == later.subject &&
      earlier.isShare == later.isShare &&
      (earlier.access == later.access ||
       (earlier.access == Access::Unfenced && later.access == Access::Write)))
    return true;
  // A write stays for as long as what remains of it does.
  if (later.depth > 0 &&
      (earlier.access == Access::Unfenced || earlier.access == Access::Write))
    return false;
  return overlap.covers && writes(later.access) && !later.isShare;
}

void History::add(const Program &program, Event event) {
  if (event.kind == Event::WaitPassed && program.actors[event.actor].warps == 1)
    event.knowers.addActor(event.actor);
  events.push_back(event);
}

const Event *History::access(Program &program, Event event) {
  int issuer = event.access >= Access::CopyIn && !event.origin->isGather
                   ? Knowers::firstWarp(event.actor)
                   : Knowers::allWarps(event.actor);
  SmallVector<size_t> replaced;
  for (size_t number = 0; number < events.size(); ++number) {
    const Event &earlier = events[number];
    if (earlier.kind != Event::Accessed || earlier.cta != event.cta)
      continue;
    Overlap overlap =
        program.footprints.compare(earlier.subject, event.subject);
    if (!overlap.any)
      continue;
    if (conflicts(program, earlier, event) && !earlier.knowers.has(issuer) &&
        !isInOrder(earlier, event, overlap))
      return &earlier;
    if (replaces(event, earlier, overlap))
      replaced.push_back(number);
  }
  for (size_t number : llvm::reverse(replaced)) {
    events[number] = events.back();
    events.pop_back();
  }

  add(program, event);
  if (event.access == Access::Write) {
    event.access = Access::Unfenced;
    event.age = 0;
    event.isLocal = false;
    add(program, event);
  }
  return nullptr;
}

void History::publish(int actor, bool allWarps, int knower) {
  for (Event &event : events)
    if (event.knowers.has(Knowers::firstWarp(actor)) ||
        (allWarps && event.isLocal && event.actor == actor))
      event.knowers.add(knower);
}

void History::publishMmas(int actor, int knower) {
  for (Event &event : events)
    if (event.access >= Access::MmaRead && event.actor == actor)
      event.knowers.add(knower);
}

void History::learn(int actor, int knower) {
  for (Event &event : events)
    if (event.knowers.has(knower))
      event.knowers.addActor(actor);
}

void History::sync(int actor) {
  publish(actor, /*allWarps=*/true, Knowers::allWarps(actor));
  learn(actor, Knowers::allWarps(actor));
}

void History::endPhase(int barrier, bool keepEarlier,
                       const Instruction &cause) {
  llvm::erase_if(events, [&](Event &event) {
    if (event.knowers.has(Knowers::nextPhase(barrier)))
      event.knowers.add(Knowers::lastPhase(barrier));
    if (event.subject != barrier || event.kind == Event::Accessed ||
        event.kind == Event::MmaSignalled)
      return false;
    if (event.kind != Event::PhaseEnded || !keepEarlier)
      return true;
    event.kind = Event::EarlierPhaseEnded;
    return false;
  });
  Event ended = {
      .kind = Event::PhaseEnded, .subject = barrier, .origin = &cause};
  ended.knowers.add(Knowers::lastPhase(barrier));
  ended.knowers.add(Knowers::nextPhase(barrier));
  events.push_back(ended);
}

void History::startGroup(int actor, Access access, int oldest) {
  for (Event &event : events)
    if (event.access == access && event.actor == actor &&
        event.age != Event::kNotInFlight && event.age < oldest)
      ++event.age;
}

/// A fence also serves the writes of other threads that it comes after.
void History::fenceKnownWrites(int actor) {
  for (Event &remainder : events) {
    if (remainder.access != Access::Unfenced)
      continue;
    // A write that is gone was known to everyone.
    Knowers fenced;
    fenced.addActor(actor);
    for (const Event &write : events)
      if (write.access == Access::Write && write.actor == remainder.actor &&
          write.subject == remainder.subject)
        fenced.intersect(write.knowers);
    remainder.knowers.unite(fenced);
  }
}

void History::finish(const Program &program, int actor,
                     const Instruction &wait) {
  if (wait.access == Access::Unfenced && wait.depth == 0)
    fenceKnownWrites(actor);
  for (Event &event : events) {
    if (event.access != wait.access || event.actor != actor ||
        event.age < wait.number || event.depth < wait.depth)
      continue;
    event.age = Event::kNotInFlight;
    event.isLocal = true;
    if (event.access == Access::CopyOut)
      event.knowers.add(Knowers::firstWarp(actor));
    if (event.access == Access::CopyOut && program.actors[actor].warps == 1)
      event.knowers.addActor(actor);
  }
}

void History::converge(int actor, uint8_t depth) {
  for (Event &event : events)
    if (event.actor == actor)
      event.depth = std::min(event.depth, depth);
}

const Event *History::findUnknown(Event::Kind kind, int barrier,
                                  int knower) const {
  for (const Event &event : events)
    if (event.kind == kind && event.subject == barrier &&
        !event.knowers.has(knower))
      return &event;
  return nullptr;
}

const Event *History::find(Event::Kind kind, int barrier) const {
  for (const Event &event : events)
    if (event.kind == kind && event.subject == barrier)
      return &event;
  return nullptr;
}

void History::removeKnown(Event::Kind kind, int barrier, int knower) {
  llvm::erase_if(events, [&](const Event &event) {
    return event.kind == kind && event.subject == barrier &&
           event.knowers.has(knower);
  });
}

History::Audience::Audience(const Program &program)
    : waiters(program.ctas * program.barriersPerCta) {
  for (auto [number, actor] : llvm::enumerate(program.actors)) {
    everyone |= uint64_t(1) << number;
    for (const Instruction &wait : actor.code) {
      if (wait.barriers < 0 ||
          (wait.opcode != Instruction::Take &&
           wait.opcode != Instruction::Await &&
           (wait.opcode != Instruction::Meet || !wait.number)))
        continue;
      int first = wait.index.offset, count = 1;
      if (wait.cursor >= 0) {
        first = program.cursors[wait.cursor].firstSlot;
        count = program.cursors[wait.cursor].slots;
      } else if (!wait.index.isConstant()) {
        first = 0;
        count = program.arrays[wait.barriers].count;
      }
      for (int index = 0; index < program.arrays[wait.barriers].count; ++index)
        if (index >= first && index - count < first)
          waiters[program.getBarrier(wait.barriers, index, actor.cta)] |=
              uint64_t(1) << number;
    }
  }
}

const Knowers &History::Audience::getBarriersOf(uint64_t actors) {
  auto [entry, isNew] = barriers.try_emplace(actors);
  for (size_t barrier = 0; isNew && barrier < waiters.size(); ++barrier) {
    if (waiters[barrier] & ~actors)
      continue;
    entry->second.add(Knowers::nextPhase(barrier));
    entry->second.add(Knowers::lastPhase(barrier));
  }
  return entry->second;
}

void History::normalise(Audience &audience) {
  llvm::erase_if(events, [&](Event &event) {
    uint64_t actors = event.knowers.getWholeActors();
    if (event.kind == Event::WaitPassed) {
      // What this barrier knows of it is checked, so must stay true.
      int phase = Knowers::nextPhase(event.subject);
      if (event.knowers.has(phase))
        return true;
      event.knowers.unite(audience.getBarriersOf(actors));
      event.knowers.remove(phase);
      event.knowers.remove(Knowers::lastPhase(event.subject));
      return false;
    }
    // A barrier whose waiters all know already may as well tell them again.
    event.knowers.unite(audience.getBarriersOf(actors));
    return actors == audience.everyone && event.kind != Event::BytesAnnounced;
  });

  SmallVector<std::pair<uint64_t, size_t>, 0> order;
  for (auto [number, event] : llvm::enumerate(events))
    order.emplace_back(event.getKey(), number);
  llvm::sort(order);
  std::vector<Event> sorted;
  sorted.reserve(events.size());
  for (auto [key, number] : order) {
    if (sorted.empty() || sorted.back().getKey() != key)
      sorted.push_back(events[number]);
    sorted.back().knowers.intersect(events[number].knowers);
  }
  events = std::move(sorted);
}

bool History::weaken(const History &other) {
  bool changed = false;
  size_t mine = 0, size = events.size();
  for (const Event &event : other.events) {
    uint64_t key = event.getKey();
    while (mine < size && events[mine].getKey() < key)
      ++mine;
    if (mine < size && events[mine].getKey() == key)
      changed |= events[mine].knowers.intersect(event.knowers);
    else
      events.push_back(event);
  }
  if (events.size() == size)
    return changed;
  llvm::sort(events, [](const Event &a, const Event &b) {
    return a.getKey() < b.getKey();
  });
  return true;
}
