//===- MatrixOperand.h - The inputs of tensor-core instructions -*- C++ -*-===//

#ifndef ATTN_EMULATOR_INSTRUCTIONS_MATRIXOPERAND_H
#define ATTN_EMULATOR_INSTRUCTIONS_MATRIXOPERAND_H

#include "Machine/Step.h"
#include "Support/Simd.h"

namespace attn::emulator {

/// One MMA reads this much of each row along K.
constexpr unsigned depthBytes = 32;

/// Rows of A or columns of B, decoded.
struct Matrix {
  /// Decodes `count` rows that are packed along K into those from `first` on.
  void decodeRows(Format packed, const std::byte *bytes, unsigned first,
                  unsigned count);
  void negate(unsigned count);
  bool isFp8() const { return infoOf(format).width == 8; }

  /// By K, then by row or column.
  simd::Panel values;
  /// With 4 bits, K counts bytes, and `values` holds their low halves.
  simd::Panel highHalves;
  std::bitset<simd::maxExtent> undefined;
  unsigned depth = 0;
  Format format = Format::F16;
};

/// Where a matrix lies in shared memory, as its 64-bit descriptor says.
struct SharedMatrix {
  static SharedMatrix forWgmma(uint64_t descriptor, Format format,
                               bool isTransposed);
  static SharedMatrix forTcgen05(uint64_t descriptor, Format format,
                                 bool isTransposed);

  /// Reads `count` rows from row `first` on, into those from `target` on.
  void load(const Step &step, Access &access, Cta &cta, unsigned first,
            unsigned count, Matrix &matrix, unsigned target = 0) const;

  /// Copies the 16 bytes at `byte` of a row whose K is contiguous. Gives the
  /// marks of those that are undefined, or null if none is.
  const std::byte *readPiece(const Step &step, Access &access, Cta &cta,
                             unsigned row, unsigned byte,
                             std::byte *into) const {
    return fetch(step, access, cta, addressOf(row, byte), into);
  }

  uint32_t start;
  uint32_t leadingOffset;
  uint32_t strideOffset;
  /// In bytes, or zero.
  uint32_t swizzleWidth;
  Format format;
  /// Whether M or N is contiguous, in place of K.
  bool isTransposed;

private:
  uint32_t addressOf(unsigned row, unsigned k) const;
  static const std::byte *fetch(const Step &step, Access &access, Cta &cta,
                                uint32_t address, std::byte *into);
};

/// Reads the 16 rows of A that a warp holds in two or four registers.
void loadFragmentRows(const Step &step, ArrayRef<Value> registers,
                      Format format, Matrix &matrix);

/// Adds A times B to a warp's 16-row accumulator fragment. With `truncates`,
/// it adds as `simd::addFp8Products` does.
void multiplyIntoFragment(ArrayRef<Words *> accumulator, const Matrix &a,
                          const Matrix &b, bool truncates);

} // namespace attn::emulator

#endif // ATTN_EMULATOR_INSTRUCTIONS_MATRIXOPERAND_H
