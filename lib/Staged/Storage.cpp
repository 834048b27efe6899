//===- Storage.cpp - Staged storage, copies and products ------------------===//

#include "attn/Layout/Scales.h"
#include "attn/Staged/Kernel.h"

#include <numeric>

using namespace mlir;

namespace mlir::attn::staged {

static Value toIndex(const Expr &number) {
  return number.as(builder().getIndexType());
}

SmemType swizzled(int64_t rows, int64_t columns, Type element) {
  return inSlabsOf(columns, rows, columns, element);
}

SmemType inSlabsOf(int64_t step, int64_t rows, int64_t columns, Type element) {
  int64_t rowBytes = step * element.getIntOrFloatBitWidth() / 8;
  return SmemType::get(element.getContext(), /*stages=*/0, rows, columns,
                       element, std::gcd(rowBytes, 128), rows);
}

SmemType rowMajor(int64_t rows, int64_t columns, Type element) {
  return SmemType::get(element.getContext(), /*stages=*/0, rows, columns,
                       element, /*swizzle=*/0, rows);
}

Smem region(const Twine &name, SmemType tile, int64_t stages,
            ArrayRef<Smem> overlays, Here here) {
  Located located(here);
  auto type =
      SmemType::get(tile.getContext(), stages, tile.getRows(),
                    tile.getColumns(), tile.getElementType(), tile.getSwizzle(),
                    tile.getRows(), tile.getXorSwizzle());
  return {SmemRegionOp::create(
      builder(), type, name.str(),
      llvm::map_to_vector(overlays, [](Smem other) { return other.value; }),
      /*offset=*/nullptr)};
}

Smem Smem::operator[](const Expr &stage) const {
  return {StageOp::create(builder(), value, stage.value())};
}

static Smem sliceOf(Smem tile, const Expr &row, const Expr &column,
                    int64_t rows, int64_t columns) {
  SmemType whole = tile.type();
  auto type = SmemType::get(whole.getContext(), /*stages=*/0, rows, columns,
                            whole.getElementType(), whole.getSwizzle(),
                            whole.getSwizzle() ? whole.getParentRows() : rows);
  if (type == whole)
    return tile;
  Value first = toIndex(row);
  return {
      SliceOp::create(builder(), type, tile.value, {first, toIndex(column)})};
}

Smem Smem::rows(const Expr &first, int64_t count, Here here) const {
  Located located(here);
  return sliceOf(*this, first, 0, count, type().getColumns());
}

Smem Smem::columns(const Expr &first, int64_t count, Here here) const {
  Located located(here);
  return sliceOf(*this, 0, first, type().getRows(), count);
}

Smem Smem::view(SmemType other, Here here) const {
  Located located(here);
  return other == type() ? *this
                         : Smem{ViewOp::create(builder(), other, value)};
}

Expr Smem::load(RankedTensorType tile, Here here) const {
  Located located(here);
  return TileLoadOp::create(builder(), tile, value);
}

void Smem::store(const Expr &tile, Here here) const {
  Located located(here);
  TileStoreOp::create(builder(), tile.cast(type().getElementType()).value(),
                      value);
}

Expr Smem::loadTransposed(RankedTensorType tile, Here here) const {
  Located located(here);
  return TileLoadOp::create(builder(), tile, value, /*transposed=*/true);
}

void Smem::storeTransposed(const Expr &tile, Here here) const {
  Located located(here);
  TileStoreOp::create(builder(), tile.cast(type().getElementType()).value(),
                      value, /*transposed=*/true);
}

Expr Smem::get(const Expr &row, const Expr &column, Here here) const {
  Located located(here);
  Value first = toIndex(row);
  return SmemLoadOp::create(builder(), type().getElementType(), value,
                            {first, toIndex(column)});
}

void Smem::set(const Expr &element, const Expr &row, const Expr &column,
               Here here) const {
  Located located(here);
  Value stored = element.as(type().getElementType()), first = toIndex(row);
  SmemStoreOp::create(builder(), stored, value, {first, toIndex(column)});
}

Tmem tmemTile(const Twine &name, TmemType tile, int64_t stages,
              ArrayRef<Tmem> overlays, Here here) {
  Located located(here);
  auto type = TmemType::get(tile.getContext(), stages, tile.getRows(),
                            tile.getColumns(), tile.getElementType(),
                            tile.getFolded(), tile.getScales());
  return {TmemTileOp::create(
      builder(), type, name.str(),
      llvm::map_to_vector(overlays, [](Tmem other) { return other.value; }),
      /*offset=*/nullptr)};
}

Tmem tmemTile(const Twine &name, int64_t stages, int64_t rows, int64_t columns,
              Here here) {
  auto tile = TmemType::get(builder().getContext(), /*stages=*/0, rows, columns,
                            builder().getF32Type(), /*folded=*/rows == 64);
  return tmemTile(name, tile, stages, {}, here);
}

Tmem Tmem::operator[](const Expr &stage) const {
  return {StageOp::create(builder(), value, stage.value())};
}

static TmemType fullHeight(int64_t columns, Type element) {
  return TmemType::get(element.getContext(), /*stages=*/0, kWarpgroupThreads,
                       columns, element, /*folded=*/false);
}

Tmem Tmem::columns(const Expr &first, int64_t count, Here here) const {
  Located located(here);
  if (count == type().getColumns())
    return *this;
  Value row = toIndex(0);
  return {SliceOp::create(builder(),
                          TmemType::get(type().getContext(), /*stages=*/0,
                                        type().getRows(), count,
                                        type().getElementType(),
                                        /*folded=*/false, type().getScales()),
                          value, {row, toIndex(first)})};
}

Tmem Tmem::view(int64_t columns, Type element, Here here) const {
  Located located(here);
  return {ViewOp::create(builder(), fullHeight(columns, element), value)};
}

Tmem Tmem::view(TmemType type, Here here) const {
  Located located(here);
  return {ViewOp::create(builder(), type, value)};
}

Expr Tmem::load(Distribution layout, Here here) const {
  Located located(here);
  return TmemLoadOp::create(builder(),
                            tileType(layout, type().getRows(),
                                     type().getColumns(),
                                     type().getElementType()),
                            value);
}

void Tmem::store(const Expr &tile, Here here) const {
  Located located(here);
  TmemStoreOp::create(builder(), tile.cast(type().getElementType()).value(),
                      value);
}

TmemType scalesOf(int64_t rows, int64_t runs, Type element) {
  return TmemType::get(element.getContext(), /*stages=*/0,
                       llvm::alignTo(rows, kScaleRows),
                       llvm::alignTo(runs, kScalesInCell), element,
                       /*folded=*/false, /*scales=*/true);
}

void tmemCopy(Smem source, Tmem destination, Here here) {
  Located located(here);
  TmemCopyOp::create(builder(), source.value, destination.value);
}

void tmemWait(Here here) {
  Located located(here);
  TmemWaitOp::create(builder());
}

static IntegerAttr getClipDimension(const Box &box) {
  return box.clipLength.exists()
             ? builder().getI32IntegerAttr(int32_t(box.clipDimension))
             : nullptr;
}

void tmaLoad(const Box &box, Smem tile, const Slot &slot, bool multicast,
             Eviction eviction, Here here) {
  Located located(here);
  auto start = llvm::map_to_vector(box.start, toIndex);
  TmaLoadOp::create(builder(), box.array.value, start, box.sides,
                    getClipDimension(box), toIndex(box.clipLength), tile.value,
                    slot.value.value(), /*signalIndex=*/nullptr, multicast,
                    eviction);
}

void tmaLoad(const Box &box, Smem tile, Barrier barrier, const Expr &index,
             bool multicast, Eviction eviction, Here here) {
  Located located(here);
  auto start = llvm::map_to_vector(box.start, toIndex);
  Value length = toIndex(box.clipLength);
  TmaLoadOp::create(builder(), box.array.value, start, box.sides,
                    getClipDimension(box), length, tile.value, barrier.value,
                    toIndex(index), multicast, eviction);
}

void tmaGather(Array array, ArrayRef<Expr> rows, const Expr &column, Smem tile,
               const Slot &slot, Eviction eviction, Here here) {
  Located located(here);
  auto indices = llvm::map_to_vector(rows, toIndex);
  indices.push_back(toIndex(column));
  TmaGatherOp::create(builder(), array.value, indices, tile.value,
                      slot.value.value(), /*signalIndex=*/nullptr, eviction);
}

void tmaPrefetch(const Box &box, Here here) {
  Located located(here);
  auto start = llvm::map_to_vector(box.start, toIndex);
  TmaPrefetchOp::create(builder(), box.array.value, start, box.sides,
                        getClipDimension(box), toIndex(box.clipLength));
}

template <typename Op>
static void storeBox(const Box &box, Smem tile) {
  auto start = llvm::map_to_vector(box.start, toIndex);
  Op::create(builder(), box.array.value, start, box.sides,
             getClipDimension(box), toIndex(box.clipLength), tile.value);
}

void tmaStore(const Box &box, Smem tile, Here here) {
  Located located(here);
  storeBox<TmaStoreOp>(box, tile);
}

void tmaAdd(const Box &box, Smem tile, Here here) {
  Located located(here);
  storeBox<TmaAddOp>(box, tile);
}

void tmaWait(int64_t pending, Here here) {
  Located located(here);
  TmaWaitOp::create(builder(), pending);
}

void tmaWaitLanded(int64_t pending, Here here) {
  Located located(here);
  TmaWaitLandedOp::create(builder(), pending);
}

void convert(Smem source, Smem destination, bool transposed, bool interleaved,
             Here here) {
  Located located(here);
  SmemConvertOp::create(builder(), source.value, destination.value, transposed,
                        interleaved);
}

Expr fetch(Array array, ArrayRef<Expr> start, int64_t rows, int64_t columns,
           bool unaligned, Here here) {
  Located located(here);
  auto type = builder().getType<StagedType>(rows, columns,
                                            array.type().getElementType());
  return FetchOp::create(builder(), type, array.value,
                         llvm::map_to_vector(start, toIndex), unaligned)
      .getResult();
}

void deposit(const Expr &fetched, Smem tile, Here here) {
  Located located(here);
  DepositOp::create(builder(), fetched.value(), tile.value);
}

/// Unless its type allows rows that start and end on multiples of 16 bytes.
static bool isUnaligned(Array array) {
  MemRefType type = array.type();
  int64_t columns = type.getShape().back();
  return !explainTmaObstacle(type).empty() ||
         (ShapedType::isStatic(columns) &&
          columns * type.getElementTypeBitWidth() % kVectorBits != 0);
}

void gather(const NamedRow &row, Smem tile, const Slot &slot, Here here) {
  Located located(here);
  auto indices = llvm::map_to_vector(row.indices, toIndex);
  GatherOp::create(builder(), row.array.value, indices, row.column,
                   row.condition.value(), tile.value, slot.value.value(),
                   /*signalIndex=*/nullptr)
      .setUnaligned(isUnaligned(row.array));
}

void gatherScaled(const NamedRow &row, ArrayRef<Expr> factors, Smem tile,
                  Here here) {
  Located located(here);
  auto indices = llvm::map_to_vector(row.indices, toIndex);
  auto values = llvm::map_to_vector(factors, std::mem_fn(&Expr::value));
  GatherScaledOp::create(builder(), row.array.value, indices, row.column,
                         row.condition.value(), values, tile.value)
      .setUnaligned(isUnaligned(row.array));
}

void gatherPrefetch(const NamedRow &row, Here here) {
  Located located(here);
  auto indices = llvm::map_to_vector(row.indices, toIndex);
  GatherPrefetchOp::create(builder(), row.array.value, indices,
                           row.condition.value());
}

Factor transposed(Smem tile) {
  Factor operand(tile);
  operand.transposed = true;
  return operand;
}

static int64_t getSide(const Factor &operand, bool columns) {
  if (auto tile = dyn_cast<RankedTensorType>(operand.value.getType()))
    return tile.getDimSize(columns);
  auto smem = cast<SmemType>(operand.value.getType());
  return columns != operand.transposed ? smem.getColumns() : smem.getRows();
}

Expr wgmma(const Factor &a, const Factor &b, const Expr &accumulator,
           Here here) {
  Located located(here);
  auto type = builder().getType<FutureType>(
      tileType(Distribution::Fragment, getSide(a, /*columns=*/false),
               getSide(b, /*columns=*/true), builder().getF32Type()));
  return WgmmaOp::create(builder(), type, a.value, b.value, accumulator.value(),
                         a.transposed, b.transposed, b.interleaved);
}

Expr await(const Expr &future, Here here) {
  Located located(here);
  return WgmmaWaitOp::create(builder(), future.value());
}

void mma(Tmem accumulator, const Factor &a, const Factor &b,
         const Expr &accumulate, Here here) {
  Located located(here);
  Operation *definition = accumulator.value.getDefiningOp();
  while (auto view = dyn_cast<ViewLikeOpInterface>(definition))
    definition = view.getViewSource().getDefiningOp();
  bool pair = cast<KernelOp>(definition->getParentOp()).getPair();
  MmaOp::create(builder(), accumulator.value, a.value, b.value,
                accumulate.is(0) ? nullptr : accumulate.value(), a.transposed,
                b.transposed, accumulator.type().getFolded() && !pair);
}

void mmaScaled(Tmem accumulator, const Factor &a, Tmem aScales, const Factor &b,
               Tmem bScales, const Expr &accumulate, Here here) {
  Located located(here);
  MmaScaledOp::create(builder(), accumulator.value, a.value, aScales.value,
                      b.value, bScales.value,
                      accumulate.is(0) ? nullptr : accumulate.value(),
                      a.transposed, b.transposed);
}

Expr ldmatrixA(const Factor &tile, const Expr &k, int64_t depth, Here here) {
  Located located(here);
  Type type = tileType(Distribution::Fragment, getSide(tile, /*columns=*/false),
                       depth, Smem{tile.value}.type().getElementType());
  return LdMatrixOp::create(builder(), type, tile.value, toIndex(k),
                            tile.transposed);
}

Expr ldmatrixB(const Factor &tile, const Expr &k, int64_t depth, Here here) {
  Located located(here);
  Type type = builder().getType<FragmentsType>(
      depth, getSide(tile, /*columns=*/true),
      Smem{tile.value}.type().getElementType());
  return LdMatrixOp::create(builder(), type, tile.value, toIndex(k),
                            tile.transposed);
}

Expr mmaSync(const Expr &a, const Expr &b, const Expr &accumulator, Here here) {
  Located located(here);
  return MmaSyncOp::create(builder(), a.value(), b.value(),
                           accumulator.value());
}

} // namespace mlir::attn::staged
