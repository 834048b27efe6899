//===- TensorMapOps.cpp - Tensor maps built by a kernel -------------------===//

#include "Instructions/Instructions.h"

#include "Machine/Memory.h"
#include "Machine/TensorMap.h"

#include <cstring>

namespace attn::emulator {

namespace {

enum class Field : uint8_t {
  Address,
  Rank,
  Box,
  Size,
  Step,
  Stride,
  ElementType,
  Swizzle,
  Fill,
  Interleave,
  SwizzleAtom,
};

} // namespace

constexpr Extent wholeMap = {sizeof(TensorMap), 64, true};

static void replace(TensorMap &map, Field field, unsigned dimension,
                    uint64_t value) {
  using Element = TensorMapType;
  // PTX numbers the types in another order than the driver.
  constexpr std::array types = {Element::U8,     Element::U16,  Element::U32,
                                Element::S32,    Element::U64,  Element::S64,
                                Element::F16,    Element::F32,  Element::F32Ftz,
                                Element::F64,    Element::BF16, Element::TF32,
                                Element::TF32Ftz};
  auto below = [&](uint64_t limit) {
    if (value >= limit)
      unsupported("the value {} for this field of a tensor map is not "
                  "supported",
                  value);
    return value;
  };
  map.signature = TensorMap::expectedSignature;
  switch (field) {
  case Field::Address:
    map.address = value;
    break;
  case Field::Rank:
    map.rank = below(maxRank) + 1;
    break;
  case Field::Box:
    map.box[dimension] = below(UINT16_MAX);
    break;
  case Field::Size:
    map.sizes[dimension] = value;
    break;
  case Field::Step:
    map.steps[dimension] = below(UINT8_MAX);
    break;
  case Field::Stride:
    map.strides[dimension] = value;
    break;
  case Field::ElementType:
    map.type = types[below(types.size())];
    break;
  case Field::Swizzle:
    map.swizzle = below(4) == 0 ? 0 : 16 << value;
    break;
  case Field::Fill:
    map.fillNaN = below(2);
    break;
  case Field::Interleave:
  case Field::SwizzleAtom:
    below(1);
  }
}

static Handler decodeReplace(Decoder &decoder) {
  decoder.require({"tile", "b1024"});
  auto field = static_cast<Field>(decoder.takeOne(
      {"global_address", "rank", "box_dim", "global_dim", "element_stride",
       "global_stride", "elemtype", "swizzle_mode", "fill_mode",
       "interleave_layout", "swizzle_atomicity"}));
  Type type = decoder.takeOne({"b32", "b64"}) == 0 ? b32Type : b64Type;
  Address address =
      decoder.address(decoder.takeSpace().value_or(Space::Generic));
  unsigned dimension = 0;
  if (field >= Field::Box && field <= Field::Stride)
    dimension =
        decoder.immediate(0, maxRank - (field == Field::Stride ? 2 : 1));
  Value value = decoder.use(type);
  return perThread([=](Step &step) {
    unsigned lane = firstLane(step.lanes);
    Location location = locate(step, lane, address, wholeMap);
    if (location.cta) {
      Access(step, Mode::Write)
          .shared(*location.cta, location.offset, wholeMap.size);
      std::memset(location.undefined, 0, wholeMap.size);
    }
    TensorMap map;
    std::memcpy(&map, location.data, sizeof(map));
    replace(map, field, dimension, step.get(value, lane));
    std::memcpy(location.data, &map, sizeof(map));
  });
}

Handler decodeTensorMap(Decoder &decoder) {
  decoder.instruction.effect = Effect::Store;
  if (decoder.take("replace"))
    return decodeReplace(decoder);
  decoder.require(
      {"cp_fenceproxy", "global", "shared::cta", "tensormap::generic"});
  takeOrdering(decoder);
  takeWholeWarp(decoder);
  Address target = decoder.address(Space::Global);
  Address source = decoder.address(Space::Shared);
  decoder.immediate(wholeMap.size, wholeMap.size);
  return [=](Step &step) {
    Location from = locateShared(step, 0, source, wholeMap);
    Step leader = step.only(1);
    Access(leader, Mode::Read).shared(*from.cta, from.offset, wholeMap.size);
    std::memmove(locate(step, 0, target, wholeMap).data, from.data,
                 wholeMap.size);
  };
}

} // namespace attn::emulator
