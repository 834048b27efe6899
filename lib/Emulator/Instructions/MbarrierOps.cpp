//===- MbarrierOps.cpp - The mbarrier instructions ------------------------===//

#include "Instructions/Instructions.h"

#include "Machine/Memory.h"

namespace attn::emulator {

/// Calls `function` with each barrier that the lanes name, and those lanes.
static void
forEachBarrier(Step &step, const Address &address,
               llvm::function_ref<void(Step &, Mbarrier &)> function) {
  step.requireDefined(address.base, step.lanes);
  Wide bases;
  step.read(address.base, bases);
  for (LaneMask rest = step.lanes; rest != 0;) {
    unsigned first = firstLane(rest);
    LaneMask same = 0;
    for (unsigned lane : SetBits(rest))
      same |= bases[lane] == bases[first] ? laneBit(lane) : 0;
    Step some = step.only(same);
    function(some, findBarrier(some, first, address));
    step.traced = some.traced;
    rest &= ~same;
  }
}

static void requireLocal(const Step &step, const Mbarrier &barrier) {
  if (&barrier.cta != &step.cta)
    fault(Fault::Barrier, "{} can only be signalled from another CTA",
          barrier.name());
}

static Handler decodeInitialize(Decoder &decoder, Space space) {
  Address address = decoder.address(space);
  Value count = decoder.use(b32Type);
  return [=](Step &step) {
    for (unsigned lane : SetBits(step.lanes)) {
      Step thread = step.only(laneBit(lane));
      Location location = locateShared(step, lane, address, {8, 8, true});
      Mbarrier::initialize(thread, *location.cta, location.offset,
                           step.get(count, lane));
    }
  };
}

static Handler decodeInvalidate(Decoder &decoder, Space space) {
  return [address = decoder.address(space)](Step &step) {
    forEachBarrier(step, address, [](Step &some, Mbarrier &barrier) {
      requireLocal(some, barrier);
      barrier.invalidate(some);
    });
  };
}

static Handler decodeArrive(Decoder &decoder, Space space, bool drops) {
  Ordering ordering = takeOrdering(decoder);
  bool expectsBytes = decoder.take("expect_tx");
  decoder.take("noComplete");
  Value token = decoder.def(b64Type);
  Address address = decoder.address(space);
  Value amount = decoder.done() && !expectsBytes ? decoder.constant(1, b32Type)
                                                 : decoder.use(b32Type);
  return [=](Step &step) {
    forEachBarrier(step, address, [&](Step &some, Mbarrier &barrier) {
      Signal signal = makeSignal(some, ordering);
      uint32_t phase = barrier.phase();
      for (unsigned lane : SetBits(some.lanes)) {
        if (barrier.phase() != phase)
          fault(Fault::Barrier,
                "{} lanes arrive at once on {}, which is more than its phase "
                "still takes; now {}",
                std::popcount(some.lanes), barrier.name(), barrier.state());
        uint32_t value = some.get(amount, lane);
        uint32_t count = expectsBytes ? 1 : value;
        if (drops)
          barrier.dropExpected(count);
        barrier.arrive(signal, count, expectsBytes ? value : 0);
      }
      some.fill(token, phase);
    });
  };
}

static Handler decodeBytes(Decoder &decoder, Space space, bool completes) {
  takeOrdering(decoder);
  Address address = decoder.address(space);
  Value bytes = decoder.use(b32Type);
  return [=](Step &step) {
    forEachBarrier(step, address, [&](Step &some, Mbarrier &barrier) {
      Signal signal = makeSignal(some, Ordering::Relaxed);
      for (unsigned lane : SetBits(some.lanes))
        if (completes)
          barrier.completeBytes(signal, uint32_t(some.get(bytes, lane)));
        else
          barrier.expect(signal, uint32_t(some.get(bytes, lane)));
    });
  };
}

// A first failure may be a mere peek. A path that comes back to the same test
// with nothing done in between is spinning, and sleeps until a phase changes.
static void sleepIfSpinning(Step &step, const Mbarrier &barrier) {
  SmallVector<Path::Poll, 1> &polls = step.path->polls;
  if (llvm::none_of(polls, [&](const Path::Poll &poll) {
        return poll.pc == step.pc && poll.barrier == &barrier;
      }))
    return polls.push_back({step.pc, &barrier, barrier.phase()});
  step.waitFor({[polls = std::exchange(polls, {})] {
                  return llvm::any_of(polls, [](const Path::Poll &poll) {
                    return poll.barrier->phase() != poll.phase;
                  });
                },
                [&barrier] {
                  return text("{}, whose {}", barrier.name(), barrier.state());
                }});
}

static Handler decodeWait(Decoder &decoder, Space space) {
  Ordering ordering = takeOrdering(decoder);
  Type phaseType = decoder.take("parity") ? b32Type : b64Type;
  Value result = decoder.def(predicateType);
  Address address = decoder.address(space);
  Value phase = decoder.use(phaseType);
  if (!decoder.done())
    decoder.use(b32Type);
  decoder.instruction.effect = Effect::Poll;
  return [=](Step &step) {
    step.requireDefined(phase, step.lanes);
    const Lanes<uint32_t> &phases = step.words(phase).values;
    LaneMask passed = 0;
    const Mbarrier *failed = nullptr;
    forEachBarrier(step, address, [&](Step &some, Mbarrier &barrier) {
      requireLocal(some, barrier);
      LaneMask passing = 0;
      for (unsigned lane : SetBits(some.lanes))
        passing |= ((phases[lane] ^ barrier.phase()) & 1) << lane;
      if (passing != 0) {
        Step waiters = some.only(passing);
        barrier.observe(waiters, ordering);
      }
      passed |= passing;
      failed = &barrier;
    });
    step.setPredicate(result, passed);
    step.traced[1] = passed;
    if (passed == 0)
      sleepIfSpinning(step, *failed);
  };
}

Handler decodeMbarrier(Decoder &decoder) {
  decoder.require({"b64"});
  decoder.instruction.effect = Effect::Synchronize;
  Space space = decoder.takeSpace().value_or(Space::Generic);
  if (decoder.take("init"))
    return decodeInitialize(decoder, space);
  if (decoder.take("inval"))
    return decodeInvalidate(decoder, space);
  if (std::optional<unsigned> kind = decoder.takeAny({"arrive", "arrive_drop"}))
    return decodeArrive(decoder, space, *kind == 1);
  if (decoder.takeAny({"test_wait", "try_wait"}))
    return decodeWait(decoder, space);
  return decodeBytes(decoder, space,
                     decoder.takeOne({"expect_tx", "complete_tx"}) == 1);
}

} // namespace attn::emulator
