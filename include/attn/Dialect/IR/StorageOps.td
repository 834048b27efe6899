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
    swizzle needs; barriers follow. A region that `overlays` others takes no
    room: it starts where the first of them does. They must be neighbours, in
    order, and together at least as large as it.

    `attn-layout-storage` sets `offset`, in bytes.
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
    Tiles are placed and overlaid as `attn.smem.region`s are, with `offset` in
    columns.
  }];
  let arguments = (ins StrAttr:$name, Variadic<Attn_TmemType>:$overlays,
                       OptionalAttr<I32Attr>:$offset);
  let results = (outs Attn_TmemType:$result);
  let assemblyFormat = [{
    $name (`overlays` `(` $overlays^ `:` qualified(type($overlays)) `)`)?
    (`offset` `=` $offset^)? attr-dict `:` qualified(type($result))
  }];
}

def StageOp : Attn_Op<"stage", [
    Pure, TypesMatchWith<"result is one stage of the source", "source",
                         "result", "::mlir::attn::getStageType($_self)">]> {
  let summary = "Selects one stage of a region or TMEM tile";
  let example = [{
    %tile = attn.stage %k[%slot] : !attn.smem<4 x 128x64xbf16, swizzle = 128>
    %first = attn.stage %k[%c0 : index] : !attn.smem<4 x 128x64xbf16, swizzle = 128>
  }];
  let description = [{
    The stage is a number, or a pipeline's slot. With a slot, the storage has
    one stage for each stage of each of the pipeline's rings.
  }];
  let arguments = (ins Attn_Storage:$source,
                       AnyTypeOf<[Attn_SlotType, Index]>:$index);
  let results = (outs Attn_Storage:$result);
  let assemblyFormat = [{
    $source `[` $index `` custom<SlotOrIndex>(type($index)) `]` attr-dict
    `:` type($source)
  }];
  let hasVerifier = 1;
}

def SliceOp : Attn_Op<"slice", [Pure]> {
  let summary = "Selects a rectangle of a tile, from its first row and column";
  let example = [{
    %lower = attn.slice %q[%c64, %c0] : !attn.smem<128x64xbf16, swizzle = 128>
        to !attn.smem<64x64xbf16, swizzle = 128, of 128>
  }];
  let description = [{
    In shared memory it holds whole slabs, or whole rows if there is no
    swizzle; an MMA operand must start on a multiple of eight rows. In TMEM it
    holds all rows and whole cells.
  }];
  let arguments = (ins Attn_Storage:$source, Index:$row, Index:$column);
  let results = (outs Attn_Storage:$result);
  let assemblyFormat = [{
    $source `[` $row `,` $column `]` attr-dict
    `:` type($source) `to` type($result)
  }];
  let hasVerifier = 1;
}

def ViewOp : Attn_Op<"view", [Pure]> {
  let summary = "Gives a tile's storage another shape or element type";
  let example = [{
    %weights = attn.view %s : !attn.tmem<128x128xf32> to !attn.tmem<128x128xbf16>
  }];
  let description = [{
    The view starts where the tile does and is no larger. One ring can so hold
    K in one step and V in the next, and P can replace the scores it came from.
  }];
  let arguments = (ins Attn_Storage:$source);
  let results = (outs Attn_Storage:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `to` type($result)";
  let hasVerifier = 1;
}
