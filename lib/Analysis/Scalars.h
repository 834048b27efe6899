//===- Scalars.h - A kernel's scalar values as terms ----------------------===//

#ifndef ATTN_ANALYSIS_SCALARS_H
#define ATTN_ANALYSIS_SCALARS_H

#include "CountedLoop.h"
#include "Program.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::attn::protocol {

/// The width of a number in a kernel, and the values that it may have.
unsigned getBits(Type type);
Interval getRangeOf(Type type);

/// What is known about scalars whichever actor computes them.
struct ScalarFacts {
  explicit ScalarFacts(KernelOp kernel);

  /// Whether `value` is divergent only because it was read from shared memory.
  /// All threads then agree on it, unless the read races.
  bool isSharedRead(Value value) const {
    return divergent.contains(value) && !threadDependent.contains(value);
  }

  /// Values on which the threads of an instance may disagree.
  DenseSet<Value> divergent;
  /// Those that stay divergent if `attn.smem.load` is trusted.
  DenseSet<Value> threadDependent;
  /// The loops whose steps actors follow, and those of their carried values
  /// that control has turned out to depend on.
  DenseSet<Operation *> followedLoops;
  DenseSet<Value> carried;
  /// Numbers the functions that the checker cannot compute.
  std::map<std::vector<const void *>, int> functions;
};

/// Translates on demand, so only what control depends on becomes a term.
class ScalarTranslator {
public:
  /// With `kAllActors`, the instance and the CTA's rank are unknown.
  ScalarTranslator(Program &program, ScalarFacts &facts, int actor)
      : program(program), terms(program.terms), facts(facts), actor(actor) {}

  Term get(OpFoldResult given);
  void set(Value value, Term term) { known[value] = term; }
  /// Forgets the values that are defined in `op`.
  void reset(Operation *op);
  /// Some value in `range`, which may differ between threads.
  Term getDivergent(Value value, Interval range);
  /// A truth value that may change whenever the variable `count` does.
  Term toss(Value subject, Term count);
  /// Some number from 0 up to `limit`, which all actors agree on. `subject` and
  /// `step` tell one such number from another.
  Term choose(Value subject, std::optional<Term> step, Term limit);

private:
  Term translate(Value value);
  std::optional<Term> translateCoordinate(Operation *op);
  std::optional<Term> translateArithmetic(Operation *op);
  std::optional<Term> translateCast(Operation *op);
  Term compare(arith::CmpIPredicate predicate, Term a, Term b);
  Term getUnknown(Value value, Interval range);
  int getFunction(std::vector<const void *> key, Value value);

  Program &program;
  Terms &terms;
  ScalarFacts &facts;
  int actor;
  DenseMap<Value, Term> known;
  int depth = 0;
};

} // namespace mlir::attn::protocol

#endif // ATTN_ANALYSIS_SCALARS_H
