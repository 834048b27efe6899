//===- Outline.cpp - Host ops as a module of their own --------------------===//

#include "Outline.h"
#include "attn/Schedules.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::attn;

constexpr StringRef kStreamAttrName = "attn.stream";

static bool isGlobalMemory(Attribute space) {
  constexpr int64_t kNVVMGlobal = 1;
  if (auto named = dyn_cast_or_null<gpu::AddressSpaceAttr>(space))
    return named.getValue() == gpu::AddressSpace::Global;
  auto number = dyn_cast_or_null<IntegerAttr>(space);
  return number && number.getValue() == kNVVMGlobal;
}

static Type dropMemorySpace(Type type) {
  auto memref = dyn_cast<MemRefType>(type);
  return memref ? MemRefType(MemRefType::Builder(memref).setMemorySpace({}))
                : type;
}

/// The memref that `value` is a view of, as far back as the first that has a
/// memory space. Null for anything but a memref.
static TypedValue<BaseMemRefType> findOrigin(Value value) {
  auto memref = dyn_cast<TypedValue<BaseMemRefType>>(value);
  if (!memref || memref.getType().getMemorySpace())
    return memref;
  auto view = value.getDefiningOp<ViewLikeOpInterface>();
  auto origin = view ? findOrigin(view.getViewSource()) : nullptr;
  return origin ? origin : memref;
}

static Type getKernelType(Type type, bool goesThroughTma) {
  if (type.isIntOrFloat() && !type.isInteger(1) && !type.isF32())
    return IntegerType::get(type.getContext(),
                            type.getIntOrFloatBitWidth() > 32 ? 64 : 32);
  type = dropMemorySpace(type);
  auto shaped = dyn_cast<ShapedType>(type);
  auto memref = dyn_cast<MemRefType>(type);
  if (!shaped || !shaped.hasRank() ||
      (memref && (!goesThroughTma || explainTmaObstacle(memref).empty())))
    return type;
  return MemRefType::get(shaped.getShape(), shaped.getElementType());
}

static bool isCopied(Value matrix) {
  auto type = matrix ? dyn_cast<MemRefType>(matrix.getType()) : nullptr;
  return type &&
         getKernelType(type, /*goesThroughTma=*/true) != dropMemorySpace(type);
}

/// Undoes `getKernelType` for a scalar.
static Value fromBits(ImplicitLocOpBuilder &builder, Value bits, Type type) {
  Type integer = builder.getIntegerType(type.getIntOrFloatBitWidth());
  if (bits.getType() != integer)
    bits = arith::TruncIOp::create(builder, integer, bits);
  return builder.createOrFold<arith::BitcastOp>(type, bits);
}

static void readFromMemrefs(AttentionOpInterface op) {
  IRRewriter rewriter(op);
  op->walk([&](Operation *inner) {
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

/// An op like `original` with other operands, no results and empty regions. The
/// caller's own attributes are left out, so that equal ops share a kernel.
static AttentionOpInterface createOnMemrefs(OpBuilder &builder,
                                            AttentionOpInterface original,
                                            ValueRange operands) {
  OperationState state(original.getLoc(), original->getName(), operands, {});
  state.propertiesAttr = original->getPropertiesAsAttribute();
  for (StringRef flag : {kBatchInvariantAttrName, kOrdinaryScaleAttrName})
    if (original->hasAttr(flag))
      state.addAttribute(flag, builder.getUnitAttr());
  state.addRegion();
  state.addRegion();
  return cast<AttentionOpInterface>(builder.create(state));
}

Outlined::Outlined(AttentionOpInterface original)
    : module(ModuleOp::create(original.getLoc())) {
  ImplicitLocOpBuilder builder(original.getLoc(), module->getBodyRegion());
  auto function = func::FuncOp::create(builder, "attention",
                                       builder.getFunctionType({}, {}));
  builder.setInsertionPointToStart(function.addEntryBlock());

  auto pass = [&](Value value, const Twine &name,
                  bool goesThroughTma = false) -> Value {
    if (auto constant = value.getDefiningOp<arith::ConstantOp>();
        constant && !isa<ShapedType>(value.getType()))
      return builder.clone(*constant)->getResult(0);
    Type type = getKernelType(value.getType(), goesThroughTma);
    auto attributes = builder.getDictionaryAttr(
        builder.getNamedAttr("attn.name", builder.getStringAttr(name)));
    (void)function.insertArgument(arguments.size(), type, attributes,
                                  value.getLoc());
    arguments.push_back({value, type});
    return function.getArguments().back();
  };

  SmallVector<Value> operands;
  for (const auto &[spec, value, dimensions] : getNamedOperands(original))
    operands.push_back(pass(value, spec.name, spec.isMatrix));
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(original->getRegions(), captured);
  IRMapping copies;
  for (auto [number, value] : llvm::enumerate(captured))
    copies.map(value, pass(value, "captured" + Twine(number)));

  if (auto backward = dyn_cast<AttentionBackwardOp>(*original)) {
    for (auto [number, gradient] : llvm::enumerate(backward.getGradCaptured()))
      operands.push_back(pass(gradient, "grad_captured" + Twine(number)));
    for (Value array : backward.getCaptured()) {
      auto load = llvm::find_if(backward.getScore().getOps(), [&](auto &inner) {
        return loadsFrom(&inner, array);
      });
      operands.push_back(copies.lookup(load->getOperand(0)));
    }
    // The op lists its own operands before the shared ones.
    unsigned own = backward.getQueryMutable().getOperandNumber();
    std::rotate(operands.begin(), operands.end() - own, operands.end());
  }

  op = createOnMemrefs(builder, original, operands);
  // A copy of the keys or of the values is no longer a view of the other.
  if (llvm::any_of(ArrayRef<Value>{original.getKey(), original.getKScales(),
                                   original.getKTail(), original.getValue(),
                                   original.getVScales(), original.getVTail()},
                   isCopied))
    op.setValueInKey(false);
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

void Outlined::addKernels(Operation *origin) {
  SetVector<Operation *> kernels;
  module->walk([&](LaunchOp launch) {
    kernels.insert(
        SymbolTable::lookupNearestSymbolFrom(origin, launch.getKernelAttr()));
  });
  // The function comes last, so that it gives way if a kernel has its name.
  Operation *function = &module->getBody()->front();
  function->remove();
  SymbolTable symbols(*module);
  for (Operation *kernel : kernels)
    symbols.insert(kernel->clone());
  symbols.insert(function);
}

/// Adds to `ops`, in order, the scalar ops between an `attn.sm_count` and
/// `value`. Returns whether there are any.
static bool findSmCounts(Value value, SetVector<Operation *> &ops,
                         DenseSet<Operation *> &visited) {
  Operation *op = value.getDefiningOp();
  if (!op || (!isa<SmCountOp>(op) &&
              !isa_and_nonnull<arith::ArithDialect>(op->getDialect())))
    return false;
  if (!visited.insert(op).second)
    return ops.contains(op);
  bool depends = isa<SmCountOp>(op);
  for (Value operand : op->getOperands())
    depends |= findSmCounts(operand, ops, visited);
  return depends && ops.insert(op);
}

Outlined::Outlined(LaunchOp original)
    : module(ModuleOp::create(original.getLoc())) {
  ImplicitLocOpBuilder builder(original.getLoc(), module->getBodyRegion());
  auto function =
      func::FuncOp::create(builder, "launch", builder.getFunctionType({}, {}));
  builder.setInsertionPointToStart(function.addEntryBlock());

  SetVector<Operation *> moved;
  DenseSet<Operation *> visited;
  for (Value operand : original->getOperands())
    findSmCounts(operand, moved, visited);
  moved.insert(original);
  IRMapping copies;
  for (Operation *inner : moved) {
    // Each use is an argument of its own, so that a launch sees any overlap.
    auto operands =
        llvm::map_to_vector(inner->getOperands(), [&](Value value) -> Value {
          if (copies.contains(value))
            return copies.lookup(value);
          if (auto constant = value.getDefiningOp<arith::ConstantOp>())
            return builder.clone(*constant)->getResult(0);
          (void)function.insertArgument(arguments.size(), value.getType(), {},
                                        value.getLoc());
          arguments.push_back({value, value.getType()});
          return function.getArguments().back();
        });
    Operation *copy = builder.clone(*inner, copies);
    copy->setOperands(operands);
    // No plan has checked what the launch before this one writes.
    if (auto launch = dyn_cast<LaunchOp>(copy))
      launch.setDependent(false);
  }
  func::ReturnOp::create(builder);
  addKernels(original);
}

Outlined::Outlined(func::FuncOp original)
    : module(ModuleOp::create(original.getLoc())) {
  func::FuncOp function = original.clone();
  module->push_back(function);
  llvm::BitVector streams(function.getNumArguments());
  for (BlockArgument argument : original.getArguments()) {
    unsigned number = argument.getArgNumber();
    if (original.getArgAttr(number, kStreamAttrName) && argument.use_empty())
      streams.set(number);
    else
      arguments.push_back({argument, argument.getType()});
  }
  (void)function.eraseArguments(streams);
  addKernels(original);
}

bool Outlined::Argument::isCopied() const {
  return isa<MemRefType>(value.getType()) &&
         dropMemorySpace(value.getType()) != type;
}

bool Outlined::isOnDevice(bool assumed) const {
  return assumed || llvm::any_of(arguments, [](const Argument &argument) {
           auto origin = findOrigin(argument.value);
           return origin && isGlobalMemory(origin.getType().getMemorySpace());
         });
}

std::optional<std::string> Outlined::findObstacleInArrays(bool onDevice) const {
  for (const Argument &argument : arguments) {
    auto array = dyn_cast<MemRefType>(argument.type);
    if (array && (!array.isStrided() || array.getElementType().isIndex()))
      return "a kernel takes no array without strides or of index elements";
    auto origin = findOrigin(argument.value);
    if (!array || !origin)
      continue;
    Attribute space = origin.getType().getMemorySpace();
    if (space && !isGlobalMemory(space))
      return "a kernel takes no array with a memory space other than global";
    if (onDevice && !space &&
        isa_and_nonnull<memref::AllocOp, memref::AllocaOp, memref::GetGlobalOp>(
            origin.getDefiningOp()))
      return "the call is on device memory, but an array comes from " +
             origin.getDefiningOp()->getName().getStringRef().str() +
             " on the host";
    if (onDevice && argument.isCopied())
      return "device memory is not copied, and TMA cannot address an array: " +
             std::string(explainTmaObstacle(
                 cast<MemRefType>(argument.value.getType())));
  }
  return std::nullopt;
}

Value attn::findStream(Operation *op) {
  auto function = op->getParentOfType<FunctionOpInterface>();
  if (function)
    for (BlockArgument argument : function.getArguments())
      if (function.getArgAttr(argument.getArgNumber(), kStreamAttrName))
        return argument;
  return {};
}

std::optional<std::string> attn::whyUnsupported(AttentionOpInterface op,
                                                Target target) {
  Outlined outlined(op);
  if (std::optional<std::string> reason = outlined.findObstacleInArrays(
          outlined.isOnDevice(bool(findStream(op)))))
    return reason;
  if (llvm::Error reason = checkSupported(outlined.op, target))
    return llvm::toString(std::move(reason));
  return std::nullopt;
}
