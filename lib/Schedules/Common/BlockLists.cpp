//===- BlockLists.cpp - The blocks of keys that a mask leaves -------------===//
//
// A CTA makes each list. Its lanes first bound the mask over a block each,
// which settles most. Whole warps then look closer at the blocks that are left.
//
// A list has a bounded length, so that the workspace grows with the queries and
// not with the scores. For longer rows, an entry stands for several blocks,
// which make a *superblock*.
//
// Looking at every block for every tile would take quadratic time. So for a
// large problem, *rough* lists are made first, for many queries and keys at a
// time and by bounds alone. A tile then looks only at the blocks that those
// leave, and needs superblocks only if these are many.
//
//===----------------------------------------------------------------------===//

#include "Common/BlockLists.h"
#include "Common/MaskBounds.h"
#include "Common/PackedTiles.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::attn::schedules {

constexpr int64_t kLongestList = BlockList::kMostEntries;
/// About how many queries share a rough list, and keys an entry in it.
constexpr int64_t kRoughQueries = 512, kRoughKeys = 1024;

Expr BlockLists::countBits(const Expr &bits) {
  return toIndex(
      math::CtPopOp::create(builder(), bits.as(builder().getI32Type())));
}

Expr BlockLists::hasBit(const Expr &bits, const Expr &number) {
  return (bits >> number & 1) != 0;
}

Expr BlockLists::chooseShift(const Expr &blocks) {
  Expr shift = 0;
  for (int64_t most = kLongestList; most < 1 << 25; most *= 2)
    shift = shift + select(blocks > most, 1, 0);
  return shift;
}

BlockLists::BlockLists(const Problem &problem, const Tiling &tiling,
                       const Expr &isWanted, bool isRough)
    : problem(problem), tiling(tiling), isWanted(isWanted), isRough(isRough),
      bySequence(!problem.isUniform() || reads(*problem.mask, MaskAxis::Batch)),
      headLists(reads(*problem.mask, MaskAxis::Head)
                    ? problem.kvHeads * tiling.headTiles
                    : 1),
      tokenTiles(countTokenTiles(problem, tiling)),
      count(select(isWanted, tokenTiles * headLists, 0) *
            (bySequence && !problem.queryOffsets ? problem.batch : 1)) {
  Expr length =
      clamp(ceilDiv(problem.mostKeys(), tiling.keys), 1, kLongestList);
  headers = workspace({count, int64_t(HeaderSize)}, builder().getI32Type());
  states = workspace({count, length}, builder().getI8Type());
  entries = workspace({count, length}, builder().getI32Type());
}

std::optional<BlockLists> BlockLists::launchFor(const Problem &problem,
                                                const Tiling &tiling,
                                                const Selection &selection,
                                                bool manyTiles) {
  // A mask says nothing of the places in a key list.
  if (!problem.mask || problem.indices)
    return std::nullopt;
  BlockLists lists(problem, tiling);
  // Under a window, each tile's blocks start at a key of its own.
  if (!manyTiles || problem.left.exists()) {
    lists.launchListing("list_blocks", selection, nullptr);
    return lists;
  }

  constexpr int64_t kLongRow = 64, kManyBlocks = 1 << 16;
  Expr blocks = problem.mostKeys() / tiling.keys;
  if (problem.keyOffsets)
    blocks = max(blocks / max(problem.batch, 1),
                 min(problem.keysHint / tiling.keys, blocks));
  Expr isLarge =
      (blocks >= kLongestList) |
      ((blocks >= kLongRow) & (lists.count > kManyBlocks / max(blocks, 1)));
  Tiling together = tiling;
  together.rows *= std::max<int64_t>(kRoughQueries / tiling.tokens(), 1);
  BlockLists rough(problem, together, isLarge, /*isRough=*/true);
  when(isLarge,
       [&] { rough.launchListing("list_roughly", selection, nullptr); });
  lists.launchListing("list_blocks", selection, &rough);
  return lists;
}

void BlockLists::launchListing(StringRef job, const Selection &selection,
                               const BlockLists *rough) const {
  launch({nameKernel(job), problem.target}, {count}, [&] {
    on(Role("list", {.warps = kWarps}), [&] {
      Tile tile = tileOf(clusterId());
      KeyRange range(problem, tiling, tile.sequence, tile.firstToken,
                     tile.lastToken());
      if (selection)
        range.blocks = select(selection(tile.sequence), range.blocks, 0);
      Candidates candidates = findCandidates(tile, range, rough);
      classify(tile, range, candidates);
      sync();
      when(threadId() < kWarpThreads, [&] { compact(candidates); });
    });
  });
}

BlockLists::Candidates
BlockLists::findCandidates(const Tile &tile, const KeyRange &range,
                           const BlockLists *rough) const {
  Var blocks = range.blocks, row = 0, roughShift = 0;
  if (rough)
    when(rough->isWanted & (range.blocks > 0), [&] {
      row = rough->listOf(tile);
      roughShift = rough->read(row, Shift);
      blocks = min(blocks, rough->read(row, Steps));
    });
  Expr areNarrowed = rough ? blocks < range.blocks : false;
  Expr shift = chooseShift(blocks);
  if (isRough)
    shift = max(shift, llvm::Log2_64(kRoughKeys / tiling.keys));
  Expr superblocks = (blocks + (1 << shift) - 1) >> shift;
  auto firstKey = [=, this, row = Expr(row),
                   roughShift = Expr(roughShift)](const Expr &number) {
    Var key = range.begin + (number << shift) * tiling.keys;
    when(areNarrowed, [&] {
      BlockList list{rough->entries, row, {}, {}, roughShift};
      key = list.firstKey(((superblocks - number) << shift) - 1, tiling.keys);
    });
    return Expr(key);
  };
  return {superblocks, shift, firstKey};
}

void BlockLists::classify(const Tile &tile, const KeyRange &range,
                          const Candidates &candidates,
                          const Expr &firstState) const {
  const Sequence &sequence = tile.sequence;
  Expr lastToken = tile.lastToken(), lastHead = tile.lastHead();
  Range inBand =
      Band::of(problem, sequence).seenByAll(tile.firstToken, lastToken);
  Expr superblocks = candidates.count;
  Expr superblockKeys = tiling.keys << candidates.shift;
  auto scoresFrom = [&](const Expr &key) -> MaskArguments {
    Expr last = min(key + superblockKeys, range.end) - 1;
    return {{{sequence.batch, sequence.batch},
             {tile.firstHead, lastHead},
             {tile.firstToken, lastToken},
             {min(key, last), last}}};
  };

  // Neighbours tend to need the same effort, so they go to different warps.
  Expr warp = threadId() / kWarpThreads, ownLane = threadId() % kWarpThreads;
  loop(warp, superblocks, kWarps * kWarpThreads, [&](const Expr &first) {
    auto superblockOf = [&](const Expr &lane) { return first + lane * kWarps; };
    Expr lanes = min(ceilDiv(superblocks - first, kWarps), kWarpThreads);
    SmallVector<Expr> bits =
        reduceRange(0, lanes, {{Reduction::Add, 0}, {Reduction::Add, 0}},
                    [&](const Expr &lane) {
                      Expr key = candidates.firstKey(superblockOf(lane));
                      auto [surely, possibly] =
                          boundMask(*problem.mask, scoresFrom(key));
                      // A rough list may reach beyond this tile's keys.
                      surely = surely & (key < range.end);
                      possibly = possibly & (key < range.end);
                      return SmallVector<Expr>{select(surely, 1 << lane, 0),
                                               select(possibly, 1 << lane, 0)};
                    });
    Var surely = hasBit(bits[0], ownLane), possibly = hasBit(bits[1], ownLane);
    Expr open =
        isRough && !loadsAlongBlock(*problem.mask) ? 0 : bits[0] ^ bits[1];
    loop(0, select(open != 0, lanes, 0), [&](const Expr &lane) {
      when(hasBit(open, lane), [&] {
        Interval closer = (isRough ? scanMask : classifyBlock)(
            *problem.mask, scoresFrom(candidates.firstKey(superblockOf(lane))));
        surely = select(lane == ownLane, closer.low, surely);
        possibly = select(lane == ownLane, closer.high, possibly);
      });
    });
    when(ownLane < lanes, [&] {
      Expr superblock = superblockOf(ownLane),
           key = candidates.firstKey(superblock);
      Expr isClear =
          surely & (key >= inBand.begin) & (key + superblockKeys <= inBand.end);
      states.store(select(isClear, int64_t(Clear),
                          select(possibly, int64_t(Masked), int64_t(Hidden))),
                   {clusterId(), firstState + superblock});
    });
  });
}

void BlockLists::compact(const Candidates &candidates) const {
  const Expr &superblocks = candidates.count, &shift = candidates.shift;
  Expr list = clusterId(), ownLane = threadId();
  auto stateOf = [&](const Expr &superblock) {
    return states.load({list, superblock});
  };
  Var length = 0;
  auto append = [&](State least, State most) {
    loop(0, superblocks, kWarpThreads, [&](const Expr &done) {
      auto superblockOf = [&](const Expr &lane) {
        return superblocks - 1 - done - lane;
      };
      Expr bits = sumRange(
          0, min(superblocks - done, kWarpThreads), [&](const Expr &lane) {
            Expr state = stateOf(superblockOf(lane));
            return select((state >= int64_t(least)) & (state <= int64_t(most)),
                          1 << lane, 0);
          });
      when(hasBit(bits, ownLane), [&] {
        Expr first = candidates.firstKey(superblockOf(ownLane));
        Expr earlier = countBits(bits & ((1 << ownLane) - 1));
        entries.store(first + ((1 << shift) - 1) * tiling.keys,
                      {list, length + earlier});
      });
      length = length + countBits(bits);
    });
    return Expr(length);
  };

  Range clear;
  if (isRough) {
    append(Masked, Clear);
    clear = {0, 0};
  } else if (problem.batchInvariant) {
    // Blocks keep the order of their keys, and the first run of clear ones goes
    // without mask code.
    append(Masked, Clear);
    auto findLast = [&](State state, const Expr &end) {
      return reduceRange(0, end, {{Reduction::Max, -1}},
                         [&](const Expr &superblock) {
                           return SmallVector<Expr>{
                               select(stateOf(superblock) == int64_t(state),
                                      superblock, -1)};
                         })
          .front();
    };
    auto countAbove = [&](const Expr &superblock) {
      return sumRange(superblock + 1, superblocks, [&](const Expr &other) {
        return select(stateOf(other) != int64_t(Hidden), 1, 0);
      });
    };
    Expr lastClear = findLast(Clear, superblocks);
    clear = {countAbove(lastClear), countAbove(findLast(Masked, lastClear))};
  } else {
    clear.begin = append(Masked, Masked);
    clear.end = append(Clear, Clear);
  }
  when(ownLane == 0, [&] {
    headers.store(length << shift, {list, int64_t(Steps)});
    headers.store(clear.begin << shift, {list, int64_t(ClearBegin)});
    headers.store(clear.end << shift, {list, int64_t(ClearEnd)});
    headers.store(shift, {list, int64_t(Shift)});
  });
}

Expr BlockLists::firstOf(const Sequence &sequence) const {
  if (problem.queryOffsets)
    return firstTokenTile(tiling, sequence) * headLists;
  return bySequence ? sequence.batch * tokenTiles * headLists : 0;
}

Tile BlockLists::tileOf(const Expr &list) const {
  Expr headTile = list % headLists, tokenTile = list / headLists;
  if (!problem.queryOffsets)
    return {problem, tiling, problem.sequence(tokenTile / tokenTiles), headTile,
            tokenTile % tokenTiles};
  auto [sequence, own] = findPackedTile(problem, tiling, tokenTile, tokenTiles);
  return {problem, tiling, sequence, headTile, own};
}

Expr BlockLists::listOf(const Tile &tile) const {
  Expr list =
      firstOf(tile.sequence) + tile.firstToken / tiling.tokens() * headLists;
  if (headLists > 1)
    list = list + tile.kvHead * tiling.headTiles +
           (tile.firstHead - tile.kvHead * problem.group) / tiling.pack;
  return list;
}

Expr BlockLists::read(const Expr &list, Header header) const {
  return max(toIndex(headers.load({list, int64_t(header)})), 0);
}

BlockList BlockLists::of(const Tile &tile) const {
  Expr list = listOf(tile);
  return {entries,
          list,
          read(list, Steps),
          {read(list, ClearBegin), read(list, ClearEnd)},
          read(list, Shift)};
}

Expr BlockLists::mostSteps(const Sequence &sequence, const Expr &blocks) const {
  // This is asked for each tile, so it must not read the lists of many.
  constexpr int64_t kMostListsRead = 64;
  Expr first = firstOf(sequence);
  Expr lists = ceilDiv(sequence.queries, tiling.tokens()) * headLists;
  Expr areFew = lists <= kMostListsRead;
  // The last superblock may overhang the keys.
  Var most = select(areFew, 0, blocks + blocks / (kLongestList / 2));
  loop(first, first + select(areFew, lists, 0), [&](const Expr &list) {
    most = max(most, toIndex(headers.load({list, int64_t(Steps)})));
  });
  return most;
}

} // namespace mlir::attn::schedules
