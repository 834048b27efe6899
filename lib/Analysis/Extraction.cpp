//===- Extraction.cpp - A kernel's actors and barriers --------------------===//

#include "Extraction.h"
#include "attn/Dialect/IR/Slots.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::protocol;

/// Errs towards true: an op that extraction does not know stops the proof.
static bool isPartOfProtocol(Operation *op) {
  // Its roles wait for each other's tickets.
  if (CountedLoop(op).isDynamic())
    return true;
  if (llvm::any_of(op->getResultTypes(), isHandle) ||
      llvm::any_of(op->getOperandTypes(), isHandle) ||
      llvm::any_of(op->getOperandTypes(), llvm::IsaPred<BarrierType>))
    return true;
  if (op->hasTrait<OpTrait::Declaration>() ||
      op->hasTrait<OpTrait::HasRecursiveMemoryEffects>() ||
      isa_and_present<memref::MemRefDialect>(op->getDialect()))
    return false;
  return !isMemoryEffectFree(op) &&
         !isa<OnOp, ElectOp, AwaitPreviousOp, StartNextOp, PrintOp, InlinePtxOp,
              TileAnyOp, TileScatterOp, TileScatterAddOp, TmaPrefetchOp,
              FetchOp, GatherPrefetchOp, MmaSyncOp, ProgressReportOp,
              ProgressAwaitOp, cf::AssertOp>(op);
}

KernelFacts::KernelFacts(KernelOp kernel) : scalars(kernel) {
  kernel.getBody()->walk([&](Operation *op) {
    if (!isPartOfProtocol(op))
      return;
    for (; op != kernel && relevant.insert(op).second; op = op->getParentOp())
      if (CountedLoop(op))
        scalars.followedLoops.insert(op);
  });
}

static LogicalResult declareBarriers(Program &program) {
  auto add = [&](Operation *op, BarrierArray::Kind kind, Scope scope,
                 int64_t count, int64_t arrivals) {
    count = std::min<int64_t>(count, kMostBarriers + 1);
    program.arrays.push_back(
        {op, kind, scope, int(count), int(arrivals), program.barriersPerCta});
    program.barriersPerCta += count;
  };
  for (Operation &op : program.kernel.getOps()) {
    if (auto barrier = dyn_cast<BarrierOp>(op))
      add(barrier, BarrierArray::Plain, barrier.getScope(), barrier.getCount(),
          barrier.getArrivals());
    if (auto barrier = dyn_cast<NamedBarrierOp>(op))
      add(barrier, BarrierArray::Named, Scope::CTA, barrier.getCount(),
          barrier.getWarps());
    auto pipeline = dyn_cast<PipelineOp>(op);
    if (!pipeline)
      continue;
    for (bool full : {true, false}) {
      FailureOr<int64_t> arrivals = countArrivals(pipeline, full);
      if (failed(arrivals) || pipeline.getSlotsPerRing() > kMostSlots)
        return failure();
      if (full || !pipeline.getOneWay())
        add(pipeline, full ? BarrierArray::Full : BarrierArray::Empty,
            pipeline.getScope(), pipeline.getSlots(), *arrivals);
    }
  }
  return success(program.ctas * program.barriersPerCta <= kMostBarriers);
}

static LogicalResult declareActors(Program &program) {
  for (int cta = 0; cta < program.ctas; ++cta)
    for (RoleOp role : program.kernel.getOps<RoleOp>())
      if (!role.getLeader() || cta % 2 == 0)
        for (int instance = 0; instance < int(role.getInstances()); ++instance)
          program.actors.push_back({role, instance, cta, int(role.getWarps())});
  return success(program.actors.size() <= kMostActors);
}

std::unique_ptr<Program> Program::extract(KernelOp kernel, Purpose purpose,
                                          ProtocolFinding &obstacle) {
  KernelFacts facts(kernel);
  FailureOr<StoragePlan> storage = StoragePlan::compute(kernel);
  if (failed(storage)) {
    obstacle = {kernel, "its storage cannot be laid out"};
    return nullptr;
  }
  facts.storage = *storage;

  // Each round finds more carried values that control depends on.
  while (true) {
    auto program = std::make_unique<Program>();
    program->kernel = kernel;
    program->ctas = kernel.getCluster();
    program->terms.anchorsLongLoops = purpose == Proof;
    if (failed(declareBarriers(*program)) || failed(declareActors(*program))) {
      obstacle = {kernel,
                  llvm::formatv("the checker follows at most {0} "
                                "instances of roles and {1} barriers "
                                "in a cluster, and {2} slots in a ring",
                                kMostActors, kMostBarriers, kMostSlots)};
      return nullptr;
    }
    facts.scalars.functions.clear();
    size_t carried = facts.scalars.carried.size(), tossed = facts.tossed.size();
    std::optional<ProtocolFinding> found;
    for (size_t actor = 0; actor < program->actors.size() && !found; ++actor)
      found = Extractor(*program, facts, purpose, actor).run();
    if (carried != facts.scalars.carried.size() ||
        tossed != facts.tossed.size())
      continue;
    if (!found)
      return program;
    obstacle = *found;
    return nullptr;
  }
}
