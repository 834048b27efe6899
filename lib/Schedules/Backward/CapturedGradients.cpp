//===- CapturedGradients.cpp - Gradients of the score region's arrays -----===//

#include "Backward/CapturedGradients.h"
#include "Common/UserCode.h"
#include "LaunchChecks.h"
#include "attn/Staged/Derivative.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::attn::schedules {

/// Each element of a small array has several sums, or all threads would queue
/// at a few addresses.
constexpr int64_t kSmallArray = 1 << 12, kCopies = 256;
constexpr int64_t kThreads = 128;

/// Launches a kernel that divides the numbers below `count` among threads.
static void launchOver(const Twine &name, Target target, const Expr &count,
                       function_ref<void(Expr)> body) {
  constexpr int64_t kCtasPerSm = 16;
  Expr ctas = clamp(ceilDiv(count, kThreads), 1, smCount() * kCtasPerSm);
  launch({name.str(), target}, {ctas}, [&] {
    on(Role("each", {.warps = kThreads / kWarpThreads}), [&] {
      loop(clusterId() * kThreads + threadId(), count,
           clusterCount() * kThreads, body);
    });
  });
}

CapturedGradients::CapturedGradients(AttentionBackwardOp op,
                                     const Problem &problem, const Twine &name)
    : problem(problem) {
  constexpr int64_t kMostElements = INT32_MAX - (1 << 24);
  for (auto [captured, gradient] :
       llvm::zip(op.getCaptured(), op.getGradCaptured())) {
    Sum sum{{captured}, {gradient}};
    Expr elements = 1;
    for (int64_t dimension : llvm::seq(sum.gradient.type().getRank()))
      elements = elements * sum.gradient.size(dimension);
    require(elements <= kMostElements,
            "a captured array with a gradient must have at most " +
                Twine(kMostElements) + " elements");
    Expr copies = select(elements <= kSmallArray, kCopies, 1);
    sum.peaks = workspace({elements, copies}, builder().getI32Type());
    sum.totals = workspace({elements, copies}, builder().getI64Type());
    launchOver(name + "_clear_captured", problem.target, elements * copies,
               [&](const Expr &number) {
                 for (Array array : {sum.peaks, sum.totals})
                   array.store(0, {number / copies, number % copies});
               });
    sums.push_back(sum);
  }
}

FixedPoint CapturedGradients::format() const {
  Type f32 = builder().getF32Type();
  auto loads = llvm::range_size(problem.score->getOps<memref::LoadOp>());
  Expr terms = problem.mostKeys().cast(f32) * double(loads);
  for (int64_t dimension : llvm::seq(problem.query.type().getRank() - 1))
    terms = terms * problem.query.size(dimension).cast(f32);
  return FixedPoint(terms);
}

void CapturedGradients::update(Phase phase, const Sum &sum, Operation *load,
                               ArrayRef<Expr> arguments, const Expr &gradScore,
                               const FixedPoint &fixed) const {
  Region &region = *problem.score;
  Type index = builder().getIndexType();
  Expr element = 0;
  for (auto [dimension, given] :
       llvm::enumerate(load->getOperands().drop_front())) {
    Expr size = sum.gradient.size(int64_t(dimension));
    Expr position = inlineRegion(*yielding(region, given), arguments);
    element = element * size + clamp(position, 0, size - 1).cast(index);
  }
  // Neighbouring threads have neighbouring queries and keys.
  Expr copy =
      (arguments[3] * 17 + arguments[4]).cast(index) & (sum.peaks.size(1) - 1);
  Expr partial =
      inlineRegion(*differentiate(region, load->getResult(0)), arguments);
  Expr term = select(gradScore == 0.0, 0.0, gradScore * partial);

  const Expr at[] = {element, copy};
  if (phase == Phase::Measure)
    FixedPoint::measure(term, sum.peaks, at);
  else
    fixed.add(term, sum.peaks.load(at), sum.totals, at);
}

void CapturedGradients::visit(Phase phase, const Sequence &sequence,
                              const Expr &inputs,
                              const ScoreTransform::Coordinates &at,
                              const Expr &gradScores) const {
  FixedPoint fixed = format();
  Expr keys = problem.indices ? sequence.listableKeys : sequence.keys;
  map({inputs, at.head, at.query, at.key, gradScores}, [&](ArrayRef<Expr> own) {
    const Expr arguments[] = {own[0], sequence.batch, own[1], own[2], own[3]};
    // A tile's rows may lie beyond its sequence.
    Expr exists = (own[2] < sequence.queries) & (own[3] < keys);
    for (const Sum &sum : sums)
      for (Operation &load : problem.score->getOps())
        if (loadsFrom(&load, sum.captured.value))
          update(phase, sum, &load, arguments, select(exists, own[4], 0.0),
                 fixed);
    return own[4];
  });
}

void CapturedGradients::finish(const Twine &name) const {
  Type f64 = builder().getF64Type();
  for (const Sum &sum : sums)
    launchOver(name + "_dcaptured", problem.target, sum.peaks.size(0),
               [&](Expr element) {
                 FixedPoint fixed = format();
                 Var total = Expr(0.0).cast(f64);
                 loop(0, sum.peaks.size(1), [&](const Expr &copy) {
                   total = total + fixed.read(sum.totals.load({element, copy}),
                                              sum.peaks.load({element, copy}));
                 });
                 SmallVector<Expr> indices(sum.gradient.type().getRank());
                 for (int64_t dimension :
                      llvm::reverse(llvm::seq(std::ssize(indices)))) {
                   indices[dimension] = element % sum.gradient.size(dimension);
                   element = element / sum.gradient.size(dimension);
                 }
                 sum.gradient.store(total, indices);
               });
}

} // namespace mlir::attn::schedules
