//===- InlinePtx.h - Instructions that no NVVM op suits -------------------===//

#ifndef ATTN_CONVERSION_ATTNTONVVM_INLINEPTX_H
#define ATTN_CONVERSION_ATTNTONVVM_INLINEPTX_H

#include "Lowering.h"

namespace mlir::attn::lowering::ptx {

/// `$0`, `$1` and so on name the result, if there is one, then the inputs.
Value run(const Twine &text, Type result, ValueRange inputs);

/// Arrives where `condition` holds. A branch would split the block, and so keep
/// ptxas from scheduling across it.
void arriveIf(const Expr &condition, const Expr &barrier, Space space);

/// Stores a word in the shared memory of a CTA of the cluster, and counts its
/// bytes on a barrier there.
void storeAsync(const Expr &address, Value word, const Expr &barrier);

/// On f32, or on a vector of two.
Value rounded(Arithmetic kind, Rounding rounding, ValueRange inputs);

Expr tanh(const Expr &x);

// Conversions that LLVM cannot see through, and so cannot move work into f16.
/// To f32.
Value widenF16(Value half);
/// From f32 or f64.
Value narrowToF16(Value wide);

/// All ones from bit `count` up; zero if `count` is 32 or more.
Value onesFrom(const Expr &count);

Value evictionPolicy(Eviction eviction);

/// Gives the same values, but no use of them can move above this point.
Values pin(ValueRange values);

/// Copies of 32-bit values, which LLVM can neither see through nor merge.
Values copy(ValueRange values);

/// A fence and the wgmmas that accumulate one product.
struct WgmmaProduct {
  struct Step {
    /// Which 64 x n block of the accumulator.
    int64_t block;
    /// Four registers, or one descriptor.
    Values a;
    Value b;
    bool accumulates;
  };

  int64_t blocks;
  int64_t n;
  Type aElement;
  Type bElement;
  bool aKMajor;
  bool bKMajor;
  SmallVector<Step> steps;

  /// `accumulator` is empty if the product starts from zero.
  Values emit(ValueRange accumulator) const;
};

} // namespace mlir::attn::lowering::ptx

#endif // ATTN_CONVERSION_ATTNTONVVM_INLINEPTX_H
