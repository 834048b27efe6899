//===- KeyNotes.h - What a warpgroup looks up for each key of a block -----===//
//
// A thread's scores have dozens of keys, and reading the list or the scales for
// them all would take longer than the softmax. So each thread looks up one key,
// ahead of time, and they exchange their notes through shared memory.
//
// A lone warpgroup over an fp8 cache has no time even for that, so two warps of
// their own gather its scales, if those are f32.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_SCHEDULES_COMMON_KEYNOTES_H
#define ATTN_SCHEDULES_COMMON_KEYNOTES_H

#include "Common/Ring.h"
#include "Common/RowLookahead.h"
#include "Common/Scheduler.h"

namespace mlir::attn::schedules {

/// On the host. If an fp8 cache has one scale for each row, makes the problem
/// load it as if it had none, for a kernel that reads `KeyNotes`.
void leaveScalesToNotes(Problem &problem);

/// For the instances of a role whose scores are fragments.
class KeyNotes {
public:
  static bool areNeeded(const Problem &problem) {
    return problem.indices || problem.cachedKeyScales ||
           problem.cachedValueScales;
  }
  /// A thread looks up one key.
  static constexpr int64_t kMostKeys = kWarpgroupThreads;
  /// The shared memory that its own warps fill, if it has any.
  static int64_t ringBytes(const Problem &problem, int64_t keys,
                           int64_t instances);

  /// Declares no storage unless notes `areNeeded`. Any warps of its own get the
  /// registers of a `loader`.
  KeyNotes(const Problem &problem, int64_t keys, int64_t instances,
           const Role::Options &loader);

  /// Outside any role: the work of its own warps.
  void feed(const WorkItem &work) const;

  /// For one tile, which has a block.
  class Reader {
  public:
    Reader(const KeyNotes &notes, const Tile &tile,
           const BlockSequence &blocks);

    // Each block calls these in turn: before its Q K^T starts, while that runs,
    // and after the last use of its notes. The warps may synchronise.
    void wait();
    void lookUp(const KeyBlock &block);
    void release() const;

    /// With key lists: the key of each column, or -1.
    Expr listedKeys() const;
    // These multiply each column by the scale of its key or value, if any.
    Expr scaleProducts(const Expr &products) const;
    Expr scaleWeights(const Expr &weights) const;

  private:
    const KeyNotes &notes;
    std::optional<RowLookahead> rows;
    Slot slot;
    Smem scales;
    Expr keyScales;
  };

private:
  const Problem &problem;
  int64_t keys;
  SmallVector<Array, 2> scaleArrays;
  Smem listed, scales;
  /// Both are empty unless it has warps of its own.
  Role writer;
  Pipeline ring;
};

/// Row `number` of a tile of notes, as a value for each column of a fragment.
Expr readNote(Smem notes, const Expr &number);

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_COMMON_KEYNOTES_H
