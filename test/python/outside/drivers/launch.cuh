//===- launch.cuh - Describe a CUTLASS launch with no GPU driver ----------===//
//
// CUTLASS's own host code builds the kernel's one parameter. The two driver
// functions that it needs are defined here, so that the tensor maps inside the
// parameter are the emulator's.
//
//===----------------------------------------------------------------------===//

#pragma once

#include <cstring>
#include <cuda.h>

#include "cute/tensor.hpp"
#include "cutlass/device_kernel.h"
#include "cutlass/kernel_hardware_info.h"

/// Mirrored by `_Launch` in cutlass_kernels.py.
struct Launch {
  decltype(&cuTensorMapEncodeTiled) encode;
  int smCount;
  dim3 grid, block, cluster;
  unsigned sharedBytes, parameterBytes;
  char parameter[4096];
};

static decltype(&cuTensorMapEncodeTiled) encodeTensorMap;

CUresult cuTensorMapEncodeTiled(
    CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank, void *address,
    const cuuint64_t *sizes, const cuuint64_t *strides, const cuuint32_t *box,
    const cuuint32_t *steps, CUtensorMapInterleave interleave,
    CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
    CUtensorMapFloatOOBfill fill) {
  return encodeTensorMap(map, type, rank, address, sizes, strides, box, steps,
                         interleave, swizzle, promotion, fill);
}

// For older drivers CUTLASS edits the encoded map.
CUresult cuDriverGetVersion(int *version) {
  *version = 13020;
  return CUDA_SUCCESS;
}

/// Fills `launch`, and instantiates the kernel so that nvcc emits its PTX.
template <typename Kernel>
const void *describe(Launch &launch, typename Kernel::Arguments arguments) {
  encodeTensorMap = launch.encode;
  arguments.hw_info.sm_count = launch.smCount;
  if (!Kernel::can_implement(arguments))
    return nullptr;
  auto parameter = Kernel::to_underlying_arguments(arguments, nullptr);
  static_assert(sizeof(parameter) <= sizeof(launch.parameter));
  typename Kernel::ClusterShape cluster;
  launch.grid = Kernel::get_grid_shape(parameter);
  launch.block = Kernel::get_block_shape();
  launch.cluster = dim3(cute::size<0>(cluster), cute::size<1>(cluster),
                        cute::size<2>(cluster));
  launch.sharedBytes = Kernel::SharedStorageSize;
  launch.parameterBytes = sizeof(parameter);
  std::memcpy(launch.parameter, &parameter, sizeof(parameter));
  return reinterpret_cast<const void *>(cutlass::device_kernel<Kernel>);
}
