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
  let summary = "Repeats a scalar over a tile, or each row's value along it";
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
    The result has one value for each row, or is a narrower tile whose column
    `j` combines the columns equal to `j` modulo its width. The narrow form
    needs no exchange between threads, so a running sum can put that off to the
    end. `init`, of the result's type, is combined too.
  }];
  let arguments = (ins Attn_Reduction:$kind, Attn_Tile:$source,
                       Optional<Attn_Tile>:$init);
  let results = (outs Attn_Tile:$result);
  let assemblyFormat = [{
    $kind $source (`,` $init^)? attr-dict `:` type($source) `to` type($result)
    `` custom<SameType>(ref($init), type($init), ref(type($result)))
  }];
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
    Columns from `begin` up to but not including `end` stay, and the others
    become minus infinity. Each bound is an i32 for each row, of any value.
    Where a thread holds a whole row, the bounds become bit masks.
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

def TileAnyOp : Attn_RoleOp<"tile.any"> {
  let summary = "Whether any element that the warp holds is true";
  let example = [{
    %any = attn.tile.any %grew : tensor<64xi1, #attn.layout<fragment>>
  }];
  let description = [{
    The warps of a role may get different answers, so a branch on it must not
    synchronise.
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
    The region takes one element of each input; a row's value stands for all of
    its columns. It may use outside scalars and load from global memory.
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
    Like all f32 arithmetic in a kernel, it flushes subnormals to zero, and on
    SM100 one instruction serves two elements of a tile.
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
    `math.exp2` uses the special-function unit, which softmax saturates. This
    uses a cubic instead. For inputs from -126 to 127 its relative error is
    below 9e-5; from -127 down it gives exactly 0.
  }];
  let arguments = (ins Attn_Tile:$source);
  let results = (outs Attn_Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($result)";
}

def TileLoadOp : Attn_RoleOp<"tile.load"> {
  let summary = "Reads a register tile from shared memory";
  let example = [{
    %p = attn.tile.load %q : !attn.smem<64x64xbf16, swizzle = 128>
        -> tensor<64x64xbf16, #attn.layout<fragment>>
  }];
  let description = [{
    Shapes and element types match, but a value for each of M rows is stored as
    a 1xM tile. 16-bit fragments use `ldmatrix`.
  }];
  let arguments = (ins Attn_SmemType:$source);
  let results = (outs Attn_Tile:$result);
  let assemblyFormat = [{
    $source attr-dict `:` qualified(type($source)) `->` type($result)
  }];
  let hasVerifier = 1;
}

def TileStoreOp : Attn_RoleOp<"tile.store"> {
  let summary = "Writes a register tile to shared memory";
  let example = [{
    attn.tile.store %p, %q : tensor<64x64xbf16, #attn.layout<fragment>>,
        !attn.smem<64x64xbf16, swizzle = 128>
  }];
  let description = [{
    Shapes are as for `attn.tile.load`, and each warp writes only its own rows.
    16-bit fragments use `stmatrix`.
  }];
  let arguments = (ins Attn_Tile:$value, Attn_SmemType:$destination);
  let assemblyFormat = [{
    $value `,` $destination attr-dict
    `:` type($value) `,` qualified(type($destination))
  }];
  let hasVerifier = 1;
}

def TileScatterOp : Attn_RoleOp<"tile.scatter", [AttrSizedOperandSegments]> {
  let summary = "Writes each row of a register tile to its own place";
  let example = [{
    attn.tile.scatter %s, %out[%row, %c0 : tensor<64xi32, #attn.layout<fragment>>, index]
        : tensor<64x64xf32, #attn.layout<fragment>>, memref<?x64xf32>
  }];
  let description = [{
    Each index is an `index`, or an i32 for each row. A row is written along
    the memref's last dimension, from the last index on, and stops at its end.
    Rows whose `condition` is false, or whose indices are out of bounds, are
    not written. For a tile with columns, the last dimension is static with
    stride 1, and rows start and end on multiples of 16 bytes.
  }];
  let arguments = (ins Attn_Tile:$value, AnyStridedMemRef:$memory,
                       Variadic<AnyTypeOf<[Index, Attn_Tile]>>:$indices,
                       Optional<Attn_Tile>:$condition);
  let assemblyFormat = [{
    $value `,` $memory `[` $indices `:` type($indices) `]`
    (`if` $condition^ `:` type($condition))? attr-dict
    `:` type($value) `,` type($memory)
  }];
  let hasVerifier = 1;
}
