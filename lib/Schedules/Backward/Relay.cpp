//===- Relay.cpp - The warps that add contributions to dQ -----------------===//

#include "Backward/Relay.h"

namespace mlir::attn::schedules {

// A warp stores eight columns of a fragment at a time. In slabs of that width,
// they fall into different banks.
Relay::Relay(int64_t block, int64_t columns, int64_t stages, int64_t registers)
    : contributions(region(
          "dq", inSlabsOf(8, block, columns, builder().getF32Type()), stages)),
      offered("dq_offered", {.stages = stages}),
      due("dq_due", {.stages = stages, .oneWay = true}),
      waiter("await_dq", {.warps = 1, .registers = registers}),
      adder("add_dq", {.warps = 1, .registers = registers}) {}

/// Only the relay reads the sums, so TMA moves the bytes as they lie.
Smem Relay::asRows(const Slot &slot) const {
  SmemType type = contributions.type();
  constexpr int64_t kColumns = RelaySweep::kSumColumns;
  return contributions[slot].view(
      rowMajor(type.getRows() * type.getColumns() / kColumns, kColumns,
               type.getElementType()));
}

void Relay::run(const RelaySweep &sweep) const {
  auto forEachStep = [&](Role role, function_ref<void(const Step &)> visit) {
    on(role, [&] { sweep.blocks.ifAny([&] { sweep.forEachStep(visit); }); });
  };
  forEachStep(waiter, [&](const Step &step) {
    Expr follows = sweep.follows(step), finishes = sweep.finishes(step);
    Slot slot = offered.acquire();
    when(follows & finishes, [&] {
      sweep.awaitPredecessor(step);
      tmaLoad(sweep.sumsBox(step), asRows(slot), slot);
    });
    slot.commit();
    when(follows & !finishes, [&] { sweep.awaitPredecessor(step); });
    due.acquire().commit();
  });
  forEachStep(adder, [&](const Step &step) {
    Expr passesOn = !sweep.finishes(step);
    Slot slot = offered.wait();
    due.wait();
    when(passesOn, [&] {
      Box box = sweep.sumsBox(step);
      when(
          sweep.follows(step), [&] { tmaAdd(box, asRows(slot)); },
          [&] { tmaStore(box, asRows(slot)); });
    });
    tmaWaitLanded();
    slot.release();
    when(passesOn, [&] { sweep.reportAdded(step); });
  });
}

void Relay::hand(const RelaySweep &sweep, const Step &step, const Expr &terms,
                 const Expr &row, const Expr &column) const {
  auto type = cast<RankedTensorType>(terms.type());
  Smem own = contributions[offered.wait()]
                 .rows(row, type.getDimSize(0))
                 .columns(column, width(terms));
  // The checker takes both arms of a branch on a vote at once. It would run out
  // of states if it followed these conditions in each warpgroup.
  auto vote = [&](const Expr &condition) {
    return any(condition.as(getRowVectorType(type, builder().getI1Type())));
  };
  when(
      vote(sweep.finishes(step)),
      [&] {
        Var total = terms;
        when(vote(sweep.follows(step)),
             [&] { total = total + own.load(type); });
        sweep.writeQueries(total, step, row, column);
      },
      [&] {
        own.store(terms);
        proxyFence();
      });
  due.acquire().commit();
}

} // namespace mlir::attn::schedules
