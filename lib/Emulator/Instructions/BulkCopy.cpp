//===- BulkCopy.cpp - Bulk and tensor copies (TMA) ------------------------===//

#include "Instructions/BulkCopy.h"

#include "Machine/GlobalOrder.h"
#include "Machine/TensorMap.h"

#include <cstring>

namespace attn::emulator {

constexpr uint32_t tensorAlignment = 128;
/// What a load gives for each half word out of bounds, if not zero.
constexpr uint16_t fillNaN = 0x7ff7;

namespace {

/// A copy's `[map, {coordinates}]`.
struct TensorOperand {
  Address map;
  Values coordinates;
  /// With `gather4` and `scatter4`, four rows replace the second coordinate.
  Values rows;
};

/// The part of a tensor that one copy covers.
class Box {
public:
  Box(const Step &step, const TensorOperand &tensor);

  /// Calls `function` for each run of elements inside the tensor, with its
  /// place in the box, its address and its size.
  void forEachRun(
      llvm::function_ref<void(size_t, uint64_t, uint32_t)> function) const;

  TensorMap map;
  std::array<int64_t, maxRank> corner = {};
  std::array<uint32_t, maxRank> counts = {};
  SmallVector<int64_t, 4> rows;
  uint32_t elementBytes;
  uint64_t bytes;
};

} // namespace

void Payload::readShared(Access &access, const Location &from) {
  for (uint32_t i = 0; i < data.size(); i += pieceBytes) {
    uint32_t offset = emulator::swizzle(from.offset + i, swizzle);
    access.shared(*from.cta, offset, pieceBytes);
    std::memcpy(&data[i], &from.cta->shared[offset], pieceBytes);
    std::memcpy(&undefined[i], &from.cta->undefined[offset], pieceBytes);
  }
}

void Payload::writeShared(Access &access, const Location &to) const {
  for (uint32_t i = 0; i < data.size(); i += pieceBytes) {
    uint32_t offset = emulator::swizzle(to.offset + i, swizzle);
    access.shared(*to.cta, offset, pieceBytes);
    std::memcpy(&to.cta->shared[offset], &data[i], pieceBytes);
    std::memcpy(&to.cta->undefined[offset], &undefined[i], pieceBytes);
  }
}

Box::Box(const Step &step, const TensorOperand &tensor)
    : map(TensorMap::decode(locate(step, firstLane(step.lanes), tensor.map,
                                   {sizeof(TensorMap), 64})
                                .data)),
      elementBytes(map.elementType().bytes), bytes(elementBytes) {
  const Values &coordinates = tensor.coordinates;
  if (map.rank != coordinates.size())
    fault(Fault::IllegalInstruction,
          "the copy has {} coordinates, but its tensor map has {} dimensions",
          coordinates.size(), unsigned(map.rank));
  for (unsigned i = 0; i < map.rank; ++i) {
    corner[i] = int32_t(step.get(coordinates[i], firstLane(step.lanes)));
    counts[i] = llvm::divideCeil(map.box[i], i == 0 ? 1 : map.steps[i]);
    bytes *= counts[i];
  }
  for (Value row : tensor.rows)
    rows.push_back(int32_t(step.get(row, firstLane(step.lanes))));
  if (!rows.empty()) {
    if (map.box[1] != 1)
      fault(Fault::IllegalInstruction,
            "a copy of four rows needs a box that is one row high, not {}",
            map.box[1]);
    corner[1] = *llvm::min_element(rows);
    bytes *= rows.size();
  }
  if (bytes > maxSharedBytes)
    fault(Fault::OutOfBounds, "a box of {} bytes cannot fit in shared memory",
          bytes);
  if (corner[0] * elementBytes % pieceBytes != 0)
    fault(Fault::Misaligned,
          "the box starts {} bytes into its rows, which is no multiple of 16",
          corner[0] * elementBytes);
  if (map.swizzle > map.box[0] * elementBytes)
    unsupported(
        "a box whose rows ({} bytes) are narrower than its swizzle ({}) "
        "is not supported",
        map.box[0] * elementBytes, unsigned(map.swizzle));
}

void Box::forEachRun(
    llvm::function_ref<void(size_t, uint64_t, uint32_t)> function) const {
  int64_t begin = std::max<int64_t>(corner[0], 0);
  int64_t end = std::min(corner[0] + counts[0], int64_t(map.sizes[0]));
  uint32_t rowBytes = counts[0] * elementBytes;
  for (uint32_t row = 0; begin < end && row < bytes / rowBytes; ++row) {
    uint64_t address = map.address + begin * elementBytes;
    bool inside = true;
    for (uint32_t i = 1, rest = row; i < map.rank; rest /= counts[i++]) {
      uint64_t index =
          rows.empty() ? corner[i] + int64_t(rest % counts[i]) * map.steps[i]
                       : rows[row];
      inside &= index < map.sizes[i];
      address += index * map.strides[i - 1];
    }
    if (inside)
      function(size_t(row) * rowBytes + (begin - corner[0]) * elementBytes,
               address, (end - begin) * elementBytes);
  }
}

static Mbarrier &findBarrierIn(Step &step, unsigned lane,
                               const Address &address, Cta &cta) {
  uint32_t offset = sharedOffset(step.address(address, lane));
  step.traced[0] = sharedAddress(cta.rank, offset);
  return Mbarrier::find(step, lane, cta, offset);
}

void Destination::receive(Step &step, uint32_t alignment,
                          const Payload &payload) const {
  unsigned lane = firstLane(step.lanes);
  Extent extent{payload.data.size(), alignment, true};
  Location named = locateShared(step, lane, data, extent);
  // An H100 ignores the CTA in the barrier's address, and Modular's kernels
  // name another one.
  Mbarrier &namedBarrier = inPairs || step.cluster.strict
                               ? findBarrier(step, lane, barrier)
                               : findBarrierIn(step, lane, barrier, *named.cta);
  bool multicasts = ctaMask || toAllCtas;
  uint32_t ranks = 1U << named.cta->rank;
  if (multicasts)
    ranks =
        ctaMask ? step.get(ctaMask, lane) : lowBits(step.cluster.ctas.size());
  else if ((namedBarrier.cta.rank ^ named.cta->rank) > (inPairs ? 1U : 0U))
    fault(Fault::Barrier, "a copy into CTA {} cannot signal {}",
          named.cta->rank, namedBarrier.name());

  step.traced[1] = sharedAddress(named.cta->rank, named.offset);
  step.traced[2] = extent.size;
  SmallVector<std::pair<Location, Mbarrier *>, 2> targets;
  for (unsigned rank : SetBits(ranks)) {
    unsigned signalled =
        inPairs ? (rank & ~1U) | (namedBarrier.cta.rank & 1) : rank;
    targets.emplace_back(locateShared(step, lane, rank, named.offset, extent),
                         &Mbarrier::find(step, lane,
                                         reachCta(step, lane, signalled),
                                         namedBarrier.offset));
  }
  Signal signal = makeSignal(step, Ordering::ReleaseAcquire);
  for (auto [to, target] : targets) {
    Tick done = target->startCopy(step, signal, extent.size);
    Access access(step, Unit::BulkCopy, Mode::Write, target->fact, done);
    payload.writeShared(access, to);
  }
}

static bool hasUniformOperands(const Step &step) {
  return llvm::all_of(step.instruction.slots, [&](SlotUse use) {
    const Lanes<uint32_t> &values = step.warp.slots[use.index].values;
    for (unsigned lane : SetBits(step.lanes))
      if (values[lane] != values[firstLane(step.lanes)])
        return false;
    return true;
  });
}

/// CUTLASS has a whole warp issue the same store; one of them stands for all.
static Handler oncePerWarp(bool reduces, Handler issue) {
  return [reduces, each = perThread(std::move(issue))](Step &step) {
    bool once = !reduces && hasUniformOperands(step);
    Step some = step.only(once ? laneBit(firstLane(step.lanes)) : step.lanes);
    each(some);
    step.traced = some.traced;
  };
}

static uint32_t bulkFact(Step &step, unsigned lane) {
  uint32_t &fact = step.warp.queues[lane].bulkFact;
  return fact != 0 ? fact : fact = step.cluster.newFact();
}

static void readForStore(Step &step, const Address &source, uint32_t alignment,
                         Payload &payload) {
  unsigned lane = firstLane(step.lanes);
  Access access(step, Unit::BulkCopy, Mode::Read, bulkFact(step, lane),
                step.warp.order.now());
  Location from =
      locateShared(step, lane, source, {payload.data.size(), alignment});
  payload.readShared(access, from);
  step.traced = {0, sharedAddress(from.cta->rank, from.offset),
                 payload.data.size()};
}

static void writeGlobal(Step &step, const Payload &payload, size_t offset,
                        uint64_t address, uint32_t size,
                        std::optional<Reduction> reduction, Type type) {
  std::byte *to = locate(step, firstLane(step.lanes), Space::Global, address,
                         {size, pieceBytes, true, Manner::BulkWrite})
                      .data;
  const std::byte *undefined = payload.undefined.data() + offset;
  if (const void *found = std::memchr(undefined, 0xff, size))
    noteUndefinedOutput(
        step, to + (static_cast<const std::byte *>(found) - undefined));
  if (!reduction) {
    std::copy_n(payload.data.data() + offset, size, to);
    return;
  }
  std::scoped_lock lock(step.cluster.grid.atomics);
  for (uint32_t i = 0; i < size; i += type.bytes) {
    uint64_t old = 0, operand = 0;
    std::memcpy(&old, to + i, type.bytes);
    std::memcpy(&operand, &payload.data[offset + i], type.bytes);
    uint64_t bits = reduce(*reduction, type, old, operand);
    std::memcpy(to + i, &bits, type.bytes);
  }
}

static uint32_t copySize(const Step &step, Value size) {
  uint64_t bytes = step.get(size, firstLane(step.lanes));
  if (bytes % pieceBytes != 0)
    fault(Fault::Misaligned, "a bulk copy of {} bytes is no multiple of 16",
          bytes);
  if (bytes > maxSharedBytes)
    fault(Fault::OutOfBounds, "{} bytes cannot fit in shared memory", bytes);
  return bytes;
}

/// `fourRows` is the mode that lists rows, for this direction of copy.
static TensorOperand takeTensor(Decoder &decoder, unsigned rank,
                                StringRef fourRows) {
  bool listsRows = rank == 2 && decoder.take(fourRows);
  for (StringRef mode : {"im2col", "tile::"})
    if (decoder.takePrefixed(mode))
      decoder.refuse();
  const Operand &operand = decoder.takeOperand();
  TensorOperand tensor{decoder.address(operand, Space::Generic)};
  if (unsigned count = listsRows ? 5 : rank; operand.elements.size() != count)
    invalid("the copy needs {} coordinates, but has {}", count,
            operand.elements.size());
  for (const Operand &element : operand.elements)
    tensor.coordinates.push_back(decoder.use(element, b32Type));
  if (listsRows) {
    decoder.requireTarget({"sm_1"});
    tensor.rows.assign(tensor.coordinates.begin() + 1,
                       tensor.coordinates.end());
    tensor.coordinates.resize(rank);
  }
  return tensor;
}

static void takeSignal(Decoder &decoder, Destination &destination) {
  decoder.require({"mbarrier::complete_tx::bytes"});
  destination.barrier = decoder.address(Space::SharedCluster);
  if (decoder.take("multicast::cluster"))
    destination.ctaMask = decoder.use(b16Type);
  destination.inPairs = decoder.takeAny({"cta_group::1", "cta_group::2"}) == 1U;
}

// An H100 may read there for the elements that it then fills.
static void requireReadableBase(const Step &step, const TensorMap &map) {
  if (llvm::none_of(step.cluster.grid.buffers, [&](const Buffer &buffer) {
        return map.address - buffer.address < buffer.size;
      }))
    fault(
        Fault::OutOfBounds,
        "a load that reaches outside its tensor may also read the tensor map's "
        "base address {:x}, which is in no array",
        map.address);
}

static Handler decodeTensorLoad(Decoder &decoder, Space space, unsigned rank) {
  Destination destination{decoder.address(space)};
  TensorOperand tensor = takeTensor(decoder, rank, "tile::gather4");
  takeSignal(decoder, destination);
  return perThread([=](Step &step) {
    Box box(step, tensor);
    Payload payload(box.bytes, box.map.swizzle);
    if (box.map.fillNaN != 0)
      for (size_t i = 0; i < box.bytes; i += sizeof(fillNaN))
        std::memcpy(&payload.data[i], &fillNaN, sizeof(fillNaN));
    uint64_t loaded = 0;
    box.forEachRun([&](size_t offset, uint64_t address, uint32_t size) {
      loaded += size;
      Location from = locate(step, firstLane(step.lanes), Space::Global,
                             address, {size, pieceBytes});
      std::memcpy(&payload.data[offset], from.data, size);
    });
    if (loaded != box.bytes)
      requireReadableBase(step, box.map);
    destination.receive(step, tensorAlignment, payload);
    step.traced[2] |= uint64_t(box.map.swizzle) << 32;
  });
}

static Handler decodeTensorStore(Decoder &decoder, unsigned rank,
                                 std::optional<Reduction> reduction) {
  TensorOperand tensor = takeTensor(decoder, rank, "tile::scatter4");
  Address source = decoder.address(Space::Shared);
  return oncePerWarp(reduction.has_value(), [=](Step &step) {
    Box box(step, tensor);
    if (int64_t least = *llvm::min_element(box.corner); least < 0)
      fault(Fault::IllegalInstruction,
            "a tensor store cannot start at the negative coordinate {}", least);
    Payload payload(box.bytes, box.map.swizzle);
    // An H100 clips a store's rows in whole pieces, and so writes past their
    // end.
    box.map.sizes[0] =
        llvm::alignTo(box.map.sizes[0], pieceBytes / box.elementBytes);
    readForStore(step, source, tensorAlignment, payload);
    box.forEachRun([&](size_t offset, uint64_t address, uint32_t size) {
      writeGlobal(step, payload, offset, address, size, reduction,
                  box.map.elementType());
    });
    step.traced[2] |= uint64_t(box.map.swizzle) << 32;
  });
}

static Handler decodeLinearLoad(Decoder &decoder, Space to, Space from) {
  Destination destination{decoder.address(to)};
  Address source = decoder.address(from);
  Value size = decoder.use(b32Type);
  takeSignal(decoder, destination);
  return perThread([=](Step &step) {
    unsigned lane = firstLane(step.lanes);
    Payload payload(copySize(step, size));
    Location location =
        locate(step, lane, source, {payload.data.size(), pieceBytes});
    if (location.cta) {
      Mbarrier &barrier = findBarrier(step, lane, destination.barrier);
      Access access(step, Unit::BulkCopy, Mode::Read, barrier.fact,
                    barrier.tickOfPhase());
      payload.readShared(access, location);
    } else {
      std::copy_n(location.data, payload.data.size(), payload.data.begin());
    }
    destination.receive(step, pieceBytes, payload);
  });
}

static Handler decodeLinearStore(Decoder &decoder,
                                 std::optional<Reduction> reduction) {
  Type type = reduction ? decoder.takeType() : b32Type;
  if (type.bytes > 8)
    decoder.refuse();
  Address target = decoder.address(Space::Global);
  Address source = decoder.address(Space::Shared);
  Value size = decoder.use(b32Type);
  return oncePerWarp(reduction.has_value(), [=](Step &step) {
    Payload payload(copySize(step, size));
    readForStore(step, source, pieceBytes, payload);
    writeGlobal(step, payload, 0, step.address(target, firstLane(step.lanes)),
                payload.data.size(), reduction, type);
  });
}

static void commitGroup(Step &step) {
  Tick tick = step.warp.order.advance();
  for (unsigned lane : SetBits(step.lanes))
    if (Queues &queues = step.warp.queues[lane]; queues.bulkFact != 0)
      queues.bulkCopies.commit(tick);
}

static void waitForGroups(Step &step, size_t remaining, bool onlyReads) {
  step.traced[0] = remaining;
  for (unsigned lane : SetBits(step.lanes)) {
    Queues &queues = step.warp.queues[lane];
    if (queues.bulkFact == 0)
      continue;
    Tick done = queues.bulkCopies.retire(remaining);
    step.warp.order.learn(laneBit(lane), queues.bulkFact, done);
    if (GlobalOrder *order = step.cluster.grid.globalOrder; order && !onlyReads)
      order->land(step, lane, done);
  }
}

static Handler decodeTransfer(Decoder &decoder) {
  unsigned rank = 0;
  if (decoder.take("tensor")) {
    rank = 1 + decoder.takeOne({"1d", "2d", "3d", "4d", "5d"});
    decoder.take("tile");
  }
  if (decoder.take("prefetch")) {
    decoder.require({"L2", "global"});
    if (rank != 0) {
      takeTensor(decoder, rank, "tile::gather4");
    } else {
      decoder.address(Space::Global);
      decoder.use(b32Type);
    }
    return doNothing();
  }
  std::optional<Space> to = decoder.takeSpace(), from = decoder.takeSpace();
  if (to == Space::Global && from == Space::Shared) {
    decoder.require({"bulk_group"});
    std::optional<Reduction> reduction;
    if (decoder.take("reduce"))
      reduction = takeReduction(decoder);
    return rank != 0 ? decodeTensorStore(decoder, rank, reduction)
                     : decodeLinearStore(decoder, reduction);
  }
  if (!to || !from || (to != Space::Shared && to != Space::SharedCluster) ||
      (from != Space::Global && (from != Space::Shared || rank != 0)))
    decoder.refuse();
  return rank != 0 ? decodeTensorLoad(decoder, *to, rank)
                   : decodeLinearLoad(decoder, *to, *from);
}

Handler decodeBulkCopy(Decoder &decoder) {
  decoder.instruction.effect = Effect::Synchronize;
  if (decoder.take("commit_group"))
    return commitGroup;
  if (decoder.take("wait_group")) {
    return [onlyReads = decoder.take("read"),
            remaining = decoder.immediate(0, INT32_MAX)](Step &step) {
      waitForGroups(step, remaining, onlyReads);
    };
  }
  bool hasPolicy = decoder.take("L2::cache_hint");
  Handler handler = decodeTransfer(decoder);
  if (hasPolicy)
    decoder.use(b64Type);
  return handler;
}

} // namespace attn::emulator
