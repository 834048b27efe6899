//===- LongestFirst.cpp - The order of whole tiles ------------------------===//
//
// Tiles are numbered, and dealt to the clusters in waves that run forwards and
// backwards in turn. If lengths change steadily from each tile to the next, two
// waves then give every cluster the same work.
//
// Under a causal mask, a section of the order takes a few KV heads, which stay
// in L2, from their longest tiles to their shortest. The section before it runs
// the other way, so lengths never jump, and the shortest tiles come last.
// Many short sequences get one head a section, and every section runs one way.
//
// That order is a formula. Where only the device knows the work, as with a mask
// or with many packed sequences, a `TileTable` replaces it.
//
//===----------------------------------------------------------------------===//

#include "Common/BiasTiles.h"
#include "Common/TileTable.h"

namespace mlir::attn::schedules {

int64_t chooseSectionWaves(const Problem &problem) {
  // Under a window, lengths rise and then stay flat. Short sections would give
  // the same clusters the short tiles each time.
  if (problem.left.exists())
    return 4;
  // With no mask of any kind, all tiles of a sequence are equally long.
  return problem.right.exists() || problem.mask ? 2 : 0;
}

namespace {
/// A divisor with its reciprocal, from the host: the GPU divides slowly.
struct Divisor {
  static Divisor of(const Expr &value) {
    Expr wide = max(value, 1).as(builder().getI64Type());
    return {value, int64_t(UINT32_MAX) / wide};
  }

  /// The quotient and the remainder.
  std::pair<Expr, Expr> divide(const Expr &number) const {
    Expr quotient = (number.cast(builder().getI64Type()) * reciprocal >> 32)
                        .as(builder().getIndexType());
    Expr rest = number - quotient * value, tooLow = rest >= value;
    return {select(tooLow, quotient + 1, quotient),
            select(tooLow, rest - value, rest)};
  }

  Expr value;
  Expr reciprocal;
};

class LongestFirst : public Scheduler {
public:
  LongestFirst(const Problem &problem, const Tiling &tiling,
               Selection selection, int64_t waves, const Expr &leavesGaps)
      : problem(problem), tiling(tiling), selection(std::move(selection)),
        lists(BlockLists::launchFor(problem, tiling, this->selection,
                                    /*manyTiles=*/true)),
        tokenTiles(countTokenTiles(problem, tiling)) {
    Expr tiles = countTiles(problem, tiling), units = countUnits(problem);
    clusters = max(min(tiles, smCount() / tiling.cluster), 1);
    fullWaves = tiles / clusters;
    lastWave = tiles % clusters;

    // The formula reads every offset to find a tile's sequence.
    constexpr int64_t kLargestBatch = 128;
    if (lists || problem.queryOffsets) {
      isTabled = lists ? true : leavesGaps | (problem.batch > kLargestBatch);
      table.emplace(problem, tiling, this->selection, lists, clusters,
                    isTabled);
    }

    Expr width =
        waves ? clamp(waves * clusters / max(tokenTiles * tiling.headTiles, 1),
                      1, max(units, 1))
              : 1;
    if (waves &&
        !(problem.isTransposed ? problem.right : problem.left).exists()) {
      // Many short sequences even out without sorting, and a head's tiles then
      // read its keys together.
      Expr unsorted = (tokenTiles <= 8) & (fullWaves >= tokenTiles);
      width = select(unsorted, 1, width);
      alternates = select(unsorted, 0, 1);
    }
    lastSection = ceilDiv(units, width) - 1;
    sectionTiles = Divisor::of(width * tokenTiles);
    sectionWidth = Divisor::of(width);
    lastWidth = Divisor::of(waves ? units - lastSection * width : 1);
    if (!problem.queryOffsets)
      goesByHead = sharesBiasOverBatch(problem);
    if (!goesByHead.is(0))
      sequences = Divisor::of(problem.batch);
  }

  void forEachTile(function_ref<void(const WorkItem &)> body) const override {
    auto offsetIn = [&](const Expr &wave) {
      return select(wave % 2 == 0, clusterId(), clusters - 1 - clusterId());
    };
    auto countWaves = [&](const Expr &full, const Expr &rest) {
      return full + select(offsetIn(full) < rest, 1, 0);
    };
    Var waves = 0;
    when(
        isTabled,
        [&] {
          Expr tiles = table->size();
          waves = countWaves(tiles / clusters, tiles % clusters);
        },
        [&] { waves = countWaves(fullWaves, lastWave); });
    tileLoop(0, waves, [&](const Expr &wave) {
      Tile tile = findTile(wave * clusters + offsetIn(wave));
      when(selection ? selection(tile.sequence) : true, [&] {
        body({tile, lists ? BlockSequence(tile, lists->of(tile))
                          : BlockSequence(tile)});
      });
    });
  }

private:
  Tile findTile(const Expr &position) const {
    Var batch = 0, headTile = 0, tokenTile = 0;
    auto take = [&](const TileTable::Entry &entry) {
      batch = entry.batch;
      headTile = entry.headTile;
      tokenTile = entry.tokenTile;
    };
    when(
        isTabled, [&] { take((*table)[position]); },
        [&] { take(describe(position)); });
    return {problem, tiling, problem.sequence(batch), headTile, tokenTile};
  }

  TileTable::Entry describe(const Expr &tile) const {
    auto [section, inSection] = sectionTiles.divide(tile / tiling.headTiles);
    Expr unit = section, tokenTile = tokenTiles - 1 - inSection;
    if (!sectionWidth.value.is(1)) {
      Expr isLast = section == lastSection;
      Divisor width{
          select(isLast, lastWidth.value, sectionWidth.value),
          select(isLast, lastWidth.reciprocal, sectionWidth.reciprocal)};
      auto [ordinal, column] = width.divide(inSection);
      unit = section * sectionWidth.value + column;
      Expr descends = ((lastSection - section) & alternates) == 0;
      tokenTile = select(descends, tokenTiles - 1 - ordinal, ordinal);
    }
    // The last queries see the most keys, but the first keys the most queries.
    if (problem.isTransposed)
      tokenTile = tokenTiles - 1 - tokenTile;

    if (!goesByHead.is(0)) {
      auto [kvHead, entry] = sequences.divide(unit);
      unit = select(goesByHead, entry * problem.kvHeads + kvHead, unit);
    }
    Expr batch = unit / problem.kvHeads;
    if (problem.queryOffsets) {
      auto firstTile = [&](const Expr &entry) {
        return firstTokenTile(tiling, problem.sequence(entry));
      };
      batch = sumRange(1, problem.batch, [&](const Expr &entry) {
        return select(firstTile(entry) <= tokenTile, 1, 0);
      });
      // Rows before the first offset belong to no sequence.
      tokenTile = tokenTile - firstTile(batch);
      tokenTile = select(tokenTile < 0, tokenTiles, tokenTile);
    }
    return {batch,
            unit % problem.kvHeads * tiling.headTiles + tile % tiling.headTiles,
            tokenTile};
  }

  const Problem &problem;
  const Tiling &tiling;
  Selection selection;
  std::optional<BlockLists> lists;
  std::optional<TileTable> table;
  Expr isTabled = false;
  Expr tokenTiles, fullWaves, lastWave, lastSection;
  /// 1 if every other section runs the other way, else 0.
  Expr alternates = 1;
  /// Whether a KV head is done for all sequences before the next one.
  Expr goesByHead = false;
  Divisor sectionTiles, sectionWidth, lastWidth, sequences;
};
} // namespace

std::unique_ptr<Scheduler> scheduleLongestFirst(const Problem &problem,
                                                const Tiling &tiling,
                                                Selection selection,
                                                int64_t sectionWaves,
                                                const Expr &leavesGaps) {
  return std::make_unique<LongestFirst>(problem, tiling, std::move(selection),
                                        sectionWaves, leavesGaps);
}

} // namespace mlir::attn::schedules
