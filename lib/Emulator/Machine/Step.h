//===- Step.h - One instruction, run by some lanes --------------*- C++ -*-===//

#ifndef ATTN_EMULATOR_MACHINE_STEP_H
#define ATTN_EMULATOR_MACHINE_STEP_H

#include "Machine/State.h"

namespace attn::emulator {

/// What an instruction's handler works with.
class Step {
public:
  Step(Warp &warp, uint32_t pc, LaneMask lanes, Path *path = nullptr)
      : cluster(warp.cta.cluster), cta(warp.cta), warp(warp),
        instruction(cluster.grid.kernel.code[pc]), pc(pc), lanes(lanes),
        path(path) {}

  /// The same instruction, for some of its lanes.
  Step only(LaneMask subset) const { return {warp, pc, subset, path}; }

  uint32_t slotOf(Value value, unsigned word = 0) const {
    return instruction.slots[value.first + word].index;
  }
  Words &words(Value value, unsigned word = 0) const {
    return warp.slots[slotOf(value, word)];
  }

  void read(Value value, Wide &into) const;
  /// Sets the bits of the bytes that are undefined.
  void readPoison(Value value, Wide &into) const;
  LaneMask undefined(Value value) const;
  /// The active lanes in which a predicate holds.
  LaneMask test(Value predicate) const;

  /// These fault on undefined bits, since they steer the machine.
  uint64_t get(Value value, unsigned lane) const;
  uint64_t uniform(Value value) const;
  uint64_t address(const Address &address, unsigned lane) const;
  uint64_t uniformAddress(const Address &address) const;
  void requireDefined(Value value, LaneMask among) const;

  void write(Value value, const Wide &from, LaneMask poison = 0) const;
  void write(Value value, const Wide &from, const Wide &poison) const;
  void fill(Value value, uint64_t bits, LaneMask poison = 0) const;
  void setPredicate(Value value, LaneMask holds, LaneMask poison = 0) const;

  Site site() const { return {pc, warp.index, lanes}; }
  Mark mark() const { return {factOf(warp.index), warp.order.now(), site()}; }

  /// Stops the lanes at this instruction until the wait is over.
  void waitFor(Wait wait) const;

  Cluster &cluster;
  Cta &cta;
  Warp &warp;
  const Instruction &instruction;
  const uint32_t pc;
  const LaneMask lanes;
  Path *const path;
  /// Where a branch sends its lanes.
  SmallVector<Position, 1> jumps;
  /// The operands that a trace keeps.
  std::array<uint64_t, 3> traced = {};
};

/// Checks an instruction against the asynchronous users of its registers.
void trackRegisters(const Step &step);

} // namespace attn::emulator

#endif // ATTN_EMULATOR_MACHINE_STEP_H
