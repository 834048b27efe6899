//===- Kernel.cpp - A kernel's entry, prologue, roles and exit ------------===//

#include "InlinePtx.h"
#include "attn/Dialect/IR/Dataflow.h"
#include "attn/Dialect/IR/SharedStart.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::lowering;

constexpr StringLiteral kSmemSymbol = "attn_smem";

static Value hide(Value word) { return ptx::copy(word).front(); }

/// If LLVM could see the symbol, it would name it in every address. ptxas then
/// takes an address made by an elected thread for one that differs by lane.
static Value getSmemBase() {
  return hide(emit<LLVM::PtrToIntOp>(
      builder().getI32Type(),
      emit<LLVM::AddressOfOp>(getPointerType(Space::Shared), kSmemSymbol)));
}

static Type getParameterType(const KernelParameter &parameter, Type argument) {
  switch (parameter.kind) {
  case KernelParameter::Scalar:
    return argument.isF32()
               ? argument
               : builder().getIntegerType(getBytes(argument) == 8 ? 64 : 32);
  case KernelParameter::Address:
    return getPointerType(Space::Global);
  case KernelParameter::Size:
    return builder().getI32Type();
  case KernelParameter::Stride:
    return builder().getI64Type();
  case KernelParameter::TensorMap:
    return getPointerType(Space::Generic);
  }
  llvm_unreachable("unknown kind of parameter");
}

LLVM::LLVMFuncOp KernelLowering::declareFunction() {
  ImplicitLocOpBuilder &b = builder();
  if (!SymbolTable::lookupSymbolIn(kernel->getParentOp(), kSmemSymbol))
    emit<LLVM::GlobalOp>(LLVM::LLVMArrayType::get(b.getI8Type(), 0),
                         /*isConstant=*/false, LLVM::Linkage::External,
                         kSmemSymbol, Attribute(), /*alignment=*/1024,
                         unsigned(Space::Shared));

  auto types = llvm::map_to_vector(abi.parameters, [&](auto &parameter) {
    return getParameterType(parameter,
                            kernel.getArgumentTypes()[parameter.argument]);
  });
  auto function = emit<LLVM::LLVMFuncOp>(
      kernel.getSymName(),
      LLVM::LLVMFunctionType::get(b.getType<LLVM::LLVMVoidType>(), types));
  for (auto [number, parameter] : llvm::enumerate(abi.parameters)) {
    if (parameter.kind != KernelParameter::TensorMap)
      continue;
    function.setArgAttr(
        number, "llvm.byval",
        TypeAttr::get(LLVM::LLVMArrayType::get(b.getI8Type(), 128)));
    function.setArgAttr(number, "llvm.align", b.getI64IntegerAttr(64));
    function.setArgAttr(number, "nvvm.grid_constant", b.getUnitAttr());
  }
  function->setAttr("nvvm.kernel", b.getUnitAttr());
  function->setAttr("nvvm.reqntid",
                    b.getDenseI32ArrayAttr({int32_t(warps.threads()), 1, 1}));
  // Without this, ptxas ignores setmaxnreg.
  function->setAttr("nvvm.minctasm", b.getI32IntegerAttr(1));
  if (kernel.getCluster() > 1)
    function->setAttr(
        "nvvm.cluster_dim",
        b.getDenseI32ArrayAttr({int32_t(kernel.getCluster()), 1, 1}));
  function.setDenormalFpMathF32("preserve-sign,preserve-sign");
  return function;
}

// Each role has its own copies, or LLVM would hoist what several roles compute
// from them to where it stays live across setmaxnreg.
void KernelLowering::bindParameters() {
  for (BlockArgument argument : kernel.getArguments()) {
    auto type = dyn_cast<MemRefType>(argument.getType());
    if (!type)
      continue;
    Array &array = arrays[argument] = {};
    llvm::append_range(array.sizes, type.getShape());
    llvm::append_range(array.strides, type.getStridesAndOffset().first);
  }
  for (auto [parameter, given] :
       llvm::zip_equal(abi.parameters, entry->getArguments())) {
    Value value = given.getType().isInteger(32) ? hide(given) : given;
    Value argument = kernel.getArgument(parameter.argument);
    switch (parameter.kind) {
    case KernelParameter::Scalar: {
      Type type = getScalarType(argument.getType());
      Type bits = builder().getIntegerType(type.getIntOrFloatBitWidth());
      values[argument] = {type.isF32() ? value
                                       : bitcast(Expr(value).as(bits), type)};
      break;
    }
    case KernelParameter::Address:
      arrays[argument].address = value;
      break;
    case KernelParameter::Size:
      arrays[argument].sizes[parameter.index] = value;
      break;
    case KernelParameter::Stride:
      arrays[argument].strides[parameter.index] = value;
      break;
    case KernelParameter::TensorMap:
      break;
    }
  }
}

NVVM::CTAGroupKind KernelLowering::getCtaGroup() {
  return kernel.getPair() ? NVVM::CTAGroupKind::CTA_2
                          : NVVM::CTAGroupKind::CTA_1;
}

Expr lowering::electLane() {
  return emit<NVVM::ElectSyncOp>(builder().getI1Type(), Value());
}

Expr KernelLowering::isElected() { return electLane() & (position.warp == 0); }

// ptxas keeps operands in uniform registers only under a bare elect.
void KernelLowering::elected(staged::Body body) {
  when(position.warp == 0, [&] { when(electLane(), body); });
}

void KernelLowering::syncKernel() {
  if (storage.tmemColumns)
    emit<NVVM::Tcgen05FenceOp>(NVVM::Tcgen05FenceKind::BEFORE_THREAD_SYNC);
  if (kernel.getCluster() > 1) {
    emit<NVVM::ClusterArriveOp>(builder().getUnitAttr());
    emit<NVVM::ClusterWaitOp>(builder().getUnitAttr());
  } else {
    emit<NVVM::Barrier0Op>();
  }
  if (storage.tmemColumns)
    emit<NVVM::Tcgen05FenceOp>(NVVM::Tcgen05FenceKind::AFTER_THREAD_SYNC);
}

void KernelLowering::emitPrologue() {
  Type word = builder().getI32Type();
  smemBase = getSmemBase();
  Expr thread = emit<NVVM::ThreadIdXOp>(word);
  lane = thread % kWarpThreads;
  // The shuffle tells ptxas that all lanes have one value.
  ctaWarp = shuffle(thread / kWarpThreads, NVVM::ShflKind::idx, 0);
  ctaRank =
      kernel.getCluster() > 1 ? Expr(emit<NVVM::ClusterId>(word)) : i32(0);

  auto barriers = kernel.getOps<BarrierOp>();
  when((ctaWarp == 0) & !barriers.empty(), [&] {
    for (BarrierOp barrier : barriers)
      for (int64_t first = 0; first < barrier.getCount(); first += kWarpThreads)
        when(lane < barrier.getCount() - first, [&] {
          Expr address = smemBase + storage.placement[barrier].offset +
                         (lane + first) * kBarrierBytes;
          emit<NVVM::MBarrierInitOp>(pointer(address, Space::Shared),
                                     i32(barrier.getArrivals()), Value());
        });
    emit<NVVM::FenceMbarrierInitOp>();
  });
  when((thread == warps.threads() - 1) & !tensorMaps.empty(), [&] {
    for (Value map : tensorMaps)
      emit<NVVM::PrefetchOp>(NVVM::PrefetchCacheLevelAttr(),
                             NVVM::CacheEvictionPriorityAttr(), map, Value(),
                             /*tensormap=*/true, /*uniform=*/false,
                             /*in_param_space=*/false);
  });

  Value tmemAddress =
      pointer(smemBase + storage.tmemAddressOffset, Space::Shared);
  if (storage.tmemColumns) {
    // A pair allocates together, so both must have started.
    if (kernel.getPair())
      syncKernel();
    when(ctaWarp == 0, [&] {
      emit<NVVM::Tcgen05AllocOp>(tmemAddress, i32(storage.tmemColumns),
                                 getCtaGroup());
      emit<NVVM::Tcgen05RelinquishAllocPermitOp>(getCtaGroup());
    });
  }
  // The other warps get on with this while the first sets the barriers up.
  if (SetVector<Operation *> shared = findSharedStart(kernel);
      !shared.empty()) {
    bindParameters();
    for (Operation *op : shared)
      lower(op);
  }
  if (storage.tmemColumns || !barriers.empty())
    syncKernel();
  // All of TMEM can only start at 0, and constants cost no registers.
  if (storage.tmemColumns)
    tmemBase = storage.tmemColumns == kTmemColumns
                   ? i32(0)
                   : emit<LLVM::LoadOp>(word, tmemAddress);
}

/// Whether a thread's store by `op` to TMEM may outlast its `attn.on`.
static bool mayOutlastRole(Operation *op) {
  bool outlasts = false;
  forEachReachable(op, [&](Operation *later) {
    outlasts |= !later;
    return !isa_and_nonnull<TmemWaitOp>(later);
  });
  return outlasts;
}

void KernelLowering::emitRole(RoleOp role) {
  Expr warp = ctaWarp - warps.firstWarp[role];
  position = {role, role.getInstances() > 1 ? warp / role.getWarps() : i32(0),
              role.getWarps() > 1 ? warp % role.getWarps() : i32(0)};
  smemBase = getSmemBase();
  bindParameters();
  SetVector<Operation *> shared = findSharedStart(kernel);
  for (Operation &op : kernel.getOps())
    if (!isa<OnOp, RoleOp, NamedBarrierOp>(op) && !shared.contains(&op))
      lower(&op);

  bool storesByTma = false, leavesTmemStore = false;
  SmallVector<OnOp> programs;
  for (OnOp program : kernel.getOps<OnOp>()) {
    if (program.getRoleOp() != role)
      continue;
    programs.push_back(program);
    program.walk([&](Operation *op) {
      for (OpOperand &use : op->getOpOperands()) {
        Type type = use.get().getType();
        if (isa<TmemType>(type) && (mayRead(use) || mayWrite(use))) {
          position.usesTmem = true;
          leavesTmemStore |= mayWrite(use) &&
                             !op->hasTrait<OpTrait::RunsOnTensorCores>() &&
                             mayOutlastRole(op);
        }
        if (isa<MemRefType>(type) && isa<TmaOpInterface>(op) && mayWrite(use)) {
          storesByTma = true;
          position.storesAreReloaded |=
              llvm::any_of(use.get().getUses(), mayRead);
        }
      }
    });
  }
  when(role.getLeader() ? ctaRank % 2 == 0 : true, [&] {
    for (OnOp program : programs)
      lower(*program.getBody());
    if (leavesTmemStore)
      lower(TmemWaitOp());
    if (storesByTma)
      elected([] { emit<NVVM::CpAsyncBulkWaitGroupOp>(0, UnitAttr()); });
  });
}

/// Runs `body` for the last of `firsts` that `warp` has reached.
static void dispatch(const Expr &warp, ArrayRef<int64_t> firsts,
                     function_ref<void(size_t)> body, size_t number = 0) {
  if (number + 1 == firsts.size())
    return body(number);
  when(
      warp < firsts[number + 1], [&] { body(number); },
      [&] { dispatch(warp, firsts, body, number + 1); });
}

// All warps of a warpgroup must run one setmaxnreg, so they part only after it.
void KernelLowering::emitRoles() {
  SmallVector<int64_t> firsts;
  SmallVector<SmallVector<RoleOp>> warpgroups;
  for (auto [role, first] : warps.firstWarp) {
    if (first % kWarpgroupWarps == 0) {
      firsts.push_back(first);
      warpgroups.emplace_back();
    }
    warpgroups.back().push_back(role);
  }
  if (warpgroups.empty())
    return;
  dispatch(ctaWarp, firsts, [&](size_t number) {
    MutableArrayRef<RoleOp> roles = warpgroups[number];
    int64_t launched = warps.launchRegisters();
    int64_t budget = roles.front().getRegisters().value_or(launched);
    if (budget != launched)
      emit<NVVM::SetMaxRegisterOp>(
          budget, budget > launched ? NVVM::SetMaxRegisterAction::increase
                                    : NVVM::SetMaxRegisterAction::decrease);
    auto starts = llvm::map_to_vector(
        roles, [&](RoleOp role) { return warps.firstWarp[role]; });
    int64_t idle = starts.back() + int64_t(roles.back().getWarps()) *
                                       roles.back().getInstances();
    if (idle < (number + 1 < firsts.size() ? firsts[number + 1] : warps.warps))
      starts.push_back(idle);
    dispatch(ctaWarp, starts, [&](size_t role) {
      if (role < roles.size())
        emitRole(roles[role]);
    });
  });
}

void KernelLowering::emitExit() {
  if (storage.tmemColumns || kernel.getCluster() > 1)
    syncKernel();
  when((ctaWarp == 0) & (storage.tmemColumns != 0), [&] {
    emit<NVVM::Tcgen05DeallocOp>(pointer(tmemBase, Space::Tensor),
                                 i32(storage.tmemColumns), getCtaGroup());
  });
  emit<LLVM::ReturnOp>(ValueRange());
}

LogicalResult KernelLowering::run() {
  staged::Staging staging(OpBuilder(kernel), kernel.getLoc());
  LLVM::LLVMFuncOp function = declareFunction();
  entry = function.addEntryBlock(builder());
  builder().setInsertionPointToEnd(entry);
  llvm::append_range(tensorMaps,
                     function.getArguments().take_front(abi.maps.size()));
  emitPrologue();
  emitRoles();
  emitExit();
  return failure(refused);
}
