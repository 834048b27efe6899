//===- AttnTypes.td - The dialect, its attributes and its types -----------===//

#ifndef ATTN_DIALECT_IR_ATTNTYPES_TD
#define ATTN_DIALECT_IR_ATTNTYPES_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Attn_Dialect : Dialect {
  let name = "attn";
  let cppNamespace = "::mlir::attn";
  let summary = "Attention, and warp-specialised tensor-core kernels";
  let description = [{
    The dialect has two levels. `attn.attention` says what to compute.
    `attn.kernel` says how: its author chooses which warps do what, in which
    order, and how tiles are laid out and share memory. The compiler derives
    the rest: offsets, descriptors, byte counts, arrival counts and phases.

    Inside a kernel, the ops of `arith` and `math` apply to scalars and to
    register tiles. They follow the GPU in these points:

    - `index` is 32 bits wide. A constant or an argument that does not fit is
      refused. Addresses and strides have 64 bits.
    - Arithmetic on f32 flushes subnormal numbers to zero. On bf16, sums,
      products and FMAs keep them, and other ops may flush them.
    - `arith.truncf` to an 8-bit float saturates at the largest finite value.
    - `exp`, `exp2`, `log`, `log2`, `rsqrt`, `sin`, `cos` and `tanh` run on the
      special-function unit, in f32. `tanh` is good to 11 bits, `exp` to 16, and
      the others to about 20; the error of a logarithm near 1, or of a sine or
      cosine, is absolute.
    - `sqrt`, `fma`, `abs`, `copysign`, `clampf`, the roundings and tests such as
      `isnan` lose no accuracy, and also take f64. Bit counts are native.
    - The other functions of `math` are built from these, in f32, and are
      good to 15 bits or more. The error of `powf` grows with its result's
      exponent. `ipowi` and `sincos` are refused.

    In an op of `attn`, an index in square brackets may be written as a number,
    as in `attn.slice %q[%row, 64]`, and `--canonicalize` turns constants into
    numbers. `attn.tile.scatter`, `attn.tile.scatter_add`, `attn.ldmatrix`,
    `attn.ticket.take`, `attn.progress.report` and `attn.progress.await` take
    only values.

    A kernel may also hold these upstream ops:

    | Op | In a kernel |
    |---|---|
    | `scf.for`, `scf.if`, `scf.while`, `scf.parallel` | See `attn.kernel` |
    | `memref.load`, `memref.store`, `memref.dim` | Each thread accesses global memory. Indices must be in bounds |
    | `memref.alloca` | A variable of each thread, which holds one number |
    | `memref.atomic_rmw` | Each thread updates global memory. `addf` takes floats of 16 bits or more, and orders nothing else. The integer kinds, except `muli`, take i32 and i64, and have acquire and release semantics for the whole GPU, unless the op is marked `attn.relaxed` |
    | `cf.assert` | If it fails in any thread, the launch ends with its message and location. It compiles to a call, as `attn.print` does, so ptxas may ignore register budgets and serialise wgmma |
    | `func.call` | Calls a helper: a private function, which [`attn-inline-helpers`](passes.md) inlines |
  }];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

//===----------------------------------------------------------------------===//
// Enumerations
//===----------------------------------------------------------------------===//

class Attn_Enum<string name, string summary, list<I32EnumAttrCase> cases>
    : I32EnumAttr<name, summary, cases> {
  let cppNamespace = "::mlir::attn";
}

def Attn_Target : Attn_Enum<"Target", "the chip a kernel is written for", [
  I32EnumAttrCase<"SM90", 90, "sm_90a">,
  I32EnumAttrCase<"SM100", 100, "sm_100a">,
  I32EnumAttrCase<"SM103", 103, "sm_103a">]>;

def Attn_Axis : Attn_Enum<"Axis", "an axis of the grid", [
  I32EnumAttrCase<"X", 0, "x">,
  I32EnumAttrCase<"Y", 1, "y">,
  I32EnumAttrCase<"Z", 2, "z">]>;

def Attn_Scope : Attn_Enum<"Scope", "the CTAs that a barrier connects", [
  I32EnumAttrCase<"CTA", 0, "cta">,
  I32EnumAttrCase<"Cluster", 1, "cluster">,
  I32EnumAttrCase<"Pair", 2, "pair">]>;

def Attn_Signaller : Attn_Enum<"Signaller", "who arrives on a barrier", [
  I32EnumAttrCase<"Threads", 0, "threads">,
  I32EnumAttrCase<"MMA", 1, "mma">]>;

def Attn_Eviction : Attn_Enum<"Eviction", "how long L2 keeps loaded data", [
  I32EnumAttrCase<"Normal", 0, "normal">,
  I32EnumAttrCase<"First", 1, "first">,
  I32EnumAttrCase<"Last", 2, "last">]>;

def Attn_Reduction : Attn_Enum<"Reduction", "how elements are combined", [
  I32EnumAttrCase<"Max", 0, "max">,
  I32EnumAttrCase<"Add", 1, "add">,
  I32EnumAttrCase<"Min", 2, "min">]>;

def Attn_Arithmetic : Attn_Enum<"Arithmetic", "a floating-point operation", [
  I32EnumAttrCase<"Add", 0, "add">,
  I32EnumAttrCase<"Sub", 1, "sub">,
  I32EnumAttrCase<"Mul", 2, "mul">,
  I32EnumAttrCase<"Fma", 3, "fma">]>;

def Attn_Rounding : Attn_Enum<"Rounding", "a rounding direction", [
  I32EnumAttrCase<"Nearest", 0, "nearest">,
  I32EnumAttrCase<"Zero", 1, "zero">,
  I32EnumAttrCase<"Down", 2, "down">,
  I32EnumAttrCase<"Up", 3, "up">]>;

def Attn_Distribution
    : Attn_Enum<"Distribution", "how a warpgroup holds a tile", [
  I32EnumAttrCase<"Fragment", 0, "fragment">,
  I32EnumAttrCase<"Rows", 1, "rows">,
  I32EnumAttrCase<"LaneFragment", 2, "lane_fragment">]> {
  let genSpecializedAttr = 0;
}

def Attn_LayoutAttr : AttrDef<Attn_Dialect, "Layout"> {
  let mnemonic = "layout";
  let summary = "How the 128 threads of a warpgroup hold a register tile";
  let description = [{
    A register tile is a matrix spread over the registers of four warps. Its
    type is `tensor<MxNxT, #attn.layout<...>>`. A `tensor<MxT>` with the same
    layout has one value for each row, such as the row's maximum; every thread
    that holds part of the row has a copy. A `tensor<1xNxT>` has one value for
    each column, and every thread that holds part of the column has a copy.

    | Layout | Rows | Columns | Who holds what |
    |---|---|---|---|
    | `fragment` | multiple of 64 | multiple of 8 | As in wgmma's accumulator: warp `w` has rows `16w` to `16w + 15` of every 64, and four threads share a row |
    | `rows` | 128 | multiple of 2 | Thread `t` has all of row `t`, as lane `t` of tensor memory does |
    | `lane_fragment` | 128 | multiple of 8 | Like `fragment`, but warp `w` has rows `32w` to `32w + 31`, which are the lanes of tensor memory that it can reach |
  }];
  let parameters = (ins EnumParameter<Attn_Distribution>:$distribution);
  let assemblyFormat = "`<` $distribution `>`";
}

//===----------------------------------------------------------------------===//
// Types
//===----------------------------------------------------------------------===//

class Attn_Type<string name, string typeMnemonic>
    : TypeDef<Attn_Dialect, name> {
  let mnemonic = typeMnemonic;
}

def Attn_SmemType : Attn_Type<"Smem", "smem"> {
  let summary = "a shared-memory tile";
  let description = [{
    `!attn.smem<128x64xbf16>` is a row-major tile of 128 rows and 64 columns.
    `!attn.smem<4 x 128x64xbf16>` is four such tiles, called stages, of which
    `attn.stage` selects one.

    `swizzle = 32`, `64` or `128` gives the layout that TMA writes and the
    tensor cores read. The tile is cut into *slabs*: ranges of columns that are
    that many bytes wide. Slabs are stored one after the other, and the 16-byte
    pieces of each row are permuted to avoid bank conflicts.

    If a slice takes only some rows of a swizzled tile, its slabs lie as far
    apart as the whole tile's. Its type records that tile's rows, as in
    `!attn.smem<64x128xbf16, swizzle = 128, of 128>`.

    For `attn.deposit`, `attn.ldmatrix`, `attn.gather` and `attn.gather.scaled`,
    a row-major tile may instead have `xor = (bits, base, shift)`, a swizzle as
    CuTe writes it. Number the tile's 16-byte pieces. In each number, the `bits`
    bits from bit `base` up are XORed with those `shift` bits higher. The two
    fields may overlap.

    Elements have 8, 16 or 32 bits. For `attn.mma.scaled`, a swizzled tile may
    also hold `f4E2M1FN`: two to a byte, with the even column in the low half.
    Copy such a tile as `i8`, and then `attn.view` it.
  }];
  let parameters = (ins "int64_t":$stages, "int64_t":$rows, "int64_t":$columns,
                        "Type":$elementType, "int64_t":$swizzle,
                        "int64_t":$parentRows,
                        ArrayRefParameter<"int64_t">:$xorSwizzle);
  let builders = [
    TypeBuilder<(ins "int64_t":$stages, "int64_t":$rows, "int64_t":$columns,
                     "Type":$elementType, "int64_t":$swizzle,
                     "int64_t":$parentRows), [{
      return $_get($_ctxt, stages, rows, columns, elementType, swizzle,
                   parentRows, ArrayRef<int64_t>());
    }]>];
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    bool hasStages() const { return getStages() != 0; }
    /// The type of one stage.
    SmemType getTileType() const;
    /// Where the elements of one stage lie.
    SmemLayout getLayout() const;
    /// The bytes from one stage to the next.
    int64_t getStageBytes() const;
    /// The bytes of all stages.
    int64_t getBytes() const;
  }];
}

def Attn_TmemType : Attn_Type<"Tmem", "tmem"> {
  let summary = "a tensor-memory tile";
  let description = [{
    Tensor memory (TMEM) holds the accumulators of SM100's tensor cores. A CTA
    has 128 lanes of 512 cells, each of 32 bits; narrow elements are packed into
    cells. `!attn.tmem<2 x 128x128xf32>` is two stages of a tile.

    | Rows | Where row `m` lies | Written by an MMA of |
    |---|---|---|
    | 128 | Lane `m` | One CTA at M = 128, or a pair at M = 256 |
    | 64 | Lane `32 * (m / 16) + m % 16`; odd stages lie 16 lanes up, in the same columns | One CTA at M = 64 |
    | 64, `folded` | Its left half in lane `m`, its right half in lane `m + 64` | A pair at M = 128, or `weight_stationary` |

    To load or store a folded tile, `attn.view` it as 128 rows of half the width.

    `!attn.tmem<256x8xf8E8M0FNU, scales>` holds scales for `attn.mma.scaled`: 128
    or 256 rows of a multiple of 4, of type `f8E8M0FNU` or `f8E4M3FN`. Each 128
    rows of 4 scales take 4 cells of every lane. `attn.tmem.copy` fills the tile.
  }];
  let parameters = (ins "int64_t":$stages, "int64_t":$rows, "int64_t":$columns,
                        "Type":$elementType, "bool":$folded, "bool":$scales);
  let builders = [
    TypeBuilder<(ins "int64_t":$stages, "int64_t":$rows, "int64_t":$columns,
                     "Type":$elementType, "bool":$folded), [{
      return $_get($_ctxt, stages, rows, columns, elementType, folded,
                   /*scales=*/false);
    }]>];
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    bool hasStages() const { return getStages() != 0; }
    /// The type of one stage.
    TmemType getTileType() const;
    /// Whether a stage fills half of the lanes, so that two share columns.
    bool isHalfHeight() const { return getRows() == 64 && !getFolded(); }
    /// The TMEM columns of one stage.
    int64_t getStageCells() const;
    /// The TMEM columns of all stages.
    int64_t getCells() const;
  }];
}

def Attn_FutureType : Attn_Type<"Future", "future"> {
  let summary = "a wgmma result in flight";
  let description = [{
    `attn.wgmma` gives a future in place of its tile, whose registers the tensor
    cores are still writing. Only `attn.wgmma.wait` turns it into the tile.

    A product stays in flight if its future, on every path, is waited for or
    accumulated into by one later product; loops and branches may pass it on.
    The compiler cannot copy or reuse registers that are in flight. Where it
    would have to, as to choose between two futures or to load a new A over the
    last one, it waits for the product at once and gives a warning.
  }];
  let parameters = (ins "RankedTensorType":$tileType);
  let assemblyFormat = "`<` $tileType `>`";
}

class Attn_MatrixType<string name, string typeMnemonic>
    : Attn_Type<name, typeMnemonic> {
  let parameters = (ins "int64_t":$rows, "int64_t":$columns,
                        "Type":$elementType);
  let assemblyFormat = "`<` custom<Matrix>($rows, $columns, $elementType) `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    /// How many 32-bit registers of each thread it takes.
    int64_t getWords() const;
  }];
}

def Attn_StagedType : Attn_MatrixType<"Staged", "staged"> {
  let summary = "a tile on its way from global to shared memory";
  let description = [{
    `attn.fetch` gives an `!attn.staged<128x64xbf16>`, and `attn.deposit` takes
    it. In between it lies in the registers of a warpgroup: its 16-byte pieces
    are dealt out to the 128 threads in rotation. A row's size in bytes is a power of
    two from 16 to 2048, and the whole tile's is a multiple of 2048.
  }];
}

def Attn_FragmentsType : Attn_MatrixType<"Fragments", "fragments"> {
  let summary = "the B operand of `attn.mma_sync`";
  let description = [{
    Each warp holds all of an `!attn.fragments<16x128xbf16>` in its registers.
    Its sides, K and N, are multiples of 16.
  }];
}

def Attn_RoleType : Attn_Type<"Role", "role"> {
  let summary = "a set of warps";
}
def Attn_PipelineType : Attn_Type<"Pipeline", "pipeline"> {
  let summary = "a ring of full and empty barriers";
}
def Attn_SlotType : Attn_Type<"Slot", "slot"> {
  let summary = "a pipeline's stage or substage, as a role holds it";
}
def Attn_BarrierType : Attn_Type<"Barrier", "barrier"> {
  let summary = "an array of mbarriers";
}
def Attn_NamedBarrierType : Attn_Type<"NamedBarrier", "named_barrier"> {
  let summary = "an array of hardware barriers";
}

def Attn_Storage : AnyTypeOf<[Attn_SmemType, Attn_TmemType]>;

def Attn_Tile : Type<CPred<"::mlir::attn::isTile($_self)">,
                     "a register tile", "::mlir::RankedTensorType">;

#endif // ATTN_DIALECT_IR_ATTNTYPES_TD
