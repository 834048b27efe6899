//===- Sm90Panels.cpp - The SM90 kernels that store and use P and dS ------===//
//
// Both are plain matrix products. A CTA has a tile of 128 rows and up to 256
// columns, and streams both operands. Each consumer warpgroup takes 64 rows.
//
//===----------------------------------------------------------------------===//

#include "Backward/Panels.h"
#include "Backward/Schedule.h"
#include "Backward/ScoreGradient.h"
#include "Backward/Sections.h"
#include "Backward/Tokens.h"

namespace mlir::attn::schedules {

namespace {

constexpr int64_t kSide = Panels::kSquare, kConsumers = 2;
constexpr int64_t kRows = kConsumers * kSide, kColumns = Panels::kKeys;

/// The roles and the ring of either kernel. A step is `kSide` deep.
class Multiplier {
public:
  explicit Multiplier(Type element)
      : left("a", swizzled(kRows, kSide, element), {.stages = kStages}),
        right(region("b", swizzled(kColumns, kSide, element), kStages)),
        loader("load", {.warps = 1, .registers = 24}),
        consumer("consumer", {.warps = kWarpgroupWarps,
                              .instances = kConsumers,
                              .registers = 240}) {}

  void load(const Box &a, const Box &b, SmemType shape) const {
    Slot slot = left.acquire();
    tmaLoad(a, left[slot], slot);
    tmaLoad(b, right[slot].view(shape), slot);
    slot.commit();
  }

  /// For at least one step. The operands lie transposed as the flags say.
  Expr multiply(const Expr &steps, SmemType shape, bool transposesLeft,
                bool transposesRight) const {
    auto start = [&](const Slot &slot, const Expr &sums) {
      Factor a = left[slot].rows(instance() * kSide, kSide);
      Factor b = right[slot].view(shape);
      a.transposed = transposesLeft;
      b.transposed = transposesRight;
      return wgmma(a, b, sums);
    };
    Var held = left.wait().value;
    Var sums = start({held}, {});
    loop(1, steps, [&](const Expr &) {
      Slot slot = left.wait();
      Expr next = start(slot, sums);
      await(sums);
      Slot{held}.release();
      sums = next;
      held = slot.value;
    });
    Expr result = await(sums);
    Slot{held}.release();
    return result;
  }

  static Expr ownRows() {
    return instance() * kSide + iota(tileType(Distribution::Fragment, kSide, 0,
                                              builder().getI32Type()),
                                     0);
  }

private:
  static constexpr int64_t kStages = 4;
  Ring left;
  Smem right;

public:
  Role loader, consumer;
};

/// Stores P and dS. Each ticket stands for a few blocks of one query tile.
class ScoreKernel {
public:
  static constexpr int64_t kBlocks = 4;

  ScoreKernel(const Panel &panel)
      : panel(panel), problem(panel.panels.problem),
        multiplier(problem.operand),
        outgoing(region("scores", swizzled(kSide, kSide, problem.operand),
                        2 * kConsumers)) {}

  Role asker() const { return multiplier.loader; }

  void run(const QuerySweep &sweep, const Expr &member) const {
    on(multiplier.loader, [&] {
      sweep.forEachStep([&](const Step &step) {
        for (Matrix matrix : {Matrix::Score, Matrix::Value})
          loop(0, depthOf(matrix), [&](const Expr &slab) {
            Box own = sweep.ownBox(matrix, {0, kSide});
            Box streamed = sweep.streamedBox(matrix, step, {0, kSide});
            own.start.back() = streamed.start.back() = slab * kSide;
            multiplier.load(own, streamed, keyShape());
          });
      });
    });
    on(multiplier.consumer, [&] {
      sweep.blocks.ifAny([&] {
        Task task{/*ownsKeys=*/false, {0, problem.keyDim}};
        ScoreGradient gradient(sweep, nullptr, task, Multiplier::ownRows());
        sweep.forEachStep([&](const Step &step) {
          storeBlock(gradient, sweep.tile, member, step);
        });
      });
    });
  }

private:
  int64_t depthOf(Matrix matrix) const {
    return roundUp(matrix == Matrix::Score ? problem.keyDim : problem.valueDim,
                   kSide) /
           kSide;
  }
  SmemType keyShape() const {
    return swizzled(kColumns, kSide, problem.operand);
  }

  void storeBlock(const ScoreGradient &gradient, const Tile &tile,
                  const Expr &member, const Step &step) const {
    auto multiply = [&](Matrix matrix) {
      return multiplier.multiply(depthOf(matrix), keyShape(),
                                 /*transposesLeft=*/false,
                                 /*transposesRight=*/true);
    };
    auto store = [&](Array scratch, const Expr &square, int64_t column) {
      Smem stage = outgoing[instance() * 2 + column / kSide % 2];
      Expr rounded = square.cast(problem.operand);
      tmaWait(/*pending=*/1);
      sync();
      stage.store(rounded);
      proxyFence();
      sync();
      tmaStore(panel.box(scratch, member, tile.firstToken + instance() * kSide,
                         step.block.firstKey + column),
               stage);
    };
    Expr products = multiply(Matrix::Score);
    SmallVector<Expr> sloped;
    for (int64_t column = 0; column < kColumns; column += kSide) {
      ScoreGradient::Weights weights =
          gradient.from(column).weigh(slice(products, column, kSide), step, {});
      sloped.push_back(weights.sloped.cast(problem.operand));
      store(panel.panels.weights,
            weights.sloped.value() == weights.applied.value() ? sloped.back()
                                                              : weights.applied,
            column);
    }
    Expr gradWeights = multiply(Matrix::Value);
    for (int64_t column = 0; column < kColumns; column += kSide)
      store(panel.panels.gradScores,
            gradient.differentiate({.sloped = sloped[column / kSide]},
                                   slice(gradWeights, column, kSide), {}),
            column);
  }

  const Panel &panel;
  const Problem &problem;
  Multiplier multiplier;
  Smem outgoing;
};

/// The tiles of one gradient in a panel. A unit is some columns of a head.
struct Product {
  /// On the host.
  Product(const Expr &rows, int64_t size)
      : strips(roundUp(padHead(size), kColumns) / kColumns),
        columns(padHead(size) / strips), unitTiles(ceilDiv(rows, kRows)),
        // Two waves of tiles even out. The strips of a head read the same
        // scores.
        width(max(2 * smCount() / (unitTiles * strips), 1) * strips) {}

  Sections order(const Expr &heads) const {
    return {heads * strips, unitTiles, width};
  }

  int64_t strips, columns;
  Expr unitTiles, width;
};

/// Multiplies P and dS. Under a causal mask, the longest tiles come first.
class ProductKernel {
public:
  ProductKernel(const Panel &panel, const Tiling &tiling)
      : panel(panel), problem(panel.panels.problem), tiling(tiling),
        multiplier(problem.operand) {}

  Role asker() const { return multiplier.loader; }

  void sumQueries(const Product &product, const Expr &number) const {
    Sections::Position at = product.order(panel.heads).locate(number);
    Expr member = at.unit / product.strips;
    Expr column = at.unit % product.strips * product.columns;
    Tile tile = panel.tile(tiling, member, at.ordinal);
    Range seen = Band::of(problem, tile.sequence)
                     .seenByAny(tile.firstToken, tile.lastToken());
    run(
        product,
        {seen.begin,
         select(tile.firstToken < tile.sequence.queries, seen.end, 0)},
        /*transposesScores=*/false,
        [&](const Expr &key) {
          return std::pair(panel.box(panel.panels.gradScores, member,
                                     tile.firstToken, key, kConsumers, 1),
                           Tokens::keys(tile).box(problem.key, key, kSide,
                                                  tile.kvHead, column,
                                                  product.columns));
        },
        [&](const Expr &sums, int64_t first) {
          Rows rows{tile, Multiplier::ownRows()};
          scatter(sums * problem.scale, panel.panels.gradients.query,
                  rows.indices(column + first));
        });
  }

  void sumKeys(Matrix matrix, const Product &product,
               const Expr &number) const {
    Sections::Position at = product.order(panel.heads).locate(number);
    Expr member = at.unit / product.strips, key = at.ordinal * kRows;
    Expr column = at.unit % product.strips * product.columns;
    Tile tile = panel.tile(tiling, member, 0);
    Range seen =
        Band::of(problem, tile.sequence).transposed().seenByAny(key, key);
    bool isKey = matrix == Matrix::Score;
    run(
        product,
        {max(seen.begin, panel.firstQuery),
         min(seen.end, panel.firstQuery + panel.panels.queries)},
        /*transposesScores=*/true,
        [&](const Expr &query) {
          return std::pair(
              panel.box(isKey ? panel.panels.gradScores : panel.panels.weights,
                        member, query, key, 1, kConsumers),
              Tokens::queries(tile).box(
                  isKey ? problem.query : panel.panels.gradients.output, query,
                  kSide, tile.firstHead, column, product.columns));
        },
        [&](const Expr &sums, int64_t first) {
          panel.write(matrix, tile, sums, key + Multiplier::ownRows(),
                      column + first);
        });
  }

private:
  /// Sums over the squares that `tokens` touches. Others may be unwritten.
  void run(const Product &product, const Range &tokens, bool transposesScores,
           function_ref<std::pair<Box, Box>(const Expr &)> operandsFrom,
           function_ref<void(const Expr &, int64_t)> write) const {
    SmemType shape = swizzled(kSide, product.columns, problem.operand);
    Expr first = tokens.begin / kSide;
    Expr steps = select(tokens.begin < tokens.end,
                        ceilDiv(tokens.end, kSide) - first, 0);
    on(multiplier.loader, [&] {
      loop(0, steps, [&](const Expr &step) {
        auto [scores, matrix] = operandsFrom((first + step) * kSide);
        multiplier.load(scores, matrix, shape);
      });
    });
    on(multiplier.consumer, [&] {
      Var sums =
          Expr(0.0).as(tileType(Distribution::Fragment, kSide, product.columns,
                                builder().getF32Type()));
      when(steps > 0, [&] {
        sums = multiplier.multiply(steps, shape, transposesScores,
                                   /*transposesRight=*/false);
      });
      for (int64_t column = 0; column < product.columns; column += kSide)
        write(slice(sums, column, kSide), column);
    });
  }

  const Panel &panel;
  const Problem &problem;
  const Tiling &tiling;
  Multiplier multiplier;
};
} // namespace

static void launchScores(const Twine &name, const Panels &panels,
                         const Expr &number, const Tiling &tiling,
                         const Statistics &statistics) {
  constexpr int64_t kBlocks = ScoreKernel::kBlocks;
  Expr runs = ceilDiv(panels.problem.key.size(-3), kBlocks * kColumns);
  Expr headTiles = panels.queries / kRows * runs;
  launch({name.str(), Target::SM90}, {panels.heads * headTiles}, [&] {
    Panel panel(panels, number);
    ScoreKernel kernel(panel);
    dynamicTileLoop(
        kernel.asker(), 0, panel.heads * headTiles, 1, [&](const Expr &ticket) {
          Expr member = ticket / headTiles, first = ticket % runs * kBlocks;
          Tile tile = panel.tile(tiling, member, ticket % headTiles / runs);
          BlockSequence blocks(tile);
          blocks.narrow(first, select(tile.firstToken < tile.sequence.queries,
                                      first + kBlocks, 0));
          kernel.run({tile, blocks, panels.gradients, statistics}, member);
        });
  });
}

static void launchProducts(const Twine &name, const Panels &panels,
                           const Expr &number, const Tiling &tiling) {
  const Problem &problem = panels.problem;
  Product queries(panels.queries, problem.keyDim),
      keys(problem.key.size(-3), problem.keyDim),
      values(problem.key.size(-3), problem.valueDim);
  launch({name.str(), Target::SM90}, {smCount()}, [&] {
    Panel panel(panels, number);
    ProductKernel kernel(panel, tiling);
    Expr firstKeys = queries.order(panel.heads).tiles();
    if (!isWide(problem))
      return dynamicTileLoop(
          kernel.asker(), 0, firstKeys, 1,
          [&](const Expr &ticket) { kernel.sumQueries(queries, ticket); });
    Expr firstValues = firstKeys + keys.order(panel.heads).tiles();
    dynamicTileLoop(
        kernel.asker(), 0, firstValues + values.order(panel.heads).tiles(), 1,
        [&](const Expr &ticket) {
          when(
              ticket < firstKeys, [&] { kernel.sumQueries(queries, ticket); },
              [&] {
                when(
                    ticket < firstValues,
                    [&] {
                      kernel.sumKeys(Matrix::Score, keys, ticket - firstKeys);
                    },
                    [&] {
                      kernel.sumKeys(Matrix::Value, values,
                                     ticket - firstValues);
                    });
              });
        });
  });
}

void launchSm90Panel(const Twine &name, const Panels &panels,
                     const Expr &number, const Statistics &statistics,
                     const Overrides &overrides) {
  Tiling tiling(panels.problem, /*cluster=*/1, kRows, kColumns, /*heads=*/1);
  if (!isWide(panels.problem)) {
    launchPanelSweep(
        name + "_dkv", panels, number,
        scheduleSm90Chains(panels.problem, /*storesScores=*/true, overrides),
        statistics);
    return launchProducts(name + "_dq", panels, number, tiling);
  }
  launchScores(name + "_ds", panels, number, tiling, statistics);
  launchProducts(name + "_dqkv", panels, number, tiling);
}

} // namespace mlir::attn::schedules
