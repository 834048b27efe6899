//===- KeyNotes.cpp - What a warpgroup looks up for each key of a block ---===//

#include "Common/KeyNotes.h"

#include <numeric>

namespace mlir::attn::schedules {

/// A consumer reads scales only a step ahead, and must not wait for HBM.
constexpr int64_t kPrefetchSteps = 3;
/// Two stages leave HBM's latency exposed, and four or more were slower too.
constexpr int64_t kWriterWarps = 2, kWriterStages = 3;

void leaveScalesToNotes(Problem &problem) {
  auto isPlain = [](Array array, const Parts &parts) {
    return isa<Float8E4M3FNType>(array.type().getElementType()) &&
           !parts.tail && (!parts.scales || parts.scales.size(-1).is(1));
  };
  // Weights in f16 have no range to spare for a scale. Under batch invariance,
  // a cache must round as other keys do.
  if (problem.batchInvariant || !problem.hasParts || !problem.keyLengths ||
      problem.indices || !problem.weight.isBF16() ||
      !isPlain(problem.key, problem.keyParts) ||
      !isPlain(problem.value, problem.valueParts))
    return;
  problem.cachedKeyScales = std::exchange(
      problem.keyRowScales ? problem.keyRowScales : problem.keyParts.scales,
      {});
  problem.cachedValueScales = std::exchange(problem.valueParts.scales, {});
  problem.hasParts = false;
  problem.storedKey = problem.storedValue = problem.key.type().getElementType();
}

Expr readNote(Smem notes, const Expr &number) {
  SmemType type = notes.type();
  return notes.rows(number, 1).load(tileType(
      Distribution::Fragment, 1, type.getColumns(), type.getElementType()));
}

static SmallVector<Array, 2> getScaleArrays(const Problem &problem) {
  return llvm::filter_to_vector<2>(
      std::array{problem.cachedKeyScales, problem.cachedValueScales},
      [](Array array) { return bool(array); });
}

int64_t KeyNotes::ringBytes(const Problem &problem, int64_t keys,
                            int64_t instances) {
  SmallVector<Array, 2> arrays = getScaleArrays(problem);
  bool hasWriter = instances == 1 && llvm::all_of(arrays, [](Array array) {
                     return array.type().getElementType().isF32();
                   });
  return hasWriter ? bytesOf(kWriterStages * std::ssize(arrays) * keys,
                             builder().getF32Type())
                   : 0;
}

KeyNotes::KeyNotes(const Problem &problem, int64_t keys, int64_t instances,
                   const Role::Options &loader)
    : problem(problem), keys(keys), scaleArrays(getScaleArrays(problem)) {
  if (problem.indices)
    listed =
        region("keys", rowMajor(1, keys, builder().getI32Type()), instances);
  if (scaleArrays.empty())
    return;
  bool hasWriter = ringBytes(problem, keys, instances) > 0;
  scales = region(
      "scales", rowMajor(std::ssize(scaleArrays), keys, builder().getF32Type()),
      hasWriter ? kWriterStages : instances);
  if (hasWriter) {
    ring = {"scales_ring", {.stages = kWriterStages}};
    writer = {"load_scales",
              {.warps = kWriterWarps, .registers = loader.registers}};
  }
}

void KeyNotes::feed(const WorkItem &work) const {
  if (!writer.value)
    return;
  auto write = [&] {
    int64_t together = std::gcd(keys, kWriterWarps * kWarpThreads);
    std::deque<RowLookahead> columns;
    for (int64_t first = 0; first < keys; first += together)
      columns.emplace_back(work.tile, work.blocks,
                           threadId() % together + first, ArrayRef<Array>(),
                           /*distance=*/1);
    work.blocks.forEach([&](const KeyBlock &block) {
      auto rows = llvm::map_to_vector<2>(columns, [&](RowLookahead &own) {
        return own.advance(block.step).name;
      });
      Slot slot = ring.acquire();
      // To a gather, each scale is a row.
      Smem all = scales[slot].view(
          rowMajor(std::ssize(scaleArrays) * keys, 1, builder().getF32Type()));
      int64_t first = 0;
      for (Array array : scaleArrays)
        for (NamedRow row : rows) {
          row.array = array;
          gather(row, all.rows(first, together), slot);
          first += together;
        }
      slot.commit();
    });
  };
  on(writer, [&] { work.blocks.ifAny(write); });
}

KeyNotes::Reader::Reader(const KeyNotes &notes, const Tile &tile,
                         const BlockSequence &blocks)
    : notes(notes) {
  if (areNeeded(notes.problem) && !notes.writer.value)
    rows.emplace(tile, blocks, threadId() % notes.keys, notes.scaleArrays,
                 notes.scaleArrays.empty() ? 1 : kPrefetchSteps);
}

void KeyNotes::Reader::wait() {
  if (!notes.writer.value)
    return;
  slot = notes.ring.wait();
  scales = notes.scales[slot];
  // A lone warpgroup has the registers, and nothing else hides its waits.
  if (notes.problem.cachedKeyScales)
    keyScales = readNote(scales, 0);
}

void KeyNotes::Reader::lookUp(const KeyBlock &block) {
  if (!rows)
    return;
  RowLookahead::Row row = rows->advance(block.step);
  for (Array array : notes.scaleArrays) {
    NamedRow ahead = rows->peek(kPrefetchSteps);
    ahead.array = array;
    if (array.type().isLastDimUnitStride())
      gatherPrefetch(ahead);
  }
  sync();
  if (notes.problem.indices) {
    notes.listed[instance()].set(row.key, 0, threadId());
  } else {
    scales = notes.scales[instance()];
    // A column beyond the block's keys lies outside the tile, and gets nothing.
    for (auto [number, scale] : llvm::enumerate(row.scales))
      scales.set(scale, number, threadId());
  }
  sync();
}

void KeyNotes::Reader::release() const {
  if (notes.writer.value)
    slot.release();
}

Expr KeyNotes::Reader::listedKeys() const {
  return readNote(notes.listed[instance()], 0);
}

Expr KeyNotes::Reader::scaleProducts(const Expr &products) const {
  if (!notes.problem.cachedKeyScales)
    return products;
  return products * (keyScales.exists() ? keyScales : readNote(scales, 0));
}

Expr KeyNotes::Reader::scaleWeights(const Expr &weights) const {
  return notes.problem.cachedValueScales
             ? weights * readNote(scales, notes.scaleArrays.size() - 1)
             : weights;
}

} // namespace mlir::attn::schedules
