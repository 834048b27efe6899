//===- ScoreTransform.cpp - From products of Q and K to scores ------------===//

#include "Common/ScoreTransform.h"
#include "Common/GatheredRow.h"
#include "Common/KeyList.h"
#include "Common/UserCode.h"

#include <cfloat>
#include <numbers>

namespace mlir::attn::schedules {

/// The remaining scale is at least this, so minus infinity times it is no NaN.
constexpr double kLeastScale = 1e-30;
/// A larger cap changes no weight, and its reciprocal could underflow.
constexpr double kLargestCap = 0x1p64;

ScoreTransform::ScoreTransform(const Tile &tile) : tile(tile) {
  const Problem &problem = tile.problem;
  const Expr &batch = tile.sequence.batch;
  scale = problem.scale * problem.queryDescale.at(batch, tile.kvHead);
  scale = scale * problem.keyDescale.at(batch, tile.kvHead);

  bool isDescaled = problem.queryDescale.operand || problem.keyDescale.operand;
  Expr lateScale = scale;
  if (problem.hasOrdinaryScale && (problem.softcap.exists() || !isDescaled)) {
    isOrdinary = true;
    if (problem.softcap.exists())
      lateScale = cap = problem.softcap;
  } else {
    lateScale = splitAnyScale();
  }
  remaining = problem.score
                  ? Expr(std::numbers::log2e)
                  : min(lateScale * std::numbers::log2e, double(FLT_MAX));
}

Expr ScoreTransform::splitAnyScale() {
  const Problem &problem = tile.problem;
  Expr isTiny = abs(scale) <= kLeastScale;
  Expr lateScale = select(isTiny, 1.0, abs(scale));
  earlyScale = select(isTiny, scale, select(scale < 0.0, -1.0, 1.0));
  isOrdinary = problem.score ? true : scale > kLeastScale;
  if (!problem.softcap.exists())
    return lateScale;
  Expr size = abs(problem.softcap);
  cap = max(size, kLeastScale);
  isOrdinary = (size > 0.0) & (size < kLargestCap);
  return select(isOrdinary, cap, lateScale);
}

Expr ScoreTransform::apply(const Expr &products, const Coordinates &at,
                           bool masked, Expr *slope,
                           ArrayRef<Preloaded> preloaded) const {
  const Problem &problem = tile.problem;
  Var scores = products;
  Expr ordinary = masked ? isOrdinary : true;
  when(
      ordinary,
      [&] {
        if (cap.exists())
          scores = tanh(scores * (scale * reciprocal(cap)));
      },
      [&] {
        if (!problem.score)
          scores = scores * earlyScale;
      });
  if (slope && cap.exists())
    *slope = select(ordinary, fma(-scores, scores, 1.0), 1.0);

  // In one pass, what the two regions share is held for one score at a time.
  bool hides = masked && problem.mask;
  Expr factor =
      cap.exists() && problem.score ? select(ordinary, cap, scale) : scale;
  auto runRegions = [&](ArrayRef<Expr> element) {
    SmallVector<Expr> arguments{
        problem.score ? element[0] * factor : element[0], tile.sequence.batch};
    llvm::append_range(arguments, element.slice(1, 3));
    SmallVector<Preloaded> own;
    for (auto [whole, value] :
         llvm::zip_equal(preloaded, element.drop_front(4)))
      own.push_back({whole.load, value});
    Expr score = problem.score ? inlineRegion(*problem.score, arguments, own)
                               : element[0];
    if (!hides)
      return score;
    return select(inlineRegion(*problem.mask, ArrayRef(arguments).drop_front()),
                  score, -INFINITY);
  };
  SmallVector<Expr> inputs{scores, at.head, at.query, at.key};
  for (const Preloaded &whole : preloaded)
    inputs.push_back(whole.value);
  if (problem.score || hides)
    scores = map(inputs, runRegions);
  return masked && (at.band.begin.exists() || at.band.end.exists())
             ? maskColumns(scores, at.band.begin, at.band.end)
             : Expr(scores);
}

/// Rows that are padding get some other row's.
static Expr loadQueryScales(const Rows &rows) {
  const Tile &tile = rows.tile;
  const Array &scales = tile.problem.queryRowScales;
  Type index = builder().getIndexType();
  return map({rows.token(), rows.head()}, [&](ArrayRef<Expr> own) {
    Expr token = tile.sequence.queryStart + own[0].as(index);
    const Expr at[] = {tile.sequence.batch, min(token, scales.size(-3) - 1),
                       min(own[1].as(index), scales.size(-2) - 1), 0};
    return widenScale(
        scales.load(ArrayRef(at).take_back(scales.type().getRank())));
  });
}

/// For a sequence of `count` keys, which is not 0. Others, which are masked,
/// get some other key's.
static Expr loadKeyScales(const Tile &tile, const Expr &keys,
                          const Expr &count) {
  const Problem &problem = tile.problem;
  const Sequence &sequence = tile.sequence;
  const Array &scales = problem.keyRowScales;
  Type index = builder().getIndexType();
  return map({keys}, [&](ArrayRef<Expr> own) {
    Expr key = clamp(own[0].as(index), 0, count - 1);
    if (!problem.pageTable) {
      const Expr at[] = {sequence.batch, sequence.keyStart + key, tile.kvHead,
                         0};
      return widenScale(
          scales.load(ArrayRef(at).take_back(scales.type().getRank())));
    }
    Expr listed =
        problem.pageTable.load({sequence.batch, key / problem.pageSize})
            .as(index);
    Expr page = clamp(listed, 0, scales.size(0) - 1);
    Expr scale = scales.load({page, key % problem.pageSize, tile.kvHead, 0});
    return select(page == listed, widenScale(scale), 0.0);
  });
}

static Expr applyRowScales(const Expr &products, const Rows &rows,
                           const Expr &keys) {
  const Tile &tile = rows.tile;
  const Problem &problem = tile.problem;
  if (!problem.queryRowScales && !problem.keyRowScales)
    return products;
  Var scaled = products;
  if (problem.queryRowScales)
    scaled = scaled * loadQueryScales(rows);
  if (problem.keyRowScales) {
    // Only a list has blocks when there are no keys.
    Expr count =
        problem.indices ? tile.sequence.listableKeys : tile.sequence.keys;
    when(problem.indices ? count > 0 : true,
         [&] { scaled = scaled * loadKeyScales(tile, keys, count); });
  }
  return scaled;
}

Expr ScoreTransform::applyToListed(const Expr &products, const Rows &rows,
                                   const Expr &keys,
                                   const Expr &hasGaps) const {
  Var scores =
      apply(applyRowScales(products, rows, keys),
            {rows.head(), rows.token(), max(keys, 0)}, /*masked=*/true);
  when(hasGaps, [&] { scores = select(keys >= 0, scores, -INFINITY); });
  return scores;
}

Expr ScoreTransform::apply(const Expr &products, const Rows &rows,
                           const KeyBlock &block, const Expr &firstColumn,
                           ArrayRef<Preloaded> preloaded) const {
  // The bounds change nothing. They tell LLVM that no key is negative, and
  // keep it from holding a register for each row and column outside the loop.
  Expr first =
      clamp(block.firstKey + firstColumn, 0, INT32_MAX - width(products));
  // Once LLVM knows the alignment, a mask divides once for a whole block.
  if (tile.problem.mask && tile.tiling.keyAlignment > 1 && firstColumn.is(0))
    first = first & -tile.tiling.keyAlignment;
  Expr keys = first + iota(cast<RankedTensorType>(products.type()), 1);
  Expr token = rows.token();
  if (tile.problem.indices)
    return applyToListed(products, rows, map({keys}, [&](ArrayRef<Expr> place) {
                           return getListedKey(tile, place[0]);
                         }));
  Band band = Band::of(tile.problem, tile.sequence).from(first);
  Range columns = band.seenByAll(token, token);
  if (!band.left.exists())
    columns.begin = {};
  return apply(applyRowScales(products, rows, keys),
               {rows.head(), token, keys, columns}, block.masked,
               /*slope=*/nullptr, preloaded);
}

} // namespace mlir::attn::schedules
