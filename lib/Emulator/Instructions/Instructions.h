//===- Instructions.h - What the instruction families share -----*- C++ -*-===//

#ifndef ATTN_EMULATOR_INSTRUCTIONS_INSTRUCTIONS_H
#define ATTN_EMULATOR_INSTRUCTIONS_INSTRUCTIONS_H

#include "Machine/Step.h"
#include "Ptx/Decoder.h"
#include "llvm/ADT/StringMap.h"

namespace attn::emulator {

using DecodeTable = llvm::StringMap<DecodeFunction>;

void addBarrierInstructions(DecodeTable &table);
void addCollectiveInstructions(DecodeTable &table);
void addControlInstructions(DecodeTable &table);
void addFloatInstructions(DecodeTable &table);
void addIntegerInstructions(DecodeTable &table);
void addLoadStoreInstructions(DecodeTable &table);
void addMoveInstructions(DecodeTable &table);
void addWarpMatrixInstructions(DecodeTable &table);

Handler decodeBulkCopy(Decoder &decoder);
Handler decodeClusterLaunchControl(Decoder &decoder);
Handler decodeSetRegisters(Decoder &decoder);
Handler decodeConvert(Decoder &decoder);
/// Arithmetic on floats, and functions such as `ex2`.
Handler decodeFloatArithmetic(Decoder &decoder);
Handler decodeMbarrier(Decoder &decoder);
Handler decodeTcgen05(Decoder &decoder);
Handler decodeTensorCommit(Decoder &decoder);
Handler decodeTensorCopy(Decoder &decoder);
Handler decodeTensorMap(Decoder &decoder);
Handler decodeTensorMma(Decoder &decoder);
Handler decodeThreadCopy(Decoder &decoder);
Handler decodeWgmma(Decoder &decoder);

/// How undefined inputs spoil a result.
enum class Spread : uint8_t {
  /// Any of them spoils all of it.
  Whole,
  /// Only the bytes that depend on them, which suits masks and selections.
  Bytes,
};

using WideFunction =
    llvm::unique_function<void(Wide &result, const Wide *inputs) const>;

Handler mapWide(Value result, Values inputs, WideFunction function,
                Spread spread = Spread::Whole);

/// An instruction that applies `function` to each lane's `Count` inputs.
template <size_t Count, typename Function>
Handler mapLanes(Value result, const Value (&inputs)[Count], Function function,
                 Spread spread = Spread::Whole) {
  auto loop = [function]<size_t... Index>(Wide &out, const Wide *in,
                                          std::index_sequence<Index...>) {
    for (unsigned lane = 0; lane < warpSize; ++lane)
      out[lane] = function(in[Index][lane]...);
  };
  return mapWide(
      result, Values(inputs, inputs + Count),
      [loop](Wide &out, const Wide *in) {
        loop(out, in, std::make_index_sequence<Count>());
      },
      spread);
}

/// An instruction that each lane issues for itself.
Handler perThread(Handler issue);

inline Handler doNothing() {
  return [](Step &) {};
}

/// Takes `.sync.aligned` from an instruction that needs a full warp.
void takeWholeWarp(Decoder &decoder);
/// Takes the scope and the ordering, which is release or acquire by default.
Ordering takeOrdering(Decoder &decoder);
/// Takes `.cta_group`, which must be the same throughout the kernel.
unsigned takeCtaGroup(Decoder &decoder);
/// Takes the `.x4` that repeats a shape.
unsigned takeRepeats(Decoder &decoder, unsigned most);

Mbarrier &findBarrier(Step &step, unsigned lane, const Address &address);

/// The one lane that gives the tensor cores this instruction.
unsigned issuingLane(Step &step);
/// The fact that tells how far the tensor cores have come with a lane's work.
uint32_t mmaFact(Step &step, unsigned lane);
/// Faults unless these columns of tensor memory are allocated.
void requireAllocated(const Cta &cta, uint32_t column, uint32_t count);
/// What `tcgen05.fence::before_thread_sync` does to a warp's facts.
void fenceTensorTransfers(Ticks &facts, unsigned warp);

enum class Reduction : uint8_t {
  Add,
  Min,
  Max,
  And,
  Or,
  Xor,
  Inc,
  Dec,
  Exchange,
  CompareAndSwap,
};

Reduction takeReduction(Decoder &decoder);
uint64_t reduce(Reduction reduction, Type type, uint64_t old, uint64_t operand,
                uint64_t replacement = 0);

} // namespace attn::emulator

#endif // ATTN_EMULATOR_INSTRUCTIONS_INSTRUCTIONS_H
