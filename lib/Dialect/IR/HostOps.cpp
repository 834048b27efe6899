//===- HostOps.cpp - Verifiers of attention and of launch plans -----------===//

#include "Verifiers.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringMap.h"

using namespace mlir;
using namespace mlir::attn;

namespace {
/// Matches operands against lists of named dimensions, and checks that all
/// static sizes with one name agree.
class ShapeMatcher {
public:
  explicit ShapeMatcher(AttentionOp op) : op(op) {}

  /// Absent and scalar operands match anything.
  LogicalResult match(StringRef operand, Value value,
                      ArrayRef<StringRef> dimensions) {
    auto type = value ? dyn_cast<ShapedType>(value.getType()) : ShapedType();
    if (!type)
      return success();
    if (type.getRank() != int64_t(dimensions.size()))
      return op.emitOpError("needs ")
             << operand << " of shape [" << llvm::join(dimensions, ", ")
             << "], but got " << type;
    for (auto [dimension, size] : llvm::zip(dimensions, type.getShape()))
      if (failed(bind(operand, dimension, size)))
        return failure();
    return success();
  }

  /// The size of a dimension, if some operand fixes it.
  int64_t operator[](StringRef dimension) const {
    return sizes.lookup(dimension).size;
  }

private:
  LogicalResult bind(StringRef operand, StringRef dimension, int64_t size) {
    if (llvm::is_contained({"heads", "kv_heads", "d", "dv", "page_size"},
                           dimension) &&
        llvm::is_contained({"query", "key", "value"}, operand) && size < 1)
      return op.emitOpError("needs a static, positive '")
             << dimension << "' in " << operand;
    if (ShapedType::isDynamic(size))
      return success();
    if (dimension == "batch + 1") {
      if (size == 0)
        return op.emitOpError("needs at least one offset in ") << operand;
      return bind(operand, "batch", size - 1);
    }
    Binding first =
        sizes.try_emplace(dimension, Binding{operand, size}).first->getValue();
    if (first.size != size)
      return op.emitOpError("has ")
             << dimension << " = " << size << " in " << operand << ", but "
             << first.size << " in " << first.operand;
    return success();
  }

  struct Binding {
    StringRef operand;
    int64_t size = ShapedType::kDynamic;
  };
  AttentionOp op;
  llvm::StringMap<Binding> sizes;
};
} // namespace

static LogicalResult verifyShapes(AttentionOp op) {
  using Dimensions = SmallVector<StringRef, 4>;
  auto layout = [&](Dimensions leading, StringRef heads, StringRef depth) {
    leading.insert(leading.end() - op.getHeadsFirst(), heads);
    leading.push_back(depth);
    return leading;
  };
  Dimensions queries = op.getCuSeqlensQ() ? Dimensions{"total_queries"}
                                          : Dimensions{"batch", "queries"};
  Dimensions keys = op.getPageTable()    ? Dimensions{"pages", "page_size"}
                    : op.getCuSeqlensK() ? Dimensions{"total_keys"}
                                         : Dimensions{"batch", "keys"};
  Dimensions lse = queries;
  lse.insert(lse.end() - 1, "heads");

  ShapeMatcher shapes(op);
  const std::tuple<StringRef, Value, Dimensions> operands[] = {
      {"query", op.getQuery(), layout(queries, "heads", "d")},
      {"key", op.getKey(), layout(keys, "kv_heads", "d")},
      {"value", op.getValue(), layout(keys, "kv_heads", "dv")},
      {"output", op.getOutput(), layout(queries, "heads", "dv")},
      {"lse", op.getLse(), lse},
      {"cu_seqlens_q", op.getCuSeqlensQ(), {"batch + 1"}},
      {"cu_seqlens_k", op.getCuSeqlensK(), {"batch + 1"}},
      {"seqlens_k", op.getSeqlensK(), {"batch"}},
      {"page_table", op.getPageTable(), {"batch", "max_pages"}},
      {"sinks", op.getSinks(), {"heads"}},
      {"q_descale", op.getQDescale(), {"batch", "kv_heads"}},
      {"k_descale", op.getKDescale(), {"batch", "kv_heads"}},
      {"v_descale", op.getVDescale(), {"batch", "kv_heads"}}};
  for (const auto &[name, value, dimensions] : operands)
    if (failed(shapes.match(name, value, dimensions)))
      return failure();

  if (shapes["heads"] % shapes["kv_heads"])
    return op.emitOpError("has ")
           << shapes["heads"] << " query heads, which is not a multiple of its "
           << shapes["kv_heads"] << " key heads";
  if (op.getValueInKey() && shapes["dv"] > shapes["d"])
    return op.emitOpError("has value_in_key, but values of ")
           << shapes["dv"] << " columns do not fit in keys of " << shapes["d"];
  return success();
}

static LogicalResult verifyElementTypes(AttentionOp op) {
  Builder builder(op);
  Type anyFloat, f32 = builder.getF32Type(), i32 = builder.getI32Type();
  Type valueElement =
      op.getValueInKey() ? getElementTypeOrSelf(op.getKey()) : anyFloat;
  const std::tuple<StringRef, Value, Type> operands[] = {
      {"query", op.getQuery(), anyFloat},
      {"key", op.getKey(), anyFloat},
      {"value", op.getValue(), valueElement},
      {"output", op.getOutput(), anyFloat},
      {"lse", op.getLse(), f32},
      {"cu_seqlens_q", op.getCuSeqlensQ(), i32},
      {"cu_seqlens_k", op.getCuSeqlensK(), i32},
      {"seqlens_k", op.getSeqlensK(), i32},
      {"page_table", op.getPageTable(), i32},
      {"sinks", op.getSinks(), f32},
      {"q_descale", op.getQDescale(), f32},
      {"k_descale", op.getKDescale(), f32},
      {"v_descale", op.getVDescale(), f32}};
  bool onTensors = isa<TensorType>(op.getQuery().getType());
  for (auto [name, value, expected] : operands) {
    if (!value || !isa<ShapedType>(value.getType()))
      continue;
    Type element = getElementTypeOrSelf(value);
    if (!expected && !isa<FloatType>(element))
      return op.emitOpError("needs floating-point elements in ")
             << name << ", but got " << element;
    if (expected && element != expected)
      return op.emitOpError("needs ")
             << expected << " elements in " << name << ", but got " << element;
    if (isa<TensorType>(value.getType()) != onTensors)
      return op.emitOpError("cannot mix tensors and memrefs, as query and ")
             << name << " do";
  }
  return success();
}

LogicalResult AttentionOp::verify() {
  if (getPageTable() && getCuSeqlensK())
    return emitOpError("takes page_table or cu_seqlens_k, not both");
  if (getPageTable() && !getSeqlensK())
    return emitOpError("needs seqlens_k to go with page_table");
  return failure(failed(verifyElementTypes(*this)) ||
                 failed(verifyShapes(*this)));
}

LogicalResult AttentionOp::verifyRegions() {
  Builder builder(*this);
  Type f32 = builder.getF32Type(), i32 = builder.getI32Type();
  const Type arguments[] = {f32, i32, i32, i32, i32};
  if (!getScore().empty() &&
      failed(verifyScalarRegion(getScore(), "score", arguments, f32)))
    return failure();
  if (getMask().empty())
    return success();
  return verifyScalarRegion(getMask(), "mask", ArrayRef(arguments).drop_front(),
                            builder.getI1Type());
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  if (getGrid().empty() || getGrid().size() > 3)
    return emitOpError("needs a grid of one to three sides, but got ")
           << getGrid().size();
  auto kernel =
      symbols.lookupNearestSymbolFrom<KernelOp>(*this, getKernelAttr());
  if (!kernel)
    return emitOpError("launches ")
           << getKernelAttr() << ", which is not an attn.kernel";
  auto noteKernel = [&](InFlightDiagnostic error) -> LogicalResult {
    error.attachNote(kernel.getLoc()) << "the kernel is defined here";
    return error;
  };
  if (getArguments().size() != kernel.getNumArguments())
    return noteKernel(emitOpError("passes ")
                      << getArguments().size() << " arguments, but the kernel "
                      << "takes " << kernel.getNumArguments());
  for (auto [number, given, expected] :
       llvm::enumerate(getArguments().getTypes(), kernel.getArgumentTypes()))
    if (given != expected)
      return noteKernel(emitOpError("passes ")
                        << given << " as argument " << number
                        << ", but the kernel takes " << expected);
  return success();
}

LogicalResult WorkspaceOp::verify() {
  MemRefType type = getType();
  if (!type.getLayout().isIdentity() || !isNumber(type.getElementType()) ||
      type.getElementType().isIndex())
    return emitOpError("gives a row-major array of integers or floats, not ")
           << type;
  if (type.getNumDynamicDims() != getDynamicSizes().size())
    return emitOpError("needs ")
           << type.getNumDynamicDims() << " dynamic sizes, but got "
           << getDynamicSizes().size();
  return success();
}
