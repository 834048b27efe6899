//===- Outline.cpp - One attn.attention as a module of its own ------------===//

#include "Outline.h"
#include "attn/Schedules.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::attn;

/// For the runtime's errors, in the order of the op's operands.
constexpr StringRef kOperandNames[] = {
    "query",     "key",        "value",        "output",
    "lse",       "scale",      "cu_seqlens_q", "cu_seqlens_k",
    "seqlens_k", "page_table", "window_left",  "window_right",
    "softcap",   "sinks",      "q_descale",    "k_descale",
    "v_descale", "num_splits", "max_seqlen_q", "max_seqlen_k"};
constexpr unsigned kOperandsOfTma = 4;

/// Outer strides and offsets that only the run will tell are checked then.
static bool suitsTma(MemRefType type) {
  constexpr int64_t kAlignmentBits = 128;
  auto [steps, offset] = type.getStridesAndOffset();
  if (steps.pop_back_val() != 1)
    return false;
  steps.push_back(offset);
  return llvm::all_of(steps, [&](int64_t step) {
    return ShapedType::isDynamic(step) ||
           (step >= 0 &&
            step * type.getElementTypeBitWidth() % kAlignmentBits == 0);
  });
}

static Type getKernelType(Type type, bool goesThroughTma) {
  if (type.isIntOrFloat() && !type.isInteger(1) && !type.isF32())
    return IntegerType::get(type.getContext(),
                            type.getIntOrFloatBitWidth() > 32 ? 64 : 32);
  auto shaped = dyn_cast<ShapedType>(type);
  auto memref = dyn_cast<MemRefType>(type);
  if (!shaped || !shaped.hasRank() ||
      (memref && (!goesThroughTma || suitsTma(memref))))
    return type;
  return MemRefType::get(shaped.getShape(), shaped.getElementType());
}

/// Undoes `getKernelType` for a scalar.
static Value fromBits(ImplicitLocOpBuilder &builder, Value bits, Type type) {
  Type integer = builder.getIntegerType(type.getIntOrFloatBitWidth());
  if (bits.getType() != integer)
    bits = arith::TruncIOp::create(builder, integer, bits);
  return builder.createOrFold<arith::BitcastOp>(type, bits);
}

static void readFromMemrefs(AttentionOp op) {
  IRRewriter rewriter(op);
  op.walk([&](Operation *inner) {
    rewriter.setInsertionPoint(inner);
    StringRef name = inner->getName().getStringRef();
    if (name == "tensor.extract")
      rewriter.replaceOpWithNewOp<memref::LoadOp>(
          inner, inner->getOperand(0), inner->getOperands().drop_front());
    else if (name == "tensor.dim")
      rewriter.replaceOpWithNewOp<memref::DimOp>(inner, inner->getOperand(0),
                                                 inner->getOperand(1));
  });
}

Outlined::Outlined(AttentionOp original)
    : module(ModuleOp::create(original.getLoc())) {
  ImplicitLocOpBuilder builder(original.getLoc(), module->getBodyRegion());
  auto function = func::FuncOp::create(builder, "attention",
                                       builder.getFunctionType({}, {}));
  builder.setInsertionPointToStart(function.addEntryBlock());

  auto pass = [&](Value value, const Twine &name, bool goesThroughTma = false,
                  bool isWritten = false) -> Value {
    if (auto constant = value.getDefiningOp<arith::ConstantOp>();
        constant && !isa<ShapedType>(value.getType()))
      return builder.clone(*constant)->getResult(0);
    Type type = getKernelType(value.getType(), goesThroughTma);
    auto attributes = builder.getDictionaryAttr(
        builder.getNamedAttr("attn.name", builder.getStringAttr(name)));
    (void)function.insertArgument(arguments.size(), type, attributes,
                                  value.getLoc());
    arguments.push_back({value, type, isWritten});
    return function.getArguments().back();
  };

  SmallVector<Value> operands;
  for (auto [name, count] : llvm::zip_equal(
           kOperandNames, original.getProperties().operandSegmentSizes)) {
    if (!count)
      continue;
    OpOperand &operand = original->getOpOperand(operands.size());
    operands.push_back(pass(operand.get(), name,
                            operands.size() < kOperandsOfTma,
                            original.isDpsInit(&operand)));
  }
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(original->getRegions(), captured);
  IRMapping copies;
  for (auto [number, value] : llvm::enumerate(captured))
    copies.map(value, pass(value, "captured" + Twine(number)));

  op = AttentionOp::create(builder, TypeRange(), operands,
                           original.getProperties(), {});
  original.getScore().cloneInto(&op.getScore(), copies);
  original.getMask().cloneInto(&op.getMask(), copies);
  for (Region &region : op->getRegions())
    for (Value value : captured) {
      Value passed = copies.lookup(value);
      if (region.empty() || !value.getType().isIntOrFloat() ||
          passed.getType() == value.getType())
        continue;
      auto inside =
          ImplicitLocOpBuilder::atBlockBegin(op.getLoc(), &region.front());
      auto uses = llvm::to_vector(llvm::make_pointer_range(passed.getUses()));
      Value scalar = fromBits(inside, passed, value.getType());
      for (OpOperand *use : uses)
        if (use->getOwner()->getParentRegion() == &region)
          use->set(scalar);
    }
  readFromMemrefs(op);
  func::ReturnOp::create(builder);
}

std::optional<std::string> attn::whyUnsupported(AttentionOp op, Target target) {
  Outlined outlined(op);
  for (const Outlined::Argument &argument : outlined.arguments)
    if (auto array = dyn_cast<MemRefType>(argument.type);
        array && (array.getMemorySpace() || !array.isStrided() ||
                  array.getElementType().isIndex()))
      return "a kernel takes no array with a memory space, without strides or "
             "of index elements";
  if (llvm::Error reason = checkSupported(outlined.op, target))
    return llvm::toString(std::move(reason));
  return std::nullopt;
}
