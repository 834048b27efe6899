//===- Sm90Chains.cpp - An SM90 key sweep with a warpgroup for each sum ---===//
//
// Where dK and dV do not both fit in one warpgroup's registers, two warpgroups
// own the same 64 keys. One goes from the scores to P and dV, and hands P to
// the other, which goes from dP to dS and dK.
//
// So few keys would need each block of queries faster than L2 can give it. Two
// CTAs therefore share their loads.
//
//===----------------------------------------------------------------------===//

#include "Backward/Schedule.h"
#include "Backward/ScoreGradient.h"
#include "Common/Fragment.h"

namespace mlir::attn::schedules {

namespace {

constexpr int64_t kRows = 64, kBlock = 64, kStages = 2;

struct Config : OperandConfig {
  Config(const Problem &problem, bool storesScores, const Overrides &overrides);

  bool storesScores;
  /// How many columns of K and of V stay in registers, which spares shared
  /// memory's bandwidth.
  int64_t heldKeys, heldValues;
};

Config::Config(const Problem &problem, bool storesScores,
               const Overrides &overrides)
    : OperandConfig(problem, {/*ownsKeys=*/true,
                              {0, padHead(problem.keyDim)},
                              {0, padHead(problem.valueDim)}}),
      storesScores(storesScores) {
  cluster = overrides.cluster.valueOr(2);
  rows = kRows;
  loaderRegisters = 40;
  constexpr int64_t kMostHeld = 128;
  heldKeys = hasScoreCode(problem) ? 0 : std::min(keyDim, kMostHeld);
  heldValues = std::min(valueDim, kMostHeld);
  otherBytes = (storesScores ? 2 : 1) * kStages *
               bytesOf(kRows * kBlock, problem.operand);
  fit({kBlock});
}

class Kernel {
public:
  Kernel(const Problem &problem, const Config &config)
      : problem(problem), config(config),
        weights("p", swizzled(kRows, kBlock, problem.operand),
                {.stages = kStages}),
        operands(problem, config) {
    if (config.storesScores) {
      gradScores = {
          "ds", swizzled(kBlock, kRows, problem.operand), {.stages = kStages}};
      storer = {"store_ds", {.warps = 1, .registers = config.loaderRegisters}};
    }
    Role::Options consumer{.warps = kWarpgroupWarps, .registers = 232};
    valueRole = {"sum_dv", consumer};
    keyRole = {"sum_dk", consumer};
  }

  Role asker() const { return operands.streamLoader(); }

  void run(const Sweep &sweep) const {
    operands.load(sweep);
    on(valueRole, [&] { consume(sweep, Matrix::Value, &Kernel::addValues); });
    on(keyRole, [&] { consume(sweep, Matrix::Score, &Kernel::addKeys); });
    if (config.storesScores)
      on(storer, [&] { sweep.blocks.ifAny([&] { storeScores(sweep); }); });
  }

private:
  /// What a warpgroup keeps during a tile. It starts from K or V, of which the
  /// first columns may be in registers.
  struct Held {
    ScoreGradient gradient;
    SmallVector<std::pair<Factor, Columns>, 2> own;
  };
  using Add = Expr (Kernel::*)(const Held &, const Step &, const Expr &) const;

  void consume(const Sweep &sweep, Matrix summed, Add add) const {
    Expr rows = (config.cluster > 1 ? ctaRank() * kRows : 0) +
                iota(fragment(0, builder().getI32Type()), 0);
    Var sums = Expr(0.0).as(
        fragment(config.task.of(summed).count, builder().getF32Type()));
    sweep.blocks.ifAny([&] {
      Held held{ScoreGradient(sweep, &operands, config.task, rows), {}};
      Slot slot = operands.waitOwn();
      bool hasKeys = summed == Matrix::Value;
      Smem own = operands.own(hasKeys ? Matrix::Score : Matrix::Value, slot);
      int64_t first = hasKeys ? config.heldKeys : config.heldValues;
      if (first > 0)
        held.own.push_back(
            {own.columns(0, first).load(fragment(first, problem.operand)),
             {0, first}});
      if (int64_t rest = own.type().getColumns() - first)
        held.own.push_back({own.columns(first, rest), {first, rest}});
      sweep.forEachStep(
          [&](const Step &step) { sums = (this->*add)(held, step, sums); });
      slot.release();
    });
    for (int64_t first = 0; first < width(sums); first += kBlock)
      sweep.write(summed, slice(sums, first, kBlock), rows, first);
  }

  static Expr startProduct(const Held &held, Smem streamed) {
    Expr products;
    for (const auto &[factor, columns] : held.own)
      products = wgmma(
          factor, transposed(streamed.columns(columns.first, columns.count)),
          products);
    return products;
  }

  Expr addValues(const Held &held, const Step &step, const Expr &sums) const {
    const Ring &queries = operands.streamed(Matrix::Score);
    const Ring &gradOutputs = operands.streamed(Matrix::Value);
    Slot q = queries.wait();
    ScoreGradient::Weights own =
        held.gradient.weigh(await(startProduct(held, queries[q])), step, q);
    Expr applied = own.applied.cast(problem.operand);
    Expr sloped =
        problem.softcap.exists() ? own.sloped.cast(problem.operand) : applied;
    Slot gradOutput = gradOutputs.wait();
    Expr next = wgmma(applied, gradOutputs[gradOutput], sums);
    Slot handed = weights.acquire();
    weights[handed].store(sloped);
    handed.commit();
    q.release();
    next = await(next);
    gradOutput.release();
    return next;
  }

  Expr addKeys(const Held &held, const Step &, const Expr &sums) const {
    const Ring &queries = operands.streamed(Matrix::Score);
    const Ring &gradOutputs = operands.streamed(Matrix::Value);
    Slot gradOutput = gradOutputs.wait();
    Expr gradWeights = startProduct(held, gradOutputs[gradOutput]);
    Slot q = queries.wait(), handed = weights.wait();
    Expr sloped = weights[handed].load(fragment(kBlock, problem.operand));
    gradWeights = await(gradWeights);
    Expr factor =
        held.gradient.differentiate({.sloped = sloped}, gradWeights, q)
            .cast(problem.operand);
    Expr next = wgmma(factor, queries[q], sums);
    gradOutput.release();
    handed.release();
    if (config.storesScores) {
      Slot outgoing = gradScores.acquire();
      gradScores[outgoing].storeTransposed(factor);
      proxyFence();
      outgoing.commit();
    }
    next = await(next);
    q.release();
    return next;
  }

  void storeScores(const Sweep &sweep) const {
    sweep.forEachStep([&](const Step &step) {
      Slot slot = gradScores.wait();
      tmaStore(sweep.gradScoresBox(step), gradScores[slot]);
      tmaWait();
      slot.release();
    });
  }

  const Problem &problem;
  const Config &config;
  Ring weights, gradScores;
  Operands operands;
  Role storer, valueRole, keyRole;
};
} // namespace

// One rounded weight for each score goes from one warpgroup to the other. A
// score region and dropout need more.
bool suitsChains(const Problem &problem) {
  return problem.target == Target::SM90 && !isWide(problem) &&
         std::max(problem.keyDim, problem.valueDim) > 128 && !problem.score &&
         !problem.dropout.exists() && !problem.indices;
}

SweepSchedule scheduleSm90Chains(const Problem &problem, bool storesScores,
                                 const Overrides &overrides) {
  return SweepSchedule::of<Kernel>(problem,
                                   Config(problem, storesScores, overrides));
}

} // namespace mlir::attn::schedules
