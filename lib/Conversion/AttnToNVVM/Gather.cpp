//===- Gather.cpp - Copying rows that threads name ------------------------===//
//
// Each lane works out the address of one row. Shuffles then hand that address
// to a few neighbouring lanes, which copy the row 16 bytes each, so that a warp
// reads whole sectors and spends no registers on other rows' addresses.
//
//===----------------------------------------------------------------------===//

#include "Lowering.h"

#include <deque>
#include <numeric>

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::lowering;

namespace {
/// Which vectors of a gathered tile a thread copies. In each pass, sets of
/// `lanesPerRow` lanes take a row each.
struct OwnVectors {
  OwnVectors(int64_t rows, int64_t warps, int64_t wantedLanes, const Expr &warp,
             const Expr &lane)
      : warpRows(rows / warps), lanesPerRow(wantedLanes),
        passRows(kWarpThreads / lanesPerRow), vector(lane % lanesPerRow) {
    // The warps whose lanes name the same rows divide them.
    int64_t rowSets = std::max<int64_t>(rows / kWarpThreads, 1);
    namer = warp / rowSets * warpRows + lane / lanesPerRow;
    row = warp % rowSets * kWarpThreads + namer;
    isBusy = passRows > warpRows ? lane / lanesPerRow < warpRows : Expr(true);
  }

  /// What the thread that names this one's row of a pass holds in `value`.
  Expr receive(const Expr &value, int64_t passRow) const {
    return shuffle(value, NVVM::ShflKind::idx, namer + passRow);
  }
  Expr receiveAddress(const Expr &address, int64_t passRow) const {
    Type halves = VectorType::get(2, builder().getI32Type());
    Values words = unpack(bitcast(address.value(), halves));
    for (Value &word : words)
      word = receive(word, passRow).value();
    return bitcast(pack(words), builder().getI64Type());
  }

  int64_t warpRows, lanesPerRow, passRows;
  /// For the first pass: the lane that names the row, and its number in the
  /// tile.
  Expr namer, row;
  Expr vector, isBusy;
};
} // namespace

/// The least that `cp.async` copies.
constexpr int64_t kWordBytes = 4;

/// Whether the rows are dense, and start and end on whole words.
static Expr hasWholeWords(const Array &array, int64_t bytes) {
  Expr elements = i64(array.sizes.back());
  for (const Expr &stride : llvm::drop_end(array.strides))
    elements = elements | i64(stride);
  Expr address = emit<LLVM::PtrToIntOp>(builder().getI64Type(), array.address);
  return (array.strides.back() == 1) &
         (((address | elements * bytes) & (kWordBytes - 1)) == 0);
}

namespace {
/// For rows that have no whole words. The threads that name a row alternate
/// over its elements.
struct ElementCopy {
  /// Stores what `convert` makes of each element of the tile's columns from
  /// `begin` below `end`, or of 0 for one that does not exist.
  void run(int64_t begin, int64_t end,
           function_ref<Value(const Expr &, Value)> convert) const {
    Expr row = thread % layout.rows;
    loop(thread / layout.rows + begin, end, threads / layout.rows,
         [&](const Expr &own) {
           Expr column = own + firstColumn;
           Expr exists = (named != 0) & (column < i32(array.sizes.back()));
           Expr address = named + Expr(i64(column)) * array.strides.back() *
                                      getBytes(element);
           Value loaded =
               loadOrZero(exists, element,
                          emit<LLVM::IntToPtrOp>(getPointerType(Space::Global),
                                                 address.value()),
                          getBytes(element));
           emit<LLVM::StoreOp>(convert(exists, loaded),
                               locateOffset(layout, tile,
                                            getLinearOffset(layout, row, own),
                                            /*fixed=*/0));
         });
  }

  const Array &array;
  /// An integer of the size of the array's elements.
  Type element;
  Expr named;
  int64_t firstColumn;
  SmemLayout layout;
  Expr tile, thread;
  int64_t threads;
};
} // namespace

static Value globalPointer(const Expr &address, int64_t offset) {
  Type type = getPointerType(Space::Global);
  return emit<LLVM::GEPOp>(type, builder().getI8Type(),
                           emit<LLVM::IntToPtrOp>(type, address.value()),
                           ValueRange{i64(offset)});
}

/// Whether the vector `offset` columns after the first of a lane's exists.
static Expr hasColumn(const OwnVectors &mine, int64_t vectorColumns,
                      int64_t offset, const Expr &columns) {
  if (columns.known() >= offset + mine.lanesPerRow * vectorColumns)
    return true;
  return mine.vector * vectorColumns + offset < i32(columns);
}

Expr KernelLowering::nameRow(Value memory, ArrayRef<OpFoldResult> indices,
                             Value condition) {
  SmallVector<Expr> at = scalars(indices);
  Expr exists = scalar(condition);
  for (auto [index, size] : llvm::zip(at, arrays[memory].sizes))
    exists = exists & isBelow(index, size);
  at.push_back(0);
  Expr address = emit<LLVM::PtrToIntOp>(builder().getI64Type(),
                                        getElementAddress(memory, at));
  return select(exists, address, i64(0));
}

void KernelLowering::lower(GatherOp op) {
  SmemLayout layout = op.getTile().getType().getLayout();
  const Array &array = arrays[op.getMemory()];
  int64_t bytes = layout.elementBits / 8, warps = position.role.getWarps();
  int64_t copyBytes = op.getUnaligned() ? kWordBytes : kVectorBytes;
  int64_t vectorColumns = copyBytes / bytes;
  Expr named = nameRow(op.getMemory(), op.getIndices(), op.getCondition());

  auto copyVectors = [&] {
    OwnVectors mine(layout.rows, warps,
                    std::gcd(layout.columns / vectorColumns, 8), position.warp,
                    lane);
    Expr own = getLinearOffset(layout, mine.row, mine.vector * vectorColumns);
    for (int64_t row = 0; row < mine.warpRows; row += mine.passRows) {
      Expr start = mine.receiveAddress(named, row);
      Expr source = start + i64(mine.vector * copyBytes);
      when(mine.isBusy, [&] {
        for (int64_t column = 0; column < layout.columns;
             column += mine.lanesPerRow * vectorColumns) {
          int64_t first = op.getColumn() + column;
          Expr exists = (start != 0) & hasColumn(mine, vectorColumns, first,
                                                 array.sizes.back());
          emit<NVVM::CpAsyncOp>(locateOffset(layout, scalar(op.getTile()), own,
                                             layout.linearOffset(row, column)),
                                globalPointer(source, first * bytes), copyBytes,
                                op.getUnaligned()
                                    ? NVVM::LoadCacheModifierKind::CA
                                    : NVVM::LoadCacheModifierKind::CG,
                                select(exists, i32(copyBytes), i32(0)).value());
        }
      });
    }
  };
  when(op.getUnaligned() ? hasWholeWords(array, bytes) : true, copyVectors,
       [&] {
         ElementCopy{array,
                     builder().getIntegerType(layout.elementBits),
                     named,
                     op.getColumn(),
                     layout,
                     scalar(op.getTile()),
                     position.warp * kWarpThreads + lane,
                     warps * kWarpThreads}
             .run(0, layout.columns,
                  [](const Expr &, Value element) { return element; });
         lower(ProxyFenceOp());
       });
  emit<NVVM::CpAsyncMBarrierArriveOp>(
      pointer(getBarrierAddress(op.getSignal(), op.getSignalIndex()),
              Space::Shared),
      /*noinc=*/false);
}

/// Sixteen 8-bit floats times `factor`, as two vectors of 16 bytes.
static Values widenVector(Value vector, const Expr &factor, Type from,
                          Type to) {
  Type bytePair = VectorType::get(2, builder().getI8Type());
  Type halves = VectorType::get(2, builder().getI16Type());
  Expr factors = pack({factor.value(), factor.value()});
  Values words;
  for (Value word : unpack(vector))
    for (Value half : unpack(bitcast(word, halves))) {
      Expr wide =
          widenFp8Pair(bitcast(half, bytePair), from, builder().getF32Type());
      Value product = emit<arith::MulFOp>(wide.value(), factors.value());
      words.push_back(bitcast(narrowPair(product, to), word.getType()));
    }
  return {pack(ArrayRef(words).take_front(4)),
          pack(ArrayRef(words).take_back(4))};
}

/// Sixteen bytes from `offset` in a row of so many, or else zeros.
static Value loadWordByWord(const OwnVectors &mine, const Expr &exists,
                            const Expr &source, int64_t offset,
                            const Expr &rowBytes) {
  Values words;
  for (int64_t end = offset + kVectorBytes; offset < end; offset += kWordBytes)
    words.push_back(loadOrZero(
        exists & hasColumn(mine, kVectorBytes, offset, rowBytes),
        builder().getI32Type(), globalPointer(source, offset), kWordBytes));
  return pack(words);
}

void KernelLowering::lower(GatherScaledOp op) {
  SmemType tile = op.getTile().getType();
  SmemLayout layout = tile.getLayout();
  const Array &array = arrays[op.getMemory()];
  Type from = op.getMemory().getType().getElementType();
  int64_t run = layout.columns / int64_t(op.getFactors().size());
  int64_t warps = position.role.getWarps();
  // Four lanes write 128 bytes, and the swizzle keeps two rows' banks apart.
  OwnVectors mine(layout.rows, warps, std::gcd(run / kVectorBytes, 4),
                  position.warp, lane);
  Expr named = nameRow(op.getMemory(), op.getIndices(), op.getCondition());
  Expr own = getLinearOffset(layout, mine.row, mine.vector * kVectorBytes);
  Expr columns = array.sizes.back();

  struct Load {
    int64_t row, column;
    Expr exists;
    Value vector;
  };
  auto finish = [&](const Load &load) {
    Expr factor =
        mine.receive(scalar(op.getFactors()[load.column / run]), load.row);
    Values wide = widenVector(load.vector, select(load.exists, factor, 0.0),
                              from, tile.getElementType());
    when(mine.isBusy, [&] {
      for (auto [half, data] : llvm::enumerate(wide))
        emit<LLVM::StoreOp>(
            data,
            locateOffset(layout, scalar(op.getTile()), own,
                         layout.linearOffset(load.row, load.column + 8 * half)),
            kVectorBytes);
    });
  };

  auto copyVectors = [&] {
    // Each load in flight takes four registers.
    size_t most = position.role.getRegisters().value_or(255) >= 72 ? 8 : 4;
    std::deque<Load> inFlight;
    Type vectorType = VectorType::get(4, builder().getI32Type());
    for (int64_t row = 0; row < mine.warpRows; row += mine.passRows) {
      Expr start = mine.receiveAddress(named, row);
      Expr source = start + i64(mine.vector * kVectorBytes);
      for (int64_t column = 0; column < layout.columns;
           column += mine.lanesPerRow * kVectorBytes) {
        if (inFlight.size() == most) {
          finish(inFlight.front());
          inFlight.pop_front();
        }
        int64_t first = op.getColumn() + column;
        Expr exists = mine.isBusy & (start != 0) &
                      hasColumn(mine, kVectorBytes, first, columns);
        inFlight.push_back(
            {row, column, exists,
             op.getUnaligned()
                 ? loadWordByWord(mine, exists, source, first, columns)
                 : loadOrZero(exists, vectorType, globalPointer(source, first),
                              kVectorBytes)});
      }
    }
    llvm::for_each(inFlight, finish);
  };
  when(op.getUnaligned() ? hasWholeWords(array, 1) : true, copyVectors, [&] {
    ElementCopy copy{array,
                     builder().getI8Type(),
                     named,
                     op.getColumn(),
                     layout,
                     scalar(op.getTile()),
                     position.warp * kWarpThreads + lane,
                     warps * kWarpThreads};
    for (auto [number, factor] : llvm::enumerate(op.getFactors()))
      copy.run(int64_t(number) * run, int64_t(number + 1) * run,
               [&](const Expr &exists, Value element) {
                 Expr wide = unpack(widenFp8Pair(pack({element, element}), from,
                                                 builder().getF32Type()))[0];
                 Value product =
                     (wide * select(exists, scalar(factor), 0.0)).value();
                 return unpack(narrowPair(pack({product, product}),
                                          tile.getElementType()))[0];
               });
  });
}

void KernelLowering::lower(GatherPrefetchOp op) {
  constexpr int64_t kLineBytes = 128;
  MemRefType memory = op.getMemory().getType();
  int64_t last = (memory.getShape().back() * getStoredBits(memory) - 1) / 8;
  Expr start = nameRow(op.getMemory(), op.getIndices(), op.getCondition());
  when(start != 0, [&] {
    // A row need not start a line, so its last byte may lie in a further one.
    for (int64_t offset = 0; offset < last + kLineBytes; offset += kLineBytes)
      emit<NVVM::PrefetchOp>(
          NVVM::PrefetchCacheLevelAttr::get(builder().getContext(),
                                            NVVM::PrefetchCacheLevel::L2),
          /*evictPriority=*/nullptr,
          globalPointer(start, std::min(offset, last)), /*predicate=*/Value(),
          /*tensormap=*/false);
  });
}
