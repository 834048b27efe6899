//===- StreamK.h - Split-KV, with an equal share for each cluster ---------===//

#ifndef ATTN_SCHEDULES_COMMON_STREAMK_H
#define ATTN_SCHEDULES_COMMON_STREAMK_H

#include "Common/BlockLists.h"
#include "Common/PrefixSums.h"

namespace mlir::attn::schedules {

/// Gives every cluster the same number of steps, and splits tiles where it
/// must. Another kernel then merges their partial results.
class StreamK : public Scheduler {
public:
  /// `team` clusters take the same share, each for other heads. With
  /// `mergesSegments`, the cluster that begins a tile gets all its segments of
  /// it in one work item, and the kernel merges them.
  StreamK(const Problem &problem, const Tiling &tiling, Selection selection,
          int64_t team, bool mergesSegments);

  void forEachTile(function_ref<void(const WorkItem &)> body) const override;

  /// On the host: how many partial results there may be.
  Expr countPartials() const { return clusters * ownPartials; }
  /// On the host, which knows the shares unless lengths are on the device.
  Expr maySplitTiles() const;

  /// The last tile that a cluster began.
  struct LastTile {
    Tile tile;
    /// Whether other clusters ended it.
    Expr isSplit;
    Expr splits;
    /// With segments, how many of them this cluster merged into its split.
    Expr merged;
  };
  // These two are for a kernel with as many clusters, launched after. The first
  // waits for this kernel to end only if it must read the workspace.
  LastTile findLastTile() const;
  Expr partialOfSplit(const LastTile &last, const Expr &number) const;

private:
  struct Stretch;
  struct Share;

  bool isUniform() const { return problem.isUniform() && !lists; }
  BlockSequence blocksOf(const Tile &tile) const {
    return lists ? BlockSequence(tile, lists->of(tile)) : BlockSequence(tile);
  }
  Stretch getStretch(const Expr &entry) const;
  PrefixSums getLine() const;
  Expr countTilesOf(const Expr &firstEntry, const Expr &endEntry) const;
  int64_t countMergeSteps() const;
  Expr getShareLength(const Expr &total) const;
  Share getShare(const Expr &total) const;
  Tile describe(const Stretch &stretch, const Expr &tile) const;

  const Problem &problem;
  const Tiling &tiling;
  Selection selection;
  std::optional<BlockLists> lists;
  /// Over all groups.
  int64_t headTiles;
  int64_t team;
  bool mergesSegments;
  Expr teams, leastShare, ownPartials = 2;
};

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_COMMON_STREAMK_H
