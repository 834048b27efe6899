//===- ModeChoice.cpp - Choosing between prefill and decoding -------------===//

#include "Forward/ModeChoice.h"
#include "LaunchChecks.h"

namespace mlir::attn::schedules {

/// With no more queries than this, a whole tile would be mostly padding.
static int64_t countFewQueries(const Problem &problem, const Tiling &prefill,
                               const Tiling &decode) {
  return std::max<int64_t>(
      std::max(decode.rows, prefill.rows / 2) / problem.group, 1);
}

/// The keys of a long sequence, as far as the host can tell.
static Expr guessKeys(const Problem &problem) {
  Expr keys = problem.mostKeys();
  if (problem.indices)
    return keys;
  if (problem.keyOffsets)
    keys = keys / max(problem.batch, 1);
  return select(problem.keysHint > 0, problem.keysHint, keys);
}

/// Whether so many whole tiles are too few to fill the GPU, and long enough to
/// split.
static Expr leavesGpuIdle(const Problem &problem, const Tiling &prefill,
                          const Expr &tiles) {
  constexpr int64_t kKeysWorthSplitting = 2048;
  return (tiles * prefill.cluster * 2 <= smCount()) &
         (guessKeys(problem) >= kKeysWorthSplitting);
}

/// For a batch that one kernel takes whole.
static Expr prefersDecode(const Problem &problem, const Tiling &prefill,
                          int64_t fewQueries, const Expr &hasShortKernel) {
  constexpr int64_t kFewRowsForShortKernel = 32;
  Expr queries = problem.query.size(-3);
  if (problem.queryOffsets)
    queries = select(problem.queriesHint > 0, problem.queriesHint,
                     ceilDiv(queries, max(problem.batch, 1)));
  Expr idle = leavesGpuIdle(problem, prefill, countTiles(problem, prefill));
  Expr areFew =
      (queries <= fewQueries) &
      !(hasShortKernel & (queries > kFewRowsForShortKernel / problem.group) &
        (queries > 1));
  return (problem.splitsHint > 1) |
         ((problem.splitsHint == 0) & (areFew | idle));
}

/// Whether a packed batch may hold both sequences with few queries and others,
/// and has enough keys for that to matter.
static Expr mayBeMixed(const Problem &problem, int64_t fewQueries) {
  constexpr int64_t kKeysWorthDecoding = 256;
  Expr total = problem.query.size(-3), others = problem.batch - 1;
  Expr longest =
      select(problem.queriesHint > 0, problem.queriesHint, total - others);
  Expr shortest = total - others * longest;
  // With no more keys than queries, short sequences have few keys too.
  Expr hasCache = problem.keyOffsets ? problem.mostKeys() > total : true;
  // With key lists no tile holds several tokens, so none is more padded.
  if (problem.indices)
    return false;
  return (problem.splitsHint == 0) & (longest > fewQueries) &
         (shortest <= fewQueries) & hasCache &
         (guessKeys(problem) >= kKeysWorthDecoding);
}

/// Whether the one list of all tiles' steps, which decoding cuts into shares,
/// is sure to be short enough that two positions in it add up in 32 bits.
static Expr stepsFitInIndex(const Problem &problem, const Tiling &decode) {
  constexpr int64_t kMostSteps = 1'000'000'000;
  // Each tile may round its keys up, and is followed by a gap.
  constexpr int64_t kExtraSteps = 2;
  Expr steps = problem.mostKeys() / decode.keys;
  if (!problem.keyOffsets || problem.indices)
    return countTiles(problem, decode) * (steps + kExtraSteps) <= kMostSteps;
  Expr sequenceTiles = ceilDiv(problem.query.size(-3), decode.tokens()) *
                       problem.kvHeads * decode.headTiles;
  return sequenceTiles * (steps + problem.batch * kExtraSteps) <= kMostSteps;
}

void chooseMode(const Problem &problem, const ScheduleOptions &options,
                const ForwardKernels &kernels) {
  auto prefillsAll = [&] { kernels.prefills({}, /*leavesGaps=*/false); };
  if (options.prefill.only.valueOr(false))
    return prefillsAll();
  Expr canDecode = stepsFitInIndex(problem, kernels.decode);
  auto mustDecode = [&] {
    require(canDecode, "the decoding kernel takes at most 10^9 blocks of keys, "
                       "summed over all tiles of queries");
    kernels.decodes({});
  };
  if (options.decode.only.valueOr(false))
    return mustDecode();
  int64_t fewQueries =
      countFewQueries(problem, kernels.prefill, kernels.decode);
  Expr isPreferred = prefersDecode(problem, kernels.prefill, fewQueries,
                                   kernels.hasShortKernel);
  if (!problem.queryOffsets) {
    // Static sizes that call for decoding need no prefill kernel compiled.
    if (isPreferred.is(1))
      return mustDecode();
    return when(
        canDecode & isPreferred, [&] { kernels.decodes({}); }, prefillsAll);
  }

  Expr mixes = true;
  if (int64_t given = options.decode.upTo.valueOr(0)) {
    fewQueries = given;
  } else {
    Expr spareQueries = problem.query.size(-3) - (problem.batch - 1);
    Expr tiles = ceilDiv(max(spareQueries, 0), kernels.prefill.tokens()) *
                 (problem.kvHeads * kernels.prefill.headTiles);
    Expr isMixed = mayBeMixed(problem, fewQueries);
    Expr idle = leavesGpuIdle(problem, kernels.prefill, tiles);
    mixes = isMixed & !idle;
    isPreferred = select(isMixed, idle, isPreferred);
  }
  mixes = mixes & canDecode;
  Expr decodesAll = canDecode & isPreferred & !mixes;
  Expr most = select(mixes, fewQueries, select(decodesAll, INT32_MAX, 0));
  when(!decodesAll, [&] {
    kernels.prefills(
        [&](const Sequence &sequence) { return sequence.queries > most; },
        /*leavesGaps=*/mixes);
  });
  when(mixes | decodesAll, [&] {
    kernels.decodes(
        [&](const Sequence &sequence) { return sequence.queries <= most; });
  });
}

} // namespace mlir::attn::schedules
