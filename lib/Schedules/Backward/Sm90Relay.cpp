//===- Sm90Relay.cpp - The SM90 kernel for all three gradients ------------===//
//
// Two consumer warpgroups own 64 keys each, and sum dK and dV with P and dS in
// registers. They also put dS together in shared memory. Each then multiplies
// it by all of the keys for half of the block's dQ, which it hands to the
// relay. That comes a step late, so that neither waits for the other's dS.
//
//===----------------------------------------------------------------------===//

#include "Backward/Relay.h"
#include "Backward/Schedule.h"
#include "Backward/ScoreGradient.h"
#include "Common/PingPong.h"

#include <numeric>

namespace mlir::attn::schedules {

namespace {

constexpr int64_t kRows = 64, kConsumers = 2;

struct Config : OperandConfig {
  Config(const Problem &problem, const Overrides &overrides);

  /// How many queries of a block go from scores to dS together.
  int64_t run;
  int64_t relayStages, consumerRegisters;
  bool ownInRegisters, pingPong;
  /// Whether dP starts only once P is rounded, for want of registers.
  bool isSerial;
  /// Whether a consumer hands over dQ while its own dK runs.
  bool overlaps;
};

Config::Config(const Problem &problem, const Overrides &overrides)
    : OperandConfig(problem, {/*ownsKeys=*/true,
                              {0, padHead(problem.keyDim)},
                              {0, padHead(problem.valueDim)}}) {
  rows = kConsumers * kRows;
  sharesLoader = true;
  bool isSmall = keyDim + valueDim == 128;
  // A mask needs few registers, and only until the weights are made.
  bool hasCode =
      problem.score || problem.softcap.exists() || problem.dropout.exists();
  run = problem.score || (hasCode && !isSmall) ? 32 : 64;
  isSerial = keyDim > 128;
  ownInRegisters = isSmall && !hasScoreCode(problem);
  overlaps = keyDim == 128 && !hasCode;
  pingPong = overrides.pingPong.valueOr(!overlaps);
  loaderRegisters = isSmall ? 40 : 24;
  consumerRegisters = isSmall ? 232 : 240;

  // A consumer's half of dQ has 64 rows, and at least 64 columns.
  block = keyDim == kRows ? 2 * kRows : kRows;
  ownSlab = std::gcd(std::max(kRows, keyDim / 2), kRows);
  valueStages = 2;
  for (int64_t stages : {2, 1}) {
    relayStages = stages;
    otherBytes = block * (2 * rows * 2 + stages * keyDim * 4);
    if (fits())
      break;
  }
  valueStages = 1;
  fit({block});
}

class Kernel {
public:
  Kernel(const Problem &problem, const Config &config)
      : problem(problem), config(config),
        gradScores(
            "ds",
            inSlabsOf(config.run, config.rows, config.block, problem.operand),
            {.stages = 2}),
        relay(config.block, config.keyDim, config.relayStages,
              config.loaderRegisters),
        operands(problem, config),
        consumer("consumer", {.warps = kWarpgroupWarps,
                              .instances = kConsumers,
                              .registers = config.consumerRegisters}) {
    if (config.pingPong)
      pingPong = {consumer, kConsumers};
  }

  Role asker() const { return operands.streamLoader(); }

  void run(const RelaySweep &sweep) const {
    operands.load(sweep);
    relay.run(sweep);
    on(consumer, [&] { consume(sweep); });
  }

private:
  /// What a consumer keeps during a tile.
  struct Held {
    const RelaySweep &sweep;
    ScoreGradient gradient;
    Slot slot;
    Factor keys, values;
    Var &keySums, &valueSums;
  };

  static Expr zeros(int64_t columns) {
    return Expr(0.0).as(tileType(Distribution::Fragment, kRows, columns,
                                 builder().getF32Type()));
  }

  Factor ownRows(Matrix matrix, const Slot &slot) const {
    Smem tile = operands.own(matrix, slot).rows(instance() * kRows, kRows);
    if (!config.ownInRegisters)
      return tile;
    return tile.load(tileType(Distribution::Fragment, kRows,
                              tile.type().getColumns(), problem.operand));
  }

  void consume(const RelaySweep &sweep) const {
    Expr rows =
        instance() * kRows +
        iota(tileType(Distribution::Fragment, kRows, 0, builder().getI32Type()),
             0);
    Var keySums = zeros(config.keyDim), valueSums = zeros(config.valueDim);
    sweep.blocks.ifAny([&] {
      ScoreGradient gradient(sweep, &operands, config.task, rows);
      Slot slot = operands.waitOwn();
      Held held{sweep,
                gradient,
                slot,
                ownRows(Matrix::Score, slot),
                ownRows(Matrix::Value, slot),
                keySums,
                valueSums};
      Var query = 0, round = 0, entry = problem.mask ? 0 : Expr();
      auto previous = [&]() -> Step { return {{0, query}, round, {}, entry}; };
      sweep.forEachStep([&](const Step &step) {
        add(held, step, previous());
        query = step.block.firstKey;
        round = step.round;
        entry = step.entry;
      });
      // There are steps, but the checker cannot see that of a product.
      when(sweep.countSteps() > 0,
           [&] { contribute(held, previous(), [] {}); });
      slot.release();
    });
    sweep.write(Matrix::Value, valueSums, rows, 0);
    sweep.write(Matrix::Score, keySums, rows, 0);
  }

  /// Computes this consumer's half of a step's dQ, and hands it to the relay.
  void contribute(const Held &held, const Step &step, Body meanwhile) const {
    bool byRows = config.block > kRows;
    int64_t columns = byRows ? config.keyDim : config.keyDim / kConsumers;
    Expr row = byRows ? instance() * kRows : 0;
    Expr column = byRows ? 0 : instance() * columns;
    Slot both = gradScores.wait();
    Expr terms =
        wgmma(transposed(gradScores[both].columns(row, kRows)),
              operands.own(Matrix::Score, held.slot).columns(column, columns));
    meanwhile();
    terms = await(terms);
    both.release();
    relay.hand(held.sweep, step, terms, row, column);
  }

  void add(const Held &held, const Step &step, const Step &previous) const {
    const Ring &queries = operands.streamed(Matrix::Score);
    const Ring &gradOutputs = operands.streamed(Matrix::Value);
    Slot q = queries.wait(), gradOutput, mine;
    Expr nextKeys = held.keySums, nextValues = held.valueSums, factor;
    Smem queryRun;
    for (int64_t first = 0; first < config.block; first += config.run) {
      if (first > 0)
        nextKeys = wgmma(factor, queryRun, nextKeys);
      queryRun = queries[q].rows(first, config.run);
      pingPong.beginTurn();
      Expr products = wgmma(held.keys, transposed(queryRun));
      if (first == 0)
        gradOutput = gradOutputs.wait();
      Smem outputRun = gradOutputs[gradOutput].rows(first, config.run);
      Expr gradWeights;
      if (!config.isSerial)
        gradWeights = wgmma(held.values, transposed(outputRun));
      pingPong.endTurn();

      ScoreGradient gradient = held.gradient.from(first);
      ScoreGradient::Weights weights = gradient.weigh(await(products), step, q);
      Expr applied = weights.applied.cast(problem.operand);
      if (config.isSerial) {
        gradWeights = wgmma(held.values, transposed(outputRun));
        weights.sloped = applied;
      }
      nextValues = wgmma(applied, outputRun, nextValues);
      factor = gradient.differentiate(weights, await(gradWeights), q)
                   .cast(problem.operand);
      if (first == 0)
        mine = gradScores.acquire();
      gradScores[mine]
          .rows(instance() * kRows, kRows)
          .columns(first, config.run)
          .store(factor);
    }
    auto startKeys = [&] {
      Expr next = wgmma(factor, queryRun, nextKeys);
      proxyFence();
      mine.commit();
      held.valueSums = await(nextValues);
      gradOutput.release();
      return next;
    };
    auto endKeys = [&](const Expr &next) {
      held.keySums = await(next);
      q.release();
    };
    if (!config.overlaps) {
      endKeys(startKeys());
      return when(step.number > 0, [&] { contribute(held, previous, [] {}); });
    }
    when(
        step.number > 0,
        [&] {
          Expr next;
          contribute(held, previous, [&] { next = startKeys(); });
          endKeys(next);
        },
        [&] { endKeys(startKeys()); });
  }

  const Problem &problem;
  const Config &config;
  Ring gradScores;
  Relay relay;
  Operands operands;
  Role consumer;
  PingPong pingPong;
};
} // namespace

// Serial steps keep only the rounded P, which is too little for the slope of a
// score or dropout.
bool suitsRelay(const Problem &problem) {
  return problem.target == Target::SM90 &&
         problem.keyDim <= (hasScoreCode(problem) ? 128 : 192) &&
         problem.valueDim <= 128 && !problem.indices;
}

RelaySchedule scheduleSm90Relay(const Problem &problem,
                                const Overrides &overrides) {
  Config config(problem, overrides);
  return {config.rows, config.block, config.keyDim,
          [&problem, config](RelaySchedule::TileLoop forEachSweep) {
            Kernel kernel(problem, config);
            forEachSweep(kernel.asker(),
                         [&](const RelaySweep &sweep) { kernel.run(sweep); });
          }};
}

} // namespace mlir::attn::schedules
