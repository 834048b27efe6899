//===- WeightHandoff.h - From the softmax to two halves of the output -----===//

#ifndef ATTN_SCHEDULES_FORWARD_SM90_WEIGHTHANDOFF_H
#define ATTN_SCHEDULES_FORWARD_SM90_WEIGHTHANDOFF_H

#include "Forward/Output.h"

namespace mlir::attn::schedules {

/// Hands weights, and a multiplier for each row, to the two instances of a
/// role.
///
/// Late weights are held back until the next Q K^T has started. Their P V then
/// fills the tensor cores during the softmax, instead of competing with that
/// product.
class WeightHandoff {
public:
  /// If just one of the halves is late, there is only one stage.
  WeightHandoff(SmemType tile, int64_t stages, int64_t lateHalves)
      : stages(stages), lateHalves(lateHalves),
        weights(region("p", tile, stages)),
        multipliers(region("corrections",
                           rowMajor(1, tile.getRows(), builder().getF32Type()),
                           stages)),
        ring("p_ring", {.stages = stages, .rings = lateHalves == 1 ? 2 : 1}) {}

  /// A late slot is left in `held`. Weights that only threads read need no
  /// fence.
  void send(const Expr &own, const Expr &correction, Var &held,
            bool fenced = true) const {
    SmallVector<Slot> slots = acquire();
    weightsIn(slots.front()).store(own);
    stageOf(multipliers, slots.front()).store(correction);
    if (fenced)
      proxyFence();
    if (lateHalves)
      held = slots.pop_back_val().value;
    for (const Slot &slot : slots)
      slot.commit();
  }
  static void sendHeld(const Var &held) {
    if (held.exists())
      Slot{held}.commit();
  }
  void sendEnding(const Output::Ending &ending) const {
    sendMultiplier(ending.normaliser);
    for (const Expr &multiplier : ending.mergeMultipliers)
      sendMultiplier(multiplier);
  }

  Slot wait() const { return ring.wait(lateHalves == 1 ? instance() : Expr()); }
  Smem weightsIn(const Slot &slot) const { return stageOf(weights, slot); }
  Expr multiplierIn(const Slot &slot) const {
    return stageOf(multipliers, slot)
        .load(tileType(Distribution::Fragment, weights.type().getRows(), 0,
                       builder().getF32Type()));
  }
  /// Gives the ending's normaliser and merge multipliers.
  Output::Ending receiveEnding(const Output &output) const {
    Output::Ending ending{.normaliser = receiveMultiplier()};
    while (std::ssize(ending.mergeMultipliers) < output.countMergeMultipliers())
      ending.mergeMultipliers.push_back(receiveMultiplier());
    return ending;
  }

private:
  /// A slot of each ring. Two rings guard the same storage.
  SmallVector<Slot> acquire() const {
    if (lateHalves != 1)
      return {ring.acquire()};
    return {ring.acquire(0), ring.acquire(1)};
  }
  Smem stageOf(Smem storage, const Slot &slot) const {
    return stages > 1 ? storage[slot] : storage[0];
  }
  void sendMultiplier(const Expr &multiplier) const {
    SmallVector<Slot> slots = acquire();
    stageOf(multipliers, slots.front()).store(multiplier);
    for (const Slot &slot : slots)
      slot.commit();
  }
  Expr receiveMultiplier() const {
    Slot slot = wait();
    Expr multiplier = multiplierIn(slot);
    slot.release();
    return multiplier;
  }

  int64_t stages, lateHalves;
  Smem weights, multipliers;
  Pipeline ring;
};

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_FORWARD_SM90_WEIGHTHANDOFF_H
