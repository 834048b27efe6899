//===- RelayLists.cpp - The relay under a mask region ---------------------===//
//
// One kernel finds the state of every superblock in every tile, and a second
// searches those for the nearest tiles that meet each block.
//
// The tile with a sequence's first keys also takes the blocks that no tile
// meets. The mask hides all their scores, so it writes the zeros of their dQ.
//
//===----------------------------------------------------------------------===//

#include "Backward/RelayLists.h"

namespace mlir::attn::schedules {

RelayLists::RelayLists(const KeyTiling &keys)
    : BlockLists(keys.transposed, keys.tiling), original(keys.original),
      distances(
          workspace({count, entries.size(1), 2}, builder().getI32Type())) {
  launch({nameKernel("classify_blocks"), problem.target}, {count}, [&] {
    on(Role("classify", {.warps = kWarps}),
       [&] { classifyAll(tileOf(clusterId())); });
  });
  launch({nameKernel("link_blocks"), problem.target}, {count}, [&] {
    on(Role("link", {.warps = kWarps}), [&] { link(tileOf(clusterId())); });
  });
}

RelayLists::Superblocks RelayLists::cut(const Sequence &exchanged) const {
  Expr blocks = ceilDiv(exchanged.keys, tiling.keys);
  Expr shift = chooseShift(blocks);
  return {blocks, shift, (blocks + (1 << shift) - 1) >> shift};
}

Expr RelayLists::countUsedTiles(const Sequence &exchanged) const {
  return ceilDiv(original.sequence(exchanged.batch).keys, tiling.tokens());
}

void RelayLists::classifyAll(const Tile &tile) const {
  loop(threadId(), states.size(1), kThreads, [&](const Expr &superblock) {
    states.store(int64_t(Hidden), {clusterId(), superblock});
  });
  sync();
  Expr shift = cut(tile.sequence).shift, size = tiling.keys << shift;
  KeyRange range(problem, tiling, tile.sequence, tile.firstToken,
                 tile.lastToken());
  Expr first = range.begin / size;
  Expr isUsed = (range.blocks > 0) & (tile.firstToken / tiling.tokens() <
                                      countUsedTiles(tile.sequence));
  classify(tile, range,
           {select(isUsed, ceilDiv(max(range.end, 0), size) - first, 0), shift,
            [&](const Expr &number) { return (first + number) * size; }},
           first);
}

/// Searches so many `tiles`. Gives 0 if none of them meets the superblock.
Expr RelayLists::findNearest(const Expr &superblock, int64_t direction,
                             const Expr &tiles) const {
  constexpr int64_t kLoadsInFlight = 16;
  Var nearest = 0;
  loop(0, tiles, kLoadsInFlight, [&](const Expr &searched) {
    when(nearest == 0, [&] {
      for (int64_t ahead = kLoadsInFlight; ahead > 0; --ahead) {
        Expr away = min(searched + ahead, tiles);
        Expr state = states.load(
            {clusterId() + away * (direction * headLists), superblock});
        nearest = select(state != int64_t(Hidden), away, nearest);
      }
    });
  });
  return nearest;
}

void RelayLists::link(const Tile &tile) const {
  Expr list = clusterId(), own = tile.firstToken / tiling.tokens();
  Expr tiles = countUsedTiles(tile.sequence);
  Superblocks all = cut(tile.sequence);
  const Expr &shift = all.shift, &superblocks = all.count;
  Expr isFirst = (own == 0) & (tiles > 0), lane = threadId() % kWarpThreads;
  auto isIn = [&](const Expr &superblock, State state) {
    return states.load({list, superblock}) == int64_t(state);
  };
  loop(threadId(), superblocks, kThreads, [&](const Expr &superblock) {
    Expr meets = !isIn(superblock, Hidden);
    distances.store(
        findNearest(superblock, 1, select(meets | isFirst, tiles - 1 - own, 0)),
        {list, superblock, 0});
    distances.store(findNearest(superblock, -1, select(meets, own, 0)),
                    {list, superblock, 1});
  });
  sync();

  auto isShared = [&](const Expr &superblock, int64_t side) {
    return distances.load({list, superblock, side}) != 0;
  };
  auto isListed = [&](const Expr &superblock) {
    Expr isLeftOver = isFirst & !isShared(superblock, 0);
    return isLeftOver | !isIn(superblock, Hidden);
  };
  loop(threadId() - lane, superblocks, kThreads, [&](const Expr &first) {
    Expr before = sumRange(0, first, [&](const Expr &superblock) {
      return select(isListed(superblock), 1, 0);
    });
    Expr bits = sumRange(
        0, min(superblocks - first, kWarpThreads), [&](const Expr &other) {
          return select(isListed(first + other), 1 << other, 0);
        });
    when(hasBit(bits, lane), [&] {
      Expr superblock = first + lane;
      Expr index = before + countBits(bits & ((1 << lane) - 1));
      Expr entry = (superblock << shift) * tiling.keys;
      entry = entry + select(isIn(superblock, Clear), 0, int64_t(IsMasked));
      entry = entry + select(isShared(superblock, 0), int64_t(HasLater), 0);
      entry = entry + select(isShared(superblock, 1), int64_t(HasEarlier), 0);
      entries.store(entry, {list, index});
    });
  });
  // The last superblock may be short.
  Expr steps = sumRange(0, superblocks, [&](const Expr &superblock) {
    return select(isListed(superblock),
                  min(1 << shift, all.blocks - (superblock << shift)), 0);
  });
  when(threadId() == 0, [&] {
    headers.store(steps, {list, int64_t(Steps)});
    headers.store(shift, {list, int64_t(Shift)});
  });
}

BlockList RelayLists::of(const Tile &exchanged) const {
  Expr list = listOf(exchanged);
  return {entries, list, read(list, Steps), {0, 0}, read(list, Shift)};
}

Expr RelayLists::entry(const BlockList &list, const Expr &index) const {
  Expr listed = index >> list.shift;
  return toIndex(entries.load({list.row, listed})) +
         (index - (listed << list.shift)) * tiling.keys;
}

Expr RelayLists::distance(const BlockList &list, const Expr &query) const {
  return toIndex(
      distances.load({list.row, query / tiling.keys >> list.shift, 0}));
}

} // namespace mlir::attn::schedules
