//===- NarrowConfig.h - The sizes of SM90's kernel for small heads --------===//

#ifndef ATTN_SCHEDULES_FORWARD_SM90_NARROWCONFIG_H
#define ATTN_SCHEDULES_FORWARD_SM90_NARROWCONFIG_H

#include "Common/BiasTiles.h"
#include "Common/KvSource.h"
#include "Forward/Schedule.h"

namespace mlir::attn::schedules::narrow {

constexpr int64_t kRows = 64;

enum class Form : uint8_t {
  General,
  /// For sequences that seldom fill a tile. Consumers work on several at once.
  Short,
  /// For long sequences. A third consumer shares each block of K and V.
  Long,
  /// With biases that TMA can load.
  Biased,
};

struct Config {
  Config(const Problem &problem, const Overrides &overrides, Form form);

  void chooseKeys(const Problem &problem, const Overrides &overrides);
  void chooseStages(const Problem &problem, const Overrides &overrides);

  void setKeys(int64_t count) {
    keys = count;
    kv.streams = {{.chunks = {{Side::Key, keys, keyDim}}},
                  {.chunks = {{Side::Value, keys, valueDim}}}};
  }
  /// What is left of shared memory.
  int64_t room(const Problem &problem) const {
    int64_t row = bytesOf(queryStages * keyDim, problem.operand) +
                  (tmaOutput ? valueDim * 2 : 0) +
                  (mergesSegments ? valueDim * 4 : 0);
    for (const Bias &bias : biases)
      row += bytesOf(biasStages * keys, bias.element());
    return kTileBytes - consumers * kRows * row - kv.bytes(problem);
  }

  bool isShort;
  int64_t keyDim, valueDim, consumers, cluster, keys = 0, polynomial;
  int64_t queryStages = 1, biasStages = 1;
  /// Those that are loaded as tiles.
  SmallVector<Bias> biases;
  struct Registers {
    int64_t loaders, consumers;
  } registers;
  bool plain;
  bool queriesInRegisters, pingPong, tmaOutput = false;
  bool decodes;
  /// Whether `OnlineSoftmax::speculate` weighs the blocks without a mask.
  bool speculates;
  /// Whether it keeps `EarlierSegments`.
  bool mergesSegments = false;
  KvSource::Config kv;
};

/// Whether the kernel has no user's code, pages, gathering, conversion, scales
/// of K or batch invariance.
bool isPlain(const Problem &problem);

} // namespace mlir::attn::schedules::narrow

#endif // ATTN_SCHEDULES_FORWARD_SM90_NARROWCONFIG_H
