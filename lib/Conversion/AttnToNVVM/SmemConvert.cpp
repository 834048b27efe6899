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

/// For a multiple of sixteen rows, after which the swizzle repeats.
static Value below(TypedValue<SmemType> tile, const Expr &address,
                   const Expr &rows) {
  return pointer(address + rows * tile.getType().getLayout().rowPitch(),
                 Space::Shared);
}

// An item is 16 rows of 32 bytes, and a warp takes a few that lie one below the
// other. Neighbouring lanes take neighbouring rows, which the swizzle puts in
// different banks.
void KernelLowering::widen(SmemConvertOp op) {
  auto from = op.getSource(), to = op.getDestination();
  Type word = builder().getI32Type();
  auto widenWords = [&](ArrayRef<Value> words) {
    Type bytePair = VectorType::get(2, builder().getI8Type());
    Values widened;
    for (Value bytes : words)
      for (Value half :
           unpack(bitcast(bytes, VectorType::get(2, builder().getI16Type()))))
        widened.push_back(bitcast(widenFp8Pair(bitcast(half, bytePair),
                                               from.getType().getElementType(),
                                               to.getType().getElementType()),
                                  word));
    return pack(widened);
  };
  int64_t warps = position.role.getWarps();
  int64_t rowSets = from.getType().getRows() / 16;
  int64_t strips = from.getType().getColumns() / 32;
  int64_t stacked = std::gcd(rowSets, kInFlight);
  while (stacked > 1 && rowSets / stacked * strips < warps)
    stacked /= 2;
  loop(
      position.warp, rowSets / stacked * strips, warps, [&](const Expr &stack) {
        Expr row = stack / strips * (stacked * 16) + lane % 16;
        Expr column = stack % strips * 32 + lane / 16 * 16;
        Expr source = locate(from, scalar(from), row, column);
        auto items = llvm::map_to_vector(llvm::seq(stacked), [&](int64_t item) {
          return unpack(emit<LLVM::LoadOp>(VectorType::get(4, word),
                                           below(from, source, item * 16),
                                           /*alignment=*/16));
        });
        const Expr halves[] = {locate(to, scalar(to), row, column),
                               locate(to, scalar(to), row, column + 8)};
        for (auto [item, words] : llvm::enumerate(items))
          for (auto [half, destination] : llvm::enumerate(halves))
            emit<LLVM::StoreOp>(widenWords(ArrayRef(words).slice(2 * half, 2)),
                                below(to, destination, int64_t(item) * 16),
                                /*alignment=*/16);
      });
}

// An item is 16 rows of 32 bytes. ldmatrix transposes pairs of bytes, which
// leaves a lane with two columns of four rows for prmt to sort out. Half of the
// lanes take their rows, and half their columns, in the other order: then the
// eight rows of every block lie in different banks.
void KernelLowering::transpose(SmemConvertOp op) {
  auto from = op.getSource(), to = op.getDestination();
  int64_t rowSets = from.getType().getRows() / 16;
  Expr line = lane % 8, flipped = (lane / 8 ^ line / 4) & 1;
  Expr sourceRow =
      op.getInterleaved() ? lane % 16 : line / 2 * 4 + flipped * 2 + line % 2;
  Expr bytes = lane / 16 * 0x1111 ^ 0x6420;
  if (!op.getInterleaved())
    bytes = bytes ^ lane % 4 / 2 * 0x4444;
  SmallVector<Expr> sources;
  for (int64_t column = 0; column < from.getType().getColumns(); column += 32)
    sources.push_back(
        locate(from, scalar(from), sourceRow, column + lane / 16 * 16));

  loop(position.warp, rowSets, position.role.getWarps(),
       [&](const Expr &rowSet) {
         Expr destination = locate(
             to, scalar(to), lane / 16 * 16 + line * 2 + flipped, rowSet * 16);
         for (size_t first = 0; first < sources.size(); first += kInFlight) {
           auto items = llvm::map_to_vector(
               ArrayRef(sources).drop_front(first).take_front(kInFlight),
               [&](const Expr &source) {
                 return loadMatrices(below(from, source, rowSet * 16), 4,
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
