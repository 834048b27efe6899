//===- PrefixSums.cpp - Searching lengths that are laid end to end --------===//

#include "Common/PrefixSums.h"

namespace mlir::attn::schedules {

constexpr int64_t kBuckets = 8, kLanesInBucket = kWarpThreads / kBuckets;

PrefixSums::PrefixSums(const Expr &count, Length lengthOf, bool areEqual)
    : count(count), lengthOf(std::move(lengthOf)), areEqual(areEqual) {
  if (areEqual)
    coarsest = {count * this->lengthOf(0)};
  else
    coarsest = sumBuckets(0, ceilDiv(count, kBuckets));
}

/// The lengths of the first bucket, of the first two, and so on. A bucket is
/// `width` entries, and the first starts at entry `first`.
SmallVector<Expr> PrefixSums::sumBuckets(const Expr &first,
                                         const Expr &width) const {
  // A lane takes neighbouring entries. So the warp's first load brings in most
  // of what it will read, and it waits for memory once.
  Expr run = ceilDiv(width, kLanesInBucket);
  SmallVector<std::pair<Reduction, Expr>> zeros(kBuckets, {Reduction::Add, 0});
  return reduceRange(0, kWarpThreads, zeros, [&](const Expr &lane) {
    Expr bucket = lane / kLanesInBucket, bucketBegin = first + bucket * width;
    Expr begin = bucketBegin + lane % kLanesInBucket * run;
    Expr end = min(bucketBegin + width, count);
    Var sum = 0;
    loop(0, run, [&](const Expr &offset) {
      Expr entry = begin + offset;
      sum = sum + select(entry < end, lengthOf(min(entry, count - 1)), 0);
    });
    return llvm::map_to_vector(llvm::seq(kBuckets), [&](int64_t last) {
      return select(bucket <= last, sum, 0);
    });
  });
}

PrefixSums::Position PrefixSums::chooseBucket(const Position &from,
                                              const Expr &width,
                                              ArrayRef<Expr> sums,
                                              const Expr &point) const {
  Position found = from;
  for (int64_t bucket = 1; bucket < kBuckets; ++bucket) {
    Position next{from.entry + bucket * width, from.start + sums[bucket - 1]};
    Expr isReached = (next.start <= point) & (next.entry < count);
    found = {select(isReached, next.entry, found.entry),
             select(isReached, next.start, found.start)};
  }
  return found;
}

PrefixSums::Position PrefixSums::locate(const Expr &point) const {
  if (areEqual) {
    Expr length = lengthOf(0), entry = min(point / length, count - 1);
    return {entry, entry * length};
  }
  Var width = ceilDiv(count, kBuckets);
  Position found = chooseBucket({0, 0}, width, coarsest, point);
  Var entry = found.entry, start = found.start;
  loopWhile([&] { return width > 1; },
            [&] {
              width = ceilDiv(width, kBuckets);
              Position finer = chooseBucket({entry, start}, width,
                                            sumBuckets(entry, width), point);
              entry = finer.entry;
              start = finer.start;
            });
  return {entry, start};
}

} // namespace mlir::attn::schedules
