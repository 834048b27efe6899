//===- ListedSweep.cpp - The sweeps over lists of keys --------------------===//

#include "Backward/ListedSweep.h"
#include "Common/KeyList.h"
#include "Common/Scheduler.h"

#include <numeric>

namespace mlir::attn::schedules {

namespace {

class ListedSweep : public Sweep {
public:
  using Sweep::Sweep;

protected:
  Array queries(Matrix matrix) const {
    return matrix == Matrix::Score ? tile.problem.query : gradients.output;
  }

  /// Gives -1 if the sweep has no key there.
  virtual Expr keyAt(const Expr &place) const {
    return getListedKey(tile, place);
  }

  /// The same for a tile.
  Expr keysAt(const Expr &places) const {
    return map({places}, [&](ArrayRef<Expr> place) { return keyAt(place[0]); });
  }

  /// The same, for `ScoreGradient`, which hides the key after the last.
  Expr coordinatesAt(const Expr &places) const {
    Expr keys = keysAt(places);
    return select(keys >= 0, keys, tile.sequence.listableKeys);
  }

  /// In one warp. Places without a key read as zero.
  void gatherKeys(Matrix matrix, const Expr &firstPlace, Columns columns,
                  Smem target, const Slot &slot) const {
    const Problem &problem = tile.problem;
    Array array = matrix == Matrix::Score ? problem.key : problem.value;
    int64_t rows = target.type().getRows();
    int64_t together = std::gcd(rows, kWarpThreads);
    // All reads of the list come first, so that they overlap.
    SmallVector<Expr> keys;
    for (int64_t row = 0; row < rows; row += together)
      keys.push_back(toIndex(keyAt(firstPlace + row + threadId() % together)));
    for (auto [number, key] : llvm::enumerate(keys)) {
      SmallVector<Expr> at{tile.sequence.keyStart + key, tile.kvHead};
      if (!problem.keyOffsets)
        at.insert(at.begin(), tile.sequence.batch);
      gather({array, at, columns.first, key >= 0},
             target.rows(int64_t(number) * together, together), slot);
    }
  }

private:
  Expr rounds() const override { return 1; }
};

/// Owns some heads, and streams their list.
class HeadSweep : public ListedSweep {
public:
  using ListedSweep::ListedSweep;

  void loadOwn(Matrix matrix, Columns columns, Smem target,
               const Slot &slot) const override {
    tmaLoad(ownBox(matrix, columns), target, slot);
  }
  void prefetchOwn(Matrix matrix, Columns columns) const override {
    tmaPrefetch(ownBox(matrix, columns));
  }
  void loadStreamed(Matrix matrix, const Step &step, Columns columns,
                    Smem target, const Slot &slot) const override {
    gatherKeys(matrix, step.block.firstKey, columns, target, slot);
  }

  ScoreTransform::Coordinates locate(const Expr &products, const Expr &rows,
                                     const Step &step,
                                     const Expr &column) const override {
    Rows own{tile, rows};
    Expr places = step.block.firstKey + column +
                  iota(cast<RankedTensorType>(products.type()), 1);
    // Rows beyond the group see nothing.
    Range band;
    if (tile.tiling.overhangs)
      band.end = select(own.exists(), width(products), 0);
    return {own.head(), own.token(), coordinatesAt(places), band};
  }

  void write(Matrix, const Expr &sums, const Expr &rows,
             const Expr &column) const override {
    Rows own{tile, rows};
    scatter(sums * tile.problem.scale, gradients.query, own.indices(column),
            own.exists());
  }

private:
  Box ownBox(Matrix matrix, Columns columns) const {
    return tile.box(queries(matrix), 0, tile.tiling.rows, columns.first,
                    columns.count);
  }
};

/// Owns some places of a list, and streams all heads that share it.
class PlaceSweep : public ListedSweep {
public:
  /// What becomes of the sums.
  struct Destination {
    const KeySums &sums;
    const Task &task;
    FixedPoint::Phase phase;
  };

  /// The "keys" of `heads` count the heads of the tile's group.
  PlaceSweep(const Tile &tile, const BlockSequence &heads,
             const Gradients &gradients, const Statistics &statistics,
             const Expr &firstPlace, const Destination &destination)
      : ListedSweep(tile, heads, gradients, statistics), firstPlace(firstPlace),
        destination(destination) {}

  void loadOwn(Matrix matrix, Columns columns, Smem target,
               const Slot &slot) const override {
    gatherKeys(matrix, firstPlace, columns, target, slot);
  }

  void loadStreamed(Matrix matrix, const Step &step, Columns columns,
                    Smem target, const Slot &slot) const override {
    const Problem &problem = tile.problem;
    int64_t heads = tile.tiling.keys;
    Box box{queries(matrix),
            {tile.sequence.queryStart + tile.firstToken,
             tile.firstHead + step.block.firstKey, columns.first},
            {1, heads, columns.count}};
    if (!problem.queryOffsets) {
      box.start.insert(box.start.begin(), tile.sequence.batch);
      box.sides.insert(box.sides.begin(), 1);
    }
    // A weight of zero would not hide a NaN in the next group.
    if (problem.group % heads && problem.kvHeads > 1) {
      box.clipDimension = std::ssize(box.sides) - 2;
      box.clipLength = problem.group - step.block.firstKey;
    }
    tmaLoad(box, target, slot);
  }

  // The statistics of one token's heads lie apart, so threads copy them.
  void loadStatistics(const Step &step, Smem target,
                      const Slot &) const override {
    for (int64_t first = 0; first < tile.tiling.keys; first += kWarpThreads) {
      Expr column = threadId() + first;
      Expr head =
          min(tile.firstHead + step.block.firstKey + column, tile.lastHead());
      for (Statistic which : {Statistic::Shift, Statistic::Delta})
        target.set(statistics.load(which, tile.sequence, head, tile.firstToken),
                   int64_t(which), column);
    }
  }

  ScoreTransform::Coordinates locate(const Expr &products, const Expr &rows,
                                     const Step &step,
                                     const Expr &column) const override {
    Expr first = step.block.firstKey + column;
    Range band;
    if (tile.problem.group % tile.tiling.keys)
      band.end = tile.problem.group - first;
    return {tile.firstHead + first +
                iota(cast<RankedTensorType>(products.type()), 1),
            tile.firstToken.as(rows.type()), coordinatesAt(firstPlace + rows),
            band};
  }

  void write(Matrix matrix, const Expr &sums, const Expr &rows,
             const Expr &column) const override {
    destination.sums.update(destination.phase, destination.task, matrix, tile,
                            keysAt(firstPlace + rows), sums, column);
  }

protected:
  Expr keyAt(const Expr &place) const override {
    Expr key = ListedSweep::keyAt(place);
    return select(destination.sums.holds(tile, key), key, -1);
  }

private:
  Expr firstPlace;
  Destination destination;
};

} // namespace

void launchOverHeads(const Twine &name, const Problem &problem,
                     const SweepSchedule &schedule, const Gradients &gradients,
                     const Statistics &statistics) {
  Tiling tiling(problem, /*cluster=*/1, schedule.rows, schedule.block,
                /*heads=*/schedule.rows);
  std::unique_ptr<Scheduler> scheduler =
      scheduleLongestFirst(problem, tiling, {}, /*sectionWaves=*/0);
  launch({name.str(), problem.target}, {scheduler->clusters}, [&] {
    schedule.emit([&](Role, SweepSchedule::Run run) {
      scheduler->forEachTile([&](const WorkItem &work) {
        run(HeadSweep(work.tile, work.blocks, gradients, statistics));
      });
    });
  });
}

/// A tile is one token's group of heads, and has a sweep for each block of its
/// list.
static void launchOverPlaces(const Twine &name, const Problem &problem,
                             const SweepSchedule &schedule,
                             const Gradients &gradients,
                             const Statistics &statistics,
                             const PlaceSweep::Destination &destination) {
  auto inBlocksOf = [&](int64_t block) {
    return Tiling(problem, /*cluster=*/1, problem.group, block, problem.group);
  };
  Tiling byPlaces = inBlocksOf(schedule.rows);
  Tiling byHeads = inBlocksOf(schedule.block);
  std::unique_ptr<Scheduler> scheduler =
      scheduleLongestFirst(problem, byPlaces, {}, /*sectionWaves=*/0);
  launch({name.str(), problem.target}, {scheduler->clusters}, [&] {
    schedule.emit([&](Role, SweepSchedule::Run run) {
      scheduler->forEachTile([&](const WorkItem &work) {
        Sequence sequence = work.tile.sequence;
        sequence.keys = problem.group;
        Tile tile(problem, byHeads, sequence, work.tile.kvHead,
                  work.tile.firstToken);
        BlockSequence heads(tile);
        when(destination.sums.holdsAny(tile), [&] {
          work.blocks.forEach([&](const KeyBlock &places) {
            run(PlaceSweep(tile, heads, gradients, statistics, places.firstKey,
                           destination));
          });
        });
      });
    });
  });
}

void launchListedSweeps(const Twine &name, const Problem &problem,
                        const SweepSchedule &schedule,
                        const Gradients &gradients,
                        const Statistics &statistics, const KeySums &sums) {
  const Task &task = schedule.task;
  if (!task.ownsKeys)
    return launchOverHeads(name, problem, schedule, gradients, statistics);
  // Each score adds to the captured arrays only once.
  Gradients measured = gradients;
  measured.captured = nullptr;
  sums.forEachSpan([&](const KeySums &span) {
    span.clear(name + "_clear");
    launchOverPlaces(name + "_measure", problem, schedule, measured, statistics,
                     {span, task, FixedPoint::Phase::Measure});
    launchOverPlaces(name, problem, schedule, gradients, statistics,
                     {span, task, FixedPoint::Phase::Add});
    span.finish(name + "_round", task, gradients);
  });
}

} // namespace mlir::attn::schedules
