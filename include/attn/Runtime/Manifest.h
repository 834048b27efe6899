//===- Manifest.h - The launch plan of a compiled kernel --------*- C++ -*-===//

#ifndef ATTN_RUNTIME_MANIFEST_H
#define ATTN_RUNTIME_MANIFEST_H

#include "attn/Emulator/Emulator.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace attn::runtime {

/// Each version only adds to the one before.
inline constexpr int64_t newestManifestVersion = 2;
inline constexpr size_t maxTensorMapRank = 5;

/// An index into `Manifest::values`.
struct ValueId {
  uint32_t index = 0;
};

struct ElementType {
  uint32_t bytes = 0;
  bool isFloat = false;
};

struct ArgumentSpec {
  std::string name;
  bool isTensor = false;
  ElementType type;
  /// Entries without a value accept anything.
  std::vector<std::optional<int64_t>> shape, strides;
  /// Row-major, in which case `strides` is empty.
  bool contiguous = false;
  bool written = false;
};

enum class Opcode : uint8_t {
  // The operands of these are literals.
  Const,
  Address,
  Size,
  Stride,
  Scalar,
  SmCount,
  Workspace,
  Index,
  // The operands of these are earlier values.
  Add,
  Sub,
  Mul,
  Div,
  CeilDiv,
  Rem,
  Min,
  Max,
  And,
  Or,
  Xor,
  Shl,
  Shr,
  UnsignedDiv,
  UnsignedRem,
  UnsignedShr,
  Eq,
  Ne,
  Lt,
  Le,
  Select,
  Load,
};

/// One step of the straight-line program that computes everything dynamic.
struct Expression {
  /// Those of the operands that are earlier values.
  llvm::ArrayRef<int64_t> getValueOperands() const {
    return {operands.data(), opcode >= Opcode::Add ? arity : size_t{0}};
  }

  Opcode opcode = Opcode::Const;
  uint8_t arity = 0;
  /// Whether it depends on an `index` or a `load`, as only a `ContentCheck`
  /// may.
  bool isPerElement = false;
  std::array<int64_t, 3> operands = {};
};

struct Check {
  ValueId condition;
  std::string message;
};

/// A check of what tensors hold, made at each point of a loop nest.
struct ContentCheck : Check {
  /// The trip counts, outermost first.
  std::vector<ValueId> loops;
};

/// Innermost dimension first.
struct TensorMapSpec {
  /// The tensor that errors name.
  std::string argument;
  uint32_t elementBytes = 0;
  ValueId address;
  std::vector<ValueId> sizes;
  /// In bytes, for every dimension but the first.
  std::vector<ValueId> strides;
  std::vector<uint32_t> box;
  uint32_t swizzle = 0;
  /// For a map that adds floats: f16, bf16 or f32. Otherwise empty.
  std::string floatType;
};

struct ParameterSpec {
  enum class Kind : uint8_t { B32, B64, Trip, TensorMap };

  Kind kind = Kind::B32;
  ValueId value;
  TensorMapSpec tensorMap;
};

/// An array as one kernel sees it. Strides count elements.
struct ViewSpec {
  /// The tensor that errors name.
  std::string argument;
  uint32_t elementBytes = 0;
  ValueId address;
  std::vector<ValueId> sizes, strides;
  bool written = false;
};

/// Repeats a launch together with some that follow it.
struct LoopSpec {
  uint32_t launches = 0;
  ValueId trips;
};

struct LaunchSpec {
  std::string kernel;
  ValueId guard;
  /// In CTAs.
  std::array<ValueId, 3> grid;
  uint32_t threads = 0;
  std::array<uint32_t, 3> cluster = {1, 1, 1};
  uint32_t sharedBytes = 0;
  bool dependent = false;
  /// It has no launches unless a loop starts here.
  LoopSpec loop;
  std::vector<ParameterSpec> parameters;
  /// One that is written may overlap neither itself nor another.
  std::vector<ViewSpec> views;
  std::vector<emulator::RoleLabel> roles;
  std::vector<emulator::RegionLabel> regions;
};

/// docs/manifest.md defines the format.
struct Manifest {
  /// In the result, every index of a value, an argument or a dimension is in
  /// range.
  static llvm::Expected<Manifest> parse(llvm::StringRef json);

  int64_t version = 0;
  std::string name;
  std::string target;
  std::vector<ArgumentSpec> arguments;
  std::vector<Expression> values;
  std::vector<Check> checks;
  std::vector<ContentCheck> contentChecks;
  ValueId workspace;
  std::vector<LaunchSpec> launches;
};

} // namespace attn::runtime

#endif // ATTN_RUNTIME_MANIFEST_H
