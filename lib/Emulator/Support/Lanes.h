//===- Lanes.h - Values across the lanes of a warp --------------*- C++ -*-===//

#ifndef ATTN_EMULATOR_SUPPORT_LANES_H
#define ATTN_EMULATOR_SUPPORT_LANES_H

#include <array>
#include <bit>
#include <cstdint>

namespace attn::emulator {

constexpr unsigned warpSize = 32;
constexpr unsigned warpsPerGroup = 4;

using LaneMask = uint32_t;
constexpr LaneMask allLanes = ~LaneMask(0);

template <typename T>
using Lanes = std::array<T, warpSize>;

/// Any scalar operand, extended to 64 bits as its type says.
using Wide = Lanes<uint64_t>;

constexpr LaneMask laneBit(unsigned lane) { return LaneMask(1) << lane; }
constexpr bool hasLane(LaneMask mask, unsigned lane) {
  return (mask >> lane & 1) != 0;
}
constexpr unsigned firstLane(LaneMask mask) { return std::countr_zero(mask); }

/// The positions of a mask's set bits, as a range.
class SetBits {
public:
  explicit SetBits(uint32_t mask) : mask(mask) {}
  SetBits begin() const { return *this; }
  static SetBits end() { return SetBits(0); }
  unsigned operator*() const { return std::countr_zero(mask); }
  void operator++() { mask &= mask - 1; }
  bool operator==(const SetBits &) const = default;

private:
  uint32_t mask;
};

/// Undefined storage holds these bits, which are a NaN in every format that has
/// one.
constexpr uint32_t poisonBits = 0xffffffff;

/// For each byte of a 32-bit word, the lanes in which it is undefined.
struct Poison {
  std::array<LaneMask, 4> bytes = {};

  static Poison of(LaneMask lanes) { return {{lanes, lanes, lanes, lanes}}; }
  LaneMask lanes() const { return bytes[0] | bytes[1] | bytes[2] | bytes[3]; }

  void assign(const Poison &other, LaneMask mask) {
    for (unsigned byte = 0; byte < 4; ++byte)
      bytes[byte] = (bytes[byte] & ~mask) | (other.bytes[byte] & mask);
  }

  /// A word with every undefined byte of `lane` set.
  uint32_t bitsOf(unsigned lane) const {
    uint32_t bits = 0;
    for (unsigned byte = 0; byte < 4; ++byte)
      bits |= (bytes[byte] >> lane & 1) * (0xffU << 8 * byte);
    return bits;
  }

  void setBits(unsigned lane, uint32_t bits) {
    for (unsigned byte = 0; byte < 4; ++byte)
      bytes[byte] = (bytes[byte] & ~laneBit(lane)) |
                    LaneMask((bits >> 8 * byte & 0xff) != 0) << lane;
  }
};

/// One 32-bit word for each lane: a register, or a column of tensor memory.
struct Words {
  Lanes<uint32_t> values;
  Poison poison;

  void makeUndefined() {
    values.fill(poisonBits);
    poison = Poison::of(allLanes);
  }

  void assign(const Words &other, LaneMask mask) {
    poison.assign(other.poison, mask);
    if (mask == allLanes) {
      values = other.values;
      return;
    }
    for (unsigned lane : SetBits(mask))
      values[lane] = other.values[lane];
  }

  void copyLane(unsigned lane, const Words &from, unsigned fromLane) {
    values[lane] = from.values[fromLane];
    if ((poison.lanes() | from.poison.lanes()) != 0)
      poison.setBits(lane, from.poison.bitsOf(fromLane));
  }
};

} // namespace attn::emulator

#endif // ATTN_EMULATOR_SUPPORT_LANES_H
