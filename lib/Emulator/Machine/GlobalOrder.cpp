//===- GlobalOrder.cpp - Races between clusters ---------------------------===//

#include "Machine/GlobalOrder.h"

#include "Machine/Report.h"

namespace attn::emulator {

GlobalOrder::Thread GlobalOrder::threadOf(const Step &step, unsigned lane) {
  return {step.cluster.index, step.warp.index * warpSize + lane};
}

bool GlobalOrder::isOver(const Use &prior, const Step &step,
                         unsigned lane) const {
  const Ticks &facts = step.warp.order.of(lane).facts;
  for (auto [number, releaser] : llvm::enumerate(releasers)) {
    if (releaser.thread.first != prior.thread.first)
      continue;
    auto fact = releaseFacts.find({step.cluster.index, number});
    if (fact == releaseFacts.end() || facts[fact->second] == 0)
      continue;
    const Knowledge &known = releaser.releases[facts[fact->second] - 1];
    if (prior.manner != Manner::BulkWrite) {
      if (known.accesses[prior.thread.second] >= prior.tick)
        return true;
    } else if (auto landed = landedFacts.find(prior.thread);
               landed != landedFacts.end() &&
               known.facts[landed->second] >= prior.tick) {
      return true;
    }
  }
  return false;
}

void GlobalOrder::access(const Step &step, unsigned lane, uint64_t address,
                         Extent extent) {
  Use use{threadOf(step, lane), step.warp.order.now(), step.pc, 0,
          extent.written,       extent.manner};
  auto conflicts = [&](const Use &prior) {
    return (prior.bytes & use.bytes) != 0 &&
           prior.thread.first != use.thread.first &&
           (prior.writes || use.writes) &&
           (prior.manner != Manner::Atomic || use.manner != Manner::Atomic);
  };
  for (uint64_t end = address + extent.size; address < end;) {
    uint64_t first = address % ledgerBytes;
    uint64_t count = std::min(ledgerBytes - first, end - address);
    use.bytes = lowBits(count) << first;
    SmallVector<Use, 1> &ledger = ledgers[address / ledgerBytes];
    for (Use &prior : ledger) {
      bool isOrdered = conflicts(prior);
      if (isOrdered && !isOver(prior, step, lane))
        step.cluster.report(
            Fault::Race,
            "a {} of {} follows a {} by another cluster, {}\n  earlier at "
            "{}\n    in cluster {}",
            use.writes ? "write" : "read",
            describeGlobal(step.cluster.grid, address),
            prior.writes ? "write" : "read",
            prior.manner == Manner::BulkWrite
                ? "that may be unfinished: it takes cp.async.bulk.wait_group "
                  "without .read, a release and an acquire"
                : "with no release and acquire between them",
            describeInstruction(step.cluster.grid, prior.pc),
            prior.thread.first);
      // Whatever comes after this use then comes after that one too.
      if ((isOrdered && use.writes && use.manner != Manner::Atomic) ||
          (prior.thread == use.thread && prior.writes == use.writes &&
           prior.manner == use.manner))
        prior.bytes &= ~use.bytes;
    }
    llvm::erase_if(ledger, [](const Use &prior) { return prior.bytes == 0; });
    ledger.push_back(use);
    address += count;
  }
}

void GlobalOrder::release(const Step &step, unsigned lane, const void *flag,
                          Ordering ordering) {
  Thread thread = threadOf(step, lane);
  auto own = std::ranges::find(releasers, thread, &Releaser::thread);
  Knowledge known;
  step.warp.order.release(laneBit(lane), known, ordering);
  // Without a fence before it, a relaxed write publishes nothing.
  if (known.accesses[thread.second] == 0)
    return;
  if (own == releasers.end())
    own = releasers.insert(own, {thread, {}});
  Ticks &passed = flags[flag];
  for (size_t number = 0; number < releasers.size(); ++number)
    if (auto fact = releaseFacts.find({thread.first, number});
        fact != releaseFacts.end())
      passed.raise(number, known.facts[fact->second]);
  own->releases.push_back(std::move(known));
  passed.raise(own - releasers.begin(), own->releases.size());
}

void GlobalOrder::acquire(const Step &step, unsigned lane, const void *flag,
                          Ordering ordering) {
  const Ticks &passed = flags[flag];
  Knowledge known;
  for (size_t number = 0; number < releasers.size(); ++number) {
    if (passed[number] == 0)
      continue;
    uint32_t &fact = releaseFacts[{step.cluster.index, number}];
    if (fact == 0)
      fact = step.cluster.newFact();
    known.facts.raise(fact, passed[number]);
  }
  step.warp.order.acquire(laneBit(lane), known, ordering);
}

void GlobalOrder::land(const Step &step, unsigned lane, Tick tick) {
  uint32_t &fact = landedFacts[threadOf(step, lane)];
  if (fact == 0)
    fact = step.cluster.newFact();
  step.warp.order.learn(laneBit(lane), fact, tick);
}

} // namespace attn::emulator
