//===- State.h - Grids, clusters, CTAs and warps ----------------*- C++ -*-===//

#ifndef ATTN_EMULATOR_MACHINE_STATE_H
#define ATTN_EMULATOR_MACHINE_STATE_H

#include "Machine/Access.h"
#include "Machine/Mbarrier.h"
#include "Machine/Trace.h"
#include "Ptx/Module.h"
#include "llvm/ADT/STLExtras.h"

#include <atomic>
#include <bitset>
#include <deque>
#include <mutex>
#include <set>

namespace attn::emulator {

class Clock;
class GlobalOrder;
class Profile;
struct Cluster;

/// What the clusters of one launch share.
struct Grid {
  const Module &module;
  const Kernel &kernel;
  const Launch &launch;

  Dim3 clusterSize = {};
  Dim3 clusterCount = {};
  unsigned ctasPerCluster = 0;
  unsigned threadsPerCta = 0;
  unsigned warpsPerCta = 0;
  uint64_t clusters = 0;
  /// Where dynamic shared memory starts and ends.
  uint32_t dynamicShared = 0;
  uint32_t sharedEnd = 0;
  /// Each thread's registers at the start, or zero if the PTX leaves it open.
  uint32_t registers = 0;

  std::vector<std::byte> parameters;
  std::vector<Buffer> buffers;
  uint64_t globalsAddress = 0;

  std::atomic<uint64_t> nextCluster = 0;
  std::mutex atomics;
  std::unique_ptr<TraceFile> traceFile;
  Profile *profile = nullptr;
  /// Null unless races between clusters are looked for.
  GlobalOrder *globalOrder = nullptr;

  /// The kinds of fault that are only warnings.
  SmallVector<Fault, 0> warned;
  /// By instruction and kind: the lowest cluster that has one, and its report.
  std::map<std::pair<uint32_t, Fault>, std::pair<uint64_t, std::string>>
      warnings;
  std::mutex warningsMutex;

  /// The position in the grid of a cluster's CTA.
  Dim3 ctaId(uint64_t cluster, unsigned rank) const;
};

/// The position of `index` in `sizes`, with x fastest.
Dim3 delinearize(uint64_t index, const Dim3 &sizes);

/// Why some lanes cannot go on.
struct Wait {
  llvm::unique_function<bool() const> isOver;
  llvm::unique_function<std::string() const> describe;
  /// Finishes the instruction, if anything is left to do.
  llvm::unique_function<void(Step &)> finish;
  LaneMask lanes = 0;
};

/// Lanes at one instruction.
struct Position {
  uint32_t pc = 0;
  LaneMask lanes = 0;
};

/// Lanes of a warp that run together.
struct Path : Position {
  struct Poll {
    uint32_t pc;
    const Mbarrier *barrier;
    uint32_t phase;
  };

  /// The instruction needs lanes that are elsewhere.
  bool gathering = false;
  std::unique_ptr<Wait> wait;
  /// Lanes that take part in this barrier from other instructions.
  SmallVector<Position, 0> guests;
  /// The mbarrier tests that have failed since the path last had any effect.
  SmallVector<Poll, 1> polls;
};

/// Where lanes that took different branches come together.
struct Join : Position {
  LaneMask arrived = 0;
};

/// The asynchronous use of a register.
struct RegisterState {
  /// The last wgmma that writes it, and the last that reads it.
  Tick wgmmaResult = 0;
  Tick wgmmaOperand = 0;
  uint32_t wgmmaPc = 0;
  /// One more than the number of `wgmma.fence`s before its last computation.
  uint32_t computedAfter = 0;
  /// The `tcgen05.ld` that writes it.
  Tick load = 0;
};

/// Committed groups of asynchronous operations, oldest first.
class Groups {
public:
  void commit(Tick tick) { ticks.push_back(tick); }
  /// Leaves the newest `count`. Returns the tick that covers all the others.
  Tick retire(size_t count);

private:
  SmallVector<Tick, 0> ticks;
  Tick retired = 0;
};

/// The asynchronous work of one thread.
struct Queues {
  Groups copies;
  Groups bulkCopies;
  uint32_t bulkFact = 0;
  uint32_t mmaFact = 0;
  /// When its last ordered signal arrives.
  uint64_t lastSignal = 0;
};

struct Warp {
  Warp(Cta &cta, unsigned number);

  unsigned quarter() const { return number % warpsPerGroup; }

  Cta &cta;
  /// Its place in the CTA, and in the cluster.
  const unsigned number;
  const unsigned index;
  LaneMask live;
  WarpOrder order;

  std::vector<Words> slots;
  std::vector<RegisterState> registerStates;
  /// Each lane's local memory, then the bytes of it that are undefined.
  std::vector<std::byte> local;

  SmallVector<Path, 2> paths;
  SmallVector<Join, 2> joins;
  unsigned turnsApart = 0;

  Lanes<Queues> queues;
  Groups wgmmas;
  Tick wgmmasDone = 0;
  uint32_t wgmmaFences = 0;
  Tick loadsDone = 0;

  uint32_t registers = 0;
  SmallVector<std::pair<uint32_t, Site>, 2> registerRequests;
  /// The cluster barrier's round that it last arrived in, and by how many its
  /// arrivals outnumber its waits.
  std::optional<uint64_t> clusterRound;
  unsigned clusterWaitsOwed = 0;
};

struct Warpgroup {
  uint32_t fact = 0;
  Tick issued = 0;
  /// The warps that have reached the next wgmma.
  SmallVector<Site, warpsPerGroup> arrived;
};

struct NamedBarrier {
  /// What the warps of one round learn from it.
  struct Round {
    bool complete = false;
    Knowledge known;
    uint32_t votes = 0;
    uint32_t voters = 0;
  };

  /// Zero stands for every warp that has not exited.
  uint32_t threads = 0;
  SmallVector<Mark, 4> arrivals, lastArrivals;
  std::shared_ptr<Round> round;
};

constexpr unsigned tensorColumns = 512;

struct TensorMemory {
  struct Allocation {
    uint32_t column;
    uint32_t count;
    Site site;
  };

  Words *at(unsigned quarter, uint32_t column) {
    return &words[quarter * tensorColumns + column];
  }

  /// Both by quarter of the TMEM lanes, then by column.
  std::vector<Words> words;
  std::vector<Ledger> ledgers;
  std::bitset<tensorColumns> allocated;
  SmallVector<Allocation, 1> allocations;
  std::optional<Mark> lastAllocation;
  uint32_t lastCount = tensorColumns;
  bool relinquished = false;
  /// How many allocations and deallocations it has begun as half of a pair.
  unsigned pairSteps = 0;
};

struct Cta {
  Cta(Cluster &cluster, unsigned rank);

  void makeUndefined(uint32_t offset, uint32_t size);
  bool hasExited() const { return liveWarps == 0; }

  Cluster &cluster;
  const unsigned rank;
  const Dim3 id;
  std::deque<Warp> warps;
  std::vector<Warpgroup> warpgroups;
  unsigned liveWarps;
  Knowledge atExit;
  bool hasSeenCancelFail = false;

  /// `undefined` has all bits set in the bytes that nothing has written.
  std::vector<std::byte> shared, undefined;
  std::vector<Ledger> sharedLedgers;
  TensorMemory tensor;

  std::map<uint32_t, Mbarrier> mbarriers;
  std::array<NamedBarrier, 16> namedBarriers;
  /// For each thread of one warp. Each quarter of an SM has its own registers.
  std::array<uint32_t, warpsPerGroup> freeRegisters = {};
};

struct ClusterBarrier {
  uint64_t round = 0;
  unsigned arrivals = 0;
  Knowledge gathered, published;
};

/// The end of asynchronous work.
struct Event {
  uint64_t due;
  uint64_t number;
  Site site;
  llvm::unique_function<void()> happen;

  /// For a heap with the earliest on top.
  bool operator<(const Event &other) const {
    return std::tie(due, number) > std::tie(other.due, other.number);
  }
};

struct Cluster {
  Cluster(Grid &grid, uint64_t index);

  uint32_t newFact() { return factCount++; }
  /// A seeded number below `bound`.
  uint32_t random(uint32_t bound);
  /// Queues the end of work that `step` starts, for a seeded time no earlier
  /// than `earliest`, which it returns.
  uint64_t post(const Step &step, llvm::unique_function<void()> happen,
                uint64_t earliest = 0);
  void schedule(Event event);

  /// A fault after which the kernel can go on, if the launch asks for that.
  template <typename... Args>
  [[gnu::cold]] void report(Fault kind, const char *format,
                            const Args &...args) {
    if (!llvm::is_contained(grid.warned, kind))
      fault(kind, format, args...);
    if (!hasWarned(kind))
      warn(kind, text(format, args...));
  }
  bool hasWarned(Fault kind) const {
    return warned.contains({current.pc, kind});
  }

  Grid &grid;
  const uint64_t index;
  const bool strict;
  std::deque<Cta> ctas;
  std::vector<Warp *> warps;
  ClusterBarrier barrier;
  /// What atomic writes have released, by shared address. Zero stands for all
  /// of global memory.
  std::map<uint32_t, Knowledge> flags;

  /// If set, it takes the place of the seed in ordering warps and events.
  Clock *clock = nullptr;
  /// The clock's cycles, or else the turns that warps have had.
  uint64_t now = 0;
  std::vector<Event> events;
  const Buffer *lastBuffer = nullptr;
  bool cancelsFail = false;
  /// Whether a warp has just polled global memory, so that others should run.
  bool hasPolled = false;
  /// What to blame for a fault.
  Site current;
  /// The report of the first undefined value that reached global memory.
  std::string undefinedOutput;

private:
  void warn(Fault kind, const std::string &report);

  std::set<std::pair<uint32_t, Fault>> warned;
  uint32_t factCount;
  uint64_t randomState;
  uint64_t eventCount = 0;
};

/// Runs a cluster to its end.
void runCluster(Cluster &cluster);
/// Runs all clusters, a few at a time and in turns.
void runInTurns(Grid &grid);

/// Lets the barriers that count live warps notice that one has exited.
void leaveBarriers(Warp &warp);
/// In strict mode, faults if the warps of a warpgroup disagree about their
/// registers.
void checkRegisterRequests(const Cta &cta);

} // namespace attn::emulator

#endif // ATTN_EMULATOR_MACHINE_STATE_H
