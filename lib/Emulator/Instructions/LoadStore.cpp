//===- LoadStore.cpp - Loads, stores and atomics --------------------------===//

#include "Instructions/Instructions.h"

#include "Machine/GlobalOrder.h"

#include <cstring>

namespace attn::emulator {

namespace {

/// How an access takes part in synchronisation through memory.
struct Strength {
  bool isStrong = false;
  bool acquires = false;
  bool releases = false;

  Manner manner() const { return isStrong ? Manner::Atomic : Manner::Plain; }
};

/// One lane's bytes on their way between registers and memory.
struct Payload {
  static constexpr unsigned maxBytes = 32;

  void readRegisters(const Step &step, unsigned lane, const Values &values);
  void writeRegisters(const Step &step, unsigned lane,
                      const Values &values) const;
  void load(const Location &location, uint32_t size);
  void store(const Step &step, const Location &location, uint32_t size) const;

  /// The spare word lets a narrow element move as a whole word.
  std::array<std::byte, maxBytes + 4> data = {}, undefined = {};
};

} // namespace

void Payload::readRegisters(const Step &step, unsigned lane,
                            const Values &values) {
  unsigned offset = 0;
  for (Value value : values)
    for (unsigned word = 0; word < value.words; ++word) {
      const Words &words = step.words(value, word);
      uint32_t poison =
          hasLane(words.poison.lanes(), lane) ? words.poison.bitsOf(lane) : 0;
      std::memcpy(&data[offset], &words.values[lane], 4);
      std::memcpy(&undefined[offset], &poison, 4);
      offset += std::min<unsigned>(value.type.bytes, 4);
    }
}

void Payload::writeRegisters(const Step &step, unsigned lane,
                             const Values &values) const {
  unsigned offset = 0;
  for (Value value : values) {
    Type type = value.type;
    auto wordOf = [&](const auto &bytes, unsigned word) -> uint32_t {
      uint32_t bits;
      bool isInside = word < type.words();
      std::memcpy(&bits, &bytes[offset + (isInside ? 4 * word : 0)], 4);
      if (isInside && type.bytes >= 4)
        return bits;
      return (type.isSigned() ? llvm::SignExtend64(bits, type.bits())
                              : bits & lowBits(type.bits())) >>
             32 * word;
    };
    for (unsigned word = 0; word < value.words; ++word) {
      Words &words = step.words(value, word);
      words.values[lane] = wordOf(data, word);
      uint32_t poison = wordOf(undefined, word);
      if (poison != 0 || hasLane(words.poison.lanes(), lane))
        words.poison.setBits(lane, poison);
    }
    offset += type.bytes;
  }
}

void Payload::load(const Location &location, uint32_t size) {
  std::memcpy(data.data(), location.data, size);
  if (location.undefined)
    std::memcpy(undefined.data(), location.undefined, size);
}

void Payload::store(const Step &step, const Location &location,
                    uint32_t size) const {
  if (location.undefined)
    std::memcpy(location.undefined, undefined.data(), size);
  else if (std::memchr(undefined.data(), 0xff, size))
    noteUndefinedOutput(step, location.data);
  std::memcpy(location.data, data.data(), size);
}

static Strength takeStrength(Decoder &decoder) {
  enum : uint8_t { Weak, Volatile, Relaxed, Acquire, Release, Both };
  decoder.takeAny({"cta", "cluster", "gpu", "sys"});
  unsigned kind = decoder
                      .takeAny({"weak", "volatile", "relaxed", "acquire",
                                "release", "acq_rel"})
                      .value_or(Weak);
  return {kind != Weak, kind == Acquire || kind == Both, kind >= Release};
}

static Knowledge &flagAt(Step &step, const Location &location) {
  return step.cluster
      .flags[location.cta ? sharedAddress(location.cta->rank, location.offset)
                          : 0];
}

static void acquireFlag(Step &step, unsigned lane, const Location &location,
                        Strength strength) {
  Ordering ordering =
      strength.acquires ? Ordering::ReleaseAcquire : Ordering::Relaxed;
  step.warp.order.acquire(laneBit(lane), flagAt(step, location), ordering);
  if (GlobalOrder *order = step.cluster.grid.globalOrder;
      order && !location.cta)
    order->acquire(step, lane, location.data, ordering);
}

static void releaseFlag(Step &step, unsigned lane, const Location &location,
                        Strength strength) {
  Ordering ordering =
      strength.releases ? Ordering::ReleaseAcquire : Ordering::Relaxed;
  step.warp.order.release(laneBit(lane), flagAt(step, location), ordering);
  if (GlobalOrder *order = step.cluster.grid.globalOrder;
      order && !location.cta)
    order->release(step, lane, location.data, ordering);
}

static void track(Access &access, const Step &step, unsigned lane,
                  const Location &location, uint32_t size) {
  if (!location.cta)
    return;
  access.record.tick = step.warp.order.now();
  access.selectLane(lane);
  access.shared(*location.cta, location.offset, size);
}

static uint32_t sizeOf(Decoder &decoder, Type type, unsigned count) {
  if (type.isPredicate() || type.bytes * count > Payload::maxBytes)
    decoder.refuse();
  return type.bytes * count;
}

static Handler decodeLoad(Decoder &decoder) {
  Strength strength = takeStrength(decoder);
  Space space = decoder.takeSpace().value_or(Space::Generic);
  decoder.take("nc");
  bool hasPolicy = decoder.takeCacheHints();
  unsigned count = decoder.takeVectorLength();
  Type type = decoder.takeType();
  uint32_t size = sizeOf(decoder, type, count);
  Values results = decoder.defs(type, count);
  Address address = decoder.address(space);
  if (hasPolicy)
    decoder.use(b64Type);
  decoder.instruction.effect = Effect::Load;
  bool polls = strength.acquires && space == Space::Global;
  decoder.kernel.pollsGlobalMemory |= polls;
  return [=](Step &step) {
    step.cluster.hasPolled |= polls;
    Access access(step, strength.isStrong ? Mode::AtomicRead : Mode::Read);
    for (unsigned lane : SetBits(step.lanes)) {
      Location location =
          locate(step, lane, address, {size, size, false, strength.manner()});
      track(access, step, lane, location, size);
      Payload payload;
      payload.load(location, size);
      payload.writeRegisters(step, lane, results);
      if (strength.isStrong)
        acquireFlag(step, lane, location, strength);
    }
  };
}

/// A store into another CTA that reports its bytes to an mbarrier there.
static Handler decodeAsyncStore(Decoder &decoder, Address address,
                                Values inputs, uint32_t size) {
  decoder.require({"mbarrier::complete_tx::bytes"});
  Address barrierAddress = decoder.address(address.space);
  decoder.instruction.effect = Effect::Synchronize;
  return [=](Step &step) {
    for (unsigned lane : SetBits(step.lanes)) {
      Step thread = step.only(laneBit(lane));
      Location location = locateShared(step, lane, address, {size, size, true});
      Mbarrier &barrier = findBarrier(thread, lane, barrierAddress);
      Tick done = barrier.startCopy(
          thread, makeSignal(thread, Ordering::ReleaseAcquire), size);
      Access(thread, Unit::RemoteStore, Mode::Write, barrier.fact, done)
          .shared(*location.cta, location.offset, size);
      Payload payload;
      payload.readRegisters(step, lane, inputs);
      payload.store(step, location, size);
    }
  };
}

static Handler decodeStore(Decoder &decoder) {
  Strength strength = takeStrength(decoder);
  Space space = decoder.takeSpace().value_or(Space::Generic);
  bool hasPolicy = decoder.takeCacheHints();
  unsigned count = decoder.takeVectorLength();
  Type type = decoder.takeType();
  uint32_t size = sizeOf(decoder, type, count);
  Address address = decoder.address(space);
  Values inputs = decoder.uses(type, count);
  if (decoder.take("async"))
    return decodeAsyncStore(decoder, address, std::move(inputs), size);
  if (hasPolicy)
    decoder.use(b64Type);
  decoder.instruction.effect = Effect::Store;
  return [=](Step &step) {
    Access access(step, strength.isStrong ? Mode::AtomicWrite : Mode::Write);
    for (unsigned lane : SetBits(step.lanes)) {
      Location location =
          locate(step, lane, address, {size, size, true, strength.manner()});
      Payload payload;
      payload.readRegisters(step, lane, inputs);
      access.changesNothing =
          location.cta &&
          std::memcmp(location.data, payload.data.data(), size) == 0;
      track(access, step, lane, location, size);
      payload.store(step, location, size);
      if (strength.isStrong)
        releaseFlag(step, lane, location, strength);
    }
  };
}

static Handler decodeAtomic(Decoder &decoder) {
  Strength strength = takeStrength(decoder);
  Space space = decoder.takeSpace().value_or(Space::Generic);
  bool hasPolicy = decoder.takeCacheHints();
  Reduction reduction = takeReduction(decoder);
  unsigned count = decoder.takeVectorLength();
  Type type = decoder.takeType();
  uint32_t size = sizeOf(decoder, type, count);
  if (type.bytes > 8)
    decoder.refuse();
  Values results, replacements;
  if (decoder.name() == "atom") {
    results = decoder.defs(type, count);
    decoder.kernel.readsAtomics = true;
  }
  Address address = decoder.address(space);
  Values inputs = decoder.uses(type, count);
  if (reduction == Reduction::CompareAndSwap)
    replacements = decoder.uses(type, count);
  if (hasPolicy)
    decoder.use(b64Type);
  decoder.instruction.effect = Effect::Store;
  return [=](Step &step) {
    Access access(step, Mode::AtomicWrite);
    std::scoped_lock lock(step.cluster.grid.atomics);
    for (unsigned lane : SetBits(step.lanes)) {
      Location location =
          locate(step, lane, address, {size, size, true, Manner::Atomic});
      track(access, step, lane, location, size);
      Payload old, updated, replacement;
      old.load(location, size);
      updated.readRegisters(step, lane, inputs);
      replacement.readRegisters(step, lane, replacements);
      for (unsigned offset = 0; offset < size; offset += type.bytes) {
        auto element = [&](const Payload &payload) {
          uint64_t bits = 0;
          std::memcpy(&bits, &payload.data[offset], type.bytes);
          return bits;
        };
        uint64_t bits = reduce(reduction, type, element(old), element(updated),
                               element(replacement));
        std::memcpy(&updated.data[offset], &bits, type.bytes);
      }
      for (unsigned i = 0; i < size && reduction != Reduction::Exchange; ++i)
        updated.undefined[i] |= old.undefined[i];
      updated.store(step, location, size);
      old.writeRegisters(step, lane, results);
      if (!results.empty())
        acquireFlag(step, lane, location, strength);
      releaseFlag(step, lane, location, strength);
    }
  };
}

// Prefetches are not modelled.
static Handler decodePrefetch(Decoder &decoder) {
  decoder.takeCacheHints();
  decoder.ignore({"L1", "L2", "tensormap"});
  decoder.address(decoder.takeSpace().value_or(Space::Generic));
  return doNothing();
}

static Handler decodeCreatePolicy(Decoder &decoder) {
  decoder.require({"fractional", "b64"});
  decoder.takePrefixed("L2::evict_");
  decoder.takePrefixed("L2::evict_");
  Value result = decoder.def(b64Type);
  if (!decoder.done())
    decoder.use(f32Type);
  return [=](Step &step) { step.fill(result, 0); };
}

void addLoadStoreInstructions(DecodeTable &table) {
  table["ld"] = table["ldu"] = decodeLoad;
  table["st"] = decodeStore;
  table["atom"] = table["red"] = decodeAtomic;
  table["prefetch"] = table["prefetchu"] = decodePrefetch;
  table["createpolicy"] = decodeCreatePolicy;
}

} // namespace attn::emulator
