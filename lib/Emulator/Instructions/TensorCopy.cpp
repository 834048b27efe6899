//===- TensorCopy.cpp - tcgen05.cp, from shared to tensor memory ----------===//

#include "Instructions/Instructions.h"

#include "Instructions/MatrixOperand.h"
#include "Machine/Memory.h"

#include <cstring>

namespace attn::emulator {

constexpr unsigned pieceColumns = 4;

namespace {

struct TensorCopy {
  void operator()(Step &step) const;
  void copyPiece(Step &step, Access &reads, Cta &cta,
                 const SharedMatrix &source, unsigned row, uint32_t firstColumn,
                 unsigned offset) const;

  unsigned group = 1;
  unsigned rows = 0;
  unsigned columns = 0;
  /// Which 32 rows of the source each quarter of the TMEM lanes gets.
  std::array<unsigned, warpsPerGroup> parts = {0, 1, 2, 3};
  Address destination;
  Value descriptor;
};

} // namespace

void TensorCopy::copyPiece(Step &step, Access &reads, Cta &cta,
                           const SharedMatrix &source, unsigned row,
                           uint32_t firstColumn, unsigned offset) const {
  std::array<uint32_t, pieceColumns> words, poison = {};
  if (const std::byte *undefined =
          source.readPiece(step, reads, cta, row, 4 * offset,
                           reinterpret_cast<std::byte *>(words.data())))
    std::memcpy(poison.data(), undefined, sizeof(poison));
  for (unsigned quarter = 0; quarter < warpsPerGroup; ++quarter) {
    if (parts[quarter] != row / warpSize)
      continue;
    Words *cells = cta.tensor.at(quarter, firstColumn + offset);
    for (unsigned i = 0; i < pieceColumns; ++i) {
      cells[i].values[row % warpSize] = words[i];
      cells[i].poison.setBits(row % warpSize, poison[i]);
    }
  }
}

void TensorCopy::operator()(Step &step) const {
  unsigned lane = issuingLane(step);
  auto address = uint32_t(step.address(destination, lane));
  step.traced = {address, step.get(descriptor, lane),
                 uint64_t(4) * rows * columns};
  if (address >> 16 != 0)
    fault(Fault::TensorMemory, "a copy of {} rows cannot start at lane {}",
          rows, address >> 16);
  // The copy moves bytes, whatever they stand for.
  auto source = SharedMatrix::forTcgen05(step.traced[1], Format::E4M3,
                                         /*isTransposed=*/false);

  Access reads(step, Unit::TensorCopy, Mode::Read, mmaFact(step, lane),
               step.warp.order.advance());
  Access writes = reads;
  writes.record.mode = Mode::Write;
  unsigned leader = step.cta.rank & ~(group - 1);
  for (unsigned member = 0; member < group; ++member) {
    Cta &cta = reachCta(step, lane, leader + member);
    requireAllocated(cta, address, columns);
    for (unsigned quarter = 0; quarter < warpsPerGroup; ++quarter)
      writes.tensor(cta, quarter, address, columns, allLanes);
    for (unsigned row = 0; row < rows; ++row)
      for (unsigned offset = 0; offset < columns; offset += pieceColumns)
        copyPiece(step, reads, cta, source, row, address, offset);
  }
}

Handler decodeTensorCopy(Decoder &decoder) {
  enum : uint8_t { Wide, Narrow, Half, Quarter };
  TensorCopy copy;
  copy.group = takeCtaGroup(decoder);
  unsigned shape =
      decoder.takeOne({"128x256b", "128x128b", "64x128b", "32x128b"});
  copy.rows = shape == Quarter ? 32 : shape == Half ? 64 : 128;
  copy.columns = shape == Wide ? 2 * pieceColumns : pieceColumns;
  if (shape == Quarter) {
    decoder.require({"warpx4"});
    copy.parts = {0, 0, 0, 0};
  } else if (shape == Half) {
    bool alternates = decoder.takeOne({"warpx2::02_13", "warpx2::01_23"}) == 0;
    copy.parts = {0, alternates, !alternates, 1};
  }
  copy.destination = decoder.address(Space::Generic);
  copy.descriptor = decoder.use(b64Type);
  return copy;
}

} // namespace attn::emulator
