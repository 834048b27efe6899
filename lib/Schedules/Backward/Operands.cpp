//===- Operands.cpp - The tiles that a backward kernel multiplies ---------===//

#include "Backward/Operands.h"

using namespace mlir;

namespace mlir::attn::schedules {

int64_t padHead(int64_t size) {
  return roundUp(size, size > 256 && size <= 512 ? 128 : 64);
}

OperandConfig::OperandConfig(const Problem &problem, const Task &task)
    : task(task), keyDim(padHead(problem.keyDim)),
      valueDim(padHead(problem.valueDim)) {
  // Listed keys meet only the heads of one token.
  if (problem.indices && task.ownsKeys)
    mostBlock = int64_t(llvm::PowerOf2Ceil(problem.group));
}

Columns OperandConfig::columns(Matrix matrix) const {
  if (matrix == Matrix::Score)
    return {0, keyDim};
  return task.score ? Columns{0, valueDim} : task.value;
}

bool OperandConfig::fits() const {
  // Barriers take the rest.
  constexpr int64_t kRoom = 226 * 1024;
  int64_t own = rows * (keyDim + (task.score ? valueDim : 0));
  int64_t streamed = block * (scoreStages * keyDim +
                              valueStages * columns(Matrix::Value).count);
  int64_t statistics = task.ownsKeys ? scoreStages * kStatistics * block : 0;
  return (ownStages * own + streamed) * 2 + statistics * 4 + otherBytes <=
         kRoom;
}

void OperandConfig::fit(ArrayRef<int64_t> blocks) {
  for (int64_t size : blocks) {
    block = size;
    if (size <= mostBlock && fits())
      break;
  }
  for (int64_t *stages : {&valueStages, &ownStages, &scoreStages, &valueStages,
                          &scoreStages, &valueStages}) {
    ++*stages;
    if (!fits())
      --*stages;
  }
}

Operands::Operands(const Problem &problem, const OperandConfig &config)
    : config(config), ownRing("own_ring", {.stages = config.ownStages}) {
  const Task &task = config.task;
  auto tile = [&](int64_t rows, Matrix matrix) {
    return swizzled(rows, config.columns(matrix).count, problem.operand);
  };
  ownScore = region(
      task.ownsKeys ? "k" : "q",
      inSlabsOf(config.ownSlab, config.rows, config.keyDim, problem.operand),
      config.ownStages);
  if (task.score)
    ownValue = region(task.ownsKeys ? "v" : "do",
                      tile(config.rows, Matrix::Value), config.ownStages);
  StringRef scoreName = task.ownsKeys ? "q" : "k";
  StringRef valueName = task.ownsKeys ? "do" : "v";
  auto ring = [&](StringRef name, Matrix matrix, int64_t stages) -> Ring {
    bool isShared = sharesLoad(config.cluster, config.columns(matrix));
    return {
        name,
        tile(config.block, matrix),
        {.stages = stages, .scope = isShared ? Scope::Cluster : Scope::CTA}};
  };
  score = ring(scoreName, Matrix::Score, config.scoreStages);
  value = ring(valueName, Matrix::Value, config.valueStages);
  if (task.ownsKeys)
    statistics =
        region("statistics",
               rowMajor(kStatistics, config.block, builder().getF32Type()),
               config.scoreStages);
  Role::Options loader{.warps = 1, .registers = config.loaderRegisters};
  ownLoader = {"load_own", loader};
  scoreLoader = {"load_" + scoreName, loader};
  if (!config.sharesLoader)
    valueLoader = {"load_" + valueName, loader};
}

void Operands::loadOwn(const Sweep &sweep) const {
  SmallVector<Matrix, 2> matrices{Matrix::Score};
  if (config.task.score)
    matrices.push_back(Matrix::Value);
  // A lone stage comes free only when the next tile could already start.
  constexpr int64_t kSlab = 64;
  if (config.ownStages == 1)
    for (Matrix matrix : matrices)
      for (int64_t first = 0; first < config.columns(matrix).count;
           first += kSlab)
        sweep.prefetchOwn(matrix, {first, kSlab});
  Slot slot = ownRing.acquire();
  for (Matrix matrix : matrices)
    sweep.loadOwn(matrix, config.columns(matrix), own(matrix, slot), slot);
  slot.commit();
}

void Operands::load(const Sweep &sweep) const {
  auto loadBlock = [&](Matrix matrix, const Step &step) {
    Slot slot = streamed(matrix).acquire();
    sweep.loadStreamed(matrix, step, config.columns(matrix),
                       streamed(matrix)[slot], slot);
    if (config.task.ownsKeys && matrix == Matrix::Score)
      sweep.loadStatistics(step, statistics[slot], slot);
    slot.commit();
  };
  auto stream = [&](Role loader, ArrayRef<Matrix> matrices) {
    on(loader, [&] {
      sweep.blocks.ifAny([&] {
        sweep.forEachStep([&](const Step &step) {
          for (Matrix matrix : matrices)
            loadBlock(matrix, step);
        });
      });
    });
  };
  on(ownLoader, [&] { sweep.blocks.ifAny([&] { loadOwn(sweep); }); });
  if (config.sharesLoader)
    return stream(scoreLoader, {Matrix::Score, Matrix::Value});
  stream(scoreLoader, Matrix::Score);
  stream(valueLoader, Matrix::Value);
}

Smem Operands::summed(Matrix matrix, const Slot &slot) const {
  Columns wanted = config.task.of(matrix);
  return streamed(matrix)[slot].columns(
      wanted.first - config.columns(matrix).first, wanted.count);
}

Expr Operands::statistic(Statistic which, const Slot &slot,
                         const Expr &products, const Expr &column) const {
  int64_t count = width(products), pieces = config.block / count;
  auto type = cast<RankedTensorType>(products.type());
  return statistics[slot]
      .view(rowMajor(kStatistics * pieces, count, type.getElementType()))
      .rows(int64_t(which) * pieces + column / count, 1)
      .load(type.clone({1, count}));
}

} // namespace mlir::attn::schedules
