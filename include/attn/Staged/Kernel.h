//===- Kernel.h - Writing an attn.kernel in C++ ---------------------------===//
//
// One handle or function for each op of the dialect, which documents them:
//
//   launch({.name = "copy", .target = target}, clusters, [&] {
//     Smem tiles = region("tiles", swizzled(64, 64, bf16), 2);
//     Pipeline ring("ring", {.stages = 2});
//     on(Role("load", {.warps = 1}), [&] {
//       Slot slot = ring.acquire();
//       tmaLoad({source, {0, 0}, {64, 64}}, tiles[slot], slot);
//       slot.commit();
//     });
//     ...
//   });
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_STAGED_KERNEL_H
#define ATTN_STAGED_KERNEL_H

#include "attn/Staged/Expr.h"

namespace mlir::attn::staged {

//===----------------------------------------------------------------------===//
// Kernels and roles
//===----------------------------------------------------------------------===//

struct KernelOptions {
  std::string name;
  Target target;
  int64_t cluster = 1;
  bool pair = false;
  bool dependent = false;
};

/// Adds a kernel to the module and launches it here. The values of the host
/// function that `body` uses become its arguments.
KernelOp launch(const KernelOptions &options, ArrayRef<Expr> grid, Body body);

Expr smCount();
Expr clusterId(Axis axis = Axis::X);
Expr clusterCount(Axis axis = Axis::X);
Expr ctaRank();
Expr instance();
Expr threadId();
void awaitPrevious();
void startNext();

struct Role {
  struct Options {
    int64_t warps;
    int64_t instances = 1;
    /// 0 for no budget.
    int64_t registers = 0;
    bool leader = false;
  };
  Role() = default;
  Role(const Twine &name, const Options &options);
  Value value;
};

void on(Role role, Body body);

//===----------------------------------------------------------------------===//
// Global memory
//===----------------------------------------------------------------------===//

/// A memref.
struct Array {
  explicit operator bool() const { return bool(value); }
  MemRefType type() const { return cast<MemRefType>(value.getType()); }
  /// Negative dimensions count from the end.
  Expr size(int64_t dimension) const;
  Expr load(ArrayRef<Expr> indices) const;
  void store(const Expr &element, ArrayRef<Expr> indices) const;
  Value value;
};

Array workspace(ArrayRef<Expr> sizes, Type element);

enum class Fold : uint8_t { Sum, Min, Max };
Expr fold(Fold kind, const Expr &a, const Expr &b);

/// Folds `terms(i)`, for `i` from `begin` below `end`, into `initial`. The
/// lanes of a warp share the work.
SmallVector<Expr> foldRange(const Expr &begin, const Expr &end,
                            ArrayRef<std::pair<Fold, Expr>> initial,
                            function_ref<SmallVector<Expr>(Expr)> terms);
Expr sumRange(const Expr &begin, const Expr &end,
              function_ref<Expr(Expr)> term);

//===----------------------------------------------------------------------===//
// Synchronisation
//===----------------------------------------------------------------------===//

struct Slot {
  void commit(Signaller by = Signaller::Threads) const;
  void release(Signaller by = Signaller::Threads) const;
  Expr value;
};

struct Pipeline {
  struct Options {
    int64_t stages = 1;
    int64_t substages = 1;
    int64_t rings = 1;
    bool oneWay = false;
    Scope scope = Scope::CTA;
  };
  Pipeline() = default;
  Pipeline(const Twine &name, const Options &options);
  Slot acquire(const Expr &ring = {}) const;
  Slot wait(const Expr &ring = {}) const;
  Value value;
};

struct NamedBarrier {
  NamedBarrier() = default;
  NamedBarrier(const Twine &name, int64_t count, int64_t warps);
  void arrive(const Expr &index) const;
  void sync(const Expr &index) const;
  Value value;
};

void sync();
void proxyFence();

//===----------------------------------------------------------------------===//
// Storage
//===----------------------------------------------------------------------===//

/// A tile with the widest swizzle that its rows allow.
SmemType swizzled(int64_t rows, int64_t columns, Type element);
/// Likewise, if it is to be cut into parts `part` columns wide.
SmemType inSlabsOf(int64_t part, int64_t rows, int64_t columns, Type element);
SmemType rowMajor(int64_t rows, int64_t columns, Type element);

struct Smem {
  SmemType type() const { return cast<SmemType>(value.getType()); }
  Smem operator[](const Expr &stage) const;
  Smem operator[](const Slot &slot) const { return (*this)[slot.value]; }
  Smem rows(const Expr &first, int64_t count) const;
  Smem columns(const Expr &first, int64_t count) const;
  Smem view(SmemType type) const;
  Expr load(RankedTensorType tile) const;
  void store(const Expr &tile) const;
  Value value;
};

Smem region(const Twine &name, SmemType tile, int64_t stages = 0,
            ArrayRef<Smem> overlays = {});

struct Tmem {
  TmemType type() const { return cast<TmemType>(value.getType()); }
  Tmem operator[](const Expr &stage) const;
  Tmem operator[](const Slot &slot) const { return (*this)[slot.value]; }
  Tmem columns(const Expr &first, int64_t count) const;
  /// As 128 rows.
  Tmem view(int64_t columns, Type element) const;
  /// A row for each thread.
  Expr load() const;
  void store(const Expr &tile) const;
  Value value;
};

/// f32. With 64 rows, it is folded.
Tmem tmemTile(const Twine &name, int64_t stages, int64_t rows, int64_t columns);
void tmemWait();

//===----------------------------------------------------------------------===//
// Copies and products
//===----------------------------------------------------------------------===//

struct Box {
  Array array;
  SmallVector<Expr> start;
  SmallVector<int64_t> sides;
  /// If there is a length, only that many entries along the dimension count.
  int64_t clipDimension = 0;
  Expr clipLength = {};
};

void tmaLoad(const Box &box, Smem tile, const Slot &slot,
             bool multicast = false, Eviction eviction = Eviction::Normal);
void tmaPrefetch(const Box &box);
void tmaStore(const Box &box, Smem tile);
void tmaWait(int64_t pending = 0);
void convert(Smem source, Smem destination, bool transposed, bool interleaved);
/// Gives staging registers, for `deposit`.
Expr fetch(Array array, ArrayRef<Expr> start, int64_t rows, int64_t columns,
           bool unaligned = false);
void deposit(const Expr &staged, Smem tile);

/// An operand of a product.
struct Factor {
  Factor(Smem tile) : value(tile.value) {}
  Factor(Tmem tile) : value(tile.value) {}
  Factor(const Expr &tile) : value(tile.value()) {}
  Value value;
  bool transposed = false;
  bool interleaved = false;
};
Factor transposed(Smem tile);

/// Gives a future.
Expr wgmma(const Factor &a, const Factor &b, const Expr &accumulator = {});
Expr await(const Expr &future);
/// A folded accumulator outside a pair makes it `weight_stationary`.
void mma(Tmem accumulator, const Factor &a, const Factor &b,
         const Expr &accumulate);

//===----------------------------------------------------------------------===//
// Register tiles
//===----------------------------------------------------------------------===//

/// With no columns, it has a value for each row.
RankedTensorType tileType(Distribution layout, int64_t rows, int64_t columns,
                          Type element);
int64_t width(const Expr &tile);
Expr iota(RankedTensorType shape, int64_t dimension);
/// To a value for each row, or to a tile of `columns`.
Expr reduce(Reduction kind, const Expr &tile, const Expr &init = {},
            int64_t columns = 0);
Expr slice(const Expr &tile, int64_t first, int64_t columns);
Expr concat(ArrayRef<Expr> tiles);
/// Either bound may be left out.
Expr maskColumns(const Expr &tile, const Expr &begin, const Expr &end);
Expr any(const Expr &tile);
/// The result has the shape of the first input.
Expr map(ArrayRef<Expr> inputs, function_ref<Expr(ArrayRef<Expr>)> body);
Expr exp2Polynomial(const Expr &tile);
void scatter(const Expr &tile, Array array, ArrayRef<Expr> indices,
             const Expr &condition = {});

} // namespace mlir::attn::staged

#endif // ATTN_STAGED_KERNEL_H
