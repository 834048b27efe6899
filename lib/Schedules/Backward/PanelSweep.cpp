//===- PanelSweep.cpp - A key sweep that leaves dS in a panel -------------===//

#include "Backward/KeyTiling.h"
#include "Backward/Panels.h"
#include "Backward/Sections.h"

namespace mlir::attn::schedules {

namespace {
/// A tile of keys meets the panel's queries of one head.
class PanelSweep : public KeySweep {
public:
  PanelSweep(const KeySweep &sweep, const Panel &panel, const Expr &member)
      : KeySweep(sweep), panel(panel), member(member) {}

  void write(Matrix matrix, const Expr &sums, const Expr &rows,
             const Expr &column) const override {
    panel.write(matrix, tile, sums, tile.firstToken + rows, column);
  }

  Box gradScoresBox(const Step &step) const override {
    return panel.box(panel.panels.gradScores, member, step.block.firstKey,
                     firstOwnKey());
  }

private:
  Expr rounds() const override { return 1; }
  bool feedsQueries() const override { return true; }

  const Panel &panel;
  Expr member;
};
} // namespace

/// The product for dQ reads whole tiles of queries, so the last is filled up.
static void fitToPanel(BlockSequence &blocks, const Panel &panel) {
  constexpr int64_t kBlock = Panels::kSquare, kTile = Panels::kQueries;
  Expr end = max(blocks[0].firstKey + kBlock, 0);
  Expr wanted =
      min(ceilDiv(end, kTile) * kTile, panel.firstQuery + panel.panels.queries);
  auto stepBelow = [&](const Expr &query) {
    return end / kBlock - query / kBlock;
  };
  blocks.narrow(stepBelow(wanted), stepBelow(select(blocks.count() > 0,
                                                    panel.firstQuery, wanted)));
}

void launchPanelSweep(const Twine &name, const Panels &panels,
                      const Expr &number, const SweepSchedule &schedule,
                      const Statistics &statistics) {
  const Problem &problem = panels.problem;
  KeyTiling keys(problem, schedule.rows, schedule.block, schedule.cluster);
  keys.tiling.keyAlignment = Panels::kQueries;
  Expr unitTiles = ceilDiv(problem.key.size(-3), keys.tiling.tokens());
  // Two waves of tiles even out, and their queries stay in L2.
  Expr width = ceilDiv(2 * smCount() / schedule.cluster, unitTiles + 2);
  launch({name.str(), problem.target, schedule.cluster},
         {panels.heads * unitTiles}, [&] {
           Panel panel(panels, number);
           Sections order{panel.heads, unitTiles, width};
           schedule.emit([&](Role asker, SweepSchedule::Run run) {
             dynamicTileLoop(
                 asker, 0, order.tiles(), 1, [&](const Expr &ticket) {
                   Sections::Position at = order.locate(ticket);
                   auto [batch, head] = panel.locate(at.unit);
                   Tile exchanged(keys.transposed, keys.tiling,
                                  keys.transposed.sequence(batch),
                                  head / problem.group, at.ordinal);
                   auto [tile, blocks] =
                       keys.restore(exchanged, BlockSequence(exchanged));
                   tile.firstHead = head;
                   fitToPanel(blocks, panel);
                   run(PanelSweep({tile, blocks, panels.gradients, statistics,
                                   exchanged.sequence.queries},
                                  panel, at.unit));
                 });
           });
         });
}

} // namespace mlir::attn::schedules
