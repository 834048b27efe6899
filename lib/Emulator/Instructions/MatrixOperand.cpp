//===- MatrixOperand.cpp - The inputs of tensor-core instructions ---------===//

#include "Instructions/MatrixOperand.h"

#include "Machine/Memory.h"

#include <cstring>

namespace attn::emulator {

/// A core matrix has eight rows of 16 bytes.
constexpr unsigned coreRows = 8;
constexpr unsigned coreBytes = 16;

static unsigned bytesOf(Format format) { return infoOf(format).width / 8; }

void Matrix::decodeRows(Format packed, const std::byte *bytes, unsigned first,
                        unsigned count) {
  format = packed;
  if (format == Format::E2M1) {
    static const std::array<float, 16> numbers = [] {
      std::array<float, 16> all;
      for (auto [code, number] : llvm::enumerate(all))
        number = float(decodeFloat(code, Format::E2M1));
      return all;
    }();
    depth = depthBytes;
    for (unsigned k = 0; k < depth; ++k)
      for (unsigned row = 0; row < count; ++row) {
        auto pair = std::to_integer<unsigned>(bytes[row * depthBytes + k]);
        values[k][first + row] = numbers[pair % 16];
        highHalves[k][first + row] = numbers[pair / 16];
      }
    return;
  }
  depth = depthBytes / bytesOf(format);
  std::array<float, size_t(simd::maxExtent) * simd::maxDepth> rows;
  simd::widen(format, rows.data(), bytes, size_t(count) * depth);
  for (unsigned k = 0; k < depth; ++k)
    for (unsigned row = 0; row < count; ++row)
      values[k][first + row] = rows[row * depth + k];
}

void Matrix::negate(unsigned count) {
  for (unsigned k = 0; k < depth; ++k)
    for (unsigned row = 0; row < count; ++row) {
      values[k][row] = -values[k][row];
      if (format == Format::E2M1)
        highHalves[k][row] = -highHalves[k][row];
    }
}

static SharedMatrix decodeFields(uint64_t descriptor, uint32_t swizzleWidth,
                                 Format format, bool isTransposed) {
  // A base offset only shifts a swizzle's pattern. Triton sets it regardless.
  if ((descriptor >> 49 & (swizzleWidth != 0 ? 0xf : 8)) != 0)
    unsupported("the matrix descriptor {:x} has a base offset or an absolute "
                "address, which is not supported",
                descriptor);
  auto field = [&](unsigned bit) {
    return uint32_t(descriptor >> bit & 0x3fff) << 4;
  };
  return {field(0), field(16), field(32), swizzleWidth, format, isTransposed};
}

SharedMatrix SharedMatrix::forWgmma(uint64_t descriptor, Format format,
                                    bool isTransposed) {
  constexpr std::array<uint32_t, 4> widths = {0, 128, 64, 32};
  return decodeFields(descriptor, widths[descriptor >> 62], format,
                      isTransposed);
}

SharedMatrix SharedMatrix::forTcgen05(uint64_t descriptor, Format format,
                                      bool isTransposed) {
  if ((descriptor >> 61 & 1) != 0 || (isTransposed && format == Format::TF32))
    unsupported("the matrix descriptor {:x} needs 32-byte swizzle atoms, which "
                "are not supported",
                descriptor);
  if ((descriptor >> 46 & 7) != 1)
    fault(Fault::IllegalInstruction,
          "bits 46-48 of the matrix descriptor {:x} must hold 1", descriptor);
  return forWgmma(descriptor, format, isTransposed);
}

// The canonical layouts of the PTX ISA. The coordinate that is contiguous
// counts bytes, and the other one elements.
uint32_t SharedMatrix::addressOf(unsigned row, unsigned k) const {
  uint32_t width = swizzleWidth, offset = 0;
  if (!isTransposed && width == 0)
    offset = row / coreRows * strideOffset + row % coreRows * coreBytes +
             k / coreBytes * leadingOffset;
  else if (!isTransposed)
    offset = row / coreRows * strideOffset + row % coreRows * width + k;
  else if (width == 0)
    offset = row / coreBytes * strideOffset + k % coreRows * coreBytes +
             k / coreRows * leadingOffset;
  else
    offset = (row >> std::countr_zero(width)) * leadingOffset +
             (row & (width - 1)) + k % coreRows * width +
             k / coreRows * strideOffset;
  return swizzle(start + offset, width);
}

const std::byte *SharedMatrix::fetch(const Step &step, Access &access, Cta &cta,
                                     uint32_t address, std::byte *into) {
  if (address < sharedBase || address + coreBytes > step.cluster.grid.sharedEnd)
    locateShared(step, firstLane(step.lanes), cta.rank, address,
                 {coreBytes, coreBytes});
  access.shared(cta, address, coreBytes);
  std::memcpy(into, &cta.shared[address], coreBytes);
  std::array<uint64_t, 2> undefined;
  std::memcpy(undefined.data(), &cta.undefined[address], coreBytes);
  return (undefined[0] | undefined[1]) != 0 ? &cta.undefined[address] : nullptr;
}

void SharedMatrix::load(const Step &step, Access &access, Cta &cta,
                        unsigned first, unsigned count, Matrix &matrix,
                        unsigned target) const {
  std::array<std::byte, size_t(simd::maxExtent) * depthBytes> bytes;
  if (!isTransposed) {
    for (unsigned row = 0; row < count; ++row)
      for (unsigned k = 0; k < depthBytes; k += coreBytes)
        if (readPiece(step, access, cta, first + row, k,
                      &bytes[row * depthBytes + k]))
          matrix.undefined.set(target + row);
    return matrix.decodeRows(format, bytes.data(), target, count);
  }
  unsigned size = bytesOf(format);
  matrix.format = format;
  matrix.depth = depthBytes / size;
  for (unsigned k = 0; k < matrix.depth; ++k) {
    for (unsigned byte = 0; byte < count * size; byte += coreBytes)
      if (const std::byte *undefined =
              fetch(step, access, cta, addressOf(first * size + byte, k),
                    &bytes[byte]))
        for (unsigned i = 0; i < coreBytes; ++i)
          if (undefined[i] != std::byte(0))
            matrix.undefined.set(target + (byte + i) / size);
    simd::widen(format, &matrix.values[k][target], bytes.data(), count);
  }
}

// Four neighbouring lanes share a row. Registers alternate between the upper
// and the lower eight rows, and every second one moves 16 bytes along K.
void loadFragmentRows(const Step &step, ArrayRef<Value> registers,
                      Format format, Matrix &matrix) {
  std::array<std::array<uint32_t, depthBytes / 4>, 16> rows = {};
  for (auto [i, value] : llvm::enumerate(registers)) {
    const Words &words = step.words(value);
    for (unsigned lane = 0; lane < warpSize; ++lane)
      rows[lane / 4 + 8 * (i % 2)][lane % 4 + 4 * (i / 2)] = words.values[lane];
    for (unsigned lane : SetBits(words.poison.lanes()))
      matrix.undefined.set(lane / 4 + 8 * (i % 2));
  }
  matrix.decodeRows(format, reinterpret_cast<const std::byte *>(rows.data()), 0,
                    rows.size());
  matrix.depth = matrix.depth * registers.size() / 4;
}

void multiplyIntoFragment(ArrayRef<Words *> accumulator, const Matrix &a,
                          const Matrix &b, bool truncates) {
  simd::LanePanel upper, lower;
  for (unsigned k = 0; k < a.depth; ++k)
    for (unsigned lane = 0; lane < warpSize; ++lane) {
      upper[k][lane] = a.values[k][lane / 4];
      lower[k][lane] = a.values[k][lane / 4 + 8];
    }
  auto columnOf = [](size_t i, unsigned lane) {
    return 8 * (i / 4) + 2 * (lane % 4) + i % 2;
  };
  if (truncates) {
    simd::LanePanel columns;
    for (auto [i, words] : llvm::enumerate(accumulator)) {
      for (unsigned k = 0; k < a.depth; ++k)
        for (unsigned lane = 0; lane < warpSize; ++lane)
          columns[k][lane] = b.values[k][columnOf(i, lane)];
      simd::addFp8Products(words->values, i / 2 % 2 ? lower : upper, a.format,
                           columns, b.format);
    }
  } else {
    simd::multiplyFragment(accumulator.data(), 2 * accumulator.size(), upper,
                           lower, b.values, a.depth);
  }
  if (a.undefined.none() && b.undefined.none())
    return;
  for (auto [i, words] : llvm::enumerate(accumulator))
    for (unsigned lane = 0; lane < warpSize; ++lane)
      if (a.undefined[lane / 4 + 8 * (i / 2 % 2)] ||
          b.undefined[columnOf(i, lane)])
        words->poison.setBits(lane, poisonBits);
}

} // namespace attn::emulator
