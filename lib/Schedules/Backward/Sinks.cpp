//===- Sinks.cpp - The gradient of the sinks ------------------------------===//
//
// A sink is a key whose value is 0, so each query adds -weight * delta to its
// gradient. Threads first sum some of a head's queries each, and a second
// kernel adds those subtotals. They do not depend on the GPU, and so nor do the
// bits.
//
//===----------------------------------------------------------------------===//

#include "Backward/Sinks.h"

namespace mlir::attn::schedules {

/// A thread takes every so many sequences, and every so many of their tokens.
constexpr int64_t kSequenceStride = 4, kTokenStride = 256;

static Expr sumOwnQueries(const Problem &problem, const Statistics &statistics,
                          const Expr &head) {
  Var sum = 0.0;
  loop(clusterId(Axis::Y), problem.batch, kSequenceStride,
       [&](const Expr &batch) {
         Sequence sequence = problem.sequence(batch);
         loop(threadId(), sequence.queries, kTokenStride,
              [&](const Expr &token) {
                auto load = [&](Statistic which) {
                  return statistics.load(which, sequence, head, token);
                };
                Expr weight =
                    statistics.weighSink(head, load(Statistic::Shift));
                sum = sum - weight * load(Statistic::Delta);
              });
       });
  return sum;
}

void launchSinkGradient(const Twine &name, const Problem &problem,
                        const Statistics &statistics, Array gradient) {
  int64_t heads = problem.kvHeads * problem.group;
  Array subtotals = workspace({heads, kSequenceStride * kTokenStride},
                              builder().getF32Type());
  launch({(name + "_subtotals").str(), problem.target},
         {heads, kSequenceStride}, [&] {
           on(Role("add", {.warps = kTokenStride / kWarpThreads}), [&] {
             subtotals.store(
                 sumOwnQueries(problem, statistics, clusterId()),
                 {clusterId(), clusterId(Axis::Y) * kTokenStride + threadId()});
           });
         });
  launch({name.str(), problem.target}, {heads}, [&] {
    on(Role("add", {.warps = kWarpgroupWarps}), [&] {
      // Every row is the same, and the four threads of each share its columns.
      constexpr int64_t kRows = 64, kColumns = 256;
      Type f32 = builder().getF32Type();
      auto type = tileType(Distribution::Fragment, kRows, kColumns, f32);
      Expr head = clusterId();
      Var total = Expr(0.0).as(getRowVectorType(type, f32));
      loop(0, subtotals.size(1), kColumns, [&](const Expr &first) {
        Expr terms = map({first + iota(type, 1)}, [&](ArrayRef<Expr> number) {
          return subtotals.load({head, number[0]});
        });
        total = reduce(Reduction::Add, terms, total);
      });
      scatter(total, gradient, {head},
              iota(getRowVectorType(type, f32), 0) == 0);
    });
  });
}

} // namespace mlir::attn::schedules
