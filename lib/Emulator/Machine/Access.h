//===- Access.h - The hook that every on-chip access passes -----*- C++ -*-===//

#ifndef ATTN_EMULATOR_MACHINE_ACCESS_H
#define ATTN_EMULATOR_MACHINE_ACCESS_H

#include "Machine/Order.h"

#include <string>

namespace attn::emulator {

struct Cta;
struct Warp;
class Step;

/// Who accesses memory, which decides how the access becomes complete.
enum class Unit : uint8_t {
  Thread,
  /// `cp.async`, which is asynchronous but needs no other proxy.
  ThreadCopy,
  /// A whole warp at once: allocation, and the invalidation of an mbarrier.
  Warp,
  /// Not an access: it marks the bytes of a live mbarrier.
  Mbarrier,
  /// `st.async`.
  RemoteStore,
  TensorLoad,
  TensorStore,
  /// These use the async proxy.
  BulkCopy,
  Wgmma,
  TensorMma,
  /// `tcgen05.cp`.
  TensorCopy,
};

enum class Mode : uint8_t { Read, Write, AtomicRead, AtomicWrite };

struct Record {
  /// An index into `Knowledge::accesses`, less the lane, for threads and their
  /// copies. A fact for the other units.
  uint32_t agent = 0;
  Tick tick = 0;
  Site site;
  /// Which of 16 shared bytes, or which lanes of a tensor memory column.
  uint32_t parts = 0;
  /// Tells accumulators of different address or shape apart.
  uint32_t accumulator = 0;
  Unit unit = Unit::Thread;
  Mode mode = Mode::Read;
  bool readsOtherWarpsStore = false;

  bool writes() const {
    return mode == Mode::Write || mode == Mode::AtomicWrite;
  }
};

/// The accesses to a piece of memory that a later one could still race with.
using Ledger = llvm::SmallVector<Record, 2>;

constexpr uint32_t ledgerBytes = 16;

/// One instruction's reads, or its writes. Each is checked against earlier
/// accesses when the instruction is issued, and stays unordered for others
/// until they learn that `agent` has reached `tick`.
class Access {
public:
  Access(const Step &step, Unit unit, Mode mode, uint32_t agent, Tick tick);
  /// An ordinary access by the lane that `selectLane` names.
  Access(const Step &step, Mode mode);

  void selectLane(unsigned lane);
  /// Makes another warp answer for the access too.
  void include(const Warp &other);

  void shared(Cta &cta, uint32_t offset, uint32_t size);
  void tensor(Cta &cta, unsigned quarter, uint32_t column, uint32_t count,
              LaneMask lanes);

  Record record;
  /// A write that stores what is there already may overlap another such write.
  bool changesNothing = false;

private:
  enum class Hazard : uint8_t {
    None,
    Unordered,
    Unfinished,
    NoProxyFence,
    NoFenceBefore,
    NoFenceAfter,
    LiveBarrier,
  };

  Hazard afterThread(const Record &prior, const Knowledge &known) const;
  Hazard afterTensorAccess(const Record &prior, const Knowledge &known) const;
  Hazard after(const Record &prior);
  using Place = llvm::function_ref<std::string(const Record &prior)>;
  /// Records the access, and reports the earlier ones that it conflicts with.
  void visit(Ledger &ledger, uint32_t parts, Place place);
  [[gnu::cold]] void report(const Record &prior, Place place);

  const Warp &warp;
  bool strict;
  bool inTensorMemory = false;
  llvm::SmallVector<const Knowledge *, 4> views;
  /// The last two that were found to be ordered; neighbouring ledgers tend to
  /// hold the same.
  std::array<Record, 2> cleared;
};

/// Faults if anything may still use `cta`'s shared memory once it is gone. Only
/// strict mode counts a bulk copy's reads.
void checkSharedMemoryIsIdle(const Cta &cta);

} // namespace attn::emulator

#endif // ATTN_EMULATOR_MACHINE_ACCESS_H
