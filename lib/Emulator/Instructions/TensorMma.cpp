//===- TensorMma.cpp - tcgen05.mma and its commit -------------------------===//

#include "Instructions/Instructions.h"

#include "Instructions/BlockScales.h"
#include "Machine/Memory.h"

namespace attn::emulator {

namespace {

enum class MmaKind : uint8_t { F16, TF32, F8, ScaledF8, ScaledF4, ScaledNvF4 };

/// What an instruction descriptor says.
struct MmaShape {
  unsigned m, n;
  Format a, b;
  bool hasHalfResult, negates, aIsTransposed, bIsTransposed;
};

/// The part of D that one quarter of a CTA's TMEM lanes holds.
struct Quarter {
  LaneMask lanes;
  /// The row, among the CTA's, of the first of those lanes.
  unsigned firstRow;
  unsigned firstColumn, columns;
};

struct TensorMma {
  void operator()(Step &step) const;
  bool isScaled() const { return kind >= MmaKind::ScaledF8; }
  Format decodeFormat(uint32_t descriptor, unsigned bit) const;
  MmaShape decodeShape(uint32_t descriptor) const;
  ScaleOperand decodeScales(uint32_t descriptor, unsigned idBit,
                            uint64_t address) const;
  Quarter place(const MmaShape &shape, unsigned quarter, uint32_t lane) const;
  /// Clears or rescales D, and marks what undefined inputs will spoil.
  void prepare(Words *d, const Quarter &part, const MmaShape &shape, bool keeps,
               const Matrix &a, unsigned firstRow, const Matrix &b) const;

  MmaKind kind = MmaKind::F16;
  unsigned group = 1;
  bool isWeightStationary = false;
  /// How many scales each row has along the instruction's K.
  unsigned scaleCount = 0;
  Address d, aInTensorMemory, aScales, bScales;
  Value aDescriptor, bDescriptor, instructionDescriptor;
  Values disabledLanes;
  Value accumulates, zeroedColumns;
  unsigned downscale = 0;
};

} // namespace

unsigned issuingLane(Step &step) {
  if (!std::has_single_bit(step.lanes))
    step.cluster.report(
        Fault::Race, "{} lanes issue the same {} at once, in no order",
        std::popcount(step.lanes),
        step.instruction.opcode.contains(".mma") ? "MMA" : "copy");
  return firstLane(step.lanes);
}

uint32_t mmaFact(Step &step, unsigned lane) {
  uint32_t &fact = step.warp.queues[lane].mmaFact;
  return fact != 0 ? fact : fact = step.cluster.newFact();
}

Format TensorMma::decodeFormat(uint32_t descriptor, unsigned bit) const {
  unsigned code = descriptor >> bit & 7;
  bool isByte = kind == MmaKind::F8 || kind == MmaKind::ScaledF8;
  if (isByte && code >= 3 && code <= 5)
    unsupported("MMA inputs of 4 and 6 bits that are padded to 8 are not "
                "supported");
  if (isByte && code <= 1)
    return code == 0 ? Format::E4M3 : Format::E5M2;
  if (kind == MmaKind::F16 && code <= 1)
    return code == 0 ? Format::F16 : Format::BF16;
  if (kind == MmaKind::TF32 && code == 2)
    return Format::TF32;
  if (kind > MmaKind::ScaledF8 && code == 1)
    return Format::E2M1;
  fault(Fault::IllegalInstruction,
        "the instruction descriptor {:x} names an input type that this kind of "
        "MMA lacks",
        descriptor);
}

MmaShape TensorMma::decodeShape(uint32_t descriptor) const {
  auto field = [&](unsigned bit, unsigned width) {
    return unsigned(descriptor >> bit & lowBits(width));
  };
  MmaShape shape{16 * field(24, 5),
                 8 * field(17, 6),
                 decodeFormat(descriptor, 7),
                 decodeFormat(descriptor, 10),
                 !isScaled() && field(4, 2) == 0,
                 field(13, 1) != field(14, 1),
                 field(15, 1) != 0,
                 field(16, 1) != 0};

  bool isFp4 = shape.a == Format::E2M1;
  if (isFp4 && field(31, 1) != 0)
    unsupported("an MMA with K=96 is not supported");
  uint32_t reserved = isScaled() ? 0x8700004f : 0x2080004c;
  if ((descriptor & reserved) != 0 || (!isScaled() && field(4, 2) > 1) ||
      (kind == MmaKind::F16 && shape.a != shape.b) ||
      (!aDescriptor && shape.aIsTransposed) ||
      (isFp4 && (shape.aIsTransposed || shape.bIsTransposed)))
    fault(Fault::IllegalInstruction,
          "the instruction descriptor {:x} is not valid for this MMA",
          descriptor);
  unsigned step =
      8 * group * (infoOf(shape.b).width == 8 && shape.bIsTransposed ? 2 : 1);
  bool isLegal = (shape.m == 64 * group || shape.m == 128 * group ||
                  (isWeightStationary && shape.m == 32)) &&
                 shape.n != 0 && shape.n % step == 0 &&
                 shape.n <= simd::maxExtent;
  if (isWeightStationary)
    isLegal &= shape.n >= 64 && std::has_single_bit(shape.n);
  if (!isLegal)
    fault(Fault::IllegalInstruction, "this MMA has no shape with M={} and N={}",
          shape.m, shape.n);
  if (isScaled() && shape.m != 128 * group)
    unsupported("block scales in a pair with M=128 are not supported");
  return shape;
}

ScaleOperand TensorMma::decodeScales(uint32_t descriptor, unsigned idBit,
                                     uint64_t address) const {
  ScaleOperand scales{
      uint32_t(address & 0xffff), descriptor >> idBit & 3, scaleCount,
      (descriptor >> 23 & 1) != 0 ? Format::UE8M0 : Format::E4M3};
  if (scales.firstByte % scaleCount != 0 ||
      (scales.format == Format::E4M3 && scaleCount != 4))
    fault(Fault::IllegalInstruction,
          "the instruction descriptor {:x} is not valid with {} scales a row",
          descriptor, scaleCount);
  // CUTLASS repeats the scales' byte in the top two bits of their address.
  if (uint64_t lane = address >> 16 & 0x3fff)
    fault(Fault::TensorMemory, "scales cannot start at lane {}", lane);
  return scales;
}

// With fewer than 128 rows in a CTA, the quarters either use half of their
// TMEM lanes, or hold the same rows for different columns.
Quarter TensorMma::place(const MmaShape &shape, unsigned quarter,
                         uint32_t lane) const {
  unsigned rows = shape.m / group;
  bool usesHalves = rows == 64 && group == 1 && !isWeightStationary;
  if (lane != 0 && (!usesHalves || lane != 16))
    fault(Fault::TensorMemory, "an MMA with M={} cannot start at lane {}",
          shape.m, lane);
  if (usesHalves)
    return {LaneMask(0xffff) << lane, 16 * quarter, 0, shape.n};
  unsigned stacked = rows / warpSize;
  unsigned columns = shape.n * stacked / warpsPerGroup;
  return {allLanes, warpSize * (quarter % stacked), quarter / stacked * columns,
          columns};
}

static void loadTensorRows(const Words *columns, LaneMask lanes, Format format,
                           Matrix &matrix) {
  constexpr unsigned width = depthBytes / 4;
  Lanes<std::array<uint32_t, width>> rows;
  unsigned first = firstLane(lanes), count = std::popcount(lanes);
  matrix.undefined.reset();
  for (unsigned column = 0; column < width; ++column) {
    for (unsigned row = 0; row < count; ++row)
      rows[row][column] = columns[column].values[first + row];
    for (unsigned lane : SetBits(columns[column].poison.lanes() & lanes))
      matrix.undefined.set(lane - first);
  }
  matrix.decodeRows(format, reinterpret_cast<const std::byte *>(rows.data()), 0,
                    count);
}

void TensorMma::prepare(Words *target, const Quarter &part,
                        const MmaShape &shape, bool keeps, const Matrix &a,
                        unsigned firstRow, const Matrix &b) const {
  unsigned first = firstLane(part.lanes);
  unsigned count = std::popcount(part.lanes);
  LaneMask poison = 0;
  for (unsigned row = 0; row < count; ++row)
    poison |= LaneMask(a.undefined[firstRow + row]) << (first + row);

  for (unsigned n = 0; n < part.columns; ++n) {
    Words &sum = target[n];
    if (!keeps)
      sum = {};
    if (keeps && shape.hasHalfResult) {
      sum.poison = Poison::of(sum.poison.bytes[0] | sum.poison.bytes[1]);
      for (uint32_t &bits : sum.values)
        bits = asBits(float(decodeFloat(bits & 0xffff, Format::F16)));
    }
    if (downscale != 0)
      for (uint32_t &bits : sum.values)
        bits = asBits(asFloat(bits) / float(1U << downscale));
    if (LaneMask spoiled =
            b.undefined[part.firstColumn + n] ? allLanes : poison)
      sum.poison.assign(Poison::of(allLanes), spoiled);
  }
}

static void addProduct(Words *target, const Quarter &part,
                       const MmaShape &shape, const Matrix &a,
                       unsigned firstRow, const Matrix &b) {
  simd::LanePanel rows;
  for (unsigned k = 0; k < a.depth; ++k) {
    rows[k] = {};
    std::copy_n(&a.values[k][firstRow], std::popcount(part.lanes),
                &rows[k][firstLane(part.lanes)]);
  }
  if (a.isFp8()) {
    // Blackwell is taken to add no better than Hopper.
    simd::LanePanel column;
    for (unsigned n = 0; n < part.columns; ++n) {
      for (unsigned k = 0; k < a.depth; ++k)
        column[k].fill(b.values[k][part.firstColumn + n]);
      simd::addFp8Products(target[n].values, rows, a.format, column, b.format);
    }
  } else {
    simd::multiplyColumns(target, part.columns, rows, b.values,
                          part.firstColumn, a.depth);
  }
  if (shape.hasHalfResult)
    for (unsigned n = 0; n < part.columns; ++n)
      simd::narrow(infoOf(Format::F16), false, target[n].values,
                   target[n].values);
}

void TensorMma::operator()(Step &step) const {
  unsigned lane = issuingLane(step);
  auto dAddress = uint32_t(step.address(d, lane));
  step.traced = {aDescriptor ? step.get(aDescriptor, lane)
                             : uint32_t(step.address(aInTensorMemory, lane)),
                 step.get(bDescriptor, lane),
                 step.get(instructionDescriptor, lane) | uint64_t(dAddress)
                                                             << 32};
  auto [aBits, bBits, shapeBits] = step.traced;
  MmaShape shape = decodeShape(shapeBits);
  bool keeps = step.get(accumulates, lane) != 0;
  if (zeroedColumns && step.get(zeroedColumns, lane) != 0)
    unsupported("a zero-column mask is not supported");

  Tick tick = step.warp.order.advance();
  Access reads(step, Unit::TensorMma, Mode::Read, mmaFact(step, lane), tick);
  Access tensorReads = reads, writes = reads;
  writes.record.mode = Mode::Write;
  writes.record.accumulator =
      dAddress ^ (shape.m / 16 << 22) ^ (shape.n / 8 << 10);

  // Each CTA of a pair supplies half of B, and its own rows of A.
  unsigned leader = step.cta.rank & ~(group - 1);
  Matrix a, b;
  for (unsigned member = 0; member < group; ++member)
    SharedMatrix::forTcgen05(bBits, shape.b, shape.bIsTransposed)
        .load(step, reads, reachCta(step, lane, leader + member), 0,
              shape.n / group, b, member * shape.n / group);
  if (shape.negates)
    b.negate(shape.n);

  for (unsigned member = 0; member < group; ++member) {
    Cta &cta = step.cluster.ctas[leader + member];
    a.undefined.reset();
    if (aDescriptor)
      SharedMatrix::forTcgen05(aBits, shape.a, shape.aIsTransposed)
          .load(step, reads, cta, 0, shape.m / group, a);
    for (unsigned quarter = 0; quarter < warpsPerGroup; ++quarter) {
      Quarter part = place(shape, quarter, dAddress >> 16);
      if (!aDescriptor) {
        if (aBits >> 16 != dAddress >> 16)
          fault(Fault::TensorMemory, "A starts at lane {}, but D at lane {}",
                aBits >> 16, dAddress >> 16);
        uint32_t column = aBits & 0xffff;
        requireAllocated(cta, column, depthBytes / 4);
        tensorReads.tensor(cta, quarter, column, depthBytes / 4, part.lanes);
        loadTensorRows(cta.tensor.at(quarter, column), part.lanes, shape.a, a);
      }
      LaneMask written = part.lanes;
      if (!disabledLanes.empty())
        written &=
            ~step.get(disabledLanes[member * warpsPerGroup + quarter], lane);
      uint32_t column = dAddress & 0xffff;
      requireAllocated(cta, column, part.columns);
      if (written != 0)
        writes.tensor(cta, quarter, column, part.columns, written);

      Words *target = cta.tensor.at(quarter, column);
      std::vector<Words> before;
      if (written != allLanes)
        before.assign(target, target + part.columns);
      unsigned firstRow = aDescriptor ? part.firstRow : 0;
      prepare(target, part, shape, keeps, a, firstRow, b);
      if (isScaled()) {
        auto read = [&](unsigned idBit, const Address &address, unsigned rows) {
          return BlockScales(
              tensorReads, cta, quarter,
              decodeScales(shapeBits, idBit, step.address(address, lane)),
              rows);
        };
        BlockScales ofA = read(29, aScales, shape.m / group);
        addScaledProduct(target, part.columns, quarter, a, firstRow, ofA, b,
                         read(4, bScales, shape.n));
      } else {
        addProduct(target, part, shape, a, firstRow, b);
      }
      for (auto [n, old] : llvm::enumerate(before))
        target[n].assign(old, ~written);
    }
  }
}

static unsigned takeScaleCount(Decoder &decoder, MmaKind kind) {
  decoder.require({"block_scale"});
  if (kind == MmaKind::ScaledNvF4)
    return decoder.takeOne(
               {"block32", "scale_vec::2X", "block16", "scale_vec::4X"}) < 2
               ? 2
               : 4;
  bool isFp8 = kind == MmaKind::ScaledF8;
  decoder.takeAny({"block32", isFp8 ? "scale_vec::1X" : "scale_vec::2X"});
  return isFp8 ? 1 : 2;
}

Handler decodeTensorMma(Decoder &decoder) {
  TensorMma mma;
  mma.group = takeCtaGroup(decoder);
  mma.kind = static_cast<MmaKind>(
      decoder.takeOne({"kind::f16", "kind::tf32", "kind::f8f6f4",
                       "kind::mxf8f6f4", "kind::mxf4", "kind::mxf4nvf4"}));
  if (mma.isScaled())
    mma.scaleCount = takeScaleCount(decoder, mma.kind);
  else
    mma.isWeightStationary = decoder.take("ws");
  if (decoder.has("sp") || (mma.isWeightStationary && mma.group != 1))
    decoder.refuse();
  // The collector only saves reading the same operand again.
  decoder.takePrefixed("collector::");

  mma.d = decoder.address(Space::Generic);
  if (decoder.nextIs(Operand::Kind::Address))
    mma.aInTensorMemory = decoder.address(Space::Generic);
  else
    mma.aDescriptor = decoder.use(b64Type);
  mma.bDescriptor = decoder.use(b64Type);
  mma.instructionDescriptor = decoder.use(b32Type);
  if (mma.isScaled()) {
    mma.aScales = decoder.address(Space::Generic);
    mma.bScales = decoder.address(Space::Generic);
    mma.accumulates = decoder.use(predicateType);
    return mma;
  }
  if (decoder.nextIs(Operand::Kind::List))
    mma.disabledLanes = decoder.uses(b32Type, warpsPerGroup * mma.group);
  mma.accumulates = decoder.use(predicateType);
  if (!decoder.done() && mma.isWeightStationary)
    mma.zeroedColumns = decoder.use(b64Type);
  else if (!decoder.done())
    mma.downscale = decoder.immediate(0, 15);
  return mma;
}

static void commit(Step &step, const Address &address, Value ctaMask) {
  unsigned lane = firstLane(step.lanes);
  Mbarrier &named = findBarrier(step, lane, address);
  uint32_t ranks = ctaMask ? step.get(ctaMask, lane) : 1U << named.cta.rank;
  SmallVector<Mbarrier *, 2> barriers;
  for (unsigned rank : SetBits(ranks))
    barriers.push_back(
        &Mbarrier::find(step, lane, reachCta(step, lane, rank), named.offset));

  auto signal =
      std::make_shared<Signal>(makeSignal(step, Ordering::ReleaseAcquire));
  // Whoever sees a later commit knows that this one has arrived.
  signal->mark.fact = mmaFact(step, lane);
  Ticks &facts = signal->known.facts;
  facts.raise(signal->mark.fact, signal->mark.tick);
  fenceTensorTransfers(facts, step.warp.index);

  uint64_t &last = step.warp.queues[lane].lastSignal;
  for (Mbarrier *barrier : barriers)
    last = step.cluster.post(
        step, [barrier, signal] { barrier->arrive(*signal, 1); }, last);
}

Handler decodeTensorCommit(Decoder &decoder) {
  takeCtaGroup(decoder);
  decoder.require({"mbarrier::arrive::one", "b64"});
  Address address =
      decoder.address(decoder.takeSpace().value_or(Space::Generic));
  Value ctaMask;
  if (decoder.take("multicast::cluster"))
    ctaMask = decoder.use(b16Type);
  return perThread([=](Step &step) { commit(step, address, ctaMask); });
}

} // namespace attn::emulator
