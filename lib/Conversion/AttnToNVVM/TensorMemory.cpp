//===- TensorMemory.cpp - Moving tiles between TMEM and registers ---------===//

#include "Lowering.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::lowering;
using NVVM::Tcgen05LdStShape;

void KernelLowering::lower(TmemTileOp op) {
  values[op] = {i32(tmemBase + storage.placement[op].offset)};
}

void KernelLowering::forEachTmemAccess(
    TypedValue<TmemType> tmem, RankedTensorType tile,
    function_ref<void(Value, Tcgen05LdStShape, Span)> access) {
  // Longer runs need more consecutive registers than ptxas readily finds.
  constexpr int64_t kMostWords = 32;
  TileLayout layout = getTileLayout(tile);
  int64_t cells = tmem.getType().getStageCells();
  Expr first = scalar(tmem) + position.warp * (kWarpThreads * kTmemLane);
  auto at = [&](int64_t lane, int64_t cell) {
    return pointer(first + (lane * kTmemLane + cell), Space::Tensor);
  };
  if (layout.lanesPerRow == 1) {
    for (Span span : splitIntoPowersOfTwo(cells, kMostWords))
      access(at(0, span.offset), Tcgen05LdStShape::SHAPE_32X32B, span);
    return;
  }
  // Fragments move 16 lanes at a time, which gives a thread half a word a cell.
  auto shape = getBytes(tile.getElementType()) == 4
                   ? Tcgen05LdStShape::SHAPE_16X256B
                   : Tcgen05LdStShape::SHAPE_16X128B;
  for (int64_t rowSet = 0; rowSet < layout.rowsPerThread() / 2; ++rowSet)
    for (Span span : splitIntoPowersOfTwo(cells, 2 * kMostWords))
      access(at(16 * rowSet, span.offset), shape,
             {(rowSet * cells + span.offset) / 2, span.size / 2});
}

void KernelLowering::lower(TmemLoadOp op) {
  Type word = builder().getI32Type();
  Values loaded;
  forEachTmemAccess(
      op.getSource(), op.getType(),
      [&](Value address, Tcgen05LdStShape shape, Span span) {
        Type type = span.size > 1 ? VectorType::get(span.size, word) : word;
        llvm::append_range(
            loaded, unpack(emit<NVVM::Tcgen05LdOp>(type, /*pack=*/false, shape,
                                                   address, Value())));
      });
  emit<NVVM::Tcgen05WaitOp>(NVVM::Tcgen05WaitKind::LOAD);
  setWords(op, loaded);
}

void KernelLowering::lower(TmemStoreOp op) {
  Values source = words(op.getValue());
  forEachTmemAccess(op.getDestination(), op.getValue().getType(),
                    [&](Value address, Tcgen05LdStShape shape, Span span) {
                      ArrayRef<Value> run =
                          ArrayRef(source).slice(span.offset, span.size);
                      emit<NVVM::Tcgen05StOp>(
                          /*unpack=*/false, shape, address,
                          run.size() > 1 ? pack(run) : run.front(), Value());
                    });
}

void KernelLowering::lower(TmemWaitOp) {
  emit<NVVM::Tcgen05WaitOp>(NVVM::Tcgen05WaitKind::STORE);
}
