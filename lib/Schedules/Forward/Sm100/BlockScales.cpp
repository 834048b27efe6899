//===- BlockScales.cpp - Q K^T in MXFP8 -----------------------------------===//

#include "Forward/Sm100/BlockScales.h"
#include "Common/Bitcast.h"
#include "Common/Inputs.h"
#include "attn/Layout/Scales.h"

namespace mlir::attn::schedules {

constexpr int64_t kKeyStages = 4;
constexpr int64_t kCellsInUnit = kScaleRows / kScaleLanes;

static int64_t countScaleUnits(const Problem &problem) {
  return roundUp(problem.keyDim / kMxRun, kScalesInCell) / kScalesInCell;
}

/// Each row has a cell for each lane.
static SmemType packedAs(Type element, int64_t units) {
  int64_t columns = kScaleLanes * kScalesInCell / bytesOf(1, element);
  return rowMajor(units * kCellsInUnit, columns, element);
}

int64_t BlockScales::tmemColumns(const Problem &problem, int64_t tiles) {
  return (tiles + 1) * countScaleUnits(problem) * kCellsInUnit;
}

int64_t BlockScales::smemBytes(const Problem &problem, int64_t tiles) {
  return (tiles + kKeyStages) * countScaleUnits(problem) * kScaleRows *
         kScalesInCell;
}

BlockScales::BlockScales(const Problem &problem, int64_t tiles,
                         int64_t registers)
    : loader("load_scales", {.warps = 1, .registers = registers}) {
  Type element = problem.keyParts.scales.type().getElementType();
  SmemType packed = packedAs(element, countScaleUnits(problem));
  queryRing = {"q_packed", packed, {.stages = tiles}};
  keyRing = {"k_packed", packed, {.stages = kKeyStages}};
  TmemType held = scalesOf(kScaleRows, problem.keyDim / kMxRun, element);
  for (int64_t tile = 0; tile < tiles; ++tile)
    queries.push_back(tmemTile("q_scales" + Twine(tile), held));
  keys = tmemTile("k_scales", held);
}

/// Four scales of a row, from `first` on. Columns that are padding hold zeros,
/// and any scale but NaN will do for them.
static Expr loadCell(Array scales, const Sequence &sequence, const Expr &token,
                     const Expr &head, int64_t first) {
  Type word = builder().getI32Type();
  int64_t count =
      std::min(scales.type().getShape().back() - first, kScalesInCell);
  Expr cell = Expr(0).as(word);
  for (int64_t i = 0; i < count; ++i) {
    const Expr at[] = {sequence.batch, token, head, first + i};
    Expr scale = scales.load(ArrayRef(at).take_back(scales.type().getRank()));
    Expr byte = bitcast(scale, builder().getI8Type());
    cell = cell | (byte.cast(word) & 255) << 8 * i;
  }
  return cell;
}

/// Fills the ring's next slot. `locate` gives a row's token and head.
static void pack(const Ring &ring, Array scales, const Tile &tile,
                 function_ref<std::pair<Expr, Expr>(Expr)> locate) {
  int64_t units = countScaleUnits(tile.problem);
  SmallVector<Expr> cells(units * kCellsInUnit);
  for (int64_t i = 0; i < kCellsInUnit; ++i) {
    Expr position = i * kScaleLanes + threadId();
    auto [token, head] =
        locate(position % kCellsInUnit * kScaleLanes + position / kCellsInUnit);
    for (int64_t unit = 0; unit < units; ++unit)
      cells[unit * kCellsInUnit + i] =
          loadCell(scales, tile.sequence, token, head, unit * kScalesInCell);
  }
  Slot slot = ring.acquire();
  Smem packed = ring[slot].view(packedAs(builder().getI32Type(), units));
  for (auto [row, cell] : llvm::enumerate(cells))
    packed.rows(row, 1).set(cell, 0, threadId());
  proxyFence();
  slot.commit();
}

// Rows that are padding get some other row's scales.
void BlockScales::load(const WorkItem &work) const {
  const Tile &tile = work.tile;
  const Sequence &sequence = tile.sequence;
  auto packQueries = [&](const Expr &first) {
    Array scales = tile.problem.queryParts.scales;
    pack(queryRing, scales, tile, [&](const Expr &number) {
      Rows row{tile, first + number};
      return std::pair(
          min(sequence.queryStart + row.token(), scales.size(-3) - 1),
          min(row.head(), scales.size(-2) - 1));
    });
  };
  auto packKeys = [&](const KeyBlock &block) {
    pack(keyRing, tile.problem.keyParts.scales, tile, [&](const Expr &number) {
      return std::pair(locateKey(sequence, block, number), tile.kvHead);
    });
  };
  on(loader, [&] {
    work.blocks.forEach([&](const KeyBlock &block) {
      packKeys(block);
      when(block.step == 0,
           [&] { loop(0, tile.tiling.rows, kScaleRows, packQueries); });
    });
  });
}

void BlockScales::take(const Ring &ring, Tmem scales) {
  Slot slot = ring.wait();
  tmemCopy(ring[slot], scales);
  slot.release(Signaller::MMA);
}

} // namespace mlir::attn::schedules
