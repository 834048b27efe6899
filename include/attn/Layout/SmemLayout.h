//===- SmemLayout.h - Where a tile's elements lie in shared memory --------===//
//
// A 128x128 bf16 tile with the 128-byte swizzle is two slabs of 64 columns,
// 16384 bytes apart. A slab is row-major, except that the number of each
// 16-byte piece within a row is XORed with the row number modulo 8.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LAYOUT_SMEMLAYOUT_H
#define ATTN_LAYOUT_SMEMLAYOUT_H

#include <cstdint>

namespace mlir::attn {

/// What a thread moves with one instruction, and what swizzles keep together.
constexpr int64_t kVectorBytes = 16;
constexpr int64_t kVectorBits = 8 * kVectorBytes;

/// XORs `bits` bits of a vector's number, from bit `base` up, with those
/// `shift` places higher. The hardware's 128-byte swizzle is (3, 0, 3).
struct XorSwizzle {
  int64_t bits = 0;
  int64_t base = 0;
  int64_t shift = 0;

  /// The bits of a byte offset that change.
  int64_t mask() const { return ((1 << bits) - 1) * kVectorBytes << base; }
  /// The bytes after which the pattern repeats.
  int64_t period() const { return kVectorBytes << (base + shift + bits); }
  int64_t apply(int64_t offset) const {
    return offset ^ (offset >> shift & mask());
  }
};

struct SmemLayout {
  int64_t rows;
  int64_t columns;
  /// Elements narrower than a byte are packed.
  int64_t elementBits;
  /// The width of a slab in bytes, or 0 for a row-major tile.
  int64_t swizzle;
  /// The rows of the tile that this one is a slice of.
  int64_t parentRows;
  /// Of a row-major tile; it applies to offsets from the tile's start.
  XorSwizzle permutation = {};

  int64_t rowPitch() const {
    return swizzle ? swizzle : columns * elementBits / 8;
  }
  int64_t slabColumns() const { return rowPitch() * 8 / elementBits; }
  int64_t slabs() const { return columns / slabColumns(); }
  int64_t slabPitch() const { return parentRows * rowPitch(); }
  int64_t bytes() const { return rows * columns * elementBits / 8; }

  /// The swizzle repeats every eight rows. TMA needs 128 bytes at least.
  int64_t alignment() const { return swizzle ? 8 * swizzle : 128; }

  /// The address bits that are XORed with those three places higher.
  int64_t swizzleMask() const { return swizzle ? swizzle - 16 : 0; }

  /// The byte that holds an element before the swizzle, as descriptors give it.
  int64_t linearOffset(int64_t row, int64_t column) const {
    return column / slabColumns() * slabPitch() + row * rowPitch() +
           column % slabColumns() * elementBits / 8;
  }

  /// The byte that holds an element, from the start of an aligned tile.
  int64_t offset(int64_t row, int64_t column) const {
    int64_t linear = linearOffset(row, column);
    return permutation.apply(linear ^ (linear >> 3 & swizzleMask()));
  }
};

} // namespace mlir::attn

#endif // ATTN_LAYOUT_SMEMLAYOUT_H
