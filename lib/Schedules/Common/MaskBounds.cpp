//===- MaskBounds.cpp - Which blocks of scores a mask hides ---------------===//
//
// A mask is bounded over a block of scores by interval arithmetic, at run time
// and on the GPU, so it may depend on arrays that change. What the arithmetic
// cannot follow takes every value of its type. Intervals are of signed numbers,
// and each op costs a fixed number of instructions. Where they settle nothing,
// the mask is run on the scores.
//
//===----------------------------------------------------------------------===//

#include "Common/MaskBounds.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace mlir::attn::schedules {

static int64_t getBits(Type type) {
  return type.isIndex() ? 32 : type.getIntOrFloatBitWidth();
}

static Interval anyValueOf(Type type) {
  if (type.isInteger(1))
    return {false, true};
  if (isa<FloatType>(type))
    return {};
  return {Expr(llvm::minIntN(getBits(type))).as(type),
          Expr(llvm::maxIntN(getBits(type))).as(type)};
}

static Interval onlyIf(const Expr &holds, const Interval &bounds, Type type) {
  Interval any = anyValueOf(type);
  return {select(holds, bounds.low.as(type), any.low),
          select(holds, bounds.high.as(type), any.high)};
}

static Expr isPoint(const Interval &bounds) {
  return bounds.low == bounds.high;
}

/// The result of a binary `op` on other operands.
static Expr reapply(Operation *op, const Expr &a, const Expr &b) {
  Type type = op->getResult(0).getType();
  OperationState state(builder().getLoc(), op->getName());
  state.addOperands({a.as(type), b.as(type)});
  state.addTypes(type);
  return builder().create(state)->getResult(0);
}

static Interval widen(const Interval &bounds) {
  Type wide = builder().getI64Type();
  return {bounds.low.as(wide), bounds.high.as(wide)};
}

static Expr fits(const Interval &wide, int64_t bits) {
  return (wide.low >= llvm::minIntN(bits)) & (wide.high <= llvm::maxIntN(bits));
}

static Interval hull(ArrayRef<Expr> corners) {
  Interval bounds{corners.front(), corners.front()};
  for (const Expr &corner : corners.drop_front())
    bounds = {min(bounds.low, corner), max(bounds.high, corner)};
  return bounds;
}

static Interval boundSum(const Interval &a, const Interval &b, Type type) {
  auto stays = [](const Expr &x, const Expr &y, const Expr &sum) {
    return ((x ^ sum) & (y ^ sum)) >= 0;
  };
  Interval sum{a.low + b.low, a.high + b.high};
  return onlyIf(stays(a.low, b.low, sum.low) & stays(a.high, b.high, sum.high),
                sum, type);
}

static Interval boundDifference(const Interval &a, const Interval &b,
                                Type type) {
  auto stays = [](const Expr &x, const Expr &y, const Expr &difference) {
    return ((x ^ y) & (x ^ difference)) >= 0;
  };
  Interval difference{a.low - b.high, a.high - b.low};
  return onlyIf(stays(a.low, b.high, difference.low) &
                    stays(a.high, b.low, difference.high),
                difference, type);
}

static Interval boundProduct(Interval a, Interval b, Type type) {
  a = widen(a);
  b = widen(b);
  Interval exact =
      hull({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
  return onlyIf(getBits(type) == 64 ? fits(a, 32) & fits(b, 32)
                                    : fits(exact, getBits(type)),
                exact, type);
}

/// A quotient by one positive divisor grows with the dividend.
static Interval boundQuotient(Operation *op, const Interval &a,
                              const Interval &b, Type type) {
  Expr simple = (b.low > 0) & isPoint(b), divisor = max(b.low, 1);
  if (isa<arith::DivUIOp, arith::CeilDivUIOp>(op))
    simple = simple & (a.low >= 0);
  return onlyIf(simple,
                {reapply(op, a.low, divisor), reapply(op, a.high, divisor)},
                type);
}

static Interval boundRemainder(const Interval &a, const Interval &b,
                               Type type) {
  Expr divisor = max(b.low, 1), wraps = a.low / divisor != a.high / divisor;
  return onlyIf((a.low >= 0) & (b.low > 0) & isPoint(b),
                {select(wraps, 0, a.low % divisor),
                 select(wraps, divisor - 1, a.high % divisor)},
                type);
}

static Interval boundShift(Operation *op, const Interval &a, const Interval &b,
                           Type type) {
  Expr count = clamp(b.low, 0, getBits(type) - 1);
  Interval shifted{reapply(op, a.low, count), reapply(op, a.high, count)};
  Expr simple = isPoint(b);
  if (isa<arith::ShRUIOp>(op))
    simple = simple & (a.low >= 0);
  if (isa<arith::ShLIOp>(op))
    simple = simple & ((shifted.low >> count) == a.low) &
             ((shifted.high >> count) == a.high);
  return onlyIf(simple, shifted, type);
}

static Interval boundBitwise(Operation *op, const Interval &a,
                             const Interval &b, Type type) {
  Interval rough = isa<arith::AndIOp>(op)
                       ? onlyIf(b.low >= 0, {0, b.high}, type)
                       : anyValueOf(type);
  Expr exact = reapply(op, a.low, b.low), points = isPoint(a) & isPoint(b);
  return {select(points, exact, rough.low), select(points, exact, rough.high)};
}

static Interval boundAbsolute(const Interval &a, Type type) {
  return onlyIf(a.low > anyValueOf(type).low,
                {max(max(a.low, -a.high), 0), max(-a.low, a.high)}, type);
}

static Interval boundChoice(const Interval &condition, const Interval &a,
                            const Interval &b) {
  bool truths = a.low.type().isInteger(1);
  Interval both = truths ? Interval{a.low & b.low, a.high | b.high}
                         : Interval{min(a.low, b.low), max(a.high, b.high)};
  return {
      select(condition.low, a.low, select(condition.high, both.low, b.low)),
      select(condition.low, a.high, select(condition.high, both.high, b.high))};
}

static Interval boundComparison(arith::CmpIPredicate predicate,
                                const Interval &a, const Interval &b) {
  using enum arith::CmpIPredicate;
  switch (predicate) {
  case slt:
    return {a.high < b.low, a.low < b.high};
  case sle:
    return {a.high <= b.low, a.low <= b.high};
  case sgt:
    return boundComparison(slt, b, a);
  case sge:
    return boundComparison(sle, b, a);
  case eq:
    return {(a.high <= b.low) & (b.high <= a.low),
            (a.low <= b.high) & (b.low <= a.high)};
  case ne: {
    Interval equal = boundComparison(eq, a, b);
    return {!equal.high, !equal.low};
  }
  case ult:
  case ule: {
    Interval asSigned = boundComparison(predicate == ult ? slt : sle, a, b);
    Expr natural = (a.low >= 0) & (b.low >= 0);
    return {natural & asSigned.low, (!natural) | asSigned.high};
  }
  case ugt:
    return boundComparison(ult, b, a);
  case uge:
    return boundComparison(ule, b, a);
  }
  llvm_unreachable("unknown predicate");
}

/// For an op on truth values. Nothing if it is not understood.
static Interval boundLogic(Operation *op, const Interval &a, const Interval &b,
                           Type type) {
  if (isa<arith::AndIOp>(op))
    return {a.low & b.low, a.high & b.high};
  if (isa<arith::OrIOp>(op))
    return {a.low | b.low, a.high | b.high};
  if (isa<arith::XOrIOp>(op))
    return {(a.low & !b.high) | (b.low & !a.high),
            (a.high & !b.low) | (b.high & !a.low)};
  if (isa<arith::ExtUIOp>(op))
    return {a.low.as(type), a.high.as(type)};
  return {};
}

/// For an op from integers to an integer. Nothing if it is not understood.
static Interval boundArithmetic(Operation *op, const Interval &a,
                                const Interval &b, Type type) {
  return TypeSwitch<Operation *, Interval>(op)
      .Case([&](arith::AddIOp) { return boundSum(a, b, type); })
      .Case([&](arith::SubIOp) { return boundDifference(a, b, type); })
      .Case([&](arith::MulIOp) { return boundProduct(a, b, type); })
      .Case([&](math::AbsIOp) { return boundAbsolute(a, type); })
      .Case<arith::MinSIOp, arith::MaxSIOp>([&](auto) -> Interval {
        return {reapply(op, a.low, b.low), reapply(op, a.high, b.high)};
      })
      .Case([&](arith::ExtSIOp) -> Interval {
        return {a.low.as(type), a.high.as(type)};
      })
      .Case<arith::TruncIOp, arith::IndexCastOp>(
          [&](auto) { return onlyIf(fits(widen(a), getBits(type)), a, type); })
      .Case([&](arith::ExtUIOp) -> Interval {
        Expr natural = a.low >= 0;
        uint64_t most = llvm::maxUIntN(getBits(a.low.type()));
        return {select(natural, a.low.as(type), Expr(0).as(type)),
                select(natural, a.high.as(type), Expr(most).as(type))};
      })
      .Case<arith::DivSIOp, arith::DivUIOp, arith::FloorDivSIOp,
            arith::CeilDivSIOp, arith::CeilDivUIOp>(
          [&](auto) { return boundQuotient(op, a, b, type); })
      .Case<arith::RemSIOp, arith::RemUIOp>(
          [&](auto) { return boundRemainder(a, b, type); })
      .Case<arith::ShLIOp, arith::ShRSIOp, arith::ShRUIOp>(
          [&](auto) { return boundShift(op, a, b, type); })
      .Case<arith::AndIOp, arith::OrIOp, arith::XOrIOp>(
          [&](auto) { return boundBitwise(op, a, b, type); })
      .Default(Interval());
}

/// An index of unknown range could otherwise scan a whole large array.
constexpr int64_t kLongestScan = 1024;

namespace {
/// Bounds one mask over one block.
class MaskBounds {
public:
  /// With `scans`, the warp reads every element that a load may give.
  MaskBounds(Block &mask, const MaskArguments &arguments, bool scans)
      : scans(scans) {
    for (auto [argument, range] :
         llvm::zip_equal(mask.getArguments(), arguments)) {
      Type type = argument.getType();
      if (range.low.value() == range.high.value())
        points.map(argument, range.low.as(type));
      else
        ranges[argument] = {range.low.as(type), range.high.as(type)};
    }
    for (Operation &op : mask.without_terminator())
      visit(op);
    result = get(mask.getTerminator()->getOperand(0));
  }

  Interval result;

private:
  bool varies(Value value) const { return ranges.contains(value); }

  Interval get(Value value) const {
    Expr point = points.lookupOrDefault(value);
    return varies(value) ? ranges.at(value) : Interval{point, point};
  }

  void visit(Operation &op) {
    if (llvm::none_of(op.getOperands(), [&](Value v) { return varies(v); })) {
      builder().clone(op, points);
      return;
    }
    bool integers =
        !llvm::any_of(op.getOperandTypes(), llvm::IsaPred<FloatType>);
    for (Value value : op.getResults()) {
      Interval bounds = integers && value.getType().isIntOrIndex()
                            ? bound(&op, value.getType())
                            : Interval();
      ranges[value] =
          bounds.low.exists() ? bounds : anyValueOf(value.getType());
    }
  }

  /// Nothing if the op is not understood.
  Interval bound(Operation *op, Type type) {
    if (auto load = dyn_cast<memref::LoadOp>(op))
      return boundLoad(load);
    if (isa<memref::DimOp>(op))
      return {};
    Interval a = get(op->getOperand(0)), b = get(op->getOperands().back());
    if (isa<arith::SelectOp>(op))
      return boundChoice(a, get(op->getOperand(1)), b);
    if (op->getOperand(0).getType().isInteger(1))
      return boundLogic(op, a, b, type);
    if (auto comparison = dyn_cast<arith::CmpIOp>(op))
      return boundComparison(comparison.getPredicate(), a, b);
    return type.isInteger(1) ? Interval() : boundArithmetic(op, a, b, type);
  }

  Interval boundLoad(memref::LoadOp load) {
    // `inlineRegion` has clamped the indices, and so their bounds.
    auto box = llvm::map_to_vector(load.getIndices(),
                                   [&](Value index) { return get(index); });
    auto extent = [](const Interval &side) {
      return min(side.high - side.low, kLongestScan) + 1;
    };
    Expr volume = 1;
    for (const Interval &side : box)
      volume = min(volume * extent(side), kLongestScan + 1);
    auto loadAt = [&](Expr number) {
      SmallVector<Expr> indices;
      size_t varying =
          llvm::count_if(load.getIndices(), [&](Value v) { return varies(v); });
      for (auto [index, side] : llvm::zip_equal(load.getIndices(), box)) {
        if (!varies(index) || number.is(0)) {
          indices.push_back(side.low);
        } else if (--varying == 0) {
          indices.push_back(side.low + number);
        } else {
          indices.push_back(side.low + number % extent(side));
          number = number / extent(side);
        }
      }
      return Array{load.getMemRef()}.load(indices);
    };
    Type type = load.getType();
    if (!scans) {
      Expr element = loadAt(0);
      return onlyIf(volume == 1, {element, element}, type);
    }
    Expr isShort = volume <= kLongestScan;
    bool isWide = getBits(type) > 32;
    SmallVector<Expr> found =
        reduceRange(0, select(isShort, volume, 0),
                    {{Reduction::Min, INT32_MAX}, {Reduction::Max, INT32_MIN}},
                    [&](const Expr &at) {
                      Expr element = loadAt(at);
                      if (isWide)
                        element = clamp(element, INT32_MIN, INT32_MAX);
                      return SmallVector<Expr>{element, element};
                    });
    if (type.isInteger(1))
      return {isShort & (found[0] != 0), (!isShort) | (found[1] != 0)};
    if (isWide)
      isShort = isShort & (found[0] > INT32_MIN) & (found[1] < INT32_MAX);
    return onlyIf(isShort, {found[0], found[1]}, type);
  }

  bool scans;
  IRMapping points;
  DenseMap<Value, Interval> ranges;
};
} // namespace

bool loadsAlongBlock(Region &mask) {
  DenseSet<Value> varying(llvm::from_range, mask.getArguments().take_back(2));
  for (Operation &op : mask.front()) {
    if (llvm::none_of(op.getOperands(),
                      [&](Value operand) { return varying.contains(operand); }))
      continue;
    if (isa<memref::LoadOp>(op))
      return true;
    varying.insert_range(op.getResults());
  }
  return false;
}

/// Fills `block` with the mask as a kernel computes it.
static void prepare(Region &mask, Block &block) {
  OpBuilder::InsertionGuard guard(builder());
  builder().setInsertionPointToEnd(&block);
  SmallVector<Expr> arguments;
  for (Value argument : mask.getArguments())
    arguments.push_back(
        Value(block.addArgument(argument.getType(), argument.getLoc())));
  YieldOp::create(builder(), inlineRegion(mask, arguments).value());
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

bool reads(Region &mask, MaskAxis axis) {
  return dependsOn(mask, mask.front().getTerminator()->getOperand(0),
                   {mask.getArgument(unsigned(axis))});
}

Interval boundMask(Region &region, const MaskArguments &arguments) {
  Block mask;
  prepare(region, mask);
  return MaskBounds(mask, arguments, /*scans=*/false).result;
}

/// Runs the mask on the scores until it has both hidden one and shown one.
static Interval tryEveryScore(Region &mask, const MaskArguments &arguments) {
  const auto &[batch, head, query, key] = arguments;
  auto extent = [&](MaskAxis axis) {
    const Interval &range = arguments[size_t(axis)];
    return reads(mask, axis) ? range.high - range.low + 1 : 1;
  };
  // The rows of a round lie far apart, so that they soon meet an edge.
  constexpr int64_t kRowsInRound = 8;
  Expr heads = extent(MaskAxis::Head), rows = heads * extent(MaskAxis::Query);
  Expr rounds = ceilDiv(rows, kRowsInRound);
  Var round = 0, least = 1, most = 0;
  auto tryKey = [&](const Expr &column) {
    Var all = 1, any = 0;
    loop(0, kRowsInRound, [&](const Expr &number) {
      Expr row = min(round + number * rounds, rows - 1);
      Expr visible = inlineRegion(mask, {batch.low, head.low + row % heads,
                                         query.low + row / heads, column});
      all = select(visible, all, 0);
      any = select(visible, 1, any);
    });
    return SmallVector<Expr>{all, any};
  };
  loopWhile([&] { return (round < rounds) & (least >= most); },
            [&] {
              SmallVector<Expr> found = reduceRange(
                  key.low, key.high + 1,
                  {{Reduction::Min, least}, {Reduction::Max, most}}, tryKey);
              least = found[0];
              most = found[1];
              round = round + 1;
            });
  return {least != 0, most != 0};
}

Interval scanMask(Region &region, const MaskArguments &arguments) {
  if (!loadsAlongBlock(region))
    return anyValueOf(builder().getI1Type());
  Block mask;
  prepare(region, mask);
  return MaskBounds(mask, arguments, /*scans=*/true).result;
}

Interval classifyBlock(Region &region, const MaskArguments &arguments) {
  Interval bounds = scanMask(region, arguments);
  Var surely = bounds.low, possibly = bounds.high;
  when(possibly & !surely, [&] {
    Interval exact = tryEveryScore(region, arguments);
    surely = exact.low;
    possibly = exact.high;
  });
  return {surely, possibly};
}

} // namespace mlir::attn::schedules
