//===- Profile.h - What the clock found, and its reports --------*- C++ -*-===//

#ifndef ATTN_EMULATOR_CLOCK_PROFILE_H
#define ATTN_EMULATOR_CLOCK_PROFILE_H

#include "Clock/Costs.h"
#include "llvm/ADT/DenseMap.h"

#include <cmath>

namespace attn::emulator {

/// A bar of the timeline.
struct Slice {
  uint32_t cta;
  /// A warp's number, or one of the units below.
  uint32_t track;
  double begin, end;
  std::string name;

  static constexpr uint32_t tensorCore = 32;
  static constexpr uint32_t copies = 33;
};

/// Sums over CTAs, in cycles.
struct Totals {
  void add(const Totals &other);
  double hbmIdle() const {
    return std::isinf(beforeLoads) ? 0 : beforeLoads + afterLoads;
  }

  double cycles = 0;
  /// For a unit that each quarter has, the busiest quarter's.
  std::array<double, resourceCount> busy = {};
  /// What the MMAs would take at the peak rate.
  double usefulMma = 0;
  /// Not sums, but the least of any cluster: the time before its data start to
  /// load, and after the last have arrived. HBM is idle in both.
  double beforeLoads = INFINITY, afterLoads = INFINITY;
  /// By role, then by what its warps wait for; summed over those warps.
  std::map<std::string, std::map<std::string, double>> waits;
  std::map<std::string, double> warpCycles;
};

/// The part of global memory that has been used so far.
class Footprint {
public:
  /// Gives whether any of the bytes are new.
  bool touch(const Buffer &buffer, uint64_t offset, uint64_t size);
  double bytes() const { return double(sectors * sectorBytes); }

private:
  static constexpr uint64_t sectorBytes = 32;
  /// A bit for each sector, by the buffer and the number of the word.
  llvm::DenseMap<std::pair<const Buffer *, uint64_t>, uint64_t> words;
  uint64_t sectors = 0;
};

/// The reports that `ATTN_EMULATOR_PROFILE` asks for. The clusters of such a
/// launch run one after another.
class Profile {
public:
  /// Null if none is asked for.
  static std::unique_ptr<Profile>
  open(const Module &module, const Kernel &kernel, const Launch &launch);

  Profile(std::string folder, const Module &module, const Kernel &kernel,
          const Launch &launch);

  void add(const Totals &cluster, double cycles, std::vector<Slice> slices);
  /// After the last cluster.
  void write();

  const Chip chip;
  /// By instruction.
  std::vector<Cost> costs;
  /// L2 starts empty and never fills, so each sector crosses HBM once.
  Footprint footprint;

private:
  Resource busiest() const;
  void writeSummary(llvm::raw_ostream &os) const;
  void writeTimeline(llvm::raw_ostream &os) const;

  std::string folder;
  const Kernel &kernel;
  const Launch &launch;

  Totals totals;
  uint64_t clusters = 0;
  double longest = 0;
  std::vector<Slice> timeline;
};

} // namespace attn::emulator

#endif // ATTN_EMULATOR_CLOCK_PROFILE_H
