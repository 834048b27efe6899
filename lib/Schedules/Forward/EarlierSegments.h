//===- EarlierSegments.h - Merging segments inside a main loop ------------===//

#ifndef ATTN_SCHEDULES_FORWARD_EARLIERSEGMENTS_H
#define ATTN_SCHEDULES_FORWARD_EARLIERSEGMENTS_H

#include "Common/Segments.h"
#include "Forward/Output.h"

namespace mlir::attn::schedules {

/// The merged result of a tile's segments so far, for a kernel with room for it
/// in shared memory. Such a kernel takes several segments as one work item, and
/// its products keep running from one to the next. The bits are those that
/// `Output` gives when each segment is a work item.
class EarlierSegments {
public:
  /// `storage` is an f32 tile like the output, which only this role uses.
  EarlierSegments(const Rows &rows, const BlockSequence &blocks,
                  OnlineSoftmax &softmax, const Expr &scale, Smem storage);

  /// The end of a segment whose output may still be in flight.
  struct Handover {
    Expr isDue;
    /// As in `Merge`.
    Expr kept, added;
  };
  /// Before the softmax sees a block other than the first. If the block starts
  /// a segment, the softmax starts again.
  Handover prepareFor(const KeyBlock &block);
  /// If that is due: takes the ended segment's output, and leaves zeros.
  void take(const Handover &handover, Var &output);

  /// Merges the last segment's `output`, and gives the sum of the whole row.
  RowSum finish(Var &output);

private:
  Expr merge(const Expr &output, const Expr &kept, const Expr &added) const;

  OnlineSoftmax &softmax;
  Expr scale;
  Smem storage;
  SegmentCursor cursor;
  Var isStored = false;
  Var reference, total;
};

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_FORWARD_EARLIERSEGMENTS_H
