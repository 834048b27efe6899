//===- Arithmetic.cpp - Elementwise ops on numbers and tiles --------------===//

#include "InlinePtx.h"
#include "attn/Schedules.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::lowering;

static bool isFp8(Type type) {
  return isa<Float8E4M3FNType, Float8E5M2Type>(getElementTypeOrSelf(type));
}

/// Whether it can be lowered without a math library.
static bool isNative(Operation *op) {
  return isa<arith::ArithDialect>(op->getDialect()) ||
         isa<math::AbsFOp, math::AbsIOp, math::CeilOp, math::CopySignOp,
             math::CountLeadingZerosOp, math::CountTrailingZerosOp,
             math::CtPopOp, math::FloorOp, math::FmaOp, math::RoundEvenOp,
             math::RoundOp, math::SqrtOp, math::TruncOp>(op);
}

// Leaves out MathLibrary.cpp, whose functions have no precise version that a
// mask could decide by.
bool attn::canLowerInKernel(Operation *op) {
  if (auto narrowing = dyn_cast<arith::TruncFOp>(op))
    return !narrowing.getRoundingmode();
  return !isa<math::MathDialect>(op->getDialect()) || isNative(op) ||
         isa<math::CosOp, math::Exp2Op, math::ExpOp, math::Log2Op, math::LogOp,
             math::RsqrtOp, math::SinOp, math::TanhOp>(op);
}

static Operation *cloneOnto(Operation *op, ValueRange operands,
                            TypeRange results) {
  Operation *copy = builder().clone(*op);
  copy->setOperands(operands);
  for (auto [result, type] : llvm::zip_equal(copy->getResults(), results))
    result.setType(type);
  return copy;
}

/// By a shift, which LLVM cannot undo. It would compare bf16 values with a
/// `.ftz` that PTX does not have.
static Value widenBF16(Value number) {
  Expr bits = emit<arith::ExtUIOp>(builder().getI32Type(),
                                   bitcast(number, builder().getI16Type()));
  return bitcast((bits << 16).value(), builder().getF32Type());
}

/// Nothing if `op` cannot be lowered.
static Values applyToScalars(Operation *op, ValueRange operands,
                             TypeRange types);

/// LLVM flushes the subnormals of f16 whenever it does those of f32, and they
/// start at 6e-5. A wider type holds them, and rounding twice changes nothing.
static Values applyToF16(Operation *op, ValueRange operands, Type result) {
  Type wide =
      isa<math::FmaOp>(op) ? builder().getF64Type() : builder().getF32Type();
  Values inputs = llvm::map_to_vector(operands, [&](Value operand) {
    return operand.getType().isF16() ? Expr(ptx::widenF16(operand)).as(wide)
                                     : operand;
  });
  Values outputs =
      isa<arith::ExtFOp>(op)
          ? inputs
          : applyToScalars(op, inputs, result.isF16() ? wide : result);
  for (Value &output : outputs)
    output =
        result.isF16() ? ptx::narrowToF16(output) : Expr(output).as(result);
  return outputs;
}

static Values applyToScalars(Operation *op, ValueRange operands,
                             TypeRange types) {
  Value first = operands.front();
  if (isa<arith::IndexCastUIOp>(op) &&
      getBytes(first.getType()) < getBytes(types[0]))
    return {emit<arith::ExtUIOp>(types[0], first)};
  if (isa<arith::IndexCastOp>(op) && first.getType().isInteger(1))
    return {emit<arith::ExtSIOp>(types[0], first)};
  if (isa<arith::IndexCastOp, arith::IndexCastUIOp>(op))
    return {Expr(first).as(types[0])};
  if (isa<arith::BitcastOp>(op))
    return {bitcast(first, types[0])};
  if (Type result = getElementTypeOrSelf(op->getResult(0));
      isFp8(result) && isa<arith::SIToFPOp, arith::UIToFPOp>(op)) {
    // An f32 holds every integer that does not saturate.
    Value wide = cloneOnto(op, first, builder().getF32Type())->getResult(0);
    return {unpack(narrowPair(pack({wide, wide}), result)).front()};
  }
  if (first.getType().isF16())
    return applyToF16(op, operands, types[0]);
  if (isa<arith::ExtFOp>(op) && first.getType().isBF16())
    return {Expr(widenBF16(first)).as(types[0])};
  if (isa<arith::CmpFOp>(op) && first.getType().isBF16())
    return cloneOnto(op, llvm::map_to_vector(operands, widenBF16), types)
        ->getResults();
  if (isa<arith::RemFOp>(op) && first.getType().isBF16())
    return {Expr(takeRemainder(widenBF16(first), widenBF16(operands[1])))
                .as(types[0])};
  if (isa<arith::RemFOp>(op))
    return {takeRemainder(first, operands[1])};
  if (isNative(op))
    return cloneOnto(op, operands, types)->getResults();
  Expr result =
      useSpecialFunctionUnit(op, Expr(first).as(builder().getF32Type()));
  if (!result.exists())
    result =
        composeFunction(op, llvm::map_to_vector(operands, [](Value x) -> Expr {
                          return x.getType().isBF16() ? widenBF16(x) : x;
                        }));
  return result.exists() ? Values{result.as(types[0])} : Values();
}

void KernelLowering::refuse(Operation *op, StringRef reason) {
  if (!std::exchange(refused, true))
    op->emitError("unsupported: '") << op->getName() << "' " << reason;
}

Values KernelLowering::mapF32(ArrayRef<Values> operands,
                              function_ref<Value(Values)> apply) {
  size_t count = operands.front().size();
  size_t width = isBlackwell() && count % 2 == 0 ? 2 : 1;
  Values results;
  for (size_t first = 0; first < count; first += width) {
    Value result =
        apply(llvm::map_to_vector(operands, [&](ArrayRef<Value> all) {
          return width == 1 ? all[first] : pack(all.slice(first, width));
        }));
    llvm::append_range(results, unpack(result));
  }
  return results;
}

void KernelLowering::lowerElementwise(Operation *op) {
  if (Type type = op->getResult(0).getType();
      isa<math::FmaOp>(op) && isPaired(type) &&
      getElementTypeOrSelf(type).isBF16()) {
    Values results;
    for (auto [a, b, c] :
         llvm::zip_equal(parts(op->getOperand(0)), parts(op->getOperand(1)),
                         parts(op->getOperand(2))))
      results.push_back(emit<math::FmaOp>(a, b, c));
    return setPairs(op->getResult(0), results);
  }
  auto operands = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return elements(operand); });
  if (isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, math::FmaOp>(op) &&
      getElementTypeOrSelf(op->getResult(0)).isF32())
    return setElements(
        op->getResult(0), mapF32(operands, [&](Values inputs) {
          return cloneOnto(op, inputs, inputs.front().getType())->getResult(0);
        }));

  auto types = llvm::map_to_vector(op->getResultTypes(), [](Type type) {
    return getScalarType(getElementTypeOrSelf(type));
  });
  SmallVector<Values> results(op->getNumResults());
  // A broadcast repeats its values, which need computing only once.
  Values previous, outputs;
  for (size_t reg = 0; reg < operands.front().size(); ++reg) {
    Values inputs = llvm::map_to_vector(
        operands, [&](const Values &operand) { return operand[reg]; });
    if (inputs != previous)
      outputs = applyToScalars(op, inputs, types);
    previous = inputs;
    if (outputs.empty()) {
      refuse(op, "in a kernel");
      outputs = llvm::map_to_vector(types,
                                    [](Type type) { return Expr(0).as(type); });
    }
    for (auto [result, output] : llvm::zip_equal(results, outputs))
      result.push_back(output);
  }
  for (auto [result, scalars] : llvm::zip_equal(op->getResults(), results))
    setElements(result, scalars);
}

void KernelLowering::lower(arith::ConstantOp op) {
  Attribute value = op.getValue();
  if (auto splat = dyn_cast<SplatElementsAttr>(value))
    value = splat.getSplatValue<Attribute>();
  Type type = getScalarType(getElementTypeOrSelf(op.getType()));
  auto real = dyn_cast<FloatAttr>(value);
  APInt bits = real ? real.getValue().bitcastToAPInt()
                    : cast<IntegerAttr>(value).getValue();
  Value constant = isa<FloatType>(type) ? emit<arith::ConstantOp>(real)
                                        : Expr(bits.getSExtValue()).as(type);
  SmallVector<Type> types = getThreadTypes(op.getType());
  if (isPaired(op.getType()))
    constant = bitcast(pack({constant, constant}), types.front());
  values[op] = Values(types.size(), constant);
}

void KernelLowering::lower(arith::SelectOp op) {
  Value condition = op.getCondition();
  // A row's condition picks both 16-bit elements of a register at once.
  auto perRow = condition.getDefiningOp<TileBroadcastOp>();
  bool picksPairs =
      perRow && isPaired(op.getType()) &&
      getBytes(getElementTypeOrSelf(op.getType())) == 2 &&
      cast<ShapedType>(perRow->getOperand(0).getType()).getRank() == 1;
  if (isTile(condition.getType()) && !picksPairs)
    return lowerElementwise(op);
  Values conditions = picksPairs ? elements(condition) : Values();
  Values results;
  for (auto [number, a, b] :
       llvm::enumerate(parts(op.getTrueValue()), parts(op.getFalseValue())))
    results.push_back(emit<arith::SelectOp>(
        picksPairs ? conditions[2 * number] : scalar(condition).value(), a, b));
  values[op] = std::move(results);
}

/// An f32 that rounds on, to a much narrower type, as `number` would. An f64
/// that lies between two of them becomes the odd one, which is never a tie.
static Value narrowForRounding(Value number) {
  Type f32 = builder().getF32Type();
  Expr nearest = Expr(number).as(f32);
  if (!number.getType().isF64())
    return nearest.value();
  Expr bits = bitcast(nearest.value(), builder().getI32Type());
  Expr step = select(abs(nearest) > abs(Expr(number)), -1,
                     select(abs(nearest) < abs(Expr(number)), 1, 0));
  return bitcast(i32(select((bits & 1) == 0, bits + step, bits)), f32);
}

Value lowering::narrowPair(Value pair, Type element) {
  if (!isFp8(element))
    return Expr(pair).cast(element).value();
  Values halves = llvm::map_to_vector(unpack(pair), narrowForRounding);
  return emit<NVVM::ConvertF32x2ToF8x2Op>(
      VectorType::get(2, builder().getI8Type()), halves[1], halves[0],
      NVVM::FPRoundingMode::RN, NVVM::SaturationMode::SATFINITE,
      /*relu=*/false, element);
}

Value lowering::widenFp8Pair(Value pair, Type from, Type to) {
  Expr halves = emit<NVVM::ConvertF8x2ToF16x2Op>(
      VectorType::get(2, builder().getF16Type()), pair, /*relu=*/false, from);
  if (!to.isF16())
    halves = halves.cast(builder().getF32Type());
  if (!to.isBF16())
    return halves.cast(to).value();
  // Nothing is left to round, and taking the upper halves is quicker.
  Values words = unpack(
      bitcast(halves.value(), VectorType::get(2, builder().getI32Type())));
  return bitcast(permute(words[0], words[1], 0x7632), VectorType::get(2, to));
}

void KernelLowering::lower(arith::TruncFOp op) {
  if (op.getRoundingmode())
    refuse(op, "with a rounding mode");
  Type element = getElementTypeOrSelf(op.getType());
  if (element.isF16() && !isPaired(op.getType()))
    return setElements(
        op, llvm::map_to_vector(elements(op.getIn()), ptx::narrowToF16));
  setPairs(op, llvm::map_to_vector(pairs(op.getIn()), [&](Value pair) {
             return narrowPair(pair, element);
           }));
}

void KernelLowering::lower(arith::ExtFOp op) {
  Value source = op.getIn();
  if (!isFp8(source.getType())) {
    // A tile that was rounded to save registers must stay packed until here.
    if (!isPaired(source.getType()) || !source.getDefiningOp<arith::TruncFOp>())
      return lowerElementwise(op);
    Values packed(parts(source));
    setWords(source, ptx::pin(words(source)));
    lowerElementwise(op);
    values[source] = packed;
    return;
  }
  setPairs(op, llvm::map_to_vector(pairs(source), [&](Value pair) {
             return widenFp8Pair(pair, getElementTypeOrSelf(source),
                                 getElementTypeOrSelf(op.getType()));
           }));
}

void KernelLowering::lower(RoundedOp op) {
  auto operands = llvm::map_to_vector(
      op.getInputs(), [&](Value operand) { return elements(operand); });
  setElements(op, mapF32(operands, [&](const Values &inputs) {
                return ptx::rounded(op.getKind(), op.getRounding(), inputs);
              }));
}
