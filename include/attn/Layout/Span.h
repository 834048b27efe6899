//===- Span.h - Ranges of bytes, columns or registers ---------------------===//

#ifndef ATTN_LAYOUT_SPAN_H
#define ATTN_LAYOUT_SPAN_H

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

namespace mlir::attn {

struct Span {
  int64_t offset;
  int64_t size;
  bool operator==(const Span &) const = default;
};

/// Covers `total` with powers of two no larger than `limit`, largest first.
inline std::vector<Span> splitIntoPowersOfTwo(int64_t total, int64_t limit) {
  std::vector<Span> spans;
  for (int64_t offset = 0; offset < total; offset += spans.back().size) {
    uint64_t room = std::min(total - offset, limit);
    spans.push_back({offset, static_cast<int64_t>(std::bit_floor(room))});
  }
  return spans;
}

} // namespace mlir::attn

#endif // ATTN_LAYOUT_SPAN_H
