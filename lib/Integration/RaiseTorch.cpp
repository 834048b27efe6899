//===- RaiseTorch.cpp - From scaled_dot_product_attention to attn ---------===//
//
// The torch dialect is not linked, so its ops are known by their names and its
// types by how they print.
//
//===----------------------------------------------------------------------===//

#include "Arrays.h"
#include "AttentionBuilder.h"
#include "Raising.h"
#include "Rewrites.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::raising;
using staged::builder;
using staged::Expr;

/// The builtin type for a `!torch.vtensor` of known rank, with fp8, f16, bf16,
/// f32 or truth values in it. Otherwise null.
static RankedTensorType getTensorType(Value value) {
  std::string printed;
  llvm::raw_string_ostream(printed) << value.getType();
  StringRef text = printed;
  if (!text.consume_front("!torch.vtensor<[") || !text.consume_back(">"))
    return {};
  auto [sizes, name] = text.split("],");
  Builder types(value.getContext());
  Type element = llvm::StringSwitch<Type>(name.trim())
                     .Case("i1", types.getI1Type())
                     .Case("f8E4M3FN", types.getType<Float8E4M3FNType>())
                     .Case("f8E5M2", types.getType<Float8E5M2Type>())
                     .Case("f16", types.getF16Type())
                     .Case("bf16", types.getBF16Type())
                     .Case("f32", types.getF32Type())
                     .Default({});
  SmallVector<StringRef> parts;
  sizes.split(parts, ',', -1, /*KeepEmpty=*/false);
  SmallVector<int64_t> shape;
  for (StringRef part : parts) {
    int64_t &size = shape.emplace_back(ShapedType::kDynamic);
    if (part.trim() != "?" && (part.trim().getAsInteger(10, size) || size < 0))
      return {};
  }
  return element ? RankedTensorType::get(shape, element) : nullptr;
}

/// The op that makes `value`, if it has one of these names.
static Operation *findProducer(Value value, ArrayRef<StringRef> names) {
  Operation *op = value.getDefiningOp();
  return op && llvm::is_contained(names, op->getName().getStringRef())
             ? op
             : nullptr;
}

static bool isNone(Value value) {
  return findProducer(value, {"torch.constant.none"});
}

static std::optional<double> getNumber(Value value) {
  Operation *op =
      findProducer(value, {"torch.constant.bool", "torch.constant.float",
                           "torch.constant.int"});
  if (!op)
    return std::nullopt;
  Attribute number = op->getAttr("value");
  if (auto properties =
          dyn_cast_or_null<DictionaryAttr>(op->getPropertiesAsAttribute()))
    number = properties.get("value");
  if (auto real = dyn_cast_or_null<FloatAttr>(number))
    return real.getValueAsDouble();
  if (auto whole = dyn_cast_or_null<IntegerAttr>(number))
    return whole.getValue().roundToDouble(!whole.getType().isInteger(1));
  return std::nullopt;
}

/// Undoes `x[:, :, None].expand(...).reshape(...)`, which repeats each head.
static Value findUnrepeated(Value repeated) {
  Value value = repeated;
  auto skip = [&](ArrayRef<StringRef> names) {
    Operation *op = findProducer(value, names);
    if (op && op->getNumOperands())
      value = op->getOperand(0);
    return op && op->getNumOperands() ? op : nullptr;
  };
  if (!skip(
          {"torch.aten.reshape", "torch.aten.view", "torch.aten._unsafe_view"}))
    return repeated;
  skip({"torch.aten.clone", "torch.aten.contiguous"});
  RankedTensorType wide = getTensorType(value);
  if (!skip({"torch.aten.expand", "torch.aten.broadcast_to"}))
    return repeated;
  Operation *unsqueeze = skip({"torch.aten.unsqueeze"});
  RankedTensorType from = getTensorType(value), to = getTensorType(repeated);
  if (!unsqueeze || getNumber(unsqueeze->getOperands().back()) != 2 || !from ||
      !wide || from.getRank() != 4 || to.getRank() != 4 || wide.getRank() != 5)
    return repeated;
  // Only static sizes show that nothing else is repeated or moved.
  SmallVector<int64_t> shape(from.getShape());
  shape.insert(shape.begin() + 2, wide.getDimSize(2));
  if (!wide.hasStaticShape() || wide.getShape() != ArrayRef(shape))
    return repeated;
  shape[2] *= shape[1];
  shape.erase(shape.begin() + 1);
  return to.getShape() == ArrayRef(shape) ? value : repeated;
}

/// One of the casts that torch-mlir's own lowering folds away.
static Value convert(StringRef name, Value value, Type type) {
  OperationState state(builder().getLoc(), name, value, type);
  return builder().create(state)->getResult(0);
}

static Value toBuiltin(Value value) {
  return convert("torch_c.to_builtin_tensor", value, getTensorType(value));
}

namespace {
/// The operands of the op. Older producers lack the last.
struct Call {
  explicit Call(Operation *op)
      : query(op->getOperand(0)), key(op->getOperand(1)),
        value(op->getOperand(2)), mask(op->getOperand(3)),
        dropout(op->getOperand(4)), causal(op->getOperand(5)),
        scale(op->getOperand(6)), result(op->getResult(0)),
        groups(op->getNumOperands() > 7 ? getNumber(op->getOperand(7)) : 0) {}

  StringRef findObstacle() const;
  StringRef findObstacleInShapes() const;
  Value emit();

  Value query, key, value, mask, dropout, causal, scale, result;
  std::optional<double> groups;
};
} // namespace

static bool mayEqual(int64_t a, int64_t b) {
  return a == b || ShapedType::isDynamic(a) || ShapedType::isDynamic(b);
}

StringRef Call::findObstacleInShapes() const {
  ArrayRef<int64_t> q = getTensorType(query).getShape(),
                    k = getTensorType(key).getShape(),
                    v = getTensorType(value).getShape(),
                    out = getTensorType(result).getShape();
  size_t rank = q.size(), rows = rank - 2;
  if ((rank != 3 && rank != 4) ||
      !llvm::all_equal({rank, k.size(), v.size(), out.size()}))
    return "query, key and value are not all of rank 3 or all of rank 4";
  if (q.back() < 1 || k.back() < 1 || v.back() < 1)
    return "a head size is dynamic";
  if (rank == 4 && (q[1] < 1 || k[1] < 1 || v[1] < 1))
    return "a head count is dynamic";
  if (!mayEqual(q[0], k[0]) || !mayEqual(q[0], v[0]) || !mayEqual(k[0], v[0]) ||
      !llvm::all_equal({q[0] == 1, k[0] == 1, v[0] == 1}))
    return "the batch is broadcast";
  if (rank == 4 && (k[1] != v[1] || q[1] % k[1] ||
                    (k[1] != q[1] && k[1] != 1 && groups != 1)))
    return "the head counts do not fit together";
  if (q.back() != k.back() || !mayEqual(k[rows], v[rows]) ||
      out.drop_back() != q.drop_back() || out.back() != v.back())
    return "the shapes do not fit together";
  if (isNone(mask))
    return {};
  SmallVector<int64_t> scores(q);
  scores.back() = k[rows];
  ArrayRef<int64_t> given = getTensorType(mask).getShape();
  if (given.size() > rank ||
      !llvm::equal(
          given, ArrayRef(scores).take_back(given.size()),
          [](int64_t a, int64_t b) { return a == 1 || mayEqual(a, b); }))
    return "the mask does not broadcast to the scores";
  return {};
}

StringRef Call::findObstacle() const {
  for (Value tensor : {query, key, value, result})
    if (RankedTensorType type = getTensorType(tensor);
        !type || !isa<FloatType>(type.getElementType()))
      return "a tensor is not a !torch.vtensor of known rank, with floats of "
             "at most 32 bits";
  if (!isNone(mask) && !getTensorType(mask))
    return "the mask is not a !torch.vtensor of known rank, with floats or "
           "truth values";
  if (getNumber(dropout) != 0)
    return "dropout_p is not the constant 0";
  if (!getNumber(causal))
    return "is_causal is not a constant";
  std::string scaleType;
  llvm::raw_string_ostream(scaleType) << scale.getType();
  if (!isNone(scale) && scaleType != "!torch.float")
    return "the scale is neither None nor a float";
  return findObstacleInShapes();
}

Value Call::emit() {
  Value fewerKeys = findUnrepeated(key), fewerValues = findUnrepeated(value);
  if (getTensorType(fewerKeys).getDimSize(1) ==
      getTensorType(fewerValues).getDimSize(1)) {
    key = fewerKeys;
    value = fewerValues;
  }
  bool hasHeads = getTensorType(query).getRank() == 4;
  auto import = [&](Value tensor) {
    tensor = toBuiltin(tensor);
    if (hasHeads)
      return tensor;
    return arrays::reshape(tensor,
                           {arrays::size(tensor, 0), 1, arrays::size(tensor, 1),
                            arrays::size(tensor, 2)});
  };
  AttentionBuilder attention{import(query), import(key), import(value)};
  SmallVector<Expr> sizes;
  for (int64_t dimension : llvm::seq(4))
    sizes.push_back(arrays::size(
        dimension < 3 ? attention.query : attention.value, dimension));
  attention.output =
      arrays::allocate(true, sizes, getTensorType(result).getElementType());
  attention.causal = attention.topLeft = getNumber(causal) != 0;

  Expr factor = 1 / std::sqrt(getTensorType(query).getShape().back());
  if (std::optional<double> number = getNumber(scale))
    factor = *number;
  else if (!isNone(scale))
    factor = convert("torch_c.to_f64", scale, builder().getF64Type());
  attention.scale = factor.as(builder().getF32Type());

  Value table = isNone(mask) ? Value() : toBuiltin(mask);
  // Loads are clamped, which also broadcasts a dynamic size of 1.
  auto lookUp = [&](const Coordinates &at) {
    SmallVector<Expr> indices{at.batch, at.head, at.query, at.key};
    if (!hasHeads)
      indices.erase(indices.begin() + 1);
    ArrayRef<int64_t> shape = cast<ShapedType>(table.getType()).getShape();
    indices.erase(indices.begin(), indices.end() - shape.size());
    for (auto [index, size] : llvm::zip(indices, shape))
      if (size == 1)
        index = 0;
    return arrays::load(table, indices);
  };
  if (table && getElementTypeOrSelf(table).isInteger(1))
    attention.mask = lookUp;
  else if (table)
    attention.score = [&](const Coordinates &at) {
      return at.score + lookUp(at);
    };

  Value output = attention.emit();
  if (!hasHeads)
    output = arrays::reshape(output, {sizes[0], sizes[2], sizes[3]});
  return convert("torch_c.from_builtin_tensor", output, result.getType());
}

void attn::raiseFromTorch(Operation *root) {
  root->walk([](Operation *op) {
    if (op->getName().getStringRef() !=
        "torch.aten.scaled_dot_product_attention")
      return;
    bool isKnown = op->getNumResults() == 1 &&
                   llvm::is_contained({7U, 8U}, op->getNumOperands());
    StringRef obstacle = isKnown ? Call(op).findObstacle()
                                 : "it has neither 7 nor 8 operands, or not "
                                   "one result";
    if (!obstacle.empty()) {
      remarkNotRaised(op, obstacle);
      return;
    }
    staged::Staging staging(OpBuilder(op), op->getLoc());
    op->getResult(0).replaceAllUsesWith(Call(op).emit());
    op->erase();
  });
}
