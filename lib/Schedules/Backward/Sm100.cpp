//===- Sm100.cpp - The SM100 kernel of a sweep ----------------------------===//
//
// Two chains run side by side. The scores become P, which is summed into dV,
// and dP becomes dS, which is summed into dQ or dK. All of these lie in TMEM.
// While some warpgroups work on one chain, with some of a block's columns
// each, the tensor cores work on the other.
//
// If TMEM has room, P and dS have cells of their own, and a chain's next
// product starts once this one has been read. Otherwise they replace the last
// chain's product, and its next one must follow their sums.
//
//===----------------------------------------------------------------------===//

#include "Backward/Schedule.h"
#include "Backward/ScoreGradient.h"

#include <numeric>

namespace mlir::attn::schedules {

namespace {

constexpr int64_t kCells = 512;
constexpr int64_t kWidestMma = 256;

struct Config : OperandConfig {
  Config(const Problem &problem, const Task &task);

  /// The warpgroups that share a block, and the columns of each.
  int64_t workers, workerColumns;
  bool inPlace;
};

Config::Config(const Problem &problem, const Task &task)
    : OperandConfig(problem, task) {
  rows = isWide(problem) ? 64 : 128;
  loaderRegisters = 56;
  int64_t spare = kCells - task.score.count - task.value.count;
  int64_t products = task.score ? 2 : 1;
  // Code for each score needs registers, and a window is often short.
  int64_t most = hasScoreCode(problem) || problem.left.exists() ? 64 : 128;
  // One worker must see a whole row to balance it.
  if (task.balances)
    most = 32;
  SmallVector<int64_t> blocks;
  // The statistics are padded to a common multiple of the key sweeps' blocks,
  // which must fit in one box.
  bool isOneOfSeveral = task.ownsKeys && !(task.score && task.value);
  for (int64_t size : {128, 96, 64, 32, 16})
    if (size <= most && size * products <= spare &&
        (size != 96 || !isOneOfSeveral))
      blocks.push_back(size);
  fit(blocks);
  int64_t factors = bool(task.score) + bool(task.value);
  inPlace = block * products + block / 2 * factors > spare;
  // Unless they wait for the tensor cores, more workers hide more latency.
  bool takesFour = block == 128 && rows == 128 && !inPlace;
  workers =
      choose<int64_t>({{takesFour, 4}, {block > 16 && !task.balances, 2}}, 1);
  workerColumns = block / workers;
}

TmemType getTmemType(const Config &config, int64_t columns, Type element) {
  return TmemType::get(element.getContext(), /*stages=*/0, config.rows, columns,
                       element, /*folded=*/false);
}

/// A product, the factor that workers make of it, and the sums of that.
struct Chain {
  Chain(const Problem &problem, const Config &config, Matrix input,
        Matrix output, StringRef productName, StringRef factorName)
      : input(input), output(output), columns(config.task.of(output)),
        inPlace(config.inPlace &&
                (input == Matrix::Value || !config.task.score)) {
    Type f32 = builder().getF32Type();
    product = tmemTile(productName, getTmemType(config, config.block, f32));
    productRing = {productName + "_ring", {.oneWay = inPlace}};
    if (!columns)
      return;
    if (!config.inPlace)
      factor = tmemTile(factorName,
                        getTmemType(config, config.block, problem.operand));
    factorRing = {factorName + "_ring", {.oneWay = config.inPlace}};
    sums =
        tmemTile(factorName + "_sums", getTmemType(config, columns.count, f32));
  }

  /// The matrices of its product, and that of its sums.
  Matrix input, output;
  /// Empty if the task has no such sums.
  Columns columns;
  /// Whether factors replace its product.
  bool inPlace;
  Tmem product, factor, sums;
  Pipeline productRing, factorRing;
};

class Kernel {
public:
  Kernel(const Problem &problem, const Config &config)
      : problem(problem), config(config), task(config.task),
        worker("worker", {.warps = kWarpgroupWarps,
                          .instances = config.workers,
                          .registers = config.workers > 2 ? 104 : 224}),
        mmaRole("mma", {.warps = 1, .registers = config.loaderRegisters}),
        operands(problem, config), sumsReady("sums_ready", {.oneWay = true}) {
    chains.emplace_back(problem, config, Matrix::Score, Matrix::Value, "s",
                        "p");
    if (task.score)
      chains.emplace_back(problem, config, Matrix::Value, Matrix::Score, "dp",
                          "ds");
  }

  Role asker() const { return operands.streamLoader(); }

  void run(const Sweep &sweep) const {
    operands.load(sweep);
    on(mmaRole, [&] {
      sweep.blocks.ifAny([&] {
        Slot own = operands.waitOwn();
        sweep.forEachRound(
            [&](const Expr &round) { multiply(sweep.blocks, round, own); });
        sumsReady.acquire().commit(Signaller::MMA);
      });
    });
    on(worker, [&] { work(sweep); });
  }

private:
  Distribution layout() const {
    return config.rows == 64 ? Distribution::Fragment : Distribution::Rows;
  }

  /// In place, each worker writes only over the products that it has read.
  Tmem workerFactor(const Chain &chain, const Expr &number) const {
    if (!config.inPlace)
      return chain.factor.columns(number * config.workerColumns,
                                  config.workerColumns);
    return chains.back()
        .product.columns(number * config.workerColumns, config.workerColumns)
        .view(getTmemType(config, 2 * config.workerColumns, problem.operand))
        .columns(chain.inPlace ? 0 : config.workerColumns,
                 config.workerColumns);
  }

  /// Gives the slot of the streamed tile, which is released unless sums take it
  /// too.
  Slot startProduct(const Chain &chain, const Slot &own) const {
    const Ring &ring = operands.streamed(chain.input);
    Slot streamed = ring.wait(), result = chain.productRing.acquire();
    mma(chain.product, operands.own(chain.input, own),
        transposed(ring[streamed]), false);
    result.commit(Signaller::MMA);
    if (chain.input == Matrix::Value && !task.value)
      streamed.release(Signaller::MMA);
    return streamed;
  }

  void startSums(const Chain &chain, const Slot &streamed,
                 const Expr &accumulate) const {
    Slot factor = chain.factorRing.wait();
    Smem tile = operands.summed(chain.output, streamed);
    for (int64_t number = 0; number < config.workers; ++number)
      mma(chain.sums, workerFactor(chain, number),
          tile.rows(number * config.workerColumns, config.workerColumns),
          number > 0 ? true : accumulate);
    if (!config.inPlace)
      factor.release(Signaller::MMA);
    streamed.release(Signaller::MMA);
  }

  // MMAs run in order, so a product may overwrite the factor of the sums before
  // it. Workers read the last tile's sums before they make any factor.
  void multiply(const BlockSequence &blocks, const Expr &round,
                const Slot &own) const {
    // The streamed tiles whose sums come next.
    Var score = startProduct(chains.front(), own).value, value;
    if (task.score)
      value = startProduct(chains.back(), own).value;

    auto advance = [&](const Expr &step, bool isLast) {
      Slot scoreSlot{score}, valueSlot{value};
      auto startNext = [&](const Chain &chain) {
        if (!isLast)
          (chain.input == Matrix::Score ? score : value) =
              startProduct(chain, own).value;
      };
      auto sum = [&](const Chain &chain) {
        if (!task.score)
          valueSlot = operands.streamed(Matrix::Value).wait();
        if (chain.columns)
          startSums(chain,
                    chain.output == Matrix::Score ? scoreSlot : valueSlot,
                    (round > 0) | (step > 0));
        // Workers have read its statistics by now.
        if (!task.score)
          scoreSlot.release(Signaller::MMA);
      };
      if (!config.inPlace) {
        for (const Chain &chain : chains) {
          startNext(chain);
          sum(chain);
        }
        return;
      }
      if (task.score)
        startNext(chains.front());
      // The sums of dS go first, since the next scores but one need their slot.
      for (const Chain &chain : llvm::reverse(chains))
        sum(chain);
      startNext(chains.back());
    };
    blocks.forEachFrom(1, [&](const KeyBlock &block) {
      advance(block.step - 1, /*isLast=*/false);
    });
    // The next tile's rows are then loaded during the last sums.
    bool hasRounds = task.ownsKeys && !problem.indices;
    when(hasRounds ? round == problem.group - 1 : true,
         [&] { own.release(Signaller::MMA); });
    advance(blocks.count() - 1, /*isLast=*/true);
  }

  Expr receive(const Chain &chain) const {
    Slot slot = chain.productRing.wait();
    Expr own =
        chain.product
            .columns(instance() * config.workerColumns, config.workerColumns)
            .load(layout());
    if (!chain.inPlace)
      slot.release();
    return own;
  }

  void publish(const Chain &chain, const Expr &factor) const {
    Expr rounded = factor.cast(problem.operand);
    Slot slot = chain.factorRing.acquire();
    workerFactor(chain, instance()).store(rounded);
    tmemWait();
    slot.commit();
  }

  void work(const Sweep &sweep) const {
    Expr rows =
        iota(tileType(layout(), config.rows, 0, builder().getI32Type()), 0);
    sweep.blocks.ifAny([&] {
      ScoreGradient gradient(sweep, &operands, task, rows,
                             instance() * config.workerColumns);
      sweep.forEachStep([&](const Step &step) {
        Slot slot =
            task.ownsKeys ? operands.streamed(Matrix::Score).wait() : Slot();
        ScoreGradient::Weights weights =
            gradient.weigh(receive(chains.front()), step, slot);
        // In place, P needs the cells of dP.
        bool publishesLate = task.score && config.inPlace;
        if (task.value && !publishesLate)
          publish(chains.front(), weights.applied);
        if (task.score)
          publish(chains.back(), gradient.differentiate(
                                     weights, receive(chains.back()), slot));
        if (task.value && publishesLate)
          publish(chains.front(), weights.applied);
      });
      gradient.finish();
      sumsReady.wait();
    });
    for (const Chain &chain : chains)
      if (chain.columns)
        write(sweep, chain, rows);
  }

  /// A tile with no blocks has left nothing in TMEM, and gives zeros.
  void write(const Sweep &sweep, const Chain &chain, const Expr &rows) const {
    int64_t ownColumns = chain.columns.count / config.workers;
    int64_t run = std::gcd(ownColumns, 32);
    loop(0, ownColumns, run, [&](const Expr &offset) {
      Expr first = instance() * ownColumns + offset;
      Var sums = Expr(0.0).as(
          tileType(layout(), config.rows, run, builder().getF32Type()));
      sweep.blocks.ifAny(
          [&] { sums = chain.sums.columns(first, run).load(layout()); });
      sweep.write(chain.output, sums, rows, chain.columns.first + first);
    });
  }

  const Problem &problem;
  const Config &config;
  const Task &task;
  Role worker, mmaRole;
  Operands operands;
  SmallVector<Chain, 2> chains;
  Pipeline sumsReady;
};
} // namespace

int64_t getSm100TaskColumns(const Problem &problem) {
  return isWide(problem) ? kWidestMma : kWidestMma + 64;
}

SweepSchedule scheduleSm100Sweep(const Problem &problem, const Task &task,
                                 const Overrides &) {
  return SweepSchedule::of<Kernel>(problem, Config(problem, task));
}

} // namespace mlir::attn::schedules
