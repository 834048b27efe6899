//===- Termination.cpp - Shows that each loop of a kernel ends ------------===//
//
// A counted loop needs a positive step. An `scf.while` needs a ranking
// function: a value that is never negative in an iteration, and falls in each.
// The candidates are the differences that its condition compares.
//
// An `attn.progress.await` polls in a loop too. It must name an earlier tile.
//
//===----------------------------------------------------------------------===//

#include "Termination.h"
#include "Scalars.h"
#include "Solver.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::protocol;

namespace {
/// Reasons about one loop, from the branches and loops around it.
class LoopProver {
public:
  LoopProver(Operation *loop, ScalarFacts &scalarFacts);

  std::optional<std::string> findDoubt(Value begin, Value end, Value step);
  bool hasRankingFunction(scf::WhileOp op);
  bool namesEarlierTile(ProgressAwaitOp op);

private:
  bool implies(ArrayRef<Inequality> premises, Inequality claim) {
    // Facts that have no bearing on the claim can exhaust the solver.
    SmallVector<Inequality> all = {Inequality::less(claim.high, claim.low)};
    return llvm::any_of(
        std::array<ArrayRef<Inequality>, 3>{{{}, premises, facts}},
        [&](ArrayRef<Inequality> more) {
          llvm::append_range(all, more);
          return !mayHold(terms, all);
        });
  }
  bool isFixed(Term term);
  std::optional<Term> substitute(Term term, ArrayRef<Term> values);
  SmallVector<Term> getAtoms(Term term) const;

  Operation *loop;
  Program program;
  Terms &terms = program.terms;
  ScalarTranslator scalars;
  SmallVector<Inequality> facts;
  /// What an `scf.while` carries, at the start of some iteration.
  SmallVector<Term> carried;
};
} // namespace

LoopProver::LoopProver(Operation *loop, ScalarFacts &scalarFacts)
    : loop(loop), scalars(program, scalarFacts, kAllActors) {
  scalarFacts.functions.clear();
  for (Operation *op = loop; !isa<KernelOp>(op); op = op->getParentOp()) {
    Operation *parent = op->getParentOp();
    if (auto branch = dyn_cast<scf::IfOp>(parent)) {
      Term condition = scalars.get(branch.getCondition());
      facts.push_back(op->getBlock() == branch.thenBlock()
                          ? Inequality::isTrue(condition)
                          : Inequality::isFalse(condition));
    } else if (CountedLoop outer(parent); outer && !outer.isUnsigned()) {
      Term position = scalars.get(outer.getInductionVar());
      facts.push_back({scalars.get(outer.getLowerBound()), position});
      facts.push_back(
          Inequality::less(position, scalars.get(outer.getUpperBound())));
    }
  }
}

std::optional<std::string> LoopProver::findDoubt(Value begin, Value end,
                                                 Value step) {
  Term first = scalars.get(begin), last = scalars.get(end) + -1;
  Term stride = scalars.get(step);
  bool isUnsigned = CountedLoop(loop) && CountedLoop(loop).isUnsigned();
  if (!isUnsigned)
    facts.push_back({first, last});
  if (!implies({}, {Term::constant(1), stride}))
    return "its step may not be positive; arith.maxsi with 1 would show it";

  // Other sums of 32 bits or more are assumed not to overflow.
  unsigned bits = getBits(step.getType());
  bool isConstant =
      first.isConstant() && last.isConstant() && stride.isConstant();
  if (bits > 32 || (bits == 32 && !isConstant))
    return std::nullopt;
  if (isConstant && last.offset >= first.offset)
    last.offset -= (last.offset - first.offset) % stride.offset;
  if (implies({},
              {terms.add(last, stride), Term::constant(llvm::maxIntN(bits))}) &&
      (!isUnsigned || implies({}, {{}, last + 1})))
    return std::nullopt;
  return "its counter may overflow before it reaches the bound";
}

bool LoopProver::namesEarlierTile(ProgressAwaitOp op) {
  auto tiles = op->getParentOfType<TileLoopOp>();
  while (tiles && !tiles.isDynamic())
    tiles = tiles->getParentOfType<TileLoopOp>();
  Term earlier = scalars.get(op.getTile());
  return tiles && implies({}, {scalars.get(tiles.getLowerBound()), earlier}) &&
         implies({}, Inequality::less(earlier,
                                      scalars.get(tiles.getInductionVar())));
}

/// All that `term` is computed from, and itself.
SmallVector<Term> LoopProver::getAtoms(Term term) const {
  SetVector<int> atoms;
  atoms.insert(term.atom);
  for (size_t next = 0; next < atoms.size(); ++next)
    for (Term operand : terms[atoms[next]].operands)
      atoms.insert(operand.atom);
  return llvm::map_to_vector(atoms, [](int atom) { return Term{atom}; });
}

/// Whether `term` is the same in every iteration.
bool LoopProver::isFixed(Term term) {
  return llvm::all_of(getAtoms(term), [&](Term part) {
    const Atom &atom = terms[part.atom];
    if (atom.kind != Atom::Input || !atom.divergent)
      return !atom.isVariable();
    Value value = program.inputs[atom.tag];
    return !loop->isAncestor(value.getParentBlock()->getParentOp());
  });
}

/// `term` for other carried values. Nothing unless it is linear in them.
std::optional<Term> LoopProver::substitute(Term term, ArrayRef<Term> values) {
  if (auto *found = llvm::find(carried, Term{term.atom});
      found != carried.end())
    return values[found - carried.begin()] + term.offset;
  const Atom &atom = terms[term.atom];
  if (atom.kind != Atom::Sum)
    return isFixed(term) ? std::optional(term) : std::nullopt;
  Term sum = Term::constant(term.offset);
  for (auto [operand, factor] : llvm::zip_equal(atom.operands, atom.factors)) {
    std::optional<Term> part = substitute(operand, values);
    if (!part)
      return std::nullopt;
    sum = terms.add(sum, *part, factor);
  }
  return sum;
}

bool LoopProver::hasRankingFunction(scf::WhileOp op) {
  auto getAll = [&](ValueRange values) {
    return llvm::map_to_vector(values,
                               [&](Value value) { return scalars.get(value); });
  };
  for (BlockArgument argument : op.getBeforeArguments()) {
    carried.push_back(terms.variable(Atom::Carried, kAllActors,
                                     int(argument.getArgNumber()),
                                     getRangeOf(argument.getType())));
    scalars.set(argument, carried.back());
  }
  Term condition = scalars.get(op.getConditionOp().getCondition());
  for (auto [argument, value] :
       llvm::zip_equal(op.getAfterArguments(), op.getConditionOp().getArgs()))
    scalars.set(argument, scalars.get(value));
  SmallVector<Term> first = getAll(op.getInits());
  SmallVector<Term> next = getAll(op.getYieldOp().getOperands());

  SmallVector<Term> ranks;
  for (Term part : getAtoms(condition)) {
    const Atom &atom = terms[part.atom];
    if (atom.kind != Atom::AtMost)
      continue;
    Term slack = terms.subtract(atom.operands[1], atom.operands[0]);
    if (substitute(slack, next))
      ranks.append({slack, terms.subtract(Term::constant(-1), slack)});
  }
  constexpr size_t kMostCandidates = 64;
  if (carried.size() + ranks.size() > kMostCandidates)
    return false;

  // Invariants are values that are never negative. Guesses are dropped until
  // the rest imply each other, as in the Houdini algorithm.
  SmallVector<Term> invariants;
  for (Term value : carried)
    invariants.append({value, value + -1});
  for (Term rank : ranks)
    invariants.append({rank, rank + 1});
  llvm::erase_if(invariants, [&](Term guess) {
    return !implies({}, {{}, *substitute(guess, first)});
  });
  SmallVector<Inequality> inStep;
  while (inStep.size() != invariants.size() + 1) {
    inStep = {Inequality::isTrue(condition)};
    for (Term invariant : invariants)
      inStep.push_back({{}, invariant});
    llvm::erase_if(invariants, [&](Term guess) {
      return !implies(inStep, {{}, *substitute(guess, next)});
    });
  }

  return implies(inStep, Inequality::isFalse(condition)) ||
         llvm::any_of(ranks, [&](Term rank) {
           return implies(inStep, {{}, rank}) &&
                  implies(inStep,
                          Inequality::less(*substitute(rank, next), rank));
         });
}

static std::optional<std::string> findDoubt(Operation *op, ScalarFacts &facts) {
  auto check = [&](Value begin, Value end,
                   Value step) -> std::optional<std::string> {
    if (isOneInteger(step))
      return std::nullopt;
    return LoopProver(op, facts).findDoubt(begin, end, step);
  };
  if (CountedLoop loop{op})
    return check(loop.getLowerBound(), loop.getUpperBound(), loop.getStep());
  if (auto loop = dyn_cast<scf::ParallelOp>(op))
    return check(loop.getLowerBound()[0], loop.getUpperBound()[0],
                 loop.getStep()[0]);
  if (auto loop = dyn_cast<scf::WhileOp>(op);
      loop && !LoopProver(op, facts).hasRankingFunction(loop))
    return "its condition compares no integer that gets closer to a fixed "
           "bound in every iteration";
  return std::nullopt;
}

std::optional<ProtocolFinding> protocol::findEndlessLoop(KernelOp kernel) {
  ScalarFacts facts(kernel);
  std::optional<ProtocolFinding> finding;
  kernel.getBody()->walk([&](Operation *op) {
    if (std::optional<std::string> doubt = findDoubt(op, facts))
      finding = {op, "this loop may not end: " + *doubt};
    if (auto wait = dyn_cast<ProgressAwaitOp>(op);
        wait && !LoopProver(op, facts).namesEarlierTile(wait))
      finding = {op, "this wait may not end: it may name a tile that is not an "
                     "earlier one of a dynamic loop"};
    return finding ? WalkResult::interrupt() : WalkResult::advance();
  });
  return finding;
}
