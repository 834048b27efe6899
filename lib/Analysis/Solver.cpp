//===- Solver.cpp - Whether inequalities between terms can hold together --===//
//
// Branch and bound over MLIR's simplex. It finds a rational solution of the
// linear constraints, and branches on a definition that the solution breaks.
//
//===----------------------------------------------------------------------===//

#include "Solver.h"
#include "mlir/Analysis/Presburger/Simplex.h"
#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/DenseMap.h"

using namespace mlir;
using namespace mlir::attn::protocol;
using presburger::Fraction;
using presburger::Simplex;

namespace {
/// A constant plus multiples of the solver's unknowns.
struct Linear {
  Linear(int64_t constant = 0) : constant(constant) {}

  Linear operator*(int64_t factor) const {
    Linear product(constant * factor);
    for (auto [unknown, own] : factors)
      product.factors[unknown] = own * factor;
    return product;
  }
  Linear operator+(Linear other) const {
    other.constant += constant;
    for (auto [unknown, factor] : factors)
      other.factors[unknown] += factor;
    return other;
  }
  Linear operator-(const Linear &other) const { return *this + other * -1; }

  int64_t constant;
  std::map<unsigned, int64_t> factors;
};

/// Values that are all at least 0.
using Constraints = std::vector<Linear>;
/// Alternatives, of which one holds.
using Choice = std::vector<Constraints>;

class Solver {
public:
  explicit Solver(const Terms &terms) : terms(terms) {}

  void add(Inequality fact) {
    Linear slack = get(fact.high) - get(fact.low);
    required.push_back(slack);
  }
  bool solve();

  int64_t cost = 0;

private:
  Linear get(Term term);
  Linear addUnknown();
  void define(const Linear &self, const Atom &atom);
  void defineDivision(const Linear &self, const Atom &atom);
  SmallVector<llvm::DynamicAPInt> getRow(const Linear &linear);
  void assume(Simplex &simplex, const Constraints &constraints);
  bool branch(Simplex &simplex, const Choice &choice);
  bool decide(Simplex &simplex, size_t number);
  bool search(Simplex &simplex);

  const Terms &terms;
  DenseMap<int, Linear> byAtom;
  unsigned unknowns = 0;
  Constraints required;
  std::vector<Choice> choices;
  BitVector decided;
  std::vector<Linear> quotients = {0};
  int branchesLeft = 200;
};
} // namespace

Linear Solver::addUnknown() {
  Linear unknown;
  unknown.factors[unknowns++] = 1;
  return unknown;
}

Linear Solver::get(Term term) {
  if (term.isConstant())
    return term.offset;
  if (auto found = byAtom.find(term.atom); found != byAtom.end())
    return found->second + term.offset;
  const Atom &atom = terms[term.atom];
  Linear self;
  if (atom.kind == Atom::Sum)
    for (auto [part, factor] : llvm::zip_equal(atom.operands, atom.factors))
      self = self + get(part) * factor;
  else
    define(self = addUnknown(), atom);
  byAtom[term.atom] = self;
  return self + term.offset;
}

void Solver::define(const Linear &self, const Atom &atom) {
  if (atom.range.low != -kUnbounded)
    required.push_back(self - atom.range.low);
  if (atom.range.high != kUnbounded)
    required.push_back(Linear(atom.range.high) - self);
  if (atom.isQuotient() || atom.isRemainder() || atom.kind == Atom::CeilDiv)
    return defineDivision(self, atom);
  if (!llvm::is_contained(
          {Atom::Min, Atom::Max, Atom::AtMost, Atom::Select, Atom::Truncate},
          atom.kind))
    return;

  auto when = [&](Constraints conditions, const Linear &value) {
    conditions.insert(conditions.end(), {self - value, value - self});
    return conditions;
  };
  Linear a = get(atom.operands[0]), b = get(atom.operands[1]);
  if (atom.kind == Atom::Select) {
    Linear otherwise = get(atom.operands[2]);
    choices.push_back({when({a - 1}, b), when({a * -1}, otherwise)});
  } else if (atom.kind == Atom::Truncate) {
    Linear least = llvm::minIntN(atom.tag), most = llvm::maxIntN(atom.tag);
    // Wider bounds would overflow the constraints' own arithmetic.
    if (atom.tag <= 32)
      choices.push_back(
          {when({a - least, most - a}, a), {least - a - 1}, {a - most - 1}});
  } else if (atom.kind == Atom::AtMost) {
    choices.push_back({when({b - a}, 1), when({a - b - 1}, 0)});
  } else {
    bool isMin = atom.kind == Atom::Min;
    choices.push_back(
        {when({b - a}, isMin ? a : b), when({a - b - 1}, isMin ? b : a)});
  }
}

void Solver::defineDivision(const Linear &self, const Atom &atom) {
  Linear a = get(atom.operands[0]), b = get(atom.operands[1]);
  if (atom.kind == Atom::CeilDiv) {
    // A trip count with a run-time stride. Its first few values are linear.
    constexpr int kExactSteps = 3;
    Choice choice = {{b * -1}, {b - 1, a * -1, self * -1}};
    for (int steps = 1; steps <= kExactSteps; ++steps)
      choice.push_back({a - b * (steps - 1) - 1, b * steps - a, self - steps,
                        Linear(steps) - self});
    choice.push_back({b - 1, a - b * kExactSteps - 1, self - kExactSteps - 1});
    return choices.push_back(choice);
  }
  if (!b.factors.empty() || b.constant <= 0)
    return;

  Linear quotient = atom.isQuotient() ? self : addUnknown();
  Linear remainder = a - quotient * b.constant;
  quotients.push_back(quotient);
  Constraints floors;
  if (atom.isRemainder())
    floors = {self - remainder, remainder - self};
  Constraints truncates = floors;
  floors.insert(floors.end(), {remainder, b - remainder - 1});
  truncates.insert(truncates.end(), {remainder * -1, remainder + b - 1});
  if (atom.kind == Atom::FloorDiv || atom.kind == Atom::Mod)
    return llvm::append_range(required, floors);
  floors.push_back(a);
  bool isSigned = atom.kind == Atom::Div || atom.kind == Atom::Rem;
  Constraints negative = isSigned ? truncates : Constraints();
  negative.push_back(a * -1 - 1);
  choices.push_back({floors, negative});
}

SmallVector<llvm::DynamicAPInt> Solver::getRow(const Linear &linear) {
  SmallVector<llvm::DynamicAPInt> row(unknowns + 1);
  for (auto [unknown, factor] : linear.factors)
    row[unknown] = factor;
  row.back() = linear.constant;
  cost += unknowns;
  return row;
}

void Solver::assume(Simplex &simplex, const Constraints &constraints) {
  for (const Linear &constraint : constraints)
    simplex.addInequality(getRow(constraint));
}

static Fraction evaluate(const Linear &linear, ArrayRef<Fraction> solution) {
  Fraction total(linear.constant, 1);
  for (auto [unknown, factor] : linear.factors)
    total += solution[unknown] * Fraction(factor, 1);
  return total;
}

bool Solver::branch(Simplex &simplex, const Choice &choice) {
  return --branchesLeft < 0 ||
         llvm::any_of(
             choice,
             [&](const Constraints &alternative) {
               presburger::SimplexRollbackScopeExit restore(simplex);
               assume(simplex, alternative);
               return search(simplex);
             });
}

bool Solver::decide(Simplex &simplex, size_t number) {
  decided.set(number);
  bool holds = branch(simplex, choices[number]);
  decided.reset(number);
  return holds;
}

bool Solver::search(Simplex &simplex) {
  std::optional<SmallVector<Fraction, 8>> solution =
      simplex.getRationalSample();
  if (!solution)
    return false;
  auto holds = [&](const Constraints &constraints) {
    return llvm::all_of(constraints, [&](const Linear &constraint) {
      return evaluate(constraint, *solution) >= Fraction();
    });
  };
  for (auto [number, choice] : llvm::enumerate(choices))
    if (llvm::none_of(choice, holds))
      return decide(simplex, number);

  // Quotients are integers. Branching on a value with a wide range might never
  // end, but related quotients lie close together.
  constexpr int64_t kClose = 4;
  bool isIntegral = true;
  for (auto [number, quotient] : llvm::enumerate(quotients)) {
    for (const Linear &other : ArrayRef(quotients).take_front(number)) {
      Linear distance = quotient - other;
      Fraction value = evaluate(distance, *solution);
      if (floor(value) == ceil(value) || abs(floor(value)) > INT32_MAX)
        continue;
      isIntegral = false;
      Linear below = int64_t(floor(value));
      auto [least, most] = simplex.computeIntegerBounds(getRow(distance));
      if (least.isBounded() && most.isBounded() && *most - *least <= kClose)
        return branch(simplex, {{below - distance}, {distance - below - 1}});
    }
  }
  // Another choice may be what relates them.
  return isIntegral || decided.all() ||
         decide(simplex, decided.find_first_unset());
}

bool Solver::solve() {
  constexpr unsigned kMostUnknowns = 200;
  if (unknowns > kMostUnknowns)
    return true;
  decided.resize(choices.size());
  Simplex simplex(unknowns);
  assume(simplex, required);
  return search(simplex);
}

bool attn::protocol::mayHold(const Terms &terms, ArrayRef<Inequality> facts,
                             int64_t *cost) {
  Solver solver(terms);
  for (Inequality fact : facts)
    solver.add(fact);
  bool holds = solver.solve();
  if (cost)
    *cost += solver.cost;
  return holds;
}
