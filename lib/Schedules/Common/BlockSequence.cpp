//===- BlockSequence.cpp - The blocks of keys that a tile meets -----------===//

#include "Common/BlockSequence.h"

#include <numeric>

namespace mlir::attn::schedules {

KeyRange::KeyRange(const Problem &problem, const Tiling &tiling,
                   const Sequence &sequence, const Expr &firstToken,
                   const Expr &lastToken)
    : Range(Band::of(problem, sequence).seenByAny(firstToken, lastToken)) {
  // No copy may cross a page, and none touches a page left of the window.
  if (problem.pageSize)
    begin = begin - begin % std::gcd(problem.pageSize, tiling.keys);
  if (tiling.keyAlignment > 1 && problem.left.exists()) {
    if (problem.pageSize)
      firstLoaded = begin;
    begin = begin - begin % tiling.keyAlignment;
  }
  blocks = ceilDiv(max(end - begin, 0), tiling.keys);
  if (problem.queryOffsets)
    blocks = select(lastToken < firstToken, 0, blocks);
}

Expr BlockList::firstKey(const Expr &position, int64_t keys) const {
  Expr superblock = position >> shift;
  return toIndex(entries.load({row, superblock})) -
         (position - (superblock << shift)) * keys;
}

BlockSequence::BlockSequence(const Tile &tile)
    : keys(tile.tiling.keys),
      endsUnmasked(!tile.problem.left.exists() && !tile.problem.mask) {
  const Problem &problem = tile.problem;
  const Sequence &sequence = tile.sequence;
  Expr lastToken = tile.lastToken();
  KeyRange range(problem, tile.tiling, sequence, tile.firstToken, lastToken);
  Range clearKeys =
      Band::of(problem, sequence).seenByAll(tile.firstToken, lastToken);
  // This counts blocks, from the start of the range.
  Range clear{ceilDiv(max(clearKeys.begin - range.begin, 0), keys),
              max(clearKeys.end - range.begin, 0) / keys};
  if (problem.mask)
    clear = {0, 0};

  firstLoaded = range.firstLoaded;
  end = range.end;
  topKey = range.begin + (range.blocks - 1) * keys;
  steps = range.blocks;
  unmasked = {steps - clear.end, steps - clear.begin};
}

BlockSequence::BlockSequence(const Tile &tile, const BlockList &list)
    : keys(tile.tiling.keys), steps(list.steps), list(list),
      unmasked(list.clear), endsUnmasked(!tile.problem.batchInvariant) {
  KeyRange range(tile.problem, tile.tiling, tile.sequence, tile.firstToken,
                 tile.lastToken());
  firstLoaded = range.firstLoaded;
  end = range.end;
}

KeyBlock BlockSequence::operator[](const Expr &step) const {
  if (!list)
    return {step, topKey - step * keys};
  return {step, list->firstKey(skipped + min(step, steps - 1), keys)};
}

Expr BlockSequence::countFrom(const Expr &key) const {
  if (!list)
    return min(max(topKey + keys - key, 0) / keys, steps);
  // A binary search, by the bits of the result.
  Expr topBit = list->shift + llvm::Log2_64(BlockList::kMostEntries);
  Var count = 0;
  loop(0, select(steps > 0, topBit + 1, 0), [&](const Expr &done) {
    Expr more = min(count + (1 << (topBit - done)), steps);
    count = select((*this)[more - 1].firstKey >= key, more, count);
  });
  return count;
}

void BlockSequence::narrow(const Expr &begin, const Expr &end) {
  if (list)
    skipped = skipped + begin;
  else
    topKey = (*this)[begin].firstKey;
  steps = max(min(steps, end) - begin, 0);
  unmasked = {unmasked.begin - begin, unmasked.end - begin};
}

void BlockSequence::forEachFrom(int64_t first, Visit visit) const {
  loop(first, steps, [&](const Expr &step) { visit((*this)[step]); });
}

void BlockSequence::splitRestByMask(const Expr &mayUnmask, Visit visit) const {
  auto run = [&](const Expr &begin, const Expr &end, bool masked) {
    loop(begin, end, [&](const Expr &step) {
      visit({step, (*this)[step].firstKey, masked});
    });
  };
  Expr begin = min(max(select(mayUnmask, unmasked.begin, steps), 1), steps);
  Expr end = endsUnmasked ? steps : min(max(unmasked.end, begin), steps);
  run(1, begin, /*masked=*/true);
  run(begin, end, /*masked=*/false);
  run(end, steps, /*masked=*/true);
}

Expr locateKey(const Sequence &sequence, const KeyBlock &block,
               const Expr &column) {
  return sequence.keyStart +
         clamp(block.firstKey + column, 0, sequence.keys - 1);
}

} // namespace mlir::attn::schedules
