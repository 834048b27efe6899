//===- Profile.cpp - What the clock found, and its reports ----------------===//

#include "Clock/Profile.h"

#include "Machine/Report.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/JSON.h"

#include <cstdlib>
#include <set>

namespace attn::emulator {

/// The summary leaves out waits that take less of a role's time.
constexpr double leastShare = 0.005;

void Totals::add(const Totals &other) {
  cycles += other.cycles;
  usefulMma += other.usefulMma;
  beforeLoads = std::min(beforeLoads, other.beforeLoads);
  afterLoads = std::min(afterLoads, other.afterLoads);
  for (unsigned i = 0; i < resourceCount; ++i)
    busy[i] += other.busy[i];
  for (const auto &[role, time] : other.warpCycles)
    warpCycles[role] += time;
  for (const auto &[role, causes] : other.waits)
    for (const auto &[cause, time] : causes)
      waits[role][cause] += time;
}

bool Footprint::touch(const Buffer &buffer, uint64_t offset, uint64_t size) {
  uint64_t before = sectors;
  for (uint64_t sector = offset / sectorBytes;
       sector * sectorBytes < offset + size; ++sector) {
    uint64_t &word = words[{&buffer, sector / 64}];
    sectors += ~word >> sector % 64 & 1;
    word |= uint64_t(1) << sector % 64;
  }
  return sectors != before;
}

std::unique_ptr<Profile> Profile::open(const Module &module,
                                       const Kernel &kernel,
                                       const Launch &launch) {
  const char *folder = std::getenv("ATTN_EMULATOR_PROFILE");
  if (!folder || *folder == 0)
    return nullptr;
  if (std::error_code error = llvm::sys::fs::create_directories(folder))
    invalid("cannot make the folder '{}' for profiles: {}", folder,
            error.message());
  return std::make_unique<Profile>(folder, module, kernel, launch);
}

Profile::Profile(std::string folder, const Module &module, const Kernel &kernel,
                 const Launch &launch)
    : chip(Chip::of(module.target)), folder(std::move(folder)), kernel(kernel),
      launch(launch) {
  for (const Instruction &instruction : kernel.code)
    costs.push_back(Cost::of(instruction, chip));
}

void Profile::add(const Totals &cluster, double cycles,
                  std::vector<Slice> slices) {
  totals.add(cluster);
  ++clusters;
  longest = std::max(longest, cycles);
  if (!slices.empty())
    timeline = std::move(slices);
}

Resource Profile::busiest() const {
  return static_cast<Resource>(llvm::max_element(totals.busy) -
                               totals.busy.begin());
}

/// The entries of `times`, longest first.
static auto sorted(const std::map<std::string, double> &times) {
  std::vector<std::pair<std::string, double>> result(times.begin(),
                                                     times.end());
  llvm::sort(result, [](const auto &a, const auto &b) {
    return std::tie(b.second, a.first) < std::tie(a.second, b.first);
  });
  return result;
}

void Profile::writeSummary(llvm::raw_ostream &os) const {
  os << text("{} on a modelled {}. No figure here is measured.\n\n",
             kernel.name, chip.name)
     << text("Clusters: {}\n", clusters)
     << text("Cycles: {:f0} in the longest cluster, {:f0} over all CTAs\n",
             longest, totals.cycles)
     << text("Tensor-core utilisation: {:P1}\n",
             totals.usefulMma / totals.cycles)
     << text("Limiting unit: {}\n\nShare of the time that each unit is busy\n",
             nameOf(busiest()));
  for (auto [i, busy] : llvm::enumerate(totals.busy))
    if (busy != 0)
      os << text("  {,6:P1}  {}\n", busy / totals.cycles,
                 nameOf(static_cast<Resource>(i)));
  for (const auto &[role, causes] : totals.waits) {
    os << text("\nShare of the time that {} waits\n", role);
    for (const auto &[cause, time] : sorted(causes))
      if (double share = time / totals.warpCycles.at(role); share >= leastShare)
        os << text("  {,6:P1}  {}\n", share, cause);
  }
}

static std::string nameTrack(const Launch &launch, uint32_t track) {
  if (track >= Slice::tensorCore)
    return track == Slice::tensorCore ? "tensor core" : "bulk copies";
  return StringRef(text("warp {} {}", track, roleOf(launch, track)))
      .rtrim()
      .str();
}

// The Trace Event format counts microseconds. Here a nanosecond is a cycle.
void Profile::writeTimeline(llvm::raw_ostream &os) const {
  using llvm::json::fixUTF8;
  using llvm::json::Object;
  Object busy, waits;
  for (auto [i, cycles] : llvm::enumerate(totals.busy))
    busy[nameOf(static_cast<Resource>(i))] = cycles / totals.cycles;
  for (const auto &[role, causes] : totals.waits) {
    Object shares;
    for (const auto &[cause, time] : causes)
      shares[fixUTF8(cause)] = time / totals.warpCycles.at(role);
    waits[fixUTF8(role)] = std::move(shares);
  }
  llvm::json::OStream json(os);
  json.objectBegin();
  json.attribute("modelled",
                 Object{{"chip", chip.name},
                        {"clusters", clusters},
                        {"longest_cluster_cycles", longest},
                        {"cta_cycles", totals.cycles},
                        {"hbm_idle_cycles", totals.hbmIdle()},
                        {"utilisation", totals.usefulMma / totals.cycles},
                        {"limiting_unit", nameOf(busiest())},
                        {"busy", std::move(busy)},
                        {"waits", std::move(waits)}});
  json.attribute("displayTimeUnit", "ns");
  json.attributeArray("traceEvents", [&] {
    auto label = [&](const char *kind, const Slice &slice, std::string name) {
      json.value(Object{{"ph", "M"},
                        {"name", kind},
                        {"pid", slice.cta + 1},
                        {"tid", 100 * (slice.cta + 1) + slice.track},
                        {"args", Object{{"name", fixUTF8(name)}}}});
    };
    std::set<std::pair<uint32_t, uint32_t>> named;
    for (const Slice &slice : timeline) {
      if (named.emplace(slice.cta, slice.track).second) {
        label("process_name", slice,
              text("CTA {} (modelled {})", slice.cta, chip.name));
        label("thread_name", slice, nameTrack(launch, slice.track));
      }
      double begin = std::floor(slice.begin), end = std::floor(slice.end);
      json.value(Object{{"ph", "X"},
                        {"name", fixUTF8(slice.name)},
                        {"pid", slice.cta + 1},
                        {"tid", 100 * (slice.cta + 1) + slice.track},
                        {"ts", begin / 1000},
                        {"dur", (end - begin) / 1000}});
    }
  });
  json.objectEnd();
}

void Profile::write() {
  // Bursts even out over the SMs, so HBM bounds only the launch as a whole.
  double hbmCycles = footprint.bytes() / chip.hbmBytes;
  totals.busy[static_cast<unsigned>(Resource::Hbm)] = hbmCycles;
  totals.cycles = std::max(totals.cycles, hbmCycles);

  auto save = [&](StringRef extension, auto writer) {
    constexpr size_t maxNameLength = 100;
    std::string path = text("{}/{}.{}", folder,
                            kernel.name.substr(0, maxNameLength), extension);
    // LLVM's temporary files would install signal handlers in the host process.
    std::error_code error;
    llvm::raw_fd_ostream os(path, error);
    if (!error) {
      (this->*writer)(os);
      os.close();
      error = os.error();
      os.clear_error();
    }
    if (error)
      invalid("cannot write the profile '{}': {}", path, error.message());
  };
  save("txt", &Profile::writeSummary);
  save("json", &Profile::writeTimeline);
}

} // namespace attn::emulator
