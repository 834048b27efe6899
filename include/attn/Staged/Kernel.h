//===- Kernel.h - Writing an attn.kernel in C++ ---------------------------===//
//
// Handles and functions that emit a kernel's ops. Expr.h has arithmetic and
// control flow, and docs/ops.md says what the ops do.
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
// The last parameter, `Here`, records the caller's line for error messages.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_STAGED_KERNEL_H
#define ATTN_STAGED_KERNEL_H

#include "attn/Staged/Expr.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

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
/// True in the thread that issues the instance's TMA copies and MMAs.
Expr elect(Here here = Here::current());
// Programmatic dependent launch (PDL).
void awaitPrevious(Here here = Here::current());
void startNext(Here here = Here::current());

struct Role {
  struct Options {
    int64_t warps;
    int64_t instances = 1;
    /// 0 for no budget.
    int64_t registers = 0;
    bool leader = false;
  };
  Role() = default;
  Role(const Twine &name, const Options &options, Here here = Here::current());
  Value value;
};

void on(Role role, Body body, Here here = Here::current());

/// A dynamic `attn.tile_loop` over the tiles of the whole grid, which should
/// have a cluster for each. `scheduler` asks for the next one.
void dynamicTileLoop(Role scheduler, const Expr &begin, const Expr &end,
                     const Expr &step, function_ref<void(Expr)> body,
                     Here here = Here::current());

void print(const Twine &label, ArrayRef<Expr> values = {},
           Here here = Here::current());
/// Ends the launch if the scalar `condition` is false in any thread.
void assertThat(const Expr &condition, const Twine &message,
                Here here = Here::current());

//===----------------------------------------------------------------------===//
// Global memory
//===----------------------------------------------------------------------===//

/// A memref.
struct Array {
  explicit operator bool() const { return bool(value); }
  MemRefType type() const { return cast<MemRefType>(value.getType()); }
  /// Negative dimensions count from the end.
  Expr size(int64_t dimension) const;
  Expr load(ArrayRef<Expr> indices, Here here = Here::current()) const;
  void store(const Expr &element, ArrayRef<Expr> indices,
             Here here = Here::current()) const;
  /// Gives the element's old value.
  Expr atomic(arith::AtomicRMWKind kind, const Expr &operand,
              ArrayRef<Expr> indices, Here here = Here::current()) const;
  Value value;
};

Array workspace(ArrayRef<Expr> sizes, Type element);

/// Reduces `terms(i)`, for `i` from `begin` up to `end`, starting from
/// `initial`. The lanes of a warp divide the work.
SmallVector<Expr> reduceRange(const Expr &begin, const Expr &end,
                              ArrayRef<std::pair<Reduction, Expr>> initial,
                              function_ref<SmallVector<Expr>(Expr)> terms);
Expr sumRange(const Expr &begin, const Expr &end,
              function_ref<Expr(Expr)> term);

//===----------------------------------------------------------------------===//
// Synchronisation
//===----------------------------------------------------------------------===//

struct Slot {
  void commit(Signaller by = Signaller::Threads,
              Here here = Here::current()) const;
  void release(Signaller by = Signaller::Threads,
               Here here = Here::current()) const;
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
  Pipeline(const Twine &name, const Options &options,
           Here here = Here::current());
  Slot acquire(const Expr &ring = {}, Here here = Here::current()) const;
  Slot wait(const Expr &ring = {}, Here here = Here::current()) const;
  Value value;
};

/// An array of mbarriers. The index may be left out if there is only one.
struct Barrier {
  struct Options {
    int64_t arrivals;
    int64_t count = 1;
    Scope scope = Scope::CTA;
  };
  Barrier() = default;
  Barrier(const Twine &name, const Options &options,
          Here here = Here::current());
  void arrive(const Expr &index = {}, Signaller by = Signaller::Threads,
              Here here = Here::current()) const;
  /// Arrives in another CTA of the cluster.
  void arriveIn(const Expr &rank, const Expr &index = {},
                Here here = Here::current()) const;
  void expect(const Expr &bytes, const Expr &index = {},
              const Expr &condition = {}, Here here = Here::current()) const;
  void wait(const Expr &parity, const Expr &index = {},
            Here here = Here::current()) const;
  Value value;
};

struct NamedBarrier {
  NamedBarrier() = default;
  NamedBarrier(const Twine &name, int64_t count, int64_t warps,
               Here here = Here::current());
  void arrive(const Expr &index, Here here = Here::current()) const;
  void sync(const Expr &index, Here here = Here::current()) const;
  Value value;
};

void sync(Here here = Here::current());
void proxyFence(Here here = Here::current());

//===----------------------------------------------------------------------===//
// Storage
//===----------------------------------------------------------------------===//

/// A tile with the widest swizzle that its rows allow.
SmemType swizzled(int64_t rows, int64_t columns, Type element);
/// A tile with the widest swizzle that lets it be sliced every `step` columns.
SmemType inSlabsOf(int64_t step, int64_t rows, int64_t columns, Type element);
SmemType rowMajor(int64_t rows, int64_t columns, Type element);

struct Smem {
  SmemType type() const { return cast<SmemType>(value.getType()); }
  Smem operator[](const Expr &stage) const;
  Smem operator[](const Slot &slot) const { return (*this)[slot.value]; }
  Smem rows(const Expr &first, int64_t count,
            Here here = Here::current()) const;
  Smem columns(const Expr &first, int64_t count,
               Here here = Here::current()) const;
  Smem view(SmemType type, Here here = Here::current()) const;
  Expr load(RankedTensorType tile, Here here = Here::current()) const;
  void store(const Expr &tile, Here here = Here::current()) const;
  Expr loadTransposed(RankedTensorType tile, Here here = Here::current()) const;
  void storeTransposed(const Expr &tile, Here here = Here::current()) const;
  // One element for each thread.
  Expr get(const Expr &row, const Expr &column,
           Here here = Here::current()) const;
  void set(const Expr &element, const Expr &row, const Expr &column,
           Here here = Here::current()) const;
  Value value;
};

Smem region(const Twine &name, SmemType tile, int64_t stages = 0,
            ArrayRef<Smem> overlays = {}, Here here = Here::current());

struct Tmem {
  TmemType type() const { return cast<TmemType>(value.getType()); }
  Tmem operator[](const Expr &stage) const;
  Tmem operator[](const Slot &slot) const { return (*this)[slot.value]; }
  Tmem columns(const Expr &first, int64_t count,
               Here here = Here::current()) const;
  /// The same cells, as a tile of 128 rows and this many columns of `element`.
  Tmem view(int64_t columns, Type element, Here here = Here::current()) const;
  Tmem view(TmemType type, Here here = Here::current()) const;
  /// Reads the tile into registers, by default with a row for each thread.
  Expr load(Distribution layout = Distribution::Rows,
            Here here = Here::current()) const;
  void store(const Expr &tile, Here here = Here::current()) const;
  Value value;
};

/// Declares tiles of any type. With 0 stages, it is one tile.
Tmem tmemTile(const Twine &name, TmemType tile, int64_t stages = 0,
              ArrayRef<Tmem> overlays = {}, Here here = Here::current());
/// Declares f32 accumulators. One of 64 rows is folded over all 128 lanes.
Tmem tmemTile(const Twine &name, int64_t stages, int64_t rows, int64_t columns,
              Here here = Here::current());
/// The type of the scales of `rows` rows, with `runs` in each. Both round up.
TmemType scalesOf(int64_t rows, int64_t runs, Type element);
void tmemCopy(Smem source, Tmem destination, Here here = Here::current());
void tmemWait(Here here = Here::current());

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
             bool multicast = false, Eviction eviction = Eviction::Normal,
             Here here = Here::current());
void tmaLoad(const Box &box, Smem tile, Barrier barrier, const Expr &index = {},
             bool multicast = false, Eviction eviction = Eviction::Normal,
             Here here = Here::current());
/// Each lane names one row in every 32 of the tile.
void tmaGather(Array array, ArrayRef<Expr> rows, const Expr &column, Smem tile,
               const Slot &slot, Eviction eviction = Eviction::Normal,
               Here here = Here::current());
void tmaPrefetch(const Box &box, Here here = Here::current());
void tmaStore(const Box &box, Smem tile, Here here = Here::current());
void tmaAdd(const Box &box, Smem tile, Here here = Here::current());
void tmaWait(int64_t pending = 0, Here here = Here::current());
void tmaWaitLanded(int64_t pending = 0, Here here = Here::current());
void convert(Smem source, Smem destination, bool transposed, bool interleaved,
             Here here = Here::current());
/// Starts loading a rectangle into registers, for `deposit`.
Expr fetch(Array array, ArrayRef<Expr> start, int64_t rows, int64_t columns,
           bool unaligned = false, Here here = Here::current());
void deposit(const Expr &fetched, Smem tile, Here here = Here::current());

/// The row of an array that this thread names, from `column` on.
struct NamedRow {
  Array array;
  SmallVector<Expr> indices;
  int64_t column = 0;
  Expr condition = true;
};
void gather(const NamedRow &row, Smem tile, const Slot &slot,
            Here here = Here::current());
void gatherScaled(const NamedRow &row, ArrayRef<Expr> factors, Smem tile,
                  Here here = Here::current());
void gatherPrefetch(const NamedRow &row, Here here = Here::current());

/// An operand of an MMA: a tile, and how it is stored.
struct Factor {
  Factor(Smem tile) : value(tile.value) {}
  Factor(Tmem tile) : value(tile.value) {}
  Factor(const Expr &tile) : value(tile.value()) {}
  Value value;
  bool transposed = false;
  bool interleaved = false;
};
Factor transposed(Smem tile);

/// Gives a future, which `await` turns into the tile.
Expr wgmma(const Factor &a, const Factor &b, const Expr &accumulator = {},
           Here here = Here::current());
Expr await(const Expr &future, Here here = Here::current());
/// A folded accumulator outside a pair makes it `weight_stationary`.
void mma(Tmem accumulator, const Factor &a, const Factor &b,
         const Expr &accumulate, Here here = Here::current());
void mmaScaled(Tmem accumulator, const Factor &a, Tmem aScales, const Factor &b,
               Tmem bScales, const Expr &accumulate,
               Here here = Here::current());

/// `depth` of K, from `k` on, as the A or the B operand of `mmaSync`.
Expr ldmatrixA(const Factor &tile, const Expr &k, int64_t depth,
               Here here = Here::current());
Expr ldmatrixB(const Factor &tile, const Expr &k, int64_t depth,
               Here here = Here::current());
Expr mmaSync(const Expr &a, const Expr &b, const Expr &accumulator,
             Here here = Here::current());

struct PtxOperands {
  /// Scalars, and the values of arrays and barriers.
  SmallVector<Expr> inputs = {};
  /// The values of `Smem` and `Tmem` tiles.
  SmallVector<Value> reads = {};
  SmallVector<Value> writes = {};
  /// Null for no result.
  Type result = {};
};
Expr inlinePtx(const Twine &text, const PtxOperands &operands = {},
               Here here = Here::current());

//===----------------------------------------------------------------------===//
// Register tiles
//===----------------------------------------------------------------------===//

/// With 0 columns, the tile has one value for each row. With 1 row, it has one
/// for each column.
RankedTensorType tileType(Distribution layout, int64_t rows, int64_t columns,
                          Type element);
int64_t width(const Expr &tile);
Expr iota(RankedTensorType shape, int64_t dimension,
          Here here = Here::current());
/// Gives one value for each row, or a narrower tile of `columns`.
Expr reduce(Reduction kind, const Expr &tile, const Expr &init = {},
            int64_t columns = 0, Here here = Here::current());
/// Gives one value for each column. `scratch` is `rowMajor(4, columns, f32)`.
Expr reduceColumns(Reduction kind, const Expr &tile, Smem scratch,
                   Here here = Here::current());
Expr slice(const Expr &tile, int64_t first, int64_t columns,
           Here here = Here::current());
Expr concat(ArrayRef<Expr> tiles, Here here = Here::current());
/// Either bound may be left out.
Expr maskColumns(const Expr &tile, const Expr &begin, const Expr &end,
                 Here here = Here::current());
Expr any(const Expr &tile, Here here = Here::current());
/// The result has the shape of the first input.
Expr map(ArrayRef<Expr> inputs, function_ref<Expr(ArrayRef<Expr>)> body,
         Here here = Here::current());
/// Operands are brought to the shape of the first.
Expr rounded(Arithmetic kind, Rounding rounding, ArrayRef<Expr> inputs,
             Here here = Here::current());
/// `noOverflow` promises that no element is 128 or more.
Expr exp2Polynomial(const Expr &tile, bool noOverflow = false,
                    Here here = Here::current());
void scatter(const Expr &tile, Array array, ArrayRef<Expr> indices,
             const Expr &condition = {}, Here here = Here::current());
void scatterAdd(const Expr &tile, Array array, ArrayRef<Expr> indices,
                const Expr &condition = {}, Here here = Here::current());

} // namespace mlir::attn::staged

#endif // ATTN_STAGED_KERNEL_H
