//===- KernelResources.cpp - What a kernel takes from its SM --------------===//

#include "attn/Dialect/IR/KernelResources.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::attn;

WarpPlan::WarpPlan(KernelOp kernel) {
  for (RoleOp role : kernel.getOps<RoleOp>()) {
    if (role.getWarps() >= kWarpgroupWarps)
      warps = llvm::alignTo(warps, kWarpgroupWarps);
    firstWarp[role] = warps;
    warps += int64_t(role.getWarps()) * role.getInstances();
    budgeted |= role.getRegisters().has_value();
  }
  if (budgeted)
    warps = llvm::alignTo(warps, kWarpgroupWarps);
}

int64_t WarpPlan::launchRegisters() const {
  constexpr int64_t kSmRegisters = 65536;
  constexpr int64_t kMostRegisters = 248;
  return std::min(kSmRegisters / threads() / 8 * 8, kMostRegisters);
}

NamedBarrierPlan::NamedBarrierPlan(KernelOp kernel) {
  auto take = [&](Operation *owner, int64_t count) {
    if (firstId.try_emplace(owner, used).second)
      used += count;
  };
  for (NamedBarrierOp barrier : kernel.getOps<NamedBarrierOp>())
    take(barrier, barrier.getCount());
  kernel.walk([&](SyncOp sync) {
    RoleOp role = sync->getParentOfType<OnOp>().getRoleOp();
    if (role.getWarps() > 1)
      take(role, role.getInstances());
  });
}

namespace {
/// Places declarations one after another in one kind of memory.
class Allocator {
public:
  Allocator(StoragePlan &plan, StringRef unit) : plan(plan), unit(unit) {}

  int64_t reserve(int64_t size, int64_t alignment) {
    end = llvm::alignTo(end, alignment) + size;
    return end - size;
  }

  LogicalResult place(Operation *op, int64_t size, int64_t alignment,
                      ValueRange overlays = {}) {
    if (!overlays.empty())
      return overlay(op, size, alignment, overlays);
    plan.placement[op] = {reserve(size, alignment), size};
    owners.push_back(op);
    return success();
  }

  LogicalResult checkBudget(KernelOp kernel, int64_t budget, StringRef memory) {
    if (end <= budget)
      return success();
    InFlightDiagnostic error = kernel.emitError("kernel needs ");
    error << end << " " << unit << " of " << memory << ", but there are only "
          << budget;
    for (Operation *op : owners)
      describe(error, op);
    return error;
  }

  int64_t end = 0;

private:
  LogicalResult overlay(Operation *op, int64_t size, int64_t alignment,
                        ValueRange overlays) {
    Span first = plan.placement[overlays.front().getDefiningOp()];
    Span last = plan.placement[overlays.back().getDefiningOp()];
    auto refuse = [&](const Twine &reason) {
      InFlightDiagnostic error = op->emitOpError(reason);
      for (Value overlaid : overlays)
        describe(error, overlaid.getDefiningOp());
      return error;
    };
    auto owner = llvm::find(owners, overlays.front().getDefiningOp());
    for (Value overlaid : overlays.drop_front())
      if (owner == owners.end() || ++owner == owners.end() ||
          *owner != overlaid.getDefiningOp())
        return refuse("can overlay only neighbours, in their order");
    int64_t room = last.offset + last.size - first.offset;
    if (size > room)
      return refuse("needs " + Twine(size) + " " + unit +
                    ", but overlays only " + Twine(room));
    if (first.offset % alignment)
      return refuse("must start on a multiple of " + Twine(alignment) + " " +
                    unit + ", not at " + Twine(first.offset));
    plan.placement[op] = {first.offset, size};
    return success();
  }

  void describe(InFlightDiagnostic &error, Operation *op) {
    Span span = plan.placement[op];
    error.attachNote(op->getLoc())
        << op->getAttr("name") << " takes " << span.size << " " << unit
        << " at " << span.offset;
  }

  StoragePlan &plan;
  StringRef unit;
  SmallVector<Operation *> owners;
};
} // namespace

FailureOr<StoragePlan> StoragePlan::compute(KernelOp kernel) {
  StoragePlan plan;
  Allocator smem(plan, "bytes");
  for (SmemRegionOp region : kernel.getOps<SmemRegionOp>()) {
    SmemType type = region.getType();
    if (failed(smem.place(region, type.getBytes(), type.getLayout().alignment(),
                          region.getOverlays())))
      return failure();
  }
  for (Operation &op : kernel.getOps()) {
    int64_t barriers = 0;
    if (auto pipeline = dyn_cast<PipelineOp>(op))
      barriers = pipeline.getSlots() * (pipeline.getOneWay() ? 1 : 2);
    else if (auto barrier = dyn_cast<BarrierOp>(op))
      barriers = barrier.getCount();
    if (barriers)
      (void)smem.place(&op, barriers * kBarrierBytes, kBarrierBytes);
  }

  Allocator tmem(plan, "columns");
  for (TmemTileOp tile : kernel.getOps<TmemTileOp>())
    if (failed(tmem.place(tile, tile.getType().getCells(), /*alignment=*/8,
                          tile.getOverlays())))
      return failure();
  if (tmem.end) {
    plan.tmemColumns = std::max<int64_t>(32, llvm::PowerOf2Ceil(tmem.end));
    plan.tmemAddressOffset = smem.reserve(4, 4);
  }
  plan.smemBytes = smem.end;

  if (failed(smem.checkBudget(kernel, kSmemBytes, "shared memory")) ||
      failed(tmem.checkBudget(kernel, kTmemColumns, "tensor memory")))
    return failure();
  return plan;
}
