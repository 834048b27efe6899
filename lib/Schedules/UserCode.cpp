//===- UserCode.cpp - Running and bounding the score and mask regions -----===//
//
// A mask is bounded over a block of scores by interval arithmetic, at run time
// and in the kernel itself, so it may depend on arrays that change. What the
// arithmetic cannot follow takes every value of its type, which costs only
// speed.
//
//===----------------------------------------------------------------------===//

#include "UserCode.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace mlir::attn::schedules {

static Expr clampIndex(Array array, int64_t dimension, const Expr &index) {
  return max(min(index, array.size(dimension) - 1), 0);
}

static void copy(Operation &op, IRMapping &copies) {
  auto load = dyn_cast<memref::LoadOp>(op);
  if (!load) {
    builder().clone(op, copies);
    return;
  }
  Array array{load.getMemRef()};
  SmallVector<Expr> indices;
  for (auto [dimension, index] : llvm::enumerate(load.getIndices()))
    indices.push_back(
        clampIndex(array, int64_t(dimension), copies.lookupOrDefault(index)));
  copies.map(load.getResult(), array.load(indices).value());
}

Expr inlineRegion(Region &region, ArrayRef<Expr> arguments) {
  IRMapping copies;
  for (auto [argument, given] :
       llvm::zip_equal(region.getArguments(), arguments))
    copies.map(argument, given.as(argument.getType()));
  for (Operation &op : region.front().without_terminator())
    copy(op, copies);
  return copies.lookupOrDefault(region.front().getTerminator()->getOperand(0));
}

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

/// For a sum, difference or product, which wraps if it overflows.
static Interval boundArithmetic(Operation *op, Interval a, Interval b) {
  Type type = op->getResult(0).getType();
  a = widen(a);
  b = widen(b);
  Interval exact =
      isa<arith::AddIOp>(op)   ? Interval{a.low + b.low, a.high + b.high}
      : isa<arith::SubIOp>(op) ? Interval{a.low - b.high, a.high - b.low}
                               : hull({a.low * b.low, a.low * b.high,
                                       a.high * b.low, a.high * b.high});
  return onlyIf(getBits(type) == 64 ? fits(a, 32) & fits(b, 32)
                                    : fits(exact, getBits(type)),
                exact, type);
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
  default:
    return {false, true};
  }
}

static Interval boundLogic(Operation *op, const Interval &a,
                           const Interval &b) {
  if (isa<arith::AndIOp>(op))
    return {a.low & b.low, a.high & b.high};
  if (isa<arith::OrIOp>(op))
    return {a.low | b.low, a.high | b.high};
  if (isa<arith::XOrIOp>(op))
    return {(a.low & !b.high) | (b.low & !a.high),
            (a.high & !b.low) | (b.high & !a.low)};
  return {false, true};
}

namespace {
/// Bounds one mask over one block.
class MaskBounds {
public:
  /// With `scans`, a load at a range of indices reads them all.
  MaskBounds(Region &mask, const MaskArguments &arguments, bool scans)
      : scans(scans) {
    for (auto [argument, range] :
         llvm::zip_equal(mask.getArguments(), arguments)) {
      Type type = argument.getType();
      if (range.low.value() == range.high.value())
        points.map(argument, range.low.as(type));
      else
        ranges[argument] = {range.low.as(type), range.high.as(type)};
    }
    for (Operation &op : mask.front().without_terminator())
      visit(op);
    result = get(mask.front().getTerminator()->getOperand(0));
  }

  Interval result;

private:
  Interval get(Value value) const {
    Expr point = points.lookupOrDefault(value);
    return ranges.contains(value) ? ranges.at(value) : Interval{point, point};
  }

  void visit(Operation &op) {
    bool varies = op.getNumRegions() != 0 ||
                  llvm::any_of(op.getOperands(), [&](Value operand) {
                    return ranges.contains(operand);
                  });
    if (!varies)
      return copy(op, points);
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
    if (!isa<arith::ArithDialect>(op->getDialect()))
      return {};
    Interval a = get(op->getOperand(0)), b = get(op->getOperands().back());
    if (isa<arith::SelectOp>(op))
      return boundChoice(a, get(op->getOperand(1)), b);
    if (op->getOperand(0).getType().isInteger(1))
      return isa<arith::ExtUIOp>(op) ? Interval{a.low.as(type), a.high.as(type)}
                                     : boundLogic(op, a, b);
    if (auto comparison = dyn_cast<arith::CmpIOp>(op))
      return boundComparison(comparison.getPredicate(), a, b);
    if (type.isInteger(1))
      return {};
    return TypeSwitch<Operation *, Interval>(op)
        .Case<arith::AddIOp, arith::SubIOp, arith::MulIOp>(
            [&](auto) { return boundArithmetic(op, a, b); })
        .Case([&](arith::MinSIOp) -> Interval {
          return {min(a.low, b.low), min(a.high, b.high)};
        })
        .Case([&](arith::MaxSIOp) -> Interval {
          return {max(a.low, b.low), max(a.high, b.high)};
        })
        .Case<arith::ExtSIOp, arith::TruncIOp, arith::IndexCastOp>([&](auto) {
          return onlyIf(fits(widen(a), getBits(type)), a, type);
        })
        .Case([&](arith::ExtUIOp) { return onlyIf(a.low >= 0, a, type); })
        .Case<arith::DivSIOp, arith::DivUIOp, arith::FloorDivSIOp>(
            [&](auto) { return boundDivision(a, b, type, false); })
        .Case<arith::RemSIOp, arith::RemUIOp>(
            [&](auto) { return boundDivision(a, b, type, true); })
        .Case([&](arith::ShRSIOp) {
          return onlyIf(b.low == b.high, {a.low >> b.low, a.high >> b.low},
                        type);
        })
        .Default(Interval());
  }

  static Interval boundChoice(const Interval &condition, const Interval &a,
                              const Interval &b) {
    bool truths = a.low.type().isInteger(1);
    Interval both = truths ? Interval{a.low & b.low, a.high | b.high}
                           : Interval{min(a.low, b.low), max(a.high, b.high)};
    return {
        select(condition.low, a.low, select(condition.high, both.low, b.low)),
        select(condition.low, a.high,
               select(condition.high, both.high, b.high))};
  }

  static Interval boundDivision(const Interval &a, const Interval &b, Type type,
                                bool remainder) {
    Expr simple = (a.low >= 0) & (b.low > 0) & (b.low == b.high);
    Expr divisor = max(b.low, 1);
    Interval quotient{a.low / divisor, a.high / divisor};
    if (!remainder)
      return onlyIf(simple, quotient, type);
    Expr wraps = quotient.low != quotient.high;
    return onlyIf(simple,
                  {select(wraps, 0, a.low % divisor),
                   select(wraps, divisor - 1, a.high % divisor)},
                  type);
  }

  Interval boundLoad(memref::LoadOp load) {
    if (!scans ||
        !isScannable(load, [&](Value v) { return ranges.contains(v); }))
      return {};
    Array array{load.getMemRef()};
    SmallVector<Expr> indices;
    Expr last;
    size_t varying = 0;
    for (auto [dimension, index] : llvm::enumerate(load.getIndices())) {
      indices.push_back(clampIndex(array, int64_t(dimension), get(index).low));
      if (ranges.contains(index)) {
        varying = dimension;
        last = clampIndex(array, int64_t(dimension), get(index).high);
      }
    }
    // An index of unknown range could otherwise scan a whole large array.
    constexpr int64_t kLongestScan = 1024;
    Expr first = indices[varying], isShort = last - first < kLongestScan;
    SmallVector<Expr> found = foldRange(
        first, select(isShort, last + 1, first),
        {{Fold::Min, INT32_MAX}, {Fold::Max, INT32_MIN}}, [&](const Expr &at) {
          indices[varying] = at;
          Expr element = array.load(indices);
          return SmallVector<Expr>{element, element};
        });
    if (load.getType().isInteger(1))
      return {isShort & (found[0] != 0), (!isShort) | (found[1] != 0)};
    return onlyIf(isShort, {found[0], found[1]}, load.getType());
  }

  static bool isScannable(memref::LoadOp load,
                          function_ref<bool(Value)> varies) {
    return getBits(load.getType()) <= 32 &&
           llvm::count_if(load.getIndices(), varies) == 1;
  }

  bool scans;
  IRMapping points;
  DenseMap<Value, Interval> ranges;
};
} // namespace

/// Whether some load's place depends on the query or the key.
static bool loadsAlongBlock(Region &mask) {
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

std::pair<Blocks, Blocks>
classifyBlocks(Region &mask, const Expr &count,
               function_ref<MaskArguments(Expr)> arguments) {
  const std::pair<Fold, Expr> initial[] = {{Fold::Min, count},
                                           {Fold::Max, 0},
                                           {Fold::Min, count},
                                           {Fold::Max, 0},
                                           {Fold::Sum, 0}};
  // A warp's lanes share either the blocks or each block's scans.
  bool scans = loadsAlongBlock(mask);
  auto classify = [&](const Expr &block) {
    auto [surely, possibly] = MaskBounds(mask, arguments(block), scans).result;
    return SmallVector<Expr>{
        select(possibly, block, count), select(possibly, block + 1, 0),
        select(surely, block, count), select(surely, block + 1, 0),
        select(surely, 1, 0)};
  };
  SmallVector<Expr> found;
  if (scans) {
    std::array<Var, std::size(initial)> sofar;
    for (auto [variable, start] : llvm::zip_equal(sofar, initial))
      variable = start.second;
    loop(0, count, [&](const Expr &block) {
      SmallVector<Expr> terms = classify(block);
      for (auto [variable, start, term] :
           llvm::zip_equal(sofar, initial, terms))
        variable = fold(start.first, variable, term);
    });
    found.assign(sofar.begin(), sofar.end());
  } else {
    found = foldRange(0, count, initial, classify);
  }
  Expr unbroken = found[3] - found[2] == found[4];
  return {{min(found[0], found[1]), found[1]},
          {found[2], select(unbroken, found[3], found[2])}};
}

} // namespace mlir::attn::schedules
