//===- SmemConvert.cpp - Widening and transposing 8-bit tiles -------------===//

#include "Lowering.h"

#include <numeric>

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::lowering;

/// This many items are read before any is written, to overlap their latencies.
constexpr int64_t kInFlight = 4;

static Expr locate(TypedValue<SmemType> tile, const Expr &base, const Expr &row,
                   const Expr &column) {
  SmemLayout layout = tile.getType().getLayout();
  return swizzle(layout, base + getLinearOffset(layout, row, column));
}

// An item is 16 elements of a row. Neighbouring lanes take neighbouring rows,
// which the swizzle puts in different banks.
void KernelLowering::widen(SmemConvertOp op) {
  auto from = op.getSource(), to = op.getDestination();
  int64_t rows = from.getType().getRows();
  Type bytePair = VectorType::get(2, builder().getI8Type());
  auto read = [&](const Expr &item) {
    Value address =
        pointer(locate(from, scalar(from), item % rows, item / rows * 16),
                Space::Shared);
    Value words = emit<LLVM::LoadOp>(VectorType::get(4, builder().getI32Type()),
                                     address, /*alignment=*/16);
    return unpack(words);
  };
  auto write = [&](const Expr &item, const Values &words) {
    Values widened;
    for (Value word : words)
      for (Value half :
           unpack(bitcast(word, VectorType::get(2, builder().getI16Type()))))
        widened.push_back(bitcast(widenFp8Pair(bitcast(half, bytePair),
                                               from.getType().getElementType(),
                                               to.getType().getElementType()),
                                  word.getType()));
    for (int64_t half : {0, 1})
      emit<LLVM::StoreOp>(pack(ArrayRef(widened).slice(4 * half, 4)),
                          pointer(locate(to, scalar(to), item % rows,
                                         item / rows * 16 + 8 * half),
                                  Space::Shared),
                          /*alignment=*/16);
  };
  int64_t items = rows * from.getType().getColumns() / 16;
  int64_t threads = position.role.getWarps() * kWarpThreads;
  int64_t batch = items % threads ? 1 : std::gcd(items / threads, kInFlight);
  loop(position.warp * kWarpThreads + lane, items, threads * batch,
       [&](const Expr &first) {
         SmallVector<Values> held;
         for (int64_t next = 0; next < batch; ++next)
           held.push_back(read(first + next * threads));
         for (int64_t next = 0; next < batch; ++next)
           write(first + next * threads, held[next]);
       });
}

// An item is 16 rows of 32 bytes. ldmatrix transposes pairs of bytes, which
// leaves a lane with two columns of four rows for prmt to sort out. Half of the
// lanes take their rows, and half their columns, in the other order: then the
// eight rows of every block lie in different banks.
void KernelLowering::transpose(SmemConvertOp op) {
  auto from = op.getSource(), to = op.getDestination();
  int64_t bands = from.getType().getRows() / 16;
  Expr line = lane % 8, flipped = (lane / 8 ^ line / 4) & 1;
  Expr sourceRow =
      op.getInterleaved() ? lane % 16 : line / 2 * 4 + flipped * 2 + line % 2;
  Expr bytes = lane / 16 * 0x1111 ^ 0x6420;
  if (!op.getInterleaved())
    bytes = bytes ^ lane % 4 / 2 * 0x4444;
  // Sixteen rows on, the swizzle repeats, so most addresses need only a sum.
  auto below = [](TypedValue<SmemType> tile, const Expr &address,
                  const Expr &rows) {
    return pointer(address + rows * tile.getType().getLayout().rowPitch(),
                   Space::Shared);
  };
  SmallVector<Expr> sources;
  for (int64_t column = 0; column < from.getType().getColumns(); column += 32)
    sources.push_back(
        locate(from, scalar(from), sourceRow, column + lane / 16 * 16));

  loop(position.warp, bands, position.role.getWarps(), [&](const Expr &band) {
    Expr destination =
        locate(to, scalar(to), lane / 16 * 16 + line * 2 + flipped, band * 16);
    for (size_t first = 0; first < sources.size(); first += kInFlight) {
      auto items = llvm::map_to_vector(
          ArrayRef(sources).drop_front(first).take_front(kInFlight),
          [&](const Expr &source) {
            return loadMatrices(below(from, source, band * 16), 4,
                                /*transposed=*/true);
          });
      for (auto [item, blocks] : llvm::enumerate(items)) {
        Values sorted;
        for (int pair : {0, 2})
          for (int parity : {0, 0x1111})
            sorted.push_back(
                permute(blocks[pair], blocks[pair + 1], bytes ^ parity));
        storeMatrices(below(to, destination, int64_t(first + item) * 32),
                      sorted);
      }
    }
  });
}

void KernelLowering::lower(SmemConvertOp op) {
  if (op.getTransposed())
    transpose(op);
  else
    widen(op);
}
