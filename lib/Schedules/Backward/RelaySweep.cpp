//===- RelaySweep.cpp - A key sweep that sums dQ too ----------------------===//

#include "Backward/RelaySweep.h"
#include "Backward/GroupSums.h"
#include "Backward/KeyTiling.h"
#include "Backward/Sections.h"
#include "Backward/Tokens.h"
#include "Common/PackedTiles.h"
#include "attn/Staged/Progress.h"

namespace mlir::attn::schedules {

/// The order of the tiles, and the arrays through which they meet.
///
/// A *unit* is a head of an entry of the batch, or of all packed entries. A
/// section of the order takes a few units, which stay in L2, from their last
/// keys to their first. They alternate, so that each tile starts a little after
/// the one that it waits for.
class RelayOrder {
public:
  /// On the host.
  RelayOrder(const Problem &problem, const RelaySchedule &schedule,
             const Overrides &overrides, const Gradients &gradients);

  /// In the kernel.
  void visit(const Expr &number, const Gradients &gradients,
             const Statistics &statistics,
             function_ref<void(const RelaySweep &)> run) const;
  /// Where a sequence's blocks start among the sums of a head.
  Expr firstSums(const Sequence &sequence) const;

  const Problem &problem;
  KeyTiling keys;
  /// How many query heads a tile takes. Unless that is the whole group, each
  /// leaves its own sums for dK and dV.
  Expr rounds, leavesHeadSums = false;
  Array keyHeadSums, valueHeadSums;
  Expr tiles;
  /// [blocks, rows of `kSumColumns`, those columns], and the blocks of a head.
  Array sums;
  Expr headBlocks;
  Progress progress;

private:
  Expr countBlocks() const;

  Expr keyTiles, heads;
  Sections sections;
};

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
      keyTiles(countTokenTiles(keys.transposed, keys.tiling)) {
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

void RelayOrder::visit(const Expr &number, const Gradients &gradients,
                       const Statistics &statistics,
                       function_ref<void(const RelaySweep &)> run) const {
  auto [unit, rank, stride] = sections.locate(number);
  Expr keyTile = keyTiles - 1 - rank;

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
  auto [tile, blocks] = keys.restore(exchanged, BlockSequence(exchanged));
  tile.firstHead = head;
  RelaySweep::Position position{
      number, number - stride,
      select(next.firstToken < tile.sequence.keys, queriesOf(next).begin,
             INT32_MAX),
      select(keyTile > 0, queriesOf(tileAt(keyTile - 1)).end, 0)};
  run({KeySweep(tile, blocks, gradients, statistics, sequence.queries), *this,
       position});
}

Expr RelaySweep::rounds() const { return order.rounds; }

// The checker cannot follow two nested loops of unknown length in five roles.
void RelaySweep::forEachStep(function_ref<void(const Step &)> visit) const {
  const Expr &count = blocks.count();
  loop(0, countSteps(), [&](const Expr &done) {
    Expr round = rounds().is(1) ? 0 : done / count;
    visit({blocks[(round + 1) * count - 1 - done], round, done});
  });
}

// Keys past the end load as zeros, but their weights could overflow, and would
// then spoil dQ.
Expr RelaySweep::isMasked(const Step &step) const {
  return KeySweep::isMasked(step) |
         (tile.firstToken + tile.tiling.tokens() > tile.sequence.keys);
}

ScoreTransform::Coordinates RelaySweep::locate(const Expr &products,
                                               const Expr &rows,
                                               const Step &step,
                                               const Expr &column) const {
  ScoreTransform::Coordinates at =
      KeySweep::locate(products, rows, step, column);
  at.band.end = select(at.key < tile.sequence.keys, at.band.end, 0);
  return at;
}

void RelaySweep::write(Matrix matrix, const Expr &sums, const Expr &rows,
                       const Expr &column) const {
  when(
      order.leavesHeadSums,
      [&] {
        writeTo(matrix == Matrix::Score ? order.keyHeadSums
                                        : order.valueHeadSums,
                tile.firstHead, matrix, sums, rows, column);
      },
      [&] { KeySweep::write(matrix, sums, rows, column); });
}

/// It rises with each step, and is the same in all tiles of a sequence.
Expr RelaySweep::mark(const Step &step) const {
  return step.round * tile.sequence.queries + step.block.firstKey + 1;
}

// A tile that follows another is not the first. The branch shows that to the
// checker.
void RelaySweep::awaitPredecessor(const Step &step) const {
  when(position.previous >= 0,
       [&] { order.progress.await(position.previous, mark(step)); });
}

void RelaySweep::reportAdded(const Step &step) const {
  order.progress.report(position.number, mark(step));
}

Box RelaySweep::sumsBox(const Step &step) const {
  Expr block = (tile.firstHead + step.round) * order.headBlocks +
               order.firstSums(tile.sequence) +
               step.block.firstKey / tile.tiling.keys;
  return {order.sums,
          {block, 0, 0},
          {1, order.sums.type().getDimSize(1), kSumColumns}};
}

void RelaySweep::writeQueries(const Expr &sums, const Step &step,
                              const Expr &row, const Expr &column) const {
  auto type = getRowVectorType(cast<RankedTensorType>(sums.type()),
                               builder().getI32Type());
  Expr query = step.block.firstKey + row + iota(type, 0);
  scatter(sums * tile.problem.scale, gradients.query,
          Tokens::queries(tile).indices(gradients.query, query,
                                        tile.firstHead + step.round, column),
          query < tile.sequence.queries);
}

void launchRelay(const Twine &name, const Problem &problem,
                 const Overrides &overrides, const Gradients &gradients,
                 const Statistics &statistics) {
  RelaySchedule schedule = scheduleSm90Relay(problem, overrides);
  RelayOrder order(problem, schedule, overrides, gradients);
  launch({name.str(), problem.target}, {order.tiles}, [&] {
    schedule.emit([&](Role asker, function_ref<void(const RelaySweep &)> run) {
      dynamicTileLoop(asker, 0, order.tiles, 1, [&](const Expr &number) {
        order.visit(number, gradients, statistics, run);
      });
    });
  });
  when(order.leavesHeadSums, [&] {
    launchGroupSum(name + "_sum_dk", problem, order.keyHeadSums, gradients.key);
    launchGroupSum(name + "_sum_dv", problem, order.valueHeadSums,
                   gradients.value);
  });
}

} // namespace mlir::attn::schedules
