//===- Problem.h - An attention op, as schedules see it -------------------===//

#ifndef ATTN_SCHEDULES_COMMON_PROBLEM_H
#define ATTN_SCHEDULES_COMMON_PROBLEM_H

#include "attn/Staged/Kernel.h"

namespace mlir::attn::schedules {

using namespace staged;

/// For a scalar integer, such as one loaded from an array.
Expr toIndex(const Expr &number);

/// One entry of the batch. Whatever the device's arrays hold, it lies inside
/// the tensors.
struct Sequence {
  Expr batch;
  /// Where packed rows start.
  Expr queryStart;
  Expr keyStart;
  Expr queries;
  /// What blocks are cut from: its keys, or else the places of a key list.
  Expr keys;
  /// Query `i` faces key `i + diagonal`.
  Expr diagonal;
  /// With key lists, how many keys there are to choose from.
  Expr listableKeys;
};

/// What may go with Q, K or V. See `attn.attention`.
struct Parts {
  Array scales, tail;
  /// The columns before the tail, which the scales cover.
  int64_t firstColumns = 0;
  /// If not 0, those columns come twice: from column 0 with the leading bits
  /// of their scales, and from here on with the remainders.
  int64_t remainderColumn = 0;
};

/// A scalar, a number for each batch entry and KV head, or nothing.
struct Descale {
  Expr at(const Expr &batch, const Expr &kvHead) const;
  Value operand;
};

struct Problem {
  /// Emits the host code that puts the operands in one form.
  Problem(AttentionOpInterface op, Target target);

  /// In a kernel.
  Sequence sequence(const Expr &batch) const;

  /// On the host: no sequence has more.
  Expr mostKeys() const;

  bool hasLengths() const { return keyOffsets || keyLengths; }
  bool isUniform() const { return !hasLengths() && !queryOffsets; }
  bool widensKeys() const { return storedKey != operand; }
  bool widensValues() const { return storedValue != weight; }

  /// Whether K and V are scaled or joined on their way to shared memory.
  bool dequantises() const { return hasParts; }
  /// Whether threads load K and V, and not TMA.
  bool gathers() const;

  /// Tiles of K and V are usually a multiple of this wide.
  int64_t columnGranule() const {
    return 64 * 8 / storedKey.getIntOrFloatBitWidth();
  }

  Target target;
  int64_t kvHeads;
  /// Query heads for each KV head.
  int64_t group;
  int64_t keyDim;
  int64_t valueDim;
  /// 0 without pages.
  int64_t pageSize = 0;
  bool topLeft;
  bool valueInKey;
  /// Only in the forward pass.
  bool batchInvariant;
  /// Whether the queries and the keys have been exchanged.
  /// `keyLengths` then says how many of the former are in use.
  bool isTransposed = false;

  /// The elements of Q K^T and of P V.
  Type operand;
  Type weight;
  /// Those of K and V as they reach shared memory.
  Type storedKey;
  Type storedValue;

  /// Heads are the second dimension from the end.
  Array query, key, value, output;
  Array lse, sinks, queryOffsets, keyOffsets, keyLengths, pageTable;
  Array indices;
  Parts queryParts, keyParts, valueParts;
  /// A scale for a whole row of Q or K multiplies the products instead, which
  /// spares the row a rounding. It is then here, and not among the parts.
  Array queryRowScales, keyRowScales;
  /// Or here, if K and V are loaded as an fp8 cache without scales would be.
  /// Those of V then multiply the weights.
  Array cachedKeyScales, cachedValueScales;
  /// Whether threads load K and V because either came with scales or a tail.
  bool hasParts;
  /// Whether K or V is read in place although TMA cannot address it.
  bool isUnaligned = false;
  Descale queryDescale, keyDescale, valueDescale;
  Expr batch, scale, softcap;
  /// Whether those two are known to be positive, and far from 0 and infinity.
  bool hasOrdinaryScale;
  /// How far from the diagonal a key may be, on the sides that are bounded.
  Expr left, right;
  /// With `indices` the bounds are these instead, as they apply to the listed
  /// keys and not to their places.
  Expr listedLeft, listedRight;
  /// The caller's hints, or 0.
  Expr splitsHint, queriesHint, keysHint;
  /// The chance that a weight is dropped, if there is dropout.
  Expr dropout;
  Array dropoutSeed;
  /// Null if there is none.
  Region *score = nullptr;
  Region *mask = nullptr;
};

/// On the host: the name of a kernel that does `job` for this function.
std::string nameKernel(StringRef job);

// Views, made on the host.
Array swapDimensions(Array array, int64_t a, int64_t b);
Array putHeadsLast(Value matrix, bool headsFirst);

inline int64_t bytesOf(int64_t count, Type element) {
  return count * element.getIntOrFloatBitWidth() / 8;
}

inline int64_t roundUp(int64_t number, int64_t multiple) {
  return (number + multiple - 1) / multiple * multiple;
}

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_COMMON_PROBLEM_H
