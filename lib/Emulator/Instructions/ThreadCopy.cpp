//===- ThreadCopy.cpp - cp.async, which each thread issues ----------------===//

#include "Instructions/Instructions.h"

#include "Machine/Memory.h"

#include <cstring>

namespace attn::emulator {

/// A warp's first entry among the copies, which follow all threads' accesses.
static uint32_t copyAgent(const Step &step) {
  return (step.cluster.warps.size() + step.warp.index) * warpSize;
}

static void commit(Step &step) {
  Tick tick = step.warp.order.advance();
  for (unsigned lane : SetBits(step.lanes))
    step.warp.queues[lane].copies.commit(tick);
}

static void waitForGroups(Step &step, size_t remaining) {
  step.traced[0] = remaining;
  Lanes<Tick> done;
  for (unsigned lane : SetBits(step.lanes))
    done[lane] = step.warp.queues[lane].copies.retire(remaining);
  step.warp.order.update(step.lanes, [&](Knowledge &known) {
    for (unsigned lane : SetBits(step.lanes))
      known.accesses.raise(copyAgent(step) + lane, done[lane]);
  });
}

static Handler decodeArrive(Decoder &decoder) {
  decoder.require({"arrive", "b64"});
  bool isCounted = decoder.take("noinc");
  Address address =
      decoder.address(decoder.takeSpace().value_or(Space::Generic));
  return [=](Step &step) {
    auto signal =
        std::make_shared<Signal>(makeSignal(step, Ordering::ReleaseAcquire));
    signal->known.accesses.raiseLanes(copyAgent(step), step.lanes,
                                      signal->mark.tick);
    for (unsigned lane : SetBits(step.lanes)) {
      Mbarrier &barrier = findBarrier(step, lane, address);
      if (!isCounted)
        barrier.addPending();
      uint64_t &last = step.warp.queues[lane].lastSignal;
      last = step.cluster.post(
          step, [&barrier, signal] { barrier.arrive(*signal, 1); }, last);
    }
  };
}

static Handler decodeTransfer(Decoder &decoder) {
  bool hasPolicy = decoder.takeCacheHints();
  if (decoder.takeSpace() != Space::Shared ||
      decoder.takeSpace() != Space::Global)
    decoder.refuse();
  Address target = decoder.address(Space::Shared);
  Address source = decoder.address(Space::Global);
  auto size = uint32_t(decoder.immediate(4, 16));
  if (!std::has_single_bit(size))
    invalid("cp.async copies 4, 8 or 16 bytes, not {}", size);
  // Either the bytes to read, or a predicate that asks for zeros.
  Value limit;
  if (decoder.remaining() > (hasPolicy ? 1 : 0)) {
    Type type = decoder.registerType(decoder.peek()).value_or(b32Type);
    limit = decoder.use(type.isPredicate() ? predicateType : b32Type);
  }
  if (hasPolicy)
    decoder.use(b64Type);
  return [=](Step &step) {
    Access access(step, Unit::ThreadCopy, Mode::Write, copyAgent(step),
                  step.warp.order.now());
    for (unsigned lane : SetBits(step.lanes)) {
      uint64_t count = limit ? step.get(limit, lane) : size;
      if (limit && limit.type.isPredicate())
        count = count != 0 ? 0 : size;
      if (count > size)
        fault(Fault::IllegalInstruction, "lane {} reads {} bytes to copy {}",
              lane, count, size);
      Location to = locateShared(step, lane, target, {size, size, true});
      std::array<std::byte, 16> bytes = {};
      if (count != 0)
        std::memcpy(bytes.data(),
                    locate(step, lane, source, {count, size}).data, count);
      access.selectLane(lane);
      access.changesNothing = std::memcmp(to.data, bytes.data(), size) == 0;
      access.shared(*to.cta, to.offset, size);
      std::memcpy(to.data, bytes.data(), size);
      std::memset(to.undefined, 0, size);
    }
  };
}

Handler decodeThreadCopy(Decoder &decoder) {
  decoder.instruction.effect = Effect::Synchronize;
  if (decoder.take("commit_group"))
    return commit;
  if (decoder.take("wait_group"))
    return [remaining = decoder.immediate(0, INT32_MAX)](Step &step) {
      waitForGroups(step, remaining);
    };
  if (decoder.take("wait_all"))
    return [](Step &step) {
      commit(step);
      waitForGroups(step, 0);
    };
  return decoder.take("mbarrier") ? decodeArrive(decoder)
                                  : decodeTransfer(decoder);
}

} // namespace attn::emulator
