//===- AttentionOperands.h - What each operand of attention is ------------===//

#ifndef ATTN_DIALECT_IR_ATTENTIONOPERANDS_H
#define ATTN_DIALECT_IR_ATTENTIONOPERANDS_H

#include "mlir/IR/Value.h"

namespace mlir::attn {

class AttentionOpInterface;

/// One entry of a list in AttentionOperands.td.
struct OperandSpec {
  enum class Element : uint8_t { Float, F32, I32, I64 };
  /// The values that a scalar may take.
  enum class Range : uint8_t {
    Any,
    Finite,
    NotNegative,
    ZeroOrPositive,
    Probability
  };

  StringRef name;
  Element element;
  /// The names of an array's dimensions, separated by commas, when sequences
  /// are neither packed nor paged. Sizes with one name must be equal, and a
  /// number stands for itself.
  StringRef shape;
  Range range;
  bool isWritten;
  /// Whether it has a row for each token and head, as Q, K, V and O do.
  /// `heads_first` applies to these.
  bool isMatrix;
};

/// An operand that an op has.
struct NamedOperand {
  OperandSpec spec;
  Value value;
  /// The names of its dimensions in this op. A scalar has none.
  SmallVector<StringRef, 4> dimensions;
};

/// Those of `attn.attention` in their order, and then any gradients but for
/// those of captured arrays.
SmallVector<NamedOperand> getNamedOperands(AttentionOpInterface op);

/// Bytecode lists an op's properties without their names or number, so this
/// flag is not stored among them.
constexpr StringRef kBatchInvariantAttrName = "batch_invariant";

/// A promise about `scale` and `softcap`. Dropping it costs only speed.
constexpr StringRef kOrdinaryScaleAttrName = "attn.ordinary_scale";

/// Whether `load`, in a region, reads an element of `array`. Bufferization may
/// have given the two different casts of one buffer.
bool loadsFrom(Operation *load, Value array);

/// The dimension of an array of offsets, which has one entry more than "batch".
constexpr StringRef kOffsetsDimension = "batch + 1";

} // namespace mlir::attn

#endif // ATTN_DIALECT_IR_ATTENTIONOPERANDS_H
