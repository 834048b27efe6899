//===- Move.cpp - Moves, selections and address spaces --------------------===//

#include "Instructions/Instructions.h"

#include "Machine/Memory.h"

namespace attn::emulator {

/// Copies 32-bit words, which is all that most moves do.
static Handler copyWords(const Values &results, const Values &inputs) {
  SmallVector<Value, 4> to, from;
  for (auto [list, words] : {std::pair(&results, &to), {&inputs, &from}})
    for (Value value : *list)
      for (unsigned word = 0; word < value.words; ++word)
        words->push_back(value.word(word));
  return [=](Step &step) {
    for (size_t i = 0; i < to.size(); ++i)
      step.words(to[i]).assign(step.words(from[i]), step.lanes);
  };
}

static Handler packParts(Value result, Values parts) {
  unsigned bytes = parts[0].type.bytes;
  return [=](Step &step) {
    std::array<Words, 2> out = {};
    for (unsigned i = 0; i < parts.size(); ++i) {
      const Words &in = step.words(parts[i]);
      Words &word = out[i * bytes / 4];
      unsigned first = i * bytes % 4;
      for (unsigned lane = 0; lane < warpSize; ++lane)
        word.values[lane] |= uint32_t(in.values[lane] & lowBits(8 * bytes))
                             << 8 * first;
      std::copy_n(in.poison.bytes.begin(), bytes, &word.poison.bytes[first]);
    }
    for (unsigned word = 0; word < result.words; ++word)
      step.words(result, word).assign(out[word], step.lanes);
  };
}

static Handler unpackParts(Values parts, Value input) {
  unsigned bytes = parts[0].type.bytes;
  return [=](Step &step) {
    for (unsigned i = 0; i < parts.size(); ++i) {
      const Words &in = step.words(input, i * bytes / 4);
      unsigned first = i * bytes % 4;
      Words out;
      for (unsigned lane = 0; lane < warpSize; ++lane)
        out.values[lane] = in.values[lane] >> 8 * first & lowBits(8 * bytes);
      std::copy_n(&in.poison.bytes[first], bytes, out.poison.bytes.begin());
      step.words(parts[i]).assign(out, step.lanes);
    }
  };
}

/// The number of parts that the next operand splits a value into.
static unsigned countParts(Decoder &decoder, Type type) {
  if (!decoder.nextIs(Operand::Kind::List))
    return 1;
  size_t count = decoder.peek().elements.size();
  if ((count != 1 && count != 2 && count != 4) || count > type.bytes)
    invalid("{} bits cannot be split into {} parts", type.bits(), count);
  return count;
}

static bool nextIsClock(Decoder &decoder) {
  return decoder.peek().name.starts_with("%clock") ||
         decoder.peek().name.starts_with("%globaltimer");
}

static Handler decodeMove(Decoder &decoder) {
  Type type = decoder.takeType();
  decoder.instruction.effect = Effect::Copy;
  auto partOf = [&](unsigned count) {
    return count == 1 ? type : b32Type.resized(type.bytes / count);
  };
  unsigned resultCount = countParts(decoder, type);
  Values results = decoder.defs(partOf(resultCount), resultCount);
  if (resultCount == 1 && type.bytes <= 8 && nextIsClock(decoder)) {
    decoder.instruction.effect = Effect::Synchronize;
    unsigned shift = decoder.takeOperand().name.ends_with("_hi") ? 32 : 0;
    return
        [=](Step &step) { step.fill(results[0], step.cluster.now >> shift); };
  }
  unsigned inputCount = countParts(decoder, type);
  Values inputs = decoder.uses(partOf(inputCount), inputCount);
  if (resultCount > 1 && inputCount > 1)
    decoder.refuse();
  if (inputs[0].negated)
    return mapLanes(results[0], {inputs[0]}, std::identity());
  if (inputCount > 1 && inputs[0].type.bytes < 4)
    return packParts(results[0], std::move(inputs));
  if (resultCount > 1 && results[0].type.bytes < 4)
    return unpackParts(std::move(results), inputs[0]);
  if (type.bytes == 1 && !type.isPredicate())
    decoder.refuse();
  return copyWords(results, inputs);
}

static Handler decodeSelect(Decoder &decoder) {
  Type type = decoder.takeType();
  if (type.bytes < 2)
    decoder.refuse();
  Value result = decoder.def(type);
  Value chosen = decoder.use(type), otherwise = decoder.use(type);
  Value condition = decoder.use(predicateType);
  return [=](Step &step) {
    LaneMask holds = step.test(condition);
    for (unsigned word = 0; word < result.words; ++word) {
      Words out = step.words(otherwise, word);
      out.assign(step.words(chosen, word), holds);
      out.poison.assign(Poison::of(allLanes), step.undefined(condition));
      step.words(result, word).assign(out, step.lanes);
    }
  };
}

static Space requireSpace(Decoder &decoder) {
  std::optional<Space> space = decoder.takeSpace();
  if (!space)
    decoder.refuse();
  return *space;
}

static Type takeAddressType(Decoder &decoder) {
  return decoder.takeOne({"u32", "u64"}) == 0 ? b32Type : b64Type;
}

static Handler decodeConvertAddress(Decoder &decoder) {
  bool fromGeneric = decoder.take("to");
  uint64_t window = windowOf(requireSpace(decoder));
  Type type = takeAddressType(decoder);
  Value result = decoder.def(type);
  return mapLanes(result, {decoder.use(type)}, [=](uint64_t address) {
    if (window == 0)
      return address;
    return (fromGeneric ? 0 : window) | uint32_t(address);
  });
}

static Handler decodeIsSpace(Decoder &decoder) {
  uint64_t window = windowOf(requireSpace(decoder));
  Value result = decoder.def(predicateType);
  return mapLanes(result, {decoder.use(b64Type)}, [=](uint64_t address) {
    return windowOf(spaceOf(address)) == window;
  });
}

static Handler decodeMapAddress(Decoder &decoder) {
  decoder.take("shared::cluster");
  Type type = takeAddressType(decoder);
  Value result = decoder.def(type);
  return mapLanes(result, {decoder.use(type), decoder.use(b32Type)},
                  [](uint64_t address, uint64_t rank) {
                    return (address & ~lowBits(32)) |
                           sharedAddress(rank, sharedOffset(address));
                  });
}

static Handler decodeGetRank(Decoder &decoder) {
  decoder.take("shared::cluster");
  Type type = takeAddressType(decoder);
  Value result = decoder.def(b32Type);
  return mapLanes(result, {decoder.use(type)}, [](uint64_t address) {
    return uint32_t(address) >> rankShift;
  });
}

void addMoveInstructions(DecodeTable &table) {
  table["mov"] = decodeMove;
  table["selp"] = decodeSelect;
  table["cvta"] = decodeConvertAddress;
  table["isspacep"] = decodeIsSpace;
  table["mapa"] = decodeMapAddress;
  table["getctarank"] = decodeGetRank;
}

} // namespace attn::emulator
