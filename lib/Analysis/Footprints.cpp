//===- Footprints.cpp - The memory that each warp of an access touches ----===//

#include "Footprints.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::protocol;

/// Takes the warp that holds a part of a tile in registers, and that part.
using PartVisitor = function_ref<void(int64_t warp, Span span)>;

static int64_t getEnd(Span span) { return span.offset + span.size; }

static void forEachPart(TmemType type, PartVisitor visit) {
  for (int64_t warp = 0; warp < kWarpgroupWarps; ++warp)
    for (int64_t half = 0; half < (type.isHalfHeight() ? 1 : 2); ++half)
      visit(warp, {(2 * warp + half) * kTmemLaneSet, type.getStageCells()});
}

static void forEachPart(SmemType type, Type registers, PartVisitor visit) {
  SmemLayout layout = type.getLayout();
  auto tile = cast_if_present<RankedTensorType>(registers);
  int64_t warpRows = tile ? getTileLayout(tile).warpRows : layout.rows;
  if (tile && tile.getRank() == 1) {
    for (int64_t row = 0; row < layout.columns; ++row)
      visit(row / warpRows % kWarpgroupWarps,
            {layout.offset(0, row), (layout.elementBits + 7) / 8});
    return;
  }
  for (int64_t slab = 0; slab < layout.slabs(); ++slab)
    for (int64_t row = 0; row < layout.rows; row += warpRows)
      visit(row / warpRows % kWarpgroupWarps,
            {layout.linearOffset(row, slab * layout.slabColumns()),
             std::min(warpRows, layout.rows - row) * layout.rowPitch()});
}

static void mergeNeighbours(std::vector<Span> &spans) {
  llvm::sort(spans, [](Span a, Span b) { return a.offset < b.offset; });
  std::vector<Span> merged;
  for (Span span : spans) {
    if (merged.empty() || getEnd(merged.back()) < span.offset)
      merged.push_back(span);
    Span &last = merged.back();
    last.size = std::max(last.size, getEnd(span) - last.offset);
  }
  spans = std::move(merged);
}

static int64_t countShared(ArrayRef<Span> a, ArrayRef<Span> b) {
  int64_t count = 0;
  while (!a.empty() && !b.empty()) {
    count += std::max<int64_t>(0, std::min(getEnd(a[0]), getEnd(b[0])) -
                                      std::max(a[0].offset, b[0].offset));
    (getEnd(a[0]) < getEnd(b[0]) ? a : b).consume_front();
  }
  return count;
}

int Footprints::getShape(Type storage, Sharing sharing, Type registers) {
  Shape shape{storage, sharing, registers};
  size_t number = llvm::find(shapes, shape) - shapes.begin();
  if (number == shapes.size())
    shapes.push_back(shape);
  return number;
}

int Footprints::get(int shapeNumber, int address, int slack) {
  auto [entry, isNew] =
      numbers.try_emplace({shapeNumber, address, slack}, footprints.size());
  if (!isNew)
    return entry->second;

  Shape shape = shapes[shapeNumber];
  Footprint &footprint = footprints.emplace_back();
  footprint.shape = shapeNumber;
  footprint.address = address;
  footprint.slack = slack;
  auto add = [&](int64_t holder, Span part) {
    Span span = {address + part.offset, part.size + slack};
    footprint.all.push_back(span);
    for (auto [warp, spans] : llvm::enumerate(footprint.byWarp))
      if (shape.sharing == Sharing::AllWarps ||
          int64_t(warp) == (shape.sharing == Sharing::ByRows ? holder : 0))
        spans.push_back(span);
  };
  if (auto tmem = dyn_cast<TmemType>(shape.storage))
    forEachPart(tmem, add);
  else
    forEachPart(cast<SmemType>(shape.storage), shape.registers, add);
  mergeNeighbours(footprint.all);
  llvm::for_each(footprint.byWarp, mergeNeighbours);
  return entry->second;
}

/// Whether what one warp touches in both ways, it touches with the same lane.
bool Footprints::useSameLanes(const Shape &a, const Shape &b) {
  if (a.sharing != b.sharing || a.sharing == Sharing::AllWarps)
    return false;
  if (!a.registers || !b.registers)
    return true;
  auto describe = [](const Shape &shape) {
    SmemLayout layout = cast<SmemType>(shape.storage).getLayout();
    auto tile = cast<RankedTensorType>(shape.registers);
    return std::tuple(tile.getEncoding(), tile.getRank(), layout.elementBits,
                      layout.swizzle, layout.rowPitch());
  };
  // Four lanes of a fragment share the value of a row.
  TileLayout layout = getTileLayout(cast<RankedTensorType>(a.registers));
  return describe(a) == describe(b) &&
         (layout.columns || layout.lanesPerRow == 1);
}

Overlap Footprints::computeOverlap(int earlier, int later) const {
  const Footprint &a = footprints[earlier], &b = footprints[later];
  int64_t shared = countShared(a.all, b.all);
  Overlap overlap = {
      .any = shared > 0,
      .acrossThreads = !isExact(earlier) || !isExact(later) ||
                       !useSameLanes(shapes[a.shape], shapes[b.shape]),
      .covers = isExact(later) && shared == countShared(a.all, a.all)};
  for (int first = 0; shared && first < kWarpgroupWarps; ++first)
    for (int second = 0; second < kWarpgroupWarps; ++second)
      overlap.acrossThreads |=
          first != second && countShared(a.byWarp[first], b.byWarp[second]);
  return overlap;
}
