//===- TileLayout.cpp - Which thread holds each element of a tile ---------===//

#include "attn/Layout/TileLayout.h"

#include <algorithm>

namespace mlir::attn {

TileLayout TileLayout::fragment(int64_t rows, int64_t columns) {
  return {rows, columns, /*lanesPerRow=*/4, /*warpRows=*/16};
}

TileLayout TileLayout::laneFragment(int64_t rows, int64_t columns) {
  return {rows, columns, /*lanesPerRow=*/4, /*warpRows=*/32};
}

TileLayout TileLayout::rowPerThread(int64_t rows, int64_t columns) {
  return {rows, columns, /*lanesPerRow=*/1, /*warpRows=*/32};
}

Position TileLayout::threadPosition(int64_t thread) const {
  int64_t lane = thread % kWarpThreads;
  int64_t row = thread / kWarpThreads * warpRows + lane / lanesPerRow;
  return {isPerColumn() ? 0 : row, columns ? lane % lanesPerRow * 2 : 0};
}

// A fragment's registers run over a pair of columns, then over two rows eight
// apart, then over sets of eight columns, then over sets of 16 rows.
int64_t TileLayout::rowOf(int64_t reg) const {
  if (!columns)
    return reg;
  if (lanesPerRow == 1 || isPerColumn())
    return 0;
  return reg / (columns / 2) * 2 + reg / 2 % 2;
}

Position TileLayout::registerPosition(int64_t reg) const {
  if (lanesPerRow == 1)
    return {0, reg};
  if (isPerColumn())
    return {0, reg / 2 * 8 + reg % 2};
  int64_t row = rowOf(reg) * 8;
  return {row / warpRows * warpRows * kWarpgroupWarps + row % warpRows,
          columns ? reg % (columns / 2) / 4 * 8 + reg % 2 : 0};
}

int64_t TileLayout::registerAt(int64_t row, int64_t column) const {
  if (!columns)
    return row;
  if (lanesPerRow == 1)
    return column;
  if (isPerColumn())
    return column / 8 * 2 + column % 2;
  return row / 2 * (columns / 2) + column / 8 * 4 + row % 2 * 2 + column % 2;
}

} // namespace mlir::attn
