//===- State.cpp - Grids, clusters, CTAs and warps ------------------------===//

#include "Machine/State.h"

#include "Clock/Clock.h"
#include "Machine/Memory.h"
#include "Machine/Report.h"
#include "Machine/Step.h"

namespace attn::emulator {

Dim3 delinearize(uint64_t index, const Dim3 &sizes) {
  return {uint32_t(index % sizes[0]), uint32_t(index / sizes[0] % sizes[1]),
          uint32_t(index / sizes[0] / sizes[1])};
}

Dim3 Grid::ctaId(uint64_t cluster, unsigned rank) const {
  Dim3 outer = delinearize(cluster, clusterCount);
  Dim3 id = delinearize(rank, clusterSize);
  for (unsigned axis = 0; axis < 3; ++axis)
    id[axis] += outer[axis] * clusterSize[axis];
  return id;
}

Tick Groups::retire(size_t count) {
  if (ticks.size() > count) {
    retired = ticks[ticks.size() - count - 1];
    ticks.erase(ticks.begin(), ticks.end() - count);
  }
  return retired;
}

static uint32_t presetValue(const Preset &preset, const Warp &warp,
                            unsigned lane) {
  using Kind = Preset::Kind;
  const Cta &cta = warp.cta;
  const Grid &grid = cta.cluster.grid;
  uint64_t value = preset.value;
  switch (preset.kind) {
  case Kind::Constant:
    return value;
  case Kind::StaticShared:
    return sharedAddress(cta.rank, sharedBase) + value;
  case Kind::DynamicShared:
    return sharedAddress(cta.rank, grid.dynamicShared) + value;
  case Kind::GlobalLow:
    return grid.globalsAddress + value;
  case Kind::GlobalHigh:
    return (grid.globalsAddress + value) >> 32;
  case Kind::ThreadId:
    return delinearize(warp.number * warpSize + lane, grid.launch.block)[value];
  case Kind::BlockSize:
    return grid.launch.block[value];
  case Kind::CtaId:
    return cta.id[value];
  case Kind::GridSize:
    return grid.launch.grid[value];
  case Kind::ClusterId:
    return cta.id[value] / grid.clusterSize[value];
  case Kind::ClusterCount:
    return grid.clusterCount[value];
  case Kind::CtaInCluster:
    return cta.id[value] % grid.clusterSize[value];
  case Kind::ClusterSize:
    return grid.clusterSize[value];
  case Kind::LaneId:
    return lane;
  case Kind::WarpId:
    return warp.number;
  case Kind::CtaRank:
    return cta.rank;
  case Kind::CtasInCluster:
    return grid.ctasPerCluster;
  case Kind::DynamicSharedSize:
    return grid.launch.dynamicSharedBytes;
  case Kind::LanesEqual:
    return laneBit(lane);
  case Kind::LanesBelow:
    return lowBits(lane);
  case Kind::LanesUpTo:
    return lowBits(lane + 1);
  case Kind::LanesAbove:
    return ~lowBits(lane + 1);
  case Kind::LanesFrom:
    return ~lowBits(lane);
  }
  llvm_unreachable("unknown preset");
}

Warp::Warp(Cta &cta, unsigned number)
    : cta(cta), number(number),
      index(cta.rank * cta.cluster.grid.warpsPerCta + number),
      live(lowBits(cta.cluster.grid.threadsPerCta - number * warpSize)),
      order(index, live), registers(cta.cluster.grid.registers) {
  const Kernel &kernel = cta.cluster.grid.kernel;
  Words undefined;
  undefined.makeUndefined();
  slots.assign(kernel.slotCount, undefined);
  for (const Preset &preset : kernel.presets) {
    Words &words = slots[preset.slot];
    words.poison = {};
    words.values.fill(presetValue(preset, *this, 0));
    if (preset.kind >= Preset::Kind::ThreadId)
      for (unsigned lane = 1; lane < warpSize; ++lane)
        words.values[lane] = presetValue(preset, *this, lane);
  }
  if (kernel.usesWgmma || (kernel.usesTensorMemory && !cta.cluster.strict))
    registerStates.resize(kernel.slotCount);
  local.assign(size_t(2) * warpSize * kernel.localBytes, std::byte(poisonBits));
  paths.push_back({{0, live}});
}

Cta::Cta(Cluster &cluster, unsigned rank)
    : cluster(cluster), rank(rank), id(cluster.grid.ctaId(cluster.index, rank)),
      liveWarps(cluster.grid.warpsPerCta) {
  for (unsigned number = 0; number < liveWarps; ++number)
    cluster.warps.push_back(&warps.emplace_back(*this, number));
  warpgroups.resize(liveWarps / warpsPerGroup);
  for (Warpgroup &group : warpgroups)
    group.fact = cluster.newFact();
  sharedLedgers.resize(llvm::divideCeil(cluster.grid.sharedEnd, ledgerBytes));
  shared.assign(sharedLedgers.size() * ledgerBytes, std::byte(poisonBits));
  undefined = shared;
  const Kernel &kernel = cluster.grid.kernel;
  if (kernel.usesTensorMemory) {
    Words unwritten;
    unwritten.makeUndefined();
    tensor.words.assign(size_t(warpsPerGroup) * tensorColumns, unwritten);
    tensor.ledgers.resize(tensor.words.size());
    // Modular's kernels take all of it for granted, which works only because
    // no other CTA fits on their SM.
    if (!kernel.allocatesTensorMemory && !cluster.strict &&
        cluster.grid.sharedEnd > maxSharedBytes / 2)
      tensor.allocated.set();
  }
}

void Cta::makeUndefined(uint32_t offset, uint32_t size) {
  std::fill_n(&shared[offset], size, std::byte(poisonBits));
  std::fill_n(&undefined[offset], size, std::byte(poisonBits));
}

Cluster::Cluster(Grid &grid, uint64_t index)
    : grid(grid), index(index), strict(grid.launch.strict),
      factCount(factOf(grid.ctasPerCluster * grid.warpsPerCta)),
      randomState(grid.launch.seed * 0x2545f4914f6cdd1d + index) {
  for (unsigned rank = 0; rank < grid.ctasPerCluster; ++rank)
    ctas.emplace_back(*this, rank);
}

// SplitMix64: unlike the standard distributions, it is the same everywhere.
uint32_t Cluster::random(uint32_t bound) {
  uint64_t bits = randomState += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return (bits >> 32) * bound >> 32;
}

uint64_t Cluster::post(const Step &step, llvm::unique_function<void()> happen,
                       uint64_t earliest) {
  // From at once to later than every warp can wait.
  uint64_t due = std::max(earliest, now + random(1U << 4 * random(4)));
  Event event{due, eventCount++, step.site(), std::move(happen)};
  if (clock)
    clock->posted.push_back(std::move(event));
  else
    schedule(std::move(event));
  return due;
}

void Cluster::warn(Fault kind, const std::string &report) {
  warned.emplace(current.pc, kind);
  std::pair own(index, text("{}: {}\n  at {}", nameOf(kind), report,
                            describe(*this, current)));
  std::scoped_lock lock(grid.warningsMutex);
  auto &kept = grid.warnings.try_emplace({current.pc, kind}, own).first->second;
  kept = std::min(kept, own);
}

void Cluster::schedule(Event event) {
  events.push_back(std::move(event));
  std::push_heap(events.begin(), events.end());
}

} // namespace attn::emulator
