//===- History.h - What has happened, and who knows that it has -----------===//
//
// Happens-before without clocks. Each event that a later one may have to follow
// records who is known to come after it. Signals pass that on to barriers, and
// waits from barriers to actors. A newer event replaces those it stands for, so
// a history has a bounded size however long the kernel runs.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_ANALYSIS_HISTORY_H
#define ATTN_ANALYSIS_HISTORY_H

#include "Symmetry.h"

namespace mlir::attn::protocol {

/// A set of warps and barriers.
class Knowers {
public:
  /// The actor's first warp, which starts its TMA copies and SM100's MMAs.
  static int firstWarp(int actor) { return actor; }
  static int allWarps(int actor) { return kMostActors + actor; }
  /// Whoever waits for the barrier's current phase.
  static int nextPhase(int barrier) { return 2 * kMostActors + 2 * barrier; }
  /// Whoever waits for the phase that ended last.
  static int lastPhase(int barrier) { return nextPhase(barrier) + 1; }

  bool has(int knower) const { return words[knower / 64] >> knower % 64 & 1; }
  void add(int knower) { words[knower / 64] |= uint64_t(1) << knower % 64; }
  void remove(int knower) {
    words[knower / 64] &= ~(uint64_t(1) << knower % 64);
  }
  void set(int knower, bool knows) { knows ? add(knower) : remove(knower); }
  void addActor(int actor) {
    add(firstWarp(actor));
    add(allWarps(actor));
  }
  /// One bit for each actor whose every warp is in it.
  uint64_t getWholeActors() const { return words[1]; }

  void unite(const Knowers &other);
  /// Says whether that removed any.
  bool intersect(const Knowers &other);

private:
  static_assert(kMostActors == 64);
  uint64_t words[2 + 2 * kMostBarriers / 64] = {};
};

struct Event {
  enum Kind : uint8_t {
    /// `subject` is a footprint.
    Accessed,
    // For the rest, `subject` is a barrier.
    /// Its last phase ended, or the one before that.
    PhaseEnded,
    EarlierPhaseEnded,
    /// The actor's wait for its last phase passed.
    WaitPassed,
    /// The actor raised the bytes that its current phase waits for.
    BytesAnnounced,
    /// The actor's signal `by mma` arrived.
    MmaSignalled,
  };
  static constexpr int8_t kNotInFlight = -1;

  Kind kind = Accessed;
  Access access = Access::Read;
  uint8_t actor = 0;
  /// Whose memory is accessed.
  uint8_t cta = 0;
  /// While its actor has yet to wait for it, how many groups came after it.
  int8_t age = kNotInFlight;
  /// Whether each of the actor's threads knows of its own part.
  bool isLocal = false;
  /// For a multicast, which writes only its sender's share of the footprint.
  bool isShare = false;
  /// As in `Instruction`.
  uint8_t depth = 0;
  int subject = 0;
  const Instruction *origin = nullptr;
  Knowers knowers;

  /// Orders events by all but their origin and knowers.
  uint64_t getKey() const;
};

class History {
public:
  /// Records an access, unless it races with the event that is returned.
  const Event *access(Program &program, Event event);
  void add(const Program &program, Event event);

  /// Passes on what an actor's warps, or only the first, know.
  void publish(int actor, bool allWarps, int knower);
  /// Tells a barrier of all of the actor's SM100 MMAs.
  void publishMmas(int actor, int knower);
  void learn(int actor, int knower);
  void sync(int actor);
  void endPhase(int barrier, bool keepEarlier, const Instruction &cause);

  void startGroup(int actor, Access access, int oldest);
  void finish(const Program &program, int actor, const Instruction &wait);
  void converge(int actor, uint8_t depth);

  /// An event of that kind on `barrier` which `knower` does not know.
  const Event *findUnknown(Event::Kind kind, int barrier, int knower) const;
  /// Removes the events of that kind on `barrier` which `knower` knows.
  void removeKnown(Event::Kind kind, int barrier, int knower);
  const Event *find(Event::Kind kind, int barrier) const;
  ArrayRef<Event> getEvents() const { return events; }

  /// Knows what a barrier can tell whom.
  class Audience {
  public:
    explicit Audience(const Program &program);

  private:
    friend class History;
    /// The barriers that have no waiter but these actors.
    const Knowers &getBarriersOf(uint64_t actors);

    uint64_t everyone = 0;
    std::vector<uint64_t> waiters;
    std::map<uint64_t, Knowers> barriers;
  };

  /// Renames a ring's barriers and buffers. In Symmetry.cpp.
  void rotate(const SymmetricRing &ring, int steps, Footprints &footprints);
  /// Removes distinctions that cannot matter, and sorts the events.
  void normalise(Audience &audience);
  /// For normal histories: keeps only the order that `other` has too. Says
  /// whether any was lost.
  bool weaken(const History &other);

private:
  void fenceKnownWrites(int actor);

  std::vector<Event> events;
};

} // namespace mlir::attn::protocol

#endif // ATTN_ANALYSIS_HISTORY_H
