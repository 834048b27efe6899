//===- Narrow.cpp - SM90 attention for heads up to 256 --------------------===//
//
// Each consumer warpgroup owns 64 rows. In a step it starts Q K^T for this
// block and P V for the one before, and works on the softmax while the second
// product runs. Consumers take turns to start their products (ping-pong), so
// that one's softmax also hides behind the others' products.
//
// Prefill has two special forms, for short sequences and for biases.
//
//===----------------------------------------------------------------------===//

#include "Common/KeyNotes.h"
#include "Common/PingPong.h"
#include "Forward/EarlierSegments.h"
#include "Forward/Sm90/Crew.h"
#include "Forward/Sm90/Loaders.h"
#include "Forward/Sm90/NarrowConfig.h"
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
        kv(problem, config.kv), notes(problem, config.keys, config.consumers) {
    if (!config.isShort)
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
    return (ctaRank() * config.consumers + crew.rankOf(number)) * kRows;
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

  void inTurn(Body startProducts) const {
    pingPong.beginTurn();
    startProducts();
    pingPong.endTurn();
  }

  /// Gives back the slots unread, in the order in which `attend` takes them.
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
    auto type = tileType(Distribution::Fragment, kRows, config.valueDim,
                         builder().getF32Type());
    Rows rows{work.tile, firstRow(crew, instance()) +
                             iota(getRowVectorType(type, problem.operand), 0)};
    ScoreTransform transform(work.tile);
    OnlineSoftmax softmax(rows, transform, config.polynomial);
    Var accumulator = Expr(0.0).as(type);
    std::optional<EarlierSegments> earlier;
    if (config.mergesSegments)
      earlier.emplace(rows, work.blocks, softmax, transform.remainingScale(),
                      merged[instance()]);
    work.blocks.ifAny([&] {
      attend(work.blocks, rows, transform, softmax, accumulator, earlier);
    });
    Output::Ending ending = output.end(
        rows, softmax, earlier ? earlier->finish(accumulator) : softmax.sum());
    Expr result = accumulator * ending.normaliser;
    if (config.tmaOutput)
      storeByTma(work.tile, firstRow(crew, instance()), result);
    else
      output.write(rows, result, 0, ending.mergeMultipliers);
    output.writeLse(rows, ending);
  }

  void attend(const BlockSequence &blocks, const Rows &rows,
              const ScoreTransform &transform, OnlineSoftmax &softmax,
              Var &accumulator, std::optional<EarlierSegments> &earlier) const {
    KeyNotes::Reader note(notes, rows.tile, blocks);
    Slot q = queries.wait(instance());
    Factor query = queries[q];
    if (config.queriesInRegisters) {
      query = queries[q].load(tileType(Distribution::Fragment, kRows,
                                       config.keyDim, problem.operand));
      q.release();
    }

    Expr products, sums, scores;
    Slot k = kv.wait(Side::Key), v;
    auto weigh = [&](const KeyBlock &block) {
      note.advance(block);
      scores = await(products);
      k.release();
      SmallVector<Preloaded> biases;
      if (biasTiles)
        biases = biasTiles->take(scores, instance());
      scores = note.scaleProducts(scores);
      scores = problem.indices
                   ? transform.applyToListed(scores, rows, note.listedKeys())
                   : transform.apply(scores, rows, block, 0, biases);
      OnlineSoftmax::Correction correction = softmax.observe(block, scores);
      scores = softmax.weigh(scores);
      softmax.count(scores);
      scores = note.scaleWeights(scores);
      return correction;
    };
    inTurn([&] { products = wgmma(query, kv.keysIn(k)); });
    weigh(blocks[0]);
    Var weights = scores.cast(problem.weight);

    auto startOutput = [&] {
      v = kv.wait(Side::Value);
      sums = wgmma(weights, kv.valuesIn(v), accumulator);
    };
    blocks.splitRestByMask(transform.mayUnmask(), [&](const KeyBlock &block) {
      k = kv.wait(Side::Key);
      inTurn([&] {
        products = wgmma(query, kv.keysIn(k));
        startOutput();
      });
      EarlierSegments::Handover handover{.isDue = false};
      if (earlier)
        handover = earlier->prepareFor(block);
      OnlineSoftmax::Correction correction = weigh(block);
      accumulator = await(sums);
      v.release();
      weights = scores.cast(problem.weight);
      when(correction.needed | handover.isDue, [&] {
        when(
            handover.isDue, [&] { earlier->take(handover, accumulator); },
            [&] { accumulator = accumulator * correction.multiplier; });
      });
    });
    if (!config.queriesInRegisters)
      q.release();
    startOutput();
    accumulator = await(sums);
    v.release();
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
  KvSource kv;
  KeyNotes notes;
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

std::optional<SpecialPrefill> findSpecialPrefill(const Problem &problem,
                                                 const Overrides &overrides) {
  if (!suitsNarrow(problem))
    return std::nullopt;
  if (tilesBiases(problem, overrides))
    return findBiased(problem, overrides);
  if (!isPlain(problem) || problem.keyDim + problem.valueDim > 128 ||
      problem.left.exists())
    return std::nullopt;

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
  return {{schedule, "_short", applies, /*isShort=*/true}};
}

} // namespace mlir::attn::schedules
