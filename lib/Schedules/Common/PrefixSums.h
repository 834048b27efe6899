//===- PrefixSums.h - Searching lengths that are laid end to end ----------===//

#ifndef ATTN_SCHEDULES_COMMON_PREFIXSUMS_H
#define ATTN_SCHEDULES_COMMON_PREFIXSUMS_H

#include "Common/Problem.h"

namespace mlir::attn::schedules {

/// In a kernel: entries that lie end to end on a line. Each warp searches them
/// by itself and stores nothing. A kernel's first load waits for this, so it
/// takes few dependent steps: each narrows the search to an eighth.
class PrefixSums {
public:
  using Length = std::function<Expr(const Expr &entry)>;

  /// There is at least one entry. If they `areEqual`, this is mere arithmetic,
  /// which the host can do too.
  PrefixSums(const Expr &count, Length lengthOf, bool areEqual);

  const Expr &total() const { return coarsest.back(); }

  struct Position {
    Expr entry;
    /// Where it starts.
    Expr start;
  };
  /// The last entry that starts at `point` or before.
  Position locate(const Expr &point) const;

private:
  SmallVector<Expr> sumBuckets(const Expr &first, const Expr &width) const;
  Position chooseBucket(const Position &from, const Expr &width,
                        ArrayRef<Expr> sums, const Expr &point) const;

  Expr count;
  Length lengthOf;
  bool areEqual;
  /// The first step, which all searches share.
  SmallVector<Expr> coarsest;
};

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_COMMON_PREFIXSUMS_H
