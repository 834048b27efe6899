//===- Integer.cpp - Integer arithmetic and bit manipulation --------------===//

#include "Instructions/Instructions.h"

namespace attn::emulator {

using Bits = uint64_t;

static Type takeIntegerType(Decoder &decoder) {
  Type type = decoder.takeType();
  if (type.isFloat() || type.bytes > 8)
    decoder.refuse();
  return type;
}

static bool namesFloat(const Decoder &decoder) {
  return decoder.peekType().value_or(b32Type).isFloat();
}

template <typename Function>
static Handler unary(Decoder &decoder, Type type, Function function) {
  Value result = decoder.def(type);
  return mapLanes(result, {decoder.use(type)}, function);
}

template <typename Function>
static Handler binary(Decoder &decoder, Type type, Function function,
                      Spread spread = Spread::Whole) {
  Value result = decoder.def(type);
  return mapLanes(result, {decoder.use(type), decoder.use(type)}, function,
                  spread);
}

static Handler decodeAddSub(Decoder &decoder) {
  if (namesFloat(decoder))
    return decodeFloatArithmetic(decoder);
  Type type = takeIntegerType(decoder);
  bool adds = decoder.name() == "add";
  if (type.isSigned() && type.bytes == 4 && decoder.take("sat"))
    return binary(decoder, type, [adds](Bits a, Bits b) {
      return std::clamp<int64_t>(adds ? a + b : a - b, INT32_MIN, INT32_MAX);
    });
  return adds ? binary(decoder, type, std::plus<Bits>())
              : binary(decoder, type, std::minus<Bits>());
}

static Bits highProduct(Type type, Bits a, Bits b) {
  if (type.bytes < 8)
    return a * b >> type.bits();
  return type.isSigned() ? Bits(__int128_t(int64_t(a)) * int64_t(b) >> 64)
                         : Bits(__uint128_t(a) * b >> 64);
}

static Handler decodeMultiply(Decoder &decoder) {
  if (namesFloat(decoder))
    return decodeFloatArithmetic(decoder);
  enum : uint8_t { Low, High, Widening };
  unsigned part = decoder.takeOne({"lo", "hi", "wide"});
  Type type = takeIntegerType(decoder);
  if (part == Widening && type.bytes == 8)
    decoder.refuse();
  Type wide = part == Widening ? type.resized(2 * type.bytes) : type;
  Value result = decoder.def(wide);
  Value a = decoder.use(type), b = decoder.use(type);
  Value c =
      decoder.name() == "mad" ? decoder.use(wide) : decoder.constant(0, wide);
  if (part == High)
    return mapLanes(result, {a, b, c}, [type](Bits x, Bits y, Bits z) {
      return highProduct(type, x, y) + z;
    });
  return mapLanes(result, {a, b, c},
                  [](Bits x, Bits y, Bits z) { return x * y + z; });
}

// Division by zero gives an unspecified value, not a fault.
static Handler decodeDivide(Decoder &decoder) {
  if (decoder.name() == "div" && namesFloat(decoder))
    return decodeFloatArithmetic(decoder);
  Type type = takeIntegerType(decoder);
  bool wantsRemainder = decoder.name() == "rem";
  return binary(decoder, type, [=](Bits a, Bits b) {
    if (b == 0)
      return ~Bits(0);
    Bits quotient = a / b;
    if (type.isSigned())
      quotient = int64_t(b) == -1 ? -a : int64_t(a) / int64_t(b);
    return wantsRemainder ? a - quotient * b : quotient;
  });
}

static Handler decodeMinMax(Decoder &decoder) {
  if (namesFloat(decoder))
    return decodeFloatArithmetic(decoder);
  Type type = takeIntegerType(decoder);
  bool isMax = decoder.name() == "max";
  Bits sign = Bits(type.isSigned()) << 63;
  Bits least = type.isSigned() && decoder.take("relu") ? sign : 0;
  return binary(decoder, type, [=](Bits a, Bits b) {
    Bits chosen = ((a ^ sign) < (b ^ sign)) == isMax ? b : a;
    return std::max(chosen ^ sign, least) ^ sign;
  });
}

static Handler decodeSign(Decoder &decoder) {
  if (namesFloat(decoder))
    return decodeFloatArithmetic(decoder);
  bool negates = decoder.name() == "neg";
  return unary(decoder, takeIntegerType(decoder),
               [=](Bits a) { return negates || int64_t(a) < 0 ? -a : a; });
}

static Handler decodeLogic(Decoder &decoder) {
  Type type = takeIntegerType(decoder);
  if (decoder.name() == "and")
    return binary(decoder, type, std::bit_and<Bits>(), Spread::Bytes);
  if (decoder.name() == "or")
    return binary(decoder, type, std::bit_or<Bits>(), Spread::Bytes);
  if (decoder.name() == "xor")
    return binary(decoder, type, std::bit_xor<Bits>());
  if (decoder.name() == "not")
    return unary(decoder, type, std::bit_not<Bits>());
  return unary(decoder, type, [](Bits a) { return a == 0; });
}

static Handler decodeLop3(Decoder &decoder) {
  decoder.require({"b32"});
  Value result = decoder.def(b32Type);
  Value inputs[] = {decoder.use(b32Type), decoder.use(b32Type),
                    decoder.use(b32Type)};
  auto table = uint32_t(decoder.immediate(0, 255));
  return mapLanes(
      result, inputs,
      [table](Bits a, Bits b, Bits c) {
        Bits bits = 0;
        for (unsigned row : SetBits(table))
          bits |= ((row & 4) != 0 ? a : ~a) & ((row & 2) != 0 ? b : ~b) &
                  ((row & 1) != 0 ? c : ~c);
        return bits;
      },
      Spread::Bytes);
}

static Handler decodeShift(Decoder &decoder) {
  Type type = takeIntegerType(decoder);
  Value result = decoder.def(type);
  Value inputs[] = {decoder.use(type), decoder.use(b32Type)};
  if (decoder.name() == "shl")
    return mapLanes(
        result, inputs, [](Bits a, Bits by) { return by < 64 ? a << by : 0; },
        Spread::Bytes);
  if (type.isSigned())
    return mapLanes(
        result, inputs,
        [](Bits a, Bits by) { return int64_t(a) >> std::min<Bits>(by, 63); },
        Spread::Bytes);
  return mapLanes(
      result, inputs, [](Bits a, Bits by) { return by < 64 ? a >> by : 0; },
      Spread::Bytes);
}

static Handler decodeFunnelShift(Decoder &decoder) {
  bool left = decoder.takeOne({"l", "r"}) == 0;
  bool wraps = decoder.takeOne({"wrap", "clamp"}) == 0;
  decoder.require({"b32"});
  Value result = decoder.def(b32Type);
  return mapLanes(
      result,
      {decoder.use(b32Type), decoder.use(b32Type), decoder.use(b32Type)},
      [=](Bits low, Bits high, Bits by) {
        by = wraps ? by % 32 : std::min<Bits>(by, 32);
        return (high << 32 | low) >> (left ? 32 - by : by);
      },
      Spread::Bytes);
}

static Handler decodeFieldExtract(Decoder &decoder) {
  Type type = takeIntegerType(decoder);
  Value result = decoder.def(type);
  return mapLanes(
      result, {decoder.use(type), decoder.use(b32Type), decoder.use(b32Type)},
      [type](Bits a, Bits start, Bits length) -> Bits {
        start &= 0xff;
        length = std::min<Bits>(length & 0xff, 64);
        if (length == 0)
          return 0;
        if (!type.isSigned())
          return start < 64 ? a >> start & lowBits(length) : 0;
        return llvm::SignExtend64(int64_t(a) >> std::min<Bits>(start, 63),
                                  length);
      },
      Spread::Bytes);
}

static Handler decodeFieldInsert(Decoder &decoder) {
  Type type = takeIntegerType(decoder);
  Value result = decoder.def(type);
  return mapLanes(
      result,
      {decoder.use(type), decoder.use(type), decoder.use(b32Type),
       decoder.use(b32Type)},
      [](Bits field, Bits into, Bits start, Bits length) {
        start &= 0xff;
        if (start >= 64)
          return into;
        Bits mask = lowBits(length & 0xff) << start;
        return (into & ~mask) | (field << start & mask);
      },
      Spread::Bytes);
}

static Handler decodePermute(Decoder &decoder) {
  decoder.require({"b32"});
  Value result = decoder.def(b32Type);
  return mapLanes(
      result,
      {decoder.use(b32Type), decoder.use(b32Type), decoder.use(b32Type)},
      [](Bits low, Bits high, Bits selectors) {
        Bits bits = 0;
        for (unsigned i = 0; i < 4; ++i, selectors >>= 4) {
          Bits byte = (high << 32 | low) >> 8 * (selectors & 7) & 0xff;
          bits |= ((selectors & 8) != 0 ? (byte >> 7) * 0xff : byte) << 8 * i;
        }
        return bits;
      },
      Spread::Bytes);
}

static Handler decodeBitCount(Decoder &decoder) {
  Type type = takeIntegerType(decoder);
  Value result = decoder.def(b32Type);
  Value input[] = {decoder.use(type)};
  if (decoder.name() == "popc")
    return mapLanes(result, input, [](Bits a) { return std::popcount(a); });
  if (decoder.name() == "clz")
    return mapLanes(result, input,
                    [type](Bits a) { return type.bits() - std::bit_width(a); });
  bool wantsShift = decoder.take("shiftamt");
  return mapLanes(result, input, [=](Bits a) {
    int width = std::bit_width(type.isSigned() && int64_t(a) < 0 ? ~a : a);
    return wantsShift && width != 0 ? int(type.bits()) - width : width - 1;
  });
}

static Handler decodeReverse(Decoder &decoder) {
  Type type = takeIntegerType(decoder);
  return unary(decoder, type, [type](Bits a) {
    return llvm::reverseBits(a) >> (64 - type.bits());
  });
}

static Handler decodeBitMask(Decoder &decoder) {
  bool wraps = decoder.takeOne({"wrap", "clamp"}) == 0;
  decoder.require({"b32"});
  return binary(decoder, b32Type, [=](Bits start, Bits length) {
    return wraps ? lowBits(length % 32) << start % 32
                 : lowBits(length) << std::min<Bits>(start, 32);
  });
}

static Handler decodeExtend(Decoder &decoder) {
  bool wraps = decoder.takeOne({"wrap", "clamp"}) == 0;
  bool isSigned = decoder.takeOne({"u32", "s32"}) == 1;
  return binary(decoder, b32Type, [=](Bits a, Bits width) -> Bits {
    width = wraps ? width % 32 : std::min<Bits>(width, 32);
    return isSigned && width != 0 ? llvm::SignExtend64(a, width)
                                  : a & lowBits(width);
  });
}

void addIntegerInstructions(DecodeTable &table) {
  table["add"] = table["sub"] = decodeAddSub;
  table["mul"] = table["mad"] = decodeMultiply;
  table["div"] = table["rem"] = decodeDivide;
  table["min"] = table["max"] = decodeMinMax;
  table["abs"] = table["neg"] = decodeSign;
  table["and"] = table["or"] = table["xor"] = decodeLogic;
  table["not"] = table["cnot"] = decodeLogic;
  table["lop3"] = decodeLop3;
  table["shl"] = table["shr"] = decodeShift;
  table["shf"] = decodeFunnelShift;
  table["bfe"] = decodeFieldExtract;
  table["bfi"] = decodeFieldInsert;
  table["prmt"] = decodePermute;
  table["popc"] = table["clz"] = table["bfind"] = decodeBitCount;
  table["brev"] = decodeReverse;
  table["szext"] = decodeExtend;
  table["bmsk"] = decodeBitMask;
}

} // namespace attn::emulator
