//===- ExtractControl.cpp - An actor's branches and loops -----------------===//

#include "Extraction.h"
#include "Zone.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::protocol;

std::optional<ProtocolFinding> Extractor::run() {
  emitBlock(*program.kernel.getBody());
  program.actors[actor].registers = numbering.registers;
  return obstacle;
}

void Extractor::emitBlock(Block &block) {
  std::optional<Loop> last;
  for (Operation &op : block) {
    if (!facts.relevant.contains(&op) || op.hasTrait<OpTrait::IsTerminator>())
      continue;
    if (auto on = dyn_cast<OnOp>(op)) {
      if (on.getRoleOp() == program.actors[actor].role)
        emitBlock(*on.getBody());
    } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
      emitIf(branch);
    } else if (auto select = dyn_cast<arith::SelectOp>(op)) {
      emitSelect(select);
    } else if (CountedLoop loop{&op}) {
      if (!last || !fuse(*last, loop))
        last = emitFor(loop);
    } else {
      emitOp(&op);
    }
  }
}

/// Code that some threads skip may access memory, but not synchronise. Its
/// accesses are taken to happen, and its waits to cover those alone.
void Extractor::emitDivergent(Operation *op) {
  constexpr int kDeepest = 8;
  if (depth == kDeepest || llvm::any_of(op->getResultTypes(), isHandle))
    return giveUp(op, "the checker cannot follow threads that go separate "
                      "ways here");
  CountedLoop loop(op);
  if (loop) {
    Interval begin = terms.range(scalars.get(loop.getLowerBound()));
    Interval end = terms.range(scalars.get(loop.getUpperBound()) + -1);
    Value position = loop.getInductionVar();
    scalars.set(position,
                scalars.getDivergent(
                    position, {begin.low, std::max(begin.low, end.high)}));
  } else if (auto branch = cast<scf::IfOp>(op); branch.elseBlock()) {
    auto emitIfInBoth = [&]<typename WaitOp>(WaitOp) {
      auto waits = branch.thenBlock()->getOps<WaitOp>();
      if (!waits.empty() && !branch.elseBlock()->getOps<WaitOp>().empty())
        emitOp(*waits.begin());
    };
    emitIfInBoth(TmemWaitOp());
    emitIfInBoth(ProxyFenceOp());
  }
  // A loop's second step meets whatever its first has left.
  for (int step = 0; step < (loop ? 2 : 1); ++step) {
    for (Region &region : op->getRegions()) {
      if (region.empty())
        continue;
      ++depth;
      emitBlock(region.front());
      --depth;
      emit(Instruction::Converge, op);
    }
  }
}

/// Lets a branch go either way each time. Other roles may have read the same
/// value, so a run that goes wrong would prove nothing. The count therefore
/// starts without a value, which ends any run here.
Term Extractor::emitToss(scf::IfOp branch) {
  Term count = newVariable(Atom::Carried, actor, Interval());
  Instruction &next = emit(Instruction::Assign, branch);
  next.index = count;
  next.value = count + 1;
  return scalars.toss(branch.getCondition(), count);
}

void Extractor::emitIf(scf::IfOp branch) {
  Term condition = scalars.get(branch.getCondition());
  if (facts.tossed.contains(branch)) {
    condition = emitToss(branch);
  } else if (terms.isDivergent(condition)) {
    // Following each arm costs more, so extraction starts again only for those
    // that need it.
    bool mayToss = !obstacle && depth == 0 &&
                   facts.scalars.isSharedRead(branch.getCondition());
    emitDivergent(branch);
    if (obstacle && mayToss)
      facts.tossed.insert(branch);
    return;
  }

  SmallVector<std::pair<unsigned, int>> results;
  for (OpResult result : branch.getResults())
    if (isHandle(result.getType()))
      results.emplace_back(result.getResultNumber(), defineRegister(result));
  auto emitArm = [&](Block *block, Term holds) {
    if (!block || holds == Term::constant(0))
      return;
    conditions.push_back(holds);
    emitBlock(*block);
    conditions.pop_back();
    if (results.empty())
      return;
    Instruction &move = emit(Instruction::Move, branch);
    for (auto [number, reg] : results)
      move.moves.emplace_back(
          reg, operands.lookup(block->getTerminator()->getOperand(number)));
  };

  size_t head = code.size();
  emit(Instruction::Branch, branch).index = condition;
  emitArm(branch.thenBlock(), condition);
  size_t skip = code.size();
  emit(Instruction::Branch, branch);
  emitArm(branch.elseBlock(), terms.negate(condition));
  code[head].number = skip + 1 - head;
  code[skip].number = code.size() - skip;
  if (code.size() == head + 2)
    code.resize(head);
}

void Extractor::emitSelect(arith::SelectOp select) {
  Term condition = getUniform(select.getCondition(), select);
  int reg = defineRegister(select);
  emit(Instruction::Move, select).moves = {
      {reg, operands.lookup(select.getFalseValue())}};
  Instruction &branch = emit(Instruction::Branch, select);
  branch.index = condition;
  branch.number = 2;
  emit(Instruction::Move, select).moves = {
      {reg, operands.lookup(select.getTrueValue())}};
}

Term Extractor::newVariable(Atom::Kind kind, int owner, Interval range) {
  int &count =
      owner == kAllActors ? numbering.sharedVariables : numbering.variables;
  return terms.variable(kind, owner, count++, range);
}

Extractor::Loop Extractor::declareCarried(CountedLoop op, int owner) {
  Loop loop{op};
  for (auto [number, value] : llvm::enumerate(op.getRegionIterArgs())) {
    Interval range = value.getType().isInteger(1) ? Interval{0, 1} : Interval();
    if (isHandle(value.getType()))
      loop.registers.emplace_back(number, numbering.registers++);
    else if (facts.scalars.carried.contains(value))
      loop.variables.emplace_back(number,
                                  newVariable(Atom::Carried, owner, range));
  }
  return loop;
}

void Extractor::bindCarried(const Loop &loop) {
  CountedLoop op = loop.op;
  for (auto [number, variable] : loop.variables) {
    scalars.set(op.getRegionIterArgs()[number], variable);
    scalars.set(op->getResult(number), variable);
  }
  for (auto [number, reg] : loop.registers) {
    operands[op.getRegionIterArgs()[number]] = {reg};
    operands[op->getResult(number)] = {reg};
  }
}

void Extractor::emitCarry(const Loop &loop, ValueRange values) {
  if (!loop.registers.empty()) {
    Instruction &move = emit(Instruction::Move, loop.op);
    for (auto [number, reg] : loop.registers)
      move.moves.emplace_back(reg, operands.lookup(values[number]));
  }
  auto assign = [&](Term variable, Term value) {
    Instruction &instruction = emit(Instruction::Assign, loop.op);
    instruction.index = variable;
    instruction.value = value;
  };
  // A value that reads a variable assigned before it is set aside first.
  SmallVector<Term> sources;
  for (auto [number, variable] : loop.variables) {
    Term value = getUniform(values[number], loop.op);
    auto earlier = ArrayRef(loop.variables).take_front(sources.size());
    if (llvm::any_of(llvm::make_second_range(earlier), [&](Term assigned) {
          return llvm::is_contained(terms[value.atom].variables, assigned.atom);
        })) {
      Term aside = newVariable(
          Atom::Carried, terms.isShared(variable.atom) ? kAllActors : actor,
          terms.range(variable));
      assign(aside, std::exchange(value, aside));
    }
    sources.push_back(value);
  }
  for (auto [carried, source] : llvm::zip_equal(loop.variables, sources))
    assign(carried.second, source);
}

void Extractor::emitBody(const Loop &loop, Term position) {
  CountedLoop op = loop.op;
  scalars.reset(op);
  scalars.set(op.getInductionVar(), position);
  bindCarried(loop);
  emitBlock(*op.getBody());
  emitCarry(loop, op.getYieldedValues());
  Instruction &next = emit(Instruction::Assign, op);
  next.index = loop.counter;
  next.value = loop.counter + 1;
}

std::optional<Extractor::Loop> Extractor::emitFor(CountedLoop op) {
  Term begin = scalars.get(op.getLowerBound());
  Term end = scalars.get(op.getUpperBound());
  Term stride = scalars.get(op.getStep());
  if (terms.isDivergent(begin) || terms.isDivergent(end) ||
      terms.isDivergent(stride)) {
    if (op.isDynamic())
      giveUp(op, "the bounds of this dynamic loop may differ between threads "
                 "or between clusters");
    emitDivergent(op);
    return std::nullopt;
  }
  if (op.isUnsigned() &&
      (terms.range(begin).low < 0 || terms.range(end).low < 0))
    giveUp(op, "the checker cannot follow a loop with unsigned bounds that "
               "may be huge");

  // The counter is the induction variable itself where that keeps its bounds
  // simple. Otherwise it counts steps from 0.
  Term length = terms.subtract(end, begin);
  Term steps = terms.apply(Atom::CeilDiv, 64, length, stride);
  bool isDirect = !op.isDynamic() && stride == Term::constant(1) &&
                  (begin.isConstant() || end.isConstant() ||
                   terms[length.atom].kind == Atom::Sum);
  bool isShared = purpose == Program::Proof && !op->getParentOfType<OnOp>();
  int owner = isShared ? kAllActors : actor;
  Loop loop = declareCarried(op, owner);
  loop.begin = isDirect ? begin : Term();
  loop.end = isDirect ? end : steps;
  loop.counter = newVariable(Atom::Counter, owner,
                             Interval::from(terms.range(loop.begin).low));
  Term iteration = loop.counter;
  if (op.isDynamic()) {
    // A cluster may get any number of the iterations, and any one in each step.
    Value tile = op.getInductionVar();
    iteration =
        scalars.choose(tile, loop.counter, terms.maximum(steps + -1, {}));
    loop.end = steps = scalars.choose(tile, std::nullopt, steps);
  }
  Term position =
      isDirect
          ? iteration
          : terms.add(begin, terms.apply(Atom::Mul, 64, iteration, stride));

  if (purpose == Program::Run) {
    Instruction &note = emit(Instruction::Loop, op);
    note.index = stride;
    note.value = steps;
  }
  emitCarry(loop, op.getInits());
  Instruction &start = emit(Instruction::Assign, op);
  start.index = loop.counter;
  start.value = loop.begin;
  loop.head = code.size();
  emit(Instruction::Branch, op).index = terms.less(loop.counter, loop.end);
  loop.numbering = numbering;
  emitBody(loop, position);
  int back = int(loop.head) - int(code.size());
  emit(Instruction::Branch, op).number = back;
  loop.exit = code.size();
  code[loop.head].number = loop.exit - loop.head;
  if (!isDirect || isShared || purpose == Program::Run)
    return std::nullopt;
  return loop;
}

/// Whether [begin, middle) and [middle, end) always make up [begin, end).
bool Extractor::liesBetween(Term begin, Term middle, Term end) {
  auto isImpossible = [&](Term a, Term b) {
    SmallVector<Term> all = conditions;
    all.append({a, b});
    return Zone::areContradictory(terms, all);
  };
  return isImpossible(terms.less(middle, begin), terms.less(middle, end)) &&
         isImpossible(terms.less(begin, middle), terms.less(end, middle));
}

/// Lets `loop` run on over the range of `next`, if that does the same and
/// starts where it ends. Actors that peel their masked steps at different
/// points then still have one loop each.
bool Extractor::fuse(Loop &loop, CountedLoop next) {
  if (loop.exit != code.size() ||
      scalars.get(next.getStep()) != Term::constant(1) ||
      scalars.get(next.getLowerBound()) != loop.end || next.isUnsigned())
    return false;
  Term end = scalars.get(next.getUpperBound());
  if (terms.isDivergent(end))
    return false;

  Numbering before = numbering;
  Loop fused = declareCarried(next, actor);
  numbering = before;
  auto takeOver = [&](auto &carried, const auto &earlier) {
    if (carried.size() != earlier.size())
      return false;
    carried = earlier;
    return llvm::all_of(carried, [&](auto &entry) {
      OpResult result = loop.op->getResult(entry.first);
      if (!result.hasOneUse() || *result.user_begin() != next)
        return false;
      OpResult successor = next.getTiedLoopResult(&*result.use_begin());
      if (!successor)
        return false;
      entry.first = successor.getResultNumber();
      return true;
    });
  };
  if (!takeOver(fused.variables, loop.variables) ||
      !takeOver(fused.registers, loop.registers) ||
      !liesBetween(loop.begin, loop.end, end))
    return false;

  fused.counter = loop.counter;
  numbering = loop.numbering;
  emitBody(fused, loop.counter);
  ArrayRef<Instruction> all = code;
  bool isSame = all.slice(loop.head + 1, loop.exit - loop.head - 2) ==
                all.drop_front(loop.exit);
  code.resize(loop.exit);
  numbering = before;
  if (!isSame)
    return false;
  loop.op = next;
  loop.end = end;
  loop.variables = fused.variables;
  loop.registers = fused.registers;
  code[loop.head].index = terms.less(loop.counter, end);
  return true;
}
