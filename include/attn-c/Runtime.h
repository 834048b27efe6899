/*===- Runtime.h - Launch compiled kernels ------------------------*- C -*-===*/

#ifndef ATTN_C_RUNTIME_H
#define ATTN_C_RUNTIME_H

#include "attn-c/Status.h"

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ATTN_MAX_RANK 6

/** One entry of the manifest's "arguments". */
typedef struct AttnArgument {
  /** A tensor's address, an integer, or the bits of a float. */
  int64_t value;
  /** Zero for a scalar. */
  int64_t rank;
  int64_t sizes[ATTN_MAX_RANK];
  /** In elements. */
  int64_t strides[ATTN_MAX_RANK];
} AttnArgument;

typedef struct AttnEmulatorOptions {
  /** Decides how warps interleave and when asynchronous work finishes. */
  uint64_t seed;
  /** The number of SMs that the manifest sees; at least 1. */
  uint32_t smCount;
  /** Nonzero adds the rules of the PTX ISA that vendors' own kernels skip. */
  uint32_t strict;
} AttnEmulatorOptions;

/** A manifest and its code, loaded. Threads may launch one concurrently. */
typedef struct AttnKernel AttnKernel;

/** Loads a cubin onto the GPU with the ordinal `device`: into the current
 *  context if that is on this GPU, and otherwise into its primary context. */
AttnStatus attnKernelLoad(const char *manifest, size_t manifestBytes,
                          const void *cubin, size_t cubinBytes, int device,
                          AttnKernel **kernel);

/** Loads PTX into the emulator. Its launches take host addresses, ignore the
 *  stream and return when the kernel has finished. */
AttnStatus attnKernelLoadEmulated(const char *manifest, size_t manifestBytes,
                                  const char *ptx, size_t ptxBytes,
                                  const AttnEmulatorOptions *options,
                                  AttnKernel **kernel);

/** The kernel's launches, and graphs that captured them, must be finished. */
void attnKernelDestroy(AttnKernel *kernel);

/** The bytes of workspace that a launch needs. Addresses may still be zero. */
AttnStatus attnKernelGetWorkspaceSize(const AttnKernel *kernel,
                                      const AttnArgument *arguments,
                                      size_t argumentCount, size_t *bytes);

/** Checks lengths, offsets and page numbers, which a launch never checks. The
 *  arguments must be in host memory, wherever the kernel was loaded. */
AttnStatus attnKernelCheckContents(const AttnKernel *kernel,
                                   const AttnArgument *arguments,
                                   size_t argumentCount);

/** Enqueues the kernel on `stream`, a CUstream or cudaStream_t, without
 *  allocating device memory or synchronising. The workspace is 256-byte aligned
 *  and may hold anything. A tensor that is written may not overlap itself,
 *  another tensor or the workspace. Nothing is enqueued if an argument is
 *  refused. */
AttnStatus attnKernelLaunch(const AttnKernel *kernel,
                            const AttnArgument *arguments, size_t argumentCount,
                            void *workspace, size_t workspaceBytes,
                            void *stream);

#ifdef __cplusplus
}
#endif

#endif /* ATTN_C_RUNTIME_H */
