//===- Combine.cpp - Merging the partial results of split tiles -----------===//

#include "Forward/Combine.h"

#include <cfloat>
#include <deque>

namespace mlir::attn::schedules {

/// One warp merges a row's splits, several at a time to overlap their loads.
static void combineRow(const Rows &row, const Expr &scale,
                       const StreamK::LastTile &last, const StreamK &scheduler,
                       const Partials &partials) {
  const Problem &problem = row.tile.problem;
  const Expr &splits = last.splits;
  auto perLane = int64_t(llvm::divideCeil(problem.valueDim, kWarpThreads));
  int64_t together = std::clamp<int64_t>(32 / perLane, 2, 8);
  auto column = [](int64_t element) {
    return threadId() + element * kWarpThreads;
  };

  auto loadOutput = [&](const Expr &splitRow, size_t element) {
    return partials.outputs.load(
        {splitRow, min(column(int64_t(element)), problem.valueDim - 1)});
  };

  // The bound changes nothing, but spares most splits a test for the first.
  Expr lastSplit = max(splits - 1, problem.batchInvariant ? 0 : 1);
  Var top = problem.batchInvariant ? -INFINITY : -FLT_MAX, total = 0.0;
  std::deque<Var> sums(perLane, 0.0);
  loop(0, splits, together, [&](const Expr &first) {
    SmallVector<Expr> splitRows, references;
    Expr next = top;
    for (int64_t offset = 0; offset < together; ++offset) {
      Expr number = min(first + offset, lastSplit);
      splitRows.push_back(
          partials.at(scheduler.partialOfSplit(last, number), row.number));
      Expr reference = partials.references.load({splitRows.back()});
      references.push_back(
          select(first + offset < splits, reference, -INFINITY));
      next = max(next, references.back());
    }
    if (problem.batchInvariant) {
      for (auto [splitRow, reference] :
           llvm::zip_equal(splitRows, references)) {
        Merge merge({top, total}, {reference, partials.totals.load({splitRow})},
                    scale);
        top = merge.sum.reference;
        total = merge.sum.total;
        for (auto [element, sum] : llvm::enumerate(sums))
          sum =
              fma(sum, merge.kept, loadOutput(splitRow, element) * merge.added);
      }
      return;
    }
    Expr correction = exp2((top - next) * scale);
    top = next;
    total = total * correction;
    for (Var &sum : sums)
      sum = sum * correction;
    for (auto [splitRow, reference] : llvm::zip_equal(splitRows, references)) {
      Expr weight = exp2((reference - top) * scale);
      total = fma(partials.totals.load({splitRow}), weight, total);
      for (auto [element, sum] : llvm::enumerate(sums))
        sum = fma(loadOutput(splitRow, element), weight, sum);
    }
  });

  RowResult result = finishRows(row, scale, {top, total});
  for (auto [element, sum] : llvm::enumerate(sums))
    when(column(int64_t(element)) < problem.valueDim, [&] {
      problem.output.store(sum * result.normaliser,
                           row.indices(column(int64_t(element))));
    });
  if (problem.lse)
    when(threadId() == 0,
         [&] { problem.lse.store(result.lse, row.lseIndices()); });
}

// Along X, a CTA stands for the cluster that began a tile and could not end it.
// Along Y, CTAs divide that tile's rows.
void launchCombine(const Twine &name, const Problem &problem,
                   const Tiling &tiling, const StreamK &scheduler,
                   const Partials &partials) {
  constexpr int64_t kWarps = 4, kMostSharers = 16;
  auto emit = [&] {
    Role combine("combine", {.warps = 1, .instances = kWarps});
    StreamK::LastTile last = scheduler.findLastTile();
    const Tile &tile = last.tile;
    Expr first = clusterId(Axis::Y) * kWarps;
    Expr end =
        select(last.isSplit,
               (tile.lastToken() + 1 - tile.firstToken) * tiling.pack, 0);
    // A CTA without rows makes room for the next at once. But one must wait, or
    // this kernel could end before the other.
    when((first < end) | (clusterId() + first == 0), [&] {
      on(combine, [&] {
        ScoreTransform transform(tile);
        awaitPrevious();
        loop(first + instance(), end, clusterCount(Axis::Y) * kWarps,
             [&](const Expr &number) {
               Rows row{tile, number};
               when(tiling.overhangs ? row.exists() : true, [&] {
                 combineRow(row, transform.remainingScale(), last, scheduler,
                            partials);
               });
             });
      });
    });
  };
  when(scheduler.maySplitTiles(), [&] {
    // Few CTAs fit beside the decode kernel, and the others start late. So they
    // are counted for the average sequence.
    Expr queries = problem.query.size(-3);
    if (problem.queryOffsets)
      queries = ceilDiv(queries, max(problem.batch, 1));
    Expr rows = min(queries, tiling.tokens()) * tiling.pack;
    launch({.name = name.str(), .target = problem.target, .dependent = true},
           {scheduler.clusters, clamp(ceilDiv(rows, kWarps), 1, kMostSharers)},
           emit);
  });
}

} // namespace mlir::attn::schedules
