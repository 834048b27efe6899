//===- Crew.h - Which consumers work on a tile ----------------------------===//

#ifndef ATTN_SCHEDULES_FORWARD_SM90_CREW_H
#define ATTN_SCHEDULES_FORWARD_SM90_CREW_H

#include "Common/Tile.h"

namespace mlir::attn::schedules {

/// The consumers that have rows of a tile. If a tile needs only some of them,
/// the next tile starts with the others, and the two are worked on at once.
class Crew {
public:
  /// All consumers, in order.
  Crew() = default;

  /// As many as the tile needs if each takes `rows`, from consumer `first` on.
  Crew(const Tile &tile, int64_t rows, const Expr &first)
      : consumers(tile.tiling.rows / rows), first(first), size(1) {
    Expr needed = (tile.lastToken() + 1 - tile.firstToken) * tile.tiling.pack;
    for (int64_t more = 1; more < consumers; ++more)
      size = select(needed > more * rows, more + 1, size);
  }

  /// A consumer's number within the crew, which says what rows it has.
  Expr ordinalOf(const Expr &consumer) const {
    return consumers ? wrap(consumer + consumers - first) : consumer;
  }
  Expr has(const Expr &consumer) const {
    return consumers ? ordinalOf(consumer) < size : true;
  }
  /// The first consumer of the next tile's crew.
  Expr next() const { return wrap(first + size); }

private:
  Expr wrap(const Expr &number) const {
    return select(number < consumers, number, number - consumers);
  }

  int64_t consumers = 0;
  Expr first, size;
};

} // namespace mlir::attn::schedules

#endif // ATTN_SCHEDULES_FORWARD_SM90_CREW_H
