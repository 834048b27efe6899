//===- Clock.h - A model of when each instruction runs ----------*- C++ -*-===//

#ifndef ATTN_EMULATOR_CLOCK_CLOCK_H
#define ATTN_EMULATOR_CLOCK_CLOCK_H

#include "Clock/Profile.h"
#include "Machine/Step.h"

namespace attn::emulator {

/// When a unit is taken. Work may fill gaps that earlier bookings left.
class Calendar {
public:
  struct Span {
    double begin, end;
  };

  Span book(double earliest, double cycles);
  /// Takes a share of the unit, evenly over a span.
  void bookShare(double begin, double cycles, double share);
  double busy() const { return total; }

private:
  /// The cycles taken in each stretch of time.
  std::vector<float> taken;
  double total = 0;
};

/// Times one cluster, with each CTA alone on an SM.
///
/// The assembler reorders arithmetic, so between two branches or waits it runs
/// as soon as its inputs and its unit are free. So do plain loads and stores.
/// Signals, waits and asynchronous work run in program order. Warps advance in
/// the order of time.
class Clock {
public:
  Clock(Cluster &cluster, Profile &profile);

  /// When the warp's next ordered instruction may run.
  uint64_t readyAt(const Warp &warp) const;
  /// Whether time must pass before this instruction runs.
  bool holdsBack(const Warp &warp, const Instruction &instruction);
  /// Books an instruction that has just run, and times the events it posted.
  void account(const Step &step);
  /// A wait is over.
  void resume(const Step &step);
  void finish();

  void noteShared(const Cta &cta, uint32_t offset, uint32_t size);
  void noteGlobal(const Buffer &buffer, uint64_t address, uint64_t size);

  std::vector<Event> posted;

private:
  struct WarpTime {
    /// No ordered instruction, and no arithmetic, runs before these.
    double ordered = 0, arithmetic = 0;
    double lastIssue = 0, lastStore = 0;
    std::vector<double> slotReady;
    std::array<double, queueCount> drained = {};
    std::array<Groups, queueCount> groups;
    std::string waitsFor;
  };

  struct GlobalSpan {
    const Buffer *buffer;
    uint64_t offset, size;
  };

  struct Sm {
    std::array<std::array<Calendar, warpsPerGroup>, resourceCount> units;
    double tensorCoreFree = 0;
    std::deque<double> lastMmaEnds;
    unsigned lastWarpgroup = 0;
    /// What its threads have loaded lately.
    Footprint l1;
    /// The current instruction's traffic.
    double sharedBytes = 0;
    size_t lastMmaSlice = ~size_t(0);
    double lastCopySliceEnd = 0;
  };

  Calendar &unit(const Cta &cta, Resource resource, unsigned quarter = 0);
  double inputsReady(const Warp &warp, const Instruction &instruction) const;
  /// Puts the current instruction's bytes in L1, and gives whether all were.
  bool hitsL1(const Cta &cta);
  void noteLoad(double start, double done);
  double bookThreadAccess(const Step &step, const Cost &cost, double start);
  double bookBulkCopy(const Step &step, double start);
  double bookMma(const Cta &cta, double start, double cycles, double useful);
  double bookTensorMma(const Step &step, const Cost &cost, double start);
  /// Returns when the instruction's results, or its asynchronous work, are
  /// done.
  double bookWork(const Step &step, const Cost &cost, double start);
  void stall(const Warp &warp, double until, const std::string &cause);
  bool addSlice(Slice slice);

  Cluster &cluster;
  Profile &profile;
  const Chip &chip;
  std::vector<WarpTime> warps;
  std::vector<Sm> sms;
  Totals totals;
  /// The bytes of the loads that missed L2, and when the last arrived.
  double missedBytes = 0, lastArrival = 0;
  std::vector<Slice> slices;

  /// The current instruction's traffic.
  double globalBytes = 0;
  SmallVector<GlobalSpan, warpSize> globalSpans;
  double missLatency = 0;
  SmallVector<uint32_t, 256> sharedWords;
};

} // namespace attn::emulator

#endif // ATTN_EMULATOR_CLOCK_CLOCK_H
