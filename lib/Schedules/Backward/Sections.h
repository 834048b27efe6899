//===- Sections.h - An order of tiles that keeps a few heads in L2 --------===//

#ifndef ATTN_SCHEDULES_BACKWARD_SECTIONS_H
#define ATTN_SCHEDULES_BACKWARD_SECTIONS_H

#include "Common/Problem.h"

namespace mlir::attn::schedules {

/// Numbers the tiles of some `units`, such as heads, which have `unitTiles`
/// tiles each. A section takes `width` units: their first tiles, then their
/// second ones, and so on.
struct Sections {
  Expr tiles() const { return units * unitTiles; }

  struct Position {
    Expr unit, ordinal;
    /// How much lower the number of the unit's previous tile is.
    Expr stride;
  };
  Position locate(const Expr &number) const {
    Expr firstUnit = number / unitTiles / width * width;
    Expr inSection = number - firstUnit * unitTiles;
    Expr stride = max(min(width, units - firstUnit), 1);
    return {firstUnit + inSection % stride, inSection / stride, stride};
  }

  Expr units, unitTiles, width;
};

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_BACKWARD_SECTIONS_H
