//===- Costs.cpp - What each instruction costs on each chip ---------------===//

#include "Clock/Costs.h"

#include "llvm/ADT/STLExtras.h"

namespace attn::emulator {

const char *nameOf(Resource resource) {
  constexpr std::array<const char *, resourceCount> names = {
      "issue",         "register file", "FMA", "ALU", "MUFU",
      "tensor memory", "shared memory", "L2",  "HBM", "tensor core"};
  return names[static_cast<unsigned>(resource)];
}

Chip Chip::of(StringRef target) {
  if (!target.starts_with("sm_1"))
    return {};
  bool isUltra = target.starts_with("sm_103");
  return {.name = isUltra ? "B300" : "B200",
          .flopsPerCycle = 8192,
          .mufuCycles = isUltra ? 4.0 : 8.0,
          .l2Bytes = 58,
          .hbmBytes = 26,
          .bulkLatency = 500,
          .missLatency = 680,
          .mmaLatency = 120};
}

namespace {

class Opcode {
public:
  explicit Opcode(StringRef spelling) { spelling.split(words, '.'); }

  bool is(std::initializer_list<StringRef> names) const {
    return llvm::is_contained(names, words[0]);
  }
  bool has(StringRef modifier) const {
    return llvm::is_contained(words, modifier);
  }
  SmallVector<Type, 2> types() const {
    SmallVector<Type, 2> result;
    for (StringRef word : words)
      if (std::optional<Type> type = Type::named(word))
        result.push_back(*type);
    return result;
  }

  SmallVector<StringRef, 8> words;
};

} // namespace

static Cost queued(Timing timing, Queue queue) {
  return {.timing = timing, .queue = queue};
}

static Cost costOfCopy(const Opcode &op) {
  Queue queue = op.has("bulk") ? Queue::Bulk : Queue::Copy;
  if (op.has("commit_group"))
    return queued(Timing::CommitQueue, queue);
  if (op.has("wait_group"))
    return queued(Timing::WaitForGroups, queue);
  if (op.has("wait_all"))
    return queued(Timing::WaitForQueue, queue);
  if (op.has("arrive"))
    return queued(Timing::SignalQueue, queue);
  return queued(op.has("bulk") ? Timing::BulkCopy : Timing::ThreadCopy, queue);
}

// Local memory is in L1, which shares its banks with shared memory.
static Cost costOfAccess(const Opcode &op) {
  if (!op.has("local"))
    return {.timing = Timing::Memory,
            .isCached = op.is({"ld"}) && !op.has("volatile") &&
                        !op.has("relaxed") && !op.has("acquire") &&
                        !op.has("cg") && !op.has("cv")};
  double count = op.has("v4") ? 4 : 1 + op.has("v2");
  return {Timing::Memory, Resource::SharedMemory,
          count * op.types().front().words()};
}

static Cost costOfWgmma(const Opcode &op, const Chip &chip) {
  if (op.has("commit_group"))
    return {Timing::CommitQueue};
  if (op.has("wait_group"))
    return {Timing::WaitForGroups};
  unsigned columns = 0;
  for (StringRef word : op.words)
    if (word.consume_front("m64n") && !word.consumeInteger(10, columns))
      return {.timing = Timing::Wgmma,
              .cycles = 2.0 * 64 * 16 * columns / chip.flopsPerCycle};
  return {Timing::Signal};
}

static Cost costOfTcgen05(const Instruction &instruction, const Opcode &op,
                          const Chip &chip) {
  if (op.has("mma") || op.has("cp"))
    return {.timing = op.has("mma") ? Timing::TensorMma : Timing::TensorCopy,
            .latency = op.has("cta_group::2") ? chip.pairLatency : 0};
  if (op.has("commit"))
    return {Timing::SignalQueue};
  if (op.has("wait::ld") || op.has("wait::st"))
    return queued(Timing::WaitForQueue,
                  op.has("wait::ld") ? Queue::TensorLoad : Queue::TensorStore);
  if (!op.has("ld") && !op.has("st"))
    return {Timing::Signal};
  bool loads = op.has("ld");
  double bytes = 128.0 * double(instruction.slots.size() - 1);
  return {loads ? Timing::TensorLoad : Timing::TensorStore,
          Resource::TensorMemory,
          bytes / (loads ? chip.tensorLoadBytes : chip.tensorStoreBytes),
          chip.tensorMemoryLatency,
          1,
          loads ? Queue::TensorLoad : Queue::TensorStore};
}

// A quarter of an SM computes 32 f32 products or sums in a cycle, 16 for
// integers, comparisons and packing, and 4 for special functions.
static Cost costOfArithmetic(const Opcode &op, const Chip &chip) {
  SmallVector<Type, 2> types = op.types();
  Type type = types.empty() ? b32Type : types.front();
  auto mufu = [&](double extra) {
    return Cost{Timing::Arithmetic, Resource::Mufu,
                chip.mufuCycles * type.count,
                chip.mufuLatency + extra * chip.aluLatency, type.count + extra};
  };
  if (op.is({"ex2", "lg2", "rcp", "rsqrt", "sqrt", "sin", "cos"}))
    return mufu(op.has("approx") ? (op.has("ftz") ? 0 : 3) : 7);
  if (op.is({"tanh"}))
    return mufu(0);
  if (op.is({"div", "rem"}))
    return mufu(type.isFloat() ? (op.has("rn") ? 8 : 2) : 5.0 * type.bytes);
  if (op.is({"cvt"}) && types.size() == 2) {
    if (!type.isFloat() && !types[1].isFloat())
      return {Timing::Free};
    if (type.isFloat() != types[1].isFloat())
      return mufu(0);
  }
  if (type.isFloat() && op.is({"abs", "neg"}))
    return {Timing::Free};
  if (type.isFloat() && op.is({"add", "sub", "mul", "fma", "mad"}))
    return {Timing::Arithmetic, Resource::Fma, double(type.words()),
            chip.aluLatency};
  double parts = type.words();
  return {.resource = op.is({"mul", "mad"}) ? Resource::Fma : Resource::Alu,
          .cycles = 2 * parts,
          .latency = chip.aluLatency,
          .issues = parts,
          .operandCycles = chip.halfRateOperandCycles,
          .isInteger = !type.isFloat()};
}

Cost Cost::of(const Instruction &instruction, const Chip &chip) {
  Opcode op(instruction.opcode);
  if (instruction.effect == Effect::Copy || op.is({"cvta"}) ||
      (op.is({"ld"}) && op.has("param")))
    return {Timing::Free};
  if (instruction.effect == Effect::Branch)
    return {.timing = Timing::Branch, .latency = chip.branchLatency};
  if (op.is({"cp"}))
    return costOfCopy(op);
  if (op.is({"wgmma"}))
    return costOfWgmma(op, chip);
  if (op.is({"tcgen05"}))
    return costOfTcgen05(instruction, op, chip);
  if (op.is({"mma"}))
    return {Timing::WarpMma, Resource::TensorCore, 1, 32};
  if (op.is({"shfl", "redux", "match", "movmatrix"}))
    return {Timing::Arithmetic, Resource::SharedMemory, 1, chip.sharedLatency};
  if (op.is({"fence", "membar"}))
    return {Timing::Fence};
  if (instruction.effect == Effect::Load || instruction.effect == Effect::Store)
    return costOfAccess(op);
  if (instruction.effect == Effect::Poll)
    return {.timing = Timing::Wait, .latency = chip.pollLatency};
  if (op.is({"bar", "barrier"}) && !op.has("arrive") && !op.has("warp"))
    return {.timing = Timing::Wait, .latency = chip.barrierLatency};
  if (instruction.effect > Effect::Branch)
    return {Timing::Signal};
  return costOfArithmetic(op, chip);
}

} // namespace attn::emulator
