//===- LowerDynamicLoops.cpp - Dynamic tile loops become loops on tickets -===//
//
// Number the loop's iterations from 0. Cluster `c` starts with iteration `c`,
// and a ticket is the number of the iteration that comes next. One thread of
// the cluster takes it, and every role reads it from a ring in shared memory.
//
// If tiles wait for each other, the first iteration needs a ticket too, from a
// counter, even on SM100. The lowest unfinished tile is then always running.
//
// The exchange holds no role back for longer than it would wait if all roles
// took each iteration together, which is how the protocol checker runs them.
//
//===----------------------------------------------------------------------===//

#include "attn/Dialect/IR/KernelResources.h"
#include "attn/Passes.h"
#include "attn/Staged/Progress.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

#include <deque>

namespace mlir::attn {
#define GEN_PASS_DEF_LOWERDYNAMICLOOPSPASS
#include "attn/Passes.h.inc"
} // namespace mlir::attn

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::staged;

static void runOn(Value role, Body body) {
  auto op = OnOp::create(builder(), role);
  OpBuilder::InsertionGuard guard(builder());
  builder().createBlock(&op.getBodyRegion());
  body();
}

namespace {
/// Hands tickets from the scheduling role to all roles of the cluster.
class TicketRing {
public:
  /// Without a counter, tickets come from cluster launch control.
  TicketRing(KernelOp kernel, Value scheduler, Value counter)
      : kernel(kernel), scheduler(scheduler), counter(counter) {
    ImplicitLocOpBuilder &b = builder();
    // Unlike a tile's stages, these need not lie 128 bytes apart.
    tickets = SmemRegionOp::create(b, getRowsType(kStages), "tickets",
                                   ValueRange(), /*offset=*/nullptr);
    auto declare = [&](StringRef name, int64_t arrivals) {
      return BarrierOp::create(b, b.getType<BarrierType>(), name, kStages,
                               arrivals, Scope::CTA, /*offset=*/nullptr);
    };
    int64_t warps = 0;
    for (RoleOp role : kernel.getOps<RoleOp>())
      warps += int64_t(role.getWarps()) * role.getInstances() *
               (kernel.getCluster() / (role.getLeader() ? 2 : 1));
    full = declare("tickets_full", 1);
    empty = declare("tickets_empty", warps);
    next = CursorOp::create(b, "tile");
  }

  /// Gives every role the ticket of this round, which counts from 0.
  Expr exchange(const Expr &round) {
    Value stage = (round % kStages).value();
    Expr parity = round / kStages & 1;
    auto getTicket = [&] {
      return SliceOp::create(builder(), getRowsType(1), tickets,
                             {stage, Expr(0).value()});
    };
    runOn(scheduler, [&] {
      when((ctaRank() == 0) & (instance() == 0), [&] {
        BarrierWaitOp::create(builder(), empty, stage, (parity ^ 1).value());
        TicketTakeOp::create(builder(), counter, getTicket(), full, stage);
      });
    });
    for (RoleOp role : kernel.getOps<RoleOp>())
      runOn(role, [&] {
        BarrierWaitOp::create(builder(), full, stage, parity.value());
        Value ticket =
            TicketReadOp::create(builder(), builder().getIndexType(),
                                 getTicket(), /*cancelled=*/!counter);
        memref::StoreOp::create(builder(), ticket, next);
        // The next answer overwrites this one through the async proxy.
        if (!counter)
          ProxyFenceOp::create(builder());
        BarrierArriveOp::create(builder(), empty, stage,
                                kernel.getCluster() > 1 ? Expr(0).value()
                                                        : Value());
      });
    return memref::LoadOp::create(builder(), next);
  }

private:
  static constexpr int64_t kStages = 2;

  static SmemType getRowsType(int64_t rows) {
    return SmemType::get(builder().getContext(), /*stages=*/0, rows,
                         /*columns=*/4, builder().getI32Type(), /*swizzle=*/0,
                         rows, {});
  }

  KernelOp kernel;
  Value scheduler, counter, tickets, full, empty, next;
};
} // namespace

/// Gives one of the kernel's reports of progress, or null if it has none.
static FailureOr<ProgressReportOp> findReport(KernelOp kernel,
                                              TileLoopOp loop) {
  ProgressReportOp first;
  kernel.walk([&](ProgressReportOp report) { first = first ? first : report; });
  auto getRole = [](Operation *op) {
    return op->getParentOfType<OnOp>().getRoleOp();
  };
  auto check = [&](auto op) -> LogicalResult {
    if (!loop || !loop->isAncestor(op) ||
        !isZeroInteger(loop.getLowerBound()) || !isOneInteger(loop.getStep()) ||
        kernel.getCluster() != 1)
      return op.emitOpError("needs a dynamic tile loop from 0 in steps of 1, "
                            "in a kernel without clusters");
    auto argument = dyn_cast<BlockArgument>(op.getProgress());
    if (!first || argument != first.getProgress() ||
        argument.getOwner() != kernel.getBody())
      return op.emitOpError(
          "needs the one argument of the kernel that tiles report to");
    if (isa<ProgressReportOp>(*op) &&
        (op.getTile() != loop.getInductionVar() ||
         getRole(op) != getRole(first) || getRole(op).getInstances() != 1))
      return op.emitOpError("must name the present tile, in the one role that "
                            "reports, which has one instance");
    return success();
  };
  if (kernel.walk([&](ProgressReportOp op) { return WalkResult(check(op)); })
          .wasInterrupted() ||
      kernel.walk([&](ProgressAwaitOp op) { return WalkResult(check(op)); })
          .wasInterrupted())
    return failure();
  return first;
}

/// No wait for a tile then outlasts that tile, whatever its mark.
static void reportEnd(TileLoopOp loop, ProgressReportOp report) {
  Staging staging(OpBuilder(loop.getBody()->getTerminator()), report.getLoc());
  runOn(report->getParentOfType<OnOp>().getRole(), [&] {
    Progress{{report.getProgress()}}.report(loop.getInductionVar(), INT32_MAX);
  });
}

static void lowerLoop(KernelOp kernel, TileLoopOp op, Value counter,
                      bool isOrdered) {
  // The exchange names every role, so all must be declared before it.
  for (RoleOp role : llvm::to_vector(kernel.getOps<RoleOp>()))
    if (op->isBeforeInBlock(role))
      role->moveBefore(op);

  Staging staging(OpBuilder(op), op.getLoc());
  TicketRing ring(kernel, op.getScheduler(), counter);
  Expr begin = op.getLowerBound(), end = op.getUpperBound();
  Expr step = op.getStep(), clusters = clusterCount();
  Expr count = select(begin < end, (end - begin - 1) / max(step, 1) + 1, 0);
  Var iteration = clusterId(), round = 0;
  auto draw = [&] {
    Expr ticket = ring.exchange(round);
    iteration = isOrdered ? ticket - clusters : ticket;
    round = round + 1;
  };
  if (isOrdered)
    draw();
  std::deque<Var> carried(op.getInitArgs().begin(), op.getInitArgs().end());
  auto goesOn = [&] { return (iteration >= 0) & (iteration < count); };
  loopWhile(goesOn, [&] {
    op.getInductionVar().replaceAllUsesWith((begin + iteration * step).value());
    for (auto [argument, value] : llvm::zip(op.getRegionIterArgs(), carried))
      argument.replaceAllUsesWith(value.value());
    for (Operation &inner :
         llvm::make_early_inc_range(op.getBody()->without_terminator()))
      inner.moveBefore(builder().getBlock(), builder().getInsertionPoint());
    for (auto [value, yielded] : llvm::zip(carried, op.getYieldedValues()))
      value = yielded;
    op.getBody()->clear();

    // Launch control only knows the clusters of the grid. If there are more
    // iterations than those, each cluster stands for several.
    when(
        counter ? Expr(false) : clusters < count - iteration,
        [&] { iteration = iteration + clusters; }, draw);
  });
  for (auto [result, value] : llvm::zip(op.getResults(), carried))
    result.replaceAllUsesWith(value.value());
  op.erase();
}

static Value addCounterArgument(KernelOp kernel, Location location) {
  auto b = OpBuilder::atBlockBegin(kernel.getBody());
  unsigned number = kernel.getNumArguments();
  (void)kernel.insertArgument(
      number, MemRefType::get({}, b.getI32Type()), /*argAttrs=*/{},
      NameLoc::get(b.getStringAttr("counter"), location));
  AwaitPreviousOp::create(b, location);
  return kernel.getArgument(number);
}

/// The workspace may hold anything, and belongs to one launch at a time. So a
/// counter that is cleared there suits graphs and concurrent streams alike.
static void passCounter(LaunchOp op, KernelOp kernel, ProgressReportOp report) {
  Staging staging(OpBuilder(op), op.getLoc());
  Array counter = workspace({}, builder().getI32Type());
  constexpr int64_t kWarps = 32;
  launch({.name = (kernel.getSymName() + "_clear_counter").str(),
          .target = *kernel.getTarget()},
         Expr(1), [&] {
           on(Role("clear", {.warps = report ? kWarps : 1}), [&] {
             startNext();
             when(elect(), [&] { counter.store(0, {}); });
             if (!report)
               return;
             Array marks{
                 op.getArguments()[cast<BlockArgument>(report.getProgress())
                                       .getArgNumber()]};
             loop(threadId(), marks.size(0), kWarps * kWarpThreads,
                  [&](const Expr &tile) { marks.store(0, {tile}); });
           });
         });
  Expr resident = max(smCount() / kernel.getCluster(), 1);
  op.getGridMutable().assign(min(op.getGrid().front(), resident).value());
  op.getArgumentsMutable().append(counter.value);
  op.setDependent(true);
}

static LogicalResult lower(KernelOp kernel) {
  TileLoopOp loop = findDynamicLoop(kernel);
  FailureOr<ProgressReportOp> report = findReport(kernel, loop);
  if (failed(report) || !loop)
    return report;
  if (!kernel.getTarget())
    return kernel.emitError("kernel has no target; run attn-expand first");
  SmallVector<LaunchOp> launches;
  Operation *module = kernel->getParentOp();
  module->walk([&](LaunchOp op) {
    if (SymbolTable::lookupNearestSymbolFrom(op, op.getKernelAttr()) == kernel)
      launches.push_back(op);
  });
  for (LaunchOp op : launches) {
    if (op.getGrid().size() != 1)
      return op.emitOpError("needs a grid with one side, as @")
             << kernel.getSymName() << " has a dynamic tile loop";
    auto function = op->getParentOfType<FunctionOpInterface>();
    if (!function || function->getParentOp() != module)
      return op.emitOpError("must be inside a function of its kernel's module");
  }

  Value counter;
  if (kernel.getTarget() == Target::SM90 || *report) {
    counter = addCounterArgument(kernel, loop.getLoc());
    for (LaunchOp op : launches)
      passCounter(op, kernel, *report);
  }
  if (*report)
    reportEnd(loop, *report);
  lowerLoop(kernel, loop, counter, /*isOrdered=*/bool(*report));
  return layOutStorage(kernel);
}

namespace {
struct LowerDynamicLoops
    : attn::impl::LowerDynamicLoopsPassBase<LowerDynamicLoops> {
  void runOnOperation() override {
    for (KernelOp kernel : llvm::to_vector(getOperation().getOps<KernelOp>()))
      if (failed(lower(kernel)))
        return signalPassFailure();
  }
};
} // namespace
