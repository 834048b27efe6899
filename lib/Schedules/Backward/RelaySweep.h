//===- RelaySweep.h - A key sweep that sums dQ too ------------------------===//
//
// A tile of keys holds dS, so it can also compute its *contribution* to dQ for
// each block of queries, which spares the query sweep. The tiles that meet a
// block add their contributions in global memory, from the last keys to the
// first. Each waits for the one before, so every run gives the same bits.
//
// The first of them only stores. The last loads the sum, adds its own and
// writes dQ. So no kernel has to clear the sums, or to round them.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_SCHEDULES_BACKWARD_RELAYSWEEP_H
#define ATTN_SCHEDULES_BACKWARD_RELAYSWEEP_H

#include "Backward/Sweep.h"
#include "Configs.h"

namespace mlir::attn::schedules {

class RelayOrder;

class RelaySweep : public KeySweep {
public:
  /// Where a tile stands in the relay.
  struct Position {
    /// Its neighbour's ticket is lower by `stride`.
    Expr ticket, stride;
    /// Without a mask region: the first query that the next tile of keys meets,
    /// and the first that no earlier one does.
    Expr laterBegin = {}, earlierEnd = {};
    /// With one.
    BlockList list = {};
  };
  RelaySweep(const KeySweep &sweep, const RelayOrder &order,
             const Position &position)
      : KeySweep(sweep), order(order), position(position) {}

  Expr countSteps() const { return blocks.count() * rounds(); }
  void forEachStep(function_ref<void(const Step &)> visit) const override;
  Expr isMasked(const Step &step) const override;
  void write(Matrix matrix, const Expr &sums, const Expr &rows,
             const Expr &column) const override;

  /// Whether another tile adds to the step's dQ before this one.
  Expr follows(const Step &step) const;
  /// Whether none does after it.
  Expr finishes(const Step &step) const;

  void awaitPredecessor(const Step &step) const;
  void reportAdded(const Step &step) const;
  /// The step's sums so far, as plain rows of `kSumColumns`.
  Box sumsBox(const Step &step) const;
  static constexpr int64_t kSumColumns = 256;
  /// Writes some of the step's finished dQ.
  void writeQueries(const Expr &sums, const Step &step, const Expr &row,
                    const Expr &column) const;

private:
  Expr rounds() const override;
  bool feedsQueries() const override { return true; }
  /// With lists, it lacks the entry and the first query.
  Step locateStep(const Expr &number) const;
  Expr mark(const Step &step) const;

  const RelayOrder &order;
  Position position;
};

/// A kernel whose parameters are chosen.
struct RelaySchedule {
  /// Takes the role that asks for the next tile.
  using TileLoop =
      function_ref<void(Role, function_ref<void(const RelaySweep &)>)>;

  /// How many keys a CTA owns, and the shape of a contribution to dQ.
  int64_t rows, block, columns;
  std::function<void(TileLoop)> emit;
};

/// Whether `scheduleSm90Relay` takes the problem, if no captured array needs a
/// gradient.
bool suitsRelay(const Problem &problem);
RelaySchedule scheduleSm90Relay(const Problem &problem,
                                const Overrides &overrides);

/// On the host. Rows of dQ that see no key may be left unwritten.
void launchRelay(const Twine &name, const Problem &problem,
                 const Overrides &overrides, const Gradients &gradients,
                 const Statistics &statistics);

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_BACKWARD_RELAYSWEEP_H
