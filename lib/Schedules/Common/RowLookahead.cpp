//===- RowLookahead.cpp - Finding a thread's rows of K ahead of their use -===//

#include "Common/RowLookahead.h"
#include "Common/GatheredRow.h"
#include "Common/KeyList.h"

namespace mlir::attn::schedules {

RowLookahead::RowLookahead(const Tile &tile, const BlockSequence &blocks,
                           Expr column, ArrayRef<Array> scaleArrays,
                           int64_t distance)
    : tile(tile), blocks(blocks), column(column), scaleArrays(scaleArrays),
      listed(readList(distance + 1)) {
  auto entries = llvm::map_to_vector(
      llvm::seq(distance + 1), [&](int64_t step) { return readList(step); });
  for (auto [step, entry] : llvm::enumerate(entries))
    locations.push_back(locate(step, entry));
  llvm::append_range(scales, loadNextScales());
}

RowLookahead::Row RowLookahead::advance(const Expr &step) {
  Row row{name(locations.front()), locations.front().key,
          llvm::map_to_vector(scales, widenScale)};
  for (size_t next = 1; next < locations.size(); ++next)
    locations[next - 1] = locations[next];
  locations.back() = locate(step + locations.size(), listed);
  listed = readList(step + (locations.size() + 1));
  llvm::copy(loadNextScales(), scales.begin());
  return row;
}

SmallVector<Expr> RowLookahead::loadNextScales() const {
  SmallVector<Expr> all;
  for (Array array : scaleArrays)
    llvm::append_range(all, loadScales(peek(1), array));
  return all;
}

Expr RowLookahead::positionAt(const Expr &step) const {
  return blocks[min(step, blocks.count() - 1)].firstKey + column;
}

Expr RowLookahead::readList(const Expr &step) const {
  return tile.problem.indices ? readKeyList(tile, positionAt(step)) : 0;
}

RowLookahead::Location RowLookahead::locate(const Expr &step,
                                            const Expr &entry) const {
  const Problem &problem = tile.problem;
  Expr key = positionAt(step), exists = step < blocks.count();
  if (problem.indices) {
    key = toIndex(checkListedKey(tile, key, entry));
  } else {
    exists = exists & (key < blocks.keyEnd());
    if (blocks.keyBegin().exists())
      exists = exists & (key >= blocks.keyBegin());
  }
  Location row{select(exists, key, -1), -1};
  if (problem.pageTable)
    when(row.key >= 0, [&] {
      row.page = toIndex(problem.pageTable.load(
          {tile.sequence.batch, row.key / problem.pageSize}));
    });
  return row;
}

NamedRow RowLookahead::name(const Location &row) const {
  const Problem &problem = tile.problem;
  const Sequence &sequence = tile.sequence;
  const Array &array = problem.key;
  if (problem.pageTable)
    return {array,
            {row.page, max(row.key, 0) % problem.pageSize, tile.kvHead},
            0,
            (row.page >= 0) & (row.page < array.size(0))};
  if (problem.keyOffsets)
    return {array, {sequence.keyStart + row.key, tile.kvHead}, 0, row.key >= 0};
  return {array, {sequence.batch, row.key, tile.kvHead}, 0, row.key >= 0};
}

} // namespace mlir::attn::schedules
