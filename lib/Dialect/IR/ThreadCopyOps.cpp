//===- ThreadCopyOps.cpp - Verifiers of copies by threads -----------------===//

#include "Verifiers.h"
#include "attn/Dialect/IR/Slots.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::attn;

LogicalResult FetchOp::verify() {
  MemRefType memory = getMemory().getType();
  if (failed(verifyKernelArgument(*this, getMemory())))
    return failure();
  if (memory.getRank() < 2 || int64_t(getIndices().size()) != memory.getRank())
    return emitOpError("needs an index for each of the memref's ")
           << memory.getRank() << " dimensions, and at least two, but got "
           << getIndices().size();
  if (memory.getElementType() != getType().getElementType())
    return emitOpError("cannot convert between ")
           << memory.getElementType() << " and " << getType().getElementType();
  if (getUnaligned())
    return success();
  int64_t granule = kVectorBits / getStoredBits(memory);
  if (getConstantIntValue(getIndices().back()).value_or(0) % granule)
    return emitOpError("needs a first column that is a multiple of 16 bytes (")
           << granule << " elements), unless it is `unaligned`";
  return verifyAlignedRows(*this, memory);
}

LogicalResult DepositOp::verify() {
  StagedType fetched = getValue().getType();
  SmemType tile = getDestination().getType();
  if (failed(verifyOneStage(*this, getDestination())))
    return failure();
  if (tile.getRows() != fetched.getRows() ||
      tile.getColumns() != fetched.getColumns() ||
      tile.getElementType() != fetched.getElementType())
    return emitOpError("needs the shape and element type of ")
           << fetched << ", but got " << tile;
  return success();
}

template <typename Op>
static LogicalResult verifyNamedRow(Op op) {
  MemRefType memory = op.getMemory().getType();
  if (int64_t(op.getIndices().size()) != memory.getRank() - 1)
    return op.emitOpError("needs an index for each dimension of ")
           << memory << " but the last, and got " << op.getIndices().size();
  return verifyKernelArgument(op, op.getMemory());
}

template <typename Op>
static LogicalResult verifyGatheredRows(Op op, int64_t copyBytes) {
  MemRefType memory = op.getMemory().getType();
  SmemType tile = op.getTile().getType();
  if (failed(verifyNamedRow(op)) || failed(verifyOneStage(op, op.getTile())))
    return failure();
  int64_t threads = getRunningRole(op).getWarps() * kWarpThreads;
  if (tile.getRows() < 16 || threads % tile.getRows() ||
      !llvm::isPowerOf2_64(tile.getRows()))
    return op.emitOpError("has ")
           << tile.getRows() << " rows, but needs a power of two, at least 16, "
           << "that divides its role's " << threads << " threads";
  if (!llvm::isPowerOf2_64(threads) || threads > 16 * kWarpThreads)
    return op.emitOpError("needs a role of 1, 2, 4, 8 or 16 warps");
  int64_t granule = copyBytes * 8 / getStoredBits(memory);
  if (op.getColumn() % granule || tile.getColumns() % granule)
    return op.emitOpError(
               "needs a first column and a width that are multiples of ")
           << copyBytes << " bytes (" << granule << " elements)";
  return op.getUnaligned() ? success() : verifyAlignedRows(op, memory);
}

static LogicalResult verifyGatherScope(GatherOp op, Scope scope) {
  if (scope == Scope::Pair)
    return op.emitOpError("can signal only its own CTA, not a pair's leader");
  return success();
}

LogicalResult GatherOp::verify() {
  Type from = getMemory().getType().getElementType();
  Type to = getTile().getType().getElementType();
  if (from != to)
    return emitOpError("cannot convert between ") << from << " and " << to;
  if (failed(verifyGatheredRows(*this, getUnaligned() ? 4 : kVectorBytes)))
    return failure();
  if (isa<SlotType>(getSignal().getType()))
    return getSignalIndex() ? emitOpError("cannot index a slot") : success();
  if (failed(verifyBarrierUse(*this, getSignal(), getSignalIndex())))
    return failure();
  return verifyGatherScope(*this,
                           getSignal().getDefiningOp<BarrierOp>().getScope());
}

LogicalResult GatherOp::verifySlot(const SlotOrigin &origin) {
  if (!origin.produces)
    return emitOpError("needs a slot from attn.acquire, not from attn.wait");
  return verifyGatherScope(*this, PipelineOp(origin.pipeline).getScope());
}

LogicalResult GatherScaledOp::verify() {
  Type from = getMemory().getType().getElementType();
  SmemType tile = getTile().getType();
  if (!isa<Float8E4M3FNType, Float8E5M2Type>(from) ||
      !isa<Float16Type, BFloat16Type>(tile.getElementType()))
    return emitOpError("widens 8-bit floats to f16 or bf16, not ")
           << from << " to " << tile.getElementType();
  auto runs = int64_t(getFactors().size());
  if (runs == 0 || tile.getColumns() % (runs * kVectorBytes))
    return emitOpError("cannot cut ")
           << tile.getColumns() << " columns into " << runs
           << " runs that are multiples of " << kVectorBytes;
  return verifyGatheredRows(*this, kVectorBytes);
}

LogicalResult GatherPrefetchOp::verify() {
  constexpr int64_t kLongestRow = 1 << 14;
  MemRefType memory = getMemory().getType();
  if (failed(verifyNamedRow(*this)))
    return failure();
  int64_t columns = memory.getShape().back();
  if (columns < 1 || columns > kLongestRow || !memory.isLastDimUnitStride())
    return emitOpError("needs dense rows of a static length from 1 to ")
           << kLongestRow << ", but got " << memory;
  return success();
}
