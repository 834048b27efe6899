//===- Clock.cpp - A model of when each instruction runs ------------------===//

#include "Clock/Clock.h"

#include "Machine/Memory.h"
#include "Machine/Report.h"

#include <cmath>

namespace attn::emulator {

constexpr float stretchCycles = 8;
/// A warp books its units at most about this far ahead, so that warps which
/// want the same unit take turns at it.
constexpr double leadCycles = 8;
constexpr size_t maxSlices = 1 << 18;
constexpr unsigned banks = 32;
/// About what a full shared memory leaves.
constexpr double l1Bytes = 16 * 1024;

Calendar::Span Calendar::book(double earliest, double cycles) {
  total += cycles;
  std::optional<double> begin;
  double end = earliest;
  for (auto index = size_t(earliest / stretchCycles); cycles > 0; ++index) {
    if (index >= taken.size())
      taken.resize(2 * index + 1);
    double room = stretchCycles - taken[index];
    if (room < 1e-3)
      continue;
    double from = std::max(earliest, double(index + 1) * stretchCycles - room);
    double part = std::min(room, cycles);
    begin = begin.value_or(from);
    end = from + part;
    taken[index] += float(part);
    cycles -= part;
  }
  return {begin.value_or(earliest), end};
}

void Calendar::bookShare(double begin, double cycles, double share) {
  for (double done = 0; done < cycles; done += stretchCycles)
    book(begin + done, share * std::min<double>(stretchCycles, cycles - done));
}

Clock::Clock(Cluster &cluster, Profile &profile)
    : cluster(cluster), profile(profile), chip(profile.chip),
      warps(cluster.warps.size()), sms(cluster.ctas.size()) {
  for (WarpTime &time : warps)
    time.slotReady.resize(cluster.grid.kernel.slotCount);
}

Calendar &Clock::unit(const Cta &cta, Resource resource, unsigned quarter) {
  return sms[cta.rank].units[static_cast<unsigned>(resource)]
                            [resource <= Resource::TensorMemory ? quarter : 0];
}

uint64_t Clock::readyAt(const Warp &warp) const {
  const WarpTime &time = warps[warp.index];
  return uint64_t(std::max(time.ordered, time.lastIssue - leadCycles));
}

double Clock::inputsReady(const Warp &warp,
                          const Instruction &instruction) const {
  double ready = 0;
  for (SlotUse use : instruction.slots)
    if (!use.written || instruction.effect == Effect::WarpgroupMma)
      ready = std::max(ready, warps[warp.index].slotReady[use.index]);
  return ready;
}

bool Clock::holdsBack(const Warp &warp, const Instruction &instruction) {
  if (instruction.effect <= Effect::Branch)
    return readyAt(warp) > cluster.now + uint64_t(leadCycles);
  WarpTime &time = warps[warp.index];
  time.ordered =
      std::max({time.ordered, time.lastIssue, inputsReady(warp, instruction)});
  const Sm &sm = sms[warp.cta.rank];
  if (instruction.effect == Effect::WarpgroupMma &&
      sm.lastMmaEnds.size() == chip.wgmmaQueue) {
    // The scheduler is greedy: a warpgroup that is issuing keeps its turn.
    bool hasTurn = warp.number / warpsPerGroup == sm.lastWarpgroup;
    stall(warp, sm.lastMmaEnds.front() + (hasTurn ? 0 : stretchCycles),
          "room in the wgmma queue");
  }
  return readyAt(warp) > cluster.now;
}

void Clock::noteShared(const Cta &cta, uint32_t offset, uint32_t size) {
  sms[cta.rank].sharedBytes += size;
  for (uint32_t word = offset / 4;
       word * 4 < offset + size && sharedWords.size() < sharedWords.capacity();
       ++word)
    sharedWords.push_back(word);
}

void Clock::noteGlobal(const Buffer &buffer, uint64_t address, uint64_t size) {
  globalBytes += double(size);
  if (profile.footprint.touch(buffer, address - buffer.address, size))
    missLatency = chip.missLatency;
  if (globalSpans.size() < warpSize)
    globalSpans.push_back({&buffer, address - buffer.address, size});
}

bool Clock::hitsL1(const Cta &cta) {
  Footprint &l1 = sms[cta.rank].l1;
  if (l1.bytes() > l1Bytes)
    l1 = {};
  bool misses = false;
  for (auto [buffer, offset, size] : globalSpans)
    misses |= l1.touch(*buffer, offset, size);
  return !misses;
}

void Clock::noteLoad(double start, double done) {
  // The first few bytes are lengths and page numbers, which the rest wait for.
  constexpr double tableBytes = 1024;
  missedBytes += missLatency > 0 ? globalBytes : 0;
  if (missLatency == 0 || missedBytes < tableBytes)
    return;
  totals.beforeLoads = std::min(totals.beforeLoads, start);
  lastArrival = std::max(lastArrival, done);
}

double Clock::bookThreadAccess(const Step &step, const Cost &cost,
                               double start) {
  llvm::sort(sharedWords);
  std::array<unsigned, banks> words = {};
  for (uint32_t word :
       llvm::make_range(sharedWords.begin(), llvm::unique(sharedWords)))
    ++words[word % banks];
  double done = unit(step.cta, Resource::SharedMemory)
                    .book(start, cost.cycles + *llvm::max_element(words))
                    .end +
                chip.sharedLatency;
  if (globalBytes == 0)
    return done;
  if (cost.isCached && hitsL1(step.cta))
    return done - chip.sharedLatency + chip.l1Latency;
  done =
      unit(step.cta, Resource::L2).book(done, globalBytes / chip.l2Bytes).end +
      chip.globalLatency + missLatency;
  if (step.instruction.effect != Effect::Store)
    noteLoad(start, done);
  return done;
}

double Clock::bookBulkCopy(const Step &step, double start) {
  // A store is done for its warp once it has read shared memory.
  bool loads = !posted.empty();
  Calendar::Span span =
      unit(step.cta, Resource::L2).book(start, globalBytes / chip.l2Bytes);
  double latency = loads ? chip.bulkLatency + missLatency : chip.sharedLatency;
  double done = span.end + latency;
  if (loads)
    noteLoad(start, done);
  // A load takes none of shared memory's time from threads and MMAs. A store
  // does, at the rate of L2.
  double cycles = loads ? 0 : sms[step.cta.rank].sharedBytes / chip.sharedBytes;
  for (double moved = 0; moved < cycles; ++moved) {
    double due = std::lerp(span.begin, span.end, moved / cycles) + latency;
    done =
        std::max(done, unit(step.cta, Resource::SharedMemory).book(due, 1).end);
  }
  double &last = sms[step.cta.rank].lastCopySliceEnd;
  if (done > last)
    addSlice({step.cta.rank, Slice::copies, std::max(start, last), done,
              text("{}, PTX line {}", loads ? "load" : "store",
                   step.instruction.line)});
  last = std::max(last, done);
  return done;
}

double Clock::bookMma(const Cta &cta, double start, double cycles,
                      double useful) {
  Sm &sm = sms[cta.rank];
  double begin = std::max(start, sm.tensorCoreFree);
  double readCycles = sm.sharedBytes / chip.sharedBytes;
  // Operands are fetched while the MMA before still runs.
  double read = unit(cta, Resource::SharedMemory)
                    .book(std::max(start, begin - cycles), readCycles)
                    .end;
  sm.tensorCoreFree = std::max(begin + cycles, read);
  unit(cta, Resource::TensorCore).book(begin, cycles);
  totals.usefulMma += useful;
  sm.lastMmaEnds.push_back(sm.tensorCoreFree);
  if (sm.lastMmaEnds.size() > chip.wgmmaQueue)
    sm.lastMmaEnds.pop_front();
  if (sm.lastMmaSlice < slices.size() && slices[sm.lastMmaSlice].end == begin)
    slices[sm.lastMmaSlice].end = sm.tensorCoreFree;
  else if (addSlice(
               {cta.rank, Slice::tensorCore, begin, sm.tensorCoreFree, "MMA"}))
    sm.lastMmaSlice = slices.size() - 1;
  return sm.tensorCoreFree + chip.mmaLatency;
}

double Clock::bookTensorMma(const Step &step, const Cost &cost, double start) {
  unsigned group = cluster.grid.kernel.ctaGroup;
  uint64_t descriptor = step.traced[2];
  double rows = 16.0 * double(descriptor >> 24 & 31) / group;
  // A copy takes only the time to read shared memory.
  double columns = cost.timing == Timing::TensorCopy
                       ? 0
                       : 8.0 * double(descriptor >> 17 & 63);
  double perRow = 2 * 16 * columns / chip.flopsPerCycle;
  // 64 rows in one CTA leave half of the TMEM lanes idle, except with `.ws`.
  bool isPadded = group == 1 && !step.instruction.opcode.contains(".ws");
  double done = 0;
  for (unsigned member = 0; member < group; ++member)
    done = std::max(done,
                    bookMma(cluster.ctas[step.cta.rank ^ member], start,
                            perRow * (isPadded ? 128 : rows), perRow * rows));
  return done + cost.latency;
}

double Clock::bookWork(const Step &step, const Cost &cost, double start) {
  WarpTime &time = warps[step.warp.index];
  double &drained = time.drained[static_cast<unsigned>(cost.queue)];
  Groups &groups = time.groups[static_cast<unsigned>(cost.queue)];
  auto enqueue = [&](double done) {
    drained = std::max(drained, done);
    return done;
  };
  switch (cost.timing) {
  case Timing::Memory: {
    double done = bookThreadAccess(step, cost, start);
    if (step.instruction.effect == Effect::Store && globalBytes == 0)
      time.lastStore = std::max(time.lastStore, done);
    return done;
  }
  case Timing::Fence:
    time.ordered = std::max(time.ordered, time.lastStore);
    return start;
  case Timing::BulkCopy: {
    double done = bookBulkCopy(step, start);
    return posted.empty() ? enqueue(done) : done;
  }
  case Timing::ThreadCopy:
    return enqueue(bookThreadAccess(step, cost, start));
  case Timing::WarpMma:
    totals.usefulMma += 2.0 * 16 * 8 * 16 / chip.flopsPerCycle;
    return start + cost.latency;
  case Timing::Wgmma:
    if (!step.path->wait) {
      double done = bookMma(step.cta, start, cost.cycles, cost.cycles);
      Sm &sm = sms[step.cta.rank];
      sm.lastWarpgroup = step.warp.number / warpsPerGroup;
      double end = sm.tensorCoreFree;
      for (unsigned i = 0; i < warpsPerGroup; ++i) {
        warps[step.warp.index - step.warp.quarter() + i].drained[0] = done;
        unit(step.cta, Resource::Registers, i)
            .bookShare(end - cost.cycles, cost.cycles, chip.wgmmaRegisterShare);
      }
    }
    return 0;
  case Timing::TensorMma:
  case Timing::TensorCopy:
    return enqueue(bookTensorMma(step, cost, start));
  case Timing::TensorLoad:
  case Timing::TensorStore:
    return enqueue(unit(step.cta, cost.resource, step.warp.quarter())
                       .book(start, cost.cycles)
                       .end +
                   cost.latency);
  case Timing::SignalQueue:
    return std::max(start + chip.barrierLatency, drained);
  case Timing::CommitQueue:
    groups.commit(Tick(drained));
    return start;
  case Timing::WaitForGroups:
  case Timing::WaitForQueue: {
    double arithmetic = time.arithmetic;
    stall(step.warp,
          cost.timing == Timing::WaitForQueue ? drained
                                              : groups.retire(step.traced[0]),
          step.instruction.opcode.split(".sync").first.str());
    // The assembler makes each use wait for its own load instead.
    if (cost.queue == Queue::TensorLoad)
      time.arithmetic = arithmetic;
    return start;
  }
  case Timing::Branch:
  case Timing::Wait:
    time.ordered = time.arithmetic =
        start +
        (cost.timing == Timing::Branch || !step.path->wait ? cost.latency : 0);
    return time.ordered;
  default:
    return start + cost.latency;
  }
}

static std::string nameWait(const Step &step) {
  const Grid &grid = step.cluster.grid;
  StringRef opcode = step.instruction.opcode;
  if (step.instruction.effect == Effect::Poll) {
    uint32_t offset = sharedOffset(step.traced[0]);
    std::string name = nameShared(grid, offset);
    // The stages of a ring count as one barrier.
    return name.empty() ? text("the mbarrier at dynamic byte {}",
                               offset - grid.dynamicShared)
                        : StringRef(name).rsplit('+').first.str();
  }
  if (opcode.starts_with("bar") && !opcode.contains("cluster"))
    return text("named barrier {}", step.traced[0]);
  if (step.instruction.effect == Effect::WarpgroupMma)
    return "the rest of its warpgroup";
  return opcode.split(".sync").first.str();
}

/// Whether all of an instruction's registers are the same in every lane.
static bool isUniform(const Step &step) {
  return llvm::all_of(step.instruction.slots, [&](SlotUse use) {
    return llvm::all_equal(step.warp.slots[use.index].values);
  });
}

void Clock::account(const Step &step) {
  const Cost &cost = profile.costs[step.pc];
  WarpTime &time = warps[step.warp.index];
  unsigned quarter = step.warp.quarter();
  double done = inputsReady(step.warp, step.instruction);
  if (cost.timing != Timing::Free) {
    bool isArithmetic =
        cost.timing == Timing::Arithmetic || cost.timing == Timing::WarpMma;
    bool floats = isArithmetic || cost.timing == Timing::Memory;
    double start =
        std::max(done, floats ? time.arithmetic
                              : std::max(time.ordered, time.lastIssue));
    if (isArithmetic && !(cost.isInteger && isUniform(step))) {
      start =
          unit(step.cta, cost.resource, quarter).book(start, cost.cycles).begin;
      start = unit(step.cta, Resource::Registers, quarter)
                  .book(start, cost.issues * cost.operandCycles)
                  .begin;
    }
    Calendar::Span issue =
        unit(step.cta, Resource::Issue, quarter).book(start, cost.issues);
    time.lastIssue = std::max(time.lastIssue, issue.end);
    if (!floats)
      time.ordered = issue.end;
    done = bookWork(step, cost, issue.begin);
  }
  for (SlotUse use : step.instruction.slots)
    if (use.written)
      time.slotReady[use.index] = done;
  for (Event &event : posted) {
    event.due = uint64_t(done);
    cluster.schedule(std::move(event));
  }
  posted.clear();
  if (step.path->wait)
    time.waitsFor = nameWait(step);
  globalBytes = missLatency = 0;
  globalSpans.clear();
  sharedWords.clear();
  for (Sm &sm : sms)
    sm.sharedBytes = 0;
}

void Clock::resume(const Step &step) {
  const Cost &cost = profile.costs[step.pc];
  WarpTime &time = warps[step.warp.index];
  bool polls = step.instruction.effect == Effect::Poll;
  stall(step.warp, double(cluster.now) + (polls ? chip.wakeLatency : 0),
        time.waitsFor);
  if (cost.timing == Timing::Wait && !polls)
    time.ordered = time.arithmetic = time.ordered + cost.latency;
}

static std::string nameRole(const Warp &warp) {
  StringRef role = roleOf(warp.cta.cluster.grid.launch, warp.number);
  return role.empty() ? text("warp {}", warp.number) : text("'{}'", role);
}

void Clock::stall(const Warp &warp, double until, const std::string &cause) {
  WarpTime &time = warps[warp.index];
  if (until > time.ordered) {
    totals.waits[nameRole(warp)][cause] += until - time.ordered;
    addSlice({warp.cta.rank, warp.number, time.ordered, until, cause});
    time.ordered = until;
  }
  time.arithmetic = time.ordered;
}

bool Clock::addSlice(Slice slice) {
  if (cluster.index != 0 || slices.size() == maxSlices)
    return false;
  slices.push_back(std::move(slice));
  return true;
}

void Clock::finish() {
  double cycles = 1;
  for (const WarpTime &time : warps)
    for (double ready :
         llvm::concat<const double>(time.slotReady, ArrayRef(time.ordered)))
      cycles = std::max(cycles, ready);
  for (const Sm &sm : sms) {
    totals.cycles += cycles;
    for (auto [busy, quarters] : llvm::zip(totals.busy, sm.units))
      busy += llvm::max_element(quarters, [](const auto &a, const auto &b) {
                return a.busy() < b.busy();
              })->busy();
  }
  totals.afterLoads = std::max(cycles - lastArrival, 0.0);
  for (const Warp *warp : cluster.warps)
    totals.warpCycles[nameRole(*warp)] += cycles;
  profile.add(totals, cycles, std::move(slices));
}

} // namespace attn::emulator
