//===- TensorMemory.cpp - tcgen05: allocation, transfers, fences ----------===//

#include "Instructions/Instructions.h"

#include "Machine/Memory.h"
#include "Machine/Report.h"

#include <cstring>

namespace attn::emulator {

void requireAllocated(const Cta &cta, uint32_t column, uint32_t count) {
  for (uint32_t i = column; i < column + count; ++i)
    if (i >= tensorColumns || !cta.tensor.allocated[i])
      fault(Fault::TensorMemory,
            "columns {} to {} are used, but {} is not allocated", column,
            column + count - 1, describeTensor(cta, 0, i));
}

static Cta &peerOf(const Step &step) {
  return step.cluster.ctas[step.cta.rank ^ 1];
}

static std::optional<uint32_t> findRoom(const TensorMemory &tensor,
                                        uint32_t count) {
  for (uint32_t column = 0; column < tensorColumns; column += count)
    if ((tensor.allocated >> column << (tensorColumns - count)).none())
      return column;
  return std::nullopt;
}

/// Half of a pair may wait for the other half, so here it always does. That
/// orders nothing, since hardware need not wait.
static void waitForPeer(Step &step, unsigned group, Wait wait) {
  if (group == 2) {
    const TensorMemory &peer = peerOf(step).tensor;
    unsigned steps = ++step.cta.tensor.pairSteps;
    wait.isOver = [&peer, steps, isOver = std::move(wait.isOver)] {
      return peer.pairSteps >= steps && isOver();
    };
    wait.describe = [&peer, steps, describe = std::move(wait.describe)] {
      return peer.pairSteps >= steps ? describe() : "the other CTA of its pair";
    };
  }
  step.waitFor(std::move(wait));
}

static void allocate(Step &step, const Address &result, uint32_t count) {
  TensorMemory &tensor = step.cta.tensor;
  uint32_t first = findRoom(tensor, count).value_or(0);
  tensor.allocations.push_back({first, count, step.site()});
  tensor.lastAllocation = step.mark();
  for (uint32_t column = first; column < first + count; ++column) {
    tensor.allocated.set(column);
    for (unsigned quarter = 0; quarter < warpsPerGroup; ++quarter) {
      tensor.at(quarter, column)->makeUndefined();
      tensor.ledgers[quarter * tensorColumns + column].clear();
    }
  }
  Location location = locateShared(step, 0, result, {4, 4, true});
  Access(step, Unit::Warp, Mode::Write, step.mark().fact, step.mark().tick)
      .shared(*location.cta, location.offset, 4);
  std::memcpy(location.data, &first, 4);
  std::memset(location.undefined, 0, 4);
}

static Handler decodeAllocate(Decoder &decoder) {
  decoder.kernel.allocatesTensorMemory = true;
  unsigned group = takeCtaGroup(decoder);
  decoder.require({"b32"});
  Address result =
      decoder.address(decoder.takeSpace().value_or(Space::Generic));
  Value columns = decoder.use(b32Type);
  return [=](Step &step) {
    TensorMemory &tensor = step.cta.tensor;
    uint32_t count = step.uniform(columns);
    if (!std::has_single_bit(count) || count < 32 || count > tensorColumns)
      fault(Fault::TensorMemory,
            "an allocation takes a power of two from 32 to 512 columns, not {}",
            count);
    if (tensor.relinquished)
      step.cluster.report(Fault::TensorMemory,
                          "the CTA has given up its right to allocate");
    if (count > tensor.lastCount)
      step.cluster.report(
          Fault::TensorMemory,
          "an allocation of {} columns follows a smaller one, of {}", count,
          tensor.lastCount);
    tensor.lastCount = count;
    waitForPeer(
        step, group,
        {[&tensor, count] { return findRoom(tensor, count).has_value(); },
         [&tensor, count] {
           return text("{} columns of tensor memory, with {} of 512 in use",
                       count, tensor.allocated.count());
         },
         [=](Step &resumed) { allocate(resumed, result, count); }});
  };
}

static void requirePeerAllocated(const Step &step) {
  const std::optional<Mark> &mark = peerOf(step).tensor.lastAllocation;
  if (!mark || step.warp.order.of(0).facts[mark->fact] < mark->tick)
    step.cluster.report(Fault::TensorMemory,
                        "nothing orders this deallocation after the allocation "
                        "by the other CTA "
                        "of the pair: it takes a cluster barrier");
}

static Handler decodeDeallocate(Decoder &decoder) {
  unsigned group = takeCtaGroup(decoder);
  decoder.require({"b32"});
  Value address = decoder.use(b32Type), columns = decoder.use(b32Type);
  return [=](Step &step) {
    TensorMemory &tensor = step.cta.tensor;
    uint32_t first = step.uniform(address), count = step.uniform(columns);
    auto *found = llvm::find_if(tensor.allocations, [&](const auto &held) {
      return held.column == first && held.count == count;
    });
    if (found == tensor.allocations.end())
      fault(Fault::TensorMemory,
            "{} columns at the address {:x} are no live allocation", count,
            first);
    if (group == 2)
      requirePeerAllocated(step);
    Access access(step, Unit::Warp, Mode::Write, step.mark().fact,
                  step.mark().tick);
    for (unsigned quarter = 0; quarter < warpsPerGroup; ++quarter)
      access.tensor(step.cta, quarter, first, count, allLanes);
    for (uint32_t column = first; column < first + count; ++column)
      tensor.allocated.reset(column);
    tensor.allocations.erase(found);
    waitForPeer(step, group,
                {[] { return true; }, [] { return std::string(); }});
  };
}

namespace {

/// A `tcgen05.ld` or `tcgen05.st`.
struct Transfer {
  enum class Shape : uint8_t {
    S32x32b,
    S16x32bx2,
    S16x64b,
    S16x128b,
    S16x256b,
  };

  void operator()(Step &step) const;
  /// The TMEM lane and the column, from the address on, of a thread's register.
  std::pair<unsigned, uint32_t> cellOf(unsigned thread, unsigned index) const;
  void move(Words &reg, unsigned thread, Words *cell, unsigned lane) const;

  Shape shape = Shape::S32x32b;
  bool isStore = false;
  /// Whether a register stands for the low halves of two columns.
  bool packs = false;
  uint32_t splitOffset = 0;
  Values registers;
  Address address;
};

} // namespace

std::pair<unsigned, uint32_t> Transfer::cellOf(unsigned thread,
                                               unsigned index) const {
  unsigned scale = packs ? 2 : 1;
  switch (shape) {
  case Shape::S32x32b:
    return {thread, scale * index};
  case Shape::S16x32bx2:
    return {thread % 16, scale * index + thread / 16 * splitOffset};
  case Shape::S16x64b:
    return {thread / 4 + 8 * (thread % 2),
            scale * (2 * index + thread / 2 % 2)};
  case Shape::S16x128b:
    return {thread / 4 + 8 * (index % 2),
            scale * (4 * (index / 2) + thread % 4)};
  case Shape::S16x256b:
    return {thread / 4 + 8 * (index / 2 % 2),
            scale * (8 * (index / 4) + 2 * (thread % 4) + index % 2)};
  }
  llvm_unreachable("unknown shape");
}

void Transfer::move(Words &reg, unsigned thread, Words *cell,
                    unsigned lane) const {
  if (!packs)
    return isStore ? cell->copyLane(lane, reg, thread)
                   : reg.copyLane(thread, *cell, lane);
  constexpr uint32_t low = 0xffff;
  if (isStore) {
    for (unsigned half = 0; half < 2; ++half) {
      cell[half].values[lane] = reg.values[thread] >> 16 * half | ~low;
      cell[half].poison.setBits(lane,
                                reg.poison.bitsOf(thread) >> 16 * half | ~low);
    }
    return;
  }
  reg.values[thread] =
      cell[1].values[lane] << 16 | (cell[0].values[lane] & low);
  reg.poison.setBits(thread, cell[1].poison.bitsOf(lane) << 16 |
                                 (cell[0].poison.bitsOf(lane) & low));
}

void Transfer::operator()(Step &step) const {
  Warp &warp = step.warp;
  auto bits = uint32_t(step.uniformAddress(address));
  step.traced[0] = bits;
  uint32_t first = bits >> 16, column = bits & 0xffff;
  unsigned height = shape == Shape::S32x32b ? 32 : 16;
  // Hardware supplies the quarter itself, and TileLang leaves it out.
  if (first < warpSize && !step.cluster.strict)
    first += warpSize * warp.quarter();
  if (first / warpSize != warp.quarter() || first % height != 0)
    fault(Fault::TensorMemory,
          "warp {} owns lanes {} to {}, but uses {} lanes from lane {} on",
          warp.number, warpSize * warp.quarter(),
          warpSize * warp.quarter() + 31, height, first);
  first %= warpSize;

  Tick tick = warp.order.advance();
  Access access(
      step, isStore ? Unit::TensorStore : Unit::TensorLoad,
      isStore ? Mode::Write : Mode::Read,
      factOf(warp.index, isStore ? WarpFact::StoresDone : WarpFact::LoadsDone),
      tick);
  bool isSplit = shape == Shape::S16x32bx2;
  uint32_t width =
      registers.size() * (packs ? 2 : 1) * (isSplit ? 1 : warpSize / height);
  for (unsigned half = 0; half < (isSplit ? 2 : 1); ++half) {
    uint32_t start = column + half * splitOffset;
    requireAllocated(step.cta, start, width);
    access.tensor(step.cta, warp.quarter(), start, width,
                  lowBits(height) << first);
  }

  Words *cells = step.cta.tensor.at(warp.quarter(), column);
  for (auto [index, value] : llvm::enumerate(registers)) {
    Words &reg = step.words(value);
    if (shape == Shape::S32x32b && !packs) {
      (isStore ? cells[index] : reg) = isStore ? reg : cells[index];
    } else {
      if (!isStore)
        reg.poison = {};
      for (unsigned thread = 0; thread < warpSize; ++thread) {
        auto [lane, offset] = cellOf(thread, index);
        move(reg, thread, cells + offset, first + lane);
      }
    }
    if (!isStore && !warp.registerStates.empty())
      warp.registerStates[step.slotOf(value)].load = tick;
  }
}

static Handler decodeTransfer(Decoder &decoder, bool isStore) {
  using Shape = Transfer::Shape;
  Transfer transfer{
      static_cast<Shape>(decoder.takeOne(
          {"32x32b", "16x32bx2", "16x64b", "16x128b", "16x256b"})),
      isStore};
  decoder.require({"b32"});
  transfer.packs = decoder.take(isStore ? "unpack::16b" : "pack::16b");
  unsigned perRepeat = transfer.shape == Shape::S16x256b   ? 4
                       : transfer.shape == Shape::S16x128b ? 2
                                                           : 1;
  unsigned count = perRepeat * takeRepeats(decoder, 128 / perRepeat);
  if (!isStore)
    transfer.registers = decoder.defs(b32Type, count);
  transfer.address = decoder.address(Space::Generic);
  if (transfer.shape == Shape::S16x32bx2)
    transfer.splitOffset = decoder.immediate(0, tensorColumns);
  if (isStore)
    transfer.registers = decoder.uses(b32Type, count);
  return transfer;
}

void fenceTensorTransfers(Ticks &facts, unsigned warp) {
  facts.raise(factOf(warp, WarpFact::LoadsFenced),
              facts[factOf(warp, WarpFact::LoadsDone)]);
  facts.raise(factOf(warp, WarpFact::StoresFenced),
              facts[factOf(warp, WarpFact::StoresDone)]);
}

static void fenceBefore(Step &step) {
  step.warp.order.update(step.lanes, [&](Knowledge &known) {
    fenceTensorTransfers(known.facts, step.warp.index);
  });
}

static void fenceAfter(Step &step) {
  SmallVector<const Knowledge *, 2> views;
  step.warp.order.collect(step.lanes, views);
  for (const Knowledge *known : views)
    step.warp.order.tensorFacts.join(known->facts);
}

Handler decodeTcgen05(Decoder &decoder) {
  decoder.requireTarget({"sm_10", "sm_11"});
  decoder.instruction.effect = Effect::Synchronize;
  decoder.kernel.usesTensorMemory = true;
  if (decoder.take("cp"))
    return decodeTensorCopy(decoder);
  if (decoder.take("mma"))
    return decodeTensorMma(decoder);
  if (decoder.take("commit"))
    return decodeTensorCommit(decoder);
  if (decoder.take("fence::before_thread_sync"))
    return fenceBefore;
  if (decoder.take("fence::after_thread_sync"))
    return fenceAfter;

  takeWholeWarp(decoder);
  if (decoder.take("alloc"))
    return decodeAllocate(decoder);
  if (decoder.take("dealloc"))
    return decodeDeallocate(decoder);
  if (decoder.take("relinquish_alloc_permit")) {
    takeCtaGroup(decoder);
    return [](Step &step) { step.cta.tensor.relinquished = true; };
  }
  if (std::optional<unsigned> kind = decoder.takeAny({"ld", "st"}))
    return decodeTransfer(decoder, *kind == 1);
  WarpFact fact = decoder.takeOne({"wait::ld", "wait::st"}) == 0
                      ? WarpFact::LoadsDone
                      : WarpFact::StoresDone;
  return [fact](Step &step) {
    WarpOrder &order = step.warp.order;
    order.learn(allLanes, factOf(step.warp.index, fact), order.advance());
  };
}

} // namespace attn::emulator
