/*===- Status.h - How the C API reports failure -------------------*- C -*-===*/

#ifndef ATTN_C_STATUS_H
#define ATTN_C_STATUS_H

#ifdef __cplusplus
extern "C" {
#endif

typedef enum AttnStatus {
  AttnStatusSuccess = 0,
  /** A malformed manifest or image, or arguments that a kernel refuses. */
  AttnStatusInvalidInput = 1,
  /** Valid input that this library or this GPU cannot run. */
  AttnStatusUnsupported = 2,
  /** The emulator found a deadlock, race or illegal access. */
  AttnStatusKernelFault = 3,
  /** The CUDA driver is missing, or one of its calls failed. */
  AttnStatusDriverError = 4,
} AttnStatus;

/** The message of this thread's last failure, valid until its next one. */
const char *attnLastError(void);

#ifdef __cplusplus
}
#endif

#endif /* ATTN_C_STATUS_H */
