//===- Parts.cpp - What both raisings fill in to make an attn.attention ---===//

#include "Parts.h"

using namespace mlir;
using namespace mlir::attn;
using namespace mlir::attn::raising;
using staged::builder;

static void fillRegion(Region &region, const Parts::Body &body, Type result) {
  if (!body)
    return;
  OpBuilder::InsertionGuard guard(builder());
  Block *block = builder().createBlock(&region);
  Coordinates at;
  if (result.isF32())
    at.score = block->addArgument(result, builder().getLoc());
  for (staged::Expr *index : {&at.batch, &at.head, &at.query, &at.key})
    *index = block->addArgument(builder().getI32Type(), builder().getLoc());
  YieldOp::create(builder(), body(at).as(result));
}

Value Parts::emit() const {
  Value none;
  auto op = AttentionOp::create(
      builder(), output.getType(), query, key, value, output, /*lse=*/none,
      scale, /*cu_seqlens_q=*/none, /*cu_seqlens_k=*/none, /*seqlens_k=*/none,
      /*page_table=*/none, windowLeft, windowRight, softcap, /*sinks=*/none,
      /*q_descale=*/none, /*k_descale=*/none, /*v_descale=*/none,
      /*num_splits=*/none, /*max_seqlen_q=*/none, /*max_seqlen_k=*/none, causal,
      topLeft, headsFirst, /*value_in_key=*/false);
  fillRegion(op.getScore(), score, builder().getF32Type());
  fillRegion(op.getMask(), mask, builder().getI1Type());
  return op.getResult(0);
}
