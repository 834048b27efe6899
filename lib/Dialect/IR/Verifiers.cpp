//===- Verifiers.cpp - Checks that several ops share ----------------------===//

#include "Verifiers.h"
#include "attn/Layout/Tma.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::attn;

/// `is_Top_left` becomes `topleft`.
static std::string normalise(StringRef name) {
  name.consume_front("is_");
  std::string letters = name.lower();
  llvm::erase(letters, '_');
  return letters;
}

LogicalResult attn::detail::verifyAttributeNames(Operation *op) {
  SmallVector<StringAttr, 8> known(op->getName().getAttributeNames());
  if (isa<AttentionOpInterface>(op))
    known.push_back(StringAttr::get(op->getContext(), kBatchInvariantAttrName));
  for (NamedAttribute extra : op->getDiscardableAttrs()) {
    if (isa<AttentionOpInterface>(op) && extra.getName() == known.back())
      continue;
    std::string given = normalise(extra.getName());
    for (StringAttr own : known)
      if (StringRef(given).edit_distance(normalise(own)) <= own.size() / 3)
        return op->emitOpError("has no attribute ")
               << extra.getName() << "; did you mean " << own << "?";
  }
  return success();
}

LogicalResult attn::detail::verifyRunsInKernel(Operation *op) {
  if (!getKernel(op))
    return op->emitOpError("must be inside an attn.kernel");
  return success();
}

/// Whether `op` is in a function that kernels may call.
static bool isInHelper(Operation *op) {
  auto function = op->getParentOfType<FunctionOpInterface>();
  return function && !isa<KernelOp>(function) && function.isPrivate();
}

/// Whether `op` can be verified without its kernel and that one's declarations.
static bool standsAlone(Operation *op) {
  return isa<DepositOp, ElectOp, LdMatrixOp, MmaSyncOp, PrintOp, ProxyFenceOp,
             SmemConvertOp, SmemLoadOp, SmemStoreOp, SyncOp, TileAnyOp,
             TileColumnReduceOp, TileLoadOp, TileMapOp, TileStoreOp,
             TmaWaitLandedOp, TmaWaitOp, TmemLoadOp, TmemStoreOp, TmemWaitOp,
             WgmmaOp, WgmmaWaitOp>(op) ||
         isMemoryEffectFree(op);
}

LogicalResult attn::detail::verifyRunsInRole(Operation *op) {
  if (isInHelper(op) && !standsAlone(op))
    return op->emitOpError("cannot be in a helper function; it must stand in "
                           "its kernel, inside an attn.on");
  if (!op->getParentOfType<OnOp>() && !isInHelper(op))
    return op->emitOpError("must be inside an attn.on, which names the role "
                           "that runs it");
  return verifyTiles(op);
}

LogicalResult attn::verifyDeclared(Operation *user, Value handle,
                                   StringRef name) {
  Operation *source = handle.getDefiningOp();
  if (source && source->getName().getStringRef() == name) {
    Operation *ancestor = source->getBlock()->findAncestorOpInBlock(*user);
    if (ancestor && source->isBeforeInBlock(ancestor))
      return success();
  }
  InFlightDiagnostic error =
      user->emitOpError("needs the result of an earlier ") << name << " itself";
  error.attachNote(handle.getLoc()) << "the operand comes from here";
  return error;
}

LogicalResult attn::noteDeclaration(InFlightDiagnostic error,
                                    Operation *declaration) {
  error.attachNote(declaration->getLoc())
      << declaration->getAttr("name") << " is declared here";
  return error;
}

LogicalResult attn::verifyIndex(Operation *op, OpFoldResult index,
                                int64_t count, StringRef things,
                                Operation *declaration) {
  if (!index && count > 1)
    return noteDeclaration(op->emitOpError("must choose one of ")
                               << count << " " << things,
                           declaration);
  int64_t number = index ? getConstantIntValue(index).value_or(0) : 0;
  if (number < 0 || number >= count)
    return noteDeclaration(op->emitOpError("chooses number ")
                               << number << " of " << count << " " << things,
                           declaration);
  return success();
}

LogicalResult attn::verifyBarrierUse(Operation *op, Value barrier,
                                     OpFoldResult index) {
  auto declaration = getDeclaration<BarrierOp>(op, barrier);
  if (!declaration)
    return failure();
  return verifyIndex(op, index, declaration.getCount(), "barriers",
                     declaration);
}

LogicalResult attn::verifyHasTensorMemory(Operation *op, StringRef feature) {
  if (getKernel(op).getTarget() == Target::SM90)
    return op->emitOpError("uses ")
           << feature << ", which sm_90a lacks; there, attn.wgmma accumulates "
           << "in registers";
  return success();
}

LogicalResult attn::verifyOneStage(Operation *op, Value storage) {
  if (getStageType(storage.getType()) != storage.getType())
    return op->emitOpError("needs one tile, but got the stages of ")
           << storage.getType() << "; choose one with attn.stage";
  return success();
}

int64_t attn::getKnownFirstRow(Value tile) {
  auto slice = tile.getDefiningOp<SliceOp>();
  return slice ? getConstantIntValue(slice.getRow()).value_or(0) : 0;
}

LogicalResult attn::verifyNoXor(Operation *op, SmemType tile) {
  if (!tile.getXorSwizzle().empty())
    return op->emitOpError("cannot use ")
           << tile
           << "; only attn.deposit, attn.ldmatrix and gathers by threads "
              "follow an xor";
  return success();
}

LogicalResult attn::verifyKernelArgument(Operation *op, Value memory) {
  if (isa<BlockArgument>(memory) &&
      isa<KernelOp>(memory.getParentBlock()->getParentOp()))
    return success();
  return op->emitOpError("needs a memref that is an argument of the kernel; "
                         "make views of it before the launch");
}

LogicalResult attn::verifyAlignedRows(Operation *op, MemRefType memory) {
  auto [strides, offset] = memory.getStridesAndOffset();
  // Threads, unlike TMA, can step backwards from row to row.
  if (!isa<TmaOpInterface>(op) && !strides.empty())
    for (int64_t &stride : llvm::drop_end(strides))
      stride = ShapedType::isStatic(stride) ? std::abs(stride) : stride;
  std::string obstacle = explainTmaObstacle(memory.getShape(), strides, offset,
                                            getStoredBits(memory));
  if (!obstacle.empty())
    return op->emitOpError("cannot move rows 16 bytes at a time: ")
           << memory << " " << obstacle;
  return success();
}

LogicalResult attn::verifyAddable(Operation *op, Type element) {
  if (!isa<Float16Type, BFloat16Type, Float32Type>(element) &&
      !element.isInteger(32))
    return op->emitOpError("can add f32, f16, bf16 and i32, not ") << element;
  return success();
}

bool attn::isNumber(Type type) {
  if (type.isSignlessInteger())
    return llvm::is_contained({1u, 8u, 16u, 32u, 64u},
                              type.getIntOrFloatBitWidth());
  return isa<IndexType, Float8E4M3FNType, Float8E5M2Type, Float16Type,
             BFloat16Type, Float32Type, Float64Type>(type);
}

static LogicalResult verifyTileType(Operation *op, RankedTensorType tile) {
  auto refuse = [&] {
    return op->emitOpError("has tile ") << tile << ", but ";
  };
  if (!tile.hasStaticShape() || tile.getRank() < 1 || tile.getRank() > 2 ||
      llvm::is_contained(tile.getShape(), 0))
    return refuse() << "a tile has one or two static, positive sides";
  if (!isNumber(tile.getElementType()))
    return refuse() << "a kernel cannot compute with " << tile.getElementType();

  Distribution distribution =
      cast<LayoutAttr>(tile.getEncoding()).getDistribution();
  TileLayout layout = getTileLayout(tile);
  bool isFragment = distribution == Distribution::Fragment;
  if (!layout.isPerColumn() &&
      (isFragment ? layout.rows % 64 : layout.rows != kWarpgroupThreads))
    return refuse() << "that layout has "
                    << (isFragment ? "a multiple of 64" : "128") << " rows";
  if (layout.isPerColumn() &&
      isa<LdMatrixOp, MmaSyncOp, TileMaskOp, TileReduceOp, WgmmaOp>(op))
    return refuse() << "cannot work on a value for each column; broadcast it";
  if (layout.columns % layout.columnGranule())
    return refuse() << "that layout has a multiple of "
                    << layout.columnGranule() << " columns";
  // What 256 registers hold at 16 bits. The sides come first, against overflow.
  constexpr int64_t kMostElements = 512;
  if (std::max(layout.rows, layout.columns) >
          kMostElements * kWarpgroupThreads ||
      layout.registers() > kMostElements)
    return refuse() << "a thread can hold at most " << kMostElements
                    << " elements of it";
  return success();
}

LogicalResult attn::verifyTiles(Operation *op) {
  bool found = false;
  for (Value value : llvm::concat<Value>(ValueRange(op->getOperands()),
                                         ValueRange(op->getResults()))) {
    Type type = value.getType();
    if (auto future = dyn_cast<FutureType>(type))
      type = future.getTileType();
    found |= isa<StagedType, FragmentsType>(type);
    auto tensor = dyn_cast<RankedTensorType>(type);
    if (!tensor)
      continue;
    if (!isTile(tensor))
      return op->emitOpError("has ")
             << tensor << ", but tensors in a kernel need an #attn.layout";
    if (failed(verifyTileType(op, tensor)))
      return failure();
    found = true;
  }
  // Folding hoists constants out of the roles that use them.
  if (!found || isa<arith::ConstantOp>(op) || isInHelper(op))
    return success();
  if (!op->getParentOfType<OnOp>())
    return op->emitOpError("uses a register tile outside attn.on");
  RoleOp role = getRunningRole(op);
  if (role.getWarps() != kWarpgroupWarps)
    return noteDeclaration(
        op->emitOpError("uses a register tile, which takes 4 warps, in a role "
                        "of ")
            << role.getWarps(),
        role);
  return success();
}

LogicalResult attn::verifyScalarRegion(Region &region, StringRef name,
                                       TypeRange arguments, Type result) {
  Operation *owner = region.getParentOp();
  Block &block = region.front();
  if (block.getArgumentTypes() != arguments)
    return owner->emitOpError("needs a ")
           << name << " region with arguments (" << arguments << "), but got ("
           << block.getArgumentTypes() << ")";
  auto yield = dyn_cast<YieldOp>(block.back());
  if (!yield || yield.getValue().getType() != result)
    return block.back().emitOpError("must be an attn.yield of ")
           << result << ", to end the " << name << " region";

  for (Operation &op : block.without_terminator()) {
    bool reads = llvm::is_contained(
        {"memref.load", "memref.dim", "tensor.extract", "tensor.dim"},
        op.getName().getStringRef());
    bool computes = isa<RoundedOp>(op) ||
                    isa_and_nonnull<arith::ArithDialect, math::MathDialect>(
                        op.getDialect());
    bool updates = isa<TileMapOp>(owner) &&
                   op.getName().getStringRef() == "memref.atomic_rmw";
    if ((!reads && !computes && !updates) ||
        llvm::any_of(op.getResultTypes(), llvm::IsaPred<ShapedType>))
      return op.emitOpError("cannot be in a ")
             << name << " region, which holds loads and scalar arith and math";
  }
  return success();
}
