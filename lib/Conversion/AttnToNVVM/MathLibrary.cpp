//===- MathLibrary.cpp - The functions that the hardware lacks ------------===//
//
// Most are built from the special-function unit's exp2 and log2, with a series
// where those would lose the result's leading digits.
//
//===----------------------------------------------------------------------===//

#include "Lowering.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::lowering;
namespace numbers = std::numbers;

/// The constant term comes first.
static Expr polynomial(const Expr &x, ArrayRef<double> coefficients) {
  Expr sum = coefficients.back();
  for (double coefficient : llvm::reverse(coefficients.drop_back()))
    sum = fma(sum, x, coefficient);
  return sum;
}

static Expr withSignOf(const Expr &magnitude, const Expr &sign) {
  return emit<math::CopySignOp>(magnitude.value(), sign.value());
}

static Expr squareRoot(const Expr &x) { return emit<math::SqrtOp>(x.value()); }
static Expr nearestInteger(const Expr &x) {
  return emit<math::RoundEvenOp>(x.value());
}

static Expr isNaN(const Expr &x) {
  return emit<arith::CmpFOp>(arith::CmpFPredicate::UNO, x.value(), x.value());
}

static Expr naturalExp(const Expr &x) { return fastExp2(x * numbers::log2e); }
static Expr naturalLog(const Expr &x) { return fastLog2(x) * numbers::ln2; }

/// ln(1 + x) = 2 atanh(x / (2 + x)), for small x.
static Expr logSeries(const Expr &x) {
  Expr factor = 2.0 / (x + 2.0), twice = x * factor;
  return twice * polynomial(twice * twice, {1, 1. / 12, 1. / 80, 1. / 448});
}

static Expr logOnePlus(const Expr &x) {
  return select(abs(x) < 0.25, logSeries(x), naturalLog(x + 1.0));
}

/// Its error is relative even near 1.
static Expr carefulLog2(const Expr &x) {
  return select(abs(x - 1.0) < 0.25, logSeries(x - 1.0) * numbers::log2e,
                fastLog2(x));
}

static Expr expMinusOne(const Expr &x) {
  return select(
      abs(x) < 0.25,
      x * polynomial(x, {1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720}),
      naturalExp(x) - 1.0);
}

/// (e^|x| + sign e^-|x|) / 2, which overflows no sooner than it must.
static Expr hyperbolic(const Expr &x, double sign) {
  Expr half = fastExp2(fma(abs(x), numbers::log2e, -1.0));
  return half + sign / 4 / half;
}

/// With the square negated, this is the series of the sine.
static Expr oddSeries(const Expr &x, const Expr &square) {
  return x * polynomial(square, {1, 1. / 6, 1. / 120, 1. / 5040, 1. / 362880});
}

static Expr hyperbolicSine(const Expr &x) {
  return select(abs(x) < 1.0, oddSeries(x, x * x),
                withSignOf(hyperbolic(x, -1), x));
}

static Expr tangent(const Expr &x) {
  Expr quarters = reduceToTurns(x) * 4.0, whole = nearestInteger(quarters);
  Expr angle = ((quarters - whole) * (numbers::pi / 2)).cast(x.type());
  Expr square = -(angle * angle), sine = oddSeries(angle, square);
  Expr cosine = polynomial(square, {1, 1. / 2, 1. / 24, 1. / 720, 1. / 40320});
  Expr odd = abs(whole) == 1.0;
  return select(odd, -cosine, sine) / select(odd, sine, cosine);
}

static Expr arcTangent(const Expr &y, const Expr &x) {
  // A least-squares fit of atan(q) / q in q^2, from 0 to 1.
  constexpr std::array kFit{0.999999881,  -0.333318502,  0.199675202,
                            -0.140064359, 0.0987745449,  -0.0589512959,
                            0.0238663536, -0.00458371267};
  Expr low = min(abs(x), abs(y)), high = max(abs(x), abs(y));
  Expr ratio = select(low == high, select(low == 0.0, low, 1.0), low / high);
  Expr angle = ratio * polynomial(ratio * ratio, kFit);
  angle = select(abs(y) > abs(x), numbers::pi / 2 - angle, angle);
  angle = select(withSignOf(1.0, x) < 0.0, numbers::pi - angle, angle);
  return select(isNaN(x) | isNaN(y), NAN, withSignOf(angle, y));
}

/// The other side of a right triangle whose hypotenuse is 1.
static Expr otherSide(const Expr &x) {
  return squareRoot((1.0 - x) * (x + 1.0));
}

/// From here on, x^2 + 1 is x^2.
constexpr double kLarge = 0x1p13;

static Expr areaSine(const Expr &x) {
  Expr a = abs(x), rest = a * a / (squareRoot(fma(a, a, 1.0)) + 1.0);
  return withSignOf(
      select(a < kLarge, logOnePlus(a + rest), naturalLog(a) + numbers::ln2),
      x);
}

static Expr areaCosine(const Expr &x) {
  Expr excess = select(x < 1.0, NAN, x - 1.0);
  return select(x < kLarge, logOnePlus(excess + squareRoot(excess * (x + 1.0))),
                naturalLog(x) + numbers::ln2);
}

static Expr areaTangent(const Expr &x) {
  return withSignOf(logOnePlus(abs(x) * 2.0 / (1.0 - abs(x))) * 0.5, x);
}

static Expr complementaryError(const Expr &x) {
  // A least-squares fit of erfc(x) e^(x^2) / t in t, for x from 0 to 10.
  constexpr std::array kFit{0.282082379,  0.282453597,   0.242481753,
                            0.205348656,  -0.0333648957, 0.288455546,
                            -0.496767968, 0.289411455,   -0.0601005517};
  Expr t = 2.0 / (abs(x) + 2.0);
  Expr tail = t * polynomial(t, kFit) * naturalExp(-(x * x));
  return select(x < 0.0, 2.0 - tail, tail);
}

static Expr errorFunction(const Expr &x) {
  Expr series =
      polynomial(x * x, {1, -1. / 3, 1. / 10, -1. / 42, 1. / 216, -1. / 1320});
  return select(abs(x) < 0.5, x * (series * (2 * numbers::inv_sqrtpi)),
                withSignOf(1.0 - complementaryError(abs(x)), x));
}

/// The special cases are those of C's `pow`. The exponent may be an integer.
static Expr power(const Expr &x, const Expr &exponent) {
  Expr y = exponent.cast(x.type()), whole = nearestInteger(y) == y;
  Expr odd = exponent.type().isInteger()
                 ? (exponent & 1) != 0
                 : whole & (nearestInteger(y * 0.5) != y * 0.5);
  Expr size = select(abs(x) == 1.0, select(isNaN(y), y, 1.0),
                     fastExp2(y * carefulLog2(abs(x))));
  Expr result = select((x < 0.0) & (x > -INFINITY) & !whole, NAN,
                       select(odd, withSignOf(size, x), size));
  return select((y == 0.0) | (x == 1.0), 1.0, result);
}

/// `x` may have been widened from the type that `op` asks about.
static Expr isNormal(Operation *op, const Expr &x) {
  auto type = cast<FloatType>(getElementTypeOrSelf(op->getOperand(0)));
  double least = APFloat::getSmallestNormalized(type.getFloatSemantics())
                     .convertToDouble();
  return (abs(x) >= least) & (abs(x) < INFINITY);
}

Expr lowering::composeFunction(Operation *op, ArrayRef<Expr> operands) {
  const Expr &x = operands.front();
  return TypeSwitch<Operation *, Expr>(op)
      .Case([&](math::ExpM1Op) { return expMinusOne(x); })
      .Case([&](math::Log1pOp) { return logOnePlus(x); })
      .Case([&](math::Log10Op) {
        return carefulLog2(x) * (numbers::ln2 / numbers::ln10);
      })
      .Case<math::PowFOp, math::FPowIOp>(
          [&](auto) { return power(x, operands[1]); })
      .Case([&](math::CbrtOp) {
        return withSignOf(fastExp2(fastLog2(abs(x)) * (1. / 3)), x);
      })
      .Case([&](math::TanOp) { return tangent(x); })
      .Case([&](math::AsinOp) { return arcTangent(x, otherSide(x)); })
      .Case([&](math::AcosOp) { return arcTangent(otherSide(x), x); })
      .Case([&](math::AtanOp) { return arcTangent(x, 1.0); })
      .Case([&](math::Atan2Op) { return arcTangent(x, operands[1]); })
      .Case([&](math::SinhOp) { return hyperbolicSine(x); })
      .Case([&](math::CoshOp) { return hyperbolic(x, 1); })
      .Case([&](math::AsinhOp) { return areaSine(x); })
      .Case([&](math::AcoshOp) { return areaCosine(x); })
      .Case([&](math::AtanhOp) { return areaTangent(x); })
      .Case([&](math::ErfOp) { return errorFunction(x); })
      .Case([&](math::ErfcOp) { return complementaryError(x); })
      .Case([&](math::IsNaNOp) { return isNaN(x); })
      .Case([&](math::IsInfOp) { return abs(x) == INFINITY; })
      .Case([&](math::IsFiniteOp) { return abs(x) < INFINITY; })
      .Case([&](math::IsNormalOp) { return isNormal(op, x); })
      .Case([&](math::ClampFOp) {
        return select(isNaN(x), x, clamp(x, operands[1], operands[2]));
      })
      .Default(Expr());
}
