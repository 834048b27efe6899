//===- Emulator.h - Run PTX on the CPU, with checks -------------*- C++ -*-===//

#ifndef ATTN_EMULATOR_EMULATOR_H
#define ATTN_EMULATOR_EMULATOR_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace attn::emulator {

/// The payload of every `llvm::Error` that the emulator returns.
class EmulatorError : public llvm::ErrorInfo<EmulatorError> {
public:
  enum class Kind : uint8_t {
    /// Malformed PTX, or a launch that a GPU would refuse.
    InvalidInput,
    /// Valid PTX that the emulator does not model.
    Unsupported,
    /// A deadlock, race or illegal access in the kernel.
    Fault,
  };

  EmulatorError(Kind kind, std::string text)
      : kind(kind), text(std::move(text)) {}

  Kind getKind() const { return kind; }
  void log(llvm::raw_ostream &os) const override;
  std::error_code convertToErrorCode() const override;

  static char ID;

private:
  Kind kind;
  std::string text;
};

/// The values are those of the driver's `CUtensorMapDataType`.
enum class TensorMapType : uint8_t {
  U8,
  U16,
  U32,
  S32,
  U64,
  S64,
  F16,
  F32,
  F64,
  BF16,
  F32Ftz,
  TF32,
  TF32Ftz,
};

/// The arguments of `cuTensorMapEncodeTiled`, innermost dimension first.
struct TensorMapSpec {
  TensorMapType type = TensorMapType::U8;
  /// A host address. Loads that reach out of bounds need it to be readable.
  uint64_t address = 0;
  llvm::ArrayRef<uint64_t> sizes;
  /// In bytes, for every dimension but the first.
  llvm::ArrayRef<uint64_t> strides;
  llvm::ArrayRef<uint32_t> box;
  /// Empty means all ones.
  llvm::ArrayRef<uint32_t> elementStrides;
  /// 0, 32, 64 or 128 bytes.
  uint32_t swizzle = 0;
  /// Whether elements out of bounds load as NaN instead of zero.
  bool fillNaN = false;
};

/// An encoded map is self-contained, so kernels and hosts may copy it freely.
using TensorMapBytes = std::array<std::byte, 128>;

/// Checks `spec` as the driver does, and encodes it for the emulator.
llvm::Expected<TensorMapBytes> encodeTensorMap(const TensorMapSpec &spec);

/// Host memory that the kernel may reach. Any other global access, except to
/// the module's variables, is a fault. Buffers may overlap.
struct Buffer {
  std::string name;
  uint64_t address = 0;
  uint64_t size = 0;
  bool writable = true;
};

/// A name for some warps of each CTA, used in reports.
struct RoleLabel {
  std::string name;
  uint32_t firstWarp = 0;
  uint32_t warps = 0;
};

/// A name for some storage, used in reports.
struct RegionLabel {
  enum class Space : uint8_t { Shared, Tensor };

  std::string name;
  Space space = Space::Shared;
  /// Bytes from the start of dynamic shared memory, or tensor memory columns.
  uint32_t offset = 0;
  uint32_t size = 0;
};

using Dim3 = std::array<uint32_t, 3>;

struct Launch {
  /// May be empty if the module has one entry.
  std::string entry;
  /// The bytes of each parameter. Their sizes must match the entry's.
  std::vector<llvm::ArrayRef<std::byte>> parameters;
  /// In CTAs.
  Dim3 grid = {1, 1, 1};
  Dim3 block = {1, 1, 1};
  /// Zeros take the size from the PTX, or one CTA if it gives none.
  Dim3 cluster = {0, 0, 0};
  uint32_t dynamicSharedBytes = 0;
  std::vector<Buffer> buffers;

  /// Adds the rules of the PTX ISA that vendors' own kernels skip.
  bool strict = false;
  /// Kinds of fault, such as "race", that do not stop the kernel if it can go
  /// on. When the launch ends, `onWarning` gets each instruction's first
  /// report.
  std::vector<std::string> warnedKinds;
  std::function<void(const std::string &)> onWarning;
  /// Decides how warps interleave and when asynchronous work finishes.
  uint64_t seed = 0;
  /// The grid may start before the one ahead of it ends, so it must run
  /// `griddepcontrol.wait` before it touches writable global memory.
  bool dependent = false;
  /// The most host threads to spread clusters over; zero allows every core.
  uint32_t hostThreads = 0;
  /// If set, those threads call it often, and give up once it returns true.
  std::function<bool()> shouldStop;

  std::vector<RoleLabel> roles;
  std::vector<RegionLabel> regions;
};

struct Module;

/// A parsed PTX module. It is immutable: copies are cheap, and several threads
/// may launch from one at a time.
class Program {
public:
  static llvm::Expected<Program> parse(llvm::StringRef ptx);

  /// Runs a grid to its end. After a fault, writable buffers hold whatever the
  /// kernel had stored by then.
  llvm::Error run(const Launch &launch) const;

private:
  explicit Program(std::shared_ptr<const Module> module)
      : module(std::move(module)) {}

  std::shared_ptr<const Module> module;
};

} // namespace attn::emulator

#endif // ATTN_EMULATOR_EMULATOR_H
