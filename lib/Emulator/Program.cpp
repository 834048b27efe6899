//===- Program.cpp - Checks a launch and spreads it over the cores --------===//

#include "Clock/Profile.h"
#include "Machine/GlobalOrder.h"
#include "Ptx/Lexer.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Alignment.h"
#include "llvm/Support/Threading.h"

#include <future>

namespace attn::emulator {

constexpr size_t maxPtxBytes = size_t(1) << 26;
constexpr uint32_t maxThreads = 1024;
constexpr uint32_t maxClusterCtas = 16;
constexpr uint32_t registerFile = 65536;
constexpr uint32_t maxThreadRegisters = 256;
constexpr uint64_t maxClusterStateBytes = uint64_t(1) << 31;

char EmulatorError::ID;

void EmulatorError::log(llvm::raw_ostream &os) const { os << text; }

std::error_code EmulatorError::convertToErrorCode() const {
  return llvm::inconvertibleErrorCode();
}

static llvm::Error toError(const Failure &failure) {
  return llvm::make_error<EmulatorError>(failure.kind, failure.message);
}

static llvm::Error outOfMemory() {
  return toError(
      {Failure::Kind::Unsupported, "the emulator ran out of memory"});
}

llvm::Expected<Program> Program::parse(StringRef ptx) try {
  if (ptx.size() > maxPtxBytes)
    invalid("the PTX has {} bytes, but the limit is {}", ptx.size(),
            maxPtxBytes);
  auto module = std::make_shared<Module>();
  module->ptx = ptx.str();
  parseModule(*module);
  return Program(std::move(module));
} catch (const Failure &failure) {
  return toError(failure);
} catch (const std::bad_alloc &) {
  return outOfMemory();
}

static const Kernel &findKernel(const Module &module, StringRef entry) {
  SmallVector<StringRef> names;
  for (const Kernel &kernel : module.kernels) {
    if (kernel.name == entry || (entry.empty() && module.kernels.size() == 1))
      return kernel;
    names.push_back(kernel.name);
  }
  std::string list = excerpt(llvm::join(names, ", "));
  if (entry.empty())
    invalid("the module has several entries, so name one of: {}", list);
  invalid("the module has no entry '{}', only: {}", excerpt(entry), list);
}

static std::string show(const Dim3 &size) {
  return text("({}, {}, {})", size[0], size[1], size[2]);
}

static uint64_t volume(const Dim3 &size) {
  return llvm::SaturatingMultiply(uint64_t(size[0]) * size[1],
                                  uint64_t(size[2]));
}

static void planBlock(Grid &grid) {
  const Kernel &kernel = grid.kernel;
  const Dim3 &block = grid.launch.block;
  uint64_t threads = volume(block);
  uint64_t most = maxThreads;
  if (kernel.maxBlock)
    most = std::min(most, volume(*kernel.maxBlock));
  if (threads == 0 || threads > most)
    invalid("the block is {}, but must have 1 to {} threads", show(block),
            most);
  if (kernel.requiredBlock && *kernel.requiredBlock != block)
    invalid("the block is {}, but the kernel requires {}", show(block),
            show(*kernel.requiredBlock));
  grid.threadsPerCta = threads;
  grid.warpsPerCta = llvm::divideCeil(threads, warpSize);

  grid.registers = llvm::alignTo(kernel.maxRegisters, 8);
  if (kernel.requiredBlock || kernel.maxBlock) {
    uint64_t planned = llvm::alignTo(kernel.requiredBlock ? threads : most,
                                     warpSize * warpsPerGroup);
    uint32_t share = std::min<uint32_t>(
        llvm::alignDown(registerFile / planned / kernel.minCtasPerSm, 8),
        maxThreadRegisters);
    grid.registers =
        grid.registers == 0 ? share : std::min(grid.registers, share);
  }
  // ptxas starts a thread with no more than the greatest increase asks for.
  if (kernel.mostRegistersAsked != 0)
    grid.registers = std::min(grid.registers, kernel.mostRegistersAsked);
}

static void planClusters(Grid &grid) {
  const Launch &launch = grid.launch;
  const std::optional<Dim3> &required = grid.kernel.requiredCluster;
  Dim3 size = launch.cluster;
  if (size == Dim3{})
    size = required.value_or(Dim3{1, 1, 1});
  if (required && size != *required)
    invalid("the cluster is {}, but the kernel requires {}", show(size),
            show(*required));
  if (volume(size) == 0 || volume(size) > maxClusterCtas)
    invalid("the cluster is {}, but must have 1 to {} CTAs", show(size),
            maxClusterCtas);
  if (grid.kernel.ctaGroup == 2 && volume(size) % 2 != 0)
    invalid("the kernel works in CTA pairs, but the cluster is {}", show(size));
  constexpr Dim3 maxGrid = {0x7fffffff, 0xffff, 0xffff};
  for (unsigned axis = 0; axis < 3; ++axis) {
    if (launch.grid[axis] == 0 || launch.grid[axis] > maxGrid[axis])
      invalid("the grid is {}, but must be from (1, 1, 1) to {}",
              show(launch.grid), show(maxGrid));
    if (launch.grid[axis] % size[axis] != 0)
      invalid("the grid {} is no multiple of the cluster {}", show(launch.grid),
              show(size));
    grid.clusterCount[axis] = launch.grid[axis] / size[axis];
  }
  grid.clusterSize = size;
  grid.ctasPerCluster = volume(size);
  grid.clusters = volume(grid.clusterCount);
}

static void planStorage(Grid &grid) {
  const Kernel &kernel = grid.kernel;
  grid.dynamicShared = llvm::alignTo(sharedBase + kernel.staticSharedBytes,
                                     kernel.dynamicSharedAlignment);
  uint64_t end = uint64_t(grid.dynamicShared) + grid.launch.dynamicSharedBytes;
  if (end - sharedBase > maxSharedBytes)
    invalid("a CTA needs {} bytes of shared memory, but the limit is {}",
            end - sharedBase, maxSharedBytes);
  grid.sharedEnd = end;

  uint64_t state = uint64_t(grid.ctasPerCluster) * grid.warpsPerCta *
                   (kernel.slotCount * sizeof(Words) +
                    uint64_t(2) * warpSize * kernel.localBytes);
  if (state > maxClusterStateBytes)
    unsupported("a cluster's registers and local memory take {} bytes, but the "
                "limit is {}",
                state, maxClusterStateBytes);
}

static void packParameters(Grid &grid) {
  const Kernel &kernel = grid.kernel;
  if (grid.launch.parameters.size() != kernel.parameters.size())
    invalid("'{}' takes {} arguments, but got {}", excerpt(kernel.name),
            kernel.parameters.size(), grid.launch.parameters.size());
  grid.parameters.resize(kernel.parameterBytes);
  for (auto [index, parameter, bytes] :
       llvm::enumerate(kernel.parameters, grid.launch.parameters)) {
    if (bytes.size() != parameter.size)
      invalid("argument {} has {} bytes, but the parameter '{}' has {}", index,
              bytes.size(), excerpt(parameter.name), parameter.size);
    llvm::copy(bytes, grid.parameters.begin() + parameter.offset);
  }
}

/// Gives the launch its own copy of the module's variables, in `storage`.
static void placeGlobals(Grid &grid, std::vector<std::byte> &storage) {
  grid.buffers = grid.launch.buffers;
  if (grid.module.globals.empty())
    return;
  constexpr size_t alignment = 1 << 16;
  storage.resize(grid.module.globalImage.size() + alignment);
  size_t padding =
      llvm::offsetToAlignedAddr(storage.data(), llvm::Align(alignment));
  llvm::copy(grid.module.globalImage, storage.data() + padding);
  grid.globalsAddress = reinterpret_cast<uint64_t>(storage.data() + padding);
  for (const Variable &variable : grid.module.globals)
    grid.buffers.push_back({variable.name,
                            grid.globalsAddress + variable.offset,
                            variable.size, variable.writable});
}

static void chooseWarnings(Grid &grid) {
  constexpr std::array survivable = {
      Fault::Race, Fault::Phase,        Fault::Barrier,      Fault::Registers,
      Fault::Exit, Fault::TensorMemory, Fault::Uninitialized};
  auto names = llvm::map_range(
      survivable, [](Fault kind) { return StringRef(nameOf(kind)); });
  for (const std::string &name : grid.launch.warnedKinds) {
    size_t number = llvm::find(names, name) - names.begin();
    if (number == survivable.size())
      invalid(
          "'{}' is not a kind of fault that can be a warning; those are: {}",
          excerpt(name), llvm::join(names, ", "));
    grid.warned.push_back(survivable[number]);
  }
}

// Clusters start in order and always run to their end, so the failure of the
// lowest one is the same whatever the host's timing.
static void runClusters(Grid &grid) {
  std::mutex mutex;
  std::map<uint64_t, Failure> failures;
  auto work = [&] {
    for (uint64_t index; (index = grid.nextCluster++) < grid.clusters;) {
      try {
        Cluster cluster(grid, index);
        runCluster(cluster);
      } catch (const Failure &failure) {
        std::scoped_lock lock(mutex);
        failures.emplace(index, failure);
        grid.nextCluster = grid.clusters;
      }
    }
  };
  uint64_t threads = llvm::hardware_concurrency(grid.launch.hostThreads)
                         .compute_thread_count();
  if (grid.kernel.cancelsClusters || grid.kernel.readsAtomics ||
      grid.kernel.pollsGlobalMemory || grid.traceFile || grid.profile)
    threads = 1;
  std::vector<std::future<void>> helpers;
  for (uint64_t i = 1; i < std::min(threads, grid.clusters); ++i)
    helpers.push_back(std::async(work));
  work();
  for (std::future<void> &helper : helpers)
    helper.get();
  if (!failures.empty())
    throw Failure(failures.begin()->second);
}

llvm::Error Program::run(const Launch &launch) const try {
  Grid grid{*module, findKernel(*module, launch.entry), launch};
  if (grid.kernel.refusal)
    unsupported("{}", *grid.kernel.refusal);
  chooseWarnings(grid);
  planBlock(grid);
  planClusters(grid);
  planStorage(grid);
  packParameters(grid);
  std::vector<std::byte> globals;
  placeGlobals(grid, globals);
  grid.traceFile = TraceFile::open();
  std::unique_ptr<Profile> profile =
      Profile::open(*module, grid.kernel, launch);
  grid.profile = profile.get();
  GlobalOrder order;
  if (grid.kernel.pollsGlobalMemory && launch.strict)
    grid.globalOrder = &order;
  // A fault that stops the kernel may follow from those that it survived.
  llvm::scope_exit warn([&] {
    if (launch.onWarning)
      for (const auto &warning : llvm::make_second_range(grid.warnings))
        launch.onWarning(warning.second);
  });
  // The clock and the trace take one cluster after another.
  if (grid.kernel.pollsGlobalMemory && !profile && !grid.traceFile)
    runInTurns(grid);
  else
    runClusters(grid);
  if (profile)
    profile->write();
  return llvm::Error::success();
} catch (const Failure &failure) {
  return toError(failure);
} catch (const std::bad_alloc &) {
  return outOfMemory();
}

} // namespace attn::emulator
