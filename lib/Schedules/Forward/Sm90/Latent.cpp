//===- Latent.cpp - SM90 attention over gathered rows that hold K and V ---===//
//
// As in Wide.cpp, one warpgroup computes the scores and two hold half of the
// output each. A fourth gathers K; see LatentLoader.cpp.
//
// An f32 scale would round the 16-bit values, and scores magnify that. So the
// loader applies only a scale's leading bits, which is exact. What they fall
// short by multiplies the sums of Q K^T between one run of columns and the
// next, as in Horner's rule, and the weights before they meet that run of V.
//
//===----------------------------------------------------------------------===//

#include "Forward/Sm90/Latent.h"
#include "Common/Fragment.h"
#include "Common/GatheredRow.h"
#include "Common/KeyNotes.h"
#include "Forward/Sm90/WeightHandoff.h"

#include <numeric>

namespace mlir::attn::schedules {

namespace latent {

static int64_t getHalfDim(const Problem &problem) {
  return roundUp(problem.valueDim, kHalves * kSlab) / kHalves;
}

Config::Config(const Problem &problem, const Overrides &overrides)
    : keyDim(roundUp(problem.keyDim, kSlab)), halfDim(getHalfDim(problem)),
      converts(problem.key.type().getElementType() != problem.operand),
      hasShortfalls(hasRoundingScales(problem.keyParts)),
      // Beside the output, registers hold the weights of only half a block.
      valueKeys(hasShortfalls ? kKeys / 2 : kKeys) {
  choosePieces(problem);
  // Two stages are too few to hide HBM's latency, unless raw bytes add a third.
  prefetch = overrides.prefetch.valueOr(!rawPieces &&
                                        (converts || overrides.decodes()));
  bool userCode = problem.score || problem.mask;
  // Queries in registers spare shared memory's bandwidth, but leave the roles
  // no registers for anything out of the ordinary.
  bool plain = !overrides.decodes() && !userCode && !problem.batchInvariant &&
               !problem.isUnaligned;
  firstHalfInRegisters = !converts && overrides.queryRegisters.valueOr(
                                          plain ? halfDim : 0) >= halfDim;
  // V's pieces come free last, and so have the least time to be loaded.
  piecesBeforeRest = choose<int64_t>(
      {
          // The order of Wide.cpp's products.
          {problem.batchInvariant, pieces()},
          // The rest then has only one stage, and needs time too.
          {converts, pieces() / 2},
      },
      0);
  cutStretches(problem);
  chooseStages(problem, overrides);
  // A late product also delays the next load, which could never begin if the
  // rings held less than two blocks.
  isLate = stages * kHalves >= 2 * pieces() &&
           overrides.lateCommit.valueOr(!converts && !overrides.decodes()) > 0;
  registers = choose<Registers>(
      {
          {firstHalfInRegisters, {.loader = 40, .scores = 152, .output = 160}},
          {rawPieces && !userCode,
           {.loader = 72, .scores = 104, .output = 168}},
          // Converting takes registers, unless a user's code needs them.
          {converts && !userCode, {.loader = 80, .scores = 96, .output = 168}},
          {converts, {.loader = 56, .scores = 120, .output = 168}},
      },
      {.loader = 48, .scores = 128, .output = 168});
}

int64_t Config::runAt(const Problem &problem, int64_t column) const {
  const Parts &parts = problem.keyParts;
  if (!hasShortfalls || column >= parts.firstColumns)
    return kNoRun;
  return column / (parts.firstColumns / countRuns(parts));
}

void Config::choosePieces(const Problem &problem) {
  const Parts &parts = problem.keyParts;
  int64_t runs = countRuns(parts);
  bool slabsHaveOneScale =
      runs <= 1 ||
      (readsScalesAhead(parts) && parts.firstColumns / runs % kSlab == 0);
  pieceColumns = halfDim;
  if (!converts || !slabsHaveOneScale || halfDim % (2 * kSlab))
    return;
  pieceColumns = 2 * kSlab;
  rawPieces =
      std::min(problem.key.type().getShape().back() / pieceColumns, pieces());
}

void Config::cutStretches(const Problem &problem) {
  valueColumns = pieceColumns;
  for (int64_t column = 0; column < keyDim; column += kSlab) {
    int64_t piece = std::min(column / pieceColumns, pieces());
    int64_t run = runAt(problem, column);
    if (column && stretches.back().piece == piece &&
        stretches.back().run == run) {
      stretches.back().columns += kSlab;
      continue;
    }
    stretches.push_back({piece, column, kSlab, run});
    if (piece < pieces())
      valueColumns = std::gcd(valueColumns, column);
  }
  auto find = [&](int64_t piece) {
    return std::ranges::find(stretches, piece, &Stretch::piece);
  };
  std::rotate(find(piecesBeforeRest), find(pieces()), stretches.end());
}

void Config::chooseStages(const Problem &problem, const Overrides &overrides) {
  auto bytes = [&](int64_t rows, int64_t columns) {
    return bytesOf(rows * columns, problem.operand);
  };
  // The other notes fit in what `kTileBytes` leaves.
  constexpr int64_t kShortfallBytes = 4096;
  int64_t room = kTileBytes - bytes(kRows, keyDim + kKeys) -
                 kKeys * pieceColumns * kPiecesPerRawSlot * rawSlots();
  int64_t piecesPerHalf = pieces() / kHalves;
  int64_t stage = bytes(kKeys, kHalves * pieceColumns) +
                  (hasShortfalls ? kShortfallBytes / piecesPerHalf : 0);
  int64_t rest = bytes(kKeys, restDim());
  // Only Q K^T reads the rest, so it is free again sooner.
  restStages = (piecesPerHalf + 1) * stage + 2 * rest <= room ? 2 : 1;
  stages = std::max(overrides.keyStages.valueOr(std::min<int64_t>(
                        (room - restStages * rest) / stage, 4)),
                    piecesPerHalf);
  noteStages = int64_t(llvm::divideCeil(stages, piecesPerHalf));
}

namespace {
using Oddity = Loader::Oddity;

class Kernel {
public:
  Kernel(const Problem &problem, const Config &config)
      : problem(problem), config(config), loader(problem, config),
        weights(inSlabsOf(config.valueKeys, kRows, kKeys, problem.weight),
                /*stages=*/1, /*lateHalves=*/config.isLate),
        scoreRole("scores", {.warps = kWarpgroupWarps,
                             .registers = config.registers.scores}),
        outputRole("output", {.warps = kWarpgroupWarps,
                              .instances = kHalves,
                              .registers = config.registers.output}) {}

  void run(const WorkItem &work, const Output &output) const {
    loader.run(work);
    on(scoreRole, [&] { score(work, output); });
    on(outputRole, [&] { accumulate(work, output); });
  }

private:
  static Rows rowsOf(const Tile &tile) {
    return {tile, iota(fragment(0, builder().getI32Type()), 0)};
  }

  /// Runs the form of `body` that suits a block. DeepSeek's scales are powers
  /// of two, which never fall short.
  void byShortfalls(const Slot &note, function_ref<void(bool)> body) const {
    // With more blocks in flight, the checker cannot follow the branches.
    bool branches = config.hasShortfalls && config.noteStages <= 2;
    when(
        branches ? loader.has(note, Oddity::Shortfall) : config.hasShortfalls,
        [&] { body(true); }, [&] { body(false); });
  }

  Expr multiplyKeys(ArrayRef<Factor> query, const Slot &note, bool fallsShort,
                    Body onceStarted) const {
    Expr sums;
    Slot slot, rest;
    for (auto [number, stretch] : llvm::enumerate(config.stretches)) {
      bool isRest = stretch.piece == config.pieces();
      int64_t column = stretch.first - stretch.piece * config.pieceColumns;
      if (column == 0 && isRest)
        slot = rest = loader.rest.wait();
      else if (column == 0)
        slot = loader.pieces.wait(stretch.piece % kHalves);
      // In the loader, this fence would also wait for the next block's copies.
      if (column == 0 && stretch.piece < config.rawPieces)
        proxyFence();
      Smem keys = (isRest ? loader.rest : loader.pieces)[slot];
      sums = wgmma(query[number],
                   transposed(keys.columns(column, stretch.columns)), sums);
      if (number + 1 == config.stretches.size())
        onceStarted();
      if (fallsShort && config.runAfter(number) != stretch.run) {
        Expr ratio = readNote(loader.ratios[note], number);
        sums = await(sums) * ratio;
      }
    }
    if (!isTile(sums.type()))
      sums = await(sums);
    if (config.restDim())
      rest.release();
    return sums;
  }

  void score(const WorkItem &work, const Output &output) const {
    Rows rows = rowsOf(work.tile);
    ScoreTransform transform(work.tile);
    OnlineSoftmax softmax(rows, transform, /*polynomial=*/0);
    work.blocks.ifAny([&] {
      Slot q = loader.queries.wait();
      auto query = llvm::map_to_vector(
          config.stretches, [&](const Stretch &stretch) -> Factor {
            Smem columns =
                loader.queries[q].columns(stretch.first, stretch.columns);
            if (config.firstHalfInRegisters && stretch.piece == 0)
              return columns.load(fragment(stretch.columns, problem.operand));
            return columns;
          });
      Var held;
      auto sendHeld = [&] { WeightHandoff::sendHeld(held); };
      auto step = [&](const KeyBlock &block) {
        Slot note = loader.hasNotes() ? loader.notes.wait() : Slot();
        Expr hasGaps = problem.indices ? loader.has(note, Oddity::Gap) : false;
        Var products = Expr(0.0).as(fragment(kKeys, builder().getF32Type()));
        byShortfalls(note, [&](bool fallsShort) {
          products = multiplyKeys(query, note, fallsShort, sendHeld);
        });
        Expr scores = problem.indices
                          ? transform.applyToListed(
                                products, rows,
                                readNote(loader.listedKeys[note], 0), hasGaps)
                          : transform.apply(products, rows, block);
        if (loader.hasNotes())
          note.release();
        Expr correction = softmax.observe(block, scores).multiplier;
        scores = softmax.weigh(scores);
        weights.send(scores, correction, held,
                     /*fenced=*/!config.hasShortfalls);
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

  /// The weights from key `first` on, for the `number`th tile of this half of
  /// the output.
  Factor readWeights(Smem tile, const Slot &note, int64_t number,
                     int64_t first) const {
    // The shortfall itself would be rounded by much more than its excess is.
    Expr row = config.valueColumn(instance(), number) / config.valueColumns;
    int64_t keys = config.valueKeys;
    Expr excess = slice(readNote(loader.excesses[note], row), first, keys);
    Expr own = tile.columns(first, keys).load(fragment(keys, problem.weight));
    // Kernels have no quick arithmetic in f16.
    if (problem.weight.isF16())
      own = own.cast(builder().getF32Type());
    return fma(own, excess, own).cast(problem.weight);
  }

  /// Releases the pieces of V, of which `v` is the first.
  void multiplyValues(std::deque<Var> &sums, Smem tile, Slot v,
                      const Slot &note, bool fallsShort) const {
    // The sender leaves this out, as threads may be the only readers.
    if (config.hasShortfalls && !fallsShort)
      proxyFence();
    for (auto [number, sum] : llvm::enumerate(sums)) {
      int64_t column =
          int64_t(number) * config.valueColumns % config.pieceColumns;
      if (number && column == 0) {
        v.release();
        v = loader.pieces.wait(instance());
      }
      Smem values = loader.pieces[v].columns(column, config.valueColumns);
      if (!fallsShort) {
        sum = await(wgmma(tile, values, sum));
        continue;
      }
      for (int64_t first = 0; first < kKeys; first += config.valueKeys)
        sum = await(wgmma(readWeights(tile, note, int64_t(number), first),
                          values.rows(first, config.valueKeys), sum));
    }
    v.release();
  }

  void accumulate(const WorkItem &work, const Output &output) const {
    std::deque<Var> sums(
        config.halfDim / config.valueColumns,
        Expr(0.0).as(fragment(config.valueColumns, builder().getF32Type())));
    work.blocks.forEach([&](const KeyBlock &) {
      Slot note = config.hasShortfalls ? loader.notes.wait() : Slot();
      Slot v = loader.pieces.wait(instance());
      Slot p = weights.wait();
      Expr correction = weights.multiplierIn(p);
      when(any(correction != 1.0), [&] {
        for (Var &sum : sums)
          sum = sum * correction;
      });
      byShortfalls(note, [&](bool fallsShort) {
        multiplyValues(sums, weights.weightsIn(p), v, note, fallsShort);
      });
      p.release();
      if (config.hasShortfalls)
        note.release();
    });
    Output::Ending ending = weights.receiveEnding(output);
    for (auto [number, sum] : llvm::enumerate(sums))
      output.write(rowsOf(work.tile), sum * ending.normaliser,
                   config.valueColumn(instance(), int64_t(number)),
                   ending.mergeMultipliers);
  }

  const Problem &problem;
  const Config &config;
  Loader loader;
  WeightHandoff weights;
  Role scoreRole, outputRole;
};
} // namespace
} // namespace latent

using namespace latent;

bool suitsLatent(const Problem &problem) {
  const Parts &parts = problem.keyParts;
  int64_t runs = countRuns(parts);
  // With longer pages, these keys would come in shorter blocks.
  if (problem.batchInvariant && problem.widensKeys())
    return false;
  return problem.target == Target::SM90 && problem.valueInKey &&
         problem.gathers() && problem.keyDim > 256 &&
         problem.operand == problem.weight &&
         kHalves * getHalfDim(problem) <= roundUp(problem.keyDim, kSlab) &&
         (!hasRoundingScales(parts) || runs == 1 ||
          parts.firstColumns / runs % kSlab == 0);
}

Schedule scheduleLatent(const Problem &problem, const Overrides &overrides) {
  Config config(problem, overrides);
  return Schedule::of<Kernel>(
      problem, config,
      chooseTiling(problem, overrides, /*cluster=*/1, kRows, kKeys));
}

} // namespace mlir::attn::schedules
