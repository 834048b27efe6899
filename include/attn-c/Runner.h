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
 *  The one in libattn_runner takes host memory and returns when the results are
 *  there. It uses GPU 0 if that can run the cubin, and otherwise the emulator.
 *  On a failure it prints why and exits with status 1. */
void attnRun(AttnEmbeddedKernel *kernel, const AttnArgument *arguments);

#ifdef __cplusplus
}
#endif

#endif /* ATTN_C_RUNNER_H */
