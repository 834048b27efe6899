//===- BlockScales.h - The scales of a block-scaled MMA ---------*- C++ -*-===//

#ifndef ATTN_EMULATOR_INSTRUCTIONS_BLOCKSCALES_H
#define ATTN_EMULATOR_INSTRUCTIONS_BLOCKSCALES_H

#include "Instructions/MatrixOperand.h"

namespace attn::emulator {

/// Where the scales of A or of B lie in tensor memory.
struct ScaleOperand {
  uint32_t column;
  /// The byte of a cell that holds a row's first scale.
  unsigned firstByte;
  /// How many scales a row has in one MMA.
  unsigned count;
  Format format;
};

/// The scales of some rows of A or columns of B, decoded.
struct BlockScales {
  /// Reads the copy that one quarter of a CTA's TMEM lanes holds.
  BlockScales(Access &access, Cta &cta, unsigned quarter,
              const ScaleOperand &operand, unsigned rows);

  unsigned count;
  /// By block, then by row.
  std::array<std::array<double, simd::maxExtent>, 4> values;
  std::bitset<simd::maxExtent> undefined;
};

/// Adds the product to the `columns` columns of D in one quarter of the TMEM
/// lanes. That quarter's rows of `a` start at `firstRow`.
void addScaledProduct(Words *d, unsigned columns, unsigned quarter,
                      const Matrix &a, unsigned firstRow,
                      const BlockScales &aScales, const Matrix &b,
                      const BlockScales &bScales);

} // namespace attn::emulator

#endif // ATTN_EMULATOR_INSTRUCTIONS_BLOCKSCALES_H
