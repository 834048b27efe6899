//===- LaunchChecks.cpp - What a launch of attention refuses --------------===//

#include "LaunchChecks.h"
#include "attn/OperandChecks.h"
#include "attn/Target/Target.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/StringMap.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::staged;
using schedules::require;

void schedules::require(const Expr &condition, const Twine &message) {
  if (!condition.is(1))
    cf::AssertOp::create(builder(), condition.value(), message.str());
}

//===----------------------------------------------------------------------===//
// What the op itself demands
//===----------------------------------------------------------------------===//

/// A launch plan has no float arithmetic, so floats are judged by their bits.
static void checkScalar(const OperandSpec &spec, Value scalar) {
  constexpr int64_t kInfinity = 0x7F800000, kLeastNormal = 0x00800000,
                    kOne = 0x3F800000;
  Expr bits =
      builder().createOrFold<arith::BitcastOp>(builder().getI32Type(), scalar);
  auto demand = [&](const Expr &condition, StringRef what) {
    require(condition, "'" + spec.name + "' must be " + what);
  };
  switch (spec.range) {
  case OperandSpec::Range::Any:
    return;
  case OperandSpec::Range::Finite:
    return demand((bits & INT32_MAX) < kInfinity, "finite");
  case OperandSpec::Range::NotNegative:
    return demand(bits >= 0, "at least 0");
  case OperandSpec::Range::ZeroOrPositive:
    return demand(((bits & INT32_MAX) == 0) |
                      ((bits >= kLeastNormal) & (bits < kInfinity)),
                  "positive, finite and not subnormal, or 0 for none");
  case OperandSpec::Range::Probability:
    return demand(((bits & INT32_MAX) == 0) | ((bits > 0) & (bits <= kOne)),
                  "from 0 to 1");
  }
}

namespace {
/// The size of a named dimension, in the first operand that has it.
struct Size {
  StringRef operand;
  Expr value;
};
using Sizes = llvm::StringMap<Size>;
} // namespace

static Sizes checkOperands(AttentionOpInterface op, SizeBuilder getSize) {
  Sizes sizes;
  for (const NamedOperand &operand : getNamedOperands(op)) {
    StringRef name = operand.spec.name;
    if (operand.dimensions.empty())
      checkScalar(operand.spec, operand.value);
    for (auto [position, own] : llvm::enumerate(operand.dimensions)) {
      Expr size = getSize(operand.value, int64_t(position));
      if (int64_t fixed = 0; llvm::to_integer(own, fixed))
        require(size == fixed, "'" + name + "' must have a size of " + own);
      bool holdsOffsets = own == kOffsetsDimension;
      if (holdsOffsets) {
        require(size > 0, "'" + name + "' needs at least one offset");
        size = size - 1;
      }
      StringRef dimension = holdsOffsets ? "batch" : own;
      auto [first, isFirst] = sizes.try_emplace(dimension, Size{name, size});
      if (!isFirst)
        require(size == first->second.value,
                "'" + name + "' and '" + first->second.operand +
                    "' must have the same size for '" + dimension + "'" +
                    (holdsOffsets ? ", with one offset more" : ""));
    }
  }
  if (auto backward = dyn_cast<AttentionBackwardOp>(*op))
    for (auto [array, gradient] :
         llvm::zip(backward.getCaptured(), backward.getGradCaptured()))
      for (int64_t position :
           llvm::seq(cast<ShapedType>(array.getType()).getRank()))
        require(Expr(getSize(array, position)) == getSize(gradient, position),
                "a captured array and its gradient must have the same shape");
  return sizes;
}

/// The most keys that a sequence can have.
static Expr getKeyCapacity(AttentionOpInterface op, const Sizes &sizes) {
  if (op.getPageTable())
    return sizes.at("max_pages").value * sizes.at("page_size").value;
  return sizes.at(op.getCuSeqlensK() ? "total_keys" : "keys").value;
}

static Expr getQueries(AttentionOpInterface op, const Sizes &sizes) {
  return sizes.at(op.getCuSeqlensQ() ? "total_queries" : "queries").value;
}

/// A region's loads are clamped into their array, which needs an element.
static void checkRegionArrays(AttentionOpInterface op, const Sizes &sizes,
                              SizeBuilder getSize) {
  SetVector<Value> arrays;
  op->walk([&](Operation *inner) {
    if (isa<memref::LoadOp>(inner) ||
        inner->getName().getStringRef() == "tensor.extract")
      arrays.insert(inner->getOperand(0));
  });
  for (Value array : arrays) {
    Expr hasElements = true;
    for (int64_t position :
         llvm::seq(cast<ShapedType>(array.getType()).getRank()))
      hasElements = hasElements & (Expr(getSize(array, position)) > 0);
    require(hasElements | (sizes.at("batch").value == 0) |
                (getQueries(op, sizes) == 0) | (getKeyCapacity(op, sizes) == 0),
            "the score or mask region loads from an empty array");
  }
}

void attn::emitOperandChecks(AttentionOpInterface op, SizeBuilder getSize) {
  checkRegionArrays(op, checkOperands(op, getSize), getSize);
}

//===----------------------------------------------------------------------===//
// What the kernels demand as well
//===----------------------------------------------------------------------===//

static Value getMemRefSize(Value memref, int64_t position) {
  return builder().createOrFold<memref::DimOp>(memref, position);
}

static void checkLimits(AttentionOpInterface op, const Sizes &sizes) {
  auto limit = [](const Expr &count, const Twine &what) {
    require(count <= schedules::kMostPositions,
            what + " must be at most " + Twine(schedules::kMostPositions));
  };
  Expr batch = sizes.at("batch").value, queries = getQueries(op, sizes);
  limit(batch, "the batch size");
  limit(sizes.at("heads").value, "the number of heads");
  limit(queries, "the number of queries");
  limit(getKeyCapacity(op, sizes),
        op.getPageTable() ? "the keys that a row of 'page_table' covers"
                          : "the number of keys");
  if (op.getIndices())
    limit(sizes.at("topk").value, "the length of the lists in 'indices'");
  // No tile is without a row, but for one that each packed sequence may waste.
  Expr tokens = op.getCuSeqlensQ() ? queries + batch : queries * batch;
  require(tokens <= INT32_MAX / sizes.at("heads").value,
          "the rows of 'query', over all sequences and heads, must number "
          "less than 2^31");
}

static void checkView(Value part, StringRef partName, Value whole,
                      StringRef wholeName) {
  if (!part)
    return;
  auto key = memref::ExtractStridedMetadataOp::create(builder(), whole);
  auto value = memref::ExtractStridedMetadataOp::create(builder(), part);
  auto getAddress = [](memref::ExtractStridedMetadataOp array) {
    Value base = memref::ExtractAlignedPointerAsIndexOp::create(
        builder(), array.getSource());
    auto type = cast<MemRefType>(array.getSource().getType());
    return base + Expr(array.getOffset()) * (type.getElementTypeBitWidth() / 8);
  };
  Expr isView = getAddress(key) == getAddress(value), isEmpty = false;
  for (auto [size, own, keys] : llvm::zip_equal(
           value.getSizes(), value.getStrides(), key.getStrides())) {
    isView = isView & ((Expr(size) == 1) | (Expr(own) == keys));
    isEmpty = isEmpty | (Expr(size) == 0);
  }
  require(isView | isEmpty, "with value_in_key, '" + partName +
                                "' must be a view of the first columns of '" +
                                wholeName + "'");
}

//===----------------------------------------------------------------------===//
// What a caller with host memory can check too
//===----------------------------------------------------------------------===//

static Expr load(Value array, ArrayRef<Expr> indices) {
  auto element = memref::LoadOp::create(
      builder(), array,
      llvm::map_to_vector(indices, std::mem_fn(&Expr::value)));
  element->setAttr(kContentCheckAttrName, builder().getUnitAttr());
  return Expr(element).cast(builder().getIndexType());
}

/// The rows of a sequence, among the `rows` that are packed or that each has.
static Expr getLength(Value offsets, const Expr &entry, const Expr &rows) {
  return offsets ? load(offsets, {entry + 1}) - load(offsets, {entry}) : rows;
}

static void checkOffsets(Value offsets, StringRef name, const Expr &total) {
  if (offsets)
    loop(0, getMemRefSize(offsets, 0), [&](const Expr &entry) {
      Expr offset = load(offsets, {entry});
      Expr least = select(entry > 0, load(offsets, {max(entry - 1, 0)}), 0);
      require((least <= offset) & (offset <= total),
              "'" + name +
                  "' must not decrease, and must lie within the packed rows");
    });
}

static void checkPages(AttentionOpInterface op, const Sizes &sizes,
                       const Expr &entry) {
  loop(0, sizes.at("max_pages").value, [&](const Expr &slot) {
    Expr page = load(op.getPageTable(), {entry, slot});
    Expr keys = load(op.getSeqlensK(), {entry});
    Expr queries = getLength(op.getCuSeqlensQ(), entry, getQueries(op, sizes));
    Expr pageSize = sizes.at("page_size").value, start = slot * pageSize;
    Expr isUnused = (start >= keys) | (queries == 0);
    if (op.getWindowLeft() && !op.getTopLeft()) {
      Expr left = Expr(op.getWindowLeft()).cast(builder().getIndexType());
      isUnused = isUnused | (start + pageSize <= keys - queries - left);
    }
    require(
        isUnused | ((page >= 0) & (page < sizes.at("pages").value)),
        "each entry of 'page_table' that is in use must be a page of 'key'");
  });
}

static void checkContents(AttentionOpInterface op, const Sizes &sizes) {
  Expr capacity = getKeyCapacity(op, sizes), batch = sizes.at("batch").value;
  checkOffsets(op.getCuSeqlensQ(), "cu_seqlens_q", getQueries(op, sizes));
  checkOffsets(op.getCuSeqlensK(), "cu_seqlens_k", capacity);
  if (op.getSeqlensK())
    loop(0, batch, [&](const Expr &entry) {
      Expr keys = load(op.getSeqlensK(), {entry});
      require((keys >= 0) &
                  (keys <= getLength(op.getCuSeqlensK(), entry, capacity)),
              "'seqlens_k' must be from 0 to the keys that a sequence has");
    });
  if (op.getPageTable())
    loop(0, batch, [&](const Expr &entry) { checkPages(op, sizes, entry); });
}

static void checkOrdinary(Value scalar, StringRef name) {
  if (!scalar)
    return;
  Expr bits =
      builder().createOrFold<arith::BitcastOp>(builder().getI32Type(), scalar);
  require((bits >= llvm::bit_cast<int32_t>(0x1p-63F)) &
              (bits <= llvm::bit_cast<int32_t>(0x1p63F)),
          "with " + kOrdinaryScaleAttrName + ", '" + name +
              "' must be from 2^-63 to 2^63");
}

void schedules::emitLaunchChecks(AttentionOpInterface op) {
  Sizes sizes = checkOperands(op, getMemRefSize);
  if (op->hasAttr(kOrdinaryScaleAttrName)) {
    checkOrdinary(op.getScale(), "scale");
    checkOrdinary(op.getSoftcap(), "softcap");
  }
  checkLimits(op, sizes);
  checkRegionArrays(op, sizes, getMemRefSize);
  if (op.getValueInKey()) {
    checkView(op.getValue(), "value", op.getKey(), "key");
    checkView(op.getVScales(), "v_scales", op.getKScales(), "k_scales");
    checkView(op.getVTail(), "v_tail", op.getKTail(), "k_tail");
  }
  checkContents(op, sizes);
}
