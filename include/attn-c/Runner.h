/*===- Runner.h - What attn-lower-to-runtime calls ----------------*- C -*-===*/

#ifndef ATTN_C_RUNNER_H
#define ATTN_C_RUNNER_H

#include "attn-c/Runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct AttnArgumentUse {
  /** Zero for a scalar. */
  uint8_t elementBytes;
  uint8_t isWritten;
} AttnArgumentUse;

/** A global of the lowered module. */
typedef struct AttnEmbeddedKernel {
  const char *manifest;
  size_t manifestBytes;
  const char *ptx;
  size_t ptxBytes;
  const void *cubin;
  /** Zero if there is no cubin. */
  size_t cubinBytes;
  const AttnArgumentUse *uses;
  size_t argumentCount;
  /** Starts as null, and is attnRun's to use. */
  void *state;
} AttnEmbeddedKernel;

/** Runs a kernel. A compiler with streams and an allocator of its own defines
 *  this function itself, over attn-c/Runtime.h.
 *
 *  The one in libattn_runner takes host memory, runs the cubin on GPU 0 and
 *  returns when the results are there. It emulates the kernel only if there is
 *  no cubin, or if the environment has ATTN_EMULATE=1. On a failure it prints
 *  why, fills the outputs with NaN and keeps the error for attnRunTakeError. */
void attnRun(AttnEmbeddedKernel *kernel, const AttnArgument *arguments);

/** Runs a kernel on arrays in device memory, without copying them.
 *
 *  The one in libattn_runner enqueues it on `stream`, a CUstream of the primary
 *  context of GPU 0, with a workspace from that stream's memory pool. It waits
 *  for the kernel only if `stream` is null. On a failure it prints why and
 *  keeps the error for attnRunTakeError, but does not fill the outputs. Where
 *  attnRun would emulate, it does too, and then needs host memory. */
void attnRunOnStream(AttnEmbeddedKernel *kernel, const AttnArgument *arguments,
                     void *stream);

/** The first failure of those two functions on this thread since this was last
 *  called. `message` may be null. Otherwise it receives the reason, which is
 *  valid until this thread's next call of either. */
AttnStatus attnRunTakeError(const char **message);

#ifdef __cplusplus
}
#endif

#endif /* ATTN_C_RUNNER_H */
