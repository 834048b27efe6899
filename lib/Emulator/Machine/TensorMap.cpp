//===- TensorMap.cpp - The emulator's format of a tensor map --------------===//

#include "Machine/TensorMap.h"

#include "Ptx/Module.h"

#include <cstring>

namespace attn::emulator {

static_assert(sizeof(TensorMap) == sizeof(TensorMapBytes));

constexpr uint32_t maxBoxSide = 256;
constexpr uint32_t maxStep = 8;

Type TensorMap::elementType() const {
  static constexpr std::array names = {"u8",  "u16",  "u32", "s32", "u64",
                                       "s64", "f16",  "f32", "f64", "bf16",
                                       "f32", "tf32", "tf32"};
  static const auto types = [] {
    std::array<Type, names.size()> result;
    for (size_t i = 0; i < names.size(); ++i)
      result[i] = Type::named(names[i]).value_or(b32Type);
    return result;
  }();
  auto code = static_cast<unsigned>(type);
  if (code >= types.size())
    invalid("a tensor map's element type is {}, but the last is {}", code,
            types.size() - 1);
  return types[code];
}

static void checkRank(size_t rank) {
  if (rank < 1 || rank > maxRank)
    invalid("a tensor map has 1 to {} dimensions, not {}", maxRank, rank);
}

static void checkRange(const char *what, unsigned dimension, uint64_t value,
                       uint64_t most) {
  if (value < 1 || value > most)
    invalid("a tensor map's {} in dimension {} (innermost first) is {}, but "
            "must be 1 to {}",
            what, dimension, value, most);
}

static void checkSwizzle(uint32_t swizzle) {
  if (swizzle != 0 && swizzle != 32 && swizzle != 64 && swizzle != 128)
    invalid("a tensor map's swizzle is 0, 32, 64 or 128, not {}", swizzle);
}

void TensorMap::validate() const {
  checkRank(rank);
  checkSwizzle(swizzle);
  if (address % 16 != 0)
    invalid("a tensor map's address must be a multiple of 16, but is {:x}",
            address);
  for (unsigned i = 0; i < rank; ++i) {
    checkRange("size", i, sizes[i], uint64_t(1) << 32);
    checkRange("box", i, box[i], maxBoxSide);
    checkRange("element stride", i, steps[i], maxStep);
    if (i > 0 && (strides[i - 1] % 16 != 0 || strides[i - 1] >> 40 != 0))
      invalid("a tensor map's stride in dimension {} (innermost first) is {} "
              "bytes, but must be a multiple of 16 below 2^40",
              i, int64_t(strides[i - 1]));
  }
  unsigned rowBytes = box[0] * elementType().bytes;
  if (rowBytes % 16 != 0)
    invalid("a row of a tensor map's box has {} bytes, which is no multiple of "
            "16",
            rowBytes);
  if (swizzle != 0 && rowBytes > swizzle)
    invalid(
        "a row of a tensor map's box has {} bytes, but its swizzle spans {}",
        rowBytes, unsigned(swizzle));
  if (fillNaN != 0 && !elementType().isFloat())
    invalid("a tensor map of integers cannot fill with NaN");
}

TensorMap TensorMap::decode(const std::byte *bytes) {
  TensorMap map;
  std::memcpy(&map, bytes, sizeof(map));
  if (map.signature != expectedSignature)
    fault(Fault::IllegalInstruction,
          "these 128 bytes are no tensor map that the emulator encoded");
  map.validate();
  return map;
}

llvm::Expected<TensorMapBytes> encodeTensorMap(const TensorMapSpec &spec) try {
  size_t rank = spec.sizes.size();
  checkRank(rank);
  checkSwizzle(spec.swizzle);
  if (spec.strides.size() != rank - 1 || spec.box.size() != rank ||
      (!spec.elementStrides.empty() && spec.elementStrides.size() != rank))
    invalid("a tensor map of {} dimensions needs {} strides and a box of {} "
            "sides",
            rank, rank - 1, rank);
  TensorMap map{.address = spec.address,
                .signature = TensorMap::expectedSignature,
                .rank = uint8_t(rank),
                .type = spec.type,
                .swizzle = uint8_t(spec.swizzle),
                .fillNaN = spec.fillNaN};
  for (unsigned i = 0; i < rank; ++i) {
    uint32_t step = spec.elementStrides.empty() ? 1 : spec.elementStrides[i];
    checkRange("box", i, spec.box[i], maxBoxSide);
    checkRange("element stride", i, step, maxStep);
    map.sizes[i] = spec.sizes[i];
    map.box[i] = spec.box[i];
    map.steps[i] = step;
    if (i > 0)
      map.strides[i - 1] = spec.strides[i - 1];
  }
  map.validate();
  return std::bit_cast<TensorMapBytes>(map);
} catch (const Failure &failure) {
  return llvm::make_error<EmulatorError>(failure.kind, failure.message);
}

} // namespace attn::emulator
