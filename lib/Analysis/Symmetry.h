//===- Symmetry.h - Rings whose stages are all alike ----------------------===//
//
// If a ring's buffers are reached only through its slots, nothing tells one of
// its stages from another. A state then has the same future as that in which
// all of the ring's cursors, barriers and buffers are rotated by some stages.
// So a proof need not follow every combination of the positions of its rings.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_ANALYSIS_SYMMETRY_H
#define ATTN_ANALYSIS_SYMMETRY_H

#include "Program.h"

namespace mlir::attn::protocol {

/// One ring of a pipeline, in all CTAs.
struct SymmetricRing {
  /// The ring's stages of one region of shared memory.
  struct Buffers {
    int address, stageBytes;
  };

  /// Where something lies after a rotation by `steps` slots, which must be
  /// whole stages. What is not part of the ring stays where it is.
  int rotateBarrier(int barrier, int steps) const;
  int rotateAddress(int address, int steps) const;

  int slots, substages;
  SmallVector<int> cursors;
  /// The barrier of its first slot, on each side and in each CTA.
  SmallVector<int> firstBarriers;
  SmallVector<Buffers> buffers;
};

std::vector<SymmetricRing> findSymmetricRings(const Program &program);

} // namespace mlir::attn::protocol

#endif // ATTN_ANALYSIS_SYMMETRY_H
