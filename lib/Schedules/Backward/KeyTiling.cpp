//===- KeyTiling.cpp - Tiling the keys as if they were queries ------------===//

#include "Backward/KeyTiling.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace mlir::attn::schedules {

/// `mask` receives the new mask.
static Problem transpose(Problem problem, Region &mask) {
  problem.isTransposed = true;
  std::swap(problem.query, problem.key);
  std::swap(problem.queryOffsets, problem.keyOffsets);
  std::swap(problem.queriesHint, problem.keysHint);
  std::swap(problem.left, problem.right);
  if (!problem.mask)
    return problem;
  Block &original = problem.mask->front(), &copy = mask.emplaceBlock();
  for (BlockArgument argument : original.getArguments())
    copy.addArgument(argument.getType(), argument.getLoc());
  SmallVector<Value> arguments(copy.getArguments());
  std::swap(arguments.end()[-1], arguments.end()[-2]);
  IRMapping mapping;
  mapping.map(original.getArguments(), arguments);
  for (Operation &op : original)
    copy.push_back(op.clone(mapping));
  problem.mask = &mask;
  return problem;
}

KeyTiling::KeyTiling(const Problem &original, int64_t rows, int64_t block,
                     int64_t cluster)
    : original(original), transposed(transpose(original, mask)),
      tiling(original, cluster, rows * original.group, block, original.group) {
  tiling.keyAlignment = block;
}

std::pair<Tile, BlockSequence> KeyTiling::restore(const Tile &exchanged,
                                                  BlockSequence blocks) const {
  Tile tile(original, tiling, original.sequence(exchanged.sequence.batch),
            exchanged.kvHead, exchanged.firstToken / tiling.tokens());
  if (original.keyLengths)
    blocks.narrow(
        0, select(tile.firstToken < tile.sequence.keys, blocks.count(), 0));
  return {tile, blocks};
}

} // namespace mlir::attn::schedules
