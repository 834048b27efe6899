//===- Descriptors.cpp - Operand and instruction descriptors of the MMAs --===//

#include "attn/Layout/Descriptors.h"

namespace mlir::attn {

uint64_t MatrixOperand::wgmmaDescriptor() const {
  // The hardware ignores the leading offset of a swizzled K-major tile.
  uint64_t leadingBytes = kMajor ? 16 : layout.slabPitch();
  uint64_t strideBytes = 8 * layout.swizzle;
  uint64_t mode = layout.swizzle == 128 ? 1 : layout.swizzle == 64 ? 2 : 3;
  return leadingBytes >> 4 << 16 | strideBytes >> 4 << 32 | mode << 62;
}

uint64_t MatrixOperand::tcgen05Descriptor() const {
  constexpr uint64_t kVersion = uint64_t(1) << 46;
  return wgmmaDescriptor() | kVersion;
}

uint32_t MmaInstruction::descriptor() const {
  // The instruction's kind tells 16-bit formats from 8-bit ones.
  auto code = [](MmaFormat format) -> uint32_t {
    return format == MmaFormat::BF16 || format == MmaFormat::E5M2;
  };
  constexpr uint32_t kAccumulateInF32 = 1 << 4;
  return kAccumulateInF32 | code(a) << 7 | code(b) << 10 |
         uint32_t(!aKMajor) << 15 | uint32_t(!bKMajor) << 16 |
         uint32_t(n / 8) << 17 | uint32_t(m / 16) << 24;
}

} // namespace mlir::attn
