//===- RelaySweep.cpp - A key sweep that sums dQ too ----------------------===//

#include "Backward/RelaySweep.h"
#include "Backward/GroupSums.h"
#include "Backward/RelayOrder.h"
#include "Backward/Tokens.h"

namespace mlir::attn::schedules {

Expr RelaySweep::rounds() const { return order.rounds; }

Step RelaySweep::locateStep(const Expr &number) const {
  const Expr &count = blocks.count();
  Expr round = 0, index = number;
  if (!rounds().is(1) && order.interleavesHeads) {
    int64_t group = tile.problem.group;
    round = select(order.leavesHeadSums, 0, number % group);
    index = select(order.leavesHeadSums, number, number / group);
  } else if (!rounds().is(1)) {
    round = number / count;
    index = number - round * count;
  }
  if (order.lists)
    return {{index}, round, number};
  return {blocks[count - 1 - index], round, number};
}

// The checker cannot follow two nested loops of unknown length in five roles.
void RelaySweep::forEachStep(function_ref<void(const Step &)> visit) const {
  if (!order.lists)
    return loop(0, countSteps(),
                [&](const Expr &number) { visit(locateStep(number)); });
  // Each entry is loaded a step ahead.
  auto load = [&](const Expr &number) {
    return order.lists->entry(position.list, locateStep(number).block.step);
  };
  Var next = load(0);
  loop(0, countSteps(), [&](const Expr &number) {
    Step step = locateStep(number);
    step.entry = next;
    step.block.firstKey = max(RelayLists::firstQuery(next), 0);
    next = load(min(number + 1, countSteps() - 1));
    visit(step);
  });
}

Expr RelaySweep::follows(const Step &step) const {
  return order.lists ? RelayLists::has(step.entry, RelayLists::HasLater)
                     : step.block.firstKey >= position.laterBegin;
}

Expr RelaySweep::finishes(const Step &step) const {
  return order.lists ? !RelayLists::has(step.entry, RelayLists::HasEarlier)
                     : step.block.firstKey >= position.earlierEnd;
}

Expr RelaySweep::isMasked(const Step &step) const {
  if (!order.lists)
    return KeySweep::isMasked(step);
  return RelayLists::has(step.entry, RelayLists::IsMasked) | masksEnd();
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
  const Expr &query = step.block.firstKey;
  if (!order.interleavesHeads || rounds().is(1))
    return step.round * tile.sequence.queries + query + 1;
  return (query / tile.tiling.keys + 1) * tile.problem.group + step.round;
}

// A tile that follows another is not the first. The branch shows that to the
// checker.
void RelaySweep::awaitPredecessor(const Step &step) const {
  Expr gap = position.stride;
  if (order.lists)
    gap =
        max(gap * order.lists->distance(position.list, step.block.firstKey), 1);
  Expr previous = position.ticket - gap;
  when(previous >= 0, [&] { order.progress.await(previous, mark(step)); });
}

void RelaySweep::reportAdded(const Step &step) const {
  order.progress.report(position.ticket, mark(step));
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
      dynamicTileLoop(asker, 0, order.tiles, 1, [&](const Expr &ticket) {
        order.visit(ticket, gradients, statistics, run);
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
