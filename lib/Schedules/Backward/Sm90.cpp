//===- Sm90.cpp - The SM90 kernel of a sweep ------------------------------===//
//
// Each consumer warpgroup owns 64 rows. In a step it starts the scores and dP,
// takes its exponentials while the second of those runs, and then adds to its
// sums with P and dS in registers. Consumers take turns to start their steps,
// so that the tensor cores work for one while another computes dS.
//
// For a wide head, two consumers own the same rows and half the columns each.
//
//===----------------------------------------------------------------------===//

#include "Backward/Schedule.h"
#include "Backward/ScoreGradient.h"
#include "Common/PingPong.h"

namespace mlir::attn::schedules {

namespace {

constexpr int64_t kRows = 64;
/// Of the sums of one consumer.
constexpr int64_t kMostColumns = 256;

struct Config : OperandConfig {
  Config(const Problem &problem, const Task &task, const Overrides &overrides);

  int64_t consumers, consumerRegisters;
  /// How many consumers own each row.
  int64_t sharers;
  bool pingPong;
};

Config::Config(const Problem &problem, const Task &task,
               const Overrides &overrides)
    : OperandConfig(problem, task) {
  int64_t summed = task.score.count + task.value.count;
  bool wide = isWide(problem);
  sharers = wide && summed > kMostColumns ? 2 : 1;
  consumers = wide ? sharers : 2;
  rows = consumers / sharers * kRows;
  pingPong = consumers > 1 && overrides.pingPong.valueOr(true);
  // Loaders evaluate a mask to find their blocks, or gather listed keys.
  bool loadersWork = problem.mask || problem.indices;
  loaderRegisters = consumers == 1 ? 0 : loadersWork ? 40 : 24;
  consumerRegisters = consumers == 1 ? 0 : loadersWork ? 232 : 240;

  int64_t tileRegisters = choose<int64_t>(
      {
          {problem.score != nullptr, 160},
          {hasScoreCode(problem), 176},
      },
      208);
  int64_t spare = tileRegisters - summed / sharers / 2;
  int64_t most = choose<int64_t>(
      {
          // What a score region loads takes registers for each score.
          {problem.score != nullptr, 64},
          // Windows are often short, and then little of a large block is
          // visible.
          {problem.left.exists(), task.ownsKeys ? 64 : 80},
      },
      128);
  SmallVector<int64_t> blocks;
  for (int64_t size : {128, 80, 64, 48, 32})
    if (size <= std::clamp<int64_t>(spare, 32, most) &&
        (size != 80 || size == most))
      blocks.push_back(size);
  blocks.push_back(16);
  fit(blocks);
}

class Kernel {
public:
  Kernel(const Problem &problem, const Config &config)
      : problem(problem), config(config), task(config.task),
        operands(problem, config),
        consumer("consumer", {.warps = kWarpgroupWarps,
                              .instances = config.consumers,
                              .registers = config.consumerRegisters}) {
    if (config.pingPong)
      pingPong = {consumer, config.consumers};
  }

  Role asker() const { return operands.streamLoader(); }

  void run(const Sweep &sweep) const {
    operands.load(sweep);
    on(consumer, [&] { consume(sweep); });
  }

private:
  Expr firstRow() const { return config.rows > kRows ? instance() * kRows : 0; }

  /// How many of the task's columns a consumer sums, and the first of them.
  int64_t ownColumns(Matrix matrix) const {
    return task.of(matrix).count / config.sharers;
  }
  Expr firstColumn(Matrix matrix) const {
    return config.sharers > 1 ? instance() * ownColumns(matrix) : 0;
  }

  /// Empty for a gradient that the task leaves out.
  Expr zeros(Matrix matrix) const {
    if (!task.of(matrix))
      return {};
    return Expr(0.0).as(tileType(Distribution::Fragment, kRows,
                                 ownColumns(matrix), builder().getF32Type()));
  }

  void consume(const Sweep &sweep) const {
    Expr rows = firstRow() + iota(tileType(Distribution::Fragment, kRows, 0,
                                           builder().getI32Type()),
                                  0);
    Var scoreSums = zeros(Matrix::Score), valueSums = zeros(Matrix::Value);
    sweep.blocks.ifAny([&] {
      ScoreGradient gradient(sweep, &operands, task, rows);
      if (config.sharers > 1)
        gradient.isRepeated = instance() > 0;
      Slot own = operands.waitOwn();
      sweep.forEachStep([&](const Step &step) {
        add(gradient, step, own, scoreSums, valueSums);
      });
      own.release();
      gradient.finish();
    });
    auto write = [&](Matrix matrix, const Expr &sums) {
      if (Columns columns = task.of(matrix))
        sweep.write(matrix, sums, rows, columns.first + firstColumn(matrix));
    };
    write(Matrix::Value, valueSums);
    write(Matrix::Score, scoreSums);
  }

  void add(const ScoreGradient &gradient, const Step &step, const Slot &own,
           Var &scoreSums, Var &valueSums) const {
    auto startProduct = [&](Matrix matrix, const Slot &slot) {
      return wgmma(operands.own(matrix, own).rows(firstRow(), kRows),
                   transposed(operands.streamed(matrix)[slot]));
    };
    auto startSum = [&](Matrix matrix, const Expr &factor, const Slot &slot,
                        const Expr &sums) {
      Smem tile = operands.summed(matrix, slot);
      return wgmma(factor.cast(problem.operand),
                   tile.columns(firstColumn(matrix), ownColumns(matrix)), sums);
    };

    Slot score = operands.streamed(Matrix::Score).wait(), value;
    pingPong.beginTurn();
    Expr products = startProduct(Matrix::Score, score), gradWeights;
    if (task.score) {
      value = operands.streamed(Matrix::Value).wait();
      gradWeights = startProduct(Matrix::Value, value);
    }
    pingPong.endTurn();

    ScoreGradient::Weights weights =
        gradient.weigh(await(products), step, score);
    if (!task.score) {
      score.release();
      value = operands.streamed(Matrix::Value).wait();
    }
    Expr nextValue, nextScore;
    if (task.value)
      nextValue = startSum(Matrix::Value, weights.applied, value, valueSums);
    if (task.score) {
      gradWeights = await(gradWeights);
      if (!task.value)
        value.release();
      nextScore = startSum(Matrix::Score,
                           gradient.differentiate(weights, gradWeights, score),
                           score, scoreSums);
    }
    if (task.value) {
      valueSums = await(nextValue);
      value.release();
    }
    if (task.score) {
      scoreSums = await(nextScore);
      score.release();
    }
  }

  const Problem &problem;
  const Config &config;
  const Task &task;
  Operands operands;
  Role consumer;
  PingPong pingPong;
};
} // namespace

int64_t getSm90TaskColumns(const Problem &problem) {
  if (isWide(problem))
    return 2 * kMostColumns;
  // Heads of 192 and 128 fit together, with small blocks.
  return hasScoreCode(problem) ? kMostColumns : kMostColumns + 64;
}

SweepSchedule scheduleSm90Sweep(const Problem &problem, const Task &task,
                                const Overrides &overrides) {
  return SweepSchedule::of<Kernel>(problem, Config(problem, task, overrides));
}

} // namespace mlir::attn::schedules
