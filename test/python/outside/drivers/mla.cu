//===- mla.cu - The CTA-pair MLA decode kernel of CUTLASS's example 77 ----===//

#include "launch.cuh"

#include "kernel/sm100_fmha_mla_tma_warpspecialized.hpp"
#include "kernel/sm100_mla_tile_scheduler.hpp"

using namespace cutlass;
using cute::_1, cute::_128, cute::_512, cute::_64, cute::tuple;

using Forward = fmha::kernel::Sm100FmhaMlaKernelTmaWarpspecialized<
    tuple<_128, _128, tuple<_512, _64>>, ELEMENT, float, half_t, float,
    fmha::kernel::Sm100MlaPersistentTileScheduler>;

/// `q` is [batch, 128, 576], `cache` [batch, length, 576], `out` [batch, 128,
/// 512].
extern "C" const void *plan(Launch &launch, ELEMENT *q, ELEMENT *cache,
                            half_t *out, int batch, int length) {
  using Stride = tuple<int64_t, _1, int64_t>;
  Stride query{576, {}, 128 * 576}, key{576, {}, length * 576};
  Forward::Arguments arguments{{{}, length, {}, batch},
                               {1 / std::sqrt(576.0f), q, query, q + 512, query,
                                cache, key, cache + 512, key},
                               {out, Stride{512, {}, 128 * 512}}};
  arguments.split_kv = 1;
  return describe<Forward>(launch, arguments);
}
