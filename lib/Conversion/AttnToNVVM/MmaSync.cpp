//===- MmaSync.cpp - mma.sync, and reading its operands -------------------===//

#include "Lowering.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::lowering;

/// The sides of what one `ldmatrix.x4` reads, and M and K of an `mma.sync`.
constexpr int64_t kBlock = 16;

/// What `ldmatrix` gives for the 16x16 block at (`side`, `k`) of a K-major
/// tile, read one element at a time, and so from any `k`.
static Values loadBlockNarrowly(const SmemLayout &layout, const Expr &tile,
                                const Expr &side, const Expr &k, bool isA,
                                const Expr &lane) {
  Type half = builder().getI16Type();
  return llvm::map_to_vector(llvm::seq(4), [&](int matrix) {
    int fast = matrix % 2 * 8, slow = matrix / 2 * 8;
    Expr row = side + lane / 4 + (isA ? fast : slow);
    Expr column = k + lane % 4 * 2 + (isA ? slow : fast);
    Values pair = llvm::map_to_vector(llvm::seq(2), [&](int next) -> Value {
      return emit<LLVM::LoadOp>(
          half, locateOffset(layout, tile,
                             getLinearOffset(layout, row, column + next),
                             /*fixed=*/0));
    });
    return bitcast(pack(pair), builder().getI32Type());
  });
}

// Each 16x16 block is four matrices of 8x8, and eight lanes point at the rows
// of each. mma.sync wants A's with M changing first, and B's with K.
void KernelLowering::lower(LdMatrixOp op) {
  SmemLayout layout = op.getSource().getType().getLayout();
  bool kMajor = op.isKMajor();
  Expr fast = lane / 8 % 2 * 8, slow = lane / 16 * 8;
  Expr ownSide = op.isA() ? position.warp * kBlock + fast : slow;
  Expr ownK = scalar(op.getK()) + (op.isA() ? slow : fast);
  int64_t sideStep = op.isA() ? kWarpgroupWarps * kBlock : kBlock;

  Values words;
  for (int64_t side = 0; side < (kMajor ? layout.rows : layout.columns);
       side += sideStep)
    for (int64_t k = 0; k < op.getDepth(); k += kBlock) {
      if (kMajor && !alignment.isMultiple(op.getK(), 8)) {
        llvm::append_range(
            words,
            loadBlockNarrowly(layout, scalar(op.getSource()),
                              (op.isA() ? position.warp * kBlock : 0) + side,
                              scalar(op.getK()) + k, op.isA(), lane));
        continue;
      }
      Expr row = (kMajor ? ownSide : ownK) + lane % 8;
      Expr column = kMajor ? ownK + k : ownSide + side;
      Value address = locateOffset(layout, scalar(op.getSource()),
                                   getLinearOffset(layout, row, column),
                                   layout.linearOffset(kMajor ? side : k, 0));
      llvm::append_range(words, loadMatrices(address, 4, !kMajor));
    }
  if (op.isA())
    setWords(op, words);
  else
    values[op] = std::move(words);
}

void KernelLowering::lower(MmaSyncOp op) {
  FragmentsType type = op.getB().getType();
  bool isF16 = type.getElementType().isF16();
  NVVM::MMATypes format = isF16 ? NVVM::MMATypes::f16 : NVVM::MMATypes::bf16;
  // NVVM takes pairs of f16 as vectors, but pairs of bf16 as words.
  Type pair = isF16 ? Type(VectorType::get(2, type.getElementType()))
                    : builder().getI32Type();
  auto asPairs = [&](ValueRange words) {
    return llvm::map_to_vector(words,
                               [&](Value word) { return bitcast(word, pair); });
  };
  Values a = asPairs(words(op.getA())), b = asPairs(parts(op.getB()));
  Values sums(parts(op.getAccumulator()));
  Type result = LLVM::LLVMStructType::getLiteral(
      builder().getContext(), SmallVector<Type>(4, builder().getF32Type()));

  int64_t steps = type.getRows() / kBlock, strips = type.getColumns() / 8;
  for (int64_t step = 0; step < steps; ++step)
    for (int64_t first = 0; first < std::ssize(sums); first += 4) {
      int64_t rowSet = first / 4 / strips, strip = first / 4 % strips;
      Value product = emit<NVVM::MmaOp>(
          result, ArrayRef(a).slice((rowSet * steps + step) * 4, 4),
          ArrayRef(b).slice((strip / 2 * steps + step) * 4 + strip % 2 * 2, 2),
          ArrayRef(sums).slice(first, 4), ArrayRef<int64_t>{kBlock, 8, kBlock},
          /*b1Op=*/std::nullopt, /*intOverflow=*/std::nullopt,
          std::array{format, format},
          std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
      for (int64_t number : llvm::seq<int64_t>(4))
        sums[first + number] = emit<LLVM::ExtractValueOp>(product, number);
    }
  values[op] = std::move(sums);
}
