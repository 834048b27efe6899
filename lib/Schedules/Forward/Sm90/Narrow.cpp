//===- Narrow.cpp - SM90 attention for heads up to 256 --------------------===//
//
// Each consumer warpgroup takes 64 rows from scores to output, by the loop of
// NarrowLoop.cpp. Prefill has special forms for short sequences, for long ones
// and for biases.
//
//===----------------------------------------------------------------------===//

#include "Forward/Sm90/Crew.h"
#include "Forward/Sm90/Loaders.h"
#include "Forward/Sm90/NarrowLoop.h"
#include "Forward/SpecialPrefill.h"

#include <numeric>

namespace mlir::attn::schedules {

using namespace narrow;

namespace {

class Kernel {
public:
  Kernel(const Problem &problem, const Config &config)
      : problem(problem), config(config),
        queries("q", swizzled(kRows, config.keyDim, problem.operand),
                {.stages = config.queryStages, .rings = config.consumers}),
        queryLoader(config.isShort ? Role("load_q", config.kv.loader) : Role()),
        notes(problem, config.keys, config.consumers, config.kv.loader),
        kv(problem, config.kv) {
    // Every role has its own copy of the code that finds segments.
    if (config.decodes && problem.batchInvariant)
      queryLoader = kv.keyLoader();
    else if (!config.isShort)
      queryLoader = declareQueryLoader(problem, kv, config.kv);
    consumer = Role("consumer", {.warps = kWarpgroupWarps,
                                 .instances = config.consumers,
                                 .registers = config.registers.consumers});
    if (config.tmaOutput)
      outgoing = region("o",
                        swizzled(kRows, config.valueDim,
                                 problem.output.type().getElementType()),
                        config.consumers);
    if (config.mergesSegments)
      merged = region("merged",
                      swizzled(kRows, config.valueDim, builder().getF32Type()),
                      config.consumers);
    if (!config.biases.empty())
      biasTiles.emplace(config.biases, kRows, config.keys,
                        Pipeline::Options{.stages = config.biasStages,
                                          .rings = config.consumers});
    if (config.pingPong)
      pingPong = {consumer, config.consumers};
  }

  void run(const WorkItem &work, const Output &output) {
    Crew crew = config.isShort ? Crew(work.tile, kRows, nextConsumer) : Crew();
    on(queryLoader, [&] { loadQueries(work, crew); });
    notes.feed(work);
    kv.feed(work, [&](const KvSource::Feed &feed) {
      work.blocks.forEach([&](const KeyBlock &block) {
        feed(Side::Key, {block});
        feed(Side::Value, {block});
      });
    });
    on(consumer, [&] {
      when(
          crew.has(instance()), [&] { consume(work, crew, output); },
          [&] { standBy(work.blocks); });
    });
    if (config.isShort)
      nextConsumer = crew.next();
  }

private:
  Expr firstRow(const Crew &crew, const Expr &number) const {
    return (ctaRank() * config.consumers + crew.ordinalOf(number)) * kRows;
  }

  void loadQueries(const WorkItem &work, const Crew &crew) const {
    auto forEachMember = [&](function_ref<void(int64_t)> body) {
      for (int64_t number = 0; number < config.consumers; ++number)
        when(crew.has(number), [&] { body(number); });
    };
    work.blocks.ifAny([&] {
      forEachMember([&](int64_t number) {
        queries.load(work.tile.box(problem.query, firstRow(crew, number), kRows,
                                   0, config.keyDim),
                     number);
      });
    });
    if (biasTiles)
      work.blocks.forEach([&](const KeyBlock &block) {
        forEachMember([&](int64_t number) {
          biasTiles->load(work.tile, firstRow(crew, number), block, number);
        });
      });
  }

  /// Gives back the slots unread, in the main loop's order.
  void standBy(const BlockSequence &blocks) const {
    blocks.ifAny([&] {
      kv.wait(Side::Key).release();
      blocks.forEachFrom(1, [&](const KeyBlock &) {
        kv.wait(Side::Key).release();
        kv.wait(Side::Value).release();
      });
      kv.wait(Side::Value).release();
    });
  }

  void consume(const WorkItem &work, const Crew &crew,
               const Output &output) const {
    RowState state(config, work.tile, firstRow(crew, instance()));
    auto &[rows, transform, softmax, sums, earlier] = state;
    if (config.mergesSegments)
      earlier.emplace(rows, work.blocks, softmax, transform.remainingScale(),
                      merged[instance()]);
    work.blocks.ifAny([&] {
      runMainLoop({config, queries, kv, notes, biasTiles, pingPong},
                  work.blocks, state);
    });
    Output::Ending ending = output.end(
        rows, softmax, earlier ? earlier->finish(sums) : softmax.sum());
    Expr result = sums * ending.normaliser;
    if (config.tmaOutput)
      storeByTma(work.tile, firstRow(crew, instance()), result);
    else
      output.write(rows, result, 0, ending.mergeMultipliers);
    output.writeLse(rows, ending);
  }

  void storeByTma(const Tile &tile, const Expr &row, const Expr &result) const {
    Smem own = outgoing[instance()];
    tmaWait();
    sync();
    own.store(result);
    proxyFence();
    sync();
    tmaStore(tile.box(problem.output, row, kRows, 0, config.valueDim), own);
  }

  const Problem &problem;
  const Config &config;
  Ring queries;
  Role queryLoader;
  KeyNotes notes;
  KvSource kv;
  Role consumer;
  std::optional<BiasTiles> biasTiles;
  Smem outgoing, merged;
  PingPong pingPong;
  Var nextConsumer = 0;
};
} // namespace

/// Biases take the warp that loads Q, which must have no other job.
static bool tilesBiases(const Problem &problem, const Overrides &overrides) {
  return !overrides.decodes() && !problem.widensValues() &&
         !problem.gathers() && !problem.queryOffsets &&
         !problem.batchInvariant && !findBiases(problem).empty();
}

static Schedule makeSchedule(const Problem &problem, const Overrides &overrides,
                             Config config) {
  Tiling tiling = chooseTiling(problem, overrides, config.cluster,
                               config.consumers * kRows, config.keys);
  if (tilesBiases(problem, overrides)) {
    // A bias's tile has the rows of one head, and starts on a whole vector.
    tiling = {problem, config.cluster, config.consumers * kRows, config.keys,
              /*heads=*/1};
    tiling.keyAlignment = std::max<int64_t>(tiling.keyAlignment, 8);
  }
  if (!overrides.decodes() && problem.mask && !problem.left.exists())
    tiling.keyAlignment = std::gcd(config.keys, 256);
  config.kv.policy.eviction = chooseEviction(tiling, overrides);
  Schedule schedule = Schedule::of<Kernel>(problem, config, tiling);
  schedule.mergesSegments = config.mergesSegments;
  return schedule;
}

Schedule scheduleNarrow(const Problem &problem, const Overrides &overrides) {
  return makeSchedule(problem, overrides, {problem, overrides, Form::General});
}

static std::optional<SpecialPrefill> findBiased(const Problem &problem,
                                                const Overrides &overrides) {
  Config config(problem, overrides, Form::Biased);
  // A mask's block lists lie in the workspace, whose size must not depend on a
  // bias's address.
  Config general(problem, overrides, Form::General);
  if (config.room(problem) < 0 || (problem.mask && config.keys != general.keys))
    return std::nullopt;
  Expr fits = true;
  for (Bias &bias : config.biases)
    fits = fits & bias.prepareForTma(problem);
  return {{makeSchedule(problem, overrides, config), "_bias", fits}};
}

static SpecialPrefill makeShort(const Problem &problem,
                                const Overrides &overrides) {
  constexpr int64_t kLongest = 256;
  auto isShort = [&](Array offsets, const Expr &rows) {
    return (offsets ? rows / max(problem.batch, 1) : rows) <= kLongest;
  };
  Schedule schedule =
      makeSchedule(problem, overrides, {problem, overrides, Form::Short});
  // A CTA needs several tiles to gain from it.
  Expr applies = (countTiles(problem, schedule.tiling) > 2 * smCount()) &
                 isShort(problem.queryOffsets, problem.query.size(-3)) &
                 isShort(problem.keyOffsets, problem.mostKeys());
  return {schedule, "_short", applies, /*isShort=*/true};
}

/// On the host: roughly how long a prefill without a window or a mask takes, in
/// the scores that the busiest SM computes.
static Expr estimatePrefill(const Problem &problem, const Tiling &tiling) {
  // Beyond this, a length changes no choice, and the products could overflow.
  constexpr int64_t kLongest = 1 << 20;
  // Most of a packed batch's work lies in its longer sequences.
  auto typical = [&](Array offsets, const Expr &rows, const Expr &hint) {
    Expr mean = min(offsets ? rows / max(problem.batch, 1) : rows, kLongest);
    return offsets ? select(hint > 0, (mean + min(hint, kLongest)) / 2, mean)
                   : mean;
  };
  Expr keys = typical(problem.keyOffsets, problem.mostKeys(), problem.keysHint);
  Expr tiles = countTiles(problem, tiling), waves = ceilDiv(tiles, smCount());
  // The costs of a tile's start and end, and of its diagonal, are in keys. They
  // were fitted on an H100.
  int64_t fixed = tiling.rows * 3 / 4;
  int64_t diagonal = tiling.tokens() * tiling.tokens() / 128;
  if (!problem.right.exists())
    return waves * (keys + fixed) * tiling.rows;
  Expr queries = min(typical(problem.queryOffsets, problem.query.size(-3),
                             problem.queriesHint),
                     keys);
  // Long and short tiles even out, unless the longest is left alone.
  Expr triangle = max(tiles * queries / (2 * smCount()), queries);
  return (waves * (keys - queries + diagonal + fixed) + triangle) * tiling.rows;
}

static SpecialPrefill makeLong(const Problem &problem,
                               const Overrides &overrides,
                               const Tiling &general) {
  Schedule schedule =
      makeSchedule(problem, overrides, {problem, overrides, Form::Long});
  // On an H100, a score takes this part of its usual time, in percent. A third
  // consumer helps most where products are short.
  int64_t rowBytes = bytesOf(problem.keyDim, problem.operand) +
                     bytesOf(problem.valueDim, problem.weight);
  int64_t percent = rowBytes > 384 ? 95 : 91;
  return {schedule, "_long",
          estimatePrefill(problem, schedule.tiling) * percent <
              estimatePrefill(problem, general) * 100};
}

std::optional<SpecialPrefill> findSpecialPrefill(const Problem &problem,
                                                 const Overrides &overrides) {
  if (!suitsNarrow(problem))
    return std::nullopt;
  if (tilesBiases(problem, overrides))
    return findBiased(problem, overrides);
  if (!isPlain(problem) || problem.left.exists())
    return std::nullopt;
  if (problem.keyDim + problem.valueDim <= 128)
    return makeShort(problem, overrides);
  // Sizes that a user has chosen for two consumers may not fit three.
  for (const Override *size :
       {&overrides.consumers, &overrides.keys, &overrides.keyStages,
        &overrides.valueStages, &overrides.queryStages,
        &overrides.queryRegisters})
    if (size->isGiven())
      return std::nullopt;
  Config general(problem, overrides, Form::General);
  if (general.speculates && general.consumers == 2 && general.cluster == 1 &&
      general.keyDim <= 128)
    return makeLong(problem, overrides,
                    makeSchedule(problem, overrides, general).tiling);
  return std::nullopt;
}

} // namespace mlir::attn::schedules
