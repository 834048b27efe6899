//===- BlockLists.cpp - The blocks of keys that a mask leaves -------------===//
//
// A CTA makes each list. Its lanes first bound the mask over a block each,
// which settles most. Whole warps then look closer at the blocks that are left.
//
// A list has a bounded length, so that the workspace grows with the queries and
// not with the scores. For longer rows, an entry stands for several blocks,
// which make a *superblock*.
//
//===----------------------------------------------------------------------===//

#include "Common/BlockLists.h"
#include "Common/MaskBounds.h"
#include "Common/PackedTiles.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::attn::schedules {

constexpr int64_t kLongestList = BlockList::kMostEntries;
constexpr int64_t kWarps = 8;

namespace {
enum Header : uint8_t { Steps, ClearBegin, ClearEnd, Shift, HeaderSize };
enum State : uint8_t { Hidden, Masked, Clear };
} // namespace

static Expr countBits(const Expr &bits) {
  return toIndex(
      math::CtPopOp::create(builder(), bits.as(builder().getI32Type())));
}

static Expr hasBit(const Expr &bits, const Expr &number) {
  return (bits >> number & 1) != 0;
}

/// The base-2 logarithm of the blocks in a superblock.
static Expr chooseShift(const Expr &blocks) {
  Expr shift = 0;
  for (int64_t most = kLongestList; most < 1 << 25; most *= 2)
    shift = shift + select(blocks > most, 1, 0);
  return shift;
}

BlockLists::BlockLists(const Problem &problem, const Tiling &tiling)
    : problem(problem), tiling(tiling),
      bySequence(!problem.isUniform() || reads(*problem.mask, MaskAxis::Batch)),
      headLists(reads(*problem.mask, MaskAxis::Head)
                    ? problem.kvHeads * tiling.headTiles
                    : 1),
      tokenTiles(countTokenTiles(problem, tiling)),
      count(tokenTiles * headLists *
            (bySequence && !problem.queryOffsets ? problem.batch : 1)) {
  Expr length =
      clamp(ceilDiv(problem.mostKeys(), tiling.keys), 1, kLongestList);
  headers = workspace({count, int64_t(HeaderSize)}, builder().getI32Type());
  states = workspace({count, length}, builder().getI8Type());
  entries = workspace({count, length}, builder().getI32Type());
}

std::optional<BlockLists> BlockLists::launchFor(const Problem &problem,
                                                const Tiling &tiling,
                                                const Selection &selection) {
  // A mask says nothing of the places in a key list.
  if (!problem.mask || problem.indices)
    return std::nullopt;
  BlockLists lists(problem, tiling);
  launch({nameKernel("list_blocks"), problem.target}, {lists.count}, [&] {
    on(Role("list", {.warps = kWarps}), [&] {
      Tile tile = lists.tileOf(clusterId());
      KeyRange range(problem, tiling, tile.sequence, tile.firstToken,
                     tile.lastToken());
      Expr blocks =
          select(selection ? selection(tile.sequence) : true, range.blocks, 0);
      Expr shift = chooseShift(blocks);
      Expr superblocks = (blocks + (1 << shift) - 1) >> shift;
      lists.classify(tile, range, tiling.keys << shift, superblocks);
      sync();
      when(threadId() < kWarpThreads,
           [&] { lists.compact(range, shift, superblocks); });
    });
  });
  return lists;
}

void BlockLists::classify(const Tile &tile, const KeyRange &range,
                          const Expr &superblockKeys,
                          const Expr &superblocks) const {
  const Sequence &sequence = tile.sequence;
  Expr lastToken = tile.lastToken(), lastHead = tile.lastHead();
  Range inBand =
      Band::of(problem, sequence).seenByAll(tile.firstToken, lastToken);
  auto firstKey = [&](const Expr &superblock) {
    return range.begin + superblock * superblockKeys;
  };
  auto scoresOf = [&](const Expr &superblock) -> MaskArguments {
    Expr key = firstKey(superblock);
    return {{{sequence.batch, sequence.batch},
             {tile.firstHead, lastHead},
             {tile.firstToken, lastToken},
             {key, min(key + superblockKeys, range.end) - 1}}};
  };

  // Neighbours tend to need the same effort, so they go to different warps.
  Expr warp = threadId() / kWarpThreads, ownLane = threadId() % kWarpThreads;
  loop(warp, superblocks, kWarps * kWarpThreads, [&](const Expr &first) {
    auto superblockOf = [&](const Expr &lane) { return first + lane * kWarps; };
    Expr lanes = min(ceilDiv(superblocks - first, kWarps), kWarpThreads);
    SmallVector<Expr> bits =
        reduceRange(0, lanes, {{Reduction::Add, 0}, {Reduction::Add, 0}},
                    [&](const Expr &lane) {
                      auto [surely, possibly] = boundMask(
                          *problem.mask, scoresOf(superblockOf(lane)));
                      return SmallVector<Expr>{select(surely, 1 << lane, 0),
                                               select(possibly, 1 << lane, 0)};
                    });
    Var surely = hasBit(bits[0], ownLane), possibly = hasBit(bits[1], ownLane);
    Expr open = bits[0] ^ bits[1];
    loop(0, select(open != 0, lanes, 0), [&](const Expr &lane) {
      when(hasBit(open, lane), [&] {
        Interval exact =
            classifyBlock(*problem.mask, scoresOf(superblockOf(lane)));
        surely = select(lane == ownLane, exact.low, surely);
        possibly = select(lane == ownLane, exact.high, possibly);
      });
    });
    when(ownLane < lanes, [&] {
      Expr superblock = superblockOf(ownLane), key = firstKey(superblock);
      Expr isClear =
          surely & (key >= inBand.begin) & (key + superblockKeys <= inBand.end);
      states.store(select(isClear, int64_t(Clear),
                          select(possibly, int64_t(Masked), int64_t(Hidden))),
                   {clusterId(), superblock});
    });
  });
}

void BlockLists::compact(const KeyRange &range, const Expr &shift,
                         const Expr &superblocks) const {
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
        Expr lastBlock = ((superblockOf(ownLane) + 1) << shift) - 1;
        Expr earlier = countBits(bits & ((1 << ownLane) - 1));
        entries.store(range.begin + lastBlock * tiling.keys,
                      {list, length + earlier});
      });
      length = length + countBits(bits);
    });
    return Expr(length);
  };

  Range clear;
  if (problem.batchInvariant) {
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

BlockList BlockLists::of(const Tile &tile) const {
  Expr list =
      firstOf(tile.sequence) + tile.firstToken / tiling.tokens() * headLists;
  if (headLists > 1)
    list = list + tile.kvHead * tiling.headTiles +
           (tile.firstHead - tile.kvHead * problem.group) / tiling.pack;
  auto read = [&](Header header) {
    return max(toIndex(headers.load({list, int64_t(header)})), 0);
  };
  return {entries,
          list,
          read(Steps),
          {read(ClearBegin), read(ClearEnd)},
          read(Shift)};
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
