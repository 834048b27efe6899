//===- TileOps.td - Register tiles ----------------------------------------===//
//
// The elementwise ops of `arith` and `math` apply to register tiles as they
// are. These ops add what depends on the layout.
//
//===----------------------------------------------------------------------===//

class Attn_PureTileOp<string mnemonic, list<Trait> traits = []>
    : Attn_RoleOp<mnemonic, !listconcat(traits, [NoMemoryEffect])> {
  let hasVerifier = 1;
}

def TileIotaOp : Attn_PureTileOp<"tile.iota"> {
  let summary = "A tile of each element's row (dimension 0) or column (1)";
  let example = [{
    %row = attn.tile.iota 0 : tensor<64xi32, #attn.layout<fragment>>
  }];
  let arguments = (ins ConfinedAttr<I32Attr, [IntNonNegative]>:$dimension);
  let results = (outs Attn_Tile:$result);
  let assemblyFormat = "$dimension attr-dict `:` type($result)";
}

def TileBroadcastOp : Attn_PureTileOp<"tile.broadcast"> {
  let summary = "Repeats a scalar, or the value of each row or column, over a tile";
  let example = [{
    %maxes = attn.tile.broadcast %max : tensor<64xf32, #attn.layout<fragment>>
        to tensor<64x64xf32, #attn.layout<fragment>>
  }];
  let arguments = (ins AnyType:$source);
  let results = (outs Attn_Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `to` type($result)";
}

def TileReduceOp : Attn_PureTileOp<"tile.reduce"> {
  let summary = "Combines the columns of an f32 tile";
  let example = [{
    %max = attn.tile.reduce max %s : tensor<64x64xf32, #attn.layout<fragment>>
        to tensor<64xf32, #attn.layout<fragment>>
  }];
  let description = [{
    Usually the result has one value for each row. It may instead be a narrower
    tile, whose column `j` combines the columns equal to `j` modulo its width.
    That needs no exchange between threads, so a running sum can stay narrow and
    be reduced once, at the end. `init`, of the result's type, is combined too.

    `max` and `min` skip NaN as `arith.maxnumf` does: they give NaN only if all
    terms are. `add` sums in an unspecified order.
  }];
  let arguments = (ins Attn_Reduction:$kind, Attn_Tile:$source,
                       Optional<Attn_Tile>:$init);
  let results = (outs Attn_Tile:$result);
  let assemblyFormat = [{
    $kind $source (`,` $init^)? attr-dict `:` type($source) `to` type($result)
    `` custom<SameType>(ref($init), type($init), ref(type($result)))
  }];
}

def TileColumnReduceOp : Attn_RoleOp<"tile.column_reduce", [Attn_Synchronises]> {
  let summary = "Combines the rows of an f32 tile into one value for each column";
  let example = [{
    %least = attn.tile.column_reduce min %s through %scratch
        : tensor<64x64xf32, #attn.layout<fragment>>, !attn.smem<4x64xf32>
        to tensor<1x64xf32, #attn.layout<fragment>>
  }];
  let description = [{
    The kinds are those of `attn.tile.reduce`. A column is spread over four
    warps, which exchange their results through `scratch`. That is four rows of
    shared memory, as wide as the tile and not swizzled. The op runs an
    `attn.sync` after it has written them and another after it has read them, so
    the next reduction may use the same scratch at once.
  }];
  let arguments = (ins Attn_Reduction:$kind, Attn_Tile:$source,
      Arg<Attn_SmemType, "", [MemRead<SharedMemory>,
                              MemWrite<SharedMemory>]>:$scratch);
  let results = (outs Attn_Tile:$result);
  let assemblyFormat = [{
    $kind $source `through` $scratch attr-dict
    `:` type($source) `,` qualified(type($scratch)) `to` type($result)
  }];
  let hasVerifier = 1;
}

def TileSliceOp : Attn_PureTileOp<"tile.slice"> {
  let summary = "Takes a tile's columns from `column` on, moving no data";
  let example = [{
    %right = attn.tile.slice %s[32] : tensor<64x64xf32, #attn.layout<fragment>>
        to tensor<64x32xf32, #attn.layout<fragment>>
  }];
  let arguments = (ins Attn_Tile:$source,
                       ConfinedAttr<I32Attr, [IntNonNegative]>:$column);
  let results = (outs Attn_Tile:$result);
  let assemblyFormat = [{
    $source `[` $column `]` attr-dict `:` type($source) `to` type($result)
  }];
}

def TileConcatOp : Attn_PureTileOp<"tile.concat"> {
  let summary = "Puts tiles side by side, moving no data";
  let example = [{
    %twice = attn.tile.concat %right, %right
        : tensor<64x32xf32, #attn.layout<fragment>>, tensor<64x32xf32, #attn.layout<fragment>>
        to tensor<64x64xf32, #attn.layout<fragment>>
  }];
  let arguments = (ins Variadic<Attn_Tile>:$parts);
  let results = (outs Attn_Tile:$result);
  let assemblyFormat = "$parts attr-dict `:` type($parts) `to` type($result)";
}

def TileMaskOp : Attn_PureTileOp<"tile.mask", [
    AttrSizedOperandSegments, AllTypesMatch<["source", "result"]>]> {
  let summary = "Keeps a range of columns in each row of an f32 tile";
  let example = [{
    %below = attn.tile.mask %s below %row : tensor<64x64xf32, #attn.layout<fragment>>
  }];
  let description = [{
    In each row, the columns from `begin` up to but not including `end` keep
    their values, and the others become minus infinity. Each bound has an i32
    for each row, of any value, and either may be left out. Causal and window
    masks cost less this way than by comparing each column.
  }];
  let arguments = (ins Attn_Tile:$source, Optional<Attn_Tile>:$begin,
                       Optional<Attn_Tile>:$end);
  let results = (outs Attn_Tile:$result);
  let assemblyFormat = [{
    $source (`from` $begin^)? (`below` $end^)? attr-dict `:` type($source)
    `` custom<RowBound>(ref($begin), type($begin), ref(type($source)))
    `` custom<RowBound>(ref($end), type($end), ref(type($source)))
  }];
}

def TileAnyOp : Attn_RoleOp<"tile.any", [Attn_Ordered]> {
  let summary = "Whether any element that the warp holds is true";
  let example = [{
    %any = attn.tile.any %grew : tensor<64xi1, #attn.layout<fragment>>
  }];
  let description = [{
    The warps of a role may get different answers, so the code under a branch on
    it must not synchronise.
  }];
  let arguments = (ins Attn_Tile:$source);
  let results = (outs I1:$result);
  let assemblyFormat = "$source attr-dict `:` type($source)";
  let hasVerifier = 1;
}

def TileMapOp : Attn_RoleOp<"tile.map", [RecursiveMemoryEffects]> {
  let summary = "Applies scalar code to each element of some tiles";
  let example = [{
    %scaled = attn.tile.map %max : tensor<64xf32, #attn.layout<fragment>>
        to tensor<64xf32, #attn.layout<fragment>> {
    ^bb0(%element: f32):
      %product = arith.mulf %element, %scale : f32
      attn.yield %product : f32
    }
  }];
  let description = [{
    The region takes one element of each input. An input with one value for each
    row or column is broadcast. The region may use outside scalars, load from
    global memory and update it with `memref.atomic_rmw`. If the result has one
    value for each row or column, every thread that holds a copy runs the
    region.
  }];
  let arguments = (ins Variadic<Attn_Tile>:$inputs);
  let results = (outs Attn_Tile:$result);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    $inputs attr-dict `:` type($inputs) `to` type($result) $body
  }];
  let hasRegionVerifier = 1;
}

def RoundedOp : Attn_PureTileOp<"rounded", [SameOperandsAndResultType]> {
  let summary = "f32 arithmetic with a chosen rounding direction";
  let example = [{
    %floor = attn.rounded add down %s, %maxes : tensor<64x64xf32, #attn.layout<fragment>>
  }];
  let description = [{
    Like all f32 arithmetic in a kernel, it flushes subnormals to zero. On
    SM100, one instruction does this op for two elements of a tile.
  }];
  let arguments = (ins Attn_Arithmetic:$kind, Attn_Rounding:$rounding,
                       Variadic<AnyTypeOf<[F32, Attn_Tile]>>:$inputs);
  let results = (outs AnyTypeOf<[F32, Attn_Tile]>:$result);
  let assemblyFormat = "$kind $rounding $inputs attr-dict `:` type($result)";
}

def Exp2PolynomialOp : Attn_PureTileOp<"exp2_polynomial",
                                       [SameOperandsAndResultType]> {
  let summary = "2 to the power of each element, on the FMA units";
  let example = [{
    %powers = attn.exp2_polynomial %s : tensor<64x64xf32, #attn.layout<fragment>>
  }];
  let description = [{
    `math.exp2` runs on the special-function unit, which is the bottleneck of a
    softmax. This op evaluates a cubic instead, so that a kernel can divide its
    exponentials between the two units, as FlashAttention-4 does.

    From -126 up to 128, its relative error is below 9e-5, and whole numbers give
    exact powers. Below that range it gives 0, and above it infinity. NaN gives
    NaN. `no_overflow` promises that no input is 128 or more, which saves an
    instruction for each element.
  }];
  let arguments = (ins Attn_Tile:$source, UnitAttr:$no_overflow);
  let results = (outs Attn_Tile:$result);
  let assemblyFormat = [{
    $source (`no_overflow` $no_overflow^)? attr-dict `:` type($result)
  }];
}

def TileLoadOp : Attn_RoleOp<"tile.load", [Attn_Ordered]> {
  let summary = "Reads a register tile from shared memory";
  let example = [{
    %p = attn.tile.load %q : !attn.smem<64x64xbf16, swizzle = 128>
        -> tensor<64x64xbf16, #attn.layout<fragment>>
  }];
  let description = [{
    The two tiles have the same shape and element type. A tile with one value
    for each of M rows lies in shared memory as 1xM. 16-bit tiles of layout
    `fragment` or `lane_fragment` are read with `ldmatrix`. If `transposed`, an
    MxN tile lies in shared memory as NxM.
  }];
  let arguments = (ins Attn_Read<Attn_SmemType, SharedMemory>:$source,
                       UnitAttr:$transposed);
  let results = (outs Attn_Tile:$result);
  let assemblyFormat = [{
    (`transposed` $transposed^)? $source attr-dict
    `:` qualified(type($source)) `->` type($result)
  }];
  let hasVerifier = 1;
}

def TileStoreOp : Attn_RoleOp<"tile.store", [Attn_Ordered]> {
  let summary = "Writes a register tile to shared memory";
  let example = [{
    attn.tile.store %p, %q : tensor<64x64xbf16, #attn.layout<fragment>>,
        !attn.smem<64x64xbf16, swizzle = 128>
  }];
  let description = [{
    Shapes are as for `attn.tile.load`, and each warp writes only its own rows.
    16-bit tiles of layout `fragment` or `lane_fragment` use `stmatrix`. A
    `transposed` tile, or one with a value for each column, counts as accessed
    by all warps, so the role must synchronise between such a store and any
    other access. Every warp holds a copy of each column's value, and the first
    warp stores it.
  }];
  let arguments = (ins Attn_Tile:$value,
                       Attn_Written<Attn_SmemType, SharedMemory>:$destination,
                       UnitAttr:$transposed);
  let assemblyFormat = [{
    (`transposed` $transposed^)? $value `,` $destination attr-dict
    `:` type($value) `,` qualified(type($destination))
  }];
  let hasVerifier = 1;
}

class Attn_ScatterOp<string mnemonic> : Attn_RoleOp<mnemonic, [
    AttrSizedOperandSegments, Attn_Ordered, RowAccessOpInterface]> {
  let arguments = (ins Attn_Tile:$value,
                       Attn_Written<AnyStridedMemRef, GlobalMemory>:$memory,
                       Variadic<AnyTypeOf<[Index, Attn_Tile]>>:$indices,
                       Optional<Attn_Tile>:$condition);
  let assemblyFormat = [{
    $value `,` $memory `[` $indices `:` type($indices) `]`
    (`if` $condition^ `:` type($condition))? attr-dict
    `:` type($value) `,` type($memory)
  }];
  let extraClassDeclaration = [{
    bool needsAlignedRows() { return getValue().getType().getRank() == 2; }
  }];
  let hasVerifier = 1;
}

def TileScatterOp : Attn_ScatterOp<"tile.scatter"> {
  let summary = "Writes each row of a register tile to its own address in global memory";
  let example = [{
    attn.tile.scatter %s, %out[%row, %c0 : tensor<64xi32, #attn.layout<fragment>>, index]
        : tensor<64x64xf32, #attn.layout<fragment>>, memref<?x64xf32>
  }];
  let description = [{
    Each index is an `index` that all rows share, or an i32 for each row. A row
    is written along the memref's last dimension, from the last index on, and
    stops at that dimension's end. A row is skipped if its `condition` is false
    or one of its indices is out of bounds.

    For a tile with columns, the last dimension is static with stride 1, and the
    memref's rows start and end on multiples of 16 bytes. A constant last index
    must be such a multiple too. One that is computed at run time need not be,
    but elements are stored one at a time unless the compiler can see that it is
    (see `attn.slice`).

    A tile with a value for each column is one row, with no `condition` and only
    shared indices.
  }];
}

def TileScatterAddOp : Attn_ScatterOp<"tile.scatter_add"> {
  let summary = "Adds each row of a register tile to its own address in global memory";
  let example = [{
    attn.tile.scatter_add %s, %out[%row, %c0 : tensor<64xi32, #attn.layout<fragment>>, index]
        : tensor<64x64xf32, #attn.layout<fragment>>, memref<?x64xf32>
  }];
  let description = [{
    The indices are as for `attn.tile.scatter`, and rows may coincide. Each
    element is added atomically, in no particular order. The elements are f32,
    f16, bf16 or i32.
  }];
}
