//===- ThreadCopies.cpp - Copies through the registers of threads ---------===//

#include "Lowering.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::lowering;

constexpr int64_t kVectorWords = kVectorBytes / 4;

namespace {
/// Which vectors of a fetched tile a thread holds: one in every `rowStep` rows.
struct OwnVectors {
  OwnVectors(StagedType type, const Expr &thread)
      : vectorColumns(kVectorBytes / getBytes(type.getElementType())),
        rowStep(kWarpgroupThreads * vectorColumns / type.getColumns()),
        row(thread / (type.getColumns() / vectorColumns)),
        column(thread % (type.getColumns() / vectorColumns) * vectorColumns) {}

  int64_t vectorColumns;
  int64_t rowStep;
  Expr row;
  Expr column;
};
} // namespace

Value lowering::locateOffset(const SmemLayout &layout, const Expr &tile,
                             const Expr &own, int64_t fixed) {
  XorSwizzle permutation = layout.permutation;
  int64_t rest =
      fixed % (layout.swizzle ? layout.alignment() : permutation.period());
  Expr offset = own + rest;
  offset = offset ^ (offset >> permutation.shift & permutation.mask());
  return pointer(swizzle(layout, tile + offset) + (fixed - rest),
                 Space::Shared);
}

Expr lowering::isBelow(const Expr &index, const Expr &size) {
  return builder().createOrFold<arith::CmpIOp>(arith::CmpIPredicate::ult,
                                               i32(index), i32(size));
}

Value lowering::loadOrZero(const Expr &condition, Type type, Value address,
                           unsigned alignment) {
  auto yield = [](Value value) { emit<scf::YieldOp>(value); };
  OpBuilder::InsertionGuard guard(builder());
  auto branch = emit<scf::IfOp>(type, condition.value(), /*withElse=*/true);
  builder().setInsertionPointToEnd(branch.thenBlock());
  yield(emit<LLVM::LoadOp>(type, address, alignment));
  builder().setInsertionPointToEnd(branch.elseBlock());
  yield(emit<LLVM::ZeroOp>(type));
  return branch.getResult(0);
}

void KernelLowering::lower(FetchOp op) {
  OwnVectors mine(op.getType(), position.warp * kWarpThreads + lane);
  SmallVector<Expr> sizes = arrays[op.getMemory()].sizes;
  SmallVector<Expr> first = scalars(op.getIndices());
  first.end()[-2] = first.end()[-2] + mine.row;
  first.back() = first.back() + mine.column;
  // The steps from here are the same in all threads, so take no registers.
  Value start = getElementAddress(op.getMemory(), first);
  auto strides = ArrayRef(arrays[op.getMemory()].strides).take_back(2);
  Type bits = builder().getIntegerType(
      op.getType().getElementType().getIntOrFloatBitWidth());
  auto load = [&](int64_t row, int64_t column, Type type, int64_t bytes) {
    SmallVector<Expr> indices = first;
    indices.end()[-2] = indices.end()[-2] + row;
    indices.back() = indices.back() + column;
    Expr inside = true;
    for (auto [index, size] : llvm::zip_equal(indices, sizes))
      inside = inside & isBelow(index, size);
    Value step = i64(strides[0] * row + strides[1] * column);
    return loadOrZero(inside, type,
                      emit<LLVM::GEPOp>(start.getType(), bits, start, step),
                      bytes);
  };

  Type vectorType = VectorType::get(kVectorWords, builder().getI32Type());
  bool narrow =
      op.getUnaligned() ||
      !alignment.startsVector(op.getIndices().back(), op.getMemory().getType());
  Values words;
  for (int64_t row = 0; row < op.getType().getRows(); row += mine.rowStep) {
    auto loadElement = [&](int64_t column) {
      return load(row, column, bits, getBytes(bits));
    };
    Value vector = narrow ? pack(llvm::map_to_vector(
                                llvm::seq(mine.vectorColumns), loadElement))
                          : load(row, 0, vectorType, kVectorBytes);
    llvm::append_range(words, unpack(bitcast(vector, vectorType)));
  }
  values[op] = std::move(words);
}

void KernelLowering::lower(DepositOp op) {
  OwnVectors mine(op.getValue().getType(), position.warp * kWarpThreads + lane);
  SmemLayout layout = op.getDestination().getType().getLayout();
  Expr own = getLinearOffset(layout, mine.row, mine.column);
  ArrayRef<Value> words = parts(op.getValue());
  for (int64_t row = 0; row < layout.rows; row += mine.rowStep) {
    emit<LLVM::StoreOp>(pack(words.take_front(kVectorWords)),
                        locateOffset(layout, scalar(op.getDestination()), own,
                                     layout.linearOffset(row, 0)),
                        kVectorBytes);
    words = words.drop_front(kVectorWords);
  }
}
