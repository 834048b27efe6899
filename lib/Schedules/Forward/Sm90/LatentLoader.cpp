//===- LatentLoader.cpp - Gathering the rows of the latent kernel ---------===//
//
// A block of K comes in pieces: some that the two halves of V take in turn, and
// the rest, which only K has. If its width and scales allow, a piece in fp8 is
// first copied as raw bytes, a block ahead, to hide the latency of memory.
//
//===----------------------------------------------------------------------===//

#include "Common/GatheredRow.h"
#include "Forward/Sm90/Latent.h"

namespace mlir::attn::schedules::latent {

Loader::Loader(const Problem &problem, const Config &config)
    : queries("q", swizzled(kRows, config.keyDim, problem.operand), {}),
      pieces("v", swizzled(kKeys, config.pieceColumns, problem.operand),
             {.stages = config.stages, .rings = kHalves}),
      problem(problem), config(config) {
  if (config.restDim())
    rest = {"k",
            swizzled(kKeys, config.restDim(), problem.operand),
            {.stages = config.restStages}};
  if (config.rawPieces)
    raw = {"raw",
           inSlabsOf(kSlab, kKeys, kPiecesPerRawSlot * config.pieceColumns,
                     problem.key.type().getElementType()),
           {.stages = config.rawSlots()}};
  Type f32 = builder().getF32Type();
  auto declareNotes = [&](StringRef name, int64_t rows, Type element) {
    return region(name, rowMajor(rows, kKeys, element), config.noteStages);
  };
  if (problem.indices)
    listedKeys = declareNotes("keys", 1, builder().getI32Type());
  if (config.hasShortfalls) {
    ratios = declareNotes("ratios", std::ssize(config.stretches), f32);
    excesses =
        declareNotes("excesses", kHalves * config.halfDim / config.valueColumns,
                     problem.weight);
  }
  if (hasNotes()) {
    oddities =
        region("oddities", rowMajor(2, kWarpgroupWarps, builder().getI32Type()),
               config.noteStages);
    notes = {"notes", {.stages = config.noteStages}};
  }
  role = {"load",
          {.warps = kWarpgroupWarps, .registers = config.registers.loader}};
}

Expr Loader::has(const Slot &note, Oddity oddity) const {
  Expr flags = 0;
  for (int64_t warp = 0; warp < kKeys / kWarpThreads; ++warp)
    flags = flags | oddities[note].get(int64_t(oddity), warp);
  return flags != 0;
}

void Loader::writeNotes(const RowLookahead::Row &row) const {
  Slot slot = notes.acquire();
  // Two threads know each key, and the second one's column lies outside.
  auto write = [&](Smem storage, int64_t number, const Expr &note) {
    storage[slot].set(note, number, threadId());
  };
  auto shortfall = [&](int64_t run) {
    return run == kNoRun ? 1.0 : getShortfall(row.scales[run]);
  };
  auto flag = [&](Oddity oddity, const Expr &own) {
    Expr inWarp = any(own.as(tileType(Distribution::Rows, kWarpgroupThreads, 0,
                                      builder().getI1Type())));
    when(threadId() % kWarpThreads == 0, [&] {
      oddities[slot].set(select(inWarp, 1, 0), int64_t(oddity),
                         threadId() / kWarpThreads);
    });
  };
  if (problem.indices) {
    write(listedKeys, 0, row.key);
    flag(Oddity::Gap, row.key < 0);
  }
  if (config.hasShortfalls)
    flag(Oddity::Shortfall, anyFallsShort(row.scales));
  for (auto [number, stretch] : llvm::enumerate(config.stretches))
    if (int64_t next = config.runAfter(number); next != stretch.run)
      write(ratios, int64_t(number),
            shortfall(stretch.run) * reciprocal(shortfall(next)));
  if (config.hasShortfalls)
    for (int64_t number : llvm::seq(excesses.type().getRows()))
      write(excesses, number,
            shortfall(config.runAt(problem, number * config.valueColumns)) -
                1.0);
  slot.commit();
}

/// The pieces in the `number`th raw slot of a block.
static auto piecesInRawSlot(const Config &config, int64_t number) {
  int64_t first = number * kPiecesPerRawSlot;
  return llvm::seq(first,
                   std::min(first + kPiecesPerRawSlot, config.rawPieces));
}

void Loader::gatherRaw(NamedRow row, int64_t number) const {
  auto own = piecesInRawSlot(config, number);
  row.column = *own.begin() * config.pieceColumns;
  Slot slot = raw.acquire();
  gather(row, raw[slot].columns(0, int64_t(own.size()) * config.pieceColumns),
         slot);
  slot.commit();
}

/// Two slabs of a block, with the second seen as further rows of the first. A
/// thread's row is then a slab of the key that it names.
static Smem stackSlabs(Smem tile) {
  return tile.view(swizzled(2 * kKeys, kSlab, tile.type().getElementType()));
}

void Loader::widenPiece(const Expr &bytes, ArrayRef<Expr> scales,
                        int64_t piece) const {
  Expr values = bytes.cast(problem.operand);
  if (!scales.empty()) {
    int64_t run = problem.keyParts.firstColumns / std::ssize(scales);
    int64_t column = piece * config.pieceColumns;
    Expr scale = select(threadId() < kKeys, scales[column / run],
                        scales[(column + kSlab) / run]);
    // The products are exact in bf16. Kernels have no quick arithmetic in f16.
    values = problem.operand.isBF16()
                 ? fma(values, scale.cast(problem.operand), -0.0)
                 : (bytes.cast(scale.type()) * scale).cast(problem.operand);
  }
  Slot slot = pieces.acquire(piece % kHalves);
  stackSlabs(pieces[slot]).store(values);
  slot.commit();
}

/// Also refills the slot, for the `next` block.
void Loader::widenRaw(ArrayRef<Expr> scales, const NamedRow &next,
                      int64_t number) const {
  auto own = piecesInRawSlot(config, number);
  Slot slot = raw.wait();
  auto read = [&](int64_t piece) {
    Smem bytes = stackSlabs(raw[slot].columns(
        piece % kPiecesPerRawSlot * config.pieceColumns, config.pieceColumns));
    return bytes.load(tileType(Distribution::Rows, 2 * kKeys, kSlab,
                               bytes.type().getElementType()));
  };
  for (int64_t piece : own) {
    Expr bytes = read(piece);
    if (piece + 1 == *own.end())
      slot.release();
    widenPiece(bytes, scales, piece);
  }
  gatherRaw(next, number);
}

void Loader::loadBlock(const RowLookahead::Row &row,
                       const NamedRow &next) const {
  auto copy = [&](const Ring &ring, const Expr &number, int64_t piece) {
    NamedRow name = row.name;
    name.column = piece * config.pieceColumns;
    GatheredRow part(name, problem.keyParts, ring.storage.type().getColumns(),
                     problem.operand, row.scales);
    Slot slot = ring.acquire(number);
    part.copyTo(ring[slot], slot);
    if (part.widens())
      proxyFence();
    slot.commit();
  };
  // The copies of the rest land while other pieces are loaded.
  if (config.restDim())
    copy(rest, {}, config.pieces());
  for (int64_t piece = 0; piece < config.pieces(); ++piece) {
    if (piece >= config.rawPieces)
      copy(pieces, piece % kHalves, piece);
    else if (piece % kPiecesPerRawSlot == 0)
      widenRaw(row.scales, next, piece / kPiecesPerRawSlot);
  }
}

void Loader::load(const WorkItem &work) const {
  auto queryBox = [&](int64_t column, int64_t columns) {
    return work.tile.box(problem.query, 0, kRows, column, columns);
  };
  auto loadQueries = [&] {
    Slot slot = queries.acquire();
    tmaLoad(queryBox(0, config.keyDim), queries[slot], slot,
            /*multicast=*/false, Eviction::First);
    slot.commit();
  };
  const Parts &parts = problem.keyParts;
  RowLookahead rows(work.tile, work.blocks, threadId() % kKeys,
                    readsScalesAhead(parts) ? ArrayRef(parts.scales)
                                            : ArrayRef<Array>(),
                    std::max<int64_t>(config.prefetch, 1));
  auto prefetch = [&](int64_t ahead) {
    NamedRow row = rows.peek(ahead);
    row.condition = row.condition & (threadId() >= kKeys);
    GatheredRow::prefetch(row, parts);
  };
  for (int64_t number = 0; number < config.rawSlots(); ++number)
    gatherRaw(rows.peek(1), number);
  for (int64_t ahead = 1; ahead <= config.prefetch; ++ahead)
    prefetch(ahead);

  // Q's slot comes free later than a stage of K, which only a loader that
  // does not convert can fill in the meantime.
  if (config.converts)
    loadQueries();
  else
    for (int64_t step = chooseChunkColumns(config.keyDim), column = 0;
         column < config.keyDim; column += step)
      tmaPrefetch(queryBox(column, step));

  work.blocks.forEach([&](const KeyBlock &block) {
    RowLookahead::Row row = rows.advance(block.step);
    if (config.prefetch)
      prefetch(config.prefetch);
    if (hasNotes())
      writeNotes(row);
    if (config.hasShortfalls)
      row.scales = llvm::map_to_vector(row.scales, shortenScale);
    loadBlock(row, rows.peek(1));
    if (!config.converts)
      when(block.step == 0, loadQueries);
  });
  // The zeros that were gathered for a block after the last.
  for (int64_t number = 0; number < config.rawSlots(); ++number)
    raw.wait().release();
}

} // namespace mlir::attn::schedules::latent
