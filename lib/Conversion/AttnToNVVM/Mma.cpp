//===- Mma.cpp - Matrix products on the tensor cores ----------------------===//

#include "InlinePtx.h"
#include "attn/Layout/Descriptors.h"
#include "attn/Layout/Scales.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::lowering;

namespace {
/// Describes parts of one tile to the tensor cores.
class Descriptor {
public:
  Descriptor(Value tile, const Expr &address, bool kMajor, bool blackwell)
      : Descriptor({cast<SmemType>(tile.getType()).getLayout(), kMajor},
                   address, blackwell) {}
  Descriptor(const MatrixOperand &operand, const Expr &address, bool blackwell)
      : operand(operand), fields(blackwell ? operand.tcgen05Descriptor()
                                           : operand.wgmmaDescriptor()),
        low(ptx::pin(i32((address >> 4 & 0x3FFF) + uint32_t(fields))).front()) {
  }

  /// Only the low word varies, so no carry is needed.
  Value at(int64_t mn, int64_t k) const {
    Expr moved = low + operand.startOffset(mn, k) / 16;
    Expr wide = emit<arith::ExtUIOp>(builder().getI64Type(), i32(moved));
    return i64(wide | fields >> 32 << 32);
  }

  MatrixOperand operand;

private:
  uint64_t fields;
  /// Pinned, or LLVM would keep every step's descriptor for the next product.
  Expr low;
};
} // namespace

static Type getElement(Value operand) {
  if (auto smem = dyn_cast<SmemType>(operand.getType()))
    return smem.getElementType();
  if (auto tmem = dyn_cast<TmemType>(operand.getType()))
    return tmem.getElementType();
  return getElementTypeOrSelf(operand);
}

static MmaFormat getFormat(Value operand) {
  return TypeSwitch<Type, MmaFormat>(getElement(operand))
      .Case([](Float16Type) { return MmaFormat::F16; })
      .Case([](BFloat16Type) { return MmaFormat::BF16; })
      .Case([](Float8E4M3FNType) { return MmaFormat::E4M3; })
      .Case([](Float8E5M2Type) { return MmaFormat::E5M2; })
      .Default(MmaFormat::E2M1);
}

namespace {
/// The operands of a product on SM100, which takes an instruction for each
/// step along K.
class Product {
public:
  template <typename Op>
  Product(Op op, const Expr &aAddress, const Expr &bAddress, bool pair)
      : instruction{op.getAccumulator().getType().getRows() * (pair ? 2 : 1),
                    op.getAccumulator().getType().getColumns(),
                    getFormat(op.getA()),
                    getFormat(op.getB()),
                    !op.getTransposeA(),
                    op.getTransposeB()},
        b(op.getB(), bAddress, op.getTransposeB(), true), aAddress(aAddress) {
    if (isa<SmemType>(op.getA().getType()))
      a.emplace(op.getA(), aAddress, !op.getTransposeA(), true);
  }

  void forEachStep(
      Expr adds,
      function_ref<void(int64_t k, Value a, Value b, Value adds)> issue) const {
    int64_t bits = b.operand.layout.elementBits;
    for (int64_t k = 0; k < b.operand.depth();
         k += 8 * kMmaStepBytes / bits, adds = true) {
      Value left =
          a ? a->at(0, k) : pointer(aAddress + k * bits / 32, Space::Tensor);
      Value right = b.at(0, k);
      issue(k, left, right, adds.value());
    }
  }

  MmaInstruction instruction;

private:
  Descriptor b;
  std::optional<Descriptor> a;
  Expr aAddress;
};
} // namespace

void KernelLowering::lower(MmaOp op) {
  Product product(op, scalar(op.getA()), scalar(op.getB()), kernel.getPair());
  auto kind = getBytes(getElement(op.getB())) == 2
                  ? NVVM::Tcgen05MMAKind::F16
                  : NVVM::Tcgen05MMAKind::F8F6F4;
  elected([&] {
    Value d = pointer(scalar(op.getAccumulator()), Space::Tensor);
    Value fields = i32(product.instruction.descriptor());
    Expr accumulates = op.getAccumulate() ? scalar(op.getAccumulate()) : false;
    product.forEachStep(accumulates, [&](int64_t, Value a, Value b,
                                         Value adds) {
      if (op.getWeightStationary())
        emit<NVVM::Tcgen05MMAWsOp>(kind, NVVM::Tcgen05MMACollectorBBuffer::B0,
                                   NVVM::Tcgen05MMACollectorOp::DISCARD, d, a,
                                   b, fields, adds, Value());
      else
        emit<NVVM::Tcgen05MMAOp>(
            kind, getCtaGroup(), NVVM::Tcgen05MMACollectorOp::DISCARD,
            /*aShift=*/false, d, a, b, fields, adds, Value(), Value());
    });
  });
}

void KernelLowering::lower(MmaScaledOp op) {
  using Kind = NVVM::MMABlockScaleKind;
  Product product(op, scalar(op.getA()), scalar(op.getB()), kernel.getPair());
  bool isMx = isa<Float8E8M0FNUType>(getElement(op.getAScales()));
  Kind kind = product.instruction.a != MmaFormat::E2M1 ? Kind::MXF8F6F4
              : isMx                                   ? Kind::MXF4
                                                       : Kind::MXF4NVF4;
  auto run = isMx ? NVVM::Tcgen05MMABlockScale::BLOCK32
                  : NVVM::Tcgen05MMABlockScale::BLOCK16;
  auto locate = [&](TypedValue<TmemType> scales, int64_t column) {
    return pointer(scalar(scales) + getScaleCell(scales.getType().getRows(),
                                                 /*row=*/0, column),
                   Space::Tensor);
  };
  elected([&] {
    Value d = pointer(scalar(op.getAccumulator()), Space::Tensor);
    Expr accumulates = op.getAccumulate() ? scalar(op.getAccumulate()) : false;
    product.forEachStep(accumulates, [&](int64_t k, Value a, Value b,
                                         Value adds) {
      int64_t column = k / op.getRun();
      Value fields = i32(int32_t(
          product.instruction.scaledDescriptor(isMx, column % kScalesInCell)));
      Value aScales = locate(op.getAScales(), column);
      Value bScales = locate(op.getBScales(), column);
      emit<NVVM::Tcgen05MMABlockScaleOp>(
          kind, getCtaGroup(), run, NVVM::Tcgen05MMACollectorOp::DISCARD, d, a,
          b, fields, adds, aScales, bScales);
    });
  });
}

void KernelLowering::lower(TmemCopyOp op) {
  using Shape = NVVM::Tcgen05CpShape;
  using Multicast = NVVM::Tcgen05CpMulticast;
  TmemType tile = op.getDestination().getType();
  SmemLayout layout = op.getSource().getType().getLayout();
  if (tile.getScales()) {
    int64_t rows = layout.bytes() / kVectorBytes;
    layout = {rows, kVectorBytes, /*elementBits=*/8, /*swizzle=*/0, rows};
  }
  Descriptor source({layout, /*kMajor=*/true}, scalar(op.getSource()), true);
  auto copy = [&](Shape shape, Multicast multicast, int64_t cell, int64_t row,
                  int64_t column) {
    Value address = pointer(scalar(op.getDestination()) + cell, Space::Tensor);
    emit<NVVM::Tcgen05CpOp>(shape, getCtaGroup(), multicast,
                            NVVM::Tcgen05CpSrcFormatAttr(), address,
                            source.at(row, column));
  };
  auto copyScales = [&] {
    for (int64_t row = 0; row < tile.getRows(); row += kScaleRows)
      for (int64_t column = 0; column < tile.getColumns();
           column += kScalesInCell)
        copy(Shape::SHAPE_32x128b, Multicast::WARPX4,
             getScaleCell(tile.getRows(), row, column),
             getScaleUnit(tile.getColumns(), row, column) * kScaleLanes, 0);
  };
  auto copyRows = [&] {
    bool twice = layout.rows < tile.getRows();
    for (int64_t cell = 0; cell < tile.getStageCells(); cell += twice ? 4 : 8)
      copy(twice ? Shape::SHAPE_64x128b : Shape::SHAPE_128x256b,
           twice ? Multicast::WARPX2_02_13 : Multicast::NONE, cell, 0,
           cell * 32 / layout.elementBits);
  };
  if (tile.getScales())
    elected(copyScales);
  else
    elected(copyRows);
}

/// A's registers, four for each step. A fragment gives a thread two neighbours
/// in a row, which suits 16 bits; with 8, wgmma wants four of them.
Values KernelLowering::getWgmmaRegisters(Value tile, bool interleaved) {
  if (interleaved) {
    ArrayRef<Value> halves = parts(tile);
    return llvm::map_to_vector(llvm::seq(halves.size() / 2), [&](size_t word) {
      size_t first = word / 2 * 4 + word % 2;
      return bitcast(pack({halves[first], halves[first + 2]}),
                     builder().getI32Type());
    });
  }
  Values held = words(tile);
  if (getBytes(getElement(tile)) == 2)
    return held;
  // Two words hold a pair of columns from each half of 16, in both rows. Lanes
  // 0 and 1 of a quad need the left halves, and lanes 2 and 3 the right ones.
  Expr quad = lane % 4, right = quad >= 2, odd = quad % 2 == 1;
  Expr source = lane - quad + quad % 2 * 2;
  for (size_t next = 0; next < held.size(); next += 2) {
    Expr left = held[next], other = held[next + 1];
    Expr x = shuffle(select(odd, other, left), NVVM::ShflKind::idx,
                     source + quad / 2);
    Expr y = shuffle(select(odd, left, other), NVVM::ShflKind::idx,
                     source + (1 - quad / 2));
    held[next] = permute(x, y, select(right, 0x1054, 0x5410));
    held[next + 1] = permute(x, y, select(right, 0x3276, 0x7632));
  }
  return held;
}

void KernelLowering::lower(WgmmaOp op) {
  Descriptor b(op.getB(), scalar(op.getB()), op.getTransposeB(), false);
  std::optional<Descriptor> a;
  Values registers;
  if (isa<SmemType>(op.getA().getType()))
    a.emplace(op.getA(), scalar(op.getA()), !op.getTransposeA(), false);
  else
    registers = getWgmmaRegisters(op.getA(), op.getInterleaved());
  if (wgmmas.copyingA.contains(op))
    registers = ptx::copy(registers);

  // ptxas refuses an instruction that outgrows the registers of the launch,
  // whatever the role's budget, so a wide product may take two.
  constexpr int64_t kRowsInSet = 64, kOtherRegisters = 24;
  int64_t n = b.operand.extent();
  int64_t granule = b.operand.kMajor ? 8 : b.operand.layout.slabColumns();
  int64_t halves = n / 2 + kOtherRegisters > warps.launchRegisters() &&
                           n % (2 * granule) == 0
                       ? 2
                       : 1;
  int64_t rowSets = op.getType().getTileType().getDimSize(0) / kRowsInSet;
  ptx::WgmmaProduct product{rowSets * halves,      n / halves,
                            getElement(op.getA()), getElement(op.getB()),
                            !op.getTransposeA(),   op.getTransposeB()};
  int64_t depth = kMmaStepBytes / getBytes(product.bElement);
  int64_t steps = b.operand.depth() / depth;
  for (int64_t step = 0; step < steps; ++step)
    for (int64_t block = 0; block < product.blocks; ++block) {
      int64_t rowSet = block / halves;
      product.steps.push_back(
          {block,
           a ? Values{a->at(rowSet * kRowsInSet, step * depth)}
             : Values(
                   ArrayRef(registers).slice((rowSet * steps + step) * 4, 4)),
           b.at(block % halves * product.n, step * depth),
           step > 0 || op.getAccumulator()});
    }
  Values sums;
  if (Value accumulator = op.getAccumulator())
    sums = wgmmas.isolated.contains(op) && isTile(accumulator.getType())
               ? ptx::copy(parts(accumulator))
               : Values(parts(accumulator));
  sums = product.emit(sums);
  emit<NVVM::WgmmaGroupSyncAlignedOp>();
  if (wgmmas.synchronous.contains(op)) {
    emit<NVVM::WgmmaWaitGroupSyncOp>(0);
    sums = ptx::pin(sums);
  }
  values[op] = std::move(sums);
}

void KernelLowering::lower(WgmmaWaitOp op) {
  emit<NVVM::WgmmaWaitGroupSyncOp>(op.getPending());
  Value future = op.getFuture();
  if (WgmmaPlan::takesTile(op))
    setElements(op, wgmmas.isolated.contains(future) ? ptx::copy(parts(future))
                                                     : ptx::pin(parts(future)));
}
