//===- InlinePtx.cpp - PTX that is emitted as text ------------------------===//
//
// These are `llvm.inline_asm`: `nvvm.inline_ptx` permutes tied operands.
//
//===----------------------------------------------------------------------===//

#include "InlinePtx.h"
#include "attn/Layout/Descriptors.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::lowering;

static StringRef getConstraint(Type type) {
  if (type.isF32())
    return "f";
  if (type.isF64())
    return "d";
  if (type.isInteger(1))
    return "b";
  if (type.isInteger(16))
    return "h";
  return type.isInteger(32) ? "r" : "l";
}

namespace {
enum class Effects : uint8_t { None, Ordered, Memory };
} // namespace

/// The results start from `tied`, if that is not empty. They are numbered
/// first, then `inputs`.
static Values assemble(const Twine &text, TypeRange results, ValueRange inputs,
                       Effects effects, ValueRange tied = {}) {
  SmallVector<std::string> constraints;
  for (Type type : results)
    constraints.push_back(("=" + getConstraint(type)).str());
  for (Type type : inputs.getTypes())
    constraints.push_back(getConstraint(type).str());
  for (size_t number = 0; number < tied.size(); ++number)
    constraints.push_back(std::to_string(number));
  if (effects == Effects::Memory)
    constraints.push_back("~{memory}");

  SmallVector<Type> types(results);
  if (types.size() > 1)
    types = {LLVM::LLVMStructType::getLiteral(builder().getContext(), types)};
  Values operands(inputs);
  llvm::append_range(operands, tied);
  auto op = emit<LLVM::InlineAsmOp>(
      types, operands, text.str(), llvm::join(constraints, ","),
      effects != Effects::None, /*is_align_stack=*/false,
      LLVM::TailCallKind::None, LLVM::AsmDialectAttr(), ArrayAttr());
  if (results.size() <= 1)
    return op->getResults();
  return llvm::map_to_vector(
      llvm::seq<int64_t>(results.size()), [&](int64_t number) -> Value {
        return emit<LLVM::ExtractValueOp>(op.getRes(), number);
      });
}

Value ptx::run(const Twine &text, Type result, ValueRange inputs) {
  Values results = assemble(text, result ? TypeRange(result) : TypeRange(),
                            inputs, Effects::Memory);
  return result ? results.front() : Value();
}

void ptx::arriveIf(const Expr &condition, const Expr &barrier, Space space) {
  run(Twine("@$0 mbarrier.arrive.shared") +
          (space == Space::Cluster ? "::cluster" : "") + ".b64 _, [$1];",
      Type(), {condition.value(), i32(barrier)});
}

void ptx::storeAsync(const Expr &address, Value word, const Expr &barrier) {
  run("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 "
      "[$0], $1, [$2];",
      Type(), {i32(address), word, i32(barrier)});
}

Value ptx::rounded(Arithmetic kind, Rounding rounding, ValueRange inputs) {
  constexpr std::array kModes{"rn", "rz", "rm", "rp"};
  Type type = inputs.front().getType();
  return assemble(llvm::formatv("{0}.{1}.ftz.f32{2} $0, $1, $2{3};",
                                stringifyArithmetic(kind),
                                kModes[size_t(rounding)],
                                type.isF32() ? "" : "x2",
                                inputs.size() == 3 ? ", $3" : ""),
                  type, inputs, Effects::None)
      .front();
}

Expr ptx::tanh(const Expr &x) {
  Type f32 = builder().getF32Type();
  return assemble("tanh.approx.f32 $0, $1;", f32, x.as(f32), Effects::None)
      .front();
}

Value ptx::widenF16(Value half) {
  return assemble("cvt.f32.f16 $0, $1;", builder().getF32Type(),
                  bitcast(half, builder().getI16Type()), Effects::None)
      .front();
}

Value ptx::narrowToF16(Value wide) {
  Values bits =
      assemble(Twine("cvt.rn.f16.") + (wide.getType().isF32() ? "f32" : "f64") +
                   " $0, $1;",
               builder().getI16Type(), wide, Effects::None);
  return bitcast(bits.front(), builder().getF16Type());
}

Value ptx::onesFrom(const Expr &count) {
  return assemble("shl.b32 $0, 0xffffffff, $1;", builder().getI32Type(),
                  i32(count), Effects::None)
      .front();
}

Value ptx::evictionPolicy(Eviction eviction) {
  return assemble("createpolicy.fractional.L2::evict_" +
                      stringifyEviction(eviction) + ".b64 $0, 1.0;",
                  builder().getI64Type(), {}, Effects::None)
      .front();
}

Values ptx::pin(ValueRange values) {
  return assemble("", values.getTypes(), {}, Effects::Ordered, values);
}

Values ptx::copy(ValueRange values) {
  return llvm::map_to_vector(values, [](Value value) {
    return run("mov.b32 $0, $1;", value.getType(), value);
  });
}

static StringRef getPtxName(Type element) {
  if (element.isF16())
    return "f16";
  if (element.isBF16())
    return "bf16";
  return isa<Float8E4M3FNType>(element) ? "e4m3" : "e5m2";
}

static std::string nameOperands(int64_t first, int64_t count) {
  auto names = llvm::map_range(llvm::seq(first, first + count), [](int64_t n) {
    return "$" + std::to_string(n);
  });
  std::string list = llvm::join(names, ", ");
  return count == 1 ? list : "{" + list + "}";
}

// One statement holds it all, so that LLVM can put nothing between the fence
// and the last wgmma: ptxas would answer by serialising them.
Values ptx::WgmmaProduct::emit(ValueRange accumulator) const {
  int64_t blockRegisters = n / 2, registers = blocks * blockRegisters;
  int64_t elementBytes = getBytes(aElement);
  std::string text = "wgmma.fence.sync.aligned;";
  llvm::raw_string_ostream out(text);
  Values inputs;
  auto use = [&](ValueRange operands) {
    llvm::append_range(inputs, operands);
    auto count = int64_t(operands.size());
    return nameOperands(registers + int64_t(inputs.size()) - count, count);
  };
  for (const Step &step : steps) {
    out << llvm::formatv(
        "\n\twgmma.mma_async.sync.aligned.m64n{0}k{1}.f32.{2}.{3} {4}, ", n,
        kMmaStepBytes / elementBytes, getPtxName(aElement),
        getPtxName(bElement),
        nameOperands(step.block * blockRegisters, blockRegisters));
    out << use(step.a) << ", ";
    out << use(step.b) << ", " << int(step.accumulates) << ", 1, 1";
    if (elementBytes == 2 && step.a.size() == 1)
      out << ", " << int(!aKMajor);
    if (elementBytes == 2)
      out << ", " << int(!bKMajor);
    out << ";";
  }
  SmallVector<Type> types(registers, builder().getF32Type());
  return assemble(text, types, inputs, Effects::Memory, accumulator);
}

void KernelLowering::lower(InlinePtxOp op) {
  Value result = op.getResult();
  Values inputs = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return isa<MemRefType>(operand.getType()) ? arrays[operand].address
                                              : scalar(operand).value();
  });
  Value lowered =
      ptx::run(op.getText(), result ? result.getType() : Type(), inputs);
  if (result)
    values[result] = {lowered};
}
