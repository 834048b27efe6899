//===- KvSource.h - Bringing keys and values to the tensor cores ----------===//

#ifndef ATTN_SCHEDULES_COMMON_KVSOURCE_H
#define ATTN_SCHEDULES_COMMON_KVSOURCE_H

#include "Common/KvStream.h"
#include "Common/Scheduler.h"

namespace mlir::attn::schedules {

/// The rings of K and V, and the roles that fill them. A kernel says in which
/// order it wants its chunks, and then waits for each.
class KvSource {
public:
  struct Config {
    /// One ring for both, or one each if only V is converted.
    void shareRing(const Problem &problem, const Chunk &key,
                   const Chunk &value);

    /// These are the same if there is one ring.
    KvStream::Config &keys() { return streams.front(); }
    KvStream::Config &values() { return streams.back(); }
    const Chunk &keyChunk() const { return streams.front().chunks.front(); }
    const Chunk &valueChunk() const { return streams.back().chunks.back(); }

    int64_t bytes(const Problem &problem) const;
    /// Adds stages to each ring in turn, up to `most`, while they fit in
    /// `room`.
    void deepen(const Problem &problem, int64_t room, int64_t most);

    SmallVector<KvStream::Config, 2> streams;
    KvStream::Policy policy;
    /// Whether each ring has roles of its own, so that neither waits behind
    /// the other's slot.
    bool separateRoles = false;
    Role::Options loader{.warps = 1}, converter{.warps = 1};
  };

  KvSource(const Problem &problem, const Config &config);

  /// What one role does to fill the rings.
  class Feed {
  public:
    /// Does nothing for a chunk that is another role's.
    void operator()(Side side, const ChunkPosition &position) const;
    bool loadsKeys() const;

  private:
    friend KvSource;
    Feed(const KvSource &source, const WorkItem &work, Role role)
        : source(source), work(work), role(role) {}

    const KvSource &source;
    const WorkItem &work;
    Role role;
  };
  /// Runs `order` in each of the roles.
  void feed(const WorkItem &work, function_ref<void(const Feed &)> order) const;

  Role keyLoader() const { return supplies.front().loader; }

  Slot wait(Side side, const Expr &ring = {}) const {
    return supplyOf(side).stream.ring.wait(ring);
  }
  /// The chunk of K in a slot, transposed for its product with Q.
  Factor keysIn(const Slot &slot, int64_t substage = 0) const;
  Smem valuesIn(const Slot &slot) const;
  /// All the chunks of a stage of K.
  Smem keyStage(const Slot &slot) const {
    return supplies.front().stream.ring[slot];
  }

private:
  struct Supply {
    KvStream stream;
    Role loader, converter;
  };
  const Supply &supplyOf(Side side) const {
    return side == Side::Key ? supplies.front() : supplies.back();
  }
  const Chunk &chunkOf(Side side) const {
    return side == Side::Key ? config.keyChunk() : config.valueChunk();
  }

  const Config &config;
  SmallVector<Supply, 2> supplies;
  SmallVector<Role> roles;
};

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_COMMON_KVSOURCE_H
