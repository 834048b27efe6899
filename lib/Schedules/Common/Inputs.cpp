//===- Inputs.cpp - Deciding which inputs are read through a copy ---------===//

#include "Common/Inputs.h"
#include "Common/GatheredRow.h"
#include "Common/Repack.h"

namespace mlir::attn::schedules {

void avoidRoundingKeys(Problem &problem, const Twine &name) {
  Parts &parts = problem.keyParts;
  // Nothing is gained if the query was rounded when it was widened.
  if (!hasRoundingScales(parts) || hasRoundingScales(problem.queryParts))
    return;
  problem.valueInKey = false;
  if (!parts.tail && parts.scales.size(-1).is(1)) {
    problem.keyRowScales = std::exchange(parts.scales, {});
    return;
  }
  parts.remainderColumn = roundUp(problem.keyDim, 64);
  problem.keyDim = parts.remainderColumn + parts.firstColumns;
  problem.query =
      repeatQuery(problem, parts.remainderColumn, name + "_repeat_q");
}

bool suitsBlockScales(const Problem &problem) {
  auto isMx = [&](Array array, const Parts &parts) {
    return isa<Float8E4M3FNType>(array.type().getElementType()) &&
           parts.scales && !parts.tail &&
           isa<Float8E8M0FNUType>(parts.scales.type().getElementType()) &&
           parts.scales.type().getShape().back() * kMxRun == problem.keyDim;
  };
  // Only TwoTiles.cpp can, and only with a V that is widened beforehand.
  return problem.target != Target::SM90 &&
         isMx(problem.query, problem.queryParts) &&
         isMx(problem.key, problem.keyParts) && problem.keyDim <= 192 &&
         problem.valueDim <= 128 && !problem.valueParts.tail &&
         !problem.keyLengths && !problem.pageTable && !problem.indices &&
         !problem.batchInvariant;
}

void repackInputs(Problem &problem, const Twine &name) {
  auto isAddressable = [](Array array) {
    return explainTmaObstacle(array.type()).empty();
  };
  bool widensQueries = problem.query.type().getElementType() != problem.operand;
  if (!widensQueries)
    problem.query = makeAddressable(problem.query, problem, name + "_repack_q");
  else if (!suitsBlockScales(problem))
    problem.query = dequantise(problem, problem.query, problem.queryParts,
                               name + "_widen_q");

  // Most of a paged cache may be unused, so threads read it in place. They load
  // the parts of K and V in any case.
  if (problem.pageTable || problem.gathers() || problem.cachedKeyScales ||
      problem.cachedValueScales) {
    problem.isUnaligned =
        !isAddressable(problem.key) || !isAddressable(problem.value);
    return;
  }
  problem.key = makeAddressable(problem.key, problem, name + "_repack_k");
  // K's further columns only give output columns that are never stored.
  if (problem.valueInKey && !isAddressable(problem.value))
    problem.value = problem.key;
  problem.value = makeAddressable(problem.value, problem, name + "_repack_v");
}

} // namespace mlir::attn::schedules
