//===- Profile.h - What the clock found, and its reports --------*- C++ -*-===//

#ifndef ATTN_EMULATOR_CLOCK_PROFILE_H
#define ATTN_EMULATOR_CLOCK_PROFILE_H

#include "Clock/Costs.h"

#include <mutex>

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

  double cycles = 0;
  /// For a unit that each quarter has, the busiest quarter's.
  std::array<double, resourceCount> busy = {};
  /// What the MMAs would take at the peak rate.
  double usefulMma = 0;
  /// By role, then by what its warps wait for; summed over those warps.
  std::map<std::string, std::map<std::string, double>> waits;
  std::map<std::string, double> warpCycles;
};

/// The reports that `ATTN_EMULATOR_PROFILE` asks for.
class Profile {
public:
  /// Null if none is asked for.
  static std::unique_ptr<Profile>
  open(const Module &module, const Kernel &kernel, const Launch &launch);

  Profile(std::string folder, const Module &module, const Kernel &kernel,
          const Launch &launch);

  void add(const Totals &cluster, double cycles, std::vector<Slice> slices);
  void write() const;

  const Chip chip;
  /// By instruction.
  std::vector<Cost> costs;

private:
  Resource busiest() const;
  void writeSummary(llvm::raw_ostream &os) const;
  void writeTimeline(llvm::raw_ostream &os) const;

  std::string folder;
  const Kernel &kernel;
  const Launch &launch;

  std::mutex mutex;
  Totals totals;
  uint64_t clusters = 0;
  double longest = 0;
  std::vector<Slice> timeline;
};

} // namespace attn::emulator

#endif // ATTN_EMULATOR_CLOCK_PROFILE_H
