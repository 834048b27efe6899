//===- KeySums.cpp - The gradients of keys that many queries list ---------===//

#include "Backward/KeySums.h"

namespace mlir::attn::schedules {

constexpr int64_t kMatrices = 2;

/// Where a matrix's totals start in their row.
static int64_t firstTotal(const Task &task, Matrix matrix) {
  return matrix == Matrix::Score ? 0 : task.score.count;
}

/// The four threads of a row hold two neighbouring columns each. In this order
/// of the totals, each of their atomics fills one sector of L2.
static Expr interleave(const Expr &column) {
  return (column & -8) | ((column & 1) << 2) | ((column >> 1) & 3);
}

static Expr lane() { return threadId() % kWarpThreads; }

KeySums::KeySums(const Problem &problem, ArrayRef<SweepSchedule> schedules,
                 int64_t scratchBytes)
    : problem(problem) {
  int64_t columns = 0;
  for (const SweepSchedule &schedule : schedules)
    if (const Task &task = schedule.task; task.ownsKeys)
      columns = std::max(columns, task.score.count + task.value.count);
  int64_t most = scratchBytes / (kMatrices * 4 + columns * 8);
  // A sequence is swept once for each span that it reaches into.
  Expr keys = max(problem.key.size(-3), 1);
  Expr rows = clamp(countKeys() * problem.kvHeads, 1,
                    select(keys <= most, most - most % keys, most));
  peaks = workspace({rows, kMatrices}, builder().getI32Type());
  totals = workspace({rows, columns}, builder().getI64Type());
}

Expr KeySums::countKeys() const {
  return (problem.keyOffsets ? 1 : problem.key.size(0)) * problem.key.size(-3);
}

void KeySums::forEachSpan(function_ref<void(const KeySums &)> visit) const {
  loop(0, ceilDiv(countKeys() * problem.kvHeads, peaks.size(0)),
       [&](const Expr &number) {
         KeySums own = *this;
         own.span = number;
         visit(own);
       });
}

Expr KeySums::firstRow(const Tile &tile) const {
  Expr firstKey = problem.keyOffsets
                      ? tile.sequence.keyStart
                      : tile.sequence.batch * problem.key.size(-3);
  return tile.kvHead * countKeys() + firstKey - span * peaks.size(0);
}

Expr KeySums::holdsAny(const Tile &tile) const {
  Expr first = firstRow(tile);
  return (first < peaks.size(0)) & (first + tile.sequence.listableKeys > 0);
}

Expr KeySums::holds(const Tile &tile, const Expr &key) const {
  Expr row = firstRow(tile) + key;
  return (row >= 0) & (row < peaks.size(0));
}

FixedPoint KeySums::format() const {
  Type f32 = builder().getF32Type();
  return FixedPoint(problem.query.size(-3).cast(f32) *
                    problem.indices.size(-1).cast(f32));
}

void KeySums::launchOverRows(const Twine &name,
                             function_ref<void(const Expr &)> visit) const {
  constexpr int64_t kWarps = 8, kCtasPerSm = 8;
  Expr rows = peaks.size(0);
  Expr ctas = clamp(ceilDiv(rows, kWarps), 1, smCount() * kCtasPerSm);
  launch({name.str(), problem.target}, {ctas}, [&] {
    on(Role("each", {.warps = kWarps}), [&] {
      loop(clusterId() * kWarps + threadId() / kWarpThreads, rows,
           clusterCount() * kWarps, visit);
    });
  });
}

void KeySums::clear(const Twine &name) const {
  launchOverRows(name, [&](const Expr &row) {
    for (Array array : {peaks, totals})
      loop(lane(), array.size(1), kWarpThreads,
           [&](const Expr &column) { array.store(0, {row, column}); });
  });
}

void KeySums::update(FixedPoint::Phase phase, const Task &task, Matrix matrix,
                     const Tile &tile, const Expr &keys, const Expr &terms,
                     const Expr &column) const {
  Expr exists = keys >= 0;
  // The others add 0, each to another row, so that they do not queue.
  Expr rows = select(
      exists, firstRow(tile) + keys,
      min(iota(cast<RankedTensorType>(keys.type()), 0), peaks.size(0) - 1));

  auto measure = [&] {
    // A maximum would skip NaN.
    Expr largest = reduce(Reduction::Max, min(abs(terms), INFINITY));
    map({select(exists, largest, 0.0), rows}, [&](ArrayRef<Expr> own) {
      FixedPoint::measure(own[0], peaks, {own[1], int64_t(matrix)});
      return own[0];
    });
  };
  auto add = [&] {
    FixedPoint fixed = format();
    Expr rowPeaks = map({rows}, [&](ArrayRef<Expr> row) {
      return peaks.load({row[0], int64_t(matrix)});
    });
    Expr columns = column + (firstTotal(task, matrix) - task.of(matrix).first) +
                   interleave(iota(cast<RankedTensorType>(terms.type()), 1));
    map({select(exists, terms, 0.0), rowPeaks, rows, columns},
        [&](ArrayRef<Expr> own) {
          fixed.add(own[0], own[1], totals, {own[2], own[3]});
          return own[0];
        });
  };
  when(any(exists),
       [&] { phase == FixedPoint::Phase::Measure ? measure() : add(); });
}

void KeySums::finish(const Twine &name, const Task &task,
                     const Gradients &gradients) const {
  launchOverRows(name, [&](const Expr &row) {
    FixedPoint fixed = format();
    Expr number = span * peaks.size(0) + row, keys = problem.key.size(-3);
    Expr kvHead = number / countKeys(), token = number % countKeys();
    auto write = [&](Matrix matrix, Array gradient, const Expr &factor) {
      Columns columns = task.of(matrix);
      if (!columns)
        return;
      Expr peak = peaks.load({row, int64_t(matrix)});
      Expr count = min(gradient.size(-1) - columns.first, columns.count);
      SmallVector<Expr> at{token / keys, token % keys, kvHead, Expr()};
      loop(lane(), count, kWarpThreads, [&](const Expr &column) {
        Expr total =
            totals.load({row, firstTotal(task, matrix) + interleave(column)});
        at.back() = columns.first + column;
        gradient.store(
            (fixed.read(total, peak) * factor).cast(builder().getF32Type()),
            ArrayRef(at).take_back(gradient.type().getRank()));
      });
    };
    when(kvHead < problem.kvHeads, [&] {
      write(Matrix::Score, gradients.key, problem.scale);
      write(Matrix::Value, gradients.value, 1.0);
    });
  });
}

} // namespace mlir::attn::schedules
