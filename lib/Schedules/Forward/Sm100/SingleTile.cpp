//===- SingleTile.cpp - What the one-tile SM100 kernels share -------------===//

#include "Forward/Sm100/SingleTile.h"
#include "Forward/Sm100/TmemOutput.h"

namespace mlir::attn::schedules {

/// Whether one token's heads fill a pair that reads V from a latent cache.
static bool fillsPair(const Problem &problem) {
  return problem.valueInKey && problem.keyDim > 256 &&
         problem.group > kLanes / 2 && !problem.widensValues();
}

SingleTileShape::SingleTileShape(const Problem &problem,
                                 const Overrides &overrides)
    : ctas(chooseCluster(problem, overrides,
                         choose<int64_t>(
                             {// Prefill must then use the kernel that decodes.
                              {problem.batchInvariant && problem.valueInKey, 1},
                              {overrides.decodes() && !fillsPair(problem), 1}},
                             2))),
      granule(std::max<int64_t>(problem.columnGranule(), 64)),
      keyDim(roundUp(problem.keyDim, granule)),
      valueDim(std::max(int64_t(llvm::PowerOf2Ceil(problem.valueDim)),
                        ctas * granule)) {}

SingleTileConfig::SingleTileConfig(const Problem &problem,
                                   const Overrides &overrides, int64_t rows)
    : SingleTileShape(problem, overrides), rows(rows),
      outputColumns(std::min<int64_t>(valueDim, 256)),
      outgoingColumns(outputColumns >= 128 &&
                              bytesOf(keyDim, problem.operand) >= 256
                          ? 64
                          : kRun) {
  // Chunks of K are made about as large as those of V, to share their ring.
  Chunk value{Side::Value, keys / 2, outputColumns / ctas};
  if (value.columns <= 64 || (!isPair() && value.columns <= 128))
    value.keys = keys;
  Chunk key{Side::Key, keys / ctas, granule};
  while (keyDim % (2 * key.columns) == 0 &&
         2 * key.columns * key.keys <= value.keys * value.columns)
    key.columns *= 2;
  kv.shareRing(problem, key, value);
  // A width such as 576 would leave half of each of those slots empty.
  constexpr int64_t kOddColumns = 192;
  if (isPair() && keyDim > 256 && key.columns == granule &&
      keyDim % kOddColumns == 0 && !problem.widensValues()) {
    key.columns = kOddColumns;
    kv.streams = {{.chunks = {key}}, {.chunks = {value}}};
    kv.separateRoles = true;
  }

  registers = choose<Registers>(
      // A third warpgroup converts.
      {{problem.widensValues() || problem.dequantises(),
        {.softmax = 248, .convert = 152, .loneWarps = 104}}},
      // Two warpgroups have all that they can address, with no budget.
      {.softmax = 0, .convert = 0, .loneWarps = 0});
  kv.loader.registers = registers.loneWarps;
  kv.converter = {.warps = kWarpgroupWarps, .registers = registers.convert};
  if (problem.dequantises())
    kv.loader = kv.converter;
  else if (problem.gathers())
    kv.loader.warps = 2;
}

Tiling SingleTileConfig::complete(const Problem &problem,
                                  const Overrides &overrides,
                                  int64_t ownBytes) {
  kv.deepen(problem,
            kTileBytes - bytesOf(rows * keyDim, problem.operand) - ownBytes -
                kv.bytes(problem),
            12);
  kv.keys().stages = overrides.keyStages.valueOr(kv.keys().stages);
  Tiling tiling = chooseTiling(problem, overrides, ctas, rows, keys);
  kv.policy = {.scope = scope(), .eviction = chooseEviction(tiling, overrides)};
  // A pair reads the cache a second time for V.
  if (isPair() && problem.valueInKey)
    kv.policy.eviction = Eviction::Normal;
  // TMA would store the rows of heads that belong to another group.
  tmaOutput =
      !tiling.overhangs && !problem.batchInvariant &&
      overrides.tmaOutput.valueOr(!overrides.decodes() ||
                                  (problem.indices && problem.group >= rows));
  return tiling;
}

SingleTileKernel::SingleTileKernel(const Problem &problem,
                                   const SingleTileConfig &config,
                                   bool releasesScores)
    : problem(problem), config(config),
      softmaxRole("softmax", {.warps = kWarpgroupWarps,
                              .registers = config.registers.softmax}),
      mmaRole("mma", {.warps = 1,
                      .registers = config.registers.loneWarps,
                      .leader = config.isPair()}),
      queryLoader("load_q",
                  {.warps = 1, .registers = config.registers.loneWarps}),
      queries("q",
              inSlabsOf(config.kv.keyChunk().columns, config.rows,
                        config.keyDim, problem.operand),
              {.scope = config.scope()}),
      kv(problem, config.kv),
      scores(tmemTile("s", 2, config.rows, config.keys)),
      outputs(tmemTile("o", outputTiles(), config.rows, config.outputColumns)),
      scoreRing(
          "s_ring",
          {.stages = 2, .oneWay = !releasesScores, .scope = config.scope()}),
      weightRing("p_ring", {.scope = config.scope()}),
      outputReady("o_ready", {.oneWay = true, .scope = config.scope()}),
      releasesScores(releasesScores) {}

void SingleTileKernel::run(const WorkItem &work, const Output &output) const {
  const BlockSequence &blocks = work.blocks;
  on(queryLoader, [&] {
    blocks.ifAny([&] {
      queries.load(work.tile.box(problem.query, ctaRank() * config.rows,
                                 config.rows, 0, config.keyDim));
    });
  });
  kv.feed(work, [&](const KvSource::Feed &feed) {
    blocks.ifAny([&] { order(blocks, feed); });
  });
  on(mmaRole, [&] {
    blocks.ifAny([&] {
      multiply(blocks, queries.wait());
      outputReady.acquire().commit(Signaller::MMA);
    });
  });
  on(softmaxRole, [&] { weigh(work, output); });
  if (config.tmaOutput)
    on(storeRole, [&] { when(output.isFinal(), [&] { store(work.tile); }); });
}

void SingleTileKernel::lookAhead(const BlockSequence &blocks,
                                 BlockSequence::Visit onScores,
                                 Body afterScores,
                                 BlockSequence::Visit onOutput) {
  onScores(blocks[0]);
  blocks.forEachFrom(1, [&](const KeyBlock &block) {
    onScores(block);
    onOutput(blocks[block.step - 1]);
  });
  afterScores();
  onOutput(blocks.last());
}

void SingleTileKernel::forEachValueChunk(
    function_ref<void(int64_t, int64_t)> visit) const {
  for (int64_t row = 0; row < config.keys; row += config.kv.valueChunk().keys)
    for (int64_t tile = 0; tile < outputTiles(); ++tile)
      visit(row, tile);
}

void SingleTileKernel::orderKeys(const KeyBlock &block,
                                 const KvSource::Feed &feed) const {
  const Chunk &chunk = config.kv.keyChunk();
  for (int64_t number = 0; number < config.keyDim / chunk.columns; ++number)
    feed(Side::Key, {.block = block,
                     .row = ctaRank() * chunk.keys,
                     .column = number * chunk.columns,
                     .substage = number});
}

void SingleTileKernel::order(const BlockSequence &blocks,
                             const KvSource::Feed &feed) const {
  auto orderValues = [&](const KeyBlock &block) {
    forEachValueChunk([&](int64_t row, int64_t tile) {
      Expr column = tile * config.outputColumns;
      if (config.isPair())
        column = column + ctaRank() * config.kv.valueChunk().columns;
      feed(Side::Value, {.block = block, .row = row, .column = column});
    });
  };
  lookAhead(
      blocks, [&](const KeyBlock &block) { orderKeys(block, feed); }, [] {},
      orderValues);
}

Slot SingleTileKernel::startScores(
    const Slot &q, function_ref<void(const Slot &)> used) const {
  int64_t columns = config.kv.keyChunk().columns;
  Slot s = scoreRing.acquire();
  for (int64_t number = 0; number < config.keyDim / columns; ++number) {
    Slot k = kv.wait(Side::Key);
    mma(scores[s], queries[q].columns(number * columns, columns),
        kv.keysIn(k, number), number > 0);
    used(k);
  }
  s.commit(Signaller::MMA);
  return s;
}

void SingleTileKernel::startOutput(
    const KeyBlock &block,
    function_ref<Factor(int64_t, int64_t)> weights) const {
  Slot p = weightRing.wait();
  forEachValueChunk([&](int64_t row, int64_t tile) {
    Slot v = kv.wait(Side::Value);
    mma(outputs[tile], weights(row, config.kv.valueChunk().keys),
        kv.valuesIn(v), row > 0 ? true : block.step > 0);
    v.release(Signaller::MMA);
  });
  p.release(Signaller::MMA);
}

Tmem SingleTileKernel::unfolded(Tmem tile) const {
  return tile.view(tile.type().getColumns() / config.folds(),
                   builder().getF32Type());
}

void SingleTileKernel::weigh(const WorkItem &work, const Output &output) const {
  const BlockSequence &blocks = work.blocks;
  Expr lane =
      iota(tileType(Distribution::Rows, kLanes, 0, builder().getI32Type()), 0);
  Expr fold = config.folds() > 1 ? lane / config.rows : 0;
  Rows rows{work.tile, ctaRank() * config.rows + lane % config.rows};
  ScoreTransform transform(work.tile);
  OnlineSoftmax softmax(rows, transform, config.polynomial, getExchange());

  auto step = [&](const KeyBlock &block) {
    Slot s = scoreRing.wait();
    Expr own = unfolded(scores[s]).load();
    if (releasesScores)
      s.release();
    own = transform.apply(own, rows, block, fold * width(own));
    OnlineSoftmax::Correction correction =
        softmax.observe(block, own, fold * width(own));
    Expr weights = softmax.weigh(own);
    publish(weights, s, [&] {
      softmax.count(weights);
      when(correction.needed, [&] {
        for (int64_t tile = 0; tile < outputTiles(); ++tile)
          rescale(unfolded(outputs[tile]), correction.multiplier);
      });
    });
  };
  blocks.ifAny([&] {
    step(blocks[0]);
    blocks.splitRestByMask(transform.mayUnmask(), step);
    outputReady.wait();
  });

  Output::Ending ending = output.end(rows, softmax);
  // Each read of TMEM is for two writes, which then overlap its latency.
  auto drain = [&](int64_t columns,
                   function_ref<void(const Expr &, const Expr &)> write) {
    int64_t together = std::min(2 * columns, foldColumns());
    forEachRun(together, [&](Tmem run, const Expr &column) {
      Expr values = readOutput(blocks, run, ending.normaliser);
      for (int64_t first = 0; first < together; first += columns)
        write(slice(values, first, columns), column + first);
    });
  };
  when(
      config.tmaOutput ? output.isFinal() : false,
      [&] {
        drain(config.outgoingColumns, [&](const Expr &values, const Expr &) {
          Slot slot = outgoing.acquire();
          outgoing[slot].store(values);
          proxyFence();
          slot.commit();
        });
      },
      [&] {
        drain(kRun, [&](const Expr &values, const Expr &column) {
          output.write(rows, values, column + fold * foldColumns(),
                       ending.mergeMultipliers);
        });
      });
  output.writeLse(rows, ending, fold == 0);
}

/// `column` is where the run's first fold belongs. A second one is
/// `foldColumns` further on.
void SingleTileKernel::forEachRun(
    int64_t columns, function_ref<void(Tmem, const Expr &)> visit) const {
  for (int64_t tile = 0; tile < outputTiles(); ++tile)
    loop(0, foldColumns(), columns, [&](const Expr &first) {
      visit(unfolded(outputs[tile]).columns(first, columns),
            tile * config.outputColumns + first);
    });
}

SmemType SingleTileKernel::getOutgoingType() const {
  return swizzled(kLanes, config.outgoingColumns,
                  problem.output.type().getElementType());
}

void SingleTileKernel::store(const Tile &tile) const {
  forEachRun(config.outgoingColumns, [&](Tmem, const Expr &column) {
    Slot slot = outgoing.wait();
    for (int64_t fold = 0; fold < config.folds(); ++fold)
      tmaStore(tile.box(problem.output, ctaRank() * config.rows, config.rows,
                        column + fold * foldColumns(), config.outgoingColumns),
               outgoing[slot].rows(fold * config.rows, config.rows));
    tmaWait();
    slot.release();
  });
}

} // namespace mlir::attn::schedules
