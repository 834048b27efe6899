//===- WholeRow.h - Whether a backward pass has all of a row's keys -------===//

#ifndef ATTN_STAGED_WHOLEROW_H
#define ATTN_STAGED_WHOLEROW_H

#include "attn/Staged/Expr.h"

namespace mlir::attn::staged {

/// Whether weights that sum to `total` are all of their row's, up to the
/// rounding of O and of `lse`. A backward pass may be given only some of the
/// keys, as in a ring of GPUs.
inline Expr isWholeRow(const Expr &total, const Expr &lse) {
  return abs(total - 1.0) < min(0x1p-9 + abs(lse) * 0x1p-22, 0.5);
}

} // namespace mlir::attn::staged

#endif // ATTN_STAGED_WHOLEROW_H
