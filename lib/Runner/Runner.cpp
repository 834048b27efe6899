//===- Runner.cpp - Run an embedded kernel on host memory -----------------===//

#include "attn-c/Runner.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <mutex>
#include <span>
#include <string>
#include <vector>

[[noreturn]] static void fail(const std::string &message) {
  std::fprintf(stderr, "attn: error: %s\n", message.c_str());
  std::fflush(nullptr);
  std::_Exit(1);
}

static void check(AttnStatus status) {
  if (status != AttnStatusSuccess)
    fail(attnLastError());
}

namespace {

constexpr uint64_t kAlignment = 256;

/// GPU 0, through the driver's functions by name.
class Gpu {
public:
  /// Null if there is none.
  static const Gpu *get() {
    static const Gpu gpu;
    return gpu.context ? &gpu : nullptr;
  }

  template <typename... Arguments>
  void call(const char *name, Arguments... arguments) const {
    if (int error = attempt(name, arguments...))
      fail(std::string(name) + " failed with CUDA error " +
           std::to_string(error));
  }

  void *context = nullptr;

private:
  Gpu() : driver(dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL)) {
    int device = 0;
    if (driver && attempt("cuInit", 0U) == 0 &&
        attempt("cuDeviceGet", &device, 0) == 0)
      call("cuDevicePrimaryCtxRetain", &context, device);
  }

  template <typename... Arguments>
  int attempt(const char *name, Arguments... arguments) const {
    void *function = dlsym(driver, name);
    if (!function)
      fail(std::string("the NVIDIA driver is too old: it has no ") + name);
    return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
  }

  void *driver;
};

/// Host addresses from `begin` below `end`.
struct Span {
  uint64_t begin, end;
};

struct Loaded {
  AttnKernel *kernel = nullptr;
  /// Null in the emulator.
  const Gpu *gpu = nullptr;
};

} // namespace

static Loaded load(const AttnEmbeddedKernel &code) {
  Loaded loaded;
  if (const Gpu *gpu = code.cubinBytes ? Gpu::get() : nullptr) {
    AttnStatus status =
        attnKernelLoad(code.manifest, code.manifestBytes, code.cubin,
                       code.cubinBytes, /*device=*/0, &loaded.kernel);
    if (status != AttnStatusUnsupported) {
      check(status);
      return {loaded.kernel, gpu};
    }
    std::fprintf(stderr, "attn: warning: %s; emulating it\n", attnLastError());
  }
  const AttnEmulatorOptions options = {.seed = 0, .smCount = 4, .strict = 1};
  check(attnKernelLoadEmulated(code.manifest, code.manifestBytes, code.ptx,
                               code.ptxBytes, &options, &loaded.kernel));
  return loaded;
}

/// Empty for a scalar, and for an array without elements.
static Span getSpan(const AttnArgument &argument, AttnArgumentUse use) {
  Span span{uint64_t(argument.value),
            uint64_t(argument.value) + use.elementBytes};
  for (int64_t dimension = 0; dimension < argument.rank; ++dimension) {
    if (argument.sizes[dimension] == 0)
      return {};
    int64_t reach = (argument.sizes[dimension] - 1) *
                    argument.strides[dimension] * use.elementBytes;
    (reach < 0 ? span.begin : span.end) += reach;
  }
  return span;
}

/// Arguments that overlap on the host must overlap on the GPU too.
static std::vector<Span> mergeOverlaps(std::vector<Span> spans) {
  std::ranges::sort(spans, {}, &Span::begin);
  std::vector<Span> merged;
  for (Span span : spans) {
    if (span.begin == span.end)
      continue;
    if (merged.empty() || span.begin >= merged.back().end)
      merged.push_back(span);
    merged.back().end = std::max(merged.back().end, span.end);
  }
  return merged;
}

static void runOnGpu(const Gpu &gpu, const AttnKernel *kernel,
                     std::span<const AttnArgument> arguments,
                     const AttnArgumentUse *uses, size_t workspaceBytes) {
  std::vector<Span> spans;
  for (const AttnArgument &argument : arguments)
    spans.push_back(getSpan(argument, uses[spans.size()]));
  std::vector<Span> blocks = mergeOverlaps(spans);

  // One allocation holds the workspace, then each block as the host aligns it.
  std::vector<uint64_t> starts;
  uint64_t bytes = workspaceBytes, memory = 0;
  for (Span block : blocks) {
    starts.push_back(bytes + (block.begin - bytes) % kAlignment);
    bytes = starts.back() + (block.end - block.begin);
  }
  gpu.call("cuCtxPushCurrent_v2", gpu.context);
  gpu.call("cuMemAlloc_v2", &memory, std::max<uint64_t>(bytes, 1));
  auto onGpu = [&](uint64_t address) {
    auto block = std::ranges::upper_bound(blocks, address, {}, &Span::end);
    return memory + starts[block - blocks.begin()] + (address - block->begin);
  };
  for (Span block : blocks)
    gpu.call("cuMemcpyHtoD_v2", onGpu(block.begin), block.begin,
             block.end - block.begin);

  std::vector<AttnArgument> moved(arguments.begin(), arguments.end());
  for (size_t number = 0; number < moved.size(); ++number)
    if (spans[number].begin != spans[number].end)
      moved[number].value = int64_t(onGpu(moved[number].value));
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  void *workspace = reinterpret_cast<void *>(memory);
  check(attnKernelLaunch(kernel, moved.data(), moved.size(), workspace,
                         workspaceBytes, /*stream=*/nullptr));
  gpu.call("cuCtxSynchronize");

  for (size_t number = 0; number < spans.size(); ++number)
    if (auto [begin, end] = spans[number];
        uses[number].isWritten && begin != end)
      gpu.call("cuMemcpyDtoH_v2", begin, onGpu(begin), end - begin);
  gpu.call("cuMemFree_v2", memory);
  void *popped = nullptr;
  gpu.call("cuCtxPopCurrent_v2", &popped);
}

void attnRun(AttnEmbeddedKernel *kernel, const AttnArgument *arguments) {
  // Copying back a strided result rewrites its gaps, which may be another's.
  static std::mutex oneAtATime;
  std::scoped_lock lock(oneAtATime);
  if (!kernel->state)
    kernel->state = new Loaded(load(*kernel));
  const Loaded &loaded = *static_cast<Loaded *>(kernel->state);

  size_t count = kernel->argumentCount, bytes = 0;
  check(attnKernelGetWorkspaceSize(loaded.kernel, arguments, count, &bytes));
  if (loaded.gpu)
    return runOnGpu(*loaded.gpu, loaded.kernel, {arguments, count},
                    kernel->uses, bytes);
  struct alignas(kAlignment) Chunk {
    std::byte bytes[kAlignment];
  };
  std::vector<Chunk> workspace(bytes / kAlignment + 1);
  check(attnKernelLaunch(loaded.kernel, arguments, count, workspace.data(),
                         bytes, /*stream=*/nullptr));
}
