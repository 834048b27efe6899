//===- TmemOps.cpp - Verifiers of threads' access to tensor memory --------===//

#include "Verifiers.h"

using namespace mlir;
using namespace mlir::attn;

static LogicalResult verifyTmemAccess(Operation *op, TypedValue<TmemType> tmem,
                                      RankedTensorType tile) {
  TmemType type = tmem.getType();
  if (failed(verifyOneStage(op, tmem)))
    return failure();
  if (type.getFolded())
    return op->emitOpError(
        "cannot reach a folded tile; view it as 128 rows of half the width");
  if (type.getScales())
    return op->emitOpError(
        "cannot reach a tile of scales; attn.tmem.copy fills it");
  TileLayout layout = getTileLayout(tile);
  // A thread that has a row to itself can keep that row's value in one cell.
  int64_t columns =
      layout.lanesPerRow == 1 && !layout.columns ? 1 : layout.columns;
  if (layout.rows != type.getRows() || columns != type.getColumns() ||
      tile.getElementType() != type.getElementType())
    return op->emitOpError("needs the shape and element type of ")
           << type << ", but got " << tile;
  bool isFragment = cast<LayoutAttr>(tile.getEncoding()).getDistribution() ==
                    Distribution::Fragment;
  if (isFragment != type.isHalfHeight())
    return op->emitOpError("needs the layout ")
           << (isFragment ? "rows or lane_fragment" : "fragment") << " for "
           << type.getRows() << " rows of TMEM";
  if (layout.lanesPerRow > 1 && tile.getElementTypeBitWidth() == 8)
    return op->emitOpError("needs the layout rows for 8-bit elements");
  return success();
}

LogicalResult TmemLoadOp::verify() {
  return verifyTmemAccess(*this, getSource(), getType());
}

LogicalResult TmemStoreOp::verify() {
  return verifyTmemAccess(*this, getDestination(), getValue().getType());
}
