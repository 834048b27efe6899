//===- Footprints.h - The memory that each warp of an access touches ------===//

#ifndef ATTN_ANALYSIS_FOOTPRINTS_H
#define ATTN_ANALYSIS_FOOTPRINTS_H

#include "attn/Dialect/IR/Attn.h"
#include "attn/Layout/Span.h"

#include <map>

namespace mlir::attn::protocol {

// Shared memory and TMEM are given one address space. TMEM follows as eight
// sets of 16 lanes, each with an address for every column.
constexpr int64_t kTmemBase = 1 << 20;
constexpr int64_t kTmemLaneSet = 1 << 10;

/// Which warps of an instance touch a tile.
enum class Sharing : uint8_t { FirstWarp, AllWarps, ByRows };

/// How the footprint of an access lies to that of an earlier one.
struct Overlap {
  bool any = false;
  /// Whether a thread may touch what another thread of its instance did. In
  /// TMEM, a warp counts as one thread.
  bool acrossThreads = false;
  /// Whether the later one certainly touches all that the earlier one did.
  bool covers = false;
};

class Footprints {
public:
  /// Numbers a way to access a tile. `registers` goes with `ByRows`.
  int getShape(Type storage, Sharing sharing, Type registers = {});
  Type getStorageType(int shape) const { return shapes[shape].storage; }

  /// Numbers the memory of such a tile at `address`, or anywhere up to `slack`
  /// further.
  int get(int shape, int address, int slack);
  int getAddress(int footprint) const { return footprints[footprint].address; }
  /// The same access at another address.
  int move(int footprint, int address) {
    const Footprint &old = footprints[footprint];
    return address == old.address ? footprint
                                  : get(old.shape, address, old.slack);
  }
  bool isExact(int footprint) const { return !footprints[footprint].slack; }
  Overlap compare(int earlier, int later) {
    std::vector<std::optional<Overlap>> &known = footprints[later].overlaps;
    if (size_t(earlier) >= known.size())
      known.resize(footprints.size());
    if (!known[earlier])
      known[earlier] = computeOverlap(earlier, later);
    return *known[earlier];
  }

private:
  struct Shape {
    Type storage;
    Sharing sharing;
    Type registers;
    bool operator==(const Shape &) const = default;
  };
  struct Footprint {
    /// Sorted, and with neighbours merged.
    std::array<std::vector<Span>, kWarpgroupWarps> byWarp;
    std::vector<Span> all;
    int shape, address, slack;
    std::vector<std::optional<Overlap>> overlaps;
  };

  static bool useSameLanes(const Shape &a, const Shape &b);
  Overlap computeOverlap(int earlier, int later) const;

  std::vector<Shape> shapes;
  std::vector<Footprint> footprints;
  DenseMap<std::tuple<int, int, int>, int> numbers;
};

} // namespace mlir::attn::protocol

#endif // ATTN_ANALYSIS_FOOTPRINTS_H
