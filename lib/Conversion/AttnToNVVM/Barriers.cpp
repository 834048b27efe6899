//===- Barriers.cpp - mbarriers, hardware barriers and fences -------------===//

#include "InlinePtx.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::lowering;

constexpr auto kBefore = NVVM::Tcgen05FenceKind::BEFORE_THREAD_SYNC;
constexpr auto kAfter = NVVM::Tcgen05FenceKind::AFTER_THREAD_SYNC;

static Scope getScope(Value barrier) {
  return barrier.getDefiningOp<BarrierOp>().getScope();
}

Expr lowering::mapToCta(const Expr &address, const Expr &rank) {
  Value mapped = emit<NVVM::MapaOp>(getPointerType(Space::Cluster),
                                    pointer(address, Space::Shared), i32(rank));
  return emit<LLVM::PtrToIntOp>(builder().getI32Type(), mapped);
}

Expr KernelLowering::getLeaderRank() {
  return kernel.getCluster() == 2 ? Expr(0) : ctaRank & ~1;
}

void KernelLowering::fenceTmem(NVVM::Tcgen05FenceKind side) {
  if (position.usesTmem)
    emit<NVVM::Tcgen05FenceOp>(side);
}

void KernelLowering::lower(BarrierOp op) {
  values[op] = {i32(smemBase + storage.placement[op].offset)};
}

Expr KernelLowering::getBarrierAddress(Value barrier, OpFoldResult index) {
  return scalar(barrier) + (index ? scalar(index) : 0) * kBarrierBytes;
}

void KernelLowering::lower(BarrierArriveOp op) {
  Expr address = getBarrierAddress(op.getBarrier(), op.getIndex());
  Expr rank = scalar(op.getRank());
  Scope scope = getScope(op.getBarrier());
  if (op.getBy() == Signaller::MMA) {
    Expr ranks = rank.exists()          ? i32(1) << rank
                 : scope == Scope::Pair ? i32(3) << getLeaderRank()
                 : scope == Scope::Cluster
                     ? Expr((1 << kernel.getCluster()) - 1)
                     : Expr();
    return elected([&] {
      emit<NVVM::Tcgen05CommitOp>(pointer(address, Space::Shared),
                                  ranks.as(builder().getI16Type()),
                                  getCtaGroup());
    });
  }

  fenceTmem(kBefore);
  emit<NVVM::SyncWarpOp>(i32(-1));
  if (scope == Scope::Cluster && !rank.exists())
    return ptx::arriveIf(lane < kernel.getCluster(),
                         mapToCta(address, lane % kernel.getCluster()),
                         Space::Cluster);
  if (scope == Scope::Pair && !rank.exists())
    rank = getLeaderRank();
  if (rank.exists())
    ptx::arriveIf(electLane(), mapToCta(address, rank), Space::Cluster);
  else
    ptx::arriveIf(electLane(), address, Space::Shared);
}

Expr KernelLowering::expectBytes(Value barrier, OpFoldResult index,
                                 const Expr &bytes) {
  Expr address = getBarrierAddress(barrier, index);
  bool remote = getScope(barrier) == Scope::Pair;
  if (remote)
    address = mapToCta(address, getLeaderRank());
  emit<NVVM::MBarrierExpectTxOp>(
      pointer(address, remote ? Space::Cluster : Space::Shared), i32(bytes),
      remote ? NVVM::MemScopeKind::CLUSTER : NVVM::MemScopeKind::CTA);
  return address;
}

void KernelLowering::lower(BarrierExpectOp op) {
  when(op.getCondition() ? isElected() & scalar(op.getCondition())
                         : isElected(),
       [&] {
         expectBytes(op.getBarrier(), op.getIndex(), scalar(op.getBytes()));
       });
}

/// Whether nothing but gathers and loads into registers uses this storage, by
/// any of its views.
static bool isOnlyGatheredAndLoaded(Value storage) {
  return llvm::all_of(storage.getUsers(), [](Operation *user) {
    if (isa<ViewLikeOpInterface>(user))
      return isOnlyGatheredAndLoaded(user->getResult(0));
    return isa<GatherOp, TileLoadOp>(user);
  });
}

/// Whether `op` is a gather whose tile TMA or the tensor cores may use.
static bool gathersForAsyncProxy(Operation *op) {
  auto gather = dyn_cast<GatherOp>(op);
  if (!gather)
    return false;
  Value storage = gather.getTile();
  while (auto view = storage.getDefiningOp<ViewLikeOpInterface>())
    storage = view.getViewSource();
  auto region = storage.getDefiningOp<SmemRegionOp>();
  return !region || !region.getOverlays().empty() ||
         !isOnlyGatheredAndLoaded(region);
}

void KernelLowering::lower(BarrierWaitOp op) {
  constexpr int64_t kSuspendNanoseconds = 10'000'000;
  emit<NVVM::MBarrierTryWaitParityOp>(
      pointer(getBarrierAddress(op.getBarrier(), op.getIndex()), Space::Shared),
      i32(scalar(op.getParity())), i32(kSuspendNanoseconds));
  // The threads that gather do not see their copies land, so cannot fence them.
  if (llvm::any_of(op.getBarrier().getUsers(), gathersForAsyncProxy))
    lower(ProxyFenceOp());
  fenceTmem(kAfter);
}

template <typename Op>
std::pair<Value, Value> KernelLowering::getNamedBarrier(Op op) {
  auto barrier = op.getBarrier().template getDefiningOp<NamedBarrierOp>();
  Expr index = op.getIndex() ? scalar(op.getIndex()) : 0;
  return {i32(index + namedBarriers.firstId[barrier]),
          i32(barrier.getWarps() * kWarpThreads)};
}

void KernelLowering::syncThreads(Value id, Value threads) {
  fenceTmem(kBefore);
  emit<NVVM::BarrierOp>(Type(), id, threads, NVVM::BarrierReductionAttr(),
                        Value());
  fenceTmem(kAfter);
}

void KernelLowering::lower(NamedBarrierArriveOp op) {
  auto [id, threads] = getNamedBarrier(op);
  fenceTmem(kBefore);
  emit<NVVM::BarrierArriveOp>(id, threads);
}

void KernelLowering::lower(NamedBarrierSyncOp op) {
  auto [id, threads] = getNamedBarrier(op);
  syncThreads(id, threads);
}

void KernelLowering::lower(SyncOp) {
  RoleOp role = position.role;
  if (role.getWarps() > 1)
    return syncThreads(i32(position.instance + namedBarriers.firstId[role]),
                       i32(role.getWarps() * kWarpThreads));
  emit<NVVM::SyncWarpOp>(i32(-1));
}

void KernelLowering::lower(ProxyFenceOp) {
  emit<NVVM::FenceProxyOp>(
      NVVM::ProxyKind::async_shared,
      NVVM::SharedSpaceAttr::get(builder().getContext(),
                                 NVVM::SharedSpace::shared_cta));
}

void KernelLowering::lower(AwaitPreviousOp) {
  emit<NVVM::GriddepcontrolOp>(NVVM::GridDepActionKind::wait);
}

void KernelLowering::lower(StartNextOp) {
  emit<NVVM::GriddepcontrolOp>(NVVM::GridDepActionKind::launch_dependents);
}
