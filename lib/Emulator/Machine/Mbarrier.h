//===- Mbarrier.h - An mbarrier and the rules of its phases -----*- C++ -*-===//

#ifndef ATTN_EMULATOR_MACHINE_MBARRIER_H
#define ATTN_EMULATOR_MACHINE_MBARRIER_H

#include "Machine/Order.h"

#include <string>

namespace attn::emulator {

struct Cta;
class Step;

/// Whoever signals a barrier: a thread now, or work that it started earlier.
struct Signal {
  Mark mark;
  /// What the phase's waiters learn.
  Knowledge known;
};

/// Takes a signal from the lanes of `step`.
Signal makeSignal(Step &step, Ordering ordering);

/// Besides counting, this checks that every signal and wait would meet the same
/// phase under any timing.
class Mbarrier {
public:
  Mbarrier(Cta &cta, uint32_t offset, uint32_t fact)
      : cta(cta), offset(offset), fact(fact) {}

  /// The live barrier at `offset`, if `lane` may use it.
  static Mbarrier &find(Step &step, unsigned lane, Cta &cta, uint32_t offset);
  static void initialize(Step &step, Cta &cta, uint32_t offset, uint32_t count);
  void invalidate(Step &step);
  void fenceInitialization(unsigned warp);

  void arrive(const Signal &signal, uint32_t count, int64_t bytes = 0);
  void expect(const Signal &signal, int64_t bytes);
  void completeBytes(const Signal &signal, int64_t bytes);
  void addPending() { ++pending; }
  void dropExpected(uint32_t count) { expected -= count; }

  /// Starts a copy that completes `bytes` later. Returns the tick that the
  /// barrier's fact reaches with the phase that counts them.
  Tick startCopy(Step &step, const Signal &signal, uint32_t bytes);

  /// The lanes of `step` have seen the last phase complete.
  void observe(Step &step, Ordering ordering);

  /// Faults if another CTA may still signal it.
  void checkIsIdle() const;

  uint32_t phase() const { return completedPhases; }
  /// What `fact` reaches when the current phase ends.
  Tick tickOfPhase() const { return firstTick + completedPhases + 1; }
  std::string name() const;
  std::string state() const;

  Cta &cta;
  const uint32_t offset;
  const uint32_t fact;

private:
  struct Phase {
    llvm::SmallVector<Mark, 4> signals;
    int64_t bytesExpected = 0;
    int64_t bytesSent = 0;
  };

  /// A signal of the phase `age` before the current one that `facts` lack.
  const Mark *findUnknown(const Ticks &facts, uint32_t ownFact,
                          unsigned age) const;
  void admit(const Signal &signal, int64_t bytesSent);
  void addBytes(int64_t bytes);
  void completeIfDue();

  bool live = false;
  Mark initialization;
  bool initializationFenced = false;
  /// The fact counts phases, through every life of the barrier.
  Tick firstTick = 0;

  uint32_t completedPhases = 0;
  uint32_t expected = 0;
  uint32_t pending = 0;
  int64_t bytesOwed = 0;
  unsigned copiesInFlight = 0;

  /// The current phase and the two before it.
  std::array<Phase, 3> phases;
  Knowledge gathered, published;
  llvm::SmallVector<Mark, 4> waiters;
  llvm::SmallVector<Mark, 2> visitors;
};

} // namespace attn::emulator

#endif // ATTN_EMULATOR_MACHINE_MBARRIER_H
