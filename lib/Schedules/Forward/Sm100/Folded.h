//===- Folded.h - SM100 attention with 64 rows in a CTA -------------------===//
//
// A tile of 64 rows is folded: the rows' left halves lie in TMEM's lanes 0 to
// 63 and their right halves in lanes 64 to 127, which lets a 512-wide output
// fit. Two threads then share a row, and its maximum and weights go through
// shared memory. A lone CTA folds with weight-stationary MMAs.
//
// If TMA stores the output, it leaves through the memory that held Q. The warp
// that stores it also loads the next Q, which keeps the two apart.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_SCHEDULES_FORWARD_SM100_FOLDED_H
#define ATTN_SCHEDULES_FORWARD_SM100_FOLDED_H

#include "Forward/Sm100/SingleTile.h"

namespace mlir::attn::schedules {

constexpr int64_t kFoldedRows = kLanes / 2;

class FoldedKernel : public SingleTileKernel {
public:
  /// It `looksAhead` if it starts a block's Q K^T before the last block's P V.
  FoldedKernel(const Problem &problem, const SingleTileConfig &config,
               bool looksAhead = true);

protected:
  Smem weights() const { return weightStorage[0]; }

private:
  void multiply(const BlockSequence &blocks, const Slot &q) const override;
  void publish(const Expr &own, const Slot &s, Body meanwhile) const override;
  OnlineSoftmax::Exchange getExchange() const override;

  bool looksAhead;
  Smem weightStorage, exchange;
};

/// Completes `config` for a kernel that is, or derives from, the above.
template <typename Kernel>
Schedule scheduleFoldedAs(const Problem &problem, const Overrides &overrides,
                          SingleTileConfig config) {
  Tiling tiling = config.complete(
      problem, overrides, bytesOf(kFoldedRows * config.keys, problem.weight));
  return Schedule::of<Kernel>(problem, config, tiling, config.isPair());
}

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_FORWARD_SM100_FOLDED_H
