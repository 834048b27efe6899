//===- MmaOps.cpp - Verifiers of MMAs and their operands ------------------===//

#include "Verifiers.h"
#include "attn/Layout/Descriptors.h"
#include "attn/Layout/Scales.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::attn;

namespace {
/// An operand's sides as the product sees them.
struct Matrix {
  Matrix(Value value, bool transposed) {
    TypeSwitch<Type>(value.getType())
        .Case<SmemType, TmemType>([&](auto type) {
          rows = type.getRows();
          columns = type.getColumns();
          element = type.getElementType();
        })
        .Case([&](RankedTensorType type) {
          rows = type.getDimSize(0);
          columns = type.getDimSize(1);
          element = type.getElementType();
        });
    if (transposed)
      std::swap(rows, columns);
  }

  bool isFp8() const { return isa<Float8E4M3FNType, Float8E5M2Type>(element); }
  bool isFp4() const { return isa<Float4E2M1FNType>(element); }

  int64_t rows = 0;
  int64_t columns = 0;
  Type element;
};
} // namespace

static LogicalResult verifyMmaOperand(Operation *op, Value operand,
                                      bool transposed) {
  if (failed(verifyOneStage(op, operand)))
    return failure();
  if (auto tmem = dyn_cast<TmemType>(operand.getType());
      tmem && tmem.getScales())
    return op->emitOpError("cannot multiply a tile of scales");
  auto smem = dyn_cast<SmemType>(operand.getType());
  if (!smem && transposed)
    return op->emitOpError("can transpose only operands in shared memory");
  if (smem && failed(verifyNoXor(op, smem)))
    return failure();
  if (smem && !smem.getSwizzle())
    return op->emitOpError("needs swizzled operands, but got ") << smem;
  if (int64_t row = getKnownFirstRow(operand); row % 8)
    return op->emitOpError("needs operands that start on a multiple of 8 "
                           "rows, not at row ")
           << row;
  return success();
}

static LogicalResult verifyDepth(Operation *op, const Matrix &a,
                                 const Matrix &b) {
  if (a.columns != b.rows)
    return op->emitOpError("multiplies ")
           << a.rows << "x" << a.columns << " by " << b.rows << "x" << b.columns
           << ", so K differs; is a `transposed` missing?";
  int64_t step = 8 * kMmaStepBytes / a.element.getIntOrFloatBitWidth();
  if (a.columns % step)
    return op->emitOpError("needs K to be a multiple of ")
           << step << ", not " << a.columns;
  return success();
}

static LogicalResult verifyProduct(Operation *op, const Matrix &a,
                                   const Matrix &b) {
  bool sameHalves =
      a.element == b.element && isa<Float16Type, BFloat16Type>(a.element);
  if (!sameHalves && !(a.isFp8() && b.isFp8()))
    return op->emitOpError("multiplies f16 by f16, bf16 by bf16, or any two of "
                           "f8E4M3FN and f8E5M2, not ")
           << a.element << " by " << b.element;
  return verifyDepth(op, a, b);
}

static LogicalResult verifyWidth(Operation *op, int64_t n, int64_t step) {
  constexpr int64_t kWidest = 256;
  if (n % step || n > kWidest)
    return op->emitOpError("needs N to be a multiple of ")
           << step << " up to " << kWidest << ", not " << n;
  return success();
}

static LogicalResult verifyIssuer(Operation *op) {
  if (RoleOp role = getRunningRole(op);
      getKernel(op).getPair() && !role.getLeader())
    return noteDeclaration(
        op->emitOpError("serves both CTAs of a pair, so needs a leader role"),
        role);
  return success();
}

/// Checks N, and the accumulator's shape.
template <typename Op>
static LogicalResult verifyAccumulator(Op op, const Matrix &a, const Matrix &b,
                                       bool weightStationary) {
  bool pair = getKernel(op).getPair();
  int64_t n = pair ? 2 * b.columns : b.columns;
  if (weightStationary && (pair || !llvm::is_contained({64, 128, 256}, n)))
    return op.emitOpError("is weight_stationary, so needs a single CTA and an "
                          "N of 64, 128 or 256");
  bool coarse = (isa<TmemType>(op.getA().getType()) && a.rows == 128) ||
                (b.isFp8() && !op.getTransposeB());
  if (failed(verifyWidth(op, n, int64_t(8) << pair << coarse)))
    return failure();

  TmemType accumulator = op.getAccumulator().getType();
  bool folded = pair || weightStationary;
  int64_t m = a.rows;
  if (auto tmem = dyn_cast<TmemType>(op.getA().getType())) {
    if (tmem.getFolded() || (folded && m == 64))
      return op.emitOpError("needs 128 lanes of A in TMEM; for a folded "
                            "accumulator, they hold its 64 rows twice");
    if (accumulator.getFolded() && folded)
      m = 64;
  }
  if (m != 64 && m != 128)
    return op.emitOpError("needs 64 or 128 rows of A in each CTA, not ") << m;
  auto expected = TmemType::get(op.getContext(), /*stages=*/0, m, n,
                                Float32Type::get(op.getContext()),
                                /*folded=*/folded && m == 64);
  if (accumulator != expected)
    return op.emitOpError("needs an accumulator of type ")
           << expected << ", but got " << accumulator;
  return success();
}

LogicalResult MmaOp::verify() {
  Matrix a(getA(), getTransposeA()), b(getB(), getTransposeB());
  if (failed(verifyHasTensorMemory(*this, "tensor memory")) ||
      failed(verifyMmaOperand(*this, getA(), getTransposeA())) ||
      failed(verifyMmaOperand(*this, getB(), getTransposeB())) ||
      failed(verifyProduct(*this, a, b)) || failed(verifyIssuer(*this)))
    return failure();
  return verifyAccumulator(*this, a, b, getWeightStationary());
}

int64_t MmaScaledOp::getRun() {
  return isa<Float8E4M3FNType>(getAScales().getType().getElementType()) ? 16
                                                                        : 32;
}

/// Checks the scales of an operand with `extent` rows or columns.
static LogicalResult verifyScales(MmaScaledOp op, StringRef name,
                                  TmemType scales, int64_t extent,
                                  int64_t depth) {
  auto expected = TmemType::get(
      op.getContext(), /*stages=*/0, llvm::alignTo(extent, kScaleRows),
      llvm::alignTo(depth / op.getRun(), kScalesInCell),
      op.getAScales().getType().getElementType(), /*folded=*/false,
      /*scales=*/true);
  if (scales != expected)
    return op.emitOpError("needs scales of ")
           << name << " of type " << expected << ", but got " << scales;
  return success();
}

LogicalResult MmaScaledOp::verify() {
  Matrix a(getA(), getTransposeA()), b(getB(), getTransposeB());
  if (failed(verifyHasTensorMemory(*this, "tensor memory")) ||
      failed(verifyMmaOperand(*this, getA(), getTransposeA())) ||
      failed(verifyMmaOperand(*this, getB(), getTransposeB())))
    return failure();
  Type scale = getAScales().getType().getElementType();
  bool isMx = isa<Float8E8M0FNUType>(scale);
  if (!(a.isFp8() && b.isFp8() && isMx) &&
      !(a.isFp4() && b.isFp4() && (isMx || isa<Float8E4M3FNType>(scale))))
    return emitOpError("multiplies 8-bit floats with f8E8M0FNU scales, or "
                       "4-bit floats with those or f8E4M3FN, not ")
           << a.element << " by " << b.element << " with " << scale;
  if (a.isFp4() && (getTransposeA() || !getTransposeB()))
    return emitOpError("needs 4-bit operands to have K along their rows: A as "
                       "it is, and B transposed");
  if (a.rows != kScaleRows || getAccumulator().getType().getFolded())
    return emitOpError("needs 128 rows of A and of the accumulator in each "
                       "CTA");
  if (failed(verifyDepth(*this, a, b)) || failed(verifyIssuer(*this)) ||
      failed(verifyAccumulator(*this, a, b, /*weightStationary=*/false)) ||
      failed(
          verifyScales(*this, "A", getAScales().getType(), a.rows, a.columns)))
    return failure();
  return verifyScales(*this, "B", getBScales().getType(),
                      getAccumulator().getType().getColumns(), a.columns);
}

LogicalResult WgmmaOp::verify() {
  KernelOp kernel = getKernel(*this);
  std::optional<Target> target = kernel ? kernel.getTarget() : std::nullopt;
  if (target && *target != Target::SM90)
    return emitOpError("exists only on sm_90a; on ")
           << stringifyTarget(*target) << ", use attn.mma";
  auto fragment = LayoutAttr::get(getContext(), Distribution::Fragment);
  auto tile = dyn_cast<RankedTensorType>(getA().getType());
  if (tile && (tile.getRank() != 2 || tile.getEncoding() != fragment))
    return emitOpError("needs A in registers to be a matrix with layout ")
           << fragment;

  Matrix a(getA(), getTransposeA()), b(getB(), getTransposeB());
  if (failed(verifyMmaOperand(*this, getA(), getTransposeA())) ||
      failed(verifyMmaOperand(*this, getB(), getTransposeB())) ||
      failed(verifyProduct(*this, a, b)) ||
      failed(verifyWidth(*this, b.columns, /*step=*/8)))
    return failure();
  if (a.isFp8() && (getTransposeA() || !getTransposeB()))
    return emitOpError("needs 8-bit operands to have K along their rows: A as "
                       "it is, and B transposed");

  if (getInterleaved() && !(a.isFp8() && tile))
    return emitOpError("can take an interleaved B only with an 8-bit A in "
                       "registers");
  Type expected = RankedTensorType::get(
      {a.rows, b.columns}, Float32Type::get(getContext()), fragment);
  if (getType().getTileType() != expected)
    return emitOpError("gives ")
           << expected << ", not " << getType().getTileType();
  if (getAccumulator() && !llvm::is_contained<Type>({expected, getType()},
                                                    getAccumulator().getType()))
    return emitOpError("needs an accumulator of its result's type, but got ")
           << getAccumulator().getType();
  return success();
}

// The tensor cores read the source as they would an operand.
LogicalResult TmemCopyOp::verify() {
  SmemType from = getSource().getType();
  TmemType to = getDestination().getType();
  if (failed(verifyOneStage(*this, getSource())) ||
      failed(verifyOneStage(*this, getDestination())) ||
      failed(verifyNoXor(*this, from)) || failed(verifyIssuer(*this)))
    return failure();
  if (from.getElementType() != to.getElementType())
    return emitOpError("cannot convert between ")
           << from.getElementType() << " and " << to.getElementType();
  if (to.getScales()) {
    int64_t count = to.getRows() * to.getColumns();
    if (from.getSwizzle() || from.getRows() * from.getColumns() != count)
      return emitOpError("needs a source of ")
             << count << " scales with no swizzle, but got " << from;
    return success();
  }
  if (to.getRows() != 128 || (from.getRows() != 64 && from.getRows() != 128) ||
      from.getColumns() != to.getColumns())
    return emitOpError("copies 64 or 128 rows into 128 of the same width, not ")
           << from << " into " << to;
  return verifyMmaOperand(*this, getSource(), /*transposed=*/false);
}

static Type getFragmentType(int64_t rows, int64_t columns, Type element) {
  return RankedTensorType::get(
      {rows, columns}, element,
      LayoutAttr::get(element.getContext(), Distribution::Fragment));
}

int64_t LdMatrixOp::getDepth() {
  return isA() ? cast<RankedTensorType>(getType()).getShape().back()
               : cast<FragmentsType>(getType()).getRows();
}

LogicalResult LdMatrixOp::verify() {
  SmemType source = getSource().getType();
  Type element = source.getElementType();
  if (failed(verifyOneStage(*this, getSource())))
    return failure();
  if (!isa<Float16Type, BFloat16Type>(element) || source.getColumns() % 8)
    return emitOpError("needs rows of f16 or bf16 that are a multiple of 16 "
                       "bytes, but got ")
           << source;
  int64_t extent = source.getRows(), whole = source.getColumns();
  if (!isKMajor())
    std::swap(extent, whole);
  auto b = dyn_cast<FragmentsType>(getType());
  if (b ? b.getColumns() != extent || b.getElementType() != element
        : getType() != getFragmentType(extent, getDepth(), element))
    return emitOpError("gives fragments of ")
           << element << " with " << (b ? "N" : "M") << " = " << extent
           << ", not " << getType();
  int64_t first = getConstantIntValue(getK()).value_or(0);
  if (getDepth() % 16 || first % 8 || first < 0 || first > whole - getDepth())
    return emitOpError("needs a multiple of 16 of K, from a multiple of 8, "
                       "within ")
           << whole << ", but takes " << getDepth() << " from " << first;
  return success();
}

LogicalResult MmaSyncOp::verify() {
  FragmentsType b = getB().getType();
  int64_t m = getType().getDimSize(0);
  Type a = getFragmentType(m, b.getRows(), b.getElementType());
  Type sum = getFragmentType(m, b.getColumns(), Float32Type::get(getContext()));
  if (getA().getType() != a)
    return emitOpError("needs A of type ")
           << a << ", but got " << getA().getType();
  if (getType() != sum)
    return emitOpError("needs an accumulator of type ")
           << sum << ", but got " << getType();
  return success();
}
