//===- BiasTiles.cpp - Loading a score region's arrays as tiles -----------===//
//
// A thread that loads a bias for itself spends a dozen instructions on each
// element, and waits for memory in the middle of the softmax. TMA fetches whole
// tiles ahead of time, but only from an array that is aligned.
//
//===----------------------------------------------------------------------===//

#include "Common/BiasTiles.h"
#include "Common/MaskBounds.h"
#include "attn/Layout/Tma.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::attn::schedules {

/// One of the score region's arguments after the score itself.
static Value getArgument(Region &score, MaskAxis axis) {
  return score.getArgument(1 + unsigned(axis));
}

/// Looks through casts that lose no bits.
static Value findUncast(Value index) {
  Operation *op = index.getDefiningOp();
  return isa_and_nonnull<arith::IndexCastOp, arith::IndexCastUIOp,
                         arith::ExtSIOp, arith::ExtUIOp>(op) &&
                 !op->getOperand(0).getType().isIndex()
             ? findUncast(op->getOperand(0))
             : index;
}

static bool isBias(Region &score, memref::LoadOp load) {
  constexpr size_t kMostTmaDimensions = 5;
  ValueRange indices = load.getIndices();
  if (!isa<Float16Type, BFloat16Type, Float32Type>(load.getType()) ||
      indices.size() < 2 || indices.size() > kMostTmaDimensions ||
      !load.getMemRefType().isStrided() ||
      load.getMemRef().getParentRegion() == &score || load->use_empty())
    return false;
  Value query = getArgument(score, MaskAxis::Query);
  Value key = getArgument(score, MaskAxis::Key);
  return findUncast(indices.back()) == key &&
         findUncast(indices.drop_back().back()) == query &&
         llvm::none_of(indices.drop_back(2), [&](Value index) {
           return dependsOn(score, index, {score.getArgument(0), query, key});
         });
}

SmallVector<Bias> findBiases(const Problem &problem) {
  SmallVector<Bias> biases;
  if (problem.score)
    for (auto load : problem.score->getOps<memref::LoadOp>())
      if (isBias(*problem.score, load))
        biases.push_back({{load.getMemRef()}, load});
  return biases;
}

Expr Bias::prepareForTma(const Problem &problem) {
  int64_t bytes = bytesOf(1, element());
  auto layout =
      memref::ExtractStridedMetadataOp::create(builder(), array.value);
  Expr address = Expr(memref::ExtractAlignedPointerAsIndexOp::create(
                     builder(), array.value)) +
                 layout.getOffset() * Expr(bytes);
  Expr fits = ((address & (kVectorBytes - 1)) == 0) &
              (Expr(layout.getStrides().back()) == 1) &
              (array.size(-2) >= problem.query.size(-3)) &
              (array.size(-1) >= problem.mostKeys());
  for (auto [size, stride] :
       llvm::zip(layout.getSizes(), layout.getStrides().drop_back()))
    fits =
        fits & ((Expr(size) == 1) | (isTmaStep(Expr(stride), 8 * bytes) &
                                     (Expr(stride) < kTmaStrideLimit / bytes)));

  SmallVector<OpFoldResult> sizes(layout.getSizes());
  SmallVector<OpFoldResult> strides(layout.getStrides());
  strides.back() = builder().getIndexAttr(1);
  array = {memref::ReinterpretCastOp::create(
      builder(), layout.getBaseBuffer(), layout.getOffset(), sizes, strides)};
  return fits;
}

/// On the host: whether the elements that the region loads differ along `axis`.
static Expr differsAlong(Region &score, const Bias &bias, MaskAxis axis) {
  auto layout =
      memref::ExtractStridedMetadataOp::create(builder(), bias.array.value);
  Expr differs = false;
  for (auto [index, size, stride] :
       llvm::zip_equal(bias.load.getDefiningOp<memref::LoadOp>().getIndices(),
                       layout.getSizes(), layout.getStrides()))
    if (dependsOn(score, index, getArgument(score, axis)))
      differs = differs | ((Expr(size) > 1) & (Expr(stride) != 0));
  return differs;
}

Expr sharesBiasOverBatch(const Problem &problem) {
  Expr shares = false;
  for (const Bias &bias : findBiases(problem))
    shares = shares | (differsAlong(*problem.score, bias, MaskAxis::Head) &
                       !differsAlong(*problem.score, bias, MaskAxis::Batch));
  return shares;
}

BiasTiles::BiasTiles(ArrayRef<Bias> biases, int64_t rows, int64_t keys,
                     const Pipeline::Options &options)
    : biases(biases), pipeline("bias_ring", options) {
  for (auto [number, bias] : llvm::enumerate(biases))
    storage.push_back(region("bias" + Twine(number),
                             swizzled(rows, keys, bias.element()),
                             options.stages * options.rings));
}

void BiasTiles::load(const Tile &tile, const Expr &firstRow,
                     const KeyBlock &block, const Expr &ring) const {
  Slot slot = pipeline.acquire(ring);
  for (auto [bias, tiles] : llvm::zip_equal(biases, storage)) {
    Box box{bias.array,
            inlineIndices(bias.load.getDefiningOp(),
                          {0.0, tile.sequence.batch, tile.firstHead, 0, 0})};
    box.start.end()[-2] = tile.firstToken + firstRow;
    // This changes no key, but shows that the box is aligned.
    box.start.back() = block.firstKey & -tile.tiling.keyAlignment;
    box.sides.assign(box.start.size() - 2, 1);
    box.sides.append({tiles.type().getRows(), tiles.type().getColumns()});
    tmaLoad(box, tiles[slot], slot);
  }
  slot.commit();
}

SmallVector<Preloaded> BiasTiles::take(const Expr &scores,
                                       const Expr &ring) const {
  auto type = cast<RankedTensorType>(scores.type());
  Slot slot = pipeline.wait(ring);
  SmallVector<Preloaded> taken;
  for (auto [bias, tiles] : llvm::zip_equal(biases, storage))
    taken.push_back({bias.load, tiles[slot].load(type.clone(bias.element()))});
  slot.release();
  return taken;
}

} // namespace mlir::attn::schedules
