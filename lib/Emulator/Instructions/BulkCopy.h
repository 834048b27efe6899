//===- BulkCopy.h - Bytes that land in shared memory and signal -----------===//

#ifndef ATTN_EMULATOR_INSTRUCTIONS_BULKCOPY_H
#define ATTN_EMULATOR_INSTRUCTIONS_BULKCOPY_H

#include "Instructions/Instructions.h"

#include "Machine/Memory.h"

namespace attn::emulator {

constexpr uint32_t pieceBytes = 16;

/// The bytes of one copy, before any swizzle.
struct Payload {
  explicit Payload(size_t size, uint32_t swizzle = 0)
      : data(size), undefined(size), swizzle(swizzle) {}

  void readShared(Access &access, const Location &from);
  void writeShared(Access &access, const Location &to) const;

  std::vector<std::byte> data, undefined;
  uint32_t swizzle;
};

/// The operands of a copy into shared memory.
struct Destination {
  void receive(Step &step, uint32_t alignment, const Payload &payload) const;

  Address data, barrier;
  Value ctaMask;
  bool toAllCtas = false;
  bool inPairs = false;
};

} // namespace attn::emulator

#endif // ATTN_EMULATOR_INSTRUCTIONS_BULKCOPY_H
