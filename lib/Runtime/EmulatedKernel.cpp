//===- EmulatedKernel.cpp - Launch in the emulator ------------------------===//

#include "attn/Emulator/Emulator.h"
#include "attn/Runtime/Error.h"
#include "attn/Runtime/Invocation.h"
#include "attn/Runtime/Kernel.h"

using namespace attn;
using namespace attn::runtime;

namespace {

class EmulatedKernel final : public Kernel {
public:
  EmulatedKernel(Manifest manifest, emulator::Program program,
                 const AttnEmulatorOptions &options)
      : Kernel(std::move(manifest), options.smCount),
        program(std::move(program)), options(options) {}

private:
  llvm::Error run(const Invocation &invocation, void *) const override {
    PackedLaunches launches;
    if (llvm::Error error =
            invocation.pack(emulator::encodeTensorMap, launches))
      return error;
    for (const PackedLaunch &packed : launches)
      if (llvm::Error error = program.run(describe(packed, invocation)))
        return error;
    return llvm::Error::success();
  }

  emulator::Launch describe(const PackedLaunch &packed,
                            const Invocation &invocation) const {
    const LaunchSpec &spec = manifest.launches[packed.index];
    emulator::Launch launch;
    launch.entry = spec.kernel;
    llvm::ArrayRef<std::byte> bytes = packed.parameters;
    for (const ParameterSpec &parameter : spec.parameters) {
      launch.parameters.push_back(
          bytes.take_front(getParameterSize(parameter)));
      bytes = bytes.drop_front(getParameterSize(parameter));
    }
    launch.grid = packed.grid;
    launch.block = {spec.threads, 1, 1};
    launch.cluster = spec.cluster;
    launch.dynamicSharedBytes = spec.sharedBytes;
    launch.buffers = invocation.getBuffers();
    launch.strict = options.strict != 0;
    launch.seed = options.seed;
    launch.dependent = spec.dependent;
    launch.roles = spec.roles;
    launch.regions = spec.regions;
    return launch;
  }

  emulator::Program program;
  AttnEmulatorOptions options;
};

} // namespace

llvm::Expected<std::unique_ptr<Kernel>>
Kernel::loadEmulated(Manifest manifest, llvm::StringRef ptx,
                     const AttnEmulatorOptions &options) {
  if (options.smCount == 0)
    return invalidInput("the emulator needs at least one SM");
  llvm::Expected<emulator::Program> program = emulator::Program::parse(ptx);
  if (!program)
    return program.takeError();
  return std::make_unique<EmulatedKernel>(std::move(manifest),
                                          std::move(*program), options);
}
