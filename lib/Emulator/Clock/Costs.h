//===- Costs.h - What each instruction costs on each chip -------*- C++ -*-===//

#ifndef ATTN_EMULATOR_CLOCK_COSTS_H
#define ATTN_EMULATOR_CLOCK_COSTS_H

#include "Ptx/Module.h"

namespace attn::emulator {

/// Units up to `TensorMemory` exist once in each quarter of an SM.
enum class Resource : uint8_t {
  Issue,
  Registers,
  Fma,
  Alu,
  Mufu,
  TensorMemory,
  SharedMemory,
  L2,
  Hbm,
  TensorCore,
};

constexpr unsigned resourceCount = 10;

const char *nameOf(Resource resource);

/// In cycles, and in bytes a cycle. docs/clock.md gives the sources.
struct Chip {
  /// The chip that `.target` names.
  static Chip of(StringRef target);

  const char *name = "H100";
  /// For inputs of 16 bits.
  double flopsPerCycle = 4096;
  double mufuCycles = 8;
  /// How long a half-rate instruction takes the register file.
  double halfRateOperandCycles = 1.5;
  double sharedBytes = 128;
  /// One SM's shares while all of them are loading.
  double l2Bytes = 40;
  double hbmBytes = 14;
  double tensorLoadBytes = 40;
  double tensorStoreBytes = 100;

  double aluLatency = 4;
  double mufuLatency = 16;
  /// Of a branch that is taken.
  double branchLatency = 20;
  double sharedLatency = 24;
  double l1Latency = 39;
  double globalLatency = 280;
  double bulkLatency = 300;
  /// What a load takes beyond either of those if it misses L2.
  double missLatency = 220;
  double barrierLatency = 18;
  double pollLatency = 40;
  /// From the end of a phase to the next test by a warp that sleeps on it.
  double wakeLatency = 5;
  double tensorMemoryLatency = 32;
  /// From the end of an MMA's turn on the tensor core to its result.
  double mmaLatency = 42;
  double pairLatency = 34;
  /// The share of the register file's time that a running wgmma takes.
  double wgmmaRegisterShare = 0.7;
  /// A wgmma cannot issue while this many are unfinished.
  unsigned wgmmaQueue = 5;
};

/// What the clock does with an instruction, beyond issuing it.
enum class Timing : uint8_t {
  /// The assembler folds it away.
  Free,
  Arithmetic,
  Branch,
  Memory,
  /// Follows all that came before, and holds up no arithmetic.
  Signal,
  /// Follows all that came before, and holds up all that comes after.
  Wait,
  /// Waits for the warp's stores.
  Fence,
  BulkCopy,
  ThreadCopy,
  WarpMma,
  Wgmma,
  TensorMma,
  /// Takes its turn among the MMAs.
  TensorCopy,
  TensorLoad,
  TensorStore,
  /// Signals a barrier when a queue has drained.
  SignalQueue,
  CommitQueue,
  WaitForGroups,
  WaitForQueue,
};

/// The asynchronous work that a warp can commit or wait for.
enum class Queue : uint8_t { Mma, Bulk, Copy, TensorLoad, TensorStore };

constexpr unsigned queueCount = 5;

struct Cost {
  static Cost of(const Instruction &instruction, const Chip &chip);

  Timing timing = Timing::Arithmetic;
  Resource resource = Resource::Alu;
  /// How long it occupies `resource`.
  double cycles = 0;
  double latency = 0;
  /// The machine instructions that it becomes.
  double issues = 1;
  Queue queue = Queue::Mma;
  /// How long each of them takes the register file, if it is arithmetic.
  double operandCycles = 1;
  /// Whether the uniform datapath can run it, when all lanes agree.
  bool isInteger = false;
  /// Whether L1 may serve it, if it loads global memory.
  bool isCached = false;
};

} // namespace attn::emulator

#endif // ATTN_EMULATOR_CLOCK_COSTS_H
