//===- GlobalOrder.h - Races between clusters -------------------*- C++ -*-===//
//
// A cluster's vector clocks cover only its own threads. So each release to
// global memory keeps a copy of what its thread knew, and other clusters learn
// how many of a thread's releases have happened, as one more fact.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_EMULATOR_MACHINE_GLOBALORDER_H
#define ATTN_EMULATOR_MACHINE_GLOBALORDER_H

#include "Machine/Memory.h"
#include "llvm/ADT/DenseMap.h"

namespace attn::emulator {

/// For a grid that runs on one of the host's threads.
class GlobalOrder {
public:
  /// Faults if another cluster's access conflicts, and is not known to be over.
  /// TMA's adds conflict too, since their order would change the sum.
  void access(const Step &step, unsigned lane, uint64_t address, Extent extent);

  void release(const Step &step, unsigned lane, const void *flag,
               Ordering ordering);
  void acquire(const Step &step, unsigned lane, const void *flag,
               Ordering ordering);
  /// The lane's bulk writes up to `tick` have reached memory.
  void land(const Step &step, unsigned lane, Tick tick);

private:
  /// A cluster, and a thread in it.
  using Thread = std::pair<uint64_t, uint32_t>;

  struct Use {
    Thread thread;
    Tick tick;
    uint32_t pc;
    uint16_t bytes;
    bool writes;
    Manner manner;
  };
  struct Releaser {
    Thread thread;
    std::vector<Knowledge> releases;
  };

  static Thread threadOf(const Step &step, unsigned lane);
  bool isOver(const Use &prior, const Step &step, unsigned lane) const;

  /// By address, in units of `ledgerBytes`.
  llvm::DenseMap<uint64_t, SmallVector<Use, 1>> ledgers;
  std::vector<Releaser> releasers;
  /// By flag: how many releases of each releaser it has passed on.
  llvm::DenseMap<const void *, Ticks> flags;
  /// By cluster and releaser: the fact that counts the latter's releases.
  llvm::DenseMap<std::pair<uint64_t, size_t>, uint32_t> releaseFacts;
  llvm::DenseMap<Thread, uint32_t> landedFacts;
};

} // namespace attn::emulator

#endif // ATTN_EMULATOR_MACHINE_GLOBALORDER_H
