//===- Tiles.cpp - Staged ops on register tiles ---------------------------===//

#include "attn/Staged/Kernel.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace mlir::attn::staged {

static RankedTensorType typeOf(const Expr &tile) {
  return cast<RankedTensorType>(tile.type());
}

static RankedTensorType withColumns(const Expr &tile, int64_t columns) {
  RankedTensorType type = typeOf(tile);
  return columns ? type.clone({type.getDimSize(0), columns})
                 : getRowVectorType(type, type.getElementType());
}

static SmallVector<Value> toValues(ArrayRef<Expr> expressions) {
  return llvm::map_to_vector(expressions, std::mem_fn(&Expr::value));
}

RankedTensorType tileType(Distribution layout, int64_t rows, int64_t columns,
                          Type element) {
  std::array shape{rows, columns};
  return RankedTensorType::get(ArrayRef(shape).take_front(columns ? 2 : 1),
                               element,
                               LayoutAttr::get(element.getContext(), layout));
}

int64_t width(const Expr &tile) { return typeOf(tile).getDimSize(1); }

Expr iota(RankedTensorType shape, int64_t dimension, Here here) {
  Located located(here);
  return TileIotaOp::create(builder(), shape.clone(builder().getI32Type()),
                            dimension);
}

Expr reduce(Reduction kind, const Expr &tile, const Expr &init, int64_t columns,
            Here here) {
  Located located(here);
  return TileReduceOp::create(builder(), withColumns(tile, columns), kind,
                              tile.value(), init.value());
}

Expr reduceColumns(Reduction kind, const Expr &tile, Smem scratch, Here here) {
  Located located(here);
  return TileColumnReduceOp::create(builder(),
                                    typeOf(tile).clone({1, width(tile)}), kind,
                                    tile.value(), scratch.value);
}

Expr slice(const Expr &tile, int64_t first, int64_t columns, Here here) {
  Located located(here);
  if (columns == width(tile))
    return tile;
  return TileSliceOp::create(builder(), withColumns(tile, columns),
                             tile.value(), first);
}

Expr concat(ArrayRef<Expr> tiles, Here here) {
  Located located(here);
  if (tiles.size() == 1)
    return tiles.front();
  int64_t columns = llvm::sum_of(llvm::map_range(tiles, width));
  return TileConcatOp::create(builder(), withColumns(tiles.front(), columns),
                              toValues(tiles));
}

Expr maskColumns(const Expr &tile, const Expr &begin, const Expr &end,
                 Here here) {
  Located located(here);
  Type bound = getRowVectorType(typeOf(tile), builder().getI32Type());
  Value from = begin.as(bound), below = end.as(bound);
  return TileMaskOp::create(builder(), tile.type(), tile.value(), from, below);
}

Expr any(const Expr &tile, Here here) {
  Located located(here);
  return TileAnyOp::create(builder(), tile.value());
}

Expr map(ArrayRef<Expr> inputs, function_ref<Expr(ArrayRef<Expr>)> body,
         Here here) {
  Located located(here);
  auto op =
      TileMapOp::create(builder(), inputs.front().type(), toValues(inputs));
  OpBuilder::InsertionGuard guard(builder());
  Block *block = builder().createBlock(&op.getBody());
  auto elements = llvm::map_to_vector(inputs, [&](const Expr &input) -> Expr {
    return block->addArgument(getElementTypeOrSelf(input.type()), op.getLoc());
  });
  Value result = body(elements).value();
  YieldOp::create(builder(), result);
  op.getResult().setType(op.getType().clone(result.getType()));
  return op;
}

Expr rounded(Arithmetic kind, Rounding rounding, ArrayRef<Expr> inputs,
             Here here) {
  Located located(here);
  Type type = inputs.front().type();
  return RoundedOp::create(
      builder(), type, kind, rounding,
      llvm::map_to_vector(inputs, [&](const Expr &x) { return x.as(type); }));
}

Expr exp2Polynomial(const Expr &tile, bool noOverflow, Here here) {
  Located located(here);
  return Exp2PolynomialOp::create(builder(), tile.type(), tile.value(),
                                  noOverflow);
}

template <typename Op>
static void writeRows(const Expr &tile, Array array, ArrayRef<Expr> indices,
                      const Expr &condition) {
  Value stored = tile.cast(array.type().getElementType()).value();
  auto positions = llvm::map_to_vector(indices, [](const Expr &index) {
    return isTile(index.type()) ? index.value()
                                : index.as(builder().getIndexType());
  });
  Op::create(builder(), stored, array.value, positions,
             condition.is(1) ? nullptr
                             : condition.as(getRowVectorType(
                                   typeOf(tile), builder().getI1Type())));
}

void scatter(const Expr &tile, Array array, ArrayRef<Expr> indices,
             const Expr &condition, Here here) {
  Located located(here);
  writeRows<TileScatterOp>(tile, array, indices, condition);
}

void scatterAdd(const Expr &tile, Array array, ArrayRef<Expr> indices,
                const Expr &condition, Here here) {
  Located located(here);
  writeRows<TileScatterAddOp>(tile, array, indices, condition);
}

} // namespace mlir::attn::staged
