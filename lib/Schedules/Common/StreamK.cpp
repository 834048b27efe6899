//===- StreamK.cpp - Split-KV, with an equal share for each cluster -------===//
//
// The steps of all tiles are laid end to end, each tile followed by a gap that
// stands for its fixed cost, and the line is cut into equal shares. A share can
// only split its first and its last tile, so each cluster needs room for two
// partial results however long or skewed the sequences are.
//
// The clusters of a team take the same share for different heads. They then
// read neighbouring bytes, or the very same, at about the same time.
//
// Under batch invariance, a segment goes to the share that holds its middle.
// The cluster that begins a tile merges its segments as it goes, and the others
// leave each of theirs among that cluster's partial results.
//
//===----------------------------------------------------------------------===//

#include "Common/StreamK.h"
#include "Common/Segments.h"

#include <numeric>

namespace mlir::attn::schedules {

constexpr int64_t kGap = 1;

/// The range of the line that one batch entry's tiles take.
struct StreamK::Stretch {
  Expr stride() const { return steps + kGap; }
  Expr length() const { return tiles * stride(); }

  Sequence sequence;
  Expr tiles;
  /// No tile has more, and even an empty one has a step, to write its zeros.
  Expr steps;
};

/// This cluster's range of the line.
struct StreamK::Share {
  Expr length;
  Expr begin;
  Expr end;
};

StreamK::StreamK(const Problem &problem, const Tiling &tiling,
                 Selection selection, int64_t mostInTeam, bool mergesSegments)
    : problem(problem), tiling(tiling), selection(std::move(selection)),
      lists(BlockLists::launchFor(problem, tiling, this->selection,
                                  /*manyTiles=*/false)),
      headTiles(problem.kvHeads * tiling.headTiles),
      team(std::gcd(headTiles, mostInTeam)), mergesSegments(mergesSegments) {
  assert((!this->selection || !problem.isUniform()) &&
         "equal sequences are all selected, or none");
  Expr splits = problem.splitsHint;
  teams = max(smCount() / (tiling.cluster * team), 1);
  teams = select(splits > 0,
                 clamp(countTiles(problem, tiling) / team * splits, 1, teams),
                 teams);
  // Unless it is asked for, a split must save more than merging costs.
  leastShare = select(splits > 1, 1, countMergeSteps());
  if (problem.batchInvariant) {
    // A longer share could hold two of the shortest segments.
    leastShare = Segments::leastKeys(problem) / tiling.keys;
    ownPartials = Segments::most(problem);
  }
  clusters = teams * team;
}

void StreamK::forEachTile(function_ref<void(const WorkItem &)> body) const {
  // With programmatic dependent launch, the merging kernel gets ready
  // meanwhile.
  startNext();
  PrefixSums line = getLine();
  Share share = getShare(line.total());
  auto [firstEntry, firstStart] = line.locate(share.begin);
  auto [lastEntry, lastStart] = line.locate(max(share.end - 1, 0));
  Expr stride = getStretch(firstEntry).stride();
  Expr firstTile = (share.begin - firstStart + kGap) / stride;
  Expr tiles = countTilesOf(firstEntry, lastEntry) - firstTile +
               ceilDiv(share.end - lastStart, getStretch(lastEntry).stride());

  // Every role keeps these through a tile, so there are as few as can be.
  // `begin` and `end` count from the start of the present tile.
  Expr start = firstStart + firstTile * stride;
  Var entry = firstEntry, number = firstTile;
  Var begin = max(share.begin - start, 0), end = share.end - start;
  Expr firstOwner = start / share.length * team + clusterId() % team;
  tileLoop(0, select(share.begin < share.end, tiles, 0), [&](const Expr &) {
    loopWhile(
        [&] {
          return (number >= getStretch(entry).tiles) &
                 (entry + 1 < problem.batch);
        },
        [&] {
          entry = entry + 1;
          number = 0;
        });
    Stretch stretch = getStretch(entry);
    Tile tile = describe(stretch, number);
    BlockSequence blocks = blocksOf(tile);
    Range steps{begin, end};
    if (!problem.batchInvariant)
      blocks.narrow(begin, end);
    Expr begins = begin == 0, isWhole = begins & (end >= stretch.steps);
    Expr partial = clusterId() * 2 + select(begins, 1, 0);
    number = number + 1;
    begin = 0;
    end = end - stretch.stride();
    if (!problem.batchInvariant)
      return body({tile, blocks, Split{isWhole, partial}});

    Segments segments(tile, blocks);
    Expr last = segments.before(steps.end) - 1;
    auto split = [&](const Expr &segment) -> Split {
      // No other cluster writes to the place of a tile's first segment.
      Expr own =
          select(begins, clusterId() * ownPartials + select(isWhole, 0, last),
                 firstOwner * ownPartials + segment);
      if (mergesSegments)
        return {isWhole, own};
      return {isWhole & (segment == last), own, begins & (segment > 0)};
    };
    segments.forEach(segments.before(steps.begin), last + 1, split, body,
                     /*asOne=*/mergesSegments ? begins : false);
  });
}

Expr StreamK::maySplitTiles() const {
  if (!isUniform())
    return true;
  Expr total = getLine().total();
  Expr length = getShareLength(total);
  return (length < total) & (length % getStretch(0).stride() != 0);
}

StreamK::LastTile StreamK::findLastTile() const {
  // All of this overlaps the kernel before, unless it reads the workspace.
  if (lists)
    awaitPrevious();
  PrefixSums line = getLine();
  Share share = getShare(line.total());
  auto [entry, entryStart] = line.locate(max(share.end - 1, 0));
  Stretch stretch = getStretch(entry);
  Expr number = max(share.end - 1 - entryStart, 0) / stretch.stride();
  Expr start = entryStart + number * stretch.stride();
  Expr end = start + stretch.steps;
  Expr splits = (end - 1) / share.length - clusterId() / team + 1;
  Expr isSplit =
      (start >= share.begin) & (start < share.end) & (end > share.end);
  Tile tile = describe(stretch, number);
  Expr merged;
  if (problem.batchInvariant) {
    BlockSequence blocks = blocksOf(tile);
    Segments segments(tile, blocks);
    merged = segments.before(share.end - start);
    splits = segments.count() - merged + 1;
  }
  return {tile, isSplit, splits, merged};
}

Expr StreamK::partialOfSplit(const LastTile &last, const Expr &number) const {
  if (problem.batchInvariant)
    return clusterId() * ownPartials + (last.merged - 1) + number;
  return (clusterId() + number * team) * 2 + select(number == 0, 1, 0);
}

StreamK::Stretch StreamK::getStretch(const Expr &entry) const {
  Sequence sequence = problem.sequence(entry);
  KeyRange keys(problem, tiling, sequence, 0, sequence.queries - 1);
  Expr tiles = ceilDiv(sequence.queries, tiling.tokens()) * (headTiles / team);
  if (selection)
    tiles = select(selection(sequence), tiles, 0);
  Expr steps = lists ? lists->mostSteps(sequence, keys.blocks) : keys.blocks;
  return {sequence, tiles, max(steps, 1)};
}

PrefixSums StreamK::getLine() const {
  return {problem.batch,
          [this](const Expr &entry) { return getStretch(entry).length(); },
          isUniform()};
}

Expr StreamK::countTilesOf(const Expr &firstEntry, const Expr &endEntry) const {
  if (isUniform())
    return (endEntry - firstEntry) * getStretch(0).tiles;
  return sumRange(firstEntry, endEntry,
                  [&](const Expr &entry) { return getStretch(entry).tiles; });
}

/// Merging splits takes about as long as so many steps.
int64_t StreamK::countMergeSteps() const {
  int64_t keys = problem.valueDim > 256 ? 512 : 256;
  return std::max<int64_t>(keys / tiling.keys, 1);
}

Expr StreamK::getShareLength(const Expr &total) const {
  // The last gap needs no owner.
  Expr length = max(ceilDiv(max(total - kGap, 0), teams), leastShare);
  // Slightly uneven shares cost less than splitting every one of equal tiles.
  Expr stride = getStretch(0).stride(),
       whole = ceilDiv(length, stride) * stride;
  Expr slack = length / 25;
  Expr mayBeEqual = (total % stride == 0) & (problem.splitsHint <= 1);
  slack = select(mayBeEqual, max(slack, countMergeSteps() + kGap), slack);
  return select(whole - length <= slack, whole, length);
}

StreamK::Share StreamK::getShare(const Expr &total) const {
  Expr length = getShareLength(total);
  Expr begin = min(clusterId() / team * length, total);
  return {length, begin, min(begin + length, total)};
}

Tile StreamK::describe(const Stretch &stretch, const Expr &tile) const {
  int64_t teamTiles = headTiles / team;
  return {problem, tiling, stretch.sequence,
          tile % teamTiles * team + clusterId() % team, tile / teamTiles};
}

} // namespace mlir::attn::schedules
