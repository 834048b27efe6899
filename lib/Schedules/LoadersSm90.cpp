//===- LoadersSm90.cpp - The warps that feed an SM90 kernel ---------------===//

#include "LoadersSm90.h"

using namespace mlir;

namespace mlir::attn::schedules {

Loaders::Loaders(const KvRing &keyRing, const KvRing *valueRing,
                 int64_t registers, int64_t warpgroups)
    : keys{&keyRing}, values{valueRing} {
  auto declare = [&](const Twine &name, int64_t warps) {
    return Role(name, {.warps = warps, .registers = registers});
  };
  keys.load = declare("load_k", 1);
  if (valueRing)
    values.load = declare("load_v", 1);
  bool convertsValues = valueRing && valueRing->converts();
  int64_t converters = keyRing.converts() + convertsValues;
  queries = converters ? keys.load : declare("load_q", 1);
  if (!converters)
    return;
  // A role of four warps or more would start a warpgroup of its own.
  int64_t spare = warpgroups * kWarpgroupWarps - (valueRing ? 2 : 1);
  int64_t warps = std::min(spare / converters, kWarpgroupWarps - 1);
  if (keyRing.converts())
    keys.convert = declare("convert_k", warps);
  if (convertsValues)
    values.convert = declare("convert_v", warps);
}

void Loaders::feed(const Work &work, const Stream &stream, Order order) {
  auto walk = [&](Role role, Visit visit) {
    on(role, [&] {
      loop(0, work.steps,
           [&](const Expr &step) { order(work.key(step), visit); });
    });
  };
  walk(stream.load, [&](const Chunk &chunk, const KvRing::Place &place) {
    stream.ring->load(work, chunk, place);
  });
  if (stream.ring->converts())
    walk(stream.convert, [&](const Chunk &chunk, const KvRing::Place &place) {
      stream.ring->convert(chunk, place);
    });
}

void Loaders::feed(const Work &work, Body loadQueries, Order keyOrder,
                   Order valueOrder) const {
  on(queries, [&] { when(work.steps > 0, loadQueries); });
  feed(work, keys, keyOrder);
  if (values.ring)
    feed(work, values, valueOrder);
}

} // namespace mlir::attn::schedules
