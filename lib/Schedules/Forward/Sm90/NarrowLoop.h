//===- NarrowLoop.h - The main loop of SM90's kernel for small heads ------===//

#ifndef ATTN_SCHEDULES_FORWARD_SM90_NARROWLOOP_H
#define ATTN_SCHEDULES_FORWARD_SM90_NARROWLOOP_H

#include "Common/KeyNotes.h"
#include "Common/PingPong.h"
#include "Forward/EarlierSegments.h"
#include "Forward/Sm90/NarrowConfig.h"

namespace mlir::attn::schedules::narrow {

/// What a kernel declares for its main loop.
struct LoopInputs {
  const Config &config;
  const Ring &queries;
  const KvSource &kv;
  const KeyNotes &notes;
  const std::optional<BiasTiles> &biasTiles;
  const PingPong &pingPong;
};

/// What a consumer knows of its rows of a tile.
struct RowState {
  RowState(const Config &config, const Tile &tile, const Expr &firstRow);

  Rows rows;
  ScoreTransform transform;
  OnlineSoftmax softmax;
  Var output;
  std::optional<EarlierSegments> earlier;
};

/// In a consumer: takes all the `blocks`, of which there is at least one.
void runMainLoop(const LoopInputs &inputs, const BlockSequence &blocks,
                 RowState &state);

} // namespace mlir::attn::schedules::narrow

#endif // ATTN_SCHEDULES_FORWARD_SM90_NARROWLOOP_H
