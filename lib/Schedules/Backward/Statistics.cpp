//===- Statistics.cpp - What the backward pass needs of each query --------===//

#include "Backward/Statistics.h"
#include "Common/Ring.h"
#include "Common/Scheduler.h"

#include <numbers>

namespace mlir::attn::schedules {

Statistics::Statistics(const Problem &problem, int64_t block)
    : problem(problem), block(block) {
  Expr queries = problem.query.size(-3);
  Expr blocks = problem.queryOffsets ? queries / block + problem.batch
                                     : ceilDiv(queries, block);
  array = workspace({problem.queryOffsets ? 1 : problem.batch,
                     problem.kvHeads * problem.group, kStatistics,
                     max(blocks, 1) * block},
                    builder().getF32Type());
}

double Statistics::lseScale() const {
  return problem.score ? 1 : std::numbers::log2e;
}

SmallVector<Expr> Statistics::indices(Statistic which, const Sequence &sequence,
                                      const Expr &head,
                                      const Expr &token) const {
  if (!problem.queryOffsets)
    return {sequence.batch, head, int64_t(which), token};
  return {0, head, int64_t(which),
          (sequence.queryStart / block + sequence.batch) * block + token};
}

Expr Statistics::load(Statistic which, const Sequence &sequence,
                      const Expr &head, const Expr &token) const {
  return array.load(indices(which, sequence, head, token));
}

Expr Statistics::weighSink(const Expr &head, const Expr &shift) const {
  return exp2((problem.sinks.load({head}) * lseScale() + shift) *
              (std::numbers::log2e / lseScale()));
}

void Statistics::storeDelta(const Rows &rows, const Expr &delta,
                            const Expr &condition) const {
  scatter(
      delta, array,
      indices(Statistic::Delta, rows.tile.sequence, rows.head(), rows.token()),
      condition);
}

Box Statistics::box(const Sequence &sequence, const Expr &head,
                    const Expr &firstToken, int64_t count) const {
  // Rounding shows the compiler that the box is aligned.
  constexpr int64_t kVector = 4;
  return {array,
          indices(Statistic::Shift, sequence, head, firstToken & -kVector),
          {1, 1, kStatistics, count}};
}

/// `sum` gives each row's sum of O * dO.
void Statistics::write(const Tile &tile, Array gradLse,
                       function_ref<Expr()> sum) const {
  Rows rows{tile, iota(tileType(Distribution::Fragment, block, 0,
                                builder().getI32Type()),
                       0)};
  auto loadRows = [&](Array source) {
    Expr last = tile.lastToken() - tile.firstToken;
    return map({min(rows.number, last)}, [&](ArrayRef<Expr> number) {
      return source.load(Rows{tile, number[0]}.lseIndices());
    });
  };
  Expr lse = loadRows(problem.lse);
  Expr shift = gradLse ? loadRows(gradLse) : 0.0;
  Expr delta = sum() - shift;
  Expr counts = rows.exists() & (lse != -INFINITY);
  auto store = [&](Statistic which, const Expr &values) {
    scatter(values, array,
            indices(which, tile.sequence, tile.firstHead, rows.token()));
  };
  store(Statistic::Shift, select(counts, lse * -lseScale(), -INFINITY));
  store(Statistic::Delta, select(counts, delta, 0.0));
}

static void clearRowsWithoutKeys(const Tile &tile, Array gradQuery) {
  constexpr int64_t kColumns = 32;
  auto type = tileType(Distribution::Fragment, tile.tiling.rows, kColumns,
                       builder().getF32Type());
  Rows rows{tile, iota(getRowVectorType(type, builder().getI32Type()), 0)};
  Expr token = rows.token();
  Range keys = Band::of(tile.problem, tile.sequence).seenByAny(token, token);
  Expr isEmpty = rows.exists() & (keys.end <= keys.begin);
  when(any(isEmpty), [&] {
    loop(0, gradQuery.size(-1), kColumns, [&](const Expr &column) {
      scatter(Expr(0.0).as(type.clone(gradQuery.type().getElementType())),
              gradQuery, rows.indices(column), isEmpty);
    });
  });
}

void Statistics::compute(const Twine &name, Array gradOutput, Array gradLse,
                         Array gradQuery) const {
  constexpr int64_t kColumns = 64, kStages = 4;
  Problem unmasked = problem;
  unmasked.mask = nullptr;
  Tiling tiling(problem, /*cluster=*/1, block, kColumns, /*heads=*/1);
  std::unique_ptr<Scheduler> scheduler =
      scheduleLongestFirst(unmasked, tiling, {}, /*sectionWaves=*/0);
  launch({name.str(), problem.target}, {scheduler->clusters}, [&] {
    Type f32 = builder().getF32Type();
    Ring outputs(
        "o", swizzled(block, kColumns, problem.output.type().getElementType()),
        {.stages = kStages});
    Smem gradients = region(
        "do", swizzled(block, kColumns, gradOutput.type().getElementType()),
        kStages);
    Role loader("load", {.warps = 1}), adder("add", {.warps = kWarpgroupWarps});
    auto read = [&](Smem chunk) {
      return chunk
          .load(tileType(Distribution::Fragment, block, kColumns,
                         chunk.type().getElementType()))
          .cast(f32);
    };
    auto sumProducts = [&]() -> Expr {
      Var sums = Expr(0.0).as(tileType(Distribution::Fragment, block, 0, f32));
      loop(0, problem.valueDim, kColumns, [&](const Expr &) {
        Slot slot = outputs.wait();
        Expr products = read(outputs[slot]) * read(gradients[slot]);
        slot.release();
        sums = reduce(Reduction::Add, products, sums);
      });
      return sums;
    };
    scheduler->forEachTile([&](const WorkItem &work) {
      const Tile &tile = work.tile;
      when(tile.firstToken < tile.sequence.queries, [&] {
        on(loader, [&] {
          loop(0, problem.valueDim, kColumns, [&](const Expr &column) {
            Slot slot = outputs.acquire();
            tmaLoad(tile.box(problem.output, 0, block, column, kColumns),
                    outputs[slot], slot);
            tmaLoad(tile.box(gradOutput, 0, block, column, kColumns),
                    gradients[slot], slot);
            slot.commit();
          });
        });
        on(adder, [&] {
          write(tile, gradLse, sumProducts);
          if (gradQuery)
            clearRowsWithoutKeys(tile, gradQuery);
        });
      });
    });
  });
}

} // namespace mlir::attn::schedules
