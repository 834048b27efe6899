//===- RelayOrder.cpp - The order of the relay's tiles --------------------===//

#include "Backward/RelayOrder.h"
#include "Backward/GroupSums.h"
#include "Common/PackedTiles.h"

namespace mlir::attn::schedules {

/// About how many queries of one head a tile of keys meets.
static Expr estimateQueries(const Problem &problem, int64_t rows) {
  Expr queries = problem.query.size(-3);
  if (problem.queryOffsets)
    queries = max(queries / problem.batch, min(problem.queriesHint, queries));
  if (problem.left.exists() && problem.right.exists())
    return min(queries, problem.left + problem.right + rows);
  return problem.right.exists() ? queries / 2 : queries;
}

RelayOrder::RelayOrder(const Problem &problem, const RelaySchedule &schedule,
                       const Overrides &overrides, const Gradients &gradients)
    : problem(problem), keys(problem, schedule.rows, schedule.block),
      interleavesHeads(!problem.left.exists()),
      keyTiles(countTokenTiles(keys.transposed, keys.tiling)) {
  if (problem.mask)
    lists.emplace(keys);
  Expr queries = estimateQueries(problem, schedule.rows);
  if (problem.group > 1) {
    // A whole group makes tiles few and long, and overflows L2.
    constexpr int64_t kManyQueries = 1024, kFewTiles = 512;
    int64_t packs = overrides.pack.valueOr(-1);
    leavesHeadSums =
        packs >= 0 ? packs == 0
                   : (queries > kManyQueries) |
                         (countTiles(keys.transposed, keys.tiling) < kFewTiles);
    keyHeadSums = allocateHeadSums(problem, gradients.key, leavesHeadSums);
    valueHeadSums = allocateHeadSums(problem, gradients.value, leavesHeadSums);
  }
  rounds = select(leavesHeadSums, 1, problem.group);
  heads = problem.kvHeads * problem.group / rounds;
  Expr steps = max(ceilDiv(queries, schedule.block), 1) * rounds;
  // How many quarters of a step after the tile before it one should start. With
  // less it waits, and with more their blocks leave L2. A causal mask gives it
  // a lead already.
  constexpr int64_t kQuarters = 4;
  int64_t lead = problem.right.exists() && !problem.left.exists() ? 2 : 7;
  sections = {(problem.keyOffsets ? 1 : problem.batch) * heads, keyTiles,
              ceilDiv(smCount() * lead, steps * kQuarters)};
  tiles = sections.tiles();

  headBlocks = countBlocks();
  constexpr int64_t kColumns = RelaySweep::kSumColumns;
  sums = workspace({headBlocks * problem.kvHeads * problem.group,
                    schedule.block * schedule.columns / kColumns, kColumns},
                   builder().getF32Type());
  progress = Progress::ofTiles(tiles);
}

// Each sequence is padded to whole blocks, unless its keys fit in one tile: it
// then needs no sums.
Expr RelayOrder::countBlocks() const {
  Expr queries = problem.query.size(-3), allKeys = problem.key.size(-3);
  int64_t rows = keys.tiling.tokens(), block = keys.tiling.keys;
  Expr blocks = ceilDiv(queries, block);
  if (!problem.queryOffsets)
    blocks = blocks * problem.batch;
  else
    blocks = blocks + (problem.keyOffsets ? min(problem.batch, allKeys / rows)
                                          : problem.batch);
  return select(allKeys > rows, blocks, 0);
}

Expr RelayOrder::firstSums(const Sequence &sequence) const {
  int64_t rows = keys.tiling.tokens(), block = keys.tiling.keys;
  if (!problem.queryOffsets)
    return sequence.batch * ceilDiv(sequence.queries, block);
  return sequence.queryStart / block +
         (problem.keyOffsets ? min(sequence.batch, sequence.keyStart / rows)
                             : sequence.batch);
}

void RelayOrder::visit(const Expr &ticket, const Gradients &gradients,
                       const Statistics &statistics,
                       function_ref<void(const RelaySweep &)> run) const {
  auto [unit, ordinal, stride] = sections.locate(ticket);
  Expr keyTile = keyTiles - 1 - ordinal;

  Sequence sequence;
  if (problem.keyOffsets)
    std::tie(sequence, keyTile) =
        findPackedTile(keys.transposed, keys.tiling, keyTile, keyTiles);
  else
    sequence = keys.transposed.sequence(unit / heads);
  Expr head = unit % heads * rounds;
  auto tileAt = [&](const Expr &index) {
    return Tile(keys.transposed, keys.tiling, sequence, head / problem.group,
                index);
  };
  auto queriesOf = [&](const Tile &exchanged) {
    return KeyRange(keys.transposed, keys.tiling, sequence,
                    exchanged.firstToken, exchanged.lastToken());
  };
  Tile exchanged = tileAt(keyTile), next = tileAt(keyTile + 1);
  RelaySweep::Position position{ticket, stride};
  if (lists)
    position.list = lists->of(exchanged);
  auto [tile, blocks] =
      keys.restore(exchanged, lists ? BlockSequence(exchanged, position.list)
                                    : BlockSequence(exchanged));
  tile.firstHead = head;
  position.laterBegin = select(next.firstToken < tile.sequence.keys,
                               queriesOf(next).begin, INT32_MAX);
  position.earlierEnd =
      select(keyTile > 0, queriesOf(tileAt(keyTile - 1)).end, 0);
  run({KeySweep(tile, blocks, gradients, statistics, sequence.queries), *this,
       position});
}

} // namespace mlir::attn::schedules
