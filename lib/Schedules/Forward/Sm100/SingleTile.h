//===- SingleTile.h - What the one-tile SM100 kernels share ---------------===//
//
// A CTA has one tile, whose output takes at most half of TMEM. So there is room
// for the next block's scores while the softmax works on these. The softmax
// rescales the output itself: that is rare, and it waits for the last P V
// anyway before it overwrites P.
//
// A CTA pair multiplies the rows of both CTAs at once, each CTA loading half of
// the keys of K and half of the columns of V.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_SCHEDULES_FORWARD_SM100_SINGLETILE_H
#define ATTN_SCHEDULES_FORWARD_SM100_SINGLETILE_H

#include "Common/KvSource.h"
#include "Forward/Schedule.h"

namespace mlir::attn::schedules {

constexpr int64_t kLanes = 128;

/// What decides among these kernels.
struct SingleTileShape {
  SingleTileShape(const Problem &problem, const Overrides &overrides);

  bool isPair() const { return ctas == 2; }
  Scope scope() const { return isPair() ? Scope::Pair : Scope::CTA; }

  int64_t ctas, granule, keyDim, valueDim;
};

struct SingleTileConfig : SingleTileShape {
  /// Starts from a ring that chunks of K and of V share.
  SingleTileConfig(const Problem &problem, const Overrides &overrides,
                   int64_t rows);

  /// Settles the rest, once the chunks are known. The kernel needs `ownBytes`
  /// of shared memory besides Q, K and V.
  Tiling complete(const Problem &problem, const Overrides &overrides,
                  int64_t ownBytes);

  /// How many threads share a row.
  int64_t folds() const { return kLanes / rows; }

  int64_t rows, keys = 128, polynomial = 0;
  /// The columns of the output that one MMA covers.
  int64_t outputColumns;
  /// Of those, how many a thread moves to a slot of the outgoing ring.
  int64_t outgoingColumns;
  struct Registers {
    int64_t softmax, convert, loneWarps;
  } registers;
  bool tmaOutput = false;
  KvSource::Config kv;
};

class SingleTileKernel {
public:
  virtual ~SingleTileKernel() = default;

  void run(const WorkItem &work, const Output &output) const;

protected:
  /// Unless the softmax `releasesScores`, the next scores that go to a stage
  /// must wait for the weights that were made from it.
  SingleTileKernel(const Problem &problem, const SingleTileConfig &config,
                   bool releasesScores);

  /// The order in which the tensor cores take their chunks. By default it is
  /// that of `lookAhead`.
  virtual void order(const BlockSequence &blocks,
                     const KvSource::Feed &feed) const;
  /// Starts all the products of a tile, and frees Q.
  virtual void multiply(const BlockSequence &blocks, const Slot &q) const = 0;
  /// Hands a block's weights to the MMA warp. `meanwhile` must run while the
  /// output is idle.
  virtual void publish(const Expr &weights, const Slot &s,
                       Body meanwhile) const = 0;
  virtual OnlineSoftmax::Exchange getExchange() const { return nullptr; }

  /// Each block's Q K^T goes before the P V of the block before.
  static void lookAhead(const BlockSequence &blocks,
                        BlockSequence::Visit onScores, Body afterScores,
                        BlockSequence::Visit onOutput);
  void orderKeys(const KeyBlock &block, const KvSource::Feed &feed) const;

  /// Starts Q K^T and gives the slot of the scores. `used` gets each slot of K.
  Slot startScores(const Slot &q, function_ref<void(const Slot &)> used) const;
  /// Starts P V, with V from the ring. `weights` gives some columns of P.
  void
  startOutput(const KeyBlock &block,
              function_ref<Factor(int64_t first, int64_t count)> weights) const;

  int64_t outputTiles() const { return config.valueDim / config.outputColumns; }
  SmemType getOutgoingType() const;

  const Problem &problem;
  const SingleTileConfig &config;
  Role softmaxRole, mmaRole, queryLoader;
  Ring queries;
  KvSource kv;
  Tmem scores, outputs;
  Pipeline scoreRing, weightRing, outputReady;
  /// For `tmaOutput`. Each kernel declares its own.
  Ring outgoing;
  Role storeRole;

private:
  void
  forEachValueChunk(function_ref<void(int64_t row, int64_t tile)> visit) const;
  void weigh(const WorkItem &work, const Output &output) const;
  Tmem unfolded(Tmem tile) const;
  int64_t foldColumns() const { return config.outputColumns / config.folds(); }
  void forEachRun(int64_t columns,
                  function_ref<void(Tmem, const Expr &column)> visit) const;
  void store(const Tile &tile) const;

  bool releasesScores;
};

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_FORWARD_SM100_SINGLETILE_H
