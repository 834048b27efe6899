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
    `attn.attention` says what to compute. `attn.kernel` says how: its author
    chooses roles, order, layouts and aliasing, and the compiler derives
    offsets, descriptors, byte counts, arrival counts and phases.

    Inside a kernel, `index` is 32 bits wide; addresses and strides have 64.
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

def Attn_Reduction : Attn_Enum<"Reduction", "how columns are combined", [
  I32EnumAttrCase<"Max", 0, "max">,
  I32EnumAttrCase<"Add", 1, "add">]>;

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
    A register tile is a `tensor<MxNxT, #attn.layout<...>>`. A `tensor<MxT>`
    with the same layout has one value for each row, held by every thread that
    holds part of that row.

    | Layout | Rows | Columns | Who holds what |
    |---|---|---|---|
    | `fragment` | multiple of 64 | multiple of 8 | wgmma's accumulator: warp `w` has rows `16w` to `16w + 15` of every 64, and four threads share a row |
    | `rows` | 128 | multiple of 2 | Thread `t` has row `t`, as TMEM's lanes do |
    | `lane_fragment` | 128 | multiple of 8 | Like `fragment`, but warp `w` has rows `32w` to `32w + 31`, the TMEM lanes it can reach |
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
    `!attn.smem<4 x 128x64xbf16, swizzle = 128>` is four stages of a tile with
    128 rows and 64 columns. Without a stage count it is one tile.

    With a swizzle of 32, 64 or 128 bytes, a tile is stored as slabs of columns
    that wide, one after the other, as TMA writes them and the tensor cores
    read them. Without one it is row-major.

    A slice of a tile's rows remembers how far apart the slabs are, as in
    `!attn.smem<64x128xbf16, swizzle = 128, of 128>`.

    For `attn.deposit` and `attn.ldmatrix`, a row-major tile may instead have
    `xor = (bits, base, shift)`. In the number of each 16-byte vector, the
    `bits` bits from bit `base` up are then XORed with those `shift` places
    higher. The two fields may overlap.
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
    bool isStaged() const { return getStages() != 0; }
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
    `!attn.tmem<2 x 128x128xf32>` is two stages of a tile in one CTA's tensor
    memory. Narrow elements are packed into the 32-bit cells.

    | Rows | Where row `m` lies | Made by |
    |---|---|---|
    | 128 | Lane `m` | One CTA at M = 128, a pair at M = 256 |
    | 64 | Lane `32 * (m / 16) + m % 16`; odd stages lie 16 lanes up, in the same columns | One CTA at M = 64 |
    | 64, `folded` | Its left half in lane `m`, its right half in lane `m + 64` | A pair at M = 128, or `weight_stationary` |

    Threads reach a folded tile through an `attn.view` of it as 128 rows of
    half the width.
  }];
  let parameters = (ins "int64_t":$stages, "int64_t":$rows, "int64_t":$columns,
                        "Type":$elementType, "bool":$folded);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    bool isStaged() const { return getStages() != 0; }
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
    Only `attn.wgmma.wait` gives the tile, so it cannot be read too early.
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
    `!attn.staged<128x64xbf16>` is dealt out to a warpgroup's threads, 16 bytes
    at a time. A row has a power of two of bytes, from 16 to 2048, and the whole
    a multiple of 2048.
  }];
}

def Attn_FragmentsType : Attn_MatrixType<"Fragments", "fragments"> {
  let summary = "the B operand of `attn.mma_sync`";
  let description = [{
    Each warp holds all of an `!attn.fragments<16x128xbf16>`. Its sides, K and
    N, are multiples of 16.
  }];
}

def Attn_RoleType : Attn_Type<"Role", "role"> {
  let summary = "a group of warps";
}
def Attn_PipelineType : Attn_Type<"Pipeline", "pipeline"> {
  let summary = "a ring of full and empty barriers";
}
def Attn_SlotType : Attn_Type<"Slot", "slot"> {
  let summary = "one step of a pipeline";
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
