//===- Lowering.h - One kernel on its way to NVVM -------------------------===//
//
// The lowering walks a kernel and writes the program of one thread beside it,
// in `scf`, scalar `arith`, LLVM and NVVM ops. A number stays a number, storage
// becomes a 32-bit address, and a tile becomes the thread's registers.
//
//===----------------------------------------------------------------------===//

#ifndef ATTN_CONVERSION_ATTNTONVVM_LOWERING_H
#define ATTN_CONVERSION_ATTNTONVVM_LOWERING_H

#include "WgmmaPlan.h"
#include "attn/Dialect/IR/Alignment.h"
#include "attn/Dialect/IR/KernelABI.h"
#include "attn/Dialect/IR/KernelResources.h"
#include "attn/Layout/Span.h"
#include "attn/Staged/Expr.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::attn::lowering {

using staged::builder;
using staged::Expr;
using staged::when;
using Values = SmallVector<Value>;

template <typename Op, typename... Arguments>
Op emit(Arguments &&...arguments) {
  return Op::create(builder(), std::forward<Arguments>(arguments)...);
}

//===----------------------------------------------------------------------===//
// Values.cpp
//===----------------------------------------------------------------------===//

Value i32(const Expr &number);
Value i64(const Expr &number);

enum class Space : uint8_t {
  Generic = 0,
  Global = 1,
  Shared = 3,
  Tensor = 6,
  Cluster = 7,
};
Type getPointerType(Space space);
Value pointer(const Expr &address, Space space);

/// The type that holds a number of this type in a thread.
Type getScalarType(Type number);
int64_t getBytes(Type number);

/// Whether each of a tile's values holds two neighbours, as it does for narrow
/// elements: they would otherwise be unpacked around every loop. Two bytes are
/// an i16, and two 16-bit elements a vector.
bool isPaired(Type type);
/// What a value of this type becomes.
SmallVector<Type> getThreadTypes(Type type);

Value pack(ValueRange scalars);
Values unpack(Value vector);
Value bitcast(Value value, Type type);
/// Picks four of the eight bytes of `x` and `y`, by the digits of `bytes`.
Value permute(const Expr &x, const Expr &y, const Expr &bytes);
Value shuffle(const Expr &value, NVVM::ShflKind kind, const Expr &lane);

// Arithmetic.cpp: conversions of a vector of two floats.
Value narrowPair(Value pair, Type element);
Value widenFp8Pair(Value pair, Type from, Type to);

// Atomics.cpp
/// Adds a number of type `element`, or a vector whose bits hold several.
void addToGlobal(Value data, Type element, Value address);

// Functions.cpp
Expr fastExp2(const Expr &x);
Expr fastLog2(const Expr &x);
/// `angle` less whole turns, as an f64 number of turns from -0.5 to 0.5.
Expr reduceToTurns(const Expr &angle);
/// The special-function unit's version of `op`, on an f32, or nothing.
Expr useSpecialFunctionUnit(Operation *op, const Expr &x);
/// C's `fmod`, which LLVM would only approximate.
Value takeRemainder(Value dividend, Value divisor);

// MathLibrary.cpp
/// A function of `math` that the hardware lacks, or nothing. The floats among
/// its operands are f32 or f64.
Expr composeFunction(Operation *op, ArrayRef<Expr> operands);

// Kernel.cpp
Expr electLane();

// Barriers.cpp
/// The same offset in the shared memory of another CTA.
Expr mapToCta(const Expr &address, const Expr &rank);

// Addresses.cpp
Expr getLinearOffset(const SmemLayout &layout, const Expr &row,
                     const Expr &column);
Expr swizzle(const SmemLayout &layout, const Expr &address);

// SharedMemory.cpp
/// Two or four 8x8 blocks of 16-bit elements, a word of each for every lane.
Values loadMatrices(Value address, int64_t count, bool transposed);
void storeMatrices(Value address, ValueRange words, bool transposed = false);

// Tma.cpp
/// Orders the accesses of threads and of TMA to global memory.
void fenceGlobalMemory();

// ThreadCopies.cpp
/// The address of the linear offset `own + fixed` in a tile with any swizzle.
/// Whole periods of `fixed` bypass the swizzle, and so become immediates.
Value locateOffset(const SmemLayout &layout, const Expr &tile, const Expr &own,
                   int64_t fixed);
/// Compares without sign, so a negative index is not.
Expr isBelow(const Expr &index, const Expr &size);
Value loadOrZero(const Expr &condition, Type type, Value address,
                 unsigned alignment);

/// What a TMEM address grows by from one lane to the next.
constexpr int64_t kTmemLane = 1 << 16;

//===----------------------------------------------------------------------===//
// The state of the walk
//===----------------------------------------------------------------------===//

/// A memref in global memory, or a variable. Strides count elements.
struct Array {
  Value address;
  SmallVector<Expr> sizes;
  SmallVector<Expr> strides;
};

/// Where a thread stands in the role that it runs.
struct RolePosition {
  RoleOp role;
  Expr instance;
  /// Within the instance.
  Expr warp;
  bool usesTmem = false;
  /// Whether the role stores by TMA to an array that the kernel also reads.
  bool storesAreReloaded = false;
};

class KernelLowering {
public:
  KernelLowering(KernelOp kernel, StoragePlan storage)
      : kernel(kernel), abi(kernel), warps(kernel), namedBarriers(kernel),
        storage(std::move(storage)), alignment(kernel), wgmmas(kernel) {}

  /// Puts the kernel's `llvm.func` just before the kernel.
  LogicalResult run();

private:
  // Kernel.cpp
  LLVM::LLVMFuncOp declareFunction();
  void bindParameters();
  void emitPrologue();
  void emitRoles();
  void emitRole(RoleOp role);
  void emitExit();
  void syncKernel();
  bool isBlackwell() { return kernel.getTarget() != Target::SM90; }
  NVVM::CTAGroupKind getCtaGroup();
  /// Runs `body` in the instance's elected thread.
  void elected(staged::Body body);
  Expr isElected();

  // Values.cpp
  /// The values that stand for `value`, paired if it `isPaired`.
  ArrayRef<Value> parts(Value value) { return values.find(value)->second; }
  Values parts(ValueRange range);
  void setParts(ValueRange range, ValueRange flat);
  /// Nothing if `value` is null.
  Expr scalar(OpFoldResult value);
  SmallVector<Expr> scalars(ArrayRef<OpFoldResult> values);
  /// One scalar for each register of the layout.
  Values elements(Value value);
  void setElements(Value value, ValueRange scalars);
  /// Vectors of two neighbours. A lone element is paired with itself.
  Values pairs(Value value);
  void setPairs(Value value, ValueRange vectors);
  /// A tile as 32-bit words, in the order of its registers.
  Values words(Value tile);
  void setWords(Value tile, ValueRange words);
  /// The thread's part of each element's position.
  Expr threadRow(const TileLayout &layout);
  Expr threadColumn(const TileLayout &layout);
  /// True in one of the threads that hold copies of each value.
  Expr holdsFirstCopy(const TileLayout &layout);

  // ControlFlow.cpp
  void lower(Block &block);
  void lower(Operation *op);
  void lower(scf::ForOp op);
  void lower(scf::IfOp op);
  void lower(scf::WhileOp op);
  void lower(scf::ParallelOp op);
  void lowerRegion(Region &from, Region &to);

  // Coordinates.cpp
  void lower(ClusterIdOp op);
  void lower(ClusterCountOp op);
  void lower(CtaRankOp op);
  void lower(InstanceOp op);
  void lower(ThreadIdOp op);
  void lower(ElectOp op);

  // InlinePtx.cpp
  void lower(InlinePtxOp op);

  // Memrefs.cpp
  void lower(memref::AllocaOp op);
  void lower(CursorOp op);
  void lower(memref::DimOp op);
  void lower(memref::LoadOp op);
  void lower(memref::StoreOp op);
  Value getElementAddress(Value memory, ArrayRef<Expr> indices);
  Value allocate(Type type);

  // Atomics.cpp
  void lower(memref::AtomicRMWOp op);

  // Printing.cpp
  void lower(PrintOp op);
  void lower(cf::AssertOp op);
  Value addString(StringRef text);
  void callBuiltin(StringRef name, Type result, ValueRange arguments);

  // Arithmetic.cpp
  void lowerElementwise(Operation *op);
  void refuse(Operation *op, StringRef reason);
  void lower(arith::ConstantOp op);
  void lower(arith::SelectOp op);
  void lower(arith::TruncFOp op);
  void lower(arith::ExtFOp op);
  void lower(RoundedOp op);
  /// Applies `apply` to two elements of each operand at a time, if it can.
  Values mapF32(ArrayRef<Values> operands, function_ref<Value(Values)> apply);

  // Functions.cpp
  void lower(Exp2PolynomialOp op);

  // Tiles.cpp
  void lower(TileIotaOp op);
  void lower(TileBroadcastOp op);
  void lower(TileReduceOp op);
  void lower(TileColumnReduceOp op);
  void lower(TileSliceOp op);
  void lower(TileConcatOp op);
  void lower(TileMaskOp op);
  void lower(TileAnyOp op);
  void lower(TileMapOp op);

  // Scatter.cpp
  void lower(TileScatterOp op);
  void lower(TileScatterAddOp op);
  template <typename Op>
  void lowerScatter(Op op);

  // Addresses.cpp
  void lower(SmemRegionOp op);
  void lower(StageOp op);
  void lower(SliceOp op);
  void lower(ViewOp op);

  // SharedMemory.cpp
  void lower(TileLoadOp op);
  void lower(TileStoreOp op);
  void lower(SmemLoadOp op);
  void lower(SmemStoreOp op);
  /// Runs `access` if the element lies inside the tile.
  void accessElement(TypedValue<SmemType> smem, OpFoldResult row,
                     OpFoldResult column,
                     function_ref<void(Value address)> access);
  /// Calls `access` for runs of registers that one instruction can move.
  void
  forEachSmemAccess(TypedValue<SmemType> smem, RankedTensorType tile,
                    bool transposed,
                    function_ref<void(Value address, Span registers)> access);

  // SmemConvert.cpp
  void lower(SmemConvertOp op);
  void widen(SmemConvertOp op);
  void transpose(SmemConvertOp op);

  // ThreadCopies.cpp and MmaSync.cpp
  void lower(FetchOp op);
  void lower(DepositOp op);
  void lower(LdMatrixOp op);
  void lower(MmaSyncOp op);

  // Gather.cpp
  void lower(GatherOp op);
  void lower(GatherScaledOp op);
  void lower(GatherPrefetchOp op);
  /// The global address of the row that this thread names, or 0 for zeros.
  Expr nameRow(Value memory, ArrayRef<OpFoldResult> indices, Value condition);

  // TensorMemory.cpp
  void lower(TmemTileOp op);
  void lower(TmemLoadOp op);
  void lower(TmemStoreOp op);
  void lower(TmemWaitOp op);
  void forEachTmemAccess(
      TypedValue<TmemType> tmem, RankedTensorType tile,
      function_ref<void(Value address, NVVM::Tcgen05LdStShape, Span words)>
          access);

  // Barriers.cpp
  void lower(BarrierOp op);
  void lower(BarrierArriveOp op);
  void lower(BarrierExpectOp op);
  void lower(BarrierWaitOp op);
  void lower(NamedBarrierArriveOp op);
  void lower(NamedBarrierSyncOp op);
  void lower(SyncOp op);
  void lower(ProxyFenceOp op);
  void lower(AwaitPreviousOp op);
  void lower(StartNextOp op);
  Expr getBarrierAddress(Value barrier, OpFoldResult index);
  /// Makes the barrier, or in a pair the leader's, wait for more bytes. Gives
  /// that barrier's address.
  Expr expectBytes(Value barrier, OpFoldResult index, const Expr &bytes);
  void fenceTmem(NVVM::Tcgen05FenceKind side);
  Expr getLeaderRank();
  /// Its number and its count of threads.
  template <typename Op>
  std::pair<Value, Value> getNamedBarrier(Op op);
  void syncThreads(Value id, Value threads);

  // Tickets.cpp
  void lower(TicketTakeOp op);
  void lower(TicketReadOp op);

  // Tma.cpp
  void lower(TmaLoadOp op);
  void lower(TmaGatherOp op);
  void lower(TmaPrefetchOp op);
  void lower(TmaStoreOp op);
  void lower(TmaAddOp op);
  void lower(TmaWaitOp op);
  void lower(TmaWaitLandedOp op);
  /// Loads one slab of the op's tile, or four rows of it, to `destination`.
  template <typename Op>
  void startLoad(Op op, const Expr &destination, ValueRange coordinates,
                 const Expr &barrier, Value receivers, Value policy);
  void lowerStore(TmaOpInterface op);
  void waitForStores(uint32_t pending, bool untilLanded);
  Values getCoordinates(TmaOpInterface op);
  Value getTensorMap(TmaOpInterface op);
  /// Lets TMA loads see what the threads of `op` have written to global memory.
  void publishToTma(Operation *op);

  // Mma.cpp
  void lower(MmaOp op);
  void lower(MmaScaledOp op);
  void lower(TmemCopyOp op);
  void lower(WgmmaOp op);
  void lower(WgmmaWaitOp op);
  Values getWgmmaRegisters(Value tile, bool interleaved);

  KernelOp kernel;
  KernelABI abi;
  WarpPlan warps;
  NamedBarrierPlan namedBarriers;
  StoragePlan storage;
  Alignment alignment;
  WgmmaPlan wgmmas;

  DenseMap<Value, Values> values;
  DenseMap<Value, Array> arrays;
  Values tensorMaps;
  Block *entry = nullptr;
  Expr smemBase, tmemBase, lane, ctaWarp, ctaRank;
  RolePosition position;
  int64_t formats = 0;
  bool refused = false;
};

} // namespace mlir::attn::lowering

#endif // ATTN_CONVERSION_ATTNTONVVM_LOWERING_H
