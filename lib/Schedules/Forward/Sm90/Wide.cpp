//===- Wide.cpp - SM90 attention for heads above 256 ----------------------===//
//
// 64 rows of a 512-wide output fill the registers of two warpgroups, so a third
// computes the scores and hands them weights through shared memory. K and V
// come in chunks, since two whole tiles would not fit. 64 rows are too few to
// pay for reading them, so two CTAs share each read.
//
// If V lies in K, a stage holds a whole tile, and the output warpgroups free
// it.
//
//===----------------------------------------------------------------------===//

#include "Common/Fragment.h"
#include "Forward/Schedule.h"
#include "Forward/Sm90/Loaders.h"
#include "Forward/Sm90/WeightHandoff.h"

#include <numeric>

namespace mlir::attn::schedules {

namespace {

constexpr int64_t kRows = 64;
constexpr int64_t kHalves = 2;
constexpr int64_t kWidestKey = 576;

struct Config {
  Config(const Problem &problem, const Overrides &overrides);

  void chooseRegisters(const Problem &problem, const Overrides &overrides);
  void chooseStages(const Problem &problem, const Overrides &overrides);

  int64_t keyChunks() const { return keyDim / chunkColumns; }
  /// What is left of shared memory.
  int64_t room(const Problem &problem) const {
    return kTileBytes - bytesOf(kRows * keyDim, problem.operand) -
           bytesOf(kRows * weightStages * keys, problem.weight) -
           kv.bytes(problem);
  }

  int64_t keyDim, halfDim, cluster, keys, weightStages;
  /// The columns in a chunk of K, and the keys in a chunk of V.
  int64_t chunkColumns, valueKeys;
  int64_t queryColumnsInRegisters = 0;
  /// How many of the output's halves get their weights late.
  int64_t lateHalves;
  struct Registers {
    int64_t loaders, scores, output;
  } registers{};
  bool valueInKey;
  KvSource::Config kv;
};

Config::Config(const Problem &problem, const Overrides &overrides) {
  int64_t granule = std::max<int64_t>(problem.columnGranule(), 64);
  keyDim = roundUp(problem.keyDim, granule);
  halfDim = roundUp(problem.valueDim, kHalves * granule) / kHalves;
  valueInKey = problem.valueInKey && problem.operand == problem.weight &&
               kHalves * halfDim <= keyDim;
  bool decodes = overrides.decodes();
  cluster = chooseCluster(problem, overrides,
                          !decodes || problem.group > kRows ? 2 : 1);
  // Scaled columns that are taken twice make Q fill most of shared memory.
  keys = problem.widensKeys() || keyDim > kWidestKey ? 32 : 64;
  if (!problem.batchInvariant)
    keys = overrides.keys.valueOr(keys);
  valueKeys =
      valueInKey ? keys : std::gcd(keys, overrides.valueKeys.valueOr(32));
  lateHalves = overrides.lateCommit.valueOr(choose<int64_t>(
      {
          // If V lies in K, a late product also delays the next load. That pays
          // only where products, and not memory, are the limit.
          {valueInKey, cluster > 1},
          {decodes, 0},
      },
      kHalves));
  weightStages = valueInKey || lateHalves == 1 ? 1 : 2;

  chunkColumns = chooseChunkColumns(keyDim);
  kv.streams = {{.chunks = {{Side::Key, keys, chunkColumns}},
                 .substages = valueInKey ? keyChunks() : 1}};
  if (!valueInKey)
    kv.streams.push_back(
        {.chunks = {{Side::Value, valueKeys, halfDim}}, .rings = kHalves});
  kv.policy = {.scope = cluster > 1 ? Scope::Cluster : Scope::CTA,
               .prefetch =
                   overrides.prefetch.valueOr(valueInKey && lateHalves)};
  chooseRegisters(problem, overrides);
  chooseStages(problem, overrides);
  assignLoaders(kv, problem, /*warpgroups=*/1, registers.loaders);
}

void Config::chooseRegisters(const Problem &problem,
                             const Overrides &overrides) {
  bool userCode = problem.score || problem.mask;
  // Queries in registers spare shared memory's bandwidth, but leave the other
  // roles no registers for anything out of the ordinary.
  bool plain = !userCode && !problem.sinks && !problem.widensValues() &&
               !problem.batchInvariant && !problem.gathers();
  int64_t columns = choose<int64_t>(
      {
          {plain && !overrides.decodes() && problem.isUniform(), 256},
          // Only with so many heads do the products limit decoding.
          {plain && overrides.decodes() && valueInKey && cluster > 1, 192},
      },
      0);
  queryColumnsInRegisters =
      std::min(overrides.queryRegisters.valueOr(columns), keyDim) /
      chunkColumns * chunkColumns;
  registers = choose<Registers>(
      {
          {queryColumnsInRegisters > 0 && overrides.decodes(),
           {.loaders = 40, .scores = 152, .output = 160}},
          {queryColumnsInRegisters > 0,
           {.loaders = 32, .scores = 160, .output = 160}},
          // Warps that convert need more, unless a user's code needs it first.
          {(problem.widensValues() || problem.dequantises()) && !userCode,
           {.loaders = 56, .scores = 120, .output = 168}},
      },
      {.loaders = 40, .scores = 136, .output = 168});
}

void Config::chooseStages(const Problem &problem, const Overrides &overrides) {
  if (!valueInKey && room(problem) < 0)
    kv.values().stages = 1;
  // V has a ring for each half, so K's one ring is twice as deep.
  kv.keys().deepen(problem, room(problem), 4);
  for (int64_t depth = 3; depth <= 8; ++depth) {
    if (!valueInKey)
      kv.values().deepen(problem, room(problem), depth);
    kv.keys().deepen(problem, room(problem), 2 * depth);
  }
  // A chunk is held until the next one's product has started.
  kv.keys().stages =
      std::max<int64_t>(overrides.keyStages.valueOr(kv.keys().stages), 2);
  if (!valueInKey)
    kv.values().stages =
        std::max<int64_t>(overrides.valueStages.valueOr(kv.values().stages),
                          valueKeys < keys ? 2 : 1);
}

class Kernel {
public:
  Kernel(const Problem &problem, const Config &config)
      : problem(problem), config(config),
        queries("q",
                inSlabsOf(config.chunkColumns, kRows, config.keyDim,
                          problem.operand),
                {}),
        kv(problem, config.kv),
        weights(inSlabsOf(config.valueKeys, kRows, config.keys, problem.weight),
                config.weightStages, config.lateHalves),
        queryLoader(declareQueryLoader(problem, kv, config.kv)),
        scoreRole("scores", {.warps = kWarpgroupWarps,
                             .registers = config.registers.scores}),
        outputRole("output", {.warps = kWarpgroupWarps,
                              .instances = kHalves,
                              .registers = config.registers.output}) {}

  void run(const WorkItem &work, const Output &output) const {
    on(queryLoader, [&] {
      work.blocks.ifAny([&] {
        queries.load(work.tile.box(problem.query, ctaRank() * kRows, kRows, 0,
                                   config.keyDim));
      });
    });
    kv.feed(work, [&](const KvSource::Feed &feed) {
      work.blocks.forEach([&](const KeyBlock &block) { order(block, feed); });
    });
    on(scoreRole, [&] { score(work, output); });
    on(outputRole, [&] { accumulate(work, output); });
  }

private:
  static Rows rowsOf(const Tile &tile) {
    return {tile,
            ctaRank() * kRows + iota(fragment(0, builder().getI32Type()), 0)};
  }

  void order(const KeyBlock &block, const KvSource::Feed &feed) const {
    for (int64_t chunk = 0; chunk < config.keyChunks(); ++chunk)
      feed(Side::Key, {.block = block,
                       .column = chunk * config.chunkColumns,
                       .substage = chunk});
    if (config.valueInKey)
      return;
    for (int64_t row = 0; row < config.keys; row += config.valueKeys)
      for (int64_t half = 0; half < kHalves; ++half)
        feed(Side::Value, {.block = block,
                           .row = row,
                           .column = half * config.halfDim,
                           .ring = half});
  }

  /// Each chunk of K is freed as soon as the next one's product has started.
  Expr multiplyKeys(ArrayRef<Factor> query, Body onceStarted) const {
    Expr products;
    Slot previous;
    for (auto [chunk, factor] : llvm::enumerate(query)) {
      Slot k = kv.wait(Side::Key);
      Expr earlier = products;
      products = wgmma(factor, kv.keysIn(k, int64_t(chunk)), earlier);
      if (earlier.exists() && !config.valueInKey) {
        await(earlier);
        previous.release();
      }
      previous = k;
    }
    onceStarted();
    products = await(products);
    if (!config.valueInKey)
      previous.release();
    return products;
  }

  SmallVector<Factor> splitQueries(const Slot &q) const {
    SmallVector<Factor> factors;
    int64_t columns = config.chunkColumns;
    for (int64_t first = 0; first < config.keyDim; first += columns) {
      Smem piece = queries[q].columns(first, columns);
      factors.push_back(
          first < config.queryColumnsInRegisters
              ? Factor(piece.load(fragment(columns, problem.operand)))
              : Factor(piece));
    }
    return factors;
  }

  void score(const WorkItem &work, const Output &output) const {
    Rows rows = rowsOf(work.tile);
    ScoreTransform transform(work.tile);
    OnlineSoftmax softmax(rows, transform, /*polynomial=*/0);
    work.blocks.ifAny([&] {
      Slot q = queries.wait();
      SmallVector<Factor> query = splitQueries(q);
      Var held;
      auto sendHeld = [&] { WeightHandoff::sendHeld(held); };
      auto step = [&](const KeyBlock &block) {
        Expr scores =
            transform.apply(multiplyKeys(query, sendHeld), rows, block);
        Expr correction = softmax.observe(block, scores).multiplier;
        scores = softmax.weigh(scores);
        weights.send(scores, correction, held);
        softmax.count(scores);
      };
      step(work.blocks[0]);
      work.blocks.splitRestByMask(transform.mayUnmask(), step);
      sendHeld();
      q.release();
    });
    Output::Ending ending = output.end(rows, softmax);
    weights.sendEnding(ending);
    output.writeLse(rows, ending);
  }

  /// Frees the chunks that hold some of this half of V, or else the others.
  void release(ArrayRef<Slot> chunks, bool inThisHalf) const {
    Expr begin = instance() * config.halfDim, end = begin + config.halfDim;
    for (auto [number, chunk] : llvm::enumerate(chunks)) {
      int64_t first = int64_t(number) * config.chunkColumns;
      Expr inside = (end > first) & (begin < first + config.chunkColumns);
      when(inThisHalf ? inside : !inside, [&] { chunk.release(); });
    }
  }

  Expr multiplyValues(Smem weight, Expr sums) const {
    Slot previous;
    for (int64_t first = 0; first < config.keys; first += config.valueKeys) {
      Slot v = kv.wait(Side::Value, instance());
      Expr earlier = sums;
      sums = wgmma(weight.columns(first, config.valueKeys), kv.valuesIn(v),
                   earlier);
      if (first) {
        await(earlier);
        previous.release();
      }
      previous = v;
    }
    sums = await(sums);
    previous.release();
    return sums;
  }

  void accumulate(const WorkItem &work, const Output &output) const {
    Type f32 = builder().getF32Type();
    Var accumulator = Expr(0.0).as(fragment(config.halfDim, f32));
    work.blocks.forEach([&](const KeyBlock &) {
      SmallVector<Slot> chunks;
      while (config.valueInKey && std::ssize(chunks) < config.keyChunks())
        chunks.push_back(kv.wait(Side::Key));
      release(chunks, /*inThisHalf=*/false);
      Slot p = weights.wait();
      Smem weight = weights.weightsIn(p);
      Expr correction = weights.multiplierIn(p);
      when(any(correction != 1.0),
           [&] { accumulator = accumulator * correction; });
      if (config.valueInKey)
        accumulator = await(
            wgmma(weight,
                  kv.keyStage(chunks.front())
                      .columns(instance() * config.halfDim, config.halfDim),
                  accumulator));
      else
        accumulator = multiplyValues(weight, accumulator);
      p.release();
      release(chunks, /*inThisHalf=*/true);
    });
    Output::Ending ending = weights.receiveEnding(output);
    output.write(rowsOf(work.tile), accumulator * ending.normaliser,
                 instance() * config.halfDim, ending.mergeMultipliers);
  }

  const Problem &problem;
  const Config &config;
  Ring queries;
  KvSource kv;
  WeightHandoff weights;
  Role queryLoader, scoreRole, outputRole;
};
} // namespace

Schedule scheduleWide(const Problem &problem, const Overrides &overrides) {
  Config config(problem, overrides);
  Tiling tiling =
      chooseTiling(problem, overrides, config.cluster, kRows, config.keys);
  config.kv.policy.eviction = chooseEviction(tiling, overrides);
  return Schedule::of<Kernel>(problem, config, tiling);
}

} // namespace mlir::attn::schedules
