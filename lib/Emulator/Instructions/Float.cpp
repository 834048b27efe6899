//===- Float.cpp - Floating-point arithmetic and comparisons --------------===//

#include "Instructions/Instructions.h"

#include "Support/Simd.h"
#include "llvm/ADT/StringSwitch.h"

#include <cmath>

namespace attn::emulator {

namespace {

using ScalarFunction = double (*)(double, double, double);

struct Operation {
  unsigned inputs = 0;
  ScalarFunction scalar = nullptr;
  std::optional<simd::FloatOp> vector;
};

struct Modifiers {
  Type type;
  Rounding rounding = Rounding::NearestEven;
  bool flush = false;
  bool saturate = false;
  bool relu = false;
  bool keepNaN = false;
};

} // namespace

static Type takeFloatType(Decoder &decoder) {
  Type type = decoder.takeType();
  if (!type.isFloat() || type.format > Format::BF16)
    decoder.refuse();
  return type;
}

/// For inputs of at most f32, under rounding to nearest. An inexact result is
/// odd, so that narrowing it meets no false tie.
static double fmaToOdd(double a, double b, double c) {
  double product = a * b, sum = product + c, part = sum - product;
  double error = (product - (sum - part)) + (c - part);
  if (!std::isfinite(sum) || error == 0 || std::bit_cast<uint64_t>(sum) % 2)
    return sum;
  return std::nextafter(sum, std::copysign(HUGE_VAL, error));
}

static Operation findOperation(StringRef name) {
  using Op = simd::FloatOp;
  using D = double;
  return llvm::StringSwitch<Operation>(name)
      .Case("add", {2, [](D a, D b, D) { return a + b; }, Op::Add})
      .Case("sub", {2, [](D a, D b, D) { return a - b; }, Op::Sub})
      .Case("mul", {2, [](D a, D b, D) { return a * b; }, Op::Mul})
      .Cases({"fma", "mad"},
             {3, [](D a, D b, D c) { return std::fma(a, b, c); }, Op::Fma})
      .Case("div", {2, [](D a, D b, D) { return a / b; }})
      .Case("min", {2,
                    [](D a, D b, D c) {
                      return extremum(extremum(a, b, false, false), c, false,
                                      false);
                    },
                    Op::Min})
      .Case("max", {2,
                    [](D a, D b, D c) {
                      return extremum(extremum(a, b, true, false), c, true,
                                      false);
                    },
                    Op::Max})
      .Case("abs", {1, [](D a, D, D) { return std::abs(a); }})
      .Case("neg", {1, [](D a, D, D) { return -a; }})
      .Case("ex2", {1, [](D a, D, D) { return std::exp2(a); }, Op::Exp2})
      .Case("lg2", {1, [](D a, D, D) { return std::log2(a); }})
      .Case("rcp", {1, [](D a, D, D) { return 1 / a; }})
      .Case("sqrt", {1, [](D a, D, D) { return std::sqrt(a); }})
      .Case("rsqrt", {1, [](D a, D, D) { return 1 / std::sqrt(a); }})
      .Case("sin", {1, [](D a, D, D) { return std::sin(a); }})
      .Case("cos", {1, [](D a, D, D) { return std::cos(a); }})
      .Case("tanh", {1, [](D a, D, D) { return std::tanh(a); }});
}

/// The common case: f32, or two of them, a whole warp at a time.
static Handler vectorized(simd::FloatOp op, Modifiers modifiers, Value result,
                          Values inputs) {
  return [=](Step &step) {
    RoundingScope scope(modifiers.rounding);
    for (unsigned word = 0; word < result.words; ++word) {
      std::array<const Lanes<uint32_t> *, 3> in;
      LaneMask poison = 0;
      for (size_t i = 0; i < inputs.size(); ++i) {
        const Words &words = step.words(inputs[i], word);
        in[i] = &words.values;
        poison |= words.poison.lanes();
      }
      Words partial;
      Words &out = step.lanes == allLanes ? step.words(result, word) : partial;
      simd::arithmetic(op, modifiers.flush, out.values, in.data(),
                       inputs.size());
      out.poison = Poison::of(poison);
      if (step.lanes != allLanes)
        step.words(result, word).assign(partial, step.lanes);
    }
  };
}

static double decodeElement(uint64_t bits, Format format, bool flush) {
  bits &= lowBits(infoOf(format).width);
  return decodeFloat(flush ? flushSubnormal(bits, format) : bits, format);
}

// It computes in f64, rounding in the same direction, and then narrows. That
// rounds correctly, though an fma needs `fmaToOdd`.
static Handler elementwise(ScalarFunction function, Modifiers modifiers,
                           Value result, Values inputs) {
  return mapWide(result, inputs, [=](Wide &out, const Wide *in) {
    Type type = modifiers.type;
    RoundingScope scope(modifiers.rounding);
    out = {};
    for (unsigned shift = 0; shift < type.bits();
         shift += type.bits() / type.count)
      for (unsigned lane = 0; lane < warpSize; ++lane) {
        std::array<double, 3> x = {NAN, NAN, NAN};
        bool anyNaN = false;
        for (size_t i = 0; i < inputs.size(); ++i) {
          x[i] = decodeElement(in[i][lane] >> shift, inputs[i].type.format,
                               modifiers.flush);
          anyNaN |= std::isnan(x[i]);
        }
        double value =
            modifiers.keepNaN && anyNaN ? NAN : function(x[0], x[1], x[2]);
        // The sign of a new NaN would otherwise depend on the host.
        if (std::isnan(value) && !anyNaN)
          value = std::copysign(value, -1.0);
        if (modifiers.saturate)
          value = value > 0 ? std::min(value, 1.0) : 0;
        if (modifiers.relu && value <= 0)
          value = 0;
        uint64_t bits = encodeFloat(value, type.format, modifiers.rounding);
        out[lane] |=
            (modifiers.flush ? flushSubnormal(bits, type.format) : bits)
            << shift;
      }
  });
}

Handler decodeFloatArithmetic(Decoder &decoder) {
  Operation operation = findOperation(decoder.name());
  bool isExtremum = decoder.name() == "min" || decoder.name() == "max";
  Modifiers modifiers{takeFloatType(decoder)};
  modifiers.rounding = decoder.takeRounding().value_or(Rounding::NearestEven);
  modifiers.flush = decoder.take("ftz");
  modifiers.saturate = decoder.take("sat");
  modifiers.relu = decoder.take("relu");
  modifiers.keepNaN = isExtremum && decoder.take("NaN");
  decoder.takeAny({"approx", "full"});

  Value result = decoder.def(modifiers.type);
  Values inputs;
  // A second type is that of every input but the last.
  bool isMixed = operation.inputs > 1 && decoder.peekType();
  Type leading = isMixed ? takeFloatType(decoder) : modifiers.type;
  while (inputs.size() + 1 < operation.inputs)
    inputs.push_back(decoder.use(leading));
  inputs.push_back(decoder.use(modifiers.type));
  if (isExtremum && !decoder.done()) {
    decoder.requireTarget({"sm_1"});
    inputs.push_back(decoder.use(modifiers.type));
  }
  if (modifiers.type.is(Format::F32) && modifiers.type.count == 2)
    decoder.requireTarget({"sm_1"});
  if (operation.vector && !isMixed && modifiers.type.is(Format::F32) &&
      !modifiers.saturate && !modifiers.relu && !modifiers.keepNaN)
    return vectorized(*operation.vector, modifiers, result, std::move(inputs));
  if (operation.vector == simd::FloatOp::Fma &&
      !modifiers.type.is(Format::F64) &&
      modifiers.rounding == Rounding::NearestEven)
    operation.scalar = fmaToOdd;
  return elementwise(operation.scalar, modifiers, result, std::move(inputs));
}

static Handler decodeCopySign(Decoder &decoder) {
  Type type = takeFloatType(decoder);
  uint64_t magnitude = lowBits(type.bits() - 1);
  Value result = decoder.def(type);
  return mapLanes(result, {decoder.use(type), decoder.use(type)},
                  [=](uint64_t sign, uint64_t value) {
                    return (sign & ~magnitude) | (value & magnitude);
                  });
}

static Handler decodeTest(Decoder &decoder) {
  enum : uint8_t { Finite, Infinite, Number, NotNumber };
  unsigned test =
      decoder.takeOne({"finite", "infinite", "number", "notanumber"});
  Modifiers modifiers{takeFloatType(decoder)};
  Value result = decoder.def(predicateType);
  return mapLanes(result, {decoder.use(modifiers.type)}, [=](uint64_t bits) {
    double value = decodeElement(bits, modifiers.type.format, false);
    if (test == Finite || test == Infinite)
      return test == Finite ? std::isfinite(value) : std::isinf(value);
    return std::isnan(value) == (test == NotNumber);
  });
}

namespace {

/// A comparison is the set of outcomes for which it holds.
enum Outcome : uint8_t { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };

struct Comparison {
  /// The lanes in which it holds for the element at bit `shift`.
  LaneMask apply(const Wide &a, const Wide &b, unsigned shift) const;

  unsigned outcomes;
  Modifiers modifiers;
};

} // namespace

LaneMask Comparison::apply(const Wide &a, const Wide &b, unsigned shift) const {
  auto compare = [&](auto key) {
    LaneMask holds = 0;
    for (unsigned lane = 0; lane < warpSize; ++lane) {
      auto x = key(a[lane]), y = key(b[lane]);
      unsigned outcome = (x < y) * Less | (x == y) * Equal | (x > y) * Greater;
      holds |= LaneMask(((outcome != 0 ? outcome : Unordered) & outcomes) != 0)
               << lane;
    }
    return holds;
  };
  if (modifiers.type.is(Format::F32) && !modifiers.flush)
    return compare([&](uint64_t bits) { return asFloat(bits >> shift); });
  if (modifiers.type.isFloat())
    return compare([&](uint64_t bits) {
      return decodeElement(bits >> shift, modifiers.type.format,
                           modifiers.flush);
    });
  uint64_t sign = uint64_t(modifiers.type.isSigned()) << 63;
  return compare([=](uint64_t bits) { return bits ^ sign; });
}

static Handler decodeSetPredicate(Decoder &decoder) {
  // In the order of their sets of outcomes.
  std::optional<unsigned> found =
      decoder.takeAny({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu",
                       "equ", "leu", "gtu", "neu", "geu"});
  constexpr std::array unsignedSets = {1U, 3U, 4U, 6U};
  Comparison comparison{
      found ? *found + 1
            : unsignedSets[decoder.takeOne({"lo", "ls", "hi", "hs"})]};
  Type type = comparison.modifiers.type = decoder.takeType();
  if (type.bytes > 8)
    decoder.refuse();
  comparison.modifiers.flush = decoder.take("ftz");
  enum : uint8_t { And, Or, Xor };
  std::optional<unsigned> logic = decoder.takeAny({"and", "or", "xor"});
  Value first = decoder.def(predicateType), second = decoder.secondDef();
  Value a = decoder.use(type), b = decoder.use(type);
  Value c = logic ? decoder.use(predicateType) : Value();

  return [=](Step &step) {
    Wide x, y;
    step.read(a, x);
    step.read(b, y);
    LaneMask poison = step.undefined(a) | step.undefined(b);
    LaneMask other = c ? step.test(c) : 0;
    if (c) {
      LaneMask decided = logic == And ? ~other : logic == Or ? other : 0;
      poison = (poison & ~decided) | step.undefined(c);
    }
    auto combine = [&](LaneMask holds) {
      return logic == And ? holds & other
                          : (logic == Or ? holds | other : holds ^ other);
    };
    LaneMask holds = comparison.apply(x, y, 0);
    step.setPredicate(first, combine(holds), poison);
    if (second)
      step.setPredicate(second,
                        combine(type.count == 2
                                    ? comparison.apply(x, y, type.bits() / 2)
                                    : ~holds),
                        poison);
  };
}

void addFloatInstructions(DecodeTable &table) {
  for (StringRef name :
       {"fma", "ex2", "lg2", "rcp", "sqrt", "rsqrt", "sin", "cos", "tanh"})
    table[name] = decodeFloatArithmetic;
  table["copysign"] = decodeCopySign;
  table["testp"] = decodeTest;
  table["setp"] = decodeSetPredicate;
}

} // namespace attn::emulator
