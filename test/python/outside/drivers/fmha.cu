//===- fmha.cu - The causal attention kernel of CUTLASS's example 77 ------===//

#include "launch.cuh"

#include "collective/fmha_fusion.hpp"
#include "collective/sm100_fmha_fwd_epilogue_tma_warpspecialized.hpp"
#include "collective/sm100_fmha_fwd_mainloop_tma_warpspecialized.hpp"
#include "kernel/fmha_tile_scheduler.hpp"
#include "kernel/sm100_fmha_fwd_kernel_tma_warpspecialized.hpp"

using namespace cutlass;
using cute::_0, cute::_1, cute::_128, cute::_256, cute::tuple;

constexpr int headSize = 128;
using Heads = tuple<tuple<int, int>, int>;
using StrideQ = tuple<int, _1, Heads>;
using StrideK = tuple<int, _1, tuple<tuple<_0, int>, int>>;

using Mainloop = fmha::collective::Sm100FmhaFwdMainloopTmaWarpspecialized<
    ELEMENT, float, float, tuple<_256, _128, _128>, StrideQ, StrideK, StrideK,
    fmha::collective::CausalMask<true>>;
using Epilogue = fmha::collective::Sm100FmhaFwdEpilogueTmaWarpspecialized<
    half_t, float, Mainloop::TileShapePV, StrideQ, tuple<_1, Heads>>;
using Forward = fmha::kernel::Sm100FmhaFwdKernelTmaWarpspecialized<
    tuple<int, int, int, Heads>, Mainloop, Epilogue,
    fmha::kernel::PersistentTileScheduler>;

/// One sequence; every tensor is [length, heads, headSize].
extern "C" const void *plan(Launch &launch, ELEMENT *q, ELEMENT *k, ELEMENT *v,
                            half_t *out, int length, int heads) {
  int row = heads * headSize;
  StrideQ query{row, {}, {{headSize, headSize}, row * length}};
  StrideK key{row, {}, {{{}, headSize}, row * length}};
  return describe<Forward>(launch, {{length, length, headSize, {{1, heads}, 1}},
                                    {{q, query, k, key, v, key}},
                                    {out, query, nullptr, {}}});
}
