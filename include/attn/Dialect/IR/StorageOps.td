//===- StorageOps.td - Shared memory, tensor memory and views -------------===//

def SmemRegionOp : Attn_DeclarationOp<"smem.region"> {
  let summary = "Declares shared memory that lives for the whole kernel";
  let example = [{
    %k = attn.smem.region "k" : !attn.smem<4 x 128x64xbf16, swizzle = 128>
    %o = attn.smem.region "o" overlays(%q : !attn.smem<128x64xbf16, swizzle = 128>)
        : !attn.smem<64x64xf32>
  }];
  let description = [{
    Regions are placed in the order of their declarations, each aligned as its
    swizzle needs. Barriers follow them.

    A region that `overlays` others shares their bytes, and takes none of its
    own. It starts where the first of them does. They must be neighbours, listed
    in order, and together at least as large as it.

    `offset` fixes the region's start, in bytes from the start of the kernel's
    shared memory, and the others are placed around it. It must be aligned, and
    may make the region overlap only what it `overlays`. `attn-layout-storage`
    writes the offsets that are left out.
  }];
  let arguments = (ins StrAttr:$name, Variadic<Attn_SmemType>:$overlays,
                       OptionalAttr<I32Attr>:$offset);
  let results = (outs Attn_SmemType:$result);
  let assemblyFormat = [{
    $name (`overlays` `(` $overlays^ `:` qualified(type($overlays)) `)`)?
    (`offset` `=` $offset^)? attr-dict `:` qualified(type($result))
  }];
}

def TmemTileOp : Attn_DeclarationOp<"tmem.tile"> {
  let summary = "Declares tensor memory that lives for the whole kernel";
  let example = [{
    %s = attn.tmem.tile "s" : !attn.tmem<128x128xf32>
  }];
  let description = [{
    Tiles are placed and overlaid as `attn.smem.region`s are. `offset` counts
    columns of tensor memory, and is a multiple of 8.
  }];
  let arguments = (ins StrAttr:$name, Variadic<Attn_TmemType>:$overlays,
                       OptionalAttr<I32Attr>:$offset);
  let results = (outs Attn_TmemType:$result);
  let assemblyFormat = [{
    $name (`overlays` `(` $overlays^ `:` qualified(type($overlays)) `)`)?
    (`offset` `=` $offset^)? attr-dict `:` qualified(type($result))
  }];
}

// Names part of its source's storage, and touches none of it.
class Attn_ViewOp<string mnemonic, list<Trait> traits = []>
    : Attn_Op<mnemonic, !listconcat(traits, [Pure, ViewLikeOpInterface])> {
  code viewSource = "Value getViewSource() { return getSource(); }\n";
  let extraClassDeclaration = viewSource;
}

def StageOp : Attn_ViewOp<"stage", [
    Attn_UsesSlot,
    TypesMatchWith<"result is one stage of the source", "source", "result",
                   "::mlir::attn::getStageType($_self)">, IndexedOpInterface]> {
  let summary = "Selects one stage of a region or TMEM tile";
  let example = [{
    %tile = attn.stage %k[%slot] : !attn.smem<4 x 128x64xbf16, swizzle = 128>
    %first = attn.stage %k[0] : !attn.smem<4 x 128x64xbf16, swizzle = 128>
  }];
  let description = [{
    The stage is given by its number, or by a pipeline's slot. For a slot, the
    storage must have as many stages as the pipeline's `stages` times its
    `rings`.
  }];
  let arguments = (ins Attn_Storage:$source,
      Optional<AnyTypeOf<[Attn_SlotType, Index]>>:$dynamicIndex,
      Attn_StaticIndices:$staticIndex);
  let results = (outs Attn_Storage:$result);
  let assemblyFormat = [{
    $source `[` custom<SlotOrIndex>($dynamicIndex, type($dynamicIndex),
                                    $staticIndex) `]`
    attr-dict `:` type($source)
  }];
  let extraClassDeclaration = !strconcat(viewSource, Attn_HasIndex);
  let hasVerifier = 1;
}

def SliceOp : Attn_ViewOp<"slice", [IndexedOpInterface]> {
  let summary = "Selects a rectangle of a tile, from its first row and column";
  let example = [{
    %lower = attn.slice %q[64, 0] : !attn.smem<128x64xbf16, swizzle = 128>
        to !attn.smem<64x64xbf16, swizzle = 128, of 128>
  }];
  let description = [{
    The result's type gives the rectangle's size. Where it may start depends on
    the storage, and on what uses it:

    | Storage or use | The slice starts |
    |---|---|
    | Swizzled shared memory | At a slab's first column, and takes whole slabs |
    | Other shared memory | At column 0, and takes whole rows |
    | An operand of an MMA | On a multiple of eight rows |
    | A TMA copy | On a multiple of 128 bytes |
    | Tensor memory | At row 0 and at a cell's first column, and takes all rows |
    | `scales` | The same, on a multiple of four columns |

    The compiler must be able to see that a start which is computed at run time
    is such a multiple, or it refuses the kernel. It follows constants, sums,
    products, shifts, masks, minima, maxima, branches and loops. So write a
    column as `%n * 64`, rather than passing the product as an argument.
  }];
  let arguments = (ins Attn_Storage:$source, Variadic<Index>:$dynamicIndices,
      Attn_StaticIndices:$staticIndices);
  let results = (outs Attn_Storage:$result);
  let assemblyFormat = [{
    $source `` custom<Indices>($dynamicIndices, $staticIndices)
    attr-dict `:` type($source) `to` type($result)
  }];
  let extraClassDeclaration = !strconcat(viewSource, Attn_HasRowAndColumn);
  let hasVerifier = 1;
}

def ViewOp : Attn_ViewOp<"view"> {
  let summary = "Gives a tile's storage another shape or element type";
  let example = [{
    %weights = attn.view %s : !attn.tmem<128x128xf32> to !attn.tmem<128x128xbf16>
  }];
  let description = [{
    The view starts where its source does, and may not be larger. No data moves.
    With views, one ring can hold K in one step and V in the next, and the
    weights can replace the scores that they came from.
  }];
  let arguments = (ins Attn_Storage:$source);
  let results = (outs Attn_Storage:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `to` type($result)";
  let hasVerifier = 1;
}

def SmemLoadOp : Attn_RoleOp<"smem.load", [
    Attn_Ordered,
    TypesMatchWith<"result is an element of the source", "source", "result",
        "::llvm::cast<::mlir::attn::SmemType>($_self).getElementType()">,
    IndexedOpInterface]> {
  let summary = "Reads one element of shared memory in each thread";
  let example = [{
    %element = attn.smem.load %scratch[0, %thread] : !attn.smem<4x64xf32>
  }];
  let description = [{
    The indices are a row and a column. What lies outside the tile reads as zero.

    For the protocol checker, all of the instance's threads read every element
    that the indices may name, unless the op is under a branch on `attn.elect`.
    The result cannot choose a barrier or bound a loop that uses one. But if all
    threads name the same element, it may steer an `scf.if` that does. The
    protocol must then be right whichever way that goes.
  }];
  let arguments = (ins Attn_Read<Attn_SmemType, SharedMemory>:$source,
      Variadic<Index>:$dynamicIndices, Attn_StaticIndices:$staticIndices);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    $source `` custom<Indices>($dynamicIndices, $staticIndices)
    attr-dict `:` qualified(type($source))
  }];
  let extraClassDeclaration = Attn_HasRowAndColumn;
  let hasVerifier = 1;
}

def SmemStoreOp : Attn_RoleOp<"smem.store", [
    Attn_Ordered,
    TypesMatchWith<"value is an element of the destination", "destination",
        "value",
        "::llvm::cast<::mlir::attn::SmemType>($_self).getElementType()">,
    IndexedOpInterface]> {
  let summary = "Writes one element of shared memory from each thread";
  let example = [{
    attn.smem.store %element, %scratch[0, %thread] : !attn.smem<4x64xf32>
  }];
  let description = [{
    Indices are as for `attn.smem.load`. What lies outside the tile is not
    written.

    The checker must be able to see that threads do not write over each other.
    Either the op is under a branch on `attn.elect`, or all threads store one
    value, or the indices tell the threads apart: each is computed from
    `attn.thread_id` and constants, plus any number that all threads share.
  }];
  let arguments = (ins AnyType:$value,
      Attn_Written<Attn_SmemType, SharedMemory>:$destination,
      Variadic<Index>:$dynamicIndices, Attn_StaticIndices:$staticIndices);
  let assemblyFormat = [{
    $value `,` $destination `` custom<Indices>($dynamicIndices, $staticIndices)
    attr-dict `:` qualified(type($destination))
  }];
  let extraClassDeclaration = Attn_HasRowAndColumn;
  let hasVerifier = 1;
}

def SmemConvertOp : Attn_RoleOp<"smem.convert", [Attn_Ordered]> {
  let summary = "Copies a tile of 8-bit floats into a form that MMAs can read";
  let example = [{
    attn.smem.convert %fp8 into %wide
        : !attn.smem<64x64xf8E4M3FN, swizzle = 64>, !attn.smem<64x64xbf16, swizzle = 128>
  }];
  let description = [{
    By default, it widens the elements to f16 or bf16. If `transposed`, it keeps
    their type and transposes the tile, as wgmma needs for an 8-bit B that is
    stored KxN. With `interleaved` too, each 16 rows become columns in the order
    0 1 8 9 2 3 10 11 4 5 12 13 6 7 14 15, which `attn.wgmma` describes.

    The instance's warps divide the work in an unspecified way, and move the
    data through their registers.
  }];
  let arguments = (ins Attn_Read<Attn_SmemType, SharedMemory>:$source,
                       Attn_Written<Attn_SmemType, SharedMemory>:$destination,
                       UnitAttr:$transposed, UnitAttr:$interleaved);
  let assemblyFormat = [{
    (`transposed` $transposed^)? (`interleaved` $interleaved^)? $source
    `into` $destination attr-dict
    `:` qualified(type($source)) `,` qualified(type($destination))
  }];
  let hasVerifier = 1;
}
