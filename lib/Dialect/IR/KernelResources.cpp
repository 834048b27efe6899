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
  kernel.walk([&](Operation *sync) {
    if (!isa<SyncOp, TileColumnReduceOp>(sync))
      return;
    RoleOp role = sync->getParentOfType<OnOp>().getRoleOp();
    if (role.getWarps() > 1)
      take(role, role.getInstances());
  });
}

namespace {
/// What one declaration asks for.
struct Request {
  Operation *op;
  int64_t size;
  int64_t alignment;
  IntegerAttr offset;
  ValueRange overlays = {};
};

/// Places declarations in one kind of memory.
class Allocator {
public:
  Allocator(StoragePlan &plan, StringRef unit) : plan(plan), unit(unit) {}

  LogicalResult place(ArrayRef<Request> requests) {
    for (const Request &request : requests)
      plan.placement[request.op] = {0, request.size};
    for (const Request &request : requests)
      if (request.overlays.empty() && request.offset && failed(pin(request)))
        return failure();
    for (const Request &request : requests)
      if (request.overlays.empty() && !request.offset)
        own(request.op, reserve(request.size, request.alignment));
    llvm::sort(owners, [&](Operation *a, Operation *b) {
      return plan.placement[a].offset < plan.placement[b].offset;
    });
    return success(llvm::all_of(requests, [&](const Request &request) {
      return request.overlays.empty() || succeeded(overlay(request));
    }));
  }

  /// The first free offset after the last one that this gave.
  int64_t reserve(int64_t size, int64_t alignment) {
    Span span{int64_t(llvm::alignTo(next, alignment)), size};
    while (Operation *owner = findOverlap(span))
      span.offset = llvm::alignTo(getEnd(plan.placement[owner]), alignment);
    next = getEnd(span);
    end = std::max(end, next);
    return span.offset;
  }

  /// An offset beyond all others, so the same whoever chose those.
  int64_t reserveLast(int64_t size) {
    next = end;
    return reserve(size, size);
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
  static int64_t getEnd(Span span) { return span.offset + span.size; }

  Operation *findOverlap(Span span) {
    auto found = llvm::find_if(owners, [&](Operation *owner) {
      Span other = plan.placement[owner];
      return span.offset < getEnd(other) && other.offset < getEnd(span);
    });
    return found == owners.end() ? nullptr : *found;
  }

  void own(Operation *op, int64_t offset) {
    plan.placement[op].offset = offset;
    end = std::max(end, getEnd(plan.placement[op]));
    owners.push_back(op);
  }

  LogicalResult pin(const Request &request) {
    int64_t offset = request.offset.getInt();
    if (offset < 0 || offset % request.alignment)
      return request.op->emitOpError("needs an offset that is a multiple of ")
             << request.alignment << " " << unit << " and not negative, not "
             << offset;
    if (Operation *other = findOverlap({offset, request.size})) {
      InFlightDiagnostic error = request.op->emitOpError("at offset ");
      error << offset << " overlaps " << other->getAttr("name")
            << ", which it does not list in `overlays`";
      describe(error, other);
      return error;
    }
    own(request.op, offset);
    return success();
  }

  LogicalResult overlay(const Request &request) {
    ValueRange overlays = request.overlays;
    Span first = plan.placement[overlays.front().getDefiningOp()];
    Span last = plan.placement[overlays.back().getDefiningOp()];
    auto refuse = [&](const Twine &reason) {
      InFlightDiagnostic error = request.op->emitOpError(reason);
      for (Value overlaid : overlays)
        describe(error, overlaid.getDefiningOp());
      return error;
    };
    auto owner = llvm::find(owners, overlays.front().getDefiningOp());
    for (Value overlaid : overlays.drop_front())
      if (owner == owners.end() || ++owner == owners.end() ||
          *owner != overlaid.getDefiningOp())
        return refuse("can overlay only neighbours, in their order");
    int64_t offset = request.offset ? request.offset.getInt() : first.offset;
    if (offset < first.offset || offset >= getEnd(last))
      return refuse("has offset " + Twine(offset) +
                    ", which is outside what it overlays");
    if (int64_t room = getEnd(last) - offset; request.size > room)
      return refuse("needs " + Twine(request.size) + " " + unit +
                    ", but overlays only " + Twine(room));
    if (offset % request.alignment)
      return refuse("must start on a multiple of " + Twine(request.alignment) +
                    " " + unit + ", not at " + Twine(offset));
    plan.placement[request.op].offset = offset;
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
  int64_t next = 0;
  /// The declarations that overlay nothing.
  SmallVector<Operation *> owners;
};
} // namespace

FailureOr<StoragePlan> StoragePlan::compute(KernelOp kernel) {
  SmallVector<Request> inSmem, inTmem;
  for (SmemRegionOp region : kernel.getOps<SmemRegionOp>())
    inSmem.push_back({region, region.getType().getBytes(),
                      region.getType().getLayout().alignment(),
                      region.getOffsetAttr(), region.getOverlays()});
  for (Operation &op : kernel.getOps()) {
    if (auto pipeline = dyn_cast<PipelineOp>(op))
      inSmem.push_back(
          {pipeline,
           pipeline.getSlots() * (pipeline.getOneWay() ? 1 : 2) * kBarrierBytes,
           kBarrierBytes, pipeline.getOffsetAttr()});
    else if (auto barrier = dyn_cast<BarrierOp>(op))
      inSmem.push_back({barrier, barrier.getCount() * kBarrierBytes,
                        kBarrierBytes, barrier.getOffsetAttr()});
  }
  for (TmemTileOp tile : kernel.getOps<TmemTileOp>())
    inTmem.push_back({tile, tile.getType().getCells(), /*alignment=*/8,
                      tile.getOffsetAttr(), tile.getOverlays()});

  StoragePlan plan;
  Allocator smem(plan, "bytes"), tmem(plan, "columns");
  if (failed(smem.place(inSmem)) || failed(tmem.place(inTmem)))
    return failure();
  if (tmem.end) {
    plan.tmemColumns = std::max<int64_t>(32, llvm::PowerOf2Ceil(tmem.end));
    plan.tmemAddressOffset = smem.reserveLast(4);
  }
  plan.smemBytes = smem.end;

  if (failed(smem.checkBudget(kernel, kSmemBytes, "shared memory")) ||
      failed(tmem.checkBudget(kernel, kTmemColumns, "tensor memory")))
    return failure();
  return plan;
}

LogicalResult attn::layOutStorage(KernelOp kernel) {
  FailureOr<StoragePlan> plan = StoragePlan::compute(kernel);
  if (failed(plan))
    return failure();
  for (auto [declaration, span] : plan->placement)
    TypeSwitch<Operation *>(declaration)
        .Case<SmemRegionOp, TmemTileOp, PipelineOp, BarrierOp>(
            [&](auto op) { op.setOffset(span.offset); });
  return success();
}
