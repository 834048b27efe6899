//===- Interfaces.cpp - What upstream's passes ask of the host ops --------===//

#include "Rewrites.h"
#include "mlir/Dialect/Bufferization/IR/BufferDeallocationOpInterface.h"
#include "mlir/Transforms/InliningUtils.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::bufferization;

namespace {
/// For an op that makes no buffer to free, frees none and passes none on.
template <typename Op>
struct OwnsNothing
    : BufferDeallocationOpInterface::ExternalModel<OwnsNothing<Op>, Op> {
  FailureOr<Operation *> process(Operation *op, DeallocationState &,
                                 const DeallocationOptions &) const {
    return op;
  }
};

struct Inliner : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;
  using DialectInlinerInterface::isLegalToInline;

  /// A function that takes from the workspace becomes one launch plan, so it is
  /// not inlined.
  bool isLegalToInline(Operation *op, Region *, bool,
                       IRMapping &) const override {
    return isa<AttentionOpInterface, LaunchOp, RoundedOp, SmCountOp, YieldOp>(
        op);
  }
};
} // namespace

void attn::registerInterfaces(DialectRegistry &registry) {
  registerBufferization(registry);
  registerTiling(registry);
  registry.addExtension(+[](MLIRContext *context, AttnDialect *dialect) {
    AttentionOp::attachInterface<OwnsNothing<AttentionOp>>(*context);
    AttentionBackwardOp::attachInterface<OwnsNothing<AttentionBackwardOp>>(
        *context);
    LaunchOp::attachInterface<OwnsNothing<LaunchOp>>(*context);
    WorkspaceOp::attachInterface<OwnsNothing<WorkspaceOp>>(*context);
    dialect->addInterfaces<Inliner>();
  });
}
