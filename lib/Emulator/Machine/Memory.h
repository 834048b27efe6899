//===- Memory.h - From addresses to bytes -----------------------*- C++ -*-===//

#ifndef ATTN_EMULATOR_MACHINE_MEMORY_H
#define ATTN_EMULATOR_MACHINE_MEMORY_H

#include "Machine/Step.h"

namespace attn::emulator {

/// As on hardware, a shared address holds its CTA's rank above the offset.
constexpr unsigned rankShift = 24;

constexpr uint32_t sharedAddress(unsigned rank, uint32_t offset) {
  return rank << rankShift | offset;
}
constexpr uint32_t sharedOffset(uint64_t address) {
  return address & lowBits(rankShift);
}

/// Where a state space starts among generic addresses. Global addresses are the
/// host's, and no host address lies in another window.
uint64_t windowOf(Space space);
Space spaceOf(uint64_t genericAddress);

/// Bytes that an instruction may access.
struct Location {
  std::byte *data = nullptr;
  /// Null in global and parameter memory, which are always defined.
  std::byte *undefined = nullptr;
  /// Set for shared memory.
  Cta *cta = nullptr;
  uint32_t offset = 0;
};

/// How global memory is accessed. TMA's writes end later than their
/// instruction.
enum class Manner : uint8_t { Plain, Atomic, BulkWrite };

struct Extent {
  uint64_t size;
  uint32_t alignment;
  bool written = false;
  Manner manner = Manner::Plain;
};

/// Checks bounds, alignment, lifetime and races in global memory. `Access`
/// finds those in shared memory.
Location locate(const Step &step, unsigned lane, Space space, uint64_t address,
                Extent extent);
inline Location locate(const Step &step, unsigned lane, const Address &address,
                       Extent extent) {
  return locate(step, lane, address.space, step.address(address, lane), extent);
}

/// The same for an operand that must be in shared memory.
Location locateShared(const Step &step, unsigned lane, const Address &address,
                      Extent extent);
Location locateShared(const Step &step, unsigned lane, unsigned rank,
                      uint32_t offset, Extent extent);

/// A CTA of the cluster that is certain to be running.
Cta &reachCta(const Step &step, unsigned lane, unsigned rank);

/// The address of byte `address` under a swizzle `width` bytes wide, or none.
constexpr uint32_t swizzle(uint32_t address, uint32_t width) {
  return width == 0 ? address
                    : address ^ (address >> 7 & (width / 16 - 1)) << 4;
}

/// Names the array that holds a global address, or the nearest one.
std::string describeGlobal(const Grid &grid, uint64_t address);

/// The fault waits for the cluster's end, in case a race turns up as its cause.
void noteUndefinedOutput(const Step &step, const void *address);

} // namespace attn::emulator

#endif // ATTN_EMULATOR_MACHINE_MEMORY_H
