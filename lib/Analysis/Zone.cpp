//===- Zone.cpp - What a path has learnt about the kernel's integers ------===//

#include "Zone.h"
#include "Solver.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Support/MathExtras.h"

#include <numeric>

using namespace mlir;
using namespace mlir::attn::protocol;

/// How many operations deep a value is computed from the variables.
constexpr int kDepth = 6;
constexpr int64_t kLargestModulus = 96;
/// The most values that an index is split into.
constexpr int64_t kMostCases = 64;
/// How far apart two counters are followed.
constexpr int64_t kLongestLag = 40;

static int64_t plus(int64_t bound, int64_t more) {
  return bound == kUnbounded || more == kUnbounded ? kUnbounded : bound + more;
}

/// The constant that a quotient or remainder divides by, or 0.
static int64_t getDivisor(const Atom &atom) {
  if (!atom.isQuotient() && !atom.isRemainder())
    return 0;
  Term divisor = atom.operands[1];
  return divisor.isConstant() && divisor.offset > 0 ? divisor.offset : 0;
}

//===----------------------------------------------------------------------===//
// Vocabulary
//===----------------------------------------------------------------------===//

Vocabulary::Vocabulary(const Terms &terms)
    : terms(terms), rowByAtom(terms.size(), -1) {
  rows[track(0)].hasResidue = true;
}

int Vocabulary::track(int number) {
  if (rowOf(number) >= 0)
    return rowOf(number);
  int row = rowByAtom[number] = rows.size();
  rows.push_back({number});
  packs.grow(rows.size());
  const Atom &atom = terms[number];
  for (int variable : atom.variables)
    track(variable);
  ArrayRef<Term> choices = atom.operands;
  if (atom.kind == Atom::Select)
    addCondition(choices.consume_front());
  if (atom.kind == Atom::AtMost)
    addCondition({number, 0});
  else if (atom.kind >= Atom::Min && atom.kind <= Atom::Select)
    for (Term choice : choices)
      if (choice.atom)
        packs.join(row, track(choice.atom));
  return row;
}

void Vocabulary::relate(Term a, Term b) {
  int first = track(a.atom), second = track(b.atom);
  if (first && second)
    packs.join(first, second);
  Row &row = rows[std::max(first, second)];
  int64_t &most = first && second ? row.reach : row.limit;
  int64_t distance = std::abs(a.offset - b.offset);
  if (distance <= Terms::kLongestExactLoop)
    most = std::max(most, distance);
}

void Vocabulary::addCondition(Term condition) {
  const Atom &atom = terms[condition.atom];
  if (atom.kind == Atom::AtMost) {
    relate(atom.operands[0], atom.operands[1]);
    for (Term side : atom.operands)
      findRemainders(side, /*depth=*/1);
  } else if (atom.kind == Atom::Select) {
    for (Term operand : atom.operands)
      addCondition(operand);
  } else {
    relate(condition, Term::constant(1));
    findRemainders(condition, /*depth=*/2);
  }
}

void Vocabulary::addIndex(Term index) {
  const Atom &atom = terms[index.atom];
  if (atom.divergent)
    return;
  if (atom.kind == Atom::Sum) {
    for (Term operand : atom.operands)
      addIndex(operand);
    return;
  }
  relate({index.atom, 0}, {});
  findRemainders(index, kDepth);
}

void Vocabulary::addAssignment(Term variable, Term value) {
  assignments.emplace_back(variable, value);
  if (value.isConstant() && terms[variable.atom].kind == Atom::Counter &&
      terms.isShared(variable.atom))
    track(variable.atom);
  else
    relate(variable, value);
}

void Vocabulary::findRemainders(Term term, int depth) {
  const Atom &atom = terms[term.atom];
  if (depth == 0 || atom.kind < Atom::Sum)
    return;
  if (atom.isRemainder() && getDivisor(atom) && !atom.variables.empty()) {
    remainders.emplace_back(atom.operands[0], getDivisor(atom));
    return;
  }
  for (Term operand : atom.operands)
    findRemainders(operand, depth - 1);
}

void Vocabulary::needResidue(Term term, int64_t divisor) {
  const Atom &atom = terms[term.atom];
  if (std::lcm(modulus, divisor) > kLargestModulus ||
      !residuesNeeded.insert({term.atom, divisor}).second)
    return;
  if (atom.kind == Atom::Sum || atom.isBitwise()) {
    for (Term operand : atom.operands)
      needResidue(operand, divisor);
  } else if (getDivisor(atom) && !atom.variables.empty()) {
    needResidue(atom.operands[0],
                getDivisor(atom) * (atom.isQuotient() ? divisor : 1));
  } else {
    modulus = std::lcm(modulus, divisor);
    rows[track(term.atom)].hasResidue = true;
    for (auto [variable, value] : assignments)
      if (variable.atom == term.atom)
        needResidue(value, divisor);
  }
}

void Vocabulary::finish(int64_t slack) {
  while (!remainders.empty()) {
    auto [term, divisor] = remainders.pop_back_val();
    needResidue(term, divisor);
  }

  std::vector<Row> byPack(rows.size());
  for (int number = 1; number < size(); ++number) {
    Row &row = rows[number];
    row.pack = packs.findLeader(number);
    byPack[row.pack].limit = std::max(byPack[row.pack].limit, row.limit);
    byPack[row.pack].reach = std::max(byPack[row.pack].reach, row.reach);
    byPack[row.pack].hasResidue |= row.hasResidue;
    for (int variable : atomAt(number).variables)
      if (variable != row.atom)
        rows[rowOf(variable)].dependents.push_back(number);
  }
  for (Row &row : llvm::drop_begin(rows)) {
    const Row &pack = byPack[row.pack];
    row.limit = pack.limit < 0 ? 0 : pack.limit + slack;
    row.reach = std::max<int64_t>(pack.reach, 0) + slack;
    // A trip count gets its residue from the counter that reaches it.
    row.hasResidue |= pack.hasResidue && terms[row.atom].kind == Atom::Counter;
  }
}

/// Whether a row counts the steps of one actor's loop, and the other row counts
/// another actor's or is no variable.
bool Vocabulary::mayKeepStep(int row, int other) const {
  auto isOwnCounter = [&](int number) {
    return atomAt(number).kind == Atom::Counter &&
           !terms.isShared(rows[number].atom);
  };
  return keepsAllRelations && isOwnCounter(row) &&
         (!atomAt(other).isVariable() ||
          (isOwnCounter(other) &&
           atomAt(row).operands != atomAt(other).operands));
}

BitVector Vocabulary::rowsOf(Term term) const {
  BitVector result(size());
  llvm::SetVector<int> atoms;
  atoms.insert(term.atom);
  for (size_t next = 0; next < atoms.size(); ++next) {
    if (int row = rowOf(atoms[next]); row >= 0)
      result.set(row);
    for (Term operand : terms[atoms[next]].operands)
      atoms.insert(operand.atom);
  }
  return result;
}

BitVector Vocabulary::rowsChangedBy(Term variable) const {
  BitVector result(size());
  int row = rowOf(variable.atom);
  result.set(row);
  for (int dependent : rows[row].dependents)
    result.set(dependent);
  return result;
}

//===----------------------------------------------------------------------===//
// Constraints
//===----------------------------------------------------------------------===//

Zone::Zone(const Vocabulary &vocabulary)
    : vocabulary(&vocabulary), size(vocabulary.size()),
      bounds(size * size, kUnbounded), residues(size, -1) {
  for (int row = 0; row < size; ++row)
    at(row, row) = 0;
  residues[0] = 0;
}

int64_t Zone::lead(Term a, Term b) const {
  return plus(at(vocabulary->rowOf(a.atom), vocabulary->rowOf(b.atom)),
              a.offset - b.offset);
}

/// Keeps the bounds closed under transitivity. Says whether it learnt anything.
bool Zone::constrain(int row, int other, int64_t bound) {
  if (empty || bound >= at(row, other))
    return false;
  if (plus(at(other, row), bound) < 0) {
    empty = true;
    return false;
  }
  for (int from = 0; from < size; ++from) {
    int64_t head = plus(at(from, row), bound);
    if (head >= at(from, other))
      continue;
    for (int to = 0; to < size; ++to)
      at(from, to) = std::min(at(from, to), plus(head, at(other, to)));
  }
  return true;
}

bool Zone::constrain(Term a, Term b, int64_t bound) {
  return constrain(vocabulary->rowOf(a.atom), vocabulary->rowOf(b.atom),
                   plus(bound, b.offset - a.offset));
}

bool Zone::confine(Term term, Interval range) {
  bool changed = constrain(term, {}, range.high);
  return constrain({}, term, -range.low) || changed;
}

void Zone::forget(int row) {
  for (int other = 0; other < size; ++other)
    at(row, other) = at(other, row) = kUnbounded;
  at(row, row) = 0;
  residues[row] = -1;
}

/// The row equals `a` or `b`, so it is bounded by what bounds both.
bool Zone::applyChoice(int row, Term a, Term b) {
  Term self = {vocabulary->rows[row].atom, 0};
  if (lead(self, a) < 0 || lead(a, self) < 0)
    a = b;
  else if (lead(self, b) < 0 || lead(b, self) < 0)
    b = a;
  bool changed = false;
  for (int other = 0; other < size; ++other) {
    Term term = {vocabulary->rows[other].atom, 0};
    changed |= constrain(row, other, std::max(lead(a, term), lead(b, term)));
    changed |= constrain(other, row, std::max(lead(term, a), lead(term, b)));
  }
  return changed;
}

bool Zone::applyDefinition(int row) {
  const Atom &atom = vocabulary->atomAt(row);
  Term self = {vocabulary->rows[row].atom, 0};
  ArrayRef<Term> operands = atom.operands;
  bool changed = false;
  // A variable's range holds only while it is in use.
  if (!atom.isVariable())
    changed |= confine(self, atom.range);
  if (atom.kind == Atom::Min || atom.kind == Atom::Max) {
    for (Term operand : operands)
      changed |= atom.kind == Atom::Min ? constrain(self, operand, 0)
                                        : constrain(operand, self, 0);
    changed |= applyChoice(row, operands[0], operands[1]);
  } else if (atom.kind == Atom::Select) {
    std::optional<bool> taken = lookUp(operands[0]);
    changed |= applyChoice(row, operands[taken == false ? 2 : 1],
                           operands[taken == true ? 1 : 2]);
  } else if (atom.kind == Atom::FloorDiv && getDivisor(atom) &&
             vocabulary->rowOf(operands[0].atom) >= 0) {
    Interval divisor = Interval::point(getDivisor(atom));
    Interval quotient = atom.bound(
        {Interval{-lead({}, operands[0]), lead(operands[0], {})}, divisor});
    changed |= confine(self, quotient);
    changed |=
        confine(operands[0], Interval{-at(0, row), at(row, 0)} * divisor +
                                 Interval{0, divisor.low - 1});
  } else if (atom.kind == Atom::Sum && operands.size() == 2 &&
             atom.factors[0] * atom.factors[1] == -1) {
    int added = vocabulary->rowOf(operands[atom.factors[0] < 0].atom);
    int taken = vocabulary->rowOf(operands[atom.factors[0] > 0].atom);
    if (added < 0 || taken < 0)
      return changed;
    changed |= constrain(row, 0, at(added, taken));
    changed |= constrain(0, row, at(taken, added));
    changed |= constrain(added, taken, at(row, 0));
    changed |= constrain(taken, added, at(0, row));
  }
  return changed;
}

bool Zone::shareResidues() {
  bool changed = false;
  for (int known = 0; known < size; ++known) {
    if (residues[known] < 0)
      continue;
    for (int row = 1; row < size; ++row) {
      if (!vocabulary->rows[row].hasResidue ||
          at(row, known) != -at(known, row))
        continue;
      int value =
          llvm::mod(residues[known] + at(row, known), vocabulary->modulus);
      empty |= residues[row] >= 0 && residues[row] != value;
      changed |= std::exchange(residues[row], value) < 0;
    }
  }
  return changed;
}

void Zone::applyDefinitions() {
  // Stopping early loses precision only.
  constexpr int kMostRounds = 6;
  bool changed = true;
  for (int round = 0; changed && !empty && round < kMostRounds; ++round) {
    changed = false;
    for (int row = size - 1; row > 0; --row)
      changed |= applyDefinition(row);
    if (vocabulary->modulus > 1)
      changed |= shareResidues();
  }
}

SmallVector<Zone, 2> Zone::split(Question question) const {
  SmallVector<Zone, 2> cases;
  if (question.other < 0) {
    for (int value = 0; value < vocabulary->modulus; ++value)
      cases.emplace_back(*this).residues[question.row] = value;
  } else {
    cases.assign(2, *this);
    cases[0].constrain(question.other, question.row, -question.bound - 1);
    cases[1].constrain(question.row, question.other, question.bound);
  }
  for (Zone &zone : cases)
    zone.applyDefinitions();
  llvm::erase_if(cases, [](const Zone &zone) { return zone.empty; });
  return cases;
}

bool Zone::concernsStep(Question question) const {
  return llvm::any_of(std::array{question.row, question.other}, [&](int row) {
    return row > 0 &&
           llvm::any_of(vocabulary->atomAt(row).variables, [&](int variable) {
             return !vocabulary->terms.isShared(variable);
           });
  });
}

bool Zone::isEarlier(Question a, Question b) const {
  if (concernsStep(a) != concernsStep(b))
    return concernsStep(b);
  return a.other == b.other && a.other >= 0 &&
         plus(at(a.row, b.row), b.bound - a.bound) < 0;
}

bool Zone::isFeasible(int64_t &cost) const {
  SmallVector<Inequality> facts;
  for (int row = 0; row < size; ++row)
    for (int other = 0; other < size; ++other)
      if (row != other && at(row, other) != kUnbounded &&
          (!row || !other || at(row, other) < plus(at(row, 0), at(0, other))))
        facts.push_back({{vocabulary->rows[row].atom, 0},
                         {vocabulary->rows[other].atom, at(row, other)}});
  return mayHold(vocabulary->terms, facts, &cost);
}

void Zone::widen(BitVector live) {
  for (int row = 1; row < size && vocabulary->keepsAllRelations; ++row)
    if (llvm::all_of(vocabulary->atomAt(row).variables, [&](int variable) {
          return live[vocabulary->rowOf(variable)];
        }))
      live.set(row);
  for (int row = 1; row < size; ++row)
    if (!live[row])
      forget(row);

  auto loosen = [](int64_t &bound, int64_t limit) {
    bound = bound > limit ? kUnbounded : std::max(bound, -limit);
  };
  for (int row : live.set_bits()) {
    if (!vocabulary->atomAt(row).isVariable())
      continue;
    const Vocabulary::Row &variable = vocabulary->rows[row];
    for (int other = 0; other < size; ++other) {
      bool isRelated = !other || vocabulary->rows[other].pack == variable.pack;
      if (!isRelated && !vocabulary->mayKeepStep(row, other)) {
        at(row, other) = at(other, row) = kUnbounded;
        continue;
      }
      bool lags = isRelated && vocabulary->atomAt(other).isVariable();
      int64_t limit = !other ? variable.limit
                      : lags ? kLongestLag
                             : variable.reach;
      loosen(at(row, other), limit);
      loosen(at(other, row), limit);
    }
  }

  for (int via = 0; via < size; ++via)
    for (int from = 0; from < size; ++from)
      if (int64_t head = at(from, via); head != kUnbounded && from != via)
        for (int to = 0; to < size; ++to)
          at(from, to) = std::min(at(from, to), plus(head, at(via, to)));
}

bool Zone::includes(const Zone &other) const {
  return llvm::equal(bounds, other.bounds, std::greater_equal()) &&
         llvm::equal(residues, other.residues, [](int mine, int theirs) {
           return mine < 0 || mine == theirs;
         });
}

void Zone::join(const Zone &other) {
  for (auto [mine, theirs] : llvm::zip_equal(bounds, other.bounds))
    mine = std::max(mine, theirs);
  for (auto [mine, theirs] : llvm::zip_equal(residues, other.residues))
    mine = mine == theirs ? mine : -1;
}

//===----------------------------------------------------------------------===//
// Evaluation
//===----------------------------------------------------------------------===//

Interval Zone::range(Term term, int depth, int &missing) const {
  const Atom &atom = vocabulary->terms[term.atom];
  Interval result = atom.range;
  if (int row = vocabulary->rowOf(term.atom); row >= 0)
    result = result & Interval{-at(0, row), at(row, 0)};
  if (!result.isPoint() && depth > 0 && atom.kind >= Atom::Sum) {
    SmallVector<Interval, 3> operands;
    for (Term operand : atom.operands)
      operands.push_back(range(operand, depth - 1, missing));
    result = result & atom.bound(operands);
    if (!result.isPoint() && atom.isRemainder() && getDivisor(atom) &&
        (atom.kind == Atom::Mod || operands[0].low >= 0))
      if (auto value = residue(atom.operands[0], getDivisor(atom), missing))
        result = Interval::point(*value);
  }
  return result + Interval::point(term.offset);
}

std::optional<int64_t> Zone::residue(Term term, int64_t divisor,
                                     int &missing) const {
  const Atom &atom = vocabulary->terms[term.atom];
  auto finish = [&](int64_t value) {
    return llvm::mod(value + term.offset, divisor);
  };
  if (Interval known = range({term.atom, 0}, 0, missing); known.isPoint())
    return finish(known.low);
  int row = vocabulary->rowOf(term.atom);
  if (row >= 0 && vocabulary->rows[row].hasResidue &&
      vocabulary->modulus % divisor == 0) {
    if (residues[row] >= 0)
      return finish(residues[row]);
    if (atom.kind != Atom::Sum) {
      missing = row;
      return std::nullopt;
    }
  }

  if (atom.kind == Atom::Sum ||
      (atom.isBitwise() && llvm::isPowerOf2_64(divisor))) {
    SmallVector<int64_t, 3> values;
    for (Term operand : atom.operands) {
      std::optional<int64_t> value = residue(operand, divisor, missing);
      if (!value)
        return std::nullopt;
      values.push_back(*value);
    }
    return finish(*atom.evaluate(values));
  }

  int64_t by = getDivisor(atom);
  if (!by || by * divisor > kLargestModulus * kLargestModulus)
    return std::nullopt;
  bool floors = atom.kind == Atom::FloorDiv || atom.kind == Atom::Mod;
  if (!floors && range(atom.operands[0], 2, missing).low < 0)
    return std::nullopt;
  std::optional<int64_t> value =
      residue(atom.operands[0], atom.isQuotient() ? by * divisor : by, missing);
  if (!value)
    return std::nullopt;
  return finish(atom.isQuotient() ? *value / by : *value);
}

std::optional<bool> Zone::lookUp(Term condition) const {
  const Atom &atom = vocabulary->terms[condition.atom];
  if (atom.kind == Atom::Select) {
    std::optional<bool> taken = lookUp(atom.operands[0]);
    return taken ? lookUp(atom.operands[*taken ? 1 : 2]) : std::nullopt;
  }
  bool compares = atom.kind == Atom::AtMost;
  Term a = compares ? atom.operands[0] : Term::constant(1);
  Term b = compares ? atom.operands[1] : condition;
  if (lead(a, b) <= 0 || lead(b, a) < 0)
    return lead(a, b) <= 0;
  return std::nullopt;
}

/// Replaces a choice by what is chosen.
std::optional<Term> Zone::settle(Term term, Question &question) {
  const Atom &atom = vocabulary->terms[term.atom];
  if (atom.kind != Atom::Select && atom.kind != Atom::AtMost)
    return term;
  std::optional<bool> holds =
      atom.kind == Atom::Select
          ? test(atom.operands[0], question)
          : isAtMost(atom.operands[0], atom.operands[1], question);
  if (!holds)
    return std::nullopt;
  if (atom.kind == Atom::AtMost)
    return Term::constant(*holds + term.offset);
  return settle(atom.operands[*holds ? 1 : 2] + term.offset, question);
}

std::optional<bool> Zone::isAtMost(Term a, Term b, Question &question) {
  for (Term *side : {&a, &b}) {
    std::optional<Term> settled = settle(*side, question);
    if (!settled)
      return std::nullopt;
    *side = *settled;
  }
  auto isKnown = [&] { return empty || lead(a, b) <= 0 || lead(b, a) < 0; };
  int missing = -1;
  if (!isKnown()) {
    bool changed = false;
    for (Term side : {a, b}) {
      changed |= confine(side, range(side, kDepth, missing));
      changed |= side.atom && applyDefinition(vocabulary->rowOf(side.atom));
    }
    if (changed)
      applyDefinitions();
  }
  if (isKnown())
    return lead(a, b) <= 0;
  bool comparesRemainder = vocabulary->terms[a.atom].isRemainder() ||
                           vocabulary->terms[b.atom].isRemainder();
  question = missing >= 0 && comparesRemainder
                 ? Question{missing, -1}
                 : Question{vocabulary->rowOf(a.atom),
                            vocabulary->rowOf(b.atom), b.offset - a.offset};
  return std::nullopt;
}

std::optional<bool> Zone::test(Term condition, Question &question) {
  return isAtMost(Term::constant(1), condition, question);
}

std::optional<Interval> Zone::pin(Term index, Question &question) {
  if (vocabulary->terms.isDivergent(index))
    return vocabulary->terms.range(index);
  std::optional<Term> term = settle(index, question);
  if (!term)
    return std::nullopt;
  const Atom &atom = vocabulary->terms[term->atom];
  if (atom.kind == Atom::Sum) {
    SmallVector<Interval, 3> operands;
    for (Term operand : atom.operands) {
      int missing = -1;
      std::optional<Interval> part = vocabulary->rowOf(operand.atom) < 0
                                         ? range(operand, kDepth, missing)
                                         : pin(operand, question);
      if (!part)
        return std::nullopt;
      operands.push_back(*part);
    }
    return atom.bound(operands) + Interval::point(term->offset);
  }

  int missing = -1;
  Interval result = range(*term, kDepth, missing);
  if (empty || result.low >= result.high ||
      (missing < 0 && result.high - result.low >= kMostCases))
    return result;
  question = missing >= 0 ? Question{missing, -1}
                          : Question{vocabulary->rowOf(term->atom), 0,
                                     result.low - term->offset};
  return std::nullopt;
}

bool Zone::assign(Term variable, Term value, Question &question) {
  std::optional<Term> term = settle(value, question);
  if (!term)
    return false;
  int row = vocabulary->rowOf(variable.atom);
  int source = vocabulary->rowOf(term->atom);
  int missing = -1;
  int64_t newResidue =
      vocabulary->rows[row].hasResidue
          ? residue(*term, vocabulary->modulus, missing).value_or(-1)
          : -1;

  if (source != row)
    confine(*term, range(*term, kDepth, missing));
  for (int other = 0; other < size; ++other) {
    if (other == row)
      continue;
    at(row, other) = plus(at(source, other), term->offset);
    at(other, row) = plus(at(other, source), -term->offset);
  }
  residues[row] = newResidue;
  for (int dependent : vocabulary->rows[row].dependents)
    forget(dependent);
  return true;
}

bool Zone::isSatisfiable(ArrayRef<Term> conditions, int &budget) {
  if (--budget < 0)
    return true;
  Question question;
  auto isAnyCaseSatisfiable = [&] {
    return llvm::any_of(split(question), [&](Zone &zone) {
      return zone.isSatisfiable(conditions, budget);
    });
  };
  for (Term condition : conditions) {
    std::optional<bool> holds = test(condition, question);
    if (empty || holds == false)
      return false;
    if (!holds)
      return isAnyCaseSatisfiable();
  }
  for (int row = 1; row < size; ++row) {
    const Atom &atom = vocabulary->atomAt(row);
    if (atom.kind != Atom::Min && atom.kind != Atom::Max)
      continue;
    if (!isAtMost(atom.operands[0], atom.operands[1], question))
      return isAnyCaseSatisfiable();
  }
  return !empty;
}

bool Zone::areContradictory(const Terms &terms, ArrayRef<Term> conditions) {
  Vocabulary vocabulary(terms);
  for (Term condition : conditions)
    vocabulary.addCondition(condition);
  vocabulary.finish(/*slack=*/0);
  int budget = 500;
  return !vocabulary.isTooLarge() &&
         !Zone(vocabulary).isSatisfiable(conditions, budget);
}
