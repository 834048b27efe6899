//===- Order.cpp - Happens-before, as vector clocks -----------------------===//

#include "Machine/Order.h"

#include "Support/Simd.h"
#include "llvm/ADT/STLExtras.h"

namespace attn::emulator {

void Ticks::raiseLanes(uint32_t first, LaneMask lanes, Tick tick) {
  if (entries.size() < first + std::bit_width(lanes))
    entries.resize(first + std::bit_width(lanes));
  for (unsigned lane : SetBits(lanes))
    entries[first + lane] = std::max(entries[first + lane], tick);
}

void Ticks::join(const Ticks &other) {
  if (entries.size() < other.entries.size())
    entries.resize(other.entries.size());
  simd::join(entries.data(), other.entries.data(), other.entries.size());
}

void Knowledge::join(const Knowledge &other) {
  accesses.join(other.accesses);
  fenced.join(other.fenced);
  facts.join(other.facts);
}

const Knowledge &WarpOrder::of(unsigned lane) const {
  return llvm::find_if(
             views, [&](const View &view) { return hasLane(view.lanes, lane); })
      ->known;
}

void WarpOrder::collect(LaneMask lanes,
                        llvm::SmallVectorImpl<const Knowledge *> &into) const {
  for (const View &view : views)
    if ((view.lanes & lanes) != 0)
      into.push_back(&view.known);
}

void WarpOrder::update(LaneMask lanes,
                       llvm::function_ref<void(Knowledge &)> change) {
  lanes = widen(lanes);
  for (size_t i = 0, count = views.size(); i < count; ++i) {
    if ((views[i].lanes & lanes) == 0)
      continue;
    if (LaneMask others = views[i].lanes & ~lanes) {
      views[i].lanes &= lanes;
      views.push_back({others, views[i].known});
    }
    change(views[i].known);
  }
}

void WarpOrder::learn(LaneMask lanes, uint32_t fact, Tick reached) {
  update(lanes, [&](Knowledge &known) { known.facts.raise(fact, reached); });
}

void WarpOrder::release(LaneMask lanes, Knowledge &into, Ordering ordering) {
  lanes = widen(lanes);
  for (const View &view : views) {
    if ((view.lanes & lanes) == 0)
      continue;
    if (ordering == Ordering::Relaxed)
      into.facts.join(view.known.facts);
    else
      into.join(view.known);
  }
  if (ordering == Ordering::Relaxed)
    into.join(atLastFence);
  else
    into.accesses.raiseLanes(warp * warpSize, lanes, tick);
  into.facts.raise(factOf(warp), advance());
}

void WarpOrder::acquire(LaneMask lanes, const Knowledge &from,
                        Ordering ordering) {
  if (ordering == Ordering::ReleaseAcquire)
    return update(lanes, [&](Knowledge &known) { known.join(from); });
  update(lanes, [&](Knowledge &known) { known.facts.join(from.facts); });
  atNextFence.join(from);
}

void WarpOrder::meet(LaneMask lanes, Ordering ordering) {
  lanes = widen(lanes);
  if (ordering == Ordering::Relaxed) {
    if (views.size() == 1)
      return;
    Ticks facts;
    update(lanes, [&](Knowledge &known) { facts.join(known.facts); });
    return update(lanes, [&](Knowledge &known) { known.facts = facts; });
  }
  update(lanes, [](Knowledge &) {});
  View *merged = nullptr;
  for (View &view : views) {
    if ((view.lanes & lanes) == 0)
      continue;
    if (merged) {
      merged->known.join(view.known);
      view.lanes = 0;
    } else {
      merged = &view;
    }
  }
  merged->lanes = lanes;
  merged->known.accesses.raiseLanes(warp * warpSize, lanes, advance());
  llvm::erase_if(views, [](const View &view) { return view.lanes == 0; });
}

void WarpOrder::fence(LaneMask lanes) {
  acquire(lanes, atNextFence, Ordering::ReleaseAcquire);
  release(lanes, atLastFence, Ordering::ReleaseAcquire);
}

// A view thus learns of its other lanes' fences, which is harmless: an access
// must also be among `accesses` to count as ordered.
void WarpOrder::fenceProxy(LaneMask lanes) {
  Tick covered = advance();
  update(lanes, [&](Knowledge &known) {
    known.fenced.join(known.accesses);
    known.fenced.raiseLanes(warp * warpSize, lanes, covered);
  });
}

} // namespace attn::emulator
