//===- TmemOutput.h - An output that accumulates in tensor memory ---------===//

#ifndef ATTN_SCHEDULES_TMEMOUTPUT_H
#define ATTN_SCHEDULES_TMEMOUTPUT_H

#include "Work.h"

namespace mlir::attn::schedules {

/// Threads move this many columns of TMEM at a time.
constexpr int64_t kRun = 32;

inline void rescale(Tmem output, const Expr &factor) {
  loop(0, output.type().getColumns(), kRun, [&](const Expr &first) {
    Tmem run = output.columns(first, kRun);
    run.store(run.load() * factor);
  });
  tmemWait();
}

/// A tile with no steps has left nothing in TMEM, and gives zeros.
inline Expr readOutput(const Work &work, Tmem run, const Expr &normaliser) {
  Var result =
      Expr(0.0).as(tileType(Distribution::Rows, kWarpgroupThreads,
                            run.type().getColumns(), builder().getF32Type()));
  when(work.steps > 0, [&] { result = run.load() * normaliser; });
  return result;
}

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_TMEMOUTPUT_H
