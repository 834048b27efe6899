//===- SmemConvert.cpp - Widening and transposing 8-bit tiles -------------===//

#include "Lowering.h"

#include <numeric>

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::lowering;

/// Deals `items` out to `workers`. Several are read before any is written, so
/// that the latencies of their loads overlap.
static void shareOut(int64_t items, int64_t workers, const Expr &worker,
                     function_ref<Values(Expr)> read,
                     function_ref<void(Expr, Values)> write) {
  int64_t batch = items % workers ? 1 : std::gcd(items / workers, 4);
  loop(worker, items, workers * batch, [&](const Expr &first) {
    SmallVector<Values> held;
    for (int64_t next = 0; next < batch; ++next)
      held.push_back(read(first + next * workers));
    for (int64_t next = 0; next < batch; ++next)
      write(first + next * workers, held[next]);
  });
}

static Value locate(TypedValue<SmemType> tile, const Expr &base,
                    const Expr &row, const Expr &column) {
  SmemLayout layout = tile.getType().getLayout();
  return pointer(swizzle(layout, base + getLinearOffset(layout, row, column)),
                 Space::Shared);
}

// An item is 16 elements of a row. Neighbouring lanes take neighbouring rows,
// which the swizzle puts in different banks.
void KernelLowering::widen(SmemConvertOp op) {
  auto from = op.getSource(), to = op.getDestination();
  int64_t rows = from.getType().getRows();
  Type bytePair = VectorType::get(2, builder().getI8Type());
  auto read = [&](const Expr &item) {
    Value address = locate(from, scalar(from), item % rows, item / rows * 16);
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
      emit<LLVM::StoreOp>(
          pack(ArrayRef(widened).slice(4 * half, 4)),
          locate(to, scalar(to), item % rows, item / rows * 16 + 8 * half),
          /*alignment=*/16);
  };
  shareOut(rows * from.getType().getColumns() / 16,
           position.role.getWarps() * kWarpThreads,
           position.warp * kWarpThreads + lane, read, write);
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
  auto read = [&](const Expr &item) {
    return loadMatrices(locate(from, scalar(from),
                               item % bands * 16 + sourceRow,
                               item / bands * 32 + lane / 16 * 16),
                        4, /*transposed=*/true);
  };
  auto write = [&](const Expr &item, const Values &blocks) {
    Values sorted;
    for (int first : {0, 2})
      for (int parity : {0, 0x1111})
        sorted.push_back(
            permute(blocks[first], blocks[first + 1], bytes ^ parity));
    Expr row = item / bands * 32 + lane / 16 * 16 + line * 2 + flipped;
    storeMatrices(locate(to, scalar(to), row, item % bands * 16), sorted);
  };
  shareOut(bands * from.getType().getColumns() / 32, position.role.getWarps(),
           position.warp, read, write);
}

void KernelLowering::lower(SmemConvertOp op) {
  if (op.getTransposed())
    transpose(op);
  else
    widen(op);
}
