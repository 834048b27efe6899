//===- TwoTiles.cpp - SM100 prefill for heads up to 192 -------------------===//
//
// A CTA cuts its query tile into two *tiles* of 128 rows, each with a warpgroup
// that turns its scores into weights. Scores, weights and output all lie in
// TMEM, each in columns of its own. So a tile's next Q K^T need not wait for
// its softmax, only for its scores to be in registers. Where TMEM is too small
// for that, the tiles take turns in one buffer of scores.
//
// One warp starts every Q K^T and another every P V, which lets the next tiles
// begin while these end. A third warpgroup writes the outputs meanwhile.
//
//===----------------------------------------------------------------------===//

#include "Common/KvSource.h"
#include "Common/Reach.h"
#include "Forward/Schedule.h"
#include "Forward/Sm100/BlockScales.h"
#include "Forward/Sm100/TmemOutput.h"

namespace mlir::attn::schedules {

namespace {

constexpr int64_t kRows = 128;
constexpr int64_t kTiles = 2;
constexpr int64_t kTmemColumns = 512;

struct Config {
  Config(const Problem &problem, const Overrides &overrides);

  /// Takes the fewest stages that keep the tensor cores fed.
  void setKeys(const Problem &problem, int64_t count);
  int64_t keyChunks() const { return keyDim / kv.keyChunk().columns; }
  /// What is left of shared memory.
  int64_t room(const Problem &problem) const {
    return kTileBytes - kv.bytes(problem) -
           (scaleColumns ? BlockScales::smemBytes(problem, kTiles) : 0) -
           bytesOf(queryStages * kTiles * kRows * keyDim, problem.operand) -
           (tmaOutput ? kRows * valueDim * 2 : 0);
  }
  /// Whether the tiles have one buffer of scores between them.
  bool sharesScores() const { return tmemColumns(kTiles) > kTmemColumns; }
  int64_t tmemColumns(int64_t scoreBuffers) const {
    return scoreBuffers * keys + kTiles * (keys / 2 + valueDim) + scaleColumns;
  }

  int64_t keyDim, valueDim, keys = 0, queryStages = 1, polynomial;
  /// Of TMEM, if Q K^T is in MXFP8.
  int64_t scaleColumns = 0;
  struct Registers {
    int64_t softmax, epilogue, loneWarps;
  } registers;
  bool tmaOutput = false;
  KvSource::Config kv;
};

void Config::setKeys(const Problem &problem, int64_t count) {
  keys = count;
  kv.streams = {{.chunks = {{Side::Key, keys, keyDim}}},
                {.chunks = {{Side::Value, keys, valueDim}}}};
  // The next K then comes in as the second tile is done with each chunk.
  constexpr int64_t kChunkColumns = 64;
  if (room(problem) < 0 && keyDim % kChunkColumns == 0 && !scaleColumns)
    kv.keys() = {.chunks = {{Side::Key, keys, kChunkColumns}},
                 .stages = keyDim / kChunkColumns + 1};
}

Config::Config(const Problem &problem, const Overrides &overrides)
    : keyDim(roundUp(problem.keyDim, problem.columnGranule())),
      valueDim(roundUp(problem.valueDim, problem.columnGranule())),
      polynomial(choosePolynomial(problem, overrides)) {
  if (problem.keyParts.scales && !problem.dequantises())
    scaleColumns = BlockScales::tmemColumns(problem, kTiles);
  // Code for each score needs registers beside a thread's row of scores.
  bool hasScoreCode = problem.score || problem.mask || problem.keyRowScales ||
                      problem.dropout.exists();
  setKeys(problem, hasScoreCode ? 64 : 128);
  if (room(problem) < 0)
    setKeys(problem, 96);
  setKeys(problem,
          std::max(roundUp(overrides.keys.valueOr(keys), kRun), 2 * kRun));
  if (scaleColumns && tmemColumns(1) > kTmemColumns)
    setKeys(problem, keys - kRun / 2);
  tmaOutput = true;
  tmaOutput = overrides.tmaOutput.valueOr(room(problem) >= 0);
  queryStages = 2;
  queryStages = overrides.queryStages.valueOr(room(problem) >= 0 ? 2 : 1);
  registers = choose<Registers>(
      {
          {!problem.pageSize && !problem.gathers(),
           {.softmax = 192, .epilogue = 80, .loneWarps = 48}},
          // The loader follows pages, with what a narrow output leaves over.
          {valueDim <= kRun, {.softmax = 192, .epilogue = 64, .loneWarps = 64}},
          {tmaOutput, {.softmax = 184, .epilogue = 80, .loneWarps = 64}},
      },
      // Scattering the output takes registers too.
      {.softmax = 184, .epilogue = 88, .loneWarps = 56});
  kv.loader.registers = kv.converter.registers = registers.loneWarps;
  if (problem.gathers() && !problem.widensValues())
    kv.loader.warps = 2;
  // The warpgroup of lone warps has room for two beside those that multiply.
  kv.separateRoles =
      !problem.gathers() && !problem.widensValues() && !scaleColumns;
  // The loader of Q and K would run out of uniform registers.
  kv.policy.readsPagesAhead = false;
  kv.deepen(problem, room(problem), 4);
  // Both tiles use every chunk of a block before the first is free.
  kv.keys().stages =
      std::max(overrides.keyStages.valueOr(kv.keys().stages), keyChunks());
  kv.values().stages = overrides.valueStages.valueOr(kv.values().stages);
}

class Kernel {
public:
  Kernel(const Problem &problem, const Config &config)
      : problem(problem), config(config),
        softmaxRole("softmax", {.warps = kWarpgroupWarps,
                                .instances = kTiles,
                                .registers = config.registers.softmax}),
        epilogueRole("epilogue", {.warps = kWarpgroupWarps,
                                  .registers = config.registers.epilogue}),
        scoreRole("mma_qk",
                  {.warps = 1, .registers = config.registers.loneWarps}),
        outputRole("mma_pv",
                   {.warps = 1, .registers = config.registers.loneWarps}),
        queries("q",
                inSlabsOf(config.kv.keyChunk().columns, kRows, config.keyDim,
                          problem.operand),
                {.stages = config.queryStages, .rings = kTiles}),
        kv(problem, config.kv),
        normalisers("normalisers", rowMajor(1, kRows, builder().getF32Type()),
                    {.rings = kTiles}),
        scores(tmemTile("s", config.sharesScores() ? 1 : kTiles, kRows,
                        config.keys)),
        // Two weights share a cell.
        weights(tmemTile("p", kTiles, kRows, config.keys / 2)),
        outputs(tmemTile("o", kTiles, kRows, config.valueDim)),
        scoreRing("s_ring", {.rings = kTiles}),
        weightRing("p_ring", {.rings = kTiles}),
        outputRing("o_ring", {.rings = kTiles}) {
    if (config.sharesScores()) {
      firstScoresRead = {"s_read", /*count=*/1, kWarpgroupWarps + 1};
      scoresStarted = {"s_started",
                       {.stages = 2, .rings = kTiles, .oneWay = true}};
    }
    if (config.scaleColumns)
      scales.emplace(problem, kTiles, config.registers.loneWarps);
    if (config.tmaOutput)
      outgoing =
          region("out", inSlabsOf(kRun, kRows, config.valueDim,
                                  problem.output.type().getElementType()));
  }

  void run(const WorkItem &work, const Output &output) const {
    const BlockSequence &blocks = work.blocks;
    kv.feed(work, [&](const KvSource::Feed &feed) { order(work, feed); });
    if (scales)
      scales->load(work);
    on(scoreRole, [&] { blocks.ifAny([&] { startScores(blocks); }); });
    on(outputRole, [&] { startOutputs(blocks); });
    on(softmaxRole, [&] { weigh(work, output); });
    on(epilogueRole, [&] {
      for (int64_t tile = 0; tile < kTiles; ++tile)
        normalise(work, output, tile);
    });
  }

private:
  Tmem scoresOf(const Expr &tile) const {
    return scores[config.sharesScores() ? 0 : tile];
  }

  Tmem weightsOf(const Expr &tile) const {
    return weights[tile].view(config.keys, problem.weight);
  }

  static RankedTensorType perRow(Type element) {
    return tileType(Distribution::Rows, kRows, 0, element);
  }

  static Expr zeros(int64_t columns) {
    return Expr(0.0).as(
        tileType(Distribution::Rows, kRows, columns, builder().getF32Type()));
  }

  static Rows rowsOf(const WorkItem &work, const Expr &tile) {
    return {work.tile, tile * kRows + iota(perRow(builder().getI32Type()), 0)};
  }

  void order(const WorkItem &work, const KvSource::Feed &feed) const {
    work.blocks.forEach([&](const KeyBlock &block) {
      auto orderKeys = [&](int64_t chunk) {
        feed(Side::Key,
             {.block = block, .column = chunk * config.kv.keyChunk().columns});
      };
      orderKeys(0);
      when(feed.loadsKeys() ? block.step == 0 : false, [&] {
        for (int64_t tile = 0; tile < kTiles; ++tile)
          queries.load(work.tile.box(problem.query, tile * kRows, kRows, 0,
                                     config.keyDim),
                       tile);
      });
      for (int64_t chunk = 1; chunk < config.keyChunks(); ++chunk)
        orderKeys(chunk);
      feed(Side::Value, {block});
    });
  }

  void startScores(const BlockSequence &blocks) const {
    std::array<Slot, kTiles> q;
    auto step = [&](const KeyBlock &block) {
      SmallVector<Slot> k{kv.wait(Side::Key)};
      if (scales)
        scales->takeKeys();
      auto start = [&](int64_t tile, const Slot &s) {
        int64_t columns = config.kv.keyChunk().columns;
        for (int64_t chunk = 0; chunk < config.keyChunks(); ++chunk) {
          if (chunk == std::ssize(k))
            k.push_back(kv.wait(Side::Key));
          Smem left = queries[q[tile]].columns(chunk * columns, columns);
          if (scales)
            scales->multiply(scoresOf(tile), tile, left, kv.keysIn(k[chunk]));
          else
            mma(scoresOf(tile), left, kv.keysIn(k[chunk]), chunk > 0);
          if (tile == kTiles - 1)
            k[chunk].release(Signaller::MMA);
        }
        s.commit(Signaller::MMA);
        if (config.sharesScores() && !block.isFirst())
          scoresStarted.acquire(tile).commit();
        when(block.step == blocks.count() - 1,
             [&] { q[tile].release(Signaller::MMA); });
      };
      auto awaitQueries = [&](int64_t tile) {
        if (block.isFirst())
          q[tile] = queries.wait(tile);
        if (block.isFirst() && scales)
          scales->takeQueries(tile);
      };

      awaitQueries(0);
      Slot first = scoreRing.acquire(0), second;
      // A shared buffer still holds the second tile's last scores.
      if (config.sharesScores())
        second = scoreRing.acquire(1);
      start(0, first);
      awaitQueries(1);
      if (config.sharesScores())
        firstScoresRead.sync(0);
      else
        second = scoreRing.acquire(1);
      start(1, second);
    };
    step(blocks[0]);
    blocks.forEachFrom(1, step);
  }

  void startOutputs(const BlockSequence &blocks) const {
    std::array<Slot, kTiles> o;
    auto step = [&](const KeyBlock &block) {
      Expr isLast = block.step == blocks.count() - 1;
      Slot v = kv.wait(Side::Value);
      for (int64_t tile = 0; tile < kTiles; ++tile) {
        if (block.isFirst())
          o[tile] = outputRing.acquire(tile);
        Slot p = weightRing.wait(tile);
        // A shared buffer sets the pace, so P V must not hold up a Q K^T. It
        // follows the tile's next one, and runs while those scores are read.
        if (config.sharesScores())
          when(!isLast, [&] { scoresStarted.wait(tile); });
        mma(outputs[tile], weightsOf(tile), kv.valuesIn(v), !block.isFirst());
        p.release(Signaller::MMA);
        when(isLast, [&] { o[tile].commit(Signaller::MMA); });
      }
      v.release(Signaller::MMA);
    };
    when(
        blocks.count() > 0,
        [&] {
          step(blocks[0]);
          blocks.forEachFrom(1, step);
        },
        [&] {
          for (int64_t tile = 0; tile < kTiles; ++tile)
            outputRing.acquire(tile).commit(Signaller::MMA);
        });
  }

  Expr takeScores(int64_t keys) const {
    Slot s = scoreRing.wait(instance());
    Expr products = scoresOf(instance()).columns(0, keys).load();
    s.release();
    if (config.sharesScores())
      when(instance() == 0, [&] { firstScoresRead.arrive(0); });
    return products;
  }

  void weigh(const WorkItem &work, const Output &output) const {
    Rows rows = rowsOf(work, instance());
    ScoreTransform transform(work.tile);
    OnlineSoftmax softmax(rows, transform, config.polynomial);
    // Weighs the block's first `keys` keys. The others must be hidden.
    auto weighFirst = [&](int64_t keys, const KeyBlock &block) {
      Expr s = transform.apply(takeScores(keys), rows, block);
      OnlineSoftmax::Correction correction = softmax.observe(block, s);
      // This waits until the last block's P V is complete.
      Slot p = weightRing.acquire(instance());
      for (int64_t first = 0; first < config.keys; first += kRun) {
        int64_t count = std::min(kRun, config.keys - first);
        Expr run = first < keys ? softmax.weigh(s, first, count) : zeros(count);
        weightsOf(instance()).columns(first, count).store(run);
        if (first < keys)
          softmax.count(run);
      }
      when(correction.needed,
           [&] { rescale(outputs[instance()], correction.multiplier); });
      tmemWait();
      p.commit();
    };
    auto step = [&](const KeyBlock &block) { weighFirst(config.keys, block); };
    work.blocks.ifAny([&] {
      // The diagonal often just enters the first block, or misses it.
      KeyBlock first = work.blocks[0];
      Expr lastRow = instance() * kRows + (kRows - 1);
      Expr isNarrow = problem.right.exists() && !problem.mask
                          ? findReach(work.tile, lastRow, first) <= kRun
                          : false;
      when(isNarrow, [&] { weighFirst(kRun, first); }, [&] { step(first); });
      work.blocks.splitRestByMask(transform.mayUnmask(), step);
    });
    Output::Ending ending = output.end(rows, softmax);
    Slot slot = normalisers.acquire(instance());
    normalisers[slot].store(ending.normaliser);
    slot.commit();
    output.writeLse(rows, ending);
  }

  void normalise(const WorkItem &work, const Output &output,
                 int64_t tile) const {
    Slot slot = normalisers.wait(tile);
    Expr normaliser = normalisers[slot].load(perRow(builder().getF32Type()));
    slot.release();
    if (config.tmaOutput) {
      tmaWait();
      sync();
    }
    Slot o = outputRing.wait(tile);
    for (int64_t first = 0; first < config.valueDim; first += kRun) {
      Expr result = readOutput(work.blocks, outputs[tile].columns(first, kRun),
                               normaliser);
      if (config.tmaOutput)
        outgoing.columns(first, kRun).store(result);
      else
        output.write(rowsOf(work, tile), result, first,
                     /*mergeMultipliers=*/{});
    }
    o.release();
    if (!config.tmaOutput)
      return;
    proxyFence();
    sync();
    tmaStore(
        work.tile.box(problem.output, tile * kRows, kRows, 0, config.valueDim),
        outgoing);
  }

  const Problem &problem;
  const Config &config;
  Role softmaxRole, epilogueRole, scoreRole, outputRole;
  Ring queries;
  KvSource kv;
  Ring normalisers;
  Tmem scores, weights, outputs;
  Pipeline scoreRing, weightRing, outputRing;
  /// For `sharesScores`.
  NamedBarrier firstScoresRead;
  Pipeline scoresStarted;
  /// For `tmaOutput`.
  Smem outgoing;
  std::optional<BlockScales> scales;
};
} // namespace

Schedule scheduleTwoTiles(const Problem &problem, const Overrides &overrides) {
  Config config(problem, overrides);
  return Schedule::of<Kernel>(problem, config,
                              chooseTiling(problem, overrides, /*cluster=*/1,
                                           kTiles * kRows, config.keys));
}

} // namespace mlir::attn::schedules
