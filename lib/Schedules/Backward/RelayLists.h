//===- RelayLists.h - The relay under a mask region -----------------------===//

#ifndef ATTN_SCHEDULES_BACKWARD_RELAYLISTS_H
#define ATTN_SCHEDULES_BACKWARD_RELAYLISTS_H

#include "Backward/KeyTiling.h"
#include "Common/BlockLists.h"

namespace mlir::attn::schedules {

/// For each tile of keys: the blocks of queries that it meets, in ascending
/// order, and which other tiles meet each block too.
class RelayLists : BlockLists {
public:
  /// An entry is its block's first query plus some of these.
  enum Flag : uint8_t { IsMasked = 1, HasEarlier = 2, HasLater = 4 };
  static Expr has(const Expr &entry, Flag flag) {
    return (entry & int64_t(flag)) != 0;
  }
  static Expr firstQuery(const Expr &entry) { return entry & -8; }

  /// On the host, if there are keys: launches the kernels that make them.
  explicit RelayLists(const KeyTiling &keys);

  // These are for the kernels that come after.
  /// Takes a tile of the transposed problem. Its entries are not those of other
  /// lists, and only `entry` may read them.
  BlockList of(const Tile &exchanged) const;
  Expr entry(const BlockList &list, const Expr &index) const;
  /// How many tiles away the nearest with later keys is that meets the block.
  Expr distance(const BlockList &list, const Expr &query) const;

private:
  static constexpr int64_t kThreads = kWarps * kWarpThreads;

  /// The blocks of a sequence's queries, which all its tiles cut alike.
  struct Superblocks {
    Expr blocks, shift, count;
  };
  Superblocks cut(const Sequence &exchanged) const;
  Expr countUsedTiles(const Sequence &exchanged) const;

  void classifyAll(const Tile &tile) const;
  void link(const Tile &tile) const;
  Expr findNearest(const Expr &superblock, int64_t direction,
                   const Expr &tiles) const;

  const Problem &original;
  /// [lists, superblocks, 2]: towards later keys, and towards earlier ones.
  Array distances;
};

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_BACKWARD_RELAYLISTS_H
