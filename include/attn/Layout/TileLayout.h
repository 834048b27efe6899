//===- TileLayout.h - Which thread holds each element of a tile -----------===//
//
// An element's position is the sum of a part that depends on the thread and a
// part that depends on the register. In a 64x16 fragment, thread 37 starts at
// (17, 2), and its eight registers add (0, 0) (0, 1) (8, 0) (8, 1) (0, 8)
// (0, 9) (8, 8) (8, 9). Registers 2i and 2i + 1 are neighbours in a row in
// every tile with columns, so they can be packed. Here a register holds one
// element, whatever its width.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LAYOUT_TILELAYOUT_H
#define ATTN_LAYOUT_TILELAYOUT_H

#include <cstdint>

namespace mlir::attn {

constexpr int64_t kWarpThreads = 32;
constexpr int64_t kWarpgroupWarps = 4;
constexpr int64_t kWarpgroupThreads = kWarpThreads * kWarpgroupWarps;

struct Position {
  int64_t row;
  int64_t column;
  bool operator==(const Position &) const = default;
};

struct TileLayout {
  /// 1 for a tile with one value for each column.
  int64_t rows;
  /// 0 for a tile with one value for each row.
  int64_t columns;
  /// How many neighbouring lanes share a row: 1, or 4 in a fragment.
  int64_t lanesPerRow;
  /// The rows from one warp's first to the next one's.
  int64_t warpRows;

  static TileLayout fragment(int64_t rows, int64_t columns);
  static TileLayout laneFragment(int64_t rows, int64_t columns);
  static TileLayout rowPerThread(int64_t rows, int64_t columns);

  /// Widths and column offsets are multiples of this.
  int64_t columnGranule() const { return 2 * lanesPerRow; }
  bool isPerColumn() const { return rows == 1 && columns; }
  int64_t rowsPerThread() const {
    return isPerColumn() ? 1 : rows * lanesPerRow / kWarpgroupThreads;
  }
  int64_t registers() const {
    return rowsPerThread() * (columns ? columns / lanesPerRow : 1);
  }

  Position threadPosition(int64_t thread) const;
  Position registerPosition(int64_t reg) const;

  /// Which of the thread's rows a register belongs to.
  int64_t rowOf(int64_t reg) const;
  /// The register in the thread's `row`th row whose position has `column`.
  int64_t registerAt(int64_t row, int64_t column) const;
};

} // namespace mlir::attn

#endif // ATTN_LAYOUT_TILELAYOUT_H
