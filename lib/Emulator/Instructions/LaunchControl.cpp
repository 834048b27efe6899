//===- LaunchControl.cpp - Taking over clusters that have not started -----===//

#include "Instructions/BulkCopy.h"

#include <cstring>

namespace attn::emulator {

namespace {
/// The answer to a request for another cluster's work.
struct CancelResponse {
  Dim3 firstCta;
  uint32_t succeeded;
};
} // namespace

static Handler decodeTryCancel(Decoder &decoder) {
  decoder.require({"async", "mbarrier::complete_tx::bytes"});
  Space space = decoder.takeSpace().value_or(Space::Generic);
  Destination destination{decoder.address(space), decoder.address(space)};
  destination.toAllCtas = decoder.take("multicast::cluster::all");
  decoder.kernel.cancelsClusters = true;
  decoder.instruction.effect = Effect::Synchronize;
  return perThread([=](Step &step) {
    if (step.cta.hasSeenCancelFail)
      fault(Fault::IllegalInstruction,
            "a CTA tries to cancel a cluster after it has seen a try fail");
    Grid &grid = step.cluster.grid;
    CancelResponse response = {};
    // A failure is final, so some clusters get to start by themselves.
    step.cluster.cancelsFail |=
        !step.cluster.clock && step.cluster.random(4) == 0;
    if (!step.cluster.cancelsFail && grid.nextCluster < grid.clusters)
      response = {grid.ctaId(grid.nextCluster++, 0), 1};
    Payload payload(sizeof(response));
    std::memcpy(payload.data.data(), &response, sizeof(response));
    destination.receive(step, pieceBytes, payload);
  });
}

Handler decodeClusterLaunchControl(Decoder &decoder) {
  decoder.requireTarget({"sm_1"});
  decoder.require({"b128"});
  if (decoder.take("try_cancel"))
    return decodeTryCancel(decoder);
  decoder.require({"query_cancel"});
  constexpr unsigned statusWord = 3;
  unsigned first = statusWord;
  Values results;
  if (decoder.take("is_canceled")) {
    decoder.require({"pred"});
    results = {decoder.def(predicateType)};
  } else {
    decoder.require({"b32"});
    std::optional<unsigned> axis = decoder.takeAny(
        {"get_first_ctaid::x", "get_first_ctaid::y", "get_first_ctaid::z"});
    if (!axis)
      decoder.require({"get_first_ctaid", "v4"});
    first = axis.value_or(0);
    results = decoder.defs(b32Type, axis ? 1 : 4);
  }
  Value response = decoder.use(b128Type);
  return [=](Step &step) {
    for (auto [i, result] : llvm::enumerate(results))
      step.words(result).assign(step.words(response, first + i), step.lanes);
    if (first == statusWord)
      for (unsigned lane : SetBits(step.lanes))
        step.cta.hasSeenCancelFail |=
            step.words(response, statusWord).values[lane] == 0;
  };
}

} // namespace attn::emulator
