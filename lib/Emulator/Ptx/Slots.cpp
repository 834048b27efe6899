//===- Slots.cpp - Letting short-lived registers share storage ------------===//

#include "Ptx/Flow.h"

#include "llvm/ADT/STLExtras.h"

#include <algorithm>

namespace attn::emulator {

namespace {

/// The instructions from a slot's first mention to its last.
struct Lifetime {
  uint32_t first = noPc;
  uint32_t last = 0;
  bool shareable = true;
};

/// The branches that go to one instruction.
struct Arrivals {
  uint32_t earliest = noPc;
  uint32_t latest = 0;
};

} // namespace

static std::vector<Lifetime> findLifetimes(const Kernel &kernel) {
  std::vector<Lifetime> lifetimes(kernel.slotCount);
  std::map<uint32_t, Arrivals> labels;
  for (uint32_t pc = 0; pc < kernel.code.size(); ++pc) {
    const Instruction &instruction = kernel.code[pc];
    for (uint32_t target : instruction.targets)
      labels[target] = {std::min(labels[target].earliest, pc), pc};
    for (SlotUse use : instruction.slots) {
      Lifetime &life = lifetimes[use.index];
      life.first = std::min(life.first, pc);
      life.last = pc;
      if ((life.first == pc && (!use.written || instruction.guard)) ||
          instruction.effect == Effect::WarpgroupMma)
        life.shareable = false;
    }
  }

  // A slot is free outside its lifetime if the only way into that range is
  // through the instruction that defines it.
  constexpr unsigned maxLabels = 64;
  for (Lifetime &life : lifetimes) {
    unsigned seen = 0;
    for (auto label = labels.upper_bound(life.first);
         life.shareable && label != labels.end() && label->first <= life.last;
         ++label)
      life.shareable = ++seen <= maxLabels &&
                       label->second.earliest >= life.first &&
                       label->second.latest <= life.last;
  }
  return lifetimes;
}

void shareSlots(Kernel &kernel) {
  std::vector<Lifetime> lifetimes = findLifetimes(kernel);
  std::vector<uint32_t> renamed(kernel.slotCount, noPc), unused;
  uint32_t count = 0;
  for (Preset &preset : kernel.presets)
    preset.slot = renamed[preset.slot] = count++;

  for (uint32_t pc = 0; pc < kernel.code.size(); ++pc) {
    SmallVector<uint32_t> ending;
    for (SlotUse &use : kernel.code[pc].slots) {
      Lifetime &life = lifetimes[use.index];
      uint32_t &slot = renamed[use.index];
      if (slot == noPc && life.shareable && !unused.empty()) {
        slot = unused.back();
        unused.pop_back();
      } else if (slot == noPc) {
        slot = count++;
      }
      if (life.last == pc && std::exchange(life.shareable, false))
        ending.push_back(slot);
      use.index = slot;
    }
    llvm::append_range(unused, ending);
  }
  kernel.slotCount = count;
}

} // namespace attn::emulator
