//===- Tile.h - The queries that a cluster works on -----------------------===//

#ifndef ATTN_SCHEDULES_COMMON_TILE_H
#define ATTN_SCHEDULES_COMMON_TILE_H

#include "Common/Problem.h"

namespace mlir::attn::schedules {

/// How a kernel cuts up the scores. A tile's rows run over `pack` query heads
/// of one group, which share their keys, and then over tokens.
struct Tiling {
  /// Packs as many of `heads` as divide the rows.
  Tiling(const Problem &problem, int64_t cluster, int64_t ctaRows, int64_t keys,
         int64_t heads);

  int64_t tokens() const { return rows / pack; }

  /// The CTAs that work on a tile together.
  int64_t cluster;
  /// Of the whole cluster.
  int64_t rows;
  /// In each block.
  int64_t keys;
  /// Blocks start at multiples of this.
  int64_t keyAlignment;
  int64_t pack;
  /// How many tiles cover the heads of a group.
  int64_t headTiles;
  /// Whether the last of them has rows for heads beyond the group.
  bool overhangs;
};

/// Where a tile of queries lies.
struct Tile {
  /// `headTile` counts over all groups, and `tokenTile` within the sequence.
  Tile(const Problem &problem, const Tiling &tiling, const Sequence &sequence,
       const Expr &headTile, const Expr &tokenTile);

  /// Less than `firstToken` if the tile lies beyond its sequence.
  Expr lastToken() const;
  Expr lastHead() const;
  /// The rows after so many are padding.
  Expr usedRows() const { return (lastToken() + 1 - firstToken) * tiling.pack; }

  /// Some of the tile's rows, in an array that is shaped like Q.
  Box box(Array array, const Expr &firstRow, int64_t rows, const Expr &column,
          int64_t columns) const;

  const Problem &problem;
  const Tiling &tiling;
  Sequence sequence;
  Expr kvHead;
  Expr firstHead;
  Expr firstToken;
};

/// Which query each row of a register tile is.
struct Rows {
  Expr token() const { return tile.firstToken + number / tile.tiling.pack; }
  Expr head() const { return tile.firstHead + number % tile.tiling.pack; }
  /// Whether it is a query at all, and not padding.
  Expr exists() const;

  /// Into an array that is shaped like Q.
  SmallVector<Expr> indices(const Expr &column) const;
  /// Into an array that is shaped like the log-sum-exp.
  SmallVector<Expr> lseIndices() const;

  const Tile &tile;
  /// Each row's number in the cluster's tile.
  Expr number;
};

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_COMMON_TILE_H
