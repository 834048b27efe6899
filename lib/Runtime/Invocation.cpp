//===- Invocation.cpp - A manifest, evaluated for one call ----------------===//

#include "attn/Runtime/Invocation.h"

#include "attn/Runtime/Error.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/bit.h"
#include "llvm/Support/MathExtras.h"

#include <limits>

using namespace attn;
using namespace attn::runtime;
using llvm::Twine;

/// TMA's rule for a tensor's base and strides.
constexpr int64_t tensorMapAlignment = 16;

static llvm::Error badArgument(llvm::StringRef name, const Twine &problem) {
  return invalidInput("'" + name + "' " + problem);
}

static bool isEmpty(const AttnArgument &tensor) {
  return llvm::is_contained(getSizes(tensor), 0);
}

//===----------------------------------------------------------------------===//
// Evaluation
//===----------------------------------------------------------------------===//

static llvm::Error matchTensor(const ArgumentSpec &spec,
                               const AttnArgument &tensor) {
  bool empty = isEmpty(tensor);
  int64_t rowMajorStride = 1;
  for (int64_t dim = tensor.rank - 1; dim >= 0; --dim) {
    int64_t size = tensor.sizes[dim], stride = tensor.strides[dim];
    if (size < 0)
      return badArgument(spec.name, "has a negative size");
    if (size != spec.shape[dim].value_or(size))
      return badArgument(spec.name, "must have size " +
                                        Twine(*spec.shape[dim]) +
                                        " in dimension " + Twine(dim) +
                                        ", not " + Twine(size));
    int64_t expected =
        spec.contiguous ? rowMajorStride : spec.strides[dim].value_or(stride);
    if (stride != expected && size > 1 && !empty)
      return badArgument(spec.name, "must have stride " + Twine(expected) +
                                        " in dimension " + Twine(dim) +
                                        ", not " + Twine(stride));
    if (llvm::MulOverflow(rowMajorStride, size, rowMajorStride))
      return badArgument(spec.name, "has too many elements");
  }
  return llvm::Error::success();
}

static llvm::Error matchArgument(const ArgumentSpec &spec,
                                 const AttnArgument &argument) {
  if (argument.rank != std::ssize(spec.shape))
    return badArgument(spec.name, "must have " + Twine(spec.shape.size()) +
                                      " dimensions, not " +
                                      Twine(argument.rank));
  if (spec.isTensor)
    return matchTensor(spec, argument);
  unsigned bits = 8 * spec.type.bytes;
  if (!llvm::isIntN(bits, argument.value) &&
      !(spec.type.isFloat && llvm::isUIntN(bits, argument.value)))
    return badArgument(spec.name, "does not fit in " + Twine(bits) + " bits");
  return llvm::Error::success();
}

/// Gives no value on overflow.
static std::optional<int64_t> applyBinary(Opcode opcode, int64_t a, int64_t b) {
  int64_t result = 0;
  auto unless = [&](bool overflow) {
    return overflow ? std::nullopt : std::optional(result);
  };
  switch (opcode) {
  case Opcode::Add:
    return unless(llvm::AddOverflow(a, b, result));
  case Opcode::Sub:
    return unless(llvm::SubOverflow(a, b, result));
  case Opcode::Mul:
    return unless(llvm::MulOverflow(a, b, result));
  case Opcode::Div:
  case Opcode::CeilDiv:
    if (b == 0)
      return 0;
    if (llvm::divideSignedWouldOverflow(a, b))
      return std::nullopt;
    return opcode == Opcode::Div ? a / b : llvm::divideCeilSigned(a, b);
  case Opcode::Rem:
    return b == 0 || b == -1 ? 0 : a % b;
  case Opcode::Min:
    return std::min(a, b);
  case Opcode::Max:
    return std::max(a, b);
  case Opcode::And:
    return a & b;
  case Opcode::Or:
    return a | b;
  case Opcode::Xor:
    return a ^ b;
  case Opcode::Shl:
    if (b < 0 || b > 63 || (a << b) >> b != a)
      return std::nullopt;
    return a << b;
  case Opcode::Shr:
    return b < 0 || b > 63 ? std::nullopt : std::optional(a >> b);
  case Opcode::UnsignedDiv:
    return b == 0 ? 0 : static_cast<uint64_t>(a) / b;
  case Opcode::UnsignedRem:
    return b == 0 ? 0 : static_cast<uint64_t>(a) % b;
  case Opcode::UnsignedShr:
    if (b < 0 || b > 63)
      return std::nullopt;
    return static_cast<uint64_t>(a) >> b;
  case Opcode::Eq:
    return a == b;
  case Opcode::Ne:
    return a != b;
  case Opcode::Lt:
    return a < b;
  case Opcode::Le:
    return a <= b;
  default:
    llvm_unreachable("not a binary operation");
  }
}

std::optional<int64_t> Invocation::compute(const Expression &expression) const {
  auto [a, b, c] = expression.operands;
  switch (expression.opcode) {
  case Opcode::Const:
    return a;
  case Opcode::Address:
  case Opcode::Scalar:
    return arguments[a].value;
  case Opcode::Size:
    return arguments[a].sizes[b];
  case Opcode::Stride:
    return arguments[a].strides[b];
  case Opcode::SmCount:
    return smCount;
  case Opcode::Workspace:
    return workspace;
  case Opcode::Select:
    return values[a] ? values[b] : values[c];
  default:
    return applyBinary(expression.opcode, values[a], values[b]);
  }
}

llvm::Error Invocation::evaluate() {
  if (arguments.size() != manifest.arguments.size())
    return invalidInput("'" + manifest.name + "' takes " +
                        Twine(manifest.arguments.size()) + " arguments, not " +
                        Twine(arguments.size()));
  for (auto [spec, argument] : llvm::zip_equal(manifest.arguments, arguments))
    if (llvm::Error error = matchArgument(spec, argument))
      return error;

  values.clear();
  for (const Expression &expression : manifest.values) {
    std::optional<int64_t> value =
        expression.isPerElement ? 0 : compute(expression);
    if (!value)
      break;
    values.push_back(*value);
  }
  // A check explains an absurd argument better than the overflow that follows.
  for (const Check &check : manifest.checks)
    if (check.condition.index < values.size() && !(*this)[check.condition])
      return invalidInput(explain(check));
  if (values.size() < manifest.values.size())
    return invalidInput("the arguments of '" + manifest.name +
                        "' overflow 64 bits in the manifest's value " +
                        Twine(values.size()));
  if ((*this)[manifest.workspace] < 0)
    return invalidInput("the workspace of '" + manifest.name +
                        "' has a negative size");
  return llvm::Error::success();
}

//===----------------------------------------------------------------------===//
// Packing
//===----------------------------------------------------------------------===//

size_t runtime::getParameterSize(const ParameterSpec &parameter) {
  switch (parameter.kind) {
  case ParameterSpec::Kind::B32:
  case ParameterSpec::Kind::Trip:
    return 4;
  case ParameterSpec::Kind::B64:
    return 8;
  case ParameterSpec::Kind::TensorMap:
    return sizeof(emulator::TensorMapBytes);
  }
  llvm_unreachable("unknown kind of parameter");
}

/// A copy moves bits, so only the width matters, unless the map adds floats.
static emulator::TensorMapType getElementType(const TensorMapSpec &spec) {
  using Type = emulator::TensorMapType;
  if (!spec.floatType.empty())
    return spec.floatType == "f32"   ? Type::F32
           : spec.floatType == "f16" ? Type::F16
                                     : Type::BF16;
  constexpr Type types[] = {Type::U8, Type::U16, Type::U32, Type::U64};
  return types[llvm::Log2_32(spec.elementBytes)];
}

llvm::Expected<emulator::TensorMapBytes>
Invocation::buildTensorMap(const TensorMapSpec &spec,
                           TensorMapEncoder encode) const {
  llvm::SmallVector<uint64_t, maxTensorMapRank> sizes, strides;
  for (ValueId size : spec.sizes)
    sizes.push_back((*this)[size]);
  // The driver refuses an empty map, and no kernel copies through one.
  if (llvm::is_contained(sizes, 0u))
    return emulator::TensorMapBytes{};

  for (uint64_t size : sizes)
    if (size > uint64_t{1} << 32)
      return badArgument(spec.argument, "needs a TMA dimension of size " +
                                            Twine(static_cast<int64_t>(size)) +
                                            ", outside 0 to 2^32");
  if ((*this)[spec.address] % tensorMapAlignment != 0)
    return badArgument(spec.argument,
                       "must start at a multiple of 16 bytes for TMA");
  for (auto [dim, id] : llvm::enumerate(spec.strides)) {
    int64_t stride = (*this)[id];
    if (stride % tensorMapAlignment != 0 || !llvm::isUInt<40>(stride)) {
      if (sizes[dim + 1] != 1)
        return badArgument(spec.argument,
                           "has a stride of " + Twine(stride) +
                               " bytes, but TMA needs a multiple of 16 from 0 "
                               "to 2^40");
      stride = tensorMapAlignment;
    }
    strides.push_back(stride);
  }

  emulator::TensorMapSpec map;
  map.type = getElementType(spec);
  map.address = (*this)[spec.address];
  map.sizes = sizes;
  map.strides = strides;
  map.box = spec.box;
  map.swizzle = spec.swizzle;
  llvm::Expected<emulator::TensorMapBytes> bytes = encode(map);
  if (!bytes)
    return badArgument(spec.argument, "has no valid tensor map: " +
                                          llvm::toString(bytes.takeError()));
  return bytes;
}

llvm::Error Invocation::packParameter(const ParameterSpec &parameter,
                                      int64_t trip, TensorMapEncoder encode,
                                      PackedLaunch &launch) const {
  if (parameter.kind == ParameterSpec::Kind::TensorMap) {
    auto bytes = buildTensorMap(parameter.tensorMap, encode);
    if (!bytes)
      return bytes.takeError();
    launch.parameters.append(bytes->begin(), bytes->end());
    return llvm::Error::success();
  }

  int64_t value = parameter.kind == ParameterSpec::Kind::Trip
                      ? trip
                      : (*this)[parameter.value];
  if (parameter.kind == ParameterSpec::Kind::B32 && !llvm::isInt<32>(value) &&
      !llvm::isUInt<32>(value))
    return invalidInput("a 32-bit parameter of '" +
                        manifest.launches[launch.index].kernel +
                        "' cannot hold " + Twine(value));
  static_assert(llvm::endianness::native == llvm::endianness::little);
  auto bytes = llvm::bit_cast<std::array<std::byte, 8>>(value);
  launch.parameters.append(bytes.begin(),
                           bytes.begin() + getParameterSize(parameter));
  return llvm::Error::success();
}

bool Invocation::isDue(const LaunchSpec &launch) const {
  return (*this)[launch.guard] &&
         llvm::all_of(launch.grid, [&](ValueId id) { return (*this)[id]; });
}

llvm::Error Invocation::packLaunch(size_t index, int64_t trip,
                                   TensorMapEncoder encode,
                                   PackedLaunches &launches) const {
  constexpr int64_t maxGrid[] = {std::numeric_limits<int32_t>::max(), 65535,
                                 65535};
  const LaunchSpec &spec = manifest.launches[index];
  if (!isDue(spec))
    return llvm::Error::success();
  PackedLaunch &launch = launches.emplace_back();
  launch.index = index;
  for (int axis = 0; axis < 3; ++axis) {
    int64_t ctas = (*this)[spec.grid[axis]];
    if (ctas < 0 || ctas > maxGrid[axis] || ctas % spec.cluster[axis] != 0)
      return invalidInput(
          "'" + spec.kernel + "' would need " + Twine(ctas) +
          " CTAs on grid axis " + Twine(axis) + ", which takes multiples of " +
          Twine(spec.cluster[axis]) + " up to " + Twine(maxGrid[axis]));
    launch.grid[axis] = ctas;
  }
  for (const ParameterSpec &parameter : spec.parameters)
    if (llvm::Error error = packParameter(parameter, trip, encode, launch))
      return error;
  return llvm::Error::success();
}

llvm::Error Invocation::pack(TensorMapEncoder encode,
                             PackedLaunches &launches) const {
  // Each is held in memory until all have been checked.
  constexpr int64_t maxRepeatedLaunches = 1 << 19;
  for (size_t first = 0; first < manifest.launches.size();) {
    const LaunchSpec &spec = manifest.launches[first];
    uint32_t count = std::max(spec.loop.launches, 1U);
    int64_t trips = spec.loop.launches ? (*this)[spec.loop.trips] : 1;
    if (trips > (maxRepeatedLaunches - std::ssize(launches)) / count)
      return invalidInput("the loop that starts with '" + spec.kernel +
                          "' would make " + Twine(trips) +
                          " trips, but a call has at most " +
                          Twine(maxRepeatedLaunches) + " launches");
    for (int64_t trip = 0; trip < trips; ++trip)
      for (size_t index = first; index < first + count; ++index)
        if (llvm::Error error = packLaunch(index, trip, encode, launches))
          return error;
    first += count;
  }
  return llvm::Error::success();
}
