//===- TileTable.cpp - An order of tiles that is found on the device ------===//
//
// Tiles are numbered by sequence, then by KV head, then by token, so that
// neighbours read the same keys. A few waves of them make a section, which is
// sorted by work. Sorting more would spread a wave over more keys than L2
// holds.
//
//===----------------------------------------------------------------------===//

#include "Common/TileTable.h"

namespace mlir::attn::schedules {

constexpr int64_t kSectionWaves = 4;
/// Costs are read this many at a time, to hide the latency.
constexpr int64_t kLoadsInFlight = 16;
constexpr int64_t kWarps = 20, kThreads = kWarps * kWarpThreads;

static Expr loadIndex(Array array, ArrayRef<Expr> indices) {
  return max(toIndex(array.load(indices)), 0);
}

TileTable::TileTable(const Problem &problem, const Tiling &tiling,
                     const Selection &selection,
                     const std::optional<BlockLists> &lists,
                     const Expr &clusters, const Expr &isWanted)
    : problem(problem), tiling(tiling),
      tokenTiles(countTokenTiles(problem, tiling)) {
  Type i32 = builder().getI32Type();
  Expr tiles = countTiles(problem, tiling);
  entries = workspace({select(isWanted, tiles, 0), 3}, i32);
  if (problem.queryOffsets) {
    used = workspace({select(isWanted, 1, 0)}, i32);
    owners = workspace({select(isWanted, tokenTiles, 0), 2}, i32);
  }
  auto run = [&](StringRef job, const Expr &ctas, Body body) {
    launch({nameKernel(job), problem.target}, {ctas},
           [&] { on(Role(job, {.warps = kWarps}), body); });
  };
  when(isWanted, [&] {
    if (problem.queryOffsets) {
      Array sums = workspace({kThreads}, i32);
      run("find_owners", 1, [&] { findOwners(selection, sums); });
    }
    Expr length = clusters * kSectionWaves, sections = ceilDiv(tiles, length);
    Array costs = workspace({sections, length + kLoadsInFlight}, i32);
    run("sort_tiles", sections, [&] { sortSection(lists, clusters, costs); });
  });
}

/// A prefix sum, in which each thread takes a run of sequences.
void TileTable::findOwners(const Selection &selection, Array sums) const {
  Expr thread = threadId(), run = ceilDiv(problem.batch, kThreads);
  Expr begin = thread * run, end = min(begin + run, problem.batch);
  auto tilesOf = [&](const Expr &entry) {
    Sequence sequence = problem.sequence(entry);
    return select(selection ? selection(sequence) : true,
                  ceilDiv(sequence.queries, tiling.tokens()), 0);
  };
  // Sequences with bad offsets overlap, and have more tiles than there is room
  // for.
  auto add = [&](const Expr &a, const Expr &b) {
    return min(a + b, tokenTiles);
  };
  Var own = 0, first = 0;
  loop(begin, end, [&](const Expr &entry) { own = add(own, tilesOf(entry)); });
  sums.store(own, {thread});
  sync();
  loop(0, select(begin < end, thread, 0), [&](const Expr &earlier) {
    first = add(first, loadIndex(sums, {earlier}));
  });
  loop(begin, end, [&](const Expr &entry) {
    Expr next = add(first, tilesOf(entry));
    loop(first, next, [&](const Expr &tile) {
      owners.store(entry, {tile, 0});
      owners.store(first, {tile, 1});
    });
    first = next;
    when(entry == problem.batch - 1, [&] { used.store(next, {0}); });
  });
}

TileTable::Entry TileTable::describe(const Expr &number) const {
  Expr tokenTile = number / headTiles();
  Expr batch, first, count = tokenTiles;
  if (problem.queryOffsets) {
    batch = loadIndex(owners, {tokenTile, 0});
    first = loadIndex(owners, {tokenTile, 1});
    count = ceilDiv(problem.sequence(batch).queries, tiling.tokens());
  } else {
    batch = tokenTile / tokenTiles;
    first = batch * tokenTiles;
  }
  Expr own = number - first * headTiles(), inGroup = own % tiling.headTiles;
  own = own / tiling.headTiles;
  return {batch, own / count * tiling.headTiles + inGroup,
          count - 1 - own % count};
}

void TileTable::sortSection(const std::optional<BlockLists> &lists,
                            const Expr &clusters, Array costs) const {
  Expr tiles = size(), length = clusters * kSectionWaves;
  Expr begin = clusterId() * length, end = min(begin + length, tiles);
  Expr count = max(end - begin, 0);
  loop(threadId(), count, kThreads, [&](const Expr &own) {
    auto [batch, headTile, tokenTile] = describe(begin + own);
    Tile tile(problem, tiling, problem.sequence(batch), headTile, tokenTile);
    if (!lists)
      return costs.store(KeyRange(problem, tiling, tile.sequence,
                                  tile.firstToken, tile.lastToken())
                             .blocks,
                         {clusterId(), own});
    // Mask code makes a step about half as long again.
    BlockList list = lists->of(tile);
    costs.store(3 * list.steps - (list.clear.end - list.clear.begin),
                {clusterId(), own});
  });
  when(threadId() < kLoadsInFlight,
       [&] { costs.store(-1, {clusterId(), count + threadId()}); });
  sync();

  // Each section gives its longest tile to another cluster. The last is not
  // rotated, since its last wave may be short.
  constexpr int64_t kRotation = 37;
  Expr rotation =
      select(end == tiles, 0, (clusterId() + 1) * kRotation % clusters);
  loop(threadId(), count, kThreads, [&](const Expr &own) {
    Expr cost = loadIndex(costs, {clusterId(), own});
    Var ordinal = 0;
    loop(0, count, kLoadsInFlight, [&](const Expr &from) {
      for (int64_t next = 0; next < kLoadsInFlight; ++next) {
        Expr other = toIndex(costs.load({clusterId(), from + next}));
        Expr goesFirst = other >= select(own - from > next, cost, cost + 1);
        ordinal = ordinal + select(goesFirst, 1, 0);
      }
    });
    Expr wave = ordinal / clusters;
    Expr inWave =
        (ordinal + select(wave % 2 == 0, rotation, clusters - rotation)) %
        clusters;
    Expr position = begin + wave * clusters + inWave;
    auto [batch, headTile, tokenTile] = describe(begin + own);
    entries.store(batch, {position, 0});
    entries.store(headTile, {position, 1});
    entries.store(tokenTile, {position, 2});
  });
}

Expr TileTable::size() const {
  return headTiles() * (problem.queryOffsets ? loadIndex(used, {0})
                                             : tokenTiles * problem.batch);
}

TileTable::Entry TileTable::operator[](const Expr &position) const {
  return {loadIndex(entries, {position, 0}), loadIndex(entries, {position, 1}),
          loadIndex(entries, {position, 2})};
}

} // namespace mlir::attn::schedules
