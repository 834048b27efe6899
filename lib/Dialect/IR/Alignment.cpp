//===- Alignment.cpp - What indices and addresses are multiples of --------===//
//
// Every value starts as a multiple of everything, and loses zeros until nothing
// changes. Only powers of two are tracked, as those survive wrapping.
//
//===----------------------------------------------------------------------===//

#include "attn/Dialect/IR/Alignment.h"
#include "attn/Dialect/IR/Dataflow.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace mlir::attn;

constexpr int64_t kMostZeros = 32;

static int64_t countZeros(int64_t number) {
  return llvm::countr_zero(uint64_t(number));
}

static std::optional<int64_t> getConstant(Value value) {
  APInt number;
  if (matchPattern(value, m_ConstantInt(&number)))
    return number.getSExtValue();
  return std::nullopt;
}

Alignment::Alignment(KernelOp kernel) {
  bool changed = true;
  auto update = [&](ValueRange values) {
    for (Value value : values) {
      if (!isa<SmemType>(value.getType()) &&
          !getElementTypeOrSelf(value).isIntOrIndex())
        continue;
      if (int64_t derived = deriveZeros(value); derived < getZeros(value)) {
        zeros[value] = derived;
        changed = true;
      }
    }
  };
  while (std::exchange(changed, false))
    kernel.walk<WalkOrder::PreOrder>([&](Operation *op) {
      update(op->getResults());
      for (Region &region : op->getRegions())
        update(region.getArguments());
    });
}

int64_t Alignment::getZeros(OpFoldResult value) const {
  if (isa<Attribute>(value))
    return countZeros(*getConstantIntValue(value));
  return zeros.lookup_or(cast<Value>(value), kMostZeros);
}

bool Alignment::isMultiple(OpFoldResult value, int64_t power) const {
  return getZeros(value) >= countZeros(power);
}

bool Alignment::startsVector(OpFoldResult column, MemRefType memory) const {
  return isMultiple(column, kVectorBits / getStoredBits(memory));
}

int64_t Alignment::deriveZeros(Value value) const {
  auto least = [&](ValueRange values) {
    return *llvm::min_element(llvm::map_to_vector(
        values, [&](Value other) { return getZeros(other); }));
  };
  if (SmallVector<Value, 2> sources = getSources(value); !sources.empty())
    return least(sources);
  if (std::optional<int64_t> constant = getConstant(value))
    return countZeros(*constant);
  Operation *op = value.getDefiningOp();
  if (!op) {
    auto loop =
        dyn_cast<LoopLikeOpInterface>(value.getParentBlock()->getParentOp());
    if (!loop || loop.getSingleInductionVar() != value)
      return 0;
    return least({cast<Value>(*loop.getSingleLowerBound()),
                  cast<Value>(*loop.getSingleStep())});
  }

  auto of = [&](unsigned number) { return getZeros(op->getOperand(number)); };
  auto shiftedRight = [&](int64_t amount) {
    return amount < 0 ? 0 : std::max<int64_t>(of(0) - amount, 0);
  };
  return TypeSwitch<Operation *, int64_t>(op)
      .Case([&](arith::SubIOp difference) {
        // x - x % n rounds down to a multiple of n.
        Operation *rest = difference.getRhs().getDefiningOp();
        if (isa_and_nonnull<arith::RemSIOp, arith::RemUIOp>(rest) &&
            rest->getOperand(0) == difference.getLhs())
          return getZeros(rest->getOperand(1));
        return least(op->getOperands());
      })
      .Case<arith::AddIOp, arith::MinSIOp, arith::MinUIOp, arith::MaxSIOp,
            arith::MaxUIOp, arith::OrIOp, arith::XOrIOp, arith::RemSIOp,
            arith::RemUIOp, arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp,
            arith::IndexCastOp, arith::IndexCastUIOp, TileBroadcastOp, ViewOp>(
          [&](auto) { return least(op->getOperands()); })
      .Case([&](arith::MulIOp) { return of(0) + of(1); })
      .Case([&](arith::AndIOp) { return std::max(of(0), of(1)); })
      .Case([&](arith::ShLIOp shift) {
        return of(0) + std::clamp<int64_t>(
                           getConstant(shift.getRhs()).value_or(0), 0, 64);
      })
      .Case<arith::ShRSIOp, arith::ShRUIOp>([&](auto shift) {
        return shiftedRight(getConstant(shift.getRhs()).value_or(-1));
      })
      .Case<arith::DivSIOp, arith::DivUIOp, arith::CeilDivSIOp,
            arith::CeilDivUIOp, arith::FloorDivSIOp>([&](auto quotient) {
        return shiftedRight(
            llvm::isPowerOf2_64(getConstant(quotient.getRhs()).value_or(0))
                ? countZeros(*getConstant(quotient.getRhs()))
                : -1);
      })
      .Case([&](SmemRegionOp region) {
        return countZeros(region.getType().getLayout().alignment());
      })
      // Stages and slabs lie a multiple of their tile's alignment apart.
      .Case([&](StageOp stage) {
        return std::min(
            of(0), countZeros(cast<SmemType>(stage.getType()).getStageBytes()));
      })
      .Case([&](SliceOp slice) {
        SmemLayout layout = cast<SmemType>(slice.getType()).getLayout();
        return std::min(
            {of(0), countZeros(layout.alignment()),
             getZeros(slice.getRow()) + countZeros(layout.rowPitch())});
      })
      .Default(int64_t(0));
}

namespace {
/// Checks the operands of one op.
struct AlignmentCheck {
  /// `need` continues "needs", and ends with what is a multiple.
  LogicalResult require(OpFoldResult value, int64_t multiple, const Twine &need,
                        StringRef unit) const {
    if (alignment.isMultiple(value, multiple))
      return success();
    InFlightDiagnostic error = op->emitOpError("needs ");
    error << need << " a multiple of " << multiple << " " << unit;
    if (isa<Attribute>(value))
      return error << ", not " << *getConstantIntValue(value);
    error << ", but this one may not be";
    error.attachNote(cast<Value>(value).getLoc())
        << "it comes from here; compute a run-time start as a product, so that "
           "the compiler can see that it is aligned";
    return error;
  }

  LogicalResult check(SliceOp slice) const {
    if (auto tmem = dyn_cast<TmemType>(slice.getType()))
      return require(slice.getColumn(),
                     32 / tmem.getElementType().getIntOrFloatBitWidth(),
                     "to start where a 32-bit cell does, on", "columns");
    SmemLayout layout = cast<SmemType>(slice.getType()).getLayout();
    return require(slice.getColumn(), layout.swizzle ? layout.slabColumns() : 1,
                   "to start where a slab does, on", "columns");
  }

  /// Threads swizzle by address, within a row, and move up to 16 bytes at once.
  LogicalResult check(ViewOp view) const {
    auto smem = dyn_cast<SmemType>(view.getType());
    if (!smem)
      return success();
    return require(view.getSource(),
                   smem.getSwizzle()
                       ? smem.getSwizzle()
                       : std::gcd(smem.getLayout().rowPitch(), kVectorBytes),
                   "a source whose address is", "bytes");
  }

  LogicalResult check(TmaOpInterface copy) const {
    if (copy.getTile() && failed(require(copy.getTile(), 128,
                                         "a tile whose address is", "bytes")))
      return failure();
    return require(copy.getIndices().back(),
                   kVectorBits / getStoredBits(copy.getMemory().getType()),
                   "a box that starts 16 bytes aligned, on", "columns");
  }

  /// A descriptor's swizzle starts afresh at its address.
  LogicalResult checkMma() const {
    for (Value operand : op->getOperands())
      if (auto smem = dyn_cast<SmemType>(operand.getType());
          smem && failed(require(operand, smem.getLayout().alignment(),
                                 "operands that start on a multiple of 8 rows, "
                                 "so at an address that is",
                                 "bytes")))
        return failure();
    return success();
  }

  const Alignment &alignment;
  Operation *op;
};
} // namespace

LogicalResult attn::verifyAlignment(KernelOp kernel) {
  Alignment alignment(kernel);
  WalkResult result = kernel.walk([&](Operation *op) {
    if (isa<CallOpInterface>(op))
      return WalkResult(
          op->emitOpError("is not inlined; run attn-inline-helpers first"));
    AlignmentCheck checks{alignment, op};
    return WalkResult(TypeSwitch<Operation *, LogicalResult>(op)
                          .Case<SliceOp, ViewOp, TmaOpInterface>(
                              [&](auto typed) { return checks.check(typed); })
                          .Case<MmaOp, MmaScaledOp, TmemCopyOp, WgmmaOp>(
                              [&](auto) { return checks.checkMma(); })
                          .Default(success()));
  });
  return failure(result.wasInterrupted());
}
