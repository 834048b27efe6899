//===- Latent.h - What the latent kernel and its loader share -------------===//

#ifndef ATTN_SCHEDULES_FORWARD_SM90_LATENT_H
#define ATTN_SCHEDULES_FORWARD_SM90_LATENT_H

#include "Common/Ring.h"
#include "Common/RowLookahead.h"
#include "Forward/Schedule.h"

namespace mlir::attn::schedules::latent {

constexpr int64_t kRows = 64, kKeys = 64, kHalves = 2;
/// Tiles can be cut every so many columns.
constexpr int64_t kSlab = 64;
constexpr int64_t kPiecesPerRawSlot = 2;
/// Stands for the run of columns that have no shortfall.
constexpr int64_t kNoRun = -1;

inline int64_t countRuns(const Parts &parts) {
  return parts.scales ? parts.scales.type().getShape().back() : 0;
}

/// Whether each thread of the loader reads all scales of its row a step ahead.
/// Many would take too many registers.
inline bool readsScalesAhead(const Parts &parts) {
  constexpr int64_t kMostScalesAhead = 9;
  return parts.scales && countRuns(parts) <= kMostScalesAhead;
}

/// The columns of one wgmma of Q K^T. They lie in one piece and in one run.
struct Stretch {
  int64_t piece, first, columns, run;
};

struct Config {
  Config(const Problem &problem, const Overrides &overrides);

  void choosePieces(const Problem &problem);
  void cutStretches(const Problem &problem);
  void chooseStages(const Problem &problem, const Overrides &overrides);

  int64_t restDim() const { return keyDim - kHalves * halfDim; }
  /// Those of V. The rest of K has this number.
  int64_t pieces() const { return kHalves * halfDim / pieceColumns; }
  int64_t rawSlots() const {
    return int64_t(llvm::divideCeil(rawPieces, kPiecesPerRawSlot));
  }
  /// The first column of the `number`th tile of a half of the output.
  Expr valueColumn(const Expr &half, int64_t number) const {
    int64_t own = number * valueColumns;
    return half * pieceColumns +
           (own / pieceColumns * kHalves * pieceColumns + own % pieceColumns);
  }
  int64_t runAt(const Problem &problem, int64_t column) const;
  int64_t runAfter(size_t stretch) const {
    return stretch + 1 < stretches.size() ? stretches[stretch + 1].run : kNoRun;
  }

  int64_t keyDim, halfDim, prefetch;
  /// The halves of the output take pieces of this width in turn.
  int64_t pieceColumns;
  /// How many pieces, from the first, are copied as bytes and then widened.
  int64_t rawPieces = 0;
  /// Whether the second half's P V waits for the next Q K^T. If both did,
  /// no time would be left to load a stage.
  bool isLate;
  bool firstHalfInRegisters;
  /// The pieces in each half's ring.
  int64_t stages = 2;
  int64_t restStages = 1, noteStages = 2;
  bool converts, hasShortfalls;
  /// In the order of their products.
  SmallVector<Stretch> stretches;
  /// How many of V's pieces are multiplied before the rest of K.
  int64_t piecesBeforeRest;
  /// The columns and the keys of one wgmma of P V.
  int64_t valueColumns, valueKeys;
  struct Registers {
    int64_t loader, scores, output;
  } registers{};
};

/// The kernel's operands in shared memory, and the role that fills them.
class Loader {
public:
  Loader(const Problem &problem, const Config &config);

  void run(const WorkItem &work) const {
    on(role, [&] { work.blocks.ifAny([&] { load(work); }); });
  }
  bool hasNotes() const { return problem.indices || config.hasShortfalls; }

  /// What few keys have, and most blocks need no code for: a skipped place in
  /// the list, or a shortfall other than 1.
  enum class Oddity : uint8_t { Gap, Shortfall };
  /// Whether any key of the block has it.
  Expr has(const Slot &note, Oddity oddity) const;

  Ring queries, pieces, rest;
  /// The notes on each key: its index; for each stretch, its shortfall over
  /// that of the next; and for each tile of the output, its shortfall less 1.
  Smem listedKeys, ratios, excesses;
  Pipeline notes;

private:
  void load(const WorkItem &work) const;
  void writeNotes(const RowLookahead::Row &row) const;
  void loadBlock(const RowLookahead::Row &row, const NamedRow &next) const;
  void gatherRaw(NamedRow row, int64_t number) const;
  void widenRaw(ArrayRef<Expr> scales, const NamedRow &next,
                int64_t number) const;
  void widenPiece(const Expr &bytes, ArrayRef<Expr> scales,
                  int64_t piece) const;

  const Problem &problem;
  const Config &config;
  /// A row for each oddity, and a column for each warp.
  Smem oddities;
  Ring raw;
  Role role;
};

} // namespace mlir::attn::schedules::latent

#endif // ATTN_SCHEDULES_FORWARD_SM90_LATENT_H
