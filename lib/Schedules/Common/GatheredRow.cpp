//===- GatheredRow.cpp - A row that a thread names for a gather -----------===//

#include "Common/GatheredRow.h"

#include <numeric>

namespace mlir::attn::schedules {

/// The factors of equal stretches of `columns` columns, from `column` on.
static SmallVector<Expr> spreadScales(ArrayRef<Expr> scales, int64_t run,
                                      int64_t column, int64_t columns) {
  // Padding takes the last scale.
  auto runOf = [&](int64_t own) {
    return std::min<int64_t>((column + own) / run, std::ssize(scales) - 1);
  };
  int64_t step = runOf(0) == runOf(columns - 1)
                     ? columns
                     : std::gcd(run, std::gcd(column, columns));
  SmallVector<Expr> factors;
  for (int64_t own = 0; own < columns; own += step)
    factors.push_back(scales[runOf(own)]);
  return factors;
}

GatheredRow::GatheredRow(const NamedRow &row, const Parts &parts,
                         int64_t columns, Type element, ArrayRef<Expr> given) {
  SmallVector<Expr> scales(given), remainders;
  if (parts.scales && given.empty())
    scales = llvm::map_to_vector(loadScales(row, parts.scales), widenScale);
  if (parts.remainderColumn)
    for (Expr &scale : scales) {
      remainders.push_back(scale - shortenScale(scale));
      scale = shortenScale(scale);
    }

  // `array` supplies the columns of the whole row from `begin` below `end`.
  auto add = [&](Array array, int64_t begin, int64_t end,
                 ArrayRef<Expr> factors) {
    int64_t first = std::max(begin, row.column);
    int64_t count = std::min(end, row.column + columns) - first;
    if (count <= 0)
      return;
    pieces.push_back({{array, row.indices, first - begin, row.condition},
                      first - row.column,
                      count});
    if (!factors.empty())
      pieces.back().factors =
          spreadScales(factors, parts.firstColumns / std::ssize(factors),
                       first - begin, count);
  };
  int64_t end = parts.remainderColumn ? parts.remainderColumn : INT64_MAX;
  int64_t tail = parts.tail ? parts.firstColumns : end;
  add(row.array, 0, tail, scales);
  add(parts.tail, tail, end, {});
  add(row.array, end, INT64_MAX, remainders);
  for (Piece &piece : pieces)
    if (piece.factors.empty() &&
        piece.source.array.type().getElementType() != element)
      piece.factors = {1.0};
}

bool GatheredRow::widens() const {
  return llvm::any_of(
      pieces, [](const Piece &piece) { return !piece.factors.empty(); });
}

// A tail is seldom widened, and its copies can land while the front is.
void GatheredRow::copyTo(Smem tile, const Slot &slot) const {
  for (const Piece &piece : llvm::reverse(pieces)) {
    Smem target =
        pieces.size() > 1 ? tile.columns(piece.first, piece.columns) : tile;
    if (piece.factors.empty())
      gather(piece.source, target, slot);
    else
      gatherScaled(piece.source, piece.factors, target);
  }
}

void GatheredRow::prefetch(const NamedRow &row, const Parts &parts) {
  for (Array array : {row.array, parts.scales, parts.tail})
    if (array && array.type().isLastDimUnitStride())
      gatherPrefetch({array, row.indices, 0, row.condition});
}

} // namespace mlir::attn::schedules
