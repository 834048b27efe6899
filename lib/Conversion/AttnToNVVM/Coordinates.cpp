//===- Coordinates.cpp - Where a thread stands in the grid ----------------===//

#include "Lowering.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::lowering;

template <typename X, typename Y, typename Z>
static Expr readAxis(Axis axis, int64_t cluster) {
  Type word = builder().getI32Type();
  if (axis == Axis::X)
    return Expr(emit<X>(word)) / cluster;
  return axis == Axis::Y ? Expr(emit<Y>(word)) : Expr(emit<Z>(word));
}

void KernelLowering::lower(ClusterIdOp op) {
  values[op] = {
      i32(readAxis<NVVM::BlockIdXOp, NVVM::BlockIdYOp, NVVM::BlockIdZOp>(
          op.getAxis(), kernel.getCluster()))};
}

void KernelLowering::lower(ClusterCountOp op) {
  values[op] = {
      i32(readAxis<NVVM::GridDimXOp, NVVM::GridDimYOp, NVVM::GridDimZOp>(
          op.getAxis(), kernel.getCluster()))};
}

void KernelLowering::lower(CtaRankOp op) { values[op] = {i32(ctaRank)}; }

void KernelLowering::lower(InstanceOp op) {
  values[op] = {i32(position.instance)};
}

void KernelLowering::lower(ThreadIdOp op) {
  values[op] = {i32(position.warp * kWarpThreads + lane)};
}

void KernelLowering::lower(ElectOp op) { values[op] = {isElected().value()}; }
