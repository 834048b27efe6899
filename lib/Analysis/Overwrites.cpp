//===- Overwrites.cpp - Shows that the threads of an op write apart -------===//

#include "Overwrites.h"
#include "Divergence.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::protocol;

/// The tile of shared memory that the threads of `op` write between them.
static Value getSharedDestination(Operation *op) {
  // One thread starts a copy, and inline PTX answers for its own threads.
  if (isa<TmaOpInterface, InlinePtxOp>(op) ||
      (isa<SmemStoreOp>(op) && isElectedOnly(op)))
    return {};
  for (OpOperand &use : op->getOpOperands())
    if (isa<SmemType>(use.get().getType()) && mayWrite(use))
      return use.get();
  return {};
}

/// What `thread` adds to the part of `index` that all threads share.
static std::optional<int64_t> getOwnPart(Value index, int64_t thread,
                                         WarpUniformity &uniformity) {
  int64_t sum = 0;
  SmallVector<Value> terms = {index};
  // A sum may name one value twice, so the search is bounded.
  constexpr size_t kMostTerms = 64;
  for (size_t next = 0; next < terms.size(); ++next) {
    Value term = terms[next];
    if (!uniformity.getDivergent().contains(term))
      continue;
    auto addition = term.getDefiningOp<arith::AddIOp>();
    if (addition && terms.size() < kMostTerms) {
      llvm::append_range(terms, addition.getOperands());
      continue;
    }
    std::optional<int64_t> own = uniformity.evaluate(term, thread);
    if (!own)
      return std::nullopt;
    sum += uint32_t(*own);
  }
  return uint32_t(sum);
}

/// Whether no two threads can store different values to one element.
static bool areStoresApart(SmemStoreOp store, WarpUniformity &uniformity) {
  if (isElectedOnly(store))
    return true;
  if (uniformity.getDivergent().contains(store.getDestination()))
    return false;
  if (!uniformity.getDivergent().contains(store.getValue()))
    return true;
  auto on = store->getParentOfType<OnOp>();
  auto skips = [&](int64_t thread) {
    for (Operation *op = store; op != on; op = op->getParentOp())
      if (auto branch = dyn_cast<scf::IfOp>(op->getParentOp()))
        if (auto holds = uniformity.evaluate(branch.getCondition(), thread);
            holds && bool(*holds) != (op->getBlock() == branch.thenBlock()))
          return true;
    return false;
  };
  SmallVector<int64_t> threads = llvm::to_vector(
      llvm::seq<int64_t>(on.getRoleOp().getWarps() * kWarpThreads));
  llvm::erase_if(threads, skips);
  // An index that is not understood counts as the same in all threads.
  SmallVector<std::array<int64_t, 2>> places(threads.size());
  for (auto [side, index] : llvm::enumerate(store.getDynamicIndices())) {
    auto parts = llvm::map_to_vector(threads, [&](int64_t thread) {
      return getOwnPart(index, thread, uniformity);
    });
    if (!llvm::is_contained(parts, std::nullopt))
      for (auto [place, part] : llvm::zip_equal(places, parts))
        place[side] = part.value_or(0);
  }
  llvm::sort(places);
  return llvm::adjacent_find(places) == places.end();
}

/// Whether the warps of `op` write other parts of a tile than their own rows.
static bool writesAcrossRows(Operation *op) {
  auto store = dyn_cast<TileStoreOp>(op);
  return isa<TileColumnReduceOp>(op) || (store && store.getTransposed());
}

std::optional<ProtocolFinding>
protocol::findOverwrite(KernelOp kernel, WarpUniformity &uniformity) {
  const DenseSet<Value> &divergent = uniformity.getDivergent();
  const DenseSet<Value> &byLane = uniformity.getLaneDependent();
  // Warps write rows of their own, so they may choose other stages or columns.
  DenseSet<Value> byRow = findDependents(kernel, [&](Operation *op) {
    auto slice = dyn_cast<SliceOp>(op);
    return slice && divergent.contains(dyn_cast<Value>(slice.getRow()));
  });
  std::optional<ProtocolFinding> finding;
  kernel.getBody()->walk([&](Operation *op) {
    if (Value tile = getSharedDestination(op);
        byLane.contains(tile) || byRow.contains(tile) ||
        (writesAcrossRows(op) && divergent.contains(tile)))
      finding = {op, "this op's threads may write over each other, since their "
                     "tiles may start at different places"};
    if (auto store = dyn_cast<SmemStoreOp>(op);
        store && !areStoresApart(store, uniformity))
      finding = {op, "this op's threads may store different values to one "
                     "element; let its indices tell them apart, or elect one"};
    return finding ? WalkResult::interrupt() : WalkResult::advance();
  });
  return finding;
}
