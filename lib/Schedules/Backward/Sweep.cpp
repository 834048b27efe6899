//===- Sweep.cpp - Which side of the scores a kernel owns -----------------===//

#include "Backward/Sweep.h"
#include "Backward/Tokens.h"

using namespace mlir;

namespace mlir::attn::schedules {

void Sweep::forEachRound(function_ref<void(const Expr &)> visit) const {
  if (rounds().is(1))
    return visit(0);
  loop(0, rounds(), visit);
}

void Sweep::forEachStep(function_ref<void(const Step &)> visit) const {
  forEachRound([&](const Expr &round) {
    blocks.forEach([&](const KeyBlock &block) { visit({block, round}); });
  });
}

Expr Sweep::loadStatistic(Statistic which, const Expr &rows) const {
  Rows own{tile, rows};
  Expr head =
      tile.tiling.overhangs ? min(own.head(), tile.lastHead()) : own.head();
  // A tile may reach beyond the statistics' padding, which is for streamed
  // blocks.
  Expr token = min(own.token(), max(tile.sequence.queries - 1, 0));
  Expr loaded = map({head, token}, [&](ArrayRef<Expr> at) {
    return statistics.load(which, tile.sequence, at[0], at[1]);
  });
  return select(own.token() < tile.sequence.queries, loaded,
                which == Statistic::Shift ? -INFINITY : 0.0);
}

Box Sweep::statisticsBox(const Step &step) const {
  return statistics.box(tile.sequence, tile.firstHead + step.round,
                        step.block.firstKey, tile.tiling.keys);
}

namespace {
/// The columns of some products, and those of each row that lie in the band.
struct StreamedColumns {
  StreamedColumns(const Band &whole, const Expr &products, const Expr &tokens,
                  const Expr &column) {
    // The bounds change nothing, but tell LLVM that no index is negative.
    Expr first = clamp(column, 0, INT32_MAX - width(products));
    indices = first + iota(cast<RankedTensorType>(products.type()), 1);
    band = whole.from(first).seenByAll(tokens, tokens);
    if (!whole.left.exists())
      band.begin = {};
  }

  Expr indices;
  Range band;
};
} // namespace

Box QuerySweep::ownBox(Matrix matrix, Columns columns) const {
  return tile.box(matrix == Matrix::Score ? tile.problem.query
                                          : gradients.output,
                  0, tile.tiling.rows, columns.first, columns.count);
}

Box QuerySweep::streamedBox(Matrix matrix, const Step &step,
                            Columns columns) const {
  return Tokens::keys(tile).box(matrix == Matrix::Score ? tile.problem.key
                                                        : tile.problem.value,
                                step.block.firstKey, tile.tiling.keys,
                                tile.kvHead, columns.first, columns.count);
}

ScoreTransform::Coordinates QuerySweep::locate(const Expr &products,
                                               const Expr &rows,
                                               const Step &step,
                                               const Expr &column) const {
  Rows own{tile, rows};
  Expr token = own.token();
  StreamedColumns keys(Band::of(tile.problem, tile.sequence), products, token,
                       step.block.firstKey + column);
  return {own.head(), token, keys.indices, keys.band};
}

void QuerySweep::write(Matrix, const Expr &sums, const Expr &rows,
                       const Expr &column) const {
  Rows own{tile, rows};
  scatter(sums * tile.problem.scale, gradients.query, own.indices(column),
          own.exists());
}

Expr KeySweep::firstOwnKey() const {
  int64_t cluster = tile.tiling.cluster;
  return tile.firstToken +
         (cluster > 1 ? ctaRank() * (tile.tiling.tokens() / cluster) : 0);
}

Expr KeySweep::isMasked(const Step &step) const {
  return Sweep::isMasked(step) | masksEnd();
}

Expr KeySweep::masksEnd() const {
  return feedsQueries()
             ? tile.firstToken + tile.tiling.tokens() > tile.sequence.keys
             : false;
}

Box KeySweep::ownBox(Matrix matrix, Columns columns) const {
  return Tokens::keys(tile).box(
      matrix == Matrix::Score ? tile.problem.key : tile.problem.value,
      firstOwnKey(), tile.tiling.tokens() / tile.tiling.cluster, tile.kvHead,
      columns.first, columns.count);
}

Box KeySweep::streamedBox(Matrix matrix, const Step &step,
                          Columns columns) const {
  return Tokens::queries(tile).box(
      matrix == Matrix::Score ? tile.problem.query : gradients.output,
      step.block.firstKey, tile.tiling.keys, tile.firstHead + step.round,
      columns.first, columns.count);
}

ScoreTransform::Coordinates KeySweep::locate(const Expr &products,
                                             const Expr &rows, const Step &step,
                                             const Expr &column) const {
  Expr key = tile.firstToken + rows;
  StreamedColumns queries(Band::of(tile.problem, tile.sequence).transposed(),
                          products, key, step.block.firstKey + column);
  if (feedsQueries())
    queries.band.end = select(key < tile.sequence.keys, queries.band.end, 0);
  return {(tile.firstHead + step.round).as(rows.type()), queries.indices, key,
          queries.band};
}

void KeySweep::write(Matrix matrix, const Expr &sums, const Expr &rows,
                     const Expr &column) const {
  writeTo(matrix == Matrix::Score ? gradients.key : gradients.value,
          tile.kvHead, matrix, sums, rows, column);
}

void KeySweep::writeTo(Array array, const Expr &head, Matrix matrix,
                       const Expr &sums, const Expr &rows,
                       const Expr &column) const {
  Expr key = tile.firstToken + rows;
  Expr values = matrix == Matrix::Score ? sums * tile.problem.scale : sums;
  // Rows past the length may have summed anything.
  if (tile.problem.keyLengths)
    values = select(key < tile.sequence.keys, values, 0.0);
  scatter(values, array, Tokens::keys(tile).indices(array, key, head, column),
          key < stored);
}

} // namespace mlir::attn::schedules
