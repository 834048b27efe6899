//===- Combine.cpp - Merging the partial results of split tiles -----------===//

#include "Forward/Combine.h"

#include <cfloat>
#include <deque>

namespace mlir::attn::schedules {

namespace {
/// A lane's part of a row's partial result. Until it is loaded, it is that of
/// no keys.
struct RowPartial {
  explicit RowPartial(int64_t columns) : outputs(columns, 0.0) {}

  void load(const Partials &partials, const Expr &row, ArrayRef<Expr> columns) {
    awaitPrevious();
    reference = partials.references.load({row});
    total = partials.totals.load({row});
    for (auto [output, column] : llvm::zip_equal(outputs, columns))
      output = partials.outputs.load({row, column});
  }

  Var reference = -INFINITY, total = 0.0;
  std::deque<Var> outputs;
};
} // namespace

/// One warp merges a row's splits, several at a time to overlap their loads.
/// Unless the row `exists`, it touches no memory.
static void combineRow(const Rows &row, const Expr &exists, const Expr &scale,
                       const StreamK::LastTile &last, const StreamK &scheduler,
                       const Partials &partials) {
  const Problem &problem = row.tile.problem;
  Expr splits = select(exists, last.splits, 0);
  auto perLane = int64_t(llvm::divideCeil(problem.valueDim, kWarpThreads));
  // Small heads have short segments, and so many of them.
  int64_t together = problem.batchInvariant && problem.valueDim <= 128
                         ? 16
                         : std::clamp<int64_t>(32 / perLane, 2, 8);
  auto column = [](int64_t element) {
    return threadId() + element * kWarpThreads;
  };
  auto columns = llvm::map_to_vector(llvm::seq(perLane), [&](int64_t element) {
    return min(column(element), problem.valueDim - 1);
  });

  Var top = problem.batchInvariant ? -INFINITY : -FLT_MAX, total = 0.0;
  std::deque<Var> sums(perLane, 0.0);
  loop(0, max(splits, 1), together, [&](const Expr &first) {
    std::deque<RowPartial> batch(together, RowPartial(perLane));
    // Code that a tile does not need is skipped, and so never fetched.
    auto forEachSplit = [&](function_ref<void(int64_t)> body) {
      constexpr int64_t kRun = 4;
      for (int64_t begin = 0; begin < together; begin += kRun)
        when(begin ? first + begin < last.splits : true, [&] {
          llvm::for_each(llvm::seq(begin, std::min(begin + kRun, together)),
                         body);
        });
    };
    forEachSplit([&](int64_t offset) {
      when(first + offset < splits, [&] {
        Expr partial = scheduler.partialOfSplit(last, first + offset);
        batch[offset].load(partials, partials.at(partial, row.number), columns);
      });
    });
    if (problem.batchInvariant)
      return forEachSplit([&](int64_t offset) {
        const RowPartial &split = batch[offset];
        Merge merge({top, total}, {split.reference, split.total}, scale);
        top = merge.sum.reference;
        total = merge.sum.total;
        for (auto [sum, output] : llvm::zip_equal(sums, split.outputs))
          sum = fma(sum, merge.kept, output * merge.added);
      });
    Expr next = top;
    for (const RowPartial &split : batch)
      next = max(next, split.reference);
    Expr correction = exp2((top - next) * scale);
    top = next;
    total = total * correction;
    for (Var &sum : sums)
      sum = sum * correction;
    for (const RowPartial &split : batch) {
      Expr weight = exp2((split.reference - top) * scale);
      total = fma(split.total, weight, total);
      for (auto [sum, output] : llvm::zip_equal(sums, split.outputs))
        sum = fma(output, weight, sum);
    }
  });

  when(exists, [&] {
    awaitPrevious();
    RowResult result = finishRows(row, scale, {top, total});
    for (auto [element, sum] : llvm::enumerate(sums))
      when(column(int64_t(element)) < problem.valueDim, [&] {
        problem.output.store(sum * result.normaliser,
                             row.indices(column(int64_t(element))));
      });
    if (problem.lse)
      when(threadId() == 0,
           [&] { problem.lse.store(result.lse, row.lseIndices()); });
  });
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
    Expr end = select(last.isSplit, tile.usedRows(), 0);
    // A CTA without rows makes room for the next at once. But one must wait, or
    // this kernel could end before the other.
    when((first < end) | (clusterId() + first == 0), [&] {
      on(combine, [&] {
        ScoreTransform transform(tile);
        // Fetching the code takes longer than running it. So it first runs for
        // a row that does not exist, while the other kernel is still at work.
        Expr step = clusterCount(Axis::Y) * kWarps;
        loop(first + instance() - step, end, step, [&](const Expr &number) {
          Expr exists = number >= 0;
          if (tiling.overhangs)
            exists = exists & Rows{tile, max(number, 0)}.exists();
          combineRow({tile, number}, exists, transform.remainingScale(), last,
                     scheduler, partials);
        });
        awaitPrevious();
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
