//===- Expr.h - C++ expressions and control flow that emit IR -------------===//
//
// While a `Staging` is alive, operators on `Expr`s append `arith` ops to it,
// and `loop` and `when` append `scf` ops:
//
//   Var sum = 0;
//   loop(0, count, [&](Expr i) { when(i % 2 == 0, [&] { sum = sum + i; }); });
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_STAGED_EXPR_H
#define ATTN_STAGED_EXPR_H

#include "attn/Dialect/IR/Attn.h"
#include "mlir/IR/Builders.h"

#include <source_location>
#include <variant>

namespace mlir::attn::staged {

class Var;

/// Says where this thread's expressions go, for as long as it lives.
class Staging {
public:
  Staging(const OpBuilder &at, Location location);
  Staging(const Staging &) = delete;
  Staging &operator=(const Staging &) = delete;
  ~Staging();

  static Staging &current();

  ImplicitLocOpBuilder builder;
  /// What the code is emitted for, such as an `attn.attention`.
  Location origin;
  SmallVector<Var *> variables;

private:
  Staging *outer;
};

inline ImplicitLocOpBuilder &builder() { return Staging::current().builder; }

/// The last parameter of what emits an op. Callers leave it out, and errors
/// about that op then point at their line.
using Here = std::source_location;

/// While it lives, new ops come from `here`, as called from the location that
/// the `Staging` was given.
class Located {
public:
  explicit Located(Here here);
  Located(const Located &) = delete;
  Located &operator=(const Located &) = delete;
  ~Located();

private:
  Location outer;
};

/// An SSA value, or a literal that takes the type of whatever it meets. But
/// a real number turns an integer into an `f32`. On its own, an integer is an
/// `index` and a real number an `f32`.
class Expr {
public:
  Expr() = default;
  Expr(Value value) {
    if (value)
      content = value;
  }
  template <typename T>
  Expr(TypedValue<T> value) : Expr(Value(value)) {}
  template <std::derived_from<OpState> Op>
  Expr(Op op) : content(Value(op->getResult(0))) {}
  Expr(std::same_as<bool> auto literal) : content(literal) {}
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Expr(T literal) : content(int64_t(literal)) {}
  Expr(std::floating_point auto literal) : content(double(literal)) {}

  /// Whether it holds anything.
  bool exists() const { return content.index() != 0; }
  /// Its value, if that is an integer or a truth value known now.
  std::optional<int64_t> known() const;
  bool is(int64_t number) const { return known() == number; }

  /// Null if it holds nothing.
  Value value() const;
  Type type() const;
  /// Converts its elements, and repeats a scalar or a row's value over a tile.
  Value as(Type type) const;
  /// Converts its elements and keeps its shape.
  Expr cast(Type element) const;
  bool isLiteral() const { return content.index() > 1; }
  Expr operator!() const;

private:
  std::variant<std::monostate, Value, bool, int64_t, double> content;
};

// Operands are brought to one type. Integers compare and shift as signed, but
// `/`, `%` and `ceilDiv` are for those that are not negative.
Expr operator+(const Expr &a, const Expr &b);
Expr operator-(const Expr &a, const Expr &b);
Expr operator*(const Expr &a, const Expr &b);
Expr operator/(const Expr &a, const Expr &b);
Expr operator%(const Expr &a, const Expr &b);
Expr operator&(const Expr &a, const Expr &b);
Expr operator|(const Expr &a, const Expr &b);
Expr operator^(const Expr &a, const Expr &b);
Expr operator<<(const Expr &a, const Expr &b);
Expr operator>>(const Expr &a, const Expr &b);
Expr operator==(const Expr &a, const Expr &b);
Expr operator!=(const Expr &a, const Expr &b);
Expr operator<(const Expr &a, const Expr &b);
Expr operator<=(const Expr &a, const Expr &b);
inline Expr operator>(const Expr &a, const Expr &b) { return b < a; }
inline Expr operator>=(const Expr &a, const Expr &b) { return b <= a; }
Expr operator-(const Expr &a);
// Of a number and NaN, these give the number.
Expr min(const Expr &a, const Expr &b);
Expr max(const Expr &a, const Expr &b);

Expr fma(const Expr &a, const Expr &b, const Expr &c);
Expr select(const Expr &condition, const Expr &a, const Expr &b);
inline Expr ceilDiv(const Expr &a, const Expr &b) { return (a + (b - 1)) / b; }
inline Expr clamp(const Expr &a, const Expr &low, const Expr &high) {
  return min(max(a, low), high);
}
Expr abs(const Expr &a);
// These four are approximate.
Expr reciprocal(const Expr &a);
Expr exp2(const Expr &a);
Expr log2(const Expr &a);
Expr tanh(const Expr &a);

/// An expression that loops and branches carry, if they assign to it. It keeps
/// the type of its first value.
class Var : public Expr {
public:
  Var(const Expr &initial = {});
  template <typename T>
    requires(!std::derived_from<T, Expr>)
  Var(const T &initial) : Var(Expr(initial)) {}
  Var(const Var &other) : Var(Expr(other)) {}
  ~Var();

  Var &operator=(const Expr &next);
  Var &operator=(const Var &next) { return *this = Expr(next); }
  template <typename T>
    requires(!std::derived_from<T, Expr>)
  Var &operator=(const T &next) {
    return *this = Expr(next);
  }
};

using Body = function_ref<void()>;

/// Runs `body` for `begin`, `begin + step` and so on, below `end`.
void loop(const Expr &begin, const Expr &end, const Expr &step,
          function_ref<void(Expr)> body);
inline void loop(const Expr &begin, const Expr &end,
                 function_ref<void(Expr)> body) {
  loop(begin, end, 1, body);
}

/// Like `loop`, as an `attn.tile_loop`. It stands outside `on`, and carries
/// only scalars.
void tileLoop(const Expr &begin, const Expr &end, const Expr &step,
              function_ref<void(Expr)> body, Here here = Here::current());
inline void tileLoop(const Expr &begin, const Expr &end,
                     function_ref<void(Expr)> body,
                     Here here = Here::current()) {
  tileLoop(begin, end, 1, body, here);
}

void loopWhile(function_ref<Expr()> condition, Body body);

/// A condition that is known now leaves no branch.
void when(const Expr &condition, Body then, Body otherwise = nullptr);

} // namespace mlir::attn::staged

#endif // ATTN_STAGED_EXPR_H
