//===- NarrowConfig.cpp - The sizes of SM90's kernel for small heads ------===//

#include "Forward/Sm90/NarrowConfig.h"
#include "Common/KeyNotes.h"
#include "Common/Segments.h"
#include "Forward/Sm90/Loaders.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::attn::schedules::narrow {

bool isPlain(const Problem &problem) {
  return !problem.score && !problem.mask && !problem.pageSize &&
         !problem.widensValues() && !problem.batchInvariant &&
         !problem.gathers() && !problem.keyRowScales;
}

/// Whether the kernel needs hardly more registers than a plain one.
static bool onlyAddsBias(const Problem &problem, ArrayRef<Bias> biases) {
  constexpr size_t kMostOps = 12;
  return biases.size() == 1 && bytesOf(1, biases[0].element()) == 2 &&
         !problem.mask && !problem.pageSize && !problem.dropout.exists() &&
         llvm::hasSingleElement(problem.score->getOps<memref::LoadOp>()) &&
         problem.score->front().getOperations().size() <= kMostOps;
}

static bool gainsBySpeculating(const Problem &problem, int64_t consumers) {
  // The search for a maximum hides behind the products of wider heads, and
  // behind the exponentials of narrower ones or a softcap's tanh.
  bool isExposed = problem.valueDim <= 128 &&
                   problem.valueDim > (consumers == 3 ? 32 : 64) &&
                   !problem.softcap.exists();
  // A score region's results often keep growing, and warps that convert leave
  // too few registers.
  return isExposed && !problem.score && !problem.widensValues() &&
         !problem.dropout.exists() && !KeyNotes::areNeeded(problem);
}

Config::Config(const Problem &problem, const Overrides &overrides, Form form)
    : isShort(form == Form::Short),
      keyDim(roundUp(problem.keyDim, problem.columnGranule())),
      valueDim(roundUp(problem.valueDim, problem.columnGranule())),
      polynomial(overrides.polynomial.valueOr(0)), plain(isPlain(problem)),
      decodes(overrides.decodes()) {
  // Slabs of 16 columns take TMA more copies than those of 32. They pay only
  // for heads of 72 and 80, which would otherwise be padded to 96.
  bool hasThinSlabs = plain && !decodes && !problem.dropout.exists() &&
                      problem.operand == problem.weight &&
                      roundUp(problem.keyDim, 16) == 80 &&
                      roundUp(problem.valueDim, 16) == 80;
  if (hasThinSlabs)
    keyDim = valueDim = 80;
  queriesInRegisters = overrides.queryRegisters.valueOr(0) >= keyDim;
  // TMA is slow on rows that start in the middle of a 32-byte sector.
  bool multicasts = hasThinSlabs && problem.keyDim < keyDim;
  cluster = isShort ? 1 : chooseCluster(problem, overrides, multicasts ? 2 : 1);
  if (form == Form::Biased)
    biases = findBiases(problem);
  bool isLean = plain || onlyAddsBias(problem, biases);
  consumers = choose<int64_t>(
      {
          {decodes || (problem.indices && problem.group <= kRows), 1},
          // Short products leave the softmax exposed unless a third warpgroup
          // helps.
          {isLean && keyDim + valueDim <= 128, 3},
          {hasThinSlabs && !multicasts, 3},
          {form == Form::Long, 3},
      },
      2);
  if (!isShort)
    consumers = overrides.consumers.valueOr(consumers);
  speculates =
      !decodes && !polynomial && gainsBySpeculating(problem, consumers);
  pingPong =
      consumers > 1 && !isShort && overrides.pingPong.valueOr(valueDim <= 128);
  bool converts = problem.widensValues() || problem.dequantises();
  registers = choose<Registers>(
      {
          // Warps that convert need more than those that only start copies.
          {problem.dequantises() && consumers == 1,
           {.loaders = 128, .consumers = 240}},
          {converts && consumers == 1, {.loaders = 80, .consumers = 256}},
          {converts && consumers == 3, {.loaders = 56, .consumers = 152}},
          {converts, {.loaders = 56, .consumers = 224}},
          {consumers == 3, {.loaders = 32, .consumers = 160}},
          {consumers == 2 &&
               (plain || (problem.mask && !problem.pageSize &&
                          !problem.gathers() && !problem.batchInvariant)),
           {.loaders = 24, .consumers = 240}},
          // Loaders follow pages or segments.
          {consumers == 2, {.loaders = 40, .consumers = 232}},
      },
      // Two warpgroups have all that they can address, with no budget.
      {.loaders = 0, .consumers = 0});
  chooseKeys(problem, overrides);
  tmaOutput = !decodes && !problem.batchInvariant && !problem.indices;
  tmaOutput = tmaOutput && overrides.tmaOutput.valueOr(room(problem) >= 0);
  mergesSegments = problem.batchInvariant && valueDim <= 128;
  // A lone consumer needs K for so little of a step that one stage will do.
  if (consumers == 1 && problem.widensKeys())
    kv.keys().stages = 1;
  mergesSegments = mergesSegments && room(problem) >= 0;
  chooseStages(problem, overrides);
  kv.policy.scope = cluster > 1 ? Scope::Cluster : Scope::CTA;
  // The checker cannot follow that branch through block lists or segments.
  kv.policy.sparesClipping = !problem.mask && !problem.batchInvariant;
  assignLoaders(kv, problem, /*warpgroups=*/consumers == 1 ? 2 : 1,
                registers.loaders);
}

/// A block that suits both modes and every page size.
static int64_t chooseInvariantKeys(const Problem &problem) {
  bool isWide = std::max(problem.keyDim, problem.valueDim) > 128;
  bool userCode = problem.score || problem.mask;
  return choose<int64_t>(
      {{isWide && (userCode || hasFp8Values(problem)), 32},
       {isWide || userCode || problem.indices || problem.keyRowScales, 64}},
      128);
}

/// The largest block whose scores, weights and output fit in registers, and
/// whose keys and values fit twice in shared memory.
void Config::chooseKeys(const Problem &problem, const Overrides &overrides) {
  if (problem.batchInvariant)
    return setKeys(chooseInvariantKeys(problem));
  int64_t tileRegisters = choose<int64_t>(
      {
          {consumers == 3, 128},
          // A user's code needs registers beside the tiles.
          {problem.score || (problem.mask && decodes), 144},
          // Wide heads would be left with 32 keys, and most masks fit anyway.
          {problem.mask && valueDim > 192 && registers.consumers == 240 &&
               !problem.dropout.exists() && !problem.keyRowScales,
           176},
          {problem.mask != nullptr, 160},
          {plain, 196},
      },
      176);
  int64_t mostKeys = choose<int64_t>(
      {
          // A listed key, or a key's scale, takes a register beside its score.
          {problem.indices || problem.keyRowScales, 64},
          // Two small blocks in flight cover HBM's latency. More only share it
          // unevenly, and delay the first product.
          {decodes && !problem.widensKeys() && !problem.dequantises() &&
               bytesOf(keyDim + valueDim, problem.storedKey) > 256,
           64},
          // Windows are often short, and then little of a large block is
          // visible.
          {problem.left.exists() && consumers == 3, 80},
      },
      128);
  for (int64_t count : {128, 96, 80, 64, 32}) {
    if (count > mostKeys ||
        (!llvm::isPowerOf2_64(count) && (!plain || decodes)))
      continue;
    setKeys(count);
    // A block's scores overlap the 16-bit weights of the one before.
    if (valueDim / 2 + count / 2 + count / 4 <= tileRegisters &&
        room(problem) >= 0)
      break;
  }
  keys = overrides.keys.valueOr(keys);
  setKeys(KeyNotes::areNeeded(problem) ? std::min(keys, KeyNotes::kMostKeys)
                                       : keys);
}

void Config::chooseStages(const Problem &problem, const Overrides &overrides) {
  // V needs a stage to be converted into, besides the two in use.
  if (problem.widensValues() && !problem.widensKeys() &&
      room(problem) >= bytesOf(keys * valueDim, problem.weight))
    kv.values().stages = 3;
  biasStages = 2;
  if (room(problem) < 0)
    biasStages = 1;
  queryStages = 2;
  // Segments make many work items. But raw fp8 has more need of the room.
  bool reloadsOften = problem.batchInvariant && !problem.widensValues();
  queryStages = overrides.queryStages.valueOr(
      (!decodes || problem.gathers() || reloadsOften) && room(problem) >= 0
          ? 2
          : 1);

  int64_t deepest = choose<int64_t>(
      {
          {!decodes, 4},
          // Conversion adds to the latency that the ring must cover.
          {problem.widensValues(), 8},
          {keyDim + valueDim < 128, 4},
          // So does the time that threads take to start their copies.
          {problem.gathers(), 3},
      },
      2);
  kv.deepen(problem,
            room(problem) - KeyNotes::ringBytes(problem, keys, consumers),
            deepest);
  kv.keys().stages = overrides.keyStages.valueOr(kv.keys().stages);
  kv.values().stages = overrides.valueStages.valueOr(kv.values().stages);
}

} // namespace mlir::attn::schedules::narrow
