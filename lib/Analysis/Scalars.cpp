//===- Scalars.cpp - A kernel's scalar values as terms --------------------===//

#include "Scalars.h"
#include "Divergence.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::protocol;

ScalarFacts::ScalarFacts(KernelOp kernel)
    : divergent(findDependents(kernel, isVolatile)),
      threadDependent(findDependents(kernel, [](Operation *op) {
        return isVolatile(op) && !isa<SmemLoadOp>(op);
      })) {}

unsigned protocol::getBits(Type type) {
  return type.isIndex() ? 32 : type.getIntOrFloatBitWidth();
}

Interval protocol::getRangeOf(Type type) {
  if (type.isInteger(1))
    return {0, 1};
  return type.isInteger() ? Interval::ofBits(getBits(type)) : Interval();
}

Term ScalarTranslator::get(OpFoldResult given) {
  auto value = dyn_cast<Value>(given);
  if (!value)
    return Term::constant(cast<IntegerAttr>(cast<Attribute>(given)).getInt());
  if (auto found = known.find(value); found != known.end())
    return found->second;
  // Walks over terms recurse, so nothing is assumed of a very involved one.
  constexpr int kDeepest = 400, kMostChoices = 4000;
  std::optional<Term> term;
  if (++depth < kDeepest)
    term = translate(value);
  --depth;
  if (!term || terms[term->atom].depth > kDeepest ||
      terms[term->atom].choices > kMostChoices)
    term = getDivergent(value, getRangeOf(value.getType()));
  return known[value] = *term;
}

void ScalarTranslator::reset(Operation *op) {
  op->walk([&](Block *block) {
    for (Value argument : block->getArguments())
      known.erase(argument);
    for (Operation &inner : *block)
      for (Value result : inner.getResults())
        known.erase(result);
  });
}

int ScalarTranslator::getFunction(std::vector<const void *> key, Value value) {
  auto [entry, isNew] =
      facts.functions.try_emplace(std::move(key), program.inputs.size());
  if (isNew)
    program.inputs.push_back(value);
  return entry->second;
}

Term ScalarTranslator::getDivergent(Value value, Interval range) {
  return terms.input(getFunction({value.getAsOpaquePointer()}, value),
                     Term::constant(actor), range, /*divergent=*/true);
}

Term ScalarTranslator::toss(Value subject, Term count) {
  return terms.input(getFunction({}, subject), count, {0, 1},
                     /*divergent=*/false);
}

Term ScalarTranslator::choose(Value subject, std::optional<Term> step,
                              Term limit) {
  int function = getFunction(
      {subject.getAsOpaquePointer(), step ? &facts : nullptr}, subject);
  Term any = terms.input(function, step ? ArrayRef(*step) : ArrayRef<Term>(),
                         Interval::from(0), /*divergent=*/false);
  return terms.minimum(any, limit);
}

/// Like ops on equal operands give the same term, wherever they stand.
Term ScalarTranslator::getUnknown(Value value, Interval range) {
  if (facts.divergent.contains(value))
    return getDivergent(value, range);
  std::vector<const void *> key = {value.getAsOpaquePointer()};
  SmallVector<Term> operands;
  if (Operation *op = value.getDefiningOp()) {
    if (!op->getNumRegions() && op->getNumResults() == 1)
      key = {op->getName().getAsOpaquePointer(),
             op->getAttrDictionary().getAsOpaquePointer(),
             value.getType().getAsOpaquePointer()};
    op->walk([&](Operation *inner) {
      if (inner != op && isa<InstanceOp, CtaRankOp>(inner))
        operands.push_back(get(inner->getResult(0)));
      for (Value operand : inner->getOperands())
        if (!op->isAncestor(operand.getParentBlock()->getParentOp()))
          operands.push_back(get(operand));
    });
  }
  return terms.input(getFunction(std::move(key), value), operands, range,
                     /*divergent=*/false);
}

Term ScalarTranslator::translate(Value value) {
  Type type = value.getType();
  Interval any = getRangeOf(type);
  auto result = dyn_cast<OpResult>(value);
  Operation *op =
      result ? result.getOwner() : value.getParentBlock()->getParentOp();
  bool isDivergent = facts.divergent.contains(value);

  if (facts.followedLoops.contains(op) && !isDivergent) {
    // The loop does not carry it yet. Extraction sees that, and starts again.
    facts.carried.insert(
        result ? CountedLoop(op).getTiedLoopRegionIterArg(result) : value);
    return getDivergent(value, any);
  }
  if (!result)
    return getUnknown(value, any);
  if (auto branch = dyn_cast<scf::IfOp>(op); branch && !isDivergent) {
    Term condition = get(branch.getCondition());
    Term taken = get(branch.thenYield().getOperand(result.getResultNumber()));
    return terms.select(
        condition, taken,
        get(branch.elseYield().getOperand(result.getResultNumber())));
  }
  if (!type.isIntOrIndex() || getBits(type) > 64)
    return getUnknown(value, any);

  if (APInt number; matchPattern(value, m_ConstantInt(&number)))
    return terms.constant(
        type.isInteger(1)
            ? number.getZExtValue()
            : llvm::SignExtend64(number.getZExtValue(), getBits(type)));
  if (std::optional<Term> term = translateCoordinate(op))
    return *term;
  bool takesIntegers = llvm::all_of(op->getOperandTypes(), [](Type operand) {
    return operand.isIntOrIndex() && getBits(operand) <= 64;
  });
  std::optional<Term> term;
  if (isa<arith::MulUIExtendedOp>(op) && takesIntegers && !type.isInteger(1))
    term = terms.apply(
        result.getResultNumber() ? Atom::MulHighUnsigned : Atom::Mul,
        getBits(type), get(op->getOperand(0)), get(op->getOperand(1)));
  else if (isa_and_present<arith::ArithDialect>(op->getDialect()) &&
           takesIntegers)
    term =
        op->getNumOperands() == 1 ? translateCast(op) : translateArithmetic(op);
  // Only sums and products of 32 bits or more are assumed not to overflow.
  if (term && getBits(type) < 32 && !type.isInteger(1) &&
      isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::ShLIOp>(op))
    return terms.apply(Atom::Truncate, getBits(type), *term);
  return term ? *term : getUnknown(value, any);
}

std::optional<Term> ScalarTranslator::translateCoordinate(Operation *op) {
  Value result = op->getResult(0);
  if (actor == kAllActors && isa<InstanceOp, CtaRankOp>(op))
    return getUnknown(result, Interval::from(0));
  return TypeSwitch<Operation *, std::optional<Term>>(op)
      .Case([&](InstanceOp) {
        return Term::constant(program.actors[actor].instance);
      })
      .Case(
          [&](CtaRankOp) { return Term::constant(program.actors[actor].cta); })
      .Case([&](ThreadIdOp) {
        int64_t warps = op->getParentOfType<OnOp>().getRoleOp().getWarps();
        return getDivergent(result, {0, warps * kWarpThreads - 1});
      })
      .Case([&](ClusterIdOp) { return getUnknown(result, Interval::from(0)); })
      .Case(
          [&](ClusterCountOp) { return getUnknown(result, Interval::from(1)); })
      .Case([&](memref::DimOp dim) {
        auto type = cast<ShapedType>(dim.getSource().getType());
        Term side = get(dim.getIndex());
        if (side.isConstant() && type.hasRank() && side.offset >= 0 &&
            side.offset < type.getRank() && !type.isDynamicDim(side.offset))
          return terms.constant(type.getDimSize(side.offset));
        return getUnknown(result, Interval::from(0));
      })
      .Default(std::nullopt);
}

std::optional<Term> ScalarTranslator::translateCast(Operation *op) {
  bool isUnsigned = isa<arith::ExtUIOp, arith::IndexCastUIOp>(op);
  if (!isUnsigned &&
      !isa<arith::ExtSIOp, arith::IndexCastOp, arith::TruncIOp>(op))
    return std::nullopt;
  Term source = get(op->getOperand(0));
  unsigned from = getBits(op->getOperand(0).getType());
  unsigned to = getBits(op->getResult(0).getType());
  if (to == 1)
    return terms.apply(Atom::Mod, from, source, Term::constant(2));
  if (to < from)
    return terms.apply(Atom::Truncate, to, source);
  if (from == 1)
    return isUnsigned ? source : terms.subtract({}, source);
  return isUnsigned && to > from ? terms.apply(Atom::ZeroExtend, from, source)
                                 : source;
}

Term ScalarTranslator::compare(arith::CmpIPredicate predicate, Term a, Term b) {
  using enum arith::CmpIPredicate;
  switch (predicate) {
  case eq: {
    Term below = terms.atMost(a, b);
    return terms.both(below, terms.atMost(b, a));
  }
  case slt:
    return terms.less(a, b);
  case sle:
    return terms.atMost(a, b);
  case ult:
    return terms.lessUnsigned(a, b);
  case sgt:
    return compare(slt, b, a);
  case sge:
    return compare(sle, b, a);
  case ugt:
    return compare(ult, b, a);
  case ne:
  case ule:
  case uge:
    return terms.negate(compare(arith::invertPredicate(predicate), a, b));
  }
  llvm_unreachable("unknown predicate");
}

static std::optional<Atom::Kind> getOperationOnBits(Operation *op) {
  return TypeSwitch<Operation *, std::optional<Atom::Kind>>(op)
      .Case([](arith::MulIOp) { return Atom::Mul; })
      .Case([](arith::DivSIOp) { return Atom::Div; })
      .Case([](arith::DivUIOp) { return Atom::DivUnsigned; })
      .Case([](arith::FloorDivSIOp) { return Atom::FloorDiv; })
      .Case([](arith::CeilDivSIOp) { return Atom::CeilDiv; })
      .Case([](arith::RemSIOp) { return Atom::Rem; })
      .Case([](arith::RemUIOp) { return Atom::RemUnsigned; })
      .Case([](arith::AndIOp) { return Atom::And; })
      .Case([](arith::OrIOp) { return Atom::Or; })
      .Case([](arith::XOrIOp) { return Atom::Xor; })
      .Case([](arith::ShLIOp) { return Atom::ShiftLeft; })
      .Case([](arith::ShRSIOp) { return Atom::ShiftRight; })
      .Case([](arith::ShRUIOp) { return Atom::ShiftRightUnsigned; })
      .Default(std::nullopt);
}

std::optional<Term> ScalarTranslator::translateArithmetic(Operation *op) {
  Term a = get(op->getOperand(0)), b = get(op->getOperand(1));
  if (isa<arith::SelectOp>(op))
    return terms.select(a, b, get(op->getOperand(2)));

  unsigned bits = getBits(op->getOperand(0).getType());
  auto comparison = dyn_cast<arith::CmpIOp>(op);
  if (bits == 1) {
    if (isa<arith::AndIOp>(op))
      return terms.both(a, b);
    if (isa<arith::OrIOp>(op))
      return terms.select(a, Term::constant(1), b);
    if (isa<arith::XOrIOp>(op))
      return terms.select(a, terms.negate(b), b);
    // As a signed number, true is -1.
    if (comparison)
      return compare(comparison.getPredicate(), terms.subtract({}, a),
                     terms.subtract({}, b));
    return std::nullopt;
  }

  if (comparison)
    return compare(comparison.getPredicate(), a, b);
  if (isa<arith::AddIOp, arith::SubIOp>(op))
    return terms.add(a, b, isa<arith::AddIOp>(op) ? 1 : -1);
  bool areNatural = terms.range(a).low >= 0 && terms.range(b).low >= 0;
  if (isa<arith::MinSIOp>(op) || (isa<arith::MinUIOp>(op) && areNatural))
    return terms.minimum(a, b);
  if (isa<arith::MaxSIOp>(op) || (isa<arith::MaxUIOp>(op) && areNatural))
    return terms.maximum(a, b);
  if (isa<arith::MinUIOp>(op))
    return terms.select(terms.lessUnsigned(a, b), a, b);
  if (isa<arith::MaxUIOp>(op))
    return terms.select(terms.lessUnsigned(a, b), b, a);
  if (isa<arith::CeilDivUIOp>(op) && areNatural)
    return terms.apply(Atom::CeilDiv, bits, a, b);
  if (isa<arith::CeilDivUIOp>(op))
    return terms.select(compare(arith::CmpIPredicate::eq, a, {}), {},
                        terms.apply(Atom::DivUnsigned, bits, a + -1, b) + 1);
  if (std::optional<Atom::Kind> kind = getOperationOnBits(op))
    return terms.apply(*kind, bits, a, b);
  return std::nullopt;
}
