//===- gemm.cu - A GEMM from CUTLASS's collective builders ----------------===//
//
// Configured by ELEMENT, TILE_M, CLUSTER_M, CLUSTER_N and LAYOUT_B. CUTLASS
// uses CTA pairs when CLUSTER_M is even.
//
//===----------------------------------------------------------------------===//

#include "launch.cuh"

#include "cutlass/epilogue/collective/collective_builder.hpp"
#include "cutlass/gemm/collective/collective_builder.hpp"
#include "cutlass/gemm/kernel/gemm_universal.hpp"
#include "cutlass/util/packed_stride.hpp"

namespace cutlass::driver {

using TileShape = cute::Shape<cute::Int<TILE_M>, cute::_128,
                              cute::Int<128 / sizeof(ELEMENT)>>;
using Cluster =
    cute::Shape<cute::Int<CLUSTER_M>, cute::Int<CLUSTER_N>, cute::_1>;
constexpr int alignment = 16 / sizeof(ELEMENT);

using Epilogue = epilogue::collective::CollectiveBuilder<
    arch::Sm100, arch::OpClassTensorOp, TileShape, Cluster,
    epilogue::collective::EpilogueTileAuto, float, float, void,
    layout::RowMajor, 8, half_t, layout::RowMajor, 8,
    epilogue::collective::EpilogueScheduleAuto>::CollectiveOp;
using Mainloop = gemm::collective::CollectiveBuilder<
    arch::Sm100, arch::OpClassTensorOp, ELEMENT, layout::RowMajor, alignment,
    ELEMENT, layout::LAYOUT_B, alignment, float, TileShape, Cluster,
    gemm::collective::StageCount<3>,
    gemm::collective::KernelScheduleAuto>::CollectiveOp;
using Gemm = gemm::kernel::GemmUniversal<cute::Shape<int, int, int, int>,
                                         Mainloop, Epilogue>;

extern "C" const void *plan(Launch &launch, ELEMENT *a, ELEMENT *b, half_t *d,
                            int m, int n, int k) {
  return describe<Gemm>(
      launch, {gemm::GemmUniversalMode::kGemm,
               {m, n, k, 1},
               {a, make_cute_packed_stride(Gemm::StrideA{}, {m, k, 1}), b,
                make_cute_packed_stride(Gemm::StrideB{}, {n, k, 1})},
               {{},
                nullptr,
                {},
                d,
                make_cute_packed_stride(Gemm::StrideD{}, {m, n, 1})}});
}

} // namespace cutlass::driver
