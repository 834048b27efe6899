//===- Support.cpp - Which attention ops have a schedule ------------------===//

#include "Common/UserCode.h"
#include "attn/Schedules.h"
#include "attn/Staged/Derivative.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::attn;

template <typename... Arguments>
static llvm::Error refuse(const char *reason, Arguments &&...arguments) {
  return llvm::createStringError(
      llvm::formatv(reason, std::forward<Arguments>(arguments)...).str());
}

static llvm::Error checkHeadSize(StringRef name, int64_t size, int64_t most) {
  if (size > 0 && size <= most && size % 8 == 0)
    return llvm::Error::success();
  return refuse("the head size of {0} is {1}, but must be a multiple of 8 up "
                "to {2}; the nearest is {3}",
                name, size, most,
                std::clamp<int64_t>(llvm::alignTo(size, 8), 8, most));
}

static llvm::Error checkElementTypes(AttentionOpInterface op) {
  Type query = getElementTypeOrSelf(op.getQuery());
  Type key = getElementTypeOrSelf(op.getKey());
  Type value = getElementTypeOrSelf(op.getValue());
  Type output = getElementTypeOrSelf(op.getOutput());
  if (!isa<Float16Type, BFloat16Type, Float8E4M3FNType>(query))
    return refuse("query is {0}, but must be f16, bf16 or f8E4M3FN", query);
  if (op.getQScales() && isa<Float8E4M3FNType>(query))
    query = BFloat16Type::get(op.getContext());
  bool inParts =
      op.getKScales() || op.getVScales() || op.getKTail() || op.getVTail();
  if (!inParts &&
      (key != value || (key != query && !isa<Float8E4M3FNType>(key))))
    return refuse("key and value are {0} and {1}, but must both be {2}, as "
                  "query is, or both f8E4M3FN",
                  key, value, query);
  if (!isa<Float16Type, BFloat16Type>(output))
    return refuse("output is {0}, but must be f16 or bf16", output);
  if (!isa<AttentionBackwardOp>(op))
    return llvm::Error::success();
  if (isa<Float8E4M3FNType>(key))
    return refuse("f8E4M3FN inputs have no gradients");
  for (const auto &[spec, array, dimensions] : getNamedOperands(op))
    if (Type own = getElementTypeOrSelf(array); spec.isMatrix && own != query)
      return refuse("{0} is {1}, but gradients need it to be {2}, as query is",
                    spec.name, own, query);
  return llvm::Error::success();
}

static int64_t getColumns(Value array) {
  return cast<ShapedType>(array.getType()).getShape().back();
}

/// For Q, K or V, if any of the three has scales or a tail.
static llvm::Error checkParts(StringRef name, Value first, Value scales,
                              Value tail, Type widened) {
  for (Value part : {first, tail})
    if (Type element = part ? getElementTypeOrSelf(part) : widened;
        element != widened && !isa<Float8E4M3FNType>(element))
      return refuse("a part of {0} is {1}, but must be {2} or f8E4M3FN", name,
                    element, widened);
  int64_t columns = getColumns(first);
  if (tail && columns % 64)
    return refuse("{0} has {1} columns before its tail, but needs a multiple "
                  "of 64",
                  name, columns);
  if (!scales)
    return llvm::Error::success();
  if (Type element = getElementTypeOrSelf(first);
      !isa<Float8E4M3FNType>(element))
    return refuse("{0} has scales, so must be f8E4M3FN, not {1}", name,
                  element);
  if (Type element = getElementTypeOrSelf(scales);
      !isa<Float32Type, Float8E8M0FNUType>(element))
    return refuse("the scales of {0} are {1}, but must be f32 or f8E8M0FNU",
                  name, element);
  if (int64_t run = columns / getColumns(scales); run < columns && run % 16)
    return refuse("each scale of {0} covers {1} columns, but must cover a "
                  "multiple of 16, or all",
                  name, run);
  return llvm::Error::success();
}

static llvm::Error checkParts(AttentionOpInterface op) {
  if (!op.getQScales() && !op.getKScales() && !op.getVScales() &&
      !op.getKTail() && !op.getVTail())
    return llvm::Error::success();
  Type widened = getElementTypeOrSelf(op.getQuery());
  if (isa<Float8E4M3FNType>(widened))
    widened = BFloat16Type::get(op.getContext());
  if (llvm::Error error =
          checkParts("query", op.getQuery(), op.getQScales(), {}, widened))
    return error;
  if (llvm::Error error = checkParts("key", op.getKey(), op.getKScales(),
                                     op.getKTail(), widened))
    return error;
  return checkParts("value", op.getValue(), op.getVScales(), op.getVTail(),
                    widened);
}

llvm::Error attn::checkSupported(AttentionOpInterface op, Target) {
  constexpr int64_t kWidestKey = 576, kWidestValue = 512;
  if (isa<AttentionBackwardOp>(op))
    if (Operation *inner = staged::findUndifferentiable(op.getScore()))
      return refuse(
          "the derivative of the '{0}' in the score region is not known",
          inner->getName());
  if (op.getBatchInvariant() && op.getDropoutP())
    return refuse("batch_invariant cannot go with dropout, which depends on a "
                  "row's position in the batch");
  for (const NamedOperand &operand : getNamedOperands(op)) {
    if (!operand.spec.isMatrix ||
        !llvm::is_contained({"d", "dv"}, operand.dimensions.back()))
      continue;
    StringRef name = operand.spec.name;
    int64_t size = cast<ShapedType>(operand.value.getType()).getShape().back();
    int64_t most = operand.dimensions.back() == "d" ? kWidestKey : kWidestValue;
    if (llvm::Error error = checkHeadSize(name, size, most))
      return error;
  }
  if (llvm::Error error = checkElementTypes(op))
    return error;
  if (llvm::Error error = checkParts(op))
    return error;
  for (const auto &[spec, value, dimensions] : getNamedOperands(op))
    if (auto type = dyn_cast<MemRefType>(value.getType());
        type && spec.isMatrix && spec.isWritten)
      if (std::string obstacle = explainTmaObstacle(type); !obstacle.empty())
        return refuse("{0} {1}", spec.name, obstacle);
  for (Region &region : op->getRegions())
    for (Operation &inner : region.getOps())
      if (!schedules::canInline(&inner))
        return refuse("a kernel cannot compute the '{0}' in the {1} region",
                      inner.getName(),
                      &region == &op.getScore() ? "score" : "mask");
  return llvm::Error::success();
}
