//===- Sweep.h - Which side of the scores a kernel owns -------------------===//
//
// The gradient of the queries and those of the keys and values are computed
// alike. A CTA *owns* some rows of one side, and *streams* blocks of the other:
//
//              own     streamed   scores    dP         sums
//   queries    Q, dO   K, V       Q K^T     dO V^T     dQ += dS K
//   keys       K, V    Q, dO      K Q^T     V dO^T     dK += dS Q, dV += P dO
//
// So each sum has one owner, which adds its terms in a fixed order. A sweep
// says what lies where, and a chip's kernel need not know which side it has.
//
// Blocks come from the forward pass's code, whose names say "key". Where keys
// are owned, `KeyBlock::firstKey` and `Tiling::keys` count queries.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_SCHEDULES_BACKWARD_SWEEP_H
#define ATTN_SCHEDULES_BACKWARD_SWEEP_H

#include "Backward/Statistics.h"
#include "Common/ScoreTransform.h"

namespace mlir::attn::schedules {

/// Each side has a matrix for the scores (Q or K), and one for the values (dO
/// or V).
enum class Matrix : uint8_t { Score, Value };

class CapturedGradients;

/// The arrays that the forward pass does not have. Heads are the second
/// dimension from the end.
struct Gradients {
  Array output, query, key, value;
  /// It may be null.
  Array lse;
  /// Null if no array of the score region needs one.
  const CapturedGradients *captured = nullptr;
  /// Where a task that `balances` writes.
  const Statistics *balanced = nullptr;
};

/// Some columns of a gradient.
struct Columns {
  explicit operator bool() const { return count > 0; }
  int64_t first = 0;
  int64_t count = 0;
};

/// Whether a cluster loads these streamed columns by multicast. Each of its
/// CTAs must have a slab to fetch.
inline bool sharesLoad(int64_t cluster, Columns columns) {
  return cluster > 1 && columns.count >= cluster * 64;
}

/// What one kernel computes. A wide head takes several for each side.
struct Task {
  Columns of(Matrix matrix) const {
    return matrix == Matrix::Score ? score : value;
  }

  bool ownsKeys;
  /// Of dQ or dK, and of dV.
  Columns score, value;
  /// Whether it is run for its `RowBalance`, and its dQ is written again later.
  bool balances = false;
};

/// A block of the streamed side.
struct Step {
  KeyBlock block;
  /// Owned keys meet each query head of their group in turn, and this counts
  /// those. For owned queries it is 0.
  Expr round;
  /// Only in a relay: how many steps came before.
  Expr number = {};
  /// Only in a relay with `RelayLists`.
  Expr entry = {};
};

/// One iteration of a kernel's tile loop.
class Sweep {
public:
  Sweep(const Tile &tile, const BlockSequence &blocks,
        const Gradients &gradients, const Statistics &statistics)
      : tile(tile), blocks(blocks), gradients(gradients),
        statistics(statistics) {}
  virtual ~Sweep() = default;

  void forEachRound(function_ref<void(const Expr &)> visit) const;
  virtual void forEachStep(function_ref<void(const Step &)> visit) const;
  /// Whether the step needs mask code.
  virtual Expr isMasked(const Step &step) const {
    return blocks.isMasked(step.block);
  }

  // These start the copies into a slot, in one warp.
  virtual void loadOwn(Matrix matrix, Columns columns, Smem target,
                       const Slot &slot) const = 0;
  virtual void loadStreamed(Matrix matrix, const Step &step, Columns columns,
                            Smem target, const Slot &slot) const = 0;
  virtual void loadStatistics(const Step &step, Smem target,
                              const Slot &slot) const {
    tmaLoad(statisticsBox(step), target, slot);
  }

  /// Starts fetching the owned rows into L2, if TMA loads them.
  virtual void prefetchOwn(Matrix, Columns) const {}

  // In these, `rows` holds the number of each row among the owned ones.

  /// Where `products` lie, which start at this column of the step's block.
  virtual ScoreTransform::Coordinates locate(const Expr &products,
                                             const Expr &rows, const Step &step,
                                             const Expr &column) const = 0;
  /// Writes the finished sums of a gradient, from `column` on.
  virtual void write(Matrix matrix, const Expr &sums, const Expr &rows,
                     const Expr &column) const = 0;

  /// Only in a panel: where the CTA's dS goes, with a row for each query.
  virtual Box gradScoresBox(const Step &) const { return {}; }

  /// For owned queries: a statistic of each row.
  Expr loadStatistic(Statistic which, const Expr &rows) const;
  /// For owned keys: the statistics of a block.
  Box statisticsBox(const Step &step) const;

  /// For owned keys, its tokens are those keys.
  const Tile &tile;
  const BlockSequence &blocks;
  const Gradients &gradients;
  const Statistics &statistics;

private:
  virtual Expr rounds() const = 0;
};

/// A sweep whose two sides are both loaded by TMA.
class BoxSweep : public Sweep {
public:
  using Sweep::Sweep;

  /// All owned rows, and a block's rows. TMA fills both up with zeros.
  virtual Box ownBox(Matrix matrix, Columns columns) const = 0;
  virtual Box streamedBox(Matrix matrix, const Step &step,
                          Columns columns) const = 0;

  void loadOwn(Matrix matrix, Columns columns, Smem target,
               const Slot &slot) const final {
    tmaLoad(ownBox(matrix, columns), target, slot);
  }
  void loadStreamed(Matrix matrix, const Step &step, Columns columns,
                    Smem target, const Slot &slot) const final {
    tmaLoad(streamedBox(matrix, step, columns), target, slot,
            sharesLoad(tile.tiling.cluster, columns));
  }
  void prefetchOwn(Matrix matrix, Columns columns) const final {
    tmaPrefetch(ownBox(matrix, columns));
  }
};

class QuerySweep : public BoxSweep {
public:
  using BoxSweep::BoxSweep;

  Box ownBox(Matrix matrix, Columns columns) const override;
  Box streamedBox(Matrix matrix, const Step &step,
                  Columns columns) const override;
  ScoreTransform::Coordinates locate(const Expr &products, const Expr &rows,
                                     const Step &step,
                                     const Expr &column) const override;
  void write(Matrix matrix, const Expr &sums, const Expr &rows,
             const Expr &column) const override;

private:
  Expr rounds() const override { return 1; }
};

class KeySweep : public BoxSweep {
public:
  /// The sequence has `stored` rows of K, of which it may use fewer.
  KeySweep(const Tile &tile, const BlockSequence &blocks,
           const Gradients &gradients, const Statistics &statistics,
           const Expr &stored)
      : BoxSweep(tile, blocks, gradients, statistics), stored(stored) {}

  Expr isMasked(const Step &step) const override;
  Box ownBox(Matrix matrix, Columns columns) const override;
  Box streamedBox(Matrix matrix, const Step &step,
                  Columns columns) const override;
  ScoreTransform::Coordinates locate(const Expr &products, const Expr &rows,
                                     const Step &step,
                                     const Expr &column) const override;
  void write(Matrix matrix, const Expr &sums, const Expr &rows,
             const Expr &column) const override;

protected:
  Expr firstOwnKey() const;
  /// Whether all steps need mask code, for keys past the end.
  Expr masksEnd() const;
  /// As `write`, into one head of an array that is shaped like K or V.
  void writeTo(Array array, const Expr &head, Matrix matrix, const Expr &sums,
               const Expr &rows, const Expr &column) const;

private:
  Expr rounds() const override { return tile.problem.group; }
  /// Whether its dS goes into dQ too. Keys past the end load as zeros, but
  /// their weights could overflow and would then spoil dQ, so they are masked.
  virtual bool feedsQueries() const { return false; }

  Expr stored;
};

/// A kernel whose parameters are chosen.
struct SweepSchedule {
  using Run = function_ref<void(const Sweep &)>;
  /// Takes the role that may ask for the next tile.
  using TileLoop = function_ref<void(Role, Run)>;

  /// `Kernel` declares its storage and roles when it is made, and emits one
  /// iteration of the tile loop in `run`.
  template <typename Kernel, typename Config>
  static SweepSchedule of(const Problem &problem, const Config &config) {
    return {config.task, config.rows, config.block, config.cluster,
            [&problem, config](TileLoop forEachSweep) {
              Kernel kernel(problem, config);
              forEachSweep(kernel.asker(),
                           [&](const Sweep &sweep) { kernel.run(sweep); });
            }};
  }

  Task task;
  /// How many rows a CTA owns, how many a streamed block has, and how many CTAs
  /// share that block.
  int64_t rows, block, cluster;
  std::function<void(TileLoop)> emit;
};

/// On the host.
void launchSweeps(const Twine &name, const Problem &problem,
                  const SweepSchedule &schedule, const Gradients &gradients,
                  const Statistics &statistics);

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_BACKWARD_SWEEP_H
