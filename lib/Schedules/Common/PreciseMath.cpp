//===- PreciseMath.cpp - Elementary functions of f64 ----------------------===//
//
// Each but `rsqrt` reduces its argument and sums a Taylor series. The leading
// terms are in double-double arithmetic, so that only the last rounding
// matters.
//
//===----------------------------------------------------------------------===//

#include "Common/PreciseMath.h"
#include "Common/Bitcast.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>
#include <numbers>

namespace mlir::attn::schedules {

using namespace staged;

constexpr int kFractionBits = 52, kExponentBias = 1023;

static Expr real(double number) {
  return Expr(number).as(builder().getF64Type());
}

static Expr nearestInteger(const Expr &x) {
  return math::RoundEvenOp::create(builder(), x.value());
}

static Expr copySign(const Expr &magnitude, const Expr &sign) {
  return math::CopySignOp::create(builder(), magnitude.value(), sign.value());
}

namespace {
/// `high + low`, where `low` is about the rounding error of `high`.
struct DoubleDouble {
  /// Here and in `+`, the left operand must be the larger, or 0.
  static DoubleDouble sum(const Expr &a, const Expr &b) {
    Expr high = a + b;
    return {high, b - (high - a)};
  }
  DoubleDouble operator+(const DoubleDouble &b) const {
    DoubleDouble highs = sum(high, b.high);
    return sum(highs.high, highs.low + (low + b.low));
  }
  DoubleDouble operator*(const DoubleDouble &b) const {
    Expr product = high * b.high;
    return {product,
            fma(high, b.low, fma(low, b.high, fma(high, b.high, -product)))};
  }
  DoubleDouble operator/(const DoubleDouble &b) const {
    Expr inverse = 1.0 / b.high, quotient = high * inverse;
    Expr rest = fma(-quotient, b.high, high) + fma(-quotient, b.low, low);
    return {quotient, rest * inverse};
  }
  Expr rounded() const { return high + low; }

  Expr high;
  Expr low = real(0);
};

/// `fraction` times 2 to the integer `exponent`.
struct Scaled {
  DoubleDouble fraction;
  Expr exponent;
};
} // namespace

static DoubleDouble ln2() {
  return {real(std::numbers::ln2), real(2.3190468138462996e-17)};
}

static DoubleDouble log2e() {
  return {real(std::numbers::log2e), real(2.0355273740931033e-17)};
}

/// The sum of `coefficient(n) x^(n - first)`, for n from `first` to `last`.
static Expr sumSeries(const Expr &x, int first, int last,
                      function_ref<double(int)> coefficient) {
  Expr sum = real(coefficient(last));
  for (int n = last - 1; n >= first; --n)
    sum = fma(sum, x, coefficient(n));
  return sum;
}

//===----------------------------------------------------------------------===//
// Logarithms
//===----------------------------------------------------------------------===//

/// Splits a positive `x` into `m 2^e` with `m` near 1, and gives ln(m) and e.
static std::pair<DoubleDouble, DoubleDouble> splitLogarithm(const Expr &x) {
  Type f64 = builder().getF64Type(), i32 = builder().getI32Type();
  Expr subnormal = x < std::numeric_limits<double>::min();
  Expr bits = bitcast(select(subnormal, x * 0x1p54, x), builder().getI64Type());
  Expr e =
      (bits - std::bit_cast<int64_t>(std::numbers::sqrt2 / 2)) >> kFractionBits;
  Expr m = bitcast(bits - (e << kFractionBits), f64);
  e = e.cast(i32) - select(subnormal, 54, 0);

  // ln(m) = 2 atanh(z)
  DoubleDouble z = DoubleDouble{m - 1.0} / DoubleDouble::sum(real(1), m),
               square = z * z;
  Expr tail =
      sumSeries(square.high, 2, 11, [](int n) { return 2.0 / (2 * n + 1); });
  DoubleDouble series = DoubleDouble::sum(
      real(2.0 / 3), fma(tail, square.high, 3.700743415417188e-17));
  return {DoubleDouble{z.high * 2.0, z.low * 2.0} + square * z * series,
          DoubleDouble{e.cast(f64)}};
}

/// `logarithm`, unless `x` is not positive or not finite.
static Expr withSpecialCases(const Expr &x, const Expr &logarithm) {
  return select(x > 0.0, select(x < INFINITY, logarithm, x),
                select(x == 0.0, real(-INFINITY), real(NAN)));
}

static DoubleDouble longLog(const Expr &x) {
  auto [ofFraction, exponent] = splitLogarithm(x);
  DoubleDouble sum = exponent * ln2() + ofFraction;
  return {withSpecialCases(x, sum.high), sum.low};
}

Expr precise::log(const Expr &x) { return longLog(x).high; }

Expr precise::log2(const Expr &x) {
  auto [ofFraction, exponent] = splitLogarithm(x);
  return withSpecialCases(x, (exponent + ofFraction * log2e()).high);
}

//===----------------------------------------------------------------------===//
// Powers
//===----------------------------------------------------------------------===//

/// For an i32 within the range of normal exponents.
static Expr powerOfTwo(const Expr &exponent) {
  Expr biased = (exponent + kExponentBias).cast(builder().getI64Type());
  return bitcast(biased << kFractionBits, builder().getF64Type());
}

/// `x` must be of moderate size.
static Scaled splitExponential(const DoubleDouble &x) {
  Expr k = nearestInteger(x.high * std::numbers::log2e);
  DoubleDouble r =
      DoubleDouble::sum(fma(-k, ln2().high, x.high), fma(-k, ln2().low, x.low));
  Expr tail =
      sumSeries(r.high, 3, 15, [](int n) { return 1 / std::tgamma(n + 1); });
  DoubleDouble series = DoubleDouble::sum(real(0.5), tail * r.high);
  return {DoubleDouble{real(1)} + (r + r * r * series),
          k.cast(builder().getI32Type())};
}

static Expr longExp(const DoubleDouble &x) {
  constexpr double kBeyondOverflow = 800;
  Expr high = clamp(x.high, -kBeyondOverflow, kBeyondOverflow);
  auto [fraction, k] =
      splitExponential({high, select(high == x.high, x.low, 0.0)});
  // In two steps, since 2^k alone may be out of range.
  Expr half = k >> 1;
  Expr power = fraction.high * powerOfTwo(half) * powerOfTwo(k - half);
  return select(x.high != x.high, x.high, power); // NOLINT: true of NaN
}

Expr precise::exp(const Expr &x) { return longExp({x}); }

Expr precise::exp2(const Expr &x) { return longExp(DoubleDouble{x} * ln2()); }

Expr precise::tanh(const Expr &x) {
  constexpr double kLinearBelow = 0x1p-27, kOneAbove = 20;
  auto [fraction, k] = splitExponential({min(abs(x), kOneAbove) * 2.0});
  DoubleDouble power = fraction * DoubleDouble{powerOfTwo(k)};
  DoubleDouble ratio =
      (power + DoubleDouble{real(-1)}) / (power + DoubleDouble{real(1)});
  return select(abs(x) >= kLinearBelow, copySign(ratio.rounded(), x), x);
}

Expr precise::rsqrt(const Expr &x) {
  return 1.0 / Expr(math::SqrtOp::create(builder(), x.value()));
}

Expr precise::pow(const Expr &x, const Expr &y) {
  Expr power = longExp(longLog(abs(x)) * DoubleDouble{y});
  Expr whole = nearestInteger(y) == y;
  Expr odd = whole & (nearestInteger(y * 0.5) != y * 0.5);
  power = select((x < 0.0) & (x > -INFINITY) & !whole, real(NAN),
                 select(odd, copySign(power, x), power));
  Expr one = (y == 0.0) | (x == 1.0) | ((x == -1.0) & (abs(y) == INFINITY));
  return select(one, real(1), power);
}

//===----------------------------------------------------------------------===//
// Periodic functions
//===----------------------------------------------------------------------===//

/// The sine of `x` plus that many quarter turns.
static Expr shiftedSine(const Expr &x, int quarters) {
  constexpr std::array kHalfPi{std::numbers::pi / 2, 6.123233995736766e-17,
                               -1.4973849048591698e-33};
  Expr k = nearestInteger(x * (2 * std::numbers::inv_pi));
  DoubleDouble r =
      DoubleDouble{fma(-k, kHalfPi[0], x)} +
      DoubleDouble{-k} * DoubleDouble{real(kHalfPi[1]), real(kHalfPi[2])};
  DoubleDouble square = r * r;
  auto tail = [&](int odd) {
    return sumSeries(square.high, 2, 10, [&](int n) {
      return (n % 2 ? -1 : 1) / std::tgamma(2 * n + odd + 1);
    });
  };
  DoubleDouble sine =
      r + r * square *
              DoubleDouble::sum(real(-1.0 / 6), fma(tail(1), square.high,
                                                    -9.25185853854297e-18));
  DoubleDouble cosine =
      DoubleDouble{real(1)} +
      square * DoubleDouble::sum(real(-0.5), tail(0) * square.high);
  Expr quadrant =
      clamp(k, -0x1p62, 0x1p62).cast(builder().getI64Type()) + quarters;
  Expr value = select((quadrant & 1) == 0, sine.high, cosine.high);
  return select((quadrant & 2) == 0, value, -value);
}

Expr precise::sin(const Expr &x) { return shiftedSine(x, 0); }
Expr precise::cos(const Expr &x) { return shiftedSine(x, 1); }

} // namespace mlir::attn::schedules
