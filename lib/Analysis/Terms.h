//===- Terms.h - Integer expressions, interned ----------------------------===//
//
// Two values with the same term are equal. That is how the checker knows that
// roles agree on a trip count which it cannot compute.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_ANALYSIS_TERMS_H
#define ATTN_ANALYSIS_TERMS_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/SmallVector.h"

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <vector>

namespace mlir::attn::protocol {

/// Leaves room to add three bounds without overflow.
constexpr int64_t kUnbounded = int64_t(1) << 60;

struct Interval {
  int64_t low = -kUnbounded;
  int64_t high = kUnbounded;

  static Interval point(int64_t value) { return {value, value}; }
  static Interval from(int64_t low) { return {low, kUnbounded}; }
  /// The signed integers of that width. From 32 bits on, any value.
  static Interval ofBits(unsigned bits);
  bool isPoint() const { return low == high; }
  Interval operator+(Interval other) const;
  Interval operator*(Interval other) const;
  Interval operator&(Interval other) const {
    return {std::max(low, other.low), std::min(high, other.high)};
  }
  Interval operator|(Interval other) const {
    return {std::min(low, other.low), std::max(high, other.high)};
  }
};

/// An atom plus a constant. Atom 0 is zero, and truth values are 0 and 1.
struct Term {
  int atom = 0;
  int64_t offset = 0;

  static Term constant(int64_t value) { return {0, value}; }
  bool isConstant() const { return atom == 0; }
  Term operator+(int64_t more) const { return {atom, offset + more}; }
  bool operator==(const Term &) const = default;
};

struct Atom {
  enum Kind : uint8_t {
    Zero,
    /// An unknown function, numbered `tag`, of its operands.
    Input,
    /// The constant `tag`, of which only its range is used in proofs.
    Large,
    /// The variables: a loop's counter, and what the loop carries.
    Counter,
    Carried,
    Sum,
    Min,
    Max,
    AtMost,
    Select,
    // The rest work on `tag` bits.
    Mul,
    Div,
    DivUnsigned,
    FloorDiv,
    CeilDiv,
    Rem,
    RemUnsigned,
    /// The remainder of `FloorDiv`.
    Mod,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    ShiftRightUnsigned,
    MulHighUnsigned,
    Truncate,
    ZeroExtend,
  };

  Kind kind = Zero;
  int64_t tag = 0;
  SmallVector<Term, 3> operands;
  /// A `Sum`'s coefficient for each operand.
  SmallVector<int64_t, 2> factors;
  Interval range;
  /// Whether the threads of one instance may disagree on it.
  bool divergent = false;
  /// How deep it is, and how many choices it unfolds into.
  int depth = 0, choices = 0;
  /// The variables that it is a function of, in order.
  SmallVector<int, 2> variables;

  bool isVariable() const { return kind == Counter || kind == Carried; }
  bool isQuotient() const { return kind >= Div && kind <= FloorDiv; }
  bool isRemainder() const { return kind >= Rem && kind <= Mod; }
  bool isBitwise() const { return kind >= And && kind <= Xor; }

  /// Its value, given its operands'. Nothing if that is undefined.
  std::optional<int64_t> evaluate(ArrayRef<int64_t> values) const;
  /// Bounds on its value, given bounds on its operands.
  Interval bound(ArrayRef<Interval> ranges) const;
};

/// The owner of a variable that all roles share.
constexpr int kAllActors = -1;

class Terms {
public:
  Terms();

  const Atom &operator[](int atom) const { return atoms[atom]; }
  int size() const { return atoms.size(); }
  Interval range(Term term) const {
    return atoms[term.atom].range + Interval::point(term.offset);
  }
  bool isDivergent(Term term) const { return atoms[term.atom].divergent; }
  bool isShared(int variable) const {
    return atoms[variable].operands[0].offset == kAllActors;
  }

  Term constant(int64_t value);
  /// Stands for a large positive constant, so that a loop up to it is treated
  /// as one of any length. Constants close together keep their distance.
  Term anchor(int64_t value);
  Term input(int64_t function, ArrayRef<Term> operands, Interval range,
             bool divergent);
  Term variable(Atom::Kind kind, int owner, int number, Interval range);

  /// `a + factor * b`.
  Term add(Term a, Term b, int64_t factor = 1);
  Term subtract(Term a, Term b) { return add(a, b, -1); }
  Term minimum(Term a, Term b) { return extremum(Atom::Min, a, b); }
  Term maximum(Term a, Term b) { return extremum(Atom::Max, a, b); }
  Term atMost(Term a, Term b);
  Term less(Term a, Term b) { return atMost(a + 1, b); }
  Term lessUnsigned(Term a, Term b);
  Term select(Term condition, Term a, Term b);
  Term negate(Term condition) {
    return select(condition, Term::constant(0), Term::constant(1));
  }
  Term both(Term a, Term b) { return select(a, b, Term::constant(0)); }
  Term apply(Atom::Kind kind, unsigned bits, Term a, Term b = {});

  /// Whether comparisons of counters use `anchor` for long loops.
  bool anchorsLongLoops = false;
  /// Loops with a constant trip count up to this are followed exactly.
  static constexpr int64_t kLongestExactLoop = 256;

private:
  using Linear = std::map<int, int64_t>;

  void accumulate(Linear &sum, Term term, int64_t factor) const;
  Term fromLinear(Linear sum);
  Term extremum(Atom::Kind kind, Term a, Term b);
  Term divide(Term a, int64_t divisor);
  Term countSteps(Term length, Term step, unsigned bits);
  void isolateCounter(Term lead, Term &a, Term &b);
  Term intern(Atom atom);

  /// A deque, so that references survive new atoms.
  std::deque<Atom> atoms;
  std::map<std::vector<int64_t>, int> numbers;
  SmallVector<int64_t> anchors;
};

} // namespace mlir::attn::protocol

#endif // ATTN_ANALYSIS_TERMS_H
