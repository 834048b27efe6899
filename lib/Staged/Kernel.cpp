//===- Kernel.cpp - Staged kernels, roles, arrays and barriers ------------===//

#include "attn/Staged/Kernel.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/FoldUtils.h"

using namespace mlir;

namespace mlir::attn::staged {

static SmallVector<Value> toIndices(ArrayRef<Expr> numbers) {
  return llvm::map_to_vector(numbers, [](const Expr &number) {
    return number.as(builder().getIndexType());
  });
}

/// Makes arguments of the outside values that `kernel` uses, and gives those.
static SmallVector<Value> isolate(KernelOp kernel) {
  Region &body = kernel.getBodyRegion();
  llvm::MapVector<Value, SmallVector<OpOperand *>> used;
  body.walk([&](Operation *op) {
    for (OpOperand &use : op->getOpOperands())
      if (!body.isAncestor(use.get().getParentRegion()))
        used[use.get()].push_back(&use);
  });
  auto start = OpBuilder::atBlockBegin(kernel.getBody());
  SmallVector<Value> arguments;
  for (auto &[value, uses] : used) {
    Value inside;
    if (auto constant = value.getDefiningOp<arith::ConstantOp>()) {
      inside = start.clone(*constant)->getResult(0);
    } else {
      inside = body.addArgument(value.getType(), value.getLoc());
      arguments.push_back(value);
    }
    for (OpOperand *use : uses)
      use->set(inside);
  }
  kernel.setFunctionType(start.getFunctionType(body.getArgumentTypes(), {}));
  return arguments;
}

/// Leaves one constant for each index, so that a dump has `%c0` for every 0.
static void shareIndexConstants(KernelOp kernel) {
  OperationFolder folder(kernel.getContext());
  kernel.walk([&](arith::ConstantIndexOp constant) {
    folder.insertKnownConstant(constant, constant.getValue());
  });
}

KernelOp launch(const KernelOptions &options, ArrayRef<Expr> grid, Body body) {
  ImplicitLocOpBuilder &host = builder();
  OpBuilder loose(host.getContext());
  auto kernel = KernelOp::create(
      loose, host.getLoc(), options.name, loose.getFunctionType({}, {}),
      TargetAttr::get(host.getContext(), options.target), options.cluster,
      options.pair, /*arg_attrs=*/nullptr, /*res_attrs=*/nullptr);
  loose.createBlock(&kernel.getBodyRegion());
  {
    Staging staging(loose, host.getLoc());
    body();
  }
  SmallVector<Value> arguments = isolate(kernel);
  shareIndexConstants(kernel);
  auto call = LaunchOp::create(host, options.name, arguments, toIndices(grid),
                               options.dependent);
  // It follows all other kernels, so that they keep their numbers.
  Operation *function = call->getParentOfType<FunctionOpInterface>();
  Block::iterator place = function->getIterator();
  for (Operation *op = function; op; op = op->getNextNode())
    if (isa<KernelOp>(op))
      place = std::next(op->getIterator());
  call.setKernel(SymbolTable(function->getParentOp()).insert(kernel, place));
  return kernel;
}

Expr smCount() { return SmCountOp::create(builder()); }
Expr clusterId(Axis axis) { return ClusterIdOp::create(builder(), axis); }
Expr clusterCount(Axis axis) { return ClusterCountOp::create(builder(), axis); }
Expr ctaRank() { return CtaRankOp::create(builder()); }
Expr instance() { return InstanceOp::create(builder()); }
Expr threadId() { return ThreadIdOp::create(builder()); }
Expr elect(Here here) {
  Located located(here);
  return ElectOp::create(builder());
}
void awaitPrevious(Here here) {
  Located located(here);
  AwaitPreviousOp::create(builder());
}
void startNext(Here here) {
  Located located(here);
  StartNextOp::create(builder());
}

Role::Role(const Twine &name, const Options &options, Here here) {
  Located located(here);
  value = RoleOp::create(
      builder(), name.str(), options.warps, options.instances,
      options.registers
          ? builder().getI32IntegerAttr(int32_t(options.registers))
          : nullptr,
      options.leader);
}

void on(Role role, Body body, Here here) {
  Located located(here);
  auto op = OnOp::create(builder(), role.value);
  OpBuilder inside(op.getContext());
  inside.createBlock(&op.getBodyRegion());
  Staging staging(inside, Staging::current().origin);
  body();
}

void print(const Twine &label, ArrayRef<Expr> values, Here here) {
  Located located(here);
  PrintOp::create(builder(), label.str(),
                  llvm::map_to_vector(values, std::mem_fn(&Expr::value)));
}

void assertThat(const Expr &condition, const Twine &message, Here here) {
  Located located(here);
  cf::AssertOp::create(builder(), condition.value(), message.str());
}

Expr inlinePtx(const Twine &text, const PtxOperands &operands, Here here) {
  Located located(here);
  return InlinePtxOp::create(
             builder(), operands.result, text.str(),
             llvm::map_to_vector(operands.inputs, std::mem_fn(&Expr::value)),
             operands.reads, operands.writes)
      .getResult();
}

Expr Array::size(int64_t dimension) const {
  return builder().createOrFold<memref::DimOp>(
      value, dimension < 0 ? type().getRank() + dimension : dimension);
}

Expr Array::load(ArrayRef<Expr> indices, Here here) const {
  Located located(here);
  return memref::LoadOp::create(builder(), value, toIndices(indices));
}

void Array::store(const Expr &element, ArrayRef<Expr> indices,
                  Here here) const {
  Located located(here);
  Value stored = element.as(type().getElementType());
  memref::StoreOp::create(builder(), stored, value, toIndices(indices));
}

Expr Array::atomic(arith::AtomicRMWKind kind, const Expr &operand,
                   ArrayRef<Expr> indices, Here here) const {
  Located located(here);
  Value given = operand.as(type().getElementType());
  return memref::AtomicRMWOp::create(builder(), kind, given, value,
                                     toIndices(indices));
}

Array workspace(ArrayRef<Expr> sizes, Type element) {
  SmallVector<int64_t> shape;
  SmallVector<Expr> dynamic;
  for (const Expr &size : sizes) {
    shape.push_back(size.known().value_or(ShapedType::kDynamic));
    if (!size.known())
      dynamic.push_back(size);
  }
  return {WorkspaceOp::create(builder(), MemRefType::get(shape, element),
                              toIndices(dynamic))};
}

static Expr combine(Reduction kind, const Expr &a, const Expr &b) {
  if (kind == Reduction::Add)
    return a + b;
  return kind == Reduction::Min ? min(a, b) : max(a, b);
}

SmallVector<Expr> reduceRange(const Expr &begin, const Expr &end,
                              ArrayRef<std::pair<Reduction, Expr>> initial,
                              function_ref<SmallVector<Expr>(Expr)> terms) {
  SmallVector<Value> bounds = toIndices({begin, end, 1});
  auto op = scf::ParallelOp::create(
      builder(), bounds[0], bounds[1], bounds[2],
      toIndices(llvm::to_vector(llvm::make_second_range(initial))));
  OpBuilder::InsertionGuard guard(builder());
  op.getBody()->clear();
  builder().setInsertionPointToEnd(op.getBody());
  auto reduce = scf::ReduceOp::create(
      builder(), toIndices(terms(op.getInductionVars().front())));
  for (auto [region, start] : llvm::zip_equal(reduce.getRegions(), initial)) {
    builder().setInsertionPointToEnd(&region->front());
    Expr both =
        combine(start.first, region->getArgument(0), region->getArgument(1));
    scf::ReduceReturnOp::create(builder(), both.value());
  }
  return llvm::to_vector_of<Expr>(op.getResults());
}

Expr sumRange(const Expr &begin, const Expr &end,
              function_ref<Expr(Expr)> term) {
  return reduceRange(begin, end, {{Reduction::Add, 0}},
                     [&](const Expr &number) {
                       return SmallVector<Expr>{term(number)};
                     })
      .front();
}

void Slot::commit(Signaller by, Here here) const {
  Located located(here);
  CommitOp::create(builder(), value.value(), by);
}

void Slot::release(Signaller by, Here here) const {
  Located located(here);
  ReleaseOp::create(builder(), value.value(), by);
}

Pipeline::Pipeline(const Twine &name, const Options &options, Here here) {
  Located located(here);
  value = PipelineOp::create(builder(), name.str(), options.stages,
                             options.substages, options.rings, options.oneWay,
                             options.scope, /*offset=*/nullptr);
}

Slot Pipeline::acquire(const Expr &ring, Here here) const {
  Located located(here);
  return {AcquireOp::create(builder(), value, ring.value())};
}

Slot Pipeline::wait(const Expr &ring, Here here) const {
  Located located(here);
  return {WaitOp::create(builder(), value, ring.value())};
}

Barrier::Barrier(const Twine &name, const Options &options, Here here) {
  Located located(here);
  value =
      BarrierOp::create(builder(), name.str(), options.count, options.arrivals,
                        options.scope, /*offset=*/nullptr);
}

void Barrier::arrive(const Expr &index, Signaller by, Here here) const {
  Located located(here);
  BarrierArriveOp::create(builder(), value, toIndices(index).front(),
                          /*rank=*/nullptr, by);
}

void Barrier::arriveIn(const Expr &rank, const Expr &index, Here here) const {
  Located located(here);
  SmallVector<Value> numbers = toIndices({index, rank});
  BarrierArriveOp::create(builder(), value, numbers[0], numbers[1],
                          Signaller::Threads);
}

void Barrier::expect(const Expr &bytes, const Expr &index,
                     const Expr &condition, Here here) const {
  Located located(here);
  SmallVector<Value> numbers = toIndices({index, bytes});
  BarrierExpectOp::create(builder(), value, numbers[0], numbers[1],
                          condition.value());
}

void Barrier::wait(const Expr &parity, const Expr &index, Here here) const {
  Located located(here);
  SmallVector<Value> numbers = toIndices({index, parity});
  BarrierWaitOp::create(builder(), value, numbers[0], numbers[1]);
}

NamedBarrier::NamedBarrier(const Twine &name, int64_t count, int64_t warps,
                           Here here) {
  Located located(here);
  value = NamedBarrierOp::create(builder(), name.str(), count, warps);
}

void NamedBarrier::arrive(const Expr &index, Here here) const {
  Located located(here);
  NamedBarrierArriveOp::create(builder(), value, index.value());
}

void NamedBarrier::sync(const Expr &index, Here here) const {
  Located located(here);
  NamedBarrierSyncOp::create(builder(), value, index.value());
}

void sync(Here here) {
  Located located(here);
  SyncOp::create(builder());
}
void proxyFence(Here here) {
  Located located(here);
  ProxyFenceOp::create(builder());
}

} // namespace mlir::attn::staged
