//===- Order.h - Happens-before, as vector clocks ---------------*- C++ -*-===//

#ifndef ATTN_EMULATOR_MACHINE_ORDER_H
#define ATTN_EMULATOR_MACHINE_ORDER_H

#include "Support/Lanes.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/SmallVector.h"

#include <vector>

namespace attn::emulator {

using Tick = uint32_t;

/// A vector clock that grows on demand. Absent entries are zero.
class Ticks {
public:
  Tick operator[](uint32_t index) const {
    return index < entries.size() ? entries[index] : 0;
  }
  void raise(uint32_t index, Tick tick) { raiseLanes(index, 1, tick); }
  void raiseLanes(uint32_t first, LaneMask lanes, Tick tick);
  void join(const Ticks &other);

private:
  std::vector<Tick> entries;
};

/// What is certain to have happened before some point, under any timing.
struct Knowledge {
  /// The ordinary accesses of each thread, then its finished `cp.async`s.
  Ticks accesses;
  /// Those of `accesses` that a `fence.proxy.async` has followed.
  Ticks fenced;
  /// How far warps have come, and which phases and asynchronous operations are
  /// complete. Even relaxed synchronisation passes these on.
  Ticks facts;

  void join(const Knowledge &other);
};

/// The facts that every warp has. Barriers and queues get theirs on first use.
enum class WarpFact : uint8_t {
  Progress,
  LoadsDone,
  /// Done, and followed by `tcgen05.fence::before_thread_sync`.
  LoadsFenced,
  StoresDone,
  StoresFenced,
};

constexpr uint32_t gridDependencyFact = 0;

constexpr uint32_t factOf(unsigned warp, WarpFact fact = WarpFact::Progress) {
  return 1 + 5 * warp + static_cast<unsigned>(fact);
}

/// An executed instruction, for reports.
struct Site {
  uint32_t pc = 0;
  /// Counted through the cluster.
  uint32_t warp = 0;
  LaneMask lanes = 0;
};

/// An event that has happened wherever `fact` has reached `tick`.
struct Mark {
  uint32_t fact = 0;
  Tick tick = 0;
  Site site;
};

enum class Ordering : uint8_t { Relaxed, ReleaseAcquire };

/// What the lanes of one warp know. Lanes that know the same share a view, so
/// there is usually one, or two while an elected lane works alone.
class WarpOrder {
public:
  WarpOrder(unsigned warp, LaneMask lanes) : warp(warp), live(lanes) {
    views.push_back({allLanes, {}});
  }

  /// The tick of accesses made from here on.
  Tick now() const { return tick; }
  /// A tick that covers everything so far and nothing later.
  Tick advance() { return tick++; }

  const Knowledge &of(unsigned lane) const;
  void collect(LaneMask lanes,
               llvm::SmallVectorImpl<const Knowledge *> &into) const;
  void update(LaneMask lanes, llvm::function_ref<void(Knowledge &)> change);
  void learn(LaneMask lanes, uint32_t fact, Tick reached);

  void release(LaneMask lanes, Knowledge &into, Ordering ordering);
  void acquire(LaneMask lanes, const Knowledge &from, Ordering ordering);
  /// The lanes synchronise with each other.
  void meet(LaneMask lanes, Ordering ordering);
  void fence(LaneMask lanes);
  void fenceProxy(LaneMask lanes);
  void retire(LaneMask lanes) { live &= ~lanes; }

  /// The facts as of the last `tcgen05.fence::after_thread_sync`.
  Ticks tensorFacts;

private:
  struct View {
    LaneMask lanes;
    Knowledge known;
  };

  /// Lanes that have exited count as part of the whole warp.
  LaneMask widen(LaneMask lanes) const {
    return (live & ~lanes) == 0 ? allLanes : lanes;
  }

  unsigned warp;
  LaneMask live;
  Tick tick = 1;
  llvm::SmallVector<View, 2> views;
  /// A fence makes later relaxed writes release, and earlier relaxed reads
  /// acquire.
  Knowledge atLastFence, atNextFence;
};

} // namespace attn::emulator

#endif // ATTN_EMULATOR_MACHINE_ORDER_H
