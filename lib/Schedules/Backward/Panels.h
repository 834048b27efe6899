//===- Panels.h - Keeping dS in bounded scratch ---------------------------===//
//
// Sweeps compute the scores again for each gradient that does not fit beside
// the others. Instead, one kernel stores dS, and another multiplies it by K for
// dQ. Up to head size 256, the first is a key sweep. Above that, it stores P
// too and sums nothing, and the second also takes dK = dS^T Q and dV = P^T dO.
//
// The two run once for each *panel* that fits in the scratch: some whole query
// heads, or else one piece of a head's queries.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_SCHEDULES_BACKWARD_PANELS_H
#define ATTN_SCHEDULES_BACKWARD_PANELS_H

#include "Backward/Sweep.h"
#include "Configs.h"

namespace mlir::attn::schedules {

/// The scratch has room for every key in a query's band, so most must be in
/// use.
bool suitsPanels(const Problem &problem);

/// Made on the host.
struct Panels {
  /// A tile of scores, and the side of a square that lies in one piece.
  static constexpr int64_t kQueries = 128, kKeys = 256, kSquare = 64;

  /// There are keys. One tile's row may take more than `scratchBytes`.
  Panels(const Problem &problem, const Gradients &gradients,
         int64_t scratchBytes);

  Expr count() const { return ceilDiv(allHeads, heads) * pieces; }
  /// After the last panel.
  void finish(const Twine &name) const;

  /// Where dK or dV goes.
  struct KeyGradient {
    Array gradient;
    /// What kernels write: sums for each query head, or else the gradient.
    Array headSums;
    /// `[keys, columns]`: the sums over a head's earlier pieces.
    Array carried;
  };

  const Problem &problem;
  const Gradients &gradients;
  /// The query heads of the whole batch, and the most in a panel.
  Expr allHeads, heads;
  /// Of a head, and the queries in each, which is a multiple of `kQueries`.
  Expr pieces, queries;
  /// `[squares down, squares across, kSquare, kSquare]`. Only wide heads have
  /// the first. Under a window, a tile's row starts at the tile of its first
  /// key.
  Array weights, gradScores;
  KeyGradient key, value;
};

/// One panel, in a kernel.
struct Panel {
  Panel(const Panels &panels, const Expr &number);

  // In these, `member` counts the panel's heads.

  /// Its entry of the batch, and its head there.
  std::pair<Expr, Expr> locate(const Expr &member) const;
  /// The tile that is `ordinal` from the end of the piece. It may lie beyond
  /// the queries.
  Tile tile(const Tiling &tiling, const Expr &member,
            const Expr &ordinal) const;
  /// Squares of `weights` or of `gradScores`, from this query and key on.
  Box box(Array scratch, const Expr &member, const Expr &query, const Expr &key,
          int64_t down = 1, int64_t across = 1) const;
  /// Takes this piece's sums for dK or dV of the tile's head.
  void write(Matrix matrix, const Tile &tile, const Expr &sums,
             const Expr &keys, const Expr &column) const;

  const Panels &panels;
  Expr firstHead, heads, piece, firstQuery;
};

/// On the host: launches a panel's two kernels.
void launchSm90Panel(const Twine &name, const Panels &panels,
                     const Expr &number, const Statistics &statistics,
                     const Overrides &overrides);
/// The first of them, unless heads are wide.
void launchPanelSweep(const Twine &name, const Panels &panels,
                      const Expr &number, const SweepSchedule &schedule,
                      const Statistics &statistics);

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_BACKWARD_PANELS_H
