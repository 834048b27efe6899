//===- KvStream.h - One ring of keys or values ----------------------------===//

#ifndef ATTN_SCHEDULES_COMMON_KVSTREAM_H
#define ATTN_SCHEDULES_COMMON_KVSTREAM_H

#include "Common/BlockSequence.h"
#include "Common/Ring.h"

namespace mlir::attn::schedules {

enum class Side : uint8_t { Key, Value };

/// What one slot holds: some keys' rows of K or V, and some of their columns.
struct Chunk {
  Side side;
  int64_t keys;
  int64_t columns;
};

/// Where a chunk lies in its block, and where it goes.
struct ChunkPosition {
  KeyBlock block;
  Expr row = 0;
  Expr column = 0;
  int64_t substage = 0;
  Expr ring = {};
};

/// A ring of chunks. TMA fills it, whether the keys are dense, packed or paged,
/// unless the problem `gathers` them. If they must be widened for the tensor
/// cores, a ring of raw chunks is filled instead, which other warps convert.
class KvStream {
public:
  struct Config {
    bool converts(const Problem &problem) const;
    int64_t bytes(const Problem &problem) const;
    /// Adds stages, up to `most` of them, to the ring that is loaded. Gives the
    /// bytes that are then left of `room`.
    int64_t deepen(const Problem &problem, int64_t room, int64_t most);

    /// Every kind of chunk that it may hold.
    SmallVector<Chunk, 2> chunks;
    int64_t stages = 2;
    int64_t rawStages = 2;
    /// How many chunks lie side by side in a stage.
    int64_t substages = 1;
    int64_t rings = 1;
  };

  /// How chunks are loaded.
  struct Policy {
    /// `Cluster` multicasts each chunk; `Pair` signals the leader.
    Scope scope = Scope::CTA;
    Eviction eviction = Eviction::Normal;
    /// How many steps before its load a chunk is fetched into L2, if any.
    int64_t prefetch = 0;
    /// Whether the first page numbers are read before their slot is free, at
    /// the cost of a second copy of the code that loads pages.
    bool readsPagesAhead = true;
    /// Clipping a copy takes longer than starting it, and fp8 leaves half the
    /// time for each. With this, pages that are to be widened are clipped only
    /// in the chunk where the keys end.
    bool sparesClipping = false;
  };

  KvStream(const Twine &name, const Problem &problem, Config config,
           Policy policy);

  bool converts() const { return config.converts(problem); }

  void load(const Tile &tile, const BlockSequence &blocks, const Chunk &chunk,
            const ChunkPosition &position) const;
  /// Instead of `load`, in a role of so many warps. The chunk's column is
  /// known.
  void gather(const Tile &tile, const BlockSequence &blocks, const Chunk &chunk,
              const ChunkPosition &position, int64_t warps) const;
  void convert(const Chunk &chunk, const ChunkPosition &position) const;

  /// The chunk in a slot of `ring`.
  Smem chunkIn(const Slot &slot, const Chunk &chunk, int64_t substage) const;

  Ring ring;

private:
  void prefetch(const Tile &tile, const BlockSequence &blocks,
                const Chunk &chunk, const ChunkPosition &position) const;

  const Problem &problem;
  Config config;
  Policy policy;
  Ring raw;
};

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_COMMON_KVSTREAM_H
