//===- KernelABI.h - The PTX parameters of a kernel -----------------------===//
//
// The launch plan and the lowering both derive the parameters from this list,
// so they cannot disagree.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_DIALECT_IR_KERNELABI_H
#define ATTN_DIALECT_IR_KERNELABI_H

#include "attn/Dialect/IR/Attn.h"

namespace mlir::attn {

/// The tensor map behind some TMA ops. Dimensions are in the memref's order,
/// outermost first; the hardware lists them the other way round.
///
/// A map that clips dimension D, with box side B, size S and stride T, has two
/// dimensions of stride T in its place: an outer one of size S + 1 and box
/// side 1, and an inner one of size and box side B. Its address is B * T
/// before the memref's. Coordinates (start + n, B - n) then reach `n` entries
/// from `start`, and the hardware finds the rest out of bounds.
struct TensorMapSpec {
  unsigned argument;
  /// The last side is one slab wide.
  SmallVector<int64_t, 5> box;
  int64_t swizzle;
  std::optional<unsigned> clipDimension;

  /// For an `attn.tma.load` or `attn.tma.store`.
  static TensorMapSpec of(Operation *tma);
  bool operator==(const TensorMapSpec &) const = default;
};

struct KernelParameter {
  enum Kind : uint8_t {
    /// A scalar argument: 64 bits for i64, else 32.
    Scalar,
    /// 64 bits: the address of a memref's first element, its offset included.
    Address,
    /// 32 bits: a dynamic size.
    Size,
    /// 64 bits: a dynamic stride, in elements.
    Stride,
    /// 128 bytes: `maps[index]`.
    TensorMap,
  };
  Kind kind;
  unsigned argument;
  /// The dimension, or the number of the map.
  unsigned index;
};

struct KernelABI {
  explicit KernelABI(KernelOp kernel);

  SmallVector<TensorMapSpec> maps;
  SmallVector<KernelParameter> parameters;
};

} // namespace mlir::attn

#endif // ATTN_DIALECT_IR_KERNELABI_H
