//===- Panels.cpp - Keeping dS in bounded scratch -------------------------===//

#include "Backward/Panels.h"
#include "Backward/GroupSums.h"
#include "Backward/Operands.h"
#include "Backward/Schedule.h"

namespace mlir::attn::schedules {

// Between P and dS, a thread has registers for nothing but one rounded weight
// of each score. A score region and dropout need more.
bool suitsPanels(const Problem &problem) {
  if (!problem.isUniform() || problem.mask)
    return false;
  if (!isWide(problem))
    return suitsChains(problem);
  return problem.target == Target::SM90 && !problem.indices &&
         !problem.left.exists() && !problem.score && !problem.dropout.exists();
}

/// Cuts `total` into as few portions of at most `most` as it can, evenly.
static Expr choosePortion(const Expr &total, const Expr &most) {
  return ceilDiv(total, ceilDiv(total, max(most, 1)));
}

Panels::Panels(const Problem &problem, const Gradients &gradients,
               int64_t scratchBytes)
    : problem(problem), gradients(gradients),
      allHeads(problem.batch * (problem.kvHeads * problem.group)) {
  Expr keys = ceilDiv(problem.key.size(-3), kKeys) * kKeys;
  Expr tiles = max(ceilDiv(problem.query.size(-3), kQueries), 1);
  Expr across = keys;
  if (problem.left.exists() && problem.right.exists()) {
    // The band of a tile is wider by its queries, and starts inside a tile.
    Expr band = min(problem.left, keys) + min(problem.right, keys);
    across = min(keys, (ceilDiv(band, kQueries) + 2) * kQueries);
  }
  SmallVector<Array *, 2> stored{&gradScores};
  if (isWide(problem))
    stored.push_back(&weights);
  Expr room = scratchBytes /
              bytesOf(std::ssize(stored) * kQueries, problem.operand) / across;
  Expr pieceTiles = choosePortion(tiles, room);
  pieces = ceilDiv(tiles, pieceTiles);
  queries = pieceTiles * kQueries;
  heads = choosePortion(allHeads, room / tiles);

  for (Array *scratch : stored)
    *scratch = workspace(
        {heads * queries / kSquare, across / kSquare, kSquare, kSquare},
        problem.operand);
  auto prepare = [&](Array gradient) -> KeyGradient {
    return {gradient,
            problem.group > 1 ? allocateHeadSums(problem, gradient, true)
                              : gradient,
            workspace({select(pieces > 1, keys, 0),
                       padHead(gradient.type().getShape().back())},
                      builder().getF32Type())};
  };
  key = prepare(gradients.key);
  value = prepare(gradients.value);
}

void Panels::finish(const Twine &name) const {
  if (problem.group == 1)
    return;
  launchGroupSum(name + "_sum_dk", problem, key.headSums, key.gradient);
  launchGroupSum(name + "_sum_dv", problem, value.headSums, value.gradient);
}

Panel::Panel(const Panels &panels, const Expr &number)
    : panels(panels), firstHead(number / panels.pieces * panels.heads),
      heads(min(panels.heads, panels.allHeads - firstHead)),
      piece(number % panels.pieces), firstQuery(piece * panels.queries) {}

std::pair<Expr, Expr> Panel::locate(const Expr &member) const {
  int64_t queryHeads = panels.problem.kvHeads * panels.problem.group;
  Expr head = firstHead + member;
  return {head / queryHeads, head % queryHeads};
}

Tile Panel::tile(const Tiling &tiling, const Expr &member,
                 const Expr &ordinal) const {
  auto [batch, head] = locate(member);
  return {panels.problem, tiling, panels.problem.sequence(batch), head,
          (firstQuery + panels.queries) / Panels::kQueries - 1 - ordinal};
}

Box Panel::box(Array scratch, const Expr &member, const Expr &query,
               const Expr &key, int64_t down, int64_t across) const {
  constexpr int64_t kSide = Panels::kSquare, kTile = Panels::kQueries;
  const Problem &problem = panels.problem;
  Expr top = query & -kTile;
  Expr skipped =
      Band::of(problem, problem.sequence(0)).seenByAny(top, top).begin & -kTile;
  return {scratch,
          {(member * panels.queries + query - firstQuery) / kSide,
           max(key - skipped, 0) / kSide, 0, 0},
          {down, across, kSide, kSide}};
}

void Panel::write(Matrix matrix, const Tile &tile, const Expr &sums,
                  const Expr &keys, const Expr &column) const {
  bool isKey = matrix == Matrix::Score;
  const Panels::KeyGradient &to = isKey ? panels.key : panels.value;
  Var total = sums;
  when(piece > 0, [&] {
    Expr columns = column + iota(cast<RankedTensorType>(sums.type()), 1);
    total = total + map({columns, keys}, [&](ArrayRef<Expr> at) {
              return to.carried.load({at[1], at[0]});
            });
  });
  when(
      piece == panels.pieces - 1,
      [&] {
        scatter(isKey ? total * tile.problem.scale : total, to.headSums,
                {tile.sequence.batch, keys, tile.firstHead, column});
      },
      [&] { scatter(total, to.carried, {keys, column}); });
}

} // namespace mlir::attn::schedules
