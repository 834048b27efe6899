//===- WarpUniformity.cpp - What the lanes of a warp agree on -------------===//

#include "WarpUniformity.h"
#include "Divergence.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::protocol;

std::optional<int64_t> WarpUniformity::evaluate(Term term, int64_t thread) {
  auto compute = [&](const Atom &atom) -> std::optional<int64_t> {
    if (atom.kind == Atom::Input)
      return program.inputs[atom.tag].getDefiningOp<ThreadIdOp>()
                 ? std::optional(thread)
                 : std::nullopt;
    SmallVector<int64_t> operands;
    for (Term operand : atom.operands) {
      std::optional<int64_t> value = evaluate(operand, thread);
      if (!value)
        return std::nullopt;
      operands.push_back(*value);
    }
    return atom.evaluate(operands);
  };
  std::pair key(term.atom, thread);
  if (!values.contains(key))
    values.try_emplace(key, compute(program.terms[term.atom]));
  std::optional<int64_t> value = values.lookup(key);
  return value ? std::optional<int64_t>(uint64_t(*value) + term.offset)
               : std::nullopt;
}

bool WarpUniformity::isUniform(Value value) {
  Operation *op = value.getDefiningOp();
  // Its reductions leave the same results in all lanes.
  if (isa_and_present<scf::ParallelOp>(op))
    return true;
  auto on = op ? op->getParentOfType<OnOp>() : nullptr;
  if (!on || !value.getType().isIntOrIndex())
    return false;
  Term term = scalars.get(value);
  int64_t threads = on.getRoleOp().getWarps() * kWarpThreads;
  return llvm::all_of(llvm::seq(threads), [&](int64_t thread) {
    std::optional<int64_t> own = evaluate(term, thread);
    return own && own == evaluate(term, thread - thread % kWarpThreads);
  });
}

/// Whether the lanes of a warp may get different results from equal operands.
static bool differsByLane(Operation *op) {
  // A variable differs only if what is stored in it does.
  if (auto load = dyn_cast<memref::LoadOp>(op))
    return !load.getMemRef().getDefiningOp<memref::AllocaOp>() &&
           isVolatile(op);
  return isVolatile(op) && !isa<TileAnyOp, SmemLoadOp, memref::AllocaOp>(op);
}

WarpUniformity::WarpUniformity(KernelOp kernel)
    : facts(kernel), scalars(program, facts, kAllActors) {
  laneDependent = findDependents(kernel, differsByLane,
                                 [&](Value value) { return isUniform(value); });
}
