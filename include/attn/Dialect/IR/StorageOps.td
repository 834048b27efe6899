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

def SmemConvertOp : Attn_RoleOp<"smem.convert"> {
  let summary = "Copies a tile of 8-bit floats into a form that MMAs can read";
  let example = [{
    attn.smem.convert %fp8 into %wide
        : !attn.smem<64x64xf8E4M3FN, swizzle = 64>, !attn.smem<64x64xbf16, swizzle = 128>
  }];
  let description = [{
    It widens the elements to f16 or bf16, or else it is `transposed`, as wgmma
    needs 8-bit values to be. With `interleaved`, each 16 rows then become
    columns in the order 0 1 8 9 2 3 10 11 4 5 12 13 6 7 14 15.

    The role's warps share the work in an unspecified way, with ordinary loads
    and stores.
  }];
  let arguments = (ins Attn_SmemType:$source, Attn_SmemType:$destination,
                       UnitAttr:$transposed, UnitAttr:$interleaved);
  let assemblyFormat = [{
    (`transposed` $transposed^)? (`interleaved` $interleaved^)? $source
    `into` $destination attr-dict
    `:` qualified(type($source)) `,` qualified(type($destination))
  }];
  let hasVerifier = 1;
}
