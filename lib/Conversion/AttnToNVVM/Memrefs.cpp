//===- Memrefs.cpp - Variables, and single elements of global memory ------===//

#include "Lowering.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::lowering;

Value KernelLowering::allocate(Type type) {
  OpBuilder::InsertionGuard guard(builder());
  builder().setInsertionPointToStart(entry);
  return emit<LLVM::AllocaOp>(getPointerType(Space::Generic), type, i32(1));
}

/// An i1 takes a byte.
static Type getStoredType(Type element) {
  return element.isInteger(1) ? builder().getI8Type() : getScalarType(element);
}

void KernelLowering::lower(memref::AllocaOp op) {
  arrays[op].address = allocate(getStoredType(op.getType().getElementType()));
}

void KernelLowering::lower(CursorOp op) {
  arrays[op].address = allocate(builder().getI32Type());
  emit<LLVM::StoreOp>(i32(0), arrays[op].address);
}

void KernelLowering::lower(memref::DimOp op) {
  int64_t dimension = *getConstantIntValue(op.getIndex());
  values[op] = {i32(arrays[op.getSource()].sizes[dimension])};
}

Value KernelLowering::getElementAddress(Value memory, ArrayRef<Expr> indices) {
  const Array &array = arrays[memory];
  Expr offset = i64(0);
  for (auto [index, stride] : llvm::zip_equal(indices, array.strides))
    offset = offset + Expr(i64(index)) * stride;
  Type element = cast<MemRefType>(memory.getType()).getElementType();
  return emit<LLVM::GEPOp>(array.address.getType(), getStoredType(element),
                           array.address, ValueRange{i64(offset)});
}

void KernelLowering::lower(memref::LoadOp op) {
  auto indices = llvm::to_vector_of<Expr>(parts(op.getIndices()));
  Expr loaded = emit<LLVM::LoadOp>(getStoredType(op.getType()),
                                   getElementAddress(op.getMemRef(), indices));
  values[op] = {(op.getType().isInteger(1) ? loaded != 0 : loaded).value()};
}

void KernelLowering::lower(memref::StoreOp op) {
  auto indices = llvm::to_vector_of<Expr>(parts(op.getIndices()));
  Value value = op.getValueToStore();
  emit<LLVM::StoreOp>(scalar(value).as(getStoredType(value.getType())),
                      getElementAddress(op.getMemRef(), indices));
}
