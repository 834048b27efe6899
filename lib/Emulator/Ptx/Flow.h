//===- Flow.h - What a kernel's control flow tells --------------*- C++ -*-===//

#ifndef ATTN_EMULATOR_PTX_FLOW_H
#define ATTN_EMULATOR_PTX_FLOW_H

#include "Ptx/Module.h"

namespace attn::emulator {

/// Sets each branch's `join` to its immediate post-dominator, which is where a
/// GPU brings divergent lanes together again.
void findJoins(Kernel &kernel);

/// Lets short-lived registers share slots. Compilers name thousands of them,
/// and a small register file is quicker to start and stays in the cache.
void shareSlots(Kernel &kernel);

} // namespace attn::emulator

#endif // ATTN_EMULATOR_PTX_FLOW_H
