//===- IndexList.cpp - Indices that are values or numbers -----------------===//

#include "attn/Dialect/IR/Attn.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::attn;

SmallVector<OpFoldResult> attn::joinIndices(ValueRange operands,
                                            ArrayRef<int64_t> numbers,
                                            MLIRContext *context) {
  if (numbers.empty())
    return llvm::to_vector_of<OpFoldResult>(operands);
  return getMixedValues(numbers, operands, context);
}

OpFoldResult attn::joinIndex(Value operand, ArrayRef<int64_t> numbers,
                             MLIRContext *context) {
  if (operand || numbers.empty())
    return operand;
  return getAsIndexOpFoldResult(context, numbers.front());
}

static bool foldList(IndexList list, MLIRContext *context) {
  SmallVector<Value> operands;
  SmallVector<int64_t> numbers;
  for (OpFoldResult index :
       joinIndices(OperandRange(list.operands), list.numbers, context)) {
    std::optional<int64_t> number = getConstantIntValue(index);
    bool isNumber = number && llvm::isInt<32>(*number);
    numbers.push_back(isNumber ? *number : ShapedType::kDynamic);
    if (!isNumber)
      operands.push_back(cast<Value>(index));
  }
  if (operands.size() == list.operands.size())
    return false;
  list.operands.assign(operands);
  list.numbers = std::move(numbers);
  return true;
}

LogicalResult attn::foldIndices(Operation *op) {
  auto indexed = dyn_cast<IndexedOpInterface>(op);
  bool changed = false;
  // Shortening one list moves the operands of the next, so ask for it afresh.
  for (size_t list : llvm::seq(indexed ? indexed.getIndexLists().size() : 0))
    changed |= foldList(indexed.getIndexLists()[list], op->getContext());
  return success(changed);
}

LogicalResult attn::detail::verifyIndexLists(Operation *op) {
  for (const IndexList &list : cast<IndexedOpInterface>(op).getIndexLists()) {
    if (list.isSingle && list.numbers.size() > 1)
      return op->emitOpError("takes one index, not ") << list.numbers.size();
    size_t gaps = llvm::count(list.numbers, ShapedType::kDynamic);
    if (!list.numbers.empty() && gaps != list.operands.size())
      return op->emitOpError("has room for ")
             << gaps << " run-time indices, but got " << list.operands.size();
    for (int64_t number : list.numbers)
      if (ShapedType::isStatic(number) && !llvm::isInt<32>(number))
        return op->emitOpError("has the index ")
               << number << ", which does not fit 32 bits";
  }
  return success();
}
