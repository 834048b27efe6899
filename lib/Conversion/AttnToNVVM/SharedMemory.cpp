//===- SharedMemory.cpp - Loads and stores of shared memory ---------------===//

#include "Lowering.h"

#include <numeric>

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::lowering;

static bool usesMatrixInstructions(RankedTensorType tile) {
  TileLayout layout = getTileLayout(tile);
  return layout.columns && !layout.isPerColumn() && layout.lanesPerRow > 1 &&
         getBytes(tile.getElementType()) == 2;
}

void KernelLowering::forEachSmemAccess(TypedValue<SmemType> smem,
                                       RankedTensorType tile, bool transposed,
                                       function_ref<void(Value, Span)> access) {
  SmemLayout layout = smem.getType().getLayout();
  TileLayout threads = getTileLayout(tile);
  Expr base = scalar(smem);
  auto locate = [&](const Expr &row, const Expr &column) {
    return swizzle(layout, base + getLinearOffset(layout, row, column));
  };
  if (!threads.columns) {
    for (int64_t reg = 0; reg < threads.registers(); ++reg) {
      Expr row = threadRow(threads) + threads.registerPosition(reg).row;
      access(pointer(locate(0, row), Space::Shared), {reg, 1});
    }
    return;
  }

  // In a matrix instruction, each lane points at one row of an 8x8 block.
  bool matrices = usesMatrixInstructions(tile);
  if (transposed) {
    Expr row = matrices ? lane % 8 + lane / 16 * 8 : threadColumn(threads);
    Expr column = matrices ? position.warp * threads.warpRows + (lane & 8)
                           : threadRow(threads);
    for (int64_t reg = 0; reg < threads.registers();) {
      Position at = threads.registerPosition(reg);
      int64_t count = !matrices ? 1 : at.column + 8 == threads.columns ? 4 : 8;
      // The swizzle repeats every eight rows.
      int64_t within = at.column % 8;
      access(pointer(locate(row + within, column + at.row) +
                         (at.column - within) * layout.rowPitch(),
                     Space::Shared),
             {reg, count});
      reg += count;
    }
    return;
  }
  Expr first = matrices ? locate(position.warp * threads.warpRows + lane % 16,
                                 lane / 16 * 8)
                        : locate(threadRow(threads), threadColumn(threads));
  int64_t widest =
      matrices ? 8
      : threads.lanesPerRow > 1
          ? 2
          : std::gcd(kVectorBits / layout.elementBits, threads.columns);
  for (int64_t reg = 0; reg < threads.registers();) {
    Position at = threads.registerPosition(reg);
    int64_t count = matrices && at.column + 8 == threads.columns ? 4 : widest;
    // The swizzle permutes a row's pieces and repeats every eight rows, so only
    // the offset within a slab takes part in the XOR.
    int64_t offset = layout.linearOffset(at.row, at.column);
    int64_t inSlab = layout.swizzle ? offset % layout.swizzle : 0;
    access(pointer((first ^ inSlab) + (offset - inSlab), Space::Shared),
           {reg, count});
    reg += count;
  }
}

static NVVM::LdStMatrixShapeAttr getMatrixShape() {
  return NVVM::LdStMatrixShapeAttr::get(builder().getContext(), 8, 8);
}

Values lowering::loadMatrices(Value address, int64_t count, bool transposed) {
  Type word = builder().getI32Type();
  Value blocks = emit<NVVM::LdMatrixOp>(
      LLVM::LLVMStructType::getLiteral(word.getContext(),
                                       SmallVector<Type>(count, word)),
      address, count, transposed ? NVVM::MMALayout::col : NVVM::MMALayout::row,
      getMatrixShape(), NVVM::LdStMatrixEltType::B16);
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t number) -> Value {
    return emit<LLVM::ExtractValueOp>(blocks, number);
  });
}

void lowering::storeMatrices(Value address, ValueRange words, bool transposed) {
  emit<NVVM::StMatrixOp>(
      address, words, transposed ? NVVM::MMALayout::col : NVVM::MMALayout::row,
      getMatrixShape(), NVVM::LdStMatrixEltType::B16);
}

void KernelLowering::lower(TileLoadOp op) {
  RankedTensorType tile = op.getType();
  Type element = getScalarType(tile.getElementType());
  bool matrices = usesMatrixInstructions(tile);
  Values loaded;
  forEachSmemAccess(
      op.getSource(), tile, op.getTransposed(),
      [&](Value address, Span registers) {
        Type type = registers.size > 1
                        ? VectorType::get(registers.size, element)
                        : element;
        llvm::append_range(
            loaded,
            matrices
                ? loadMatrices(address, registers.size / 2, op.getTransposed())
                : unpack(emit<LLVM::LoadOp>(
                      type, address, registers.size * getBytes(element))));
      });
  if (matrices)
    setWords(op, loaded);
  else
    setElements(op, loaded);
}

void KernelLowering::lower(TileStoreOp op) {
  RankedTensorType tile = op.getValue().getType();
  TileLayout layout = getTileLayout(tile);
  int64_t elementBytes = getBytes(tile.getElementType());
  bool matrices = usesMatrixInstructions(tile);
  // Whole words keep narrow elements in the registers that they are packed in.
  bool inWords = matrices || (!op.getTransposed() && elementBytes < 4 &&
                              layout.lanesPerRow == 1 && layout.columns &&
                              layout.columns % 4 == 0);
  Values source = inWords ? words(op.getValue()) : elements(op.getValue());
  int64_t perValue = inWords ? 4 / elementBytes : 1;
  when(holdsFirstCopy(layout), [&] {
    forEachSmemAccess(
        op.getDestination(), tile, op.getTransposed(),
        [&](Value address, Span span) {
          ArrayRef<Value> run = ArrayRef(source).slice(span.offset / perValue,
                                                       span.size / perValue);
          if (matrices)
            storeMatrices(address, run, op.getTransposed());
          else
            emit<LLVM::StoreOp>(run.size() > 1 ? pack(run) : run.front(),
                                address, span.size * elementBytes);
        });
  });
}

void KernelLowering::accessElement(TypedValue<SmemType> smem, OpFoldResult row,
                                   OpFoldResult column,
                                   function_ref<void(Value)> access) {
  SmemLayout layout = smem.getType().getLayout();
  auto isBelow = [&](OpFoldResult index, int64_t size) -> Expr {
    return builder().createOrFold<arith::CmpIOp>(arith::CmpIPredicate::ult,
                                                 i32(scalar(index)), i32(size));
  };
  Expr inside = isBelow(row, layout.rows);
  when(inside & isBelow(column, layout.columns), [&] {
    Expr offset = getLinearOffset(layout, scalar(row), scalar(column));
    access(pointer(swizzle(layout, scalar(smem) + offset), Space::Shared));
  });
}

void KernelLowering::lower(SmemLoadOp op) {
  Type type = getScalarType(op.getType());
  staged::Var loaded = Expr(0).as(type);
  accessElement(
      op.getSource(), op.getRow(), op.getColumn(),
      [&](Value address) { loaded = emit<LLVM::LoadOp>(type, address); });
  values[op] = {loaded.value()};
}

void KernelLowering::lower(SmemStoreOp op) {
  accessElement(op.getDestination(), op.getRow(), op.getColumn(),
                [&](Value address) {
                  emit<LLVM::StoreOp>(scalar(op.getValue()).value(), address);
                });
}
