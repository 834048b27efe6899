//===- Barrier.cpp - Barriers and fences ----------------------------------===//

#include "Instructions/Instructions.h"

#include "Machine/Report.h"

namespace attn::emulator {

static unsigned threadsExpected(const Cta &cta, const NamedBarrier &barrier) {
  return barrier.threads != 0 ? barrier.threads : cta.liveWarps * warpSize;
}

static void completeIfDue(Cta &cta, NamedBarrier &barrier) {
  if (!barrier.round ||
      barrier.arrivals.size() * warpSize < threadsExpected(cta, barrier))
    return;
  if (barrier.threads == 0)
    barrier.round->known.join(cta.atExit);
  std::exchange(barrier.round, nullptr)->complete = true;
  barrier.lastArrivals = std::exchange(barrier.arrivals, {});
}

static std::shared_ptr<NamedBarrier::Round> arrive(Step &step, uint32_t id,
                                                   uint32_t threads) {
  NamedBarrier &barrier = step.cta.namedBarriers[id];
  Mark mark = step.mark();
  for (const Mark &other : barrier.arrivals) {
    // An H100 counts both, and FlashAttention-4's backward pass relies on that.
    if (other.fact == mark.fact && step.cluster.strict)
      step.cluster.report(
          Fault::Barrier,
          "a warp arrives twice in one round of named barrier {}\n"
          "  first at {}",
          id, describe(step.cluster, other.site));
    if (threads != barrier.threads &&
        threadsExpected(step.cta, barrier) !=
            (threads != 0 ? threads : step.cta.liveWarps * warpSize))
      fault(Fault::Barrier,
            "named barrier {} is given {} threads here, but {} elsewhere\n"
            "  elsewhere is {}",
            id, threads, threadsExpected(step.cta, barrier),
            describe(step.cluster, other.site));
  }
  const Ticks &facts = step.warp.order.of(firstLane(step.lanes)).facts;
  for (const Mark &other : barrier.lastArrivals)
    if (other.fact != mark.fact && facts[other.fact] < other.tick)
      step.cluster.report(
          Fault::Barrier,
          "nothing orders this arrival at named barrier {} after its last "
          "round, so it could be counted there\n  that round had {}",
          id, describe(step.cluster, other.site));

  if (!barrier.round)
    barrier.round = std::make_shared<NamedBarrier::Round>();
  std::shared_ptr<NamedBarrier::Round> round = barrier.round;
  barrier.threads = threads;
  barrier.arrivals.push_back(mark);
  step.warp.order.release(step.lanes, round->known, Ordering::ReleaseAcquire);
  completeIfDue(step.cta, barrier);
  return round;
}

static Handler decodeNamedBarrier(Decoder &decoder) {
  enum : uint8_t { Sync, Arrive, Reduce };
  enum : uint8_t { Count, All, Any };
  decoder.ignore({"cta", "aligned"});
  unsigned action = decoder.takeOne({"sync", "arrive", "red"});
  unsigned tally = Count;
  Value result, count, vote;
  if (action == Reduce) {
    tally = decoder.takeOne({"popc", "and", "or"});
    decoder.require({tally == Count ? "u32" : "pred"});
    result = decoder.def(tally == Count ? b32Type : predicateType);
  } else {
    decoder.instruction.meeting =
        action == Sync ? Meeting::NamedBarrier : Meeting::None;
  }
  Value number = decoder.use(b32Type);
  if (action == Arrive ||
      (!decoder.done() &&
       !decoder.registerType(decoder.peek()).value_or(b32Type).isPredicate()))
    count = decoder.use(b32Type);
  if (action == Reduce)
    vote = decoder.use(predicateType);
  decoder.instruction.convergence = Convergence::Live;

  return [=](Step &step) {
    uint32_t id = step.uniform(number);
    uint32_t threads = count ? step.uniform(count) : 0;
    if (id >= step.cta.namedBarriers.size())
      fault(Fault::Barrier, "there is no named barrier {}; the last is {}", id,
            step.cta.namedBarriers.size() - 1);
    if (threads % warpSize != 0 || (action == Arrive && threads == 0))
      fault(Fault::Barrier,
            "a named barrier's thread count is a positive multiple of 32, not "
            "{}",
            threads);
    step.traced = {id, threads};
    std::shared_ptr<NamedBarrier::Round> round = arrive(step, id, threads);
    if (action == Arrive)
      return;
    if (vote) {
      step.requireDefined(vote, step.lanes);
      round->votes += std::popcount(step.test(vote));
      round->voters += std::popcount(step.lanes);
    }
    const Cta &cta = step.cta;
    step.waitFor({[round] { return round->complete; },
                  [&cta, id] {
                    const NamedBarrier &barrier = cta.namedBarriers[id];
                    return text("named barrier {}, which has {} of {} threads",
                                id, barrier.arrivals.size() * warpSize,
                                threadsExpected(cta, barrier));
                  },
                  [round, result, tally](Step &resumed) {
                    resumed.warp.order.acquire(resumed.lanes, round->known,
                                               Ordering::ReleaseAcquire);
                    if (result)
                      resumed.fill(result, std::array<uint32_t, 3>{
                                               round->votes,
                                               round->votes == round->voters,
                                               round->votes != 0}[tally]);
                  }});
  };
}

static unsigned countLiveWarps(const Cluster &cluster) {
  unsigned count = 0;
  for (const Cta &cta : cluster.ctas)
    count += cta.liveWarps;
  return count;
}

static void completeIfDue(Cluster &cluster) {
  ClusterBarrier &barrier = cluster.barrier;
  if (barrier.arrivals == 0 || barrier.arrivals < countLiveWarps(cluster))
    return;
  for (const Cta &cta : cluster.ctas)
    barrier.gathered.join(cta.atExit);
  barrier.published = barrier.gathered;
  barrier.arrivals = 0;
  ++barrier.round;
}

void leaveBarriers(Warp &warp) {
  for (NamedBarrier &barrier : warp.cta.namedBarriers)
    completeIfDue(warp.cta, barrier);
  Cluster &cluster = warp.cta.cluster;
  if (warp.clusterRound == cluster.barrier.round)
    --cluster.barrier.arrivals;
  completeIfDue(cluster);
}

static void enterRound(Step &step, Ordering ordering) {
  ClusterBarrier &barrier = step.cluster.barrier;
  step.warp.clusterRound = barrier.round;
  ++step.warp.clusterWaitsOwed;
  step.warp.order.release(step.lanes, barrier.gathered, ordering);
  ++barrier.arrivals;
  completeIfDue(step.cluster);
}

/// Waits for the end of the round that the warp last arrived in.
static void awaitRound(Step &step, llvm::unique_function<void(Step &)> finish) {
  const Cluster &cluster = step.cluster;
  step.waitFor({[&cluster, round = step.warp.clusterRound] {
                  return cluster.barrier.round > round;
                },
                [&cluster] {
                  return text("the cluster barrier, which has {} of {} warps",
                              cluster.barrier.arrivals,
                              countLiveWarps(cluster));
                },
                std::move(finish)});
}

static void arriveAtCluster(Step &step, Ordering ordering) {
  if (step.warp.clusterWaitsOwed == 0)
    return enterRound(step, ordering);
  if (step.cluster.strict)
    step.cluster.report(
        Fault::Barrier,
        "a warp arrives at the cluster barrier twice without waiting");
  // An H100 holds the second arrival back until the first one's round ends.
  awaitRound(step,
             [ordering](Step &resumed) { enterRound(resumed, ordering); });
}

static void waitForCluster(Step &step) {
  if (step.warp.clusterWaitsOwed == 0)
    fault(Fault::Barrier,
          "a warp waits at the cluster barrier without arriving");
  awaitRound(step, [](Step &resumed) {
    --resumed.warp.clusterWaitsOwed;
    resumed.warp.order.acquire(resumed.lanes, resumed.cluster.barrier.published,
                               Ordering::ReleaseAcquire);
  });
}

static Handler decodeBarrier(Decoder &decoder) {
  decoder.instruction.effect = Effect::Synchronize;
  if (decoder.take("warp")) {
    decoder.require({"sync"});
    decoder.memberMask();
    decoder.instruction.meeting = Meeting::WarpBarrier;
    return [](Step &step) {
      step.warp.order.meet(step.lanes, Ordering::ReleaseAcquire);
    };
  }
  if (!decoder.take("cluster"))
    return decodeNamedBarrier(decoder);
  decoder.take("aligned");
  decoder.instruction.convergence = Convergence::Live;
  if (decoder.takeOne({"wait", "arrive"}) == 0) {
    decoder.take("acquire");
    return waitForCluster;
  }
  return [ordering = takeOrdering(decoder)](Step &step) {
    arriveAtCluster(step, ordering);
  };
}

static Handler decodeFence(Decoder &decoder) {
  decoder.ignore({"sc", "gl"});
  takeOrdering(decoder);
  if (decoder.take("mbarrier_init"))
    return [](Step &step) {
      for (Mbarrier &barrier : llvm::make_second_range(step.cta.mbarriers))
        barrier.fenceInitialization(step.warp.index);
    };
  decoder.takePrefixed("sync_restrict::");
  if (!decoder.take("proxy"))
    return [](Step &step) { step.warp.order.fence(step.lanes); };

  // Only shared memory is checked for missing proxy fences.
  enum : uint8_t { Async, AsyncOneWay, TensorMaps, Alias };
  unsigned proxy = decoder.takeOne(
      {"async", "async::generic", "tensormap::generic", "alias"});
  if (proxy == TensorMaps && !decoder.done()) {
    decoder.address(Space::Generic);
    decoder.immediate(128, 128);
  }
  if (proxy >= TensorMaps || decoder.takeSpace() == Space::Global)
    return doNothing();
  return [](Step &step) { step.warp.order.fenceProxy(step.lanes); };
}

void addBarrierInstructions(DecodeTable &table) {
  table["bar"] = table["barrier"] = decodeBarrier;
  table["fence"] = table["membar"] = decodeFence;
}

} // namespace attn::emulator
