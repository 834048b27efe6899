//===- NarrowLoop.cpp - The main loop of SM90's kernel for small heads ----===//
//
// In a step, a consumer starts Q K^T for this block and P V for the one before.
// It works on the softmax while the second product runs or, if it speculates,
// once both are done. Consumers take turns to start their products (ping-pong),
// so that one's softmax hides behind the others' products.
//
// Decoding has one loop for masked and unmasked blocks, to keep its code short.
// But fp8 leaves half the time for a block, so there a tile with few rows gets
// a second loop, which leaves out half of the softmax.
//
//===----------------------------------------------------------------------===//

#include "Forward/Sm90/NarrowLoop.h"
#include "Common/Fragment.h"
#include "llvm/Support/SaveAndRestore.h"

namespace mlir::attn::schedules::narrow {

static RankedTensorType getOutputType(const Config &config) {
  return fragment(config.valueDim, builder().getF32Type());
}

RowState::RowState(const Config &config, const Tile &tile, const Expr &firstRow)
    : rows{tile, firstRow + iota(getRowVectorType(getOutputType(config),
                                                  tile.problem.operand),
                                 0)},
      transform(tile), softmax(rows, transform, config.polynomial),
      output(Expr(0.0).as(getOutputType(config))) {}

/// A thread holds a row among the first so many of its warp, and one below
/// them.
constexpr int64_t kUpperRows = 8;

namespace {
class MainLoop : LoopInputs {
public:
  MainLoop(const LoopInputs &inputs, const BlockSequence &blocks,
           RowState &state)
      : LoopInputs(inputs), problem(state.rows.tile.problem), blocks(blocks),
        state(state), note(notes, state.rows.tile, blocks),
        q(queries.wait(instance())), query(queries[q]) {
    if (config.queriesInRegisters) {
      query = queries[q].load(fragment(config.keyDim, problem.operand));
      q.release();
    }
  }

  void run() {
    startInTurn([] {});
    Var weights = weighFirst(awaitScores(blocks[0]));
    auto step = [&](const KeyBlock &block) {
      startInTurn([&] { startOutput(weights); });
      weights = config.speculates && !block.masked ? speculate(block)
                                                   : weighBesideOutput(block);
    };
    if (config.decodes)
      when(
          problem.widensValues() ? state.rows.tile.usedRows() <= kUpperRows
                                 : false,
          [&] {
            llvm::SaveAndRestore few(hasFewRows, true);
            blocks.forEachFrom(1, step);
          },
          [&] { blocks.forEachFrom(1, step); });
    else
      blocks.splitRestByMask(state.transform.mayUnmask(), step);
    if (!config.queriesInRegisters)
      q.release();
    startOutput(weights);
    awaitOutput();
  }

private:
  /// With few rows, the second of each thread's two is padding. It gets a
  /// constant, which leaves nothing to compute for it.
  Expr blankPadding(const Expr &tile, double blank) const {
    if (!hasFewRows)
      return tile;
    return select((state.rows.number & kUpperRows) == 0, tile, blank);
  }

  /// Starts Q K^T, and then `more`.
  void startInTurn(Body more) {
    note.wait();
    k = kv.wait(Side::Key);
    pingPong.beginTurn();
    products = wgmma(query, kv.keysIn(k));
    more();
    pingPong.endTurn();
  }

  void startOutput(const Expr &weights) {
    v = kv.wait(Side::Value);
    sums = wgmma(weights, kv.valuesIn(v), state.output);
  }

  void awaitOutput() {
    state.output = await(sums);
    v.release();
  }

  Expr awaitScores(KeyBlock block) {
    const ScoreTransform &transform = state.transform;
    note.lookUp(block);
    Var scores = await(products);
    k.release();
    SmallVector<Preloaded> biases;
    if (biasTiles)
      biases = biasTiles->take(scores, instance());
    scores = note.scaleProducts(scores);
    if (problem.indices)
      return transform.applyToListed(scores, state.rows, note.listedKeys());

    auto apply = [&](bool masked) {
      block.masked = masked;
      scores = transform.apply(scores, state.rows, block, 0, biases);
    };
    when(
        config.decodes && !block.isFirst()
            ? blocks.isMasked(block) | !transform.mayUnmask()
            : block.masked,
        [&] { apply(true); }, [&] { apply(false); });
    return scores;
  }

  /// Turns the scores into weights, which stay in f32.
  OnlineSoftmax::Correction weigh(const KeyBlock &block, Expr &scores) {
    OnlineSoftmax &softmax = state.softmax;
    OnlineSoftmax::Correction correction = softmax.observe(block, scores);
    scores = softmax.weigh(scores);
    softmax.count(blankPadding(scores, -0.0));
    scores = blankPadding(note.scaleWeights(scores), 0);
    note.release();
    return correction;
  }

  /// For the first block of the tile, or of a segment.
  Expr weighFirst(Expr scores) {
    weigh(blocks[0], scores);
    return scores.cast(problem.weight);
  }

  EarlierSegments::Handover prepareHandover(const KeyBlock &block) {
    return state.earlier ? state.earlier->prepareFor(block)
                         : EarlierSegments::Handover{.isDue = false};
  }

  // These two await both products, and give the block's weights.

  Expr weighBesideOutput(const KeyBlock &block) {
    EarlierSegments::Handover handover = prepareHandover(block);
    Expr scores = blankPadding(awaitScores(block), -INFINITY);
    OnlineSoftmax::Correction correction = weigh(block, scores);
    awaitOutput();
    Expr weights = scores.cast(problem.weight);
    Var &output = state.output;
    when(correction.needed | handover.isDue, [&] {
      when(
          handover.isDue, [&] { state.earlier->take(handover, output); },
          [&] { output = output * correction.multiplier; });
    });
    return weights;
  }

  Expr speculate(const KeyBlock &block) {
    Expr scores = awaitScores(block);
    awaitOutput();
    EarlierSegments::Handover handover = prepareHandover(block);
    Var weights = Expr(0.0).as(fragment(config.keys, problem.weight));
    when(
        handover.isDue,
        [&] {
          state.earlier->take(handover, state.output);
          weights = weighFirst(scores);
        },
        [&] { weights = state.softmax.speculate(scores, state.output); });
    return weights;
  }

  const Problem &problem;
  const BlockSequence &blocks;
  RowState &state;
  KeyNotes::Reader note;
  Slot q, k, v;
  Factor query;
  bool hasFewRows = false;
  /// The futures of Q K^T and of P V.
  Expr products, sums;
};
} // namespace

void runMainLoop(const LoopInputs &inputs, const BlockSequence &blocks,
                 RowState &state) {
  MainLoop(inputs, blocks, state).run();
}

} // namespace mlir::attn::schedules::narrow
