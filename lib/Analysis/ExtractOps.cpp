//===- ExtractOps.cpp - What each op does to the protocol -----------------===//

#include "Divergence.h"
#include "Extraction.h"
#include "attn/Dialect/IR/Slots.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::protocol;

int64_t protocol::getStageCount(Type storage) {
  if (auto smem = dyn_cast<SmemType>(storage))
    return smem.getStages();
  return cast<TmemType>(storage).getStages();
}

int64_t protocol::getStageOffset(Type storage, int64_t stage) {
  if (auto smem = dyn_cast<SmemType>(storage))
    return stage * smem.getStageBytes();
  auto tmem = cast<TmemType>(storage);
  if (tmem.isHalfHeight())
    return stage / 2 * tmem.getStageCells() + stage % 2 * kTmemLaneSet;
  return stage * tmem.getStageCells();
}

std::optional<Interval> protocol::getSliceOffset(SliceOp slice, Interval row,
                                                 Interval column) {
  auto fits = [&](auto whole) {
    auto part = cast<decltype(whole)>(slice.getType());
    return row.low >= 0 && row.high <= whole.getRows() - part.getRows() &&
           column.low >= 0 &&
           column.high <= whole.getColumns() - part.getColumns();
  };
  if (auto smem = dyn_cast<SmemType>(slice.getSource().getType())) {
    if (!fits(smem))
      return std::nullopt;
    SmemLayout layout = smem.getLayout();
    return Interval{layout.linearOffset(row.low, column.low),
                    layout.linearOffset(row.high, column.high)};
  }
  auto tmem = cast<TmemType>(slice.getSource().getType());
  if (!fits(tmem))
    return std::nullopt;
  return Interval{column.low * tmem.getStageCells() / tmem.getColumns(),
                  column.high * tmem.getStageCells() / tmem.getColumns()};
}

Term Extractor::getUniform(OpFoldResult value, Operation *user) {
  Term term = value ? scalars.get(value) : Term();
  if (!terms.isDivergent(term))
    return term;
  giveUp(user, "this op depends on a value that may differ between threads, or "
               "is too involved to follow");
  return {};
}

int Extractor::findArray(Operation *declaration,
                         BarrierArray::Kind kind) const {
  for (auto [number, array] : llvm::enumerate(program.arrays))
    if (array.declaration == declaration && array.kind == kind)
      return number;
  return -1;
}

int Extractor::getCursor(Value slot) {
  SlotOrigin origin = *traceSlot(slot);
  PipelineOp pipeline = origin.pipeline;
  const Actor &self = program.actors[actor];
  auto getGroup = [&](int cta) {
    Scope scope = pipeline.getScope();
    return scope == Scope::CTA ? cta : scope == Scope::Pair ? cta / 2 : 0;
  };
  Cursor cursor = {.pipeline = pipeline,
                   .actor = actor,
                   .ringChoice = origin.ring,
                   .produces = origin.produces,
                   .ring = program.rings,
                   .slots = int(pipeline.getSlotsPerRing()),
                   .substages = int(pipeline.getSubstages())};
  cursor.firstSlot =
      cursor.slots * (origin.ring == kOwnRing ? self.instance : origin.ring);
  for (auto [number, other] : llvm::enumerate(program.cursors)) {
    if (other.pipeline != pipeline || other.firstSlot != cursor.firstSlot)
      continue;
    if (other.actor == actor && other.ringChoice == origin.ring &&
        other.produces == origin.produces)
      return number;
    if (getGroup(program.actors[other.actor].cta) == getGroup(self.cta))
      cursor.ring = other.ring;
  }
  program.rings += cursor.ring == program.rings;
  cursor.awaited = findArray(pipeline, BarrierArray::Full);
  cursor.signalled = findArray(pipeline, BarrierArray::Empty);
  if (origin.produces)
    std::swap(cursor.awaited, cursor.signalled);
  program.cursors.push_back(cursor);
  return program.cursors.size() - 1;
}

Instruction &Extractor::emitSignal(Instruction::Opcode opcode, Operation *op,
                                   Value signal, OpFoldResult index) {
  Instruction &instruction = emit(opcode, op);
  if (isa<SlotType>(signal.getType())) {
    instruction.slot = operands.lookup(signal);
    instruction.cursor = getCursor(signal);
    instruction.barriers = program.cursors[instruction.cursor].signalled;
  } else {
    instruction.index = getUniform(index, op);
    instruction.barriers =
        findArray(signal.getDefiningOp(), isa<BarrierType>(signal.getType())
                                              ? BarrierArray::Plain
                                              : BarrierArray::Named);
  }
  if (instruction.barriers < 0)
    giveUp(op, "the checker cannot tell which barrier this op uses");
  return instruction;
}

void Extractor::emitTouch(Operation *op, Access access, Value tile,
                          Sharing sharing, Type registers) {
  Type type = tile.getType();
  Instruction &touch = emit(Instruction::Touch, op);
  touch.source.storage = tile;
  touch.access = access;
  touch.tile = operands.lookup(tile);
  touch.shape =
      program.footprints.getShape(getStageType(type), sharing, registers);
  for (int64_t stage = 1; stage < getStageCount(type); ++stage) {
    Instruction next = code[code.size() - stage];
    next.tile.offset += getStageOffset(type, stage);
    code.push_back(next);
  }
}

void Extractor::emitTileAccess(Operation *op, Access access, Value tile,
                               RankedTensorType registers, bool transposed) {
  if (transposed || getTileLayout(registers).isPerColumn())
    emitTouch(op, access, tile, Sharing::AllWarps);
  else
    emitTouch(op, access, tile, Sharing::ByRows, registers);
}

/// Touches the bytes from the first element that the indices may name to the
/// last. Indices outside the tile access nothing, so need no check.
void Extractor::emitElementAccess(Operation *op, Access access, Value tile,
                                  OpFoldResult row, OpFoldResult column) {
  Sharing sharing = isElectedOnly(op) ? Sharing::FirstWarp : Sharing::AllWarps;
  emitTouch(op, access, tile, sharing);
  auto type = cast<SmemType>(tile.getType());
  if (type.getSwizzle())
    return;
  auto getRange = [&](OpFoldResult index, int64_t size) {
    Interval range = terms.range(scalars.get(index));
    if (range.low < INT32_MIN || range.high > INT32_MAX)
      return Interval{0, size - 1};
    return Interval{std::clamp<int64_t>(range.low, 0, size - 1),
                    std::clamp<int64_t>(range.high, 0, size - 1)};
  };
  Interval rows = getRange(row, type.getRows());
  Interval columns = getRange(column, type.getColumns());
  int64_t count = (rows.high - rows.low) * type.getColumns() + columns.high -
                  columns.low + 1;
  Instruction &touch = code.back();
  touch.tile.offset += int(type.getLayout().offset(rows.low, columns.low));
  touch.shape = program.footprints.getShape(
      SmemType::get(op->getContext(), /*stages=*/0, /*rows=*/1,
                    std::max<int64_t>(count, 1), type.getElementType(),
                    /*swizzle=*/0, /*parentRows=*/1),
      sharing);
}

void Extractor::emitBoundsCheck(LdMatrixOp load) {
  SmemType type = load.getSource().getType();
  int64_t whole = load.isKMajor() ? type.getColumns() : type.getRows();
  Term first = scalars.get(load.getK());
  Term starts = terms.atMost({}, first);
  Term fits = terms.both(
      starts, terms.atMost(first + load.getDepth(), Term::constant(whole)));
  if (fits == Term::constant(1))
    return;
  if (terms.isDivergent(fits))
    return giveUp(load, "this op may read outside its tile in some threads");
  Instruction &check = emit(Instruction::Require, load);
  check.source.storage = load.getSource();
  check.index = fits;
}

bool Extractor::emitStorageOp(Operation *op) {
  if (isa<SmemRegionOp, TmemTileOp>(op)) {
    operands[op->getResult(0)] = {
        .offset = int(facts.storage.placement.lookup(op).offset +
                      (isa<TmemTileOp>(op) ? kTmemBase : 0))};
    return true;
  }
  if (!isa<ViewOp, StageOp, SliceOp>(op))
    return false;

  Value result = op->getResult(0);
  Operand tile = operands.lookup(op->getOperand(0));
  Instruction select = {.source = {op}, .tile = tile, .depth = depth};
  std::optional<int64_t> offset;
  if (auto slice = dyn_cast<SliceOp>(op)) {
    select.opcode = Instruction::Slice;
    select.index = scalars.get(slice.getRow());
    select.value = scalars.get(slice.getColumn());
    std::optional<Interval> range = getSliceOffset(
        slice, terms.range(select.index), terms.range(select.value));
    if (range && range->isPoint())
      offset = range->low;
  } else if (auto stage = dyn_cast<StageOp>(op)) {
    select.opcode = Instruction::Stage;
    Type type = stage.getSource().getType();
    if (Value slot = cast<SlotUserOpInterface>(op).getUsedSlot()) {
      select.slot = operands.lookup(slot);
      select.cursor = getCursor(slot);
    } else {
      select.index = scalars.get(stage.getIndex());
      if (select.index.isConstant() && select.index.offset >= 0 &&
          select.index.offset < getStageCount(type))
        offset = getStageOffset(type, select.index.offset);
    }
  } else {
    offset = 0;
  }

  if (offset) {
    operands[result] = {tile.reg, int(tile.offset + *offset)};
    return true;
  }
  // Shapes make instructions differ where their ops' types do.
  auto getShape = [&](Value value) {
    return program.footprints.getShape(value.getType(), Sharing::AllWarps);
  };
  select.shape = getShape(op->getOperand(0));
  select.number = getShape(result);
  select.result = defineRegister(result);
  code.push_back(select);
  return true;
}

/// Emits the ops that threads may run without the rest of their instance.
bool Extractor::emitAccess(Operation *op) {
  size_t size = code.size();
  TypeSwitch<Operation *>(op)
      .Case([&](TileLoadOp load) {
        emitTileAccess(op, Access::Read, load.getSource(), load.getType(),
                       load.getTransposed());
      })
      .Case([&](TileStoreOp store) {
        emitTileAccess(op, Access::Write, store.getDestination(),
                       store.getValue().getType(), store.getTransposed());
      })
      .Case([&](SmemLoadOp load) {
        emitElementAccess(op, Access::Read, load.getSource(), load.getRow(),
                          load.getColumn());
      })
      .Case([&](SmemStoreOp store) {
        emitElementAccess(op, Access::Write, store.getDestination(),
                          store.getRow(), store.getColumn());
      })
      .Case([&](DepositOp deposit) {
        emitTouch(op, Access::Write, deposit.getDestination(),
                  Sharing::AllWarps);
      })
      .Case([&](GatherScaledOp gather) {
        emitTouch(op, Access::Write, gather.getTile(), Sharing::AllWarps);
      })
      .Case([&](LdMatrixOp load) {
        emitBoundsCheck(load);
        emitTouch(op, Access::Read, load.getSource(), Sharing::AllWarps);
      })
      .Case([&](SmemConvertOp convert) {
        emitTouch(op, Access::Read, convert.getSource(), Sharing::AllWarps);
        emitTouch(op, Access::Write, convert.getDestination(),
                  Sharing::AllWarps);
      })
      .Case([&](TmemLoadOp load) {
        emitTouch(op, Access::TmemRead, load.getSource(), Sharing::ByRows);
      })
      .Case([&](TmemStoreOp store) {
        emitTouch(op, Access::TmemWrite, store.getDestination(),
                  Sharing::ByRows);
      })
      .Case([&](InlinePtxOp ptx) {
        for (OpOperand &use : ptx->getOpOperands()) {
          Value tile = use.get();
          if (isa<BarrierType>(tile.getType()))
            giveUp(op,
                   "the checker cannot tell what this PTX does to its barrier");
          if (!isHandle(tile.getType()))
            continue;
          // A write stands for a read too, and must not race with its own.
          bool isListedAgain = llvm::is_contained(
              op->getOperands().drop_front(use.getOperandNumber() + 1), tile);
          bool isWrite = llvm::is_contained(ptx.getWrites(), tile);
          if (isListedAgain)
            continue;
          if (isa<TmemType>(tile.getType()))
            emitTouch(op, isWrite ? Access::TmemWrite : Access::TmemRead, tile,
                      Sharing::ByRows);
          else
            emitTouch(op, isWrite ? Access::Write : Access::Read, tile,
                      Sharing::AllWarps);
        }
      })
      .Case([&](TmemWaitOp) {
        emit(Instruction::Finish, op).access = Access::TmemWrite;
      })
      .Case([&](ProxyFenceOp) {
        emit(Instruction::Finish, op).access = Access::Unfenced;
      });
  return code.size() != size;
}

void Extractor::emitMma(Operation *op, ArrayRef<Value> inputs,
                        Value accumulator) {
  SmallVector<Instruction, 3> matches;
  for (Value input : inputs) {
    emitTouch(op, Access::MmaRead, input, Sharing::FirstWarp);
    if (isa<TmemType>(input.getType()))
      matches.push_back(code.back());
  }
  emitTouch(op, Access::MmaWrite, accumulator, Sharing::FirstWarp);
  for (Instruction &match : matches) {
    match.opcode = Instruction::MatchOperands;
    match.other = code.back().tile;
    match.number = code.back().shape;
  }
  llvm::append_range(code, matches);
}

static bool signalsByMma(RoleOp role) {
  auto find = [](Operation *op) {
    return TypeSwitch<Operation *, WalkResult>(op)
        .Case<CommitOp, ReleaseOp, BarrierArriveOp>([](auto signal) {
          return WalkResult(success(signal.getBy() != Signaller::MMA));
        })
        .Default(WalkResult::advance());
  };
  return llvm::any_of(role->getUsers(), [&](Operation *on) {
    return on->walk(find).wasInterrupted();
  });
}

bool Extractor::emitSynchronisation(Operation *op) {
  auto finish = [&](Access access, int64_t pending) {
    Instruction &instruction = emit(Instruction::Finish, op);
    instruction.access = access;
    instruction.number = int(pending);
    if (pending > INT8_MAX)
      return giveUp(op, "the checker follows at most " + Twine(INT8_MAX) +
                            " pending stores");
    int &most = program.actors[actor].mostPending;
    most = std::max(most, instruction.number);
  };
  size_t size = code.size();
  TypeSwitch<Operation *>(op)
      .Case<AcquireOp, WaitOp>([&](auto take) {
        Instruction &instruction = emit(Instruction::Take, op);
        instruction.cursor = getCursor(take.getSlot());
        instruction.barriers = program.cursors[instruction.cursor].awaited;
        instruction.result = defineRegister(take.getSlot());
      })
      .Case<CommitOp, ReleaseOp>([&](auto signal) {
        Instruction &arrive =
            emitSignal(Instruction::Arrive, op, signal.getSlot(), {});
        arrive.byMma = signal.getBy() == Signaller::MMA;
        program.cursors[arrive.cursor].signals = true;
        program.cursors[arrive.cursor].byMma |= arrive.byMma;
      })
      .Case([&](BarrierArriveOp signal) {
        Instruction &arrive = emitSignal(
            Instruction::Arrive, op, signal.getBarrier(), signal.getIndex());
        arrive.byMma = signal.getBy() == Signaller::MMA;
        arrive.number = bool(signal.getRank());
        arrive.value = getUniform(signal.getRank(), op);
      })
      .Case([&](BarrierExpectOp expect) {
        if (Value condition = expect.getCondition()) {
          Instruction &branch = emit(Instruction::Branch, op);
          branch.index = getUniform(condition, op);
          branch.number = 2;
        }
        emitSignal(Instruction::Expect, op, expect.getBarrier(),
                   expect.getIndex())
            .value = getUniform(expect.getBytes(), op);
      })
      .Case([&](BarrierWaitOp wait) {
        emitSignal(Instruction::Await, op, wait.getBarrier(), wait.getIndex())
            .value = terms.apply(
            Atom::Mod, 32, getUniform(wait.getParity(), op), Term::constant(2));
      })
      .Case<NamedBarrierArriveOp, NamedBarrierSyncOp>([&](auto meet) {
        emitSignal(Instruction::Meet, op, meet.getBarrier(), meet.getIndex())
            .number = isa<NamedBarrierSyncOp>(op);
      })
      .Case([&](SyncOp) { emit(Instruction::Sync, op); })
      .Case([&](TileColumnReduceOp reduce) {
        for (Access access : {Access::Write, Access::Read}) {
          emitTouch(op, access, reduce.getScratch(), Sharing::AllWarps);
          emit(Instruction::Sync, op);
        }
      })
      .Case<TmaLoadOp, TmaGatherOp>([&](auto load) {
        SmemType type = load.getTile().getType();
        Instruction &copy = emitSignal(Instruction::Load, op, load.getSignal(),
                                       load.getSignalIndex());
        copy.source.storage = load.getTile();
        copy.access = Access::CopyIn;
        copy.tile = operands.lookup(load.getTile());
        copy.shape = program.footprints.getShape(type, Sharing::FirstWarp);
        copy.value = Term::constant(type.getLayout().bytes());
        auto box = dyn_cast<TmaLoadOp>(op);
        copy.number = box && box.getMulticast() && program.ctas > 1;
      })
      .Case([&](GatherOp gather) {
        const Actor &self = program.actors[actor];
        // Such a signal would not show that the other warps have got so far.
        if (self.warps > 1 && signalsByMma(self.role))
          return giveUp(op, "a role of several warps cannot both gather and "
                            "signal by mma");
        SmemType type = gather.getTile().getType();
        Instruction &copy = emitSignal(
            Instruction::Load, op, gather.getSignal(), gather.getSignalIndex());
        copy.source.storage = gather.getTile();
        copy.access = Access::CopyIn;
        copy.isGather = true;
        copy.tile = operands.lookup(gather.getTile());
        copy.shape = program.footprints.getShape(type, Sharing::AllWarps);
        copy.value = Term::constant(type.getLayout().bytes());
      })
      .Case<TmaStoreOp, TmaAddOp>([&](auto store) {
        emit(Instruction::StartGroup, op).access = Access::CopyOut;
        emitTouch(op, Access::CopyOut, store.getTile(), Sharing::FirstWarp);
      })
      .Case<TmaWaitOp, TmaWaitLandedOp>(
          [&](auto wait) { finish(Access::CopyOut, wait.getPending()); })
      .Case([&](MmaOp mma) {
        emitMma(op, {mma.getA(), mma.getB()}, mma.getAccumulator());
      })
      .Case([&](MmaScaledOp mma) {
        emitMma(op,
                {mma.getA(), mma.getB(), mma.getAScales(), mma.getBScales()},
                mma.getAccumulator());
      })
      .Case([&](TmemCopyOp copy) {
        emitTouch(op, Access::MmaRead, copy.getSource(), Sharing::FirstWarp);
        emitTouch(op, Access::CopyToTmem, copy.getDestination(),
                  Sharing::FirstWarp);
      })
      .Case([&](WgmmaOp wgmma) {
        emit(Instruction::StartGroup, op).access = Access::WgmmaRead;
        if (isHandle(wgmma.getA().getType()))
          emitTouch(op, Access::WgmmaRead, wgmma.getA(), Sharing::AllWarps);
        emitTouch(op, Access::WgmmaRead, wgmma.getB(), Sharing::AllWarps);
      })
      .Case([&](WgmmaWaitOp wait) {
        finish(Access::WgmmaRead, wait.getPending());
      });
  return code.size() != size;
}

/// Whether `code` does all that the op declares it may do to this operand.
static bool coversEffects(ArrayRef<Instruction> code, OpOperand &use) {
  if (!isa<SmemType, TmemType>(use.get().getType()) ||
      use.getOwner()->hasTrait<OpTrait::Declaration>() ||
      (!mayRead(use) && !mayWrite(use)))
    return true;
  // Whatever races with a read also races with a write.
  return llvm::any_of(code, [&](const Instruction &instruction) {
    return (instruction.opcode == Instruction::Touch ||
            instruction.opcode == Instruction::Load) &&
           instruction.source.storage == use.get() &&
           (writes(instruction.access) || !mayWrite(use));
  });
}

void Extractor::emitOp(Operation *op) {
  size_t start = code.size();
  if (!emitStorageOp(op) && !emitAccess(op)) {
    if (!emitSynchronisation(op))
      giveUp(op, "the checker does not know what '" +
                     op->getName().getStringRef() + "' does to the protocol");
    else if (depth > 0)
      giveUp(op, "only some threads of its role may reach this op");
  }
  for (OpOperand &use : op->getOpOperands())
    if (!coversEffects(ArrayRef(code).drop_front(start), use))
      giveUp(op, "the checker has no model of what this op does to operand #" +
                     Twine(use.getOperandNumber()));
}
