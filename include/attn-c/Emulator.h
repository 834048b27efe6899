/*===- Emulator.h - Run any PTX on the CPU ------------------------*- C -*-===*/

#ifndef ATTN_C_EMULATOR_H
#define ATTN_C_EMULATOR_H

#include "attn-c/Status.h"

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ATTN_TENSOR_MAP_BYTES 128

/** The arguments of cuTensorMapEncodeTiled, innermost dimension first. */
typedef struct AttnTensorMapSpec {
  uint64_t address;
  const uint64_t *sizes;
  /** In bytes, for every dimension but the first. */
  const uint64_t *strides;
  const uint32_t *box;
  /** Null means all ones. */
  const uint32_t *elementStrides;
  uint32_t rank;
  /** A CUtensorMapDataType. */
  uint32_t type;
  /** 0, 32, 64 or 128 bytes. */
  uint32_t swizzle;
  uint32_t fillNaN;
} AttnTensorMapSpec;

/** Writes ATTN_TENSOR_MAP_BYTES that only the emulator understands. */
AttnStatus attnEncodeEmulatedTensorMap(const AttnTensorMapSpec *spec,
                                       void *map);

typedef struct AttnBytes {
  const void *data;
  size_t size;
} AttnBytes;

/** Host memory that the kernel may reach. Buffers may overlap. */
typedef struct AttnBuffer {
  /** For reports. */
  const char *name;
  uint64_t address;
  uint64_t size;
  uint32_t writable;
} AttnBuffer;

typedef struct AttnEmulation {
  AttnBytes ptx;
  /** May be null if the module has one entry. */
  const char *entry;
  const AttnBytes *parameters;
  size_t parameterCount;
  const AttnBuffer *buffers;
  size_t bufferCount;
  /** May be null. Another thread sets it nonzero to make the call fail soon. */
  const uint32_t *stop;
  uint64_t seed;
  /** In CTAs. */
  uint32_t grid[3];
  uint32_t block[3];
  /** Zeros take the size from the PTX. */
  uint32_t cluster[3];
  uint32_t dynamicSharedBytes;
  /** Nonzero adds the rules of the PTX ISA that vendors' own kernels skip. */
  uint32_t strict;
} AttnEmulation;

/** Runs a grid to its end, or to its first fault. */
AttnStatus attnEmulate(const AttnEmulation *emulation);

typedef struct AttnWarnings {
  /** Kinds of fault, such as "race". */
  const char *const *kinds;
  size_t kindCount;
  /** Gets each instruction's first report, before the run returns. */
  void (*report)(void *context, const char *text);
  void *context;
} AttnWarnings;

/** The same, but faults of some kinds are only reported, if it can go on. */
AttnStatus attnEmulateWithWarnings(const AttnEmulation *emulation,
                                   const AttnWarnings *warnings);

#ifdef __cplusplus
}
#endif

#endif /* ATTN_C_EMULATOR_H */
