//===- Margins.cpp - Zeroing packed rows that belong to no sequence -------===//

#include "Backward/Margins.h"

namespace mlir::attn::schedules {

static void clearMargins(Array gradient, Array offsets, const Expr &batch) {
  constexpr int64_t kRows = 64, kColumns = 32;
  Expr total = gradient.size(0);
  auto offset = [&](const Expr &entry) {
    return clamp(toIndex(offsets.load({entry})), 0, total);
  };
  auto type =
      tileType(Distribution::Fragment, kRows, kColumns, builder().getF32Type());
  auto clear = [&](const Expr &begin, const Expr &end) {
    Expr heads = gradient.size(1);
    Expr tiles = ceilDiv(end - begin, kRows) * heads;
    loop(clusterId(), tiles, clusterCount(), [&](const Expr &tile) {
      Expr rows = begin + tile / heads * kRows +
                  iota(getRowVectorType(type, builder().getI32Type()), 0);
      loop(0, gradient.size(2), kColumns, [&](const Expr &column) {
        scatter(Expr(0.0).as(type), gradient, {rows, tile % heads, column},
                rows < end);
      });
    });
  };
  clear(0, offset(0));
  clear(offset(batch), total);
}

void launchClearMargins(const Twine &name, const Problem &problem,
                        const Gradients &gradients) {
  launch({name.str(), problem.target}, {smCount()}, [&] {
    on(Role("clear", {.warps = kWarpgroupWarps}), [&] {
      if (problem.queryOffsets)
        clearMargins(gradients.query, problem.queryOffsets, problem.batch);
      if (problem.keyOffsets)
        for (Array gradient : {gradients.key, gradients.value})
          clearMargins(gradient, problem.keyOffsets, problem.batch);
    });
  });
}

} // namespace mlir::attn::schedules
