//===- Tma.cpp - Copies between global and shared memory ------------------===//

#include "InlinePtx.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::lowering;

Value KernelLowering::getTensorMap(Operation *op) {
  return tensorMaps[llvm::find(abi.maps, TensorMapSpec::of(op)) -
                    abi.maps.begin()];
}

/// Innermost first. `TensorMapSpec` explains the two that clip.
template <typename TmaOp>
Values KernelLowering::getCoordinates(TmaOp op) {
  Values coordinates = parts(op.getIndices());
  if (std::optional<uint32_t> clip = op.getClipDimension()) {
    Expr start = coordinates[*clip];
    Expr room =
        select(start < 0, 0, arrays[op.getMemory()].sizes[*clip] - start);
    int64_t side = op.getBox()[*clip];
    Expr length = clamp(min(scalar(op.getClipLength()), room), 0, side);
    coordinates[*clip] = i32(start + length);
    coordinates.insert(coordinates.begin() + *clip + 1, i32(side - length));
  }
  std::ranges::reverse(coordinates);
  return coordinates;
}

static Values moveToSlab(Values coordinates, const SmemLayout &layout,
                         const Expr &slab) {
  coordinates[0] = i32(coordinates[0] + slab * layout.slabColumns());
  return coordinates;
}

void KernelLowering::lower(TmaLoadOp op) {
  SmemLayout layout = op.getTile().getType().getLayout();
  Values coordinates = getCoordinates(op);
  int64_t sharers = op.getMulticast() ? kernel.getCluster() : 1;
  bool toLeader =
      op.getSignal().getDefiningOp<BarrierOp>().getScope() == Scope::Pair;
  elected([&] {
    Expr barrier =
        expectBytes(op.getSignal(), op.getSignalIndex(), layout.bytes());
    Value receivers = sharers > 1
                          ? Expr((1 << sharers) - 1).as(builder().getI16Type())
                          : Value();
    Value policy = op.getEviction() == Eviction::Normal
                       ? Value()
                       : ptx::evictionPolicy(op.getEviction());
    auto group = toLeader ? NVVM::CTAGroupKindAttr::get(builder().getContext(),
                                                        getCtaGroup())
                          : nullptr;
    for (int64_t first = 0; first < layout.slabs(); first += sharers) {
      Expr slab = (sharers > 1 ? ctaRank : Expr(0)) + first;
      when(first + sharers <= layout.slabs() ? true : slab < layout.slabs(),
           [&] {
             emit<NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp>(
                 pointer(scalar(op.getTile()) + slab * layout.slabPitch(),
                         Space::Cluster),
                 getTensorMap(op), moveToSlab(coordinates, layout, slab),
                 pointer(barrier, Space::Shared), ValueRange(), receivers,
                 policy, NVVM::TMALoadMode::TILE, /*isCTAOnly=*/false, group,
                 Value());
           });
    }
  });
}

void KernelLowering::lower(TmaStoreOp op) {
  SmemLayout layout = op.getTile().getType().getLayout();
  Values coordinates = getCoordinates(op);
  elected([&] {
    for (int64_t slab = 0; slab < layout.slabs(); ++slab)
      emit<NVVM::CpAsyncBulkTensorSharedCTAToGlobalOp>(
          getTensorMap(op),
          pointer(scalar(op.getTile()) + slab * layout.slabPitch(),
                  Space::Shared),
          moveToSlab(coordinates, layout, slab), Value(),
          NVVM::TMAStoreMode::TILE, Value());
    emit<NVVM::CpAsyncBulkCommitGroupOp>();
  });
}

void KernelLowering::lower(TmaWaitOp op) {
  elected([&] {
    emit<NVVM::CpAsyncBulkWaitGroupOp>(op.getPending(),
                                       /*read=*/builder().getUnitAttr());
  });
  emit<NVVM::SyncWarpOp>(i32(-1));
}
