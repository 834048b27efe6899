//===- Terms.h - What one element of a tensor is made of ------------------===//
//
// Producers write attention in many ways: reshaped, transposed, named, generic,
// fused or not. So raising from linalg looks for no fixed sequence of ops. It
// asks for the element at symbolic indices, and the ops that merely move or
// combine elements answer with a term.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_LIB_INTEGRATION_TERMS_H
#define ATTN_LIB_INTEGRATION_TERMS_H

#include "Indices.h"

namespace mlir::linalg {
class LinalgOp;
} // namespace mlir::linalg

namespace mlir::attn::raising {

struct Term {
  enum class Kind : uint8_t {
    /// `value` at `indices`.
    Element,
    /// The scalar `value`.
    Outside,
    Constant,
    /// The number `indices[0]`.
    Position,
    /// The scalar form of `op`, on `operands`.
    Apply
  };
  Kind kind;
  Type type;
  Value value;
  SmallVector<Index, 4> indices;
  Attribute constant;
  Operation *op = nullptr;
  SmallVector<Term *, 3> operands;
  /// What `Terms::step` found.
  std::optional<Term *> next;

  template <typename... Ops>
  bool is() const {
    return isa_and_nonnull<Ops...>(op);
  }
};

/// `initial`, combined with `body` at every value of `variable`.
struct Reduction {
  Operation *combiner;
  Term *initial, *body;
  Index variable;
};

class Terms {
public:
  explicit Terms(Sizes &sizes) : sizes(sizes) {}

  Term *element(Value tensor, ArrayRef<Index> indices);
  /// An element with new axes for its indices.
  Term *anyElement(Value tensor);
  Term *add(Term term) { return &terms.emplace_back(std::move(term)); }

  /// Looks through the op that makes an element. Null if that cannot be done.
  Term *step(Term *element);
  /// Steps as far as possible, and skips conversions between floats.
  Term *open(Term *term);
  Term *operand(Term *term, unsigned number) {
    return open(term->operands[number]);
  }
  /// `inner`, converted as the open form of `term` is on its way to `term`.
  Term *reopen(Term *term, Term *inner);
  /// A copy of `term` with another operand.
  Term *withOperand(Term *term, unsigned number, Term *operand);

  /// The open terms that `root` is made of, each once. With `most`, it stops
  /// after that many.
  SetVector<Term *> partsOf(Term *root, size_t most = SIZE_MAX);
  /// The axes on which `term` may depend.
  Index axesOf(Term *term);
  /// Its value, if it is constant. True is 1.
  std::optional<double> numberOf(Term *term);
  /// Whether the two are equal, but for rounding.
  bool areEqual(Term *a, Term *b);

  /// If `term` reduces over one loop. That gets `variable`, or else a new one.
  std::optional<Reduction> asReduction(Term *term,
                                       const Index *variable = nullptr);

  Sizes &sizes;
  Axes axes;
  /// Dynamic sizes that were taken to be equal, rather than broadcast.
  SmallVector<std::pair<Size, Size>> assumptions;

private:
  /// Bounds time and recursion. Beyond it, elements stay closed.
  static constexpr size_t kMostTerms = 2048;
  using Loops = SmallVector<std::optional<Index>>;
  using Body = DenseMap<Value, Term *>;

  Term *outside(Value scalar);
  Term *apply(Operation *op, ArrayRef<Term *> operands);
  Term *stepReshape(Term *element, Operation *op);
  Term *extract(Value tensor, ArrayRef<Term *> indices);
  std::optional<Loops> bindLoops(linalg::LinalgOp op, Term *element);
  Term *read(linalg::LinalgOp op, OpOperand &operand, const Loops &loops);
  Body evaluate(linalg::LinalgOp op, const Loops &loops);
  Term *find(const Body &body, Operation *owner, Value value);

  std::deque<Term> terms;
  DenseMap<Value, SmallVector<Term *, 1>> elements;
  DenseMap<std::pair<Term *, Term *>, bool> compared;
};

} // namespace mlir::attn::raising

#endif // ATTN_LIB_INTEGRATION_TERMS_H
