//===- TensorMap.h - The emulator's format of a tensor map ------*- C++ -*-===//

#ifndef ATTN_EMULATOR_MACHINE_TENSORMAP_H
#define ATTN_EMULATOR_MACHINE_TENSORMAP_H

#include "Ptx/Type.h"
#include "attn/Emulator/Emulator.h"

namespace attn::emulator {

constexpr unsigned maxRank = 5;

struct TensorMap {
  static constexpr uint64_t expectedSignature = 0x70616d2d6e747461;

  /// Throws unless `bytes` hold a valid map from `encodeTensorMap` or
  /// `tensormap.replace`.
  static TensorMap decode(const std::byte *bytes);
  /// Throws for what the driver would refuse.
  void validate() const;
  Type elementType() const;

  uint64_t address;
  /// CUTLASS's host code edits this word of the hardware's format.
  uint64_t spare;
  uint64_t signature;
  std::array<uint64_t, maxRank> sizes;
  std::array<uint64_t, maxRank - 1> strides;
  std::array<uint16_t, maxRank> box;
  std::array<uint8_t, maxRank> steps;
  uint8_t rank;
  TensorMapType type;
  uint8_t swizzle;
  uint8_t fillNaN;
  std::array<uint8_t, 13> padding;
};

} // namespace attn::emulator

#endif // ATTN_EMULATOR_MACHINE_TENSORMAP_H
