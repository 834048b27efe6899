//===- KvStream.cpp - One ring of keys or values --------------------------===//

#include "Common/KvStream.h"
#include "Common/GatheredRow.h"
#include "Common/KeyList.h"

#include <numeric>

namespace mlir::attn::schedules {

static Type getOperandElement(const Problem &problem, const Chunk &chunk) {
  return chunk.side == Side::Key ? problem.operand : problem.weight;
}

static SmemType getRawType(const Problem &problem, const Chunk &chunk) {
  return swizzled(chunk.keys, chunk.columns,
                  chunk.side == Side::Key ? problem.storedKey
                                          : problem.storedValue);
}

static SmemType getOperandType(const Problem &problem, const Chunk &chunk) {
  return swizzled(chunk.keys, chunk.columns, getOperandElement(problem, chunk));
}

/// A type with room for any of the chunks.
static SmemType getSlotType(const Problem &problem, ArrayRef<Chunk> chunks,
                            SmemType typeOf(const Problem &, const Chunk &)) {
  auto types = llvm::map_to_vector(
      chunks, [&](const Chunk &chunk) { return typeOf(problem, chunk); });
  if (llvm::all_equal(types))
    return types.front();
  int64_t bytes = *llvm::max_element(
      llvm::map_to_vector(types, std::mem_fn(&SmemType::getBytes)));
  Type element = types.front().getElementType();
  return swizzled(bytes / 128, 1024 / element.getIntOrFloatBitWidth(), element);
}

bool KvStream::Config::converts(const Problem &problem) const {
  return chunks.front().side == Side::Key ? problem.widensKeys()
                                          : problem.widensValues();
}

int64_t KvStream::Config::bytes(const Problem &problem) const {
  int64_t operands = getSlotType(problem, chunks, getOperandType).getBytes();
  int64_t raw = getSlotType(problem, chunks, getRawType).getBytes();
  return rings * (stages * substages * operands +
                  (converts(problem) ? rawStages * raw : 0));
}

int64_t KvStream::Config::deepen(const Problem &problem, int64_t room,
                                 int64_t most) {
  int64_t &depth = converts(problem) ? rawStages : stages;
  room += bytes(problem);
  while (depth < most) {
    ++depth;
    if (bytes(problem) > room) {
      --depth;
      break;
    }
  }
  return room - bytes(problem);
}

KvStream::KvStream(const Twine &name, const Problem &problem, Config given,
                   Policy wanted)
    : problem(problem), config(std::move(given)), policy(wanted) {
  SmemType slot = getSlotType(problem, config.chunks, getOperandType);
  if (config.substages > 1)
    slot =
        SmemType::get(slot.getContext(), 0, slot.getRows(),
                      slot.getColumns() * config.substages,
                      slot.getElementType(), slot.getSwizzle(), slot.getRows());
  // Threads can keep too few loads in flight to hide HBM's latency.
  if (problem.dequantises())
    policy.prefetch = std::max<int64_t>(policy.prefetch, 1);
  // CTAs share a chunk by its slabs, and each must have some to fetch.
  if (policy.scope == Scope::Cluster &&
      getRawType(problem, config.chunks.front()).getLayout().slabs() == 1)
    policy.scope = Scope::CTA;
  bool multicasts = policy.scope == Scope::Cluster;
  ring = {name,
          slot,
          {.stages = config.stages,
           .substages = config.substages,
           .rings = config.rings,
           .scope = converts() && multicasts ? Scope::CTA : policy.scope}};
  if (converts())
    raw = {name + "_raw",
           getSlotType(problem, config.chunks, getRawType),
           {.stages = config.rawStages,
            .rings = config.rings,
            .scope = multicasts ? Scope::Cluster : Scope::CTA}};
}

Smem KvStream::chunkIn(const Slot &slot, const Chunk &chunk,
                       int64_t substage) const {
  return config.substages > 1
             ? ring[slot].columns(substage * chunk.columns, chunk.columns)
             : ring[slot].view(getOperandType(problem, chunk));
}

/// The page that holds a key, or 0 without pages.
static Expr readPage(const Tile &tile, const Expr &key) {
  const Problem &problem = tile.problem;
  if (!problem.pageTable)
    return 0;
  Expr entry = min(key / problem.pageSize, problem.pageTable.size(1) - 1);
  return problem.pageTable.load({tile.sequence.batch, entry});
}

/// `keys` rows from `key`, which lie in one page. Rows past the sequence's end
/// are clipped, since a weight of zero would not hide a NaN among them.
static Box getBox(const Tile &tile, const BlockSequence &blocks,
                  const Chunk &chunk, const Expr &page, const Expr &key,
                  int64_t keys, const Expr &column) {
  const Problem &problem = tile.problem;
  const Sequence &sequence = tile.sequence;
  Box box{chunk.side == Side::Key ? problem.key : problem.value,
          {sequence.batch, sequence.keyStart + key, tile.kvHead, column},
          {1, keys, 1, chunk.columns},
          /*clipDimension=*/1,
          problem.hasLengths() ? blocks.keyEnd() - key : Expr()};
  if (problem.pageTable) {
    box.start[0] = blocks.keyBegin().exists()
                       ? select(key < blocks.keyBegin(), -1, page)
                       : page;
    box.start[1] = key % problem.pageSize;
  } else if (problem.keyOffsets) {
    box.start.erase(box.start.begin());
    box.sides.erase(box.sides.begin());
    box.clipDimension = 0;
  }
  return box;
}

void KvStream::load(const Tile &tile, const BlockSequence &blocks,
                    const Chunk &chunk, const ChunkPosition &position) const {
  int64_t keys = std::gcd(problem.pageSize, chunk.keys);
  bool sparesClipping =
      policy.sparesClipping && converts() && keys < chunk.keys;
  // Starting more copies together is quicker, but takes more code.
  int64_t together = std::gcd(chunk.keys / keys, sparesClipping ? 8 : 4);
  Expr firstKey = position.block.firstKey + position.row;
  auto readPages = [&](const Expr &row) {
    return llvm::map_to_vector(llvm::seq(together), [&](int64_t copy) {
      return readPage(tile, firstKey + row + copy * keys);
    });
  };
  SmallVector<Expr> ahead;
  if (policy.readsPagesAhead)
    ahead = readPages(0);
  Slot slot = (converts() ? raw : ring).acquire(position.ring);
  Smem target = converts() ? raw[slot].view(getRawType(problem, chunk))
                           : chunkIn(slot, chunk, position.substage);
  auto start = [&](const Expr &row, const Expr &page, bool clips) {
    Box box = getBox(tile, blocks, chunk, page, firstKey + row, keys,
                     position.column);
    if (!clips)
      box.clipLength = {};
    tmaLoad(box, target.rows(row, keys), slot, policy.scope == Scope::Cluster,
            policy.eviction);
  };
  auto startAll = [&](const Expr &first, ArrayRef<Expr> pages) {
    for (auto [copy, page] : llvm::enumerate(pages))
      start(first + int64_t(copy) * keys, page, /*clips=*/!sparesClipping);
  };
  when(
      sparesClipping ? firstKey + chunk.keys <= blocks.keyEnd() : true,
      [&] {
        startAll(0, ahead);
        loop(std::ssize(ahead) * keys, chunk.keys, together * keys,
             [&](const Expr &row) { startAll(row, readPages(row)); });
      },
      [&] {
        loop(0, chunk.keys, keys, [&](const Expr &row) {
          start(row, readPage(tile, firstKey + row), /*clips=*/true);
        });
      });
  slot.commit();
  if (policy.prefetch)
    prefetch(tile, blocks, chunk, position);
}

void KvStream::prefetch(const Tile &tile, const BlockSequence &blocks,
                        const Chunk &chunk,
                        const ChunkPosition &position) const {
  // CTAs that share a chunk take some of its keys each.
  int64_t sharers = policy.scope == Scope::Cluster ? tile.tiling.cluster : 1;
  int64_t ownKeys = chunk.keys / sharers;
  int64_t keys = std::gcd(problem.pageSize, ownKeys);
  Expr step = position.block.step + policy.prefetch;
  when(step < blocks.count(), [&] {
    Expr first = blocks[step].firstKey + position.row;
    Expr own = sharers > 1 ? first + ctaRank() * ownKeys : first;
    loop(0, ownKeys, keys, [&](const Expr &row) {
      tmaPrefetch(getBox(tile, blocks, chunk, readPage(tile, own + row),
                         own + row, keys, position.column));
    });
  });
}

/// The row of K or V for a key of a block. It reads as zero unless the tile may
/// see it, since a weight of zero would not hide a NaN.
static NamedRow nameRow(const Tile &tile, const BlockSequence &blocks,
                        Side side, Expr key, int64_t column) {
  const Problem &problem = tile.problem;
  const Sequence &sequence = tile.sequence;
  Expr exists = key < blocks.keyEnd();
  if (blocks.keyBegin().exists())
    exists = exists & (key >= blocks.keyBegin());
  if (problem.indices) {
    key = toIndex(getListedKey(tile, key));
    exists = key >= 0;
  }
  Array array = side == Side::Key ? problem.key : problem.value;
  if (problem.keyOffsets)
    return {array, {sequence.keyStart + key, tile.kvHead}, column, exists};
  if (!problem.pageTable)
    return {array, {sequence.batch, key, tile.kvHead}, column, exists};

  key = max(key, 0);
  Var page = -1;
  when(exists, [&] {
    page = toIndex(
        problem.pageTable.load({sequence.batch, key / problem.pageSize}));
  });
  return {array,
          {page, key % problem.pageSize, tile.kvHead},
          column,
          (page >= 0) & (page < array.size(0))};
}

void KvStream::gather(const Tile &tile, const BlockSequence &blocks,
                      const Chunk &chunk, const ChunkPosition &position,
                      int64_t warps) const {
  const Parts &parts =
      chunk.side == Side::Key ? problem.keyParts : problem.valueParts;
  SmemType rawType = getRawType(problem, chunk);
  int64_t column = position.column.known().value();
  int64_t together = std::gcd(chunk.keys, warps * kWarpThreads);
  auto forEachOwnRow = [&](const KeyBlock &block,
                           function_ref<void(const NamedRow &)> visit) {
    Expr first = block.firstKey + position.row + threadId() % together;
    for (int64_t row = 0; row < chunk.keys; row += together)
      visit(nameRow(tile, blocks, chunk.side, first + row, column));
  };

  // Lists, page numbers and scales are read before the slot is free.
  std::vector<GatheredRow> rows;
  forEachOwnRow(position.block, [&](const NamedRow &row) {
    rows.emplace_back(row, parts, chunk.columns, rawType.getElementType());
  });
  if (policy.prefetch && column == 0) {
    Expr step = position.block.step + policy.prefetch;
    when(step < blocks.count(), [&] {
      forEachOwnRow(blocks[step], [&](const NamedRow &row) {
        GatheredRow::prefetch(row, parts);
      });
    });
  }

  Slot slot = (converts() ? raw : ring).acquire(position.ring);
  Smem target = converts() ? raw[slot].view(rawType)
                           : chunkIn(slot, chunk, position.substage);
  for (auto [number, row] : llvm::enumerate(rows))
    row.copyTo(target.rows(int64_t(number) * together, together), slot);
  if (rows.front().widens())
    proxyFence();
  slot.commit();
}

void KvStream::convert(const Chunk &chunk,
                       const ChunkPosition &position) const {
  Slot from = raw.wait(position.ring);
  Slot to = ring.acquire(position.ring);
  Smem source = raw[from].view(getRawType(problem, chunk));
  staged::convert(source, chunkIn(to, chunk, position.substage),
                  /*transposed=*/false,
                  /*interleaved=*/false);
  proxyFence();
  to.commit();
  from.release();
}

} // namespace mlir::attn::schedules
