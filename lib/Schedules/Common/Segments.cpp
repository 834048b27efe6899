//===- Segments.cpp - Fixed runs of keys, for batch invariance ------------===//

#include "Common/Segments.h"

namespace mlir::attn::schedules {

bool hasFp8Values(const Problem &problem) {
  return problem.widensValues() || problem.operand != problem.weight;
}

namespace {
/// A run of equal segments, up to the key `end`. Their size is a power of two,
/// and each starts at a multiple of it.
struct Tier {
  int64_t keys;
  int64_t end = INT32_MAX;
};
} // namespace

// Short segments let a short sequence spread over the GPU, and long ones cost
// less to merge. So their size grows as the square root of their position.
static SmallVector<Tier> getTiers(const Problem &problem) {
  constexpr int64_t k = 1024;
  // A wide output takes longer to merge.
  if (problem.valueDim > 256)
    return {{k, 4 * k},
            {2 * k, 16 * k},
            {4 * k, 64 * k},
            {8 * k, 256 * k},
            {16 * k}};
  // These mostly have room to merge in shared memory, which costs little. What
  // a kernel really does must not count here, since the bits depend on the
  // tiers.
  if (problem.target == Target::SM90 &&
      std::max(problem.keyDim, problem.valueDim) <= 128 &&
      !hasFp8Values(problem))
    return {{256, 2 * k},    {512, 4 * k},     {k, 8 * k},
            {2 * k, 64 * k}, {4 * k, 128 * k}, {8 * k}};
  return {{512, 2 * k}, {k, 8 * k}, {2 * k, 32 * k}, {4 * k, 128 * k}, {8 * k}};
}

int64_t Segments::leastKeys(const Problem &problem) {
  return getTiers(problem).front().keys;
}

/// Here segments count from key 0. If it `rounds`, a key in the upper half of a
/// segment gives the next one.
static Expr segmentAt(const Problem &problem, const Expr &key,
                      const Expr &rounds = false) {
  // Each tier gives a line, and they make a concave curve.
  Expr segment;
  int64_t begin = 0, first = 0;
  for (auto [keys, end] : getTiers(problem)) {
    Expr own =
        (key + select(rounds, keys / 2, 0)) / keys + (first - begin / keys);
    segment = segment.exists() ? min(segment, own) : own;
    first += (end - begin) / keys;
    begin = end;
  }
  return segment;
}

static Expr startOf(const Problem &problem, const Expr &segment) {
  Expr start;
  int64_t begin = 0, first = 0;
  for (auto [keys, end] : getTiers(problem)) {
    Expr own = (segment - first) * keys + begin;
    start = start.exists() ? max(start, own) : own;
    first += (end - begin) / keys;
    begin = end;
  }
  return start;
}

/// The first key of the segment that holds `key`.
static Expr startAround(const Problem &problem, const Expr &key) {
  SmallVector<Tier> tiers = getTiers(problem);
  Expr mask = -tiers.pop_back_val().keys;
  for (auto [keys, end] : llvm::reverse(tiers))
    mask = select(key < end, -keys, mask);
  return key & mask;
}

// A superblock of a block list may reach beyond the keys.
static Expr getFirstKey(const BlockSequence &blocks, const Expr &step) {
  Var key = 0;
  blocks.ifAny([&] { key = min(blocks[step].firstKey, blocks.keyEnd() - 1); });
  return max(key, 0);
}

Expr Segments::most(const Problem &problem) {
  return segmentAt(problem, max(problem.mostKeys() - 1, 0)) + 1;
}

Segments::Segments(const Tile &tile, const BlockSequence &blocks)
    : tile(tile), blocks(blocks),
      topSegment(segmentAt(tile.problem, getFirstKey(blocks, 0))) {
  assert(leastKeys(tile.problem) % tile.tiling.keys == 0);
}

Expr Segments::count() const { return before(max(blocks.count(), 1)); }

Expr Segments::before(const Expr &step) const {
  Expr previous = max(min(step, blocks.count()) - 1, 0);
  Expr last = segmentAt(tile.problem, getFirstKey(blocks, previous),
                        /*rounds=*/step < blocks.count());
  return select(step > 0, max(topSegment - last, 0) + 1, 0);
}

Expr Segments::firstStep(const Expr &number) const {
  Expr end = startOf(tile.problem, topSegment - number + 1);
  return select(number == 0, 0, blocks.countFrom(end));
}

void Segments::forEach(const Expr &begin, const Expr &end,
                       function_ref<Split(const Expr &)> split,
                       function_ref<void(const WorkItem &)> body,
                       const Expr &asOne) const {
  loop(begin, select(asOne, min(begin + 1, end), end), [&](const Expr &number) {
    BlockSequence own = blocks;
    own.narrow(firstStep(number), firstStep(select(asOne, end, number + 1)));
    Split destination = split(number);
    // A mask may hide whole segments, though never the first or the last.
    Expr changesNothing = tile.problem.mask && destination.resumes.exists()
                              ? destination.resumes & (own.count() == 0)
                              : false;
    when(!changesNothing, [&] { body({tile, own, destination}); });
  });
}

SegmentCursor::SegmentCursor(const Problem &problem,
                             const BlockSequence &blocks)
    : problem(problem), begin(startAround(problem, getFirstKey(blocks, 0))) {}

void SegmentCursor::moveTo(const KeyBlock &block) {
  begin = startAround(problem, max(block.firstKey, 0));
}

namespace {
class InSegments : public Scheduler {
public:
  explicit InSegments(std::unique_ptr<Scheduler> given)
      : tiles(std::move(given)) {
    clusters = tiles->clusters;
  }

  void forEachTile(function_ref<void(const WorkItem &)> body) const override {
    tiles->forEachTile([&](const WorkItem &work) {
      Segments segments(work.tile, work.blocks);
      Expr count = segments.count();
      auto split = [&](const Expr &number) -> Split {
        return {number == count - 1, clusterId(), number > 0};
      };
      segments.forEach(0, count, split, body);
    });
  }

private:
  std::unique_ptr<Scheduler> tiles;
};
} // namespace

std::unique_ptr<Scheduler> inSegments(std::unique_ptr<Scheduler> scheduler) {
  return std::make_unique<InSegments>(std::move(scheduler));
}

} // namespace mlir::attn::schedules
