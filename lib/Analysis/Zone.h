//===- Zone.h - What a path has learnt about the kernel's integers --------===//
//
// A zone bounds the difference of every two atoms that control depends on, and
// knows some of them modulo one number. It never guesses: what it cannot tell,
// it turns into a question, and the prover follows every answer.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_ANALYSIS_ZONE_H
#define ATTN_ANALYSIS_ZONE_H

#include "Terms.h"
#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/IntEqClasses.h"

namespace mlir::attn::protocol {

/// The atoms that zones have a row for. Row 0 is zero.
class Vocabulary {
public:
  explicit Vocabulary(const Terms &terms);

  void addCondition(Term condition);
  /// For a value that must be known exactly, such as a stage or a parity.
  void addIndex(Term index);
  void addAssignment(Term variable, Term value);
  /// Call after the last addition. Widening keeps `slack` more values of each
  /// counter apart than the kernel's own constants ask for.
  void finish(int64_t slack);
  /// Makes widening keep what only `Zone::isFeasible` can use: conditions that
  /// are not tested again, and distances between unrelated counters.
  bool keepsAllRelations = false;

  int size() const { return rows.size(); }
  /// Zones take the square of the size in memory, and its cube in time.
  bool isTooLarge() const { return size() > 256; }
  /// The rows that evaluating `term` may consult.
  BitVector rowsOf(Term term) const;
  /// The rows that an assignment to `variable` changes.
  BitVector rowsChangedBy(Term variable) const;

private:
  friend class Zone;

  struct Row {
    int atom;
    bool hasResidue = false;
    /// Only rows of one pack are compared with each other.
    int pack = 0;
    /// Widening forgets a variable's value beyond `limit`, and its distance
    /// from anything but another variable beyond `reach`.
    int64_t limit = -1, reach = -1;
    SmallVector<int> dependents;
  };

  int rowOf(int atom) const { return rowByAtom[atom]; }
  const Atom &atomAt(int row) const { return terms[rows[row].atom]; }
  bool mayKeepStep(int row, int other) const;
  int track(int atom);
  void relate(Term a, Term b);
  void findRemainders(Term term, int depth);
  void needResidue(Term term, int64_t divisor);

  const Terms &terms;
  std::vector<Row> rows;
  std::vector<int> rowByAtom;
  llvm::IntEqClasses packs;
  SmallVector<std::pair<Term, Term>> assignments;
  SmallVector<std::pair<Term, int64_t>> remainders;
  DenseSet<std::pair<int, int64_t>> residuesNeeded;
  int64_t modulus = 1;
};

/// Whether `row - other <= bound`; or, with `other` negative, what the row's
/// residue is.
struct Question {
  int row = 0;
  int other = 0;
  int64_t bound = 0;
};

class Zone {
public:
  explicit Zone(const Vocabulary &vocabulary);

  // These three give nothing, and set `question`, if its answer is needed.
  std::optional<bool> test(Term condition, Question &question);
  /// Narrows `index` to one value, unless it has too many.
  std::optional<Interval> pin(Term index, Question &question);
  bool assign(Term variable, Term value, Question &question);

  /// One zone for each possible answer.
  SmallVector<Zone, 2> split(Question question) const;
  /// Whether `a` asks about an earlier step of a loop than `b` does. A question
  /// that no actor's own loop affects comes before all steps.
  bool isEarlier(Question a, Question b) const;

  /// Forgets dead rows and large values, which leaves finitely many zones.
  void widen(BitVector live);
  bool includes(const Zone &other) const;
  /// Grows to include `other`.
  void join(const Zone &other);
  bool isEmpty() const { return empty; }
  /// Asks the solver whether the bounds agree with what the atoms mean.
  bool isFeasible(int64_t &cost) const;

  /// Whether the conditions are shown never to hold together.
  static bool areContradictory(const Terms &terms, ArrayRef<Term> conditions);

private:
  /// The upper bound of `row - other`.
  int64_t &at(int row, int other) { return bounds[row * size + other]; }
  int64_t at(int row, int other) const { return bounds[row * size + other]; }
  /// The upper bound of `a - b`.
  int64_t lead(Term a, Term b) const;
  bool concernsStep(Question question) const;

  bool constrain(int row, int other, int64_t bound);
  bool constrain(Term a, Term b, int64_t bound);
  bool confine(Term term, Interval range);
  void forget(int row);
  void applyDefinitions();
  bool applyDefinition(int row);
  bool applyChoice(int row, Term a, Term b);
  bool shareResidues();

  std::optional<bool> lookUp(Term condition) const;
  std::optional<Term> settle(Term term, Question &question);
  std::optional<bool> isAtMost(Term a, Term b, Question &question);
  /// These two set `missing` to a row whose residue would tell more.
  Interval range(Term term, int depth, int &missing) const;
  std::optional<int64_t> residue(Term term, int64_t divisor,
                                 int &missing) const;
  bool isSatisfiable(ArrayRef<Term> conditions, int &budget);

  const Vocabulary *vocabulary;
  int size;
  std::vector<int64_t> bounds;
  /// Negative where unknown.
  std::vector<int> residues;
  bool empty = false;
};

} // namespace mlir::attn::protocol

#endif // ATTN_ANALYSIS_ZONE_H
