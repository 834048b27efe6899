//===- Type.h - The types that PTX instructions name ------------*- C++ -*-===//

#ifndef ATTN_EMULATOR_PTX_TYPE_H
#define ATTN_EMULATOR_PTX_TYPE_H

#include "Support/Floats.h"
#include "llvm/ADT/StringRef.h"

#include <optional>

namespace attn::emulator {

struct Type {
  enum class Kind : uint8_t { Predicate, Bits, Unsigned, Signed, Float };

  Kind kind = Kind::Bits;
  uint8_t bytes = 4;
  Format format = Format::F32;
  /// How many values are packed together, as the two of `.bf16x2` are.
  uint8_t count = 1;

  /// `name` comes without its dot.
  static std::optional<Type> named(llvm::StringRef name);

  bool isPredicate() const { return kind == Kind::Predicate; }
  bool isSigned() const { return kind == Kind::Signed; }
  bool isFloat() const { return kind == Kind::Float; }
  bool is(Format other) const { return isFloat() && format == other; }
  unsigned bits() const { return 8 * bytes; }
  unsigned words() const { return (bytes + 3) / 4; }
  Type resized(unsigned newBytes) const { return {kind, uint8_t(newBytes)}; }
};

constexpr Type predicateType = {Type::Kind::Predicate, 1};
constexpr Type b16Type = {Type::Kind::Bits, 2};
constexpr Type b32Type = {Type::Kind::Bits, 4};
constexpr Type b64Type = {Type::Kind::Bits, 8};
constexpr Type b128Type = {Type::Kind::Bits, 16};
constexpr Type f32Type = {Type::Kind::Float, 4};

} // namespace attn::emulator

#endif // ATTN_EMULATOR_PTX_TYPE_H
