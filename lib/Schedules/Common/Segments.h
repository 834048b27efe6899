//===- Segments.h - Fixed runs of keys, for batch invariance --------------===//

#ifndef ATTN_SCHEDULES_COMMON_SEGMENTS_H
#define ATTN_SCHEDULES_COMMON_SEGMENTS_H

#include "Common/Scheduler.h"

namespace mlir::attn::schedules {

/// Unlike `widensValues`, this is the same for a prefill whose V was widened
/// beforehand, so the bits may depend on it.
bool hasFp8Values(const Problem &problem);

/// Keys are cut into segments at positions that depend on nothing but the head
/// size, the element types, any scales or tails, and the chip. Each segment
/// gets a softmax of its own, and a row's segments are merged one by one, from
/// the last keys to the first. So the row's bits do not depend on who computes
/// which segment.
///
/// This holds the segments of one tile, numbered in that order.
class Segments {
public:
  Segments(const Tile &tile, const BlockSequence &blocks);

  /// The keys in the shortest segment.
  static int64_t leastKeys(const Problem &problem);
  /// On the host: no tile has more.
  static Expr most(const Problem &problem);

  /// Even a tile without blocks has one.
  Expr count() const;
  /// How many segments come before a cut at this step. One that it runs through
  /// goes to the side that has most of its keys, but the first always comes
  /// before.
  Expr before(const Expr &step) const;

  /// Makes a work item of each segment from `begin` below `end`. If `asOne`
  /// holds, it makes a single item of them all instead.
  void forEach(const Expr &begin, const Expr &end,
               function_ref<Split(const Expr &number)> split,
               function_ref<void(const WorkItem &)> body,
               const Expr &asOne = false) const;

private:
  Expr firstStep(const Expr &number) const;

  const Tile &tile;
  const BlockSequence &blocks;
  /// The first segment's number, counted from key 0.
  Expr topSegment;
};

/// Follows the segments while a loop goes through all of a tile's blocks.
class SegmentCursor {
public:
  /// It starts in the segment of the first block.
  SegmentCursor(const Problem &problem, const BlockSequence &blocks);

  Expr isBeyond(const KeyBlock &block) const { return block.firstKey < begin; }
  void moveTo(const KeyBlock &block);

private:
  const Problem &problem;
  Var begin;
};

/// Cuts the whole tiles of `scheduler` into segments. Each cluster merges them
/// in the partial result that has its number.
std::unique_ptr<Scheduler> inSegments(std::unique_ptr<Scheduler> scheduler);

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_COMMON_SEGMENTS_H
