//===- ThreadCopyOps.td - Operands that threads move, and mma.sync --------===//
//
// Global memory to registers, registers to shared memory, and shared memory to
// fragments are separate ops, so that an author can overlap them.
//
//===----------------------------------------------------------------------===//

def FetchOp : Attn_RoleOp<"fetch", [
    Attn_Ordered, RowAccessOpInterface, IndexedOpInterface]> {
  let summary = "Starts reading a rectangle of global memory into registers";
  let example = [{
    %fetched = attn.fetch %A[%row, 0]
        : memref<?x?xbf16> -> !attn.staged<64x32xbf16>
  }];
  let description = [{
    Threads do the loads, where TMA cannot. The rectangle spans the last two
    dimensions, from the indices on. What lies outside the memref reads as zero.
    Nothing waits for the loads until `attn.deposit` takes the result.

    Each load takes 16 bytes, so the memref's rows must start and end on
    multiples of that, which the launch checks. `unaligned` loads one element at
    a time instead, and takes any strides. Without it, a constant first column
    must be a multiple of 16 bytes. One that is computed at run time need not be,
    but elements are loaded one at a time unless the compiler can see that it is
    (see `attn.slice`).
  }];
  let arguments = (ins Attn_Read<AnyStridedMemRef, GlobalMemory>:$memory,
      Variadic<Index>:$dynamicIndices, UnitAttr:$unaligned,
      Attn_StaticIndices:$staticIndices);
  let results = (outs Attn_StagedType:$result);
  let assemblyFormat = [{
    $memory `` custom<Indices>($dynamicIndices, $staticIndices)
    (`unaligned` $unaligned^)? attr-dict
    `:` type($memory) `->` qualified(type($result))
  }];
  let extraClassDeclaration = Attn_HasIndices # [{
    bool needsAlignedRows() { return !getUnaligned(); }
  }];
  let hasVerifier = 1;
}

def DepositOp : Attn_RoleOp<"deposit", [Attn_Ordered]> {
  let summary = "Writes a fetched rectangle to a shared-memory tile of its shape";
  let example = [{
    attn.deposit %fetched, %a
        : !attn.staged<64x32xbf16>, !attn.smem<64x32xbf16, xor = (3, 0, 1)>
  }];
  let description = [{
    The tile may have any swizzle. Every warp writes all over it, so the role
    must synchronise before anyone reads.
  }];
  let arguments = (ins Attn_StagedType:$value,
                       Attn_Written<Attn_SmemType, SharedMemory>:$destination);
  let assemblyFormat = [{
    $value `,` $destination attr-dict
    `:` qualified(type($value)) `,` qualified(type($destination))
  }];
  let hasVerifier = 1;
}

def GatherOp : Attn_RoleOp<"gather", [
    AttrSizedOperandSegments, Attn_Ordered, Attn_UsesSlot,
    RowAccessOpInterface, IndexedOpInterface]> {
  let summary = "Starts copying scattered rows of global memory into a tile";
  let example = [{
    attn.gather %A[%row] column 0 if %wanted into %a signal %slot
        : memref<?x64xbf16>, !attn.smem<64x64xbf16, swizzle = 128>
  }];
  let description = [{
    Each row of the tile comes from its own row of the memref. Thread `t` of
    the role's instance gives the source of row `t % rows`, as an index for each
    dimension but the last. The number of rows is a power of two, at least 16,
    that divides the number of threads. Threads that give the same row should
    give the same source.

    A row is copied from `column` on. It reads as zero if its condition is false
    or one of its indices is out of bounds, and so do columns beyond the
    memref's. Each copy is a `cp.async` of 16 bytes, so `column` and the starts
    and ends of the memref's rows must be multiples of that.

    As with `attn.tma.load`, the acquired slot, or the barrier, is not full until
    the copies have landed, and the role must still commit it. Consumers need no
    `attn.proxy_fence`, as their wait includes one if TMA or an MMA may use the
    tile. The pipeline or barrier cannot have `scope = pair`.

    With `unaligned`, the memref may have any strides, and `column` and the
    tile's width need only be multiples of 4 bytes. If all the memref's rows are
    dense, and start and end on such multiples, they are copied 4 bytes at a
    time. Otherwise they are copied by elements, which is slow.
  }];
  let arguments = (ins Attn_Read<AnyStridedMemRef, GlobalMemory>:$memory,
      Variadic<Index>:$dynamicIndices,
      ConfinedAttr<I32Attr, [IntNonNegative]>:$column, I1:$condition,
      Attn_Written<Attn_SmemType, SharedMemory>:$tile,
      AnyTypeOf<[Attn_SlotType, Attn_BarrierType]>:$signal,
      Optional<Index>:$dynamicSignalIndex, UnitAttr:$unaligned,
      Attn_StaticIndices:$staticIndices, Attn_StaticIndices:$staticSignalIndex);
  let assemblyFormat = [{
    $memory `` custom<Indices>($dynamicIndices, $staticIndices)
    (`unaligned` $unaligned^)? `column` $column `if` $condition `into` $tile
    `signal` custom<Signal>($signal, type($signal), $dynamicSignalIndex,
                            $staticSignalIndex) attr-dict
    `:` type($memory) `,` qualified(type($tile))
  }];
  let extraClassDeclaration = Attn_HasIndicesAndSignal # [{
    bool needsAlignedRows() { return !getUnaligned(); }
  }];
  let hasVerifier = 1;
}

def GatherScaledOp : Attn_RoleOp<"gather.scaled", [
    AttrSizedOperandSegments, Attn_Ordered, RowAccessOpInterface,
    IndexedOpInterface]> {
  let summary = "Copies scattered rows of 8-bit floats into a tile, widened and scaled";
  let example = [{
    attn.gather.scaled %B[%row] column 0 if %wanted by(%factor) into %a
        : memref<?x64xf8E4M3FN>, !attn.smem<64x64xbf16, swizzle = 128>
  }];
  let description = [{
    Threads give the sources of rows as for `attn.gather`, and each row's `n`
    factors too. Each factor multiplies one `n`th of the tile's columns, which
    must be a multiple of 16. The product is taken in f32 and rounded to f16 or
    bf16. A row that reads as zero ignores its factors.

    The rows pass through registers, so the op has finished when it returns. As
    with `attn.deposit`, the tile counts as written by all warps. `unaligned`
    allows any strides, as for `attn.gather`, but `column` must still be a
    multiple of 16.
  }];
  let arguments = (ins Attn_Read<AnyStridedMemRef, GlobalMemory>:$memory,
      Variadic<Index>:$dynamicIndices,
      ConfinedAttr<I32Attr, [IntNonNegative]>:$column, I1:$condition,
      Variadic<F32>:$factors, Attn_Written<Attn_SmemType, SharedMemory>:$tile,
      UnitAttr:$unaligned, Attn_StaticIndices:$staticIndices);
  let assemblyFormat = [{
    $memory `` custom<Indices>($dynamicIndices, $staticIndices)
    (`unaligned` $unaligned^)? `column` $column `if` $condition
    `by` `(` $factors `)` `into` $tile attr-dict
    `:` type($memory) `,` qualified(type($tile))
  }];
  let extraClassDeclaration = Attn_HasIndices # [{
    bool needsAlignedRows() { return !getUnaligned(); }
  }];
  let hasVerifier = 1;
}

def GatherPrefetchOp : Attn_RoleOp<"gather.prefetch", [
    Attn_Ordered, IndexedOpInterface]> {
  let summary = "Starts fetching one row for each thread into L2";
  let example = "attn.gather.prefetch %A[%row] if %wanted : memref<?x64xbf16>";
  let description = [{
    This is a hint, and nothing waits for it. The memref's last dimension is
    static, with stride 1. A row that is out of bounds is skipped.
  }];
  let arguments = (ins Attn_Read<AnyStridedMemRef, GlobalMemory>:$memory,
      Variadic<Index>:$dynamicIndices, I1:$condition,
      Attn_StaticIndices:$staticIndices);
  let assemblyFormat = [{
    $memory `` custom<Indices>($dynamicIndices, $staticIndices)
    `if` $condition attr-dict `:` type($memory)
  }];
  let extraClassDeclaration = Attn_HasIndices;
  let hasVerifier = 1;
}

def LdMatrixOp : Attn_RoleOp<"ldmatrix", [Attn_Ordered]> {
  let summary = "Reads a piece of an operand of `attn.mma_sync` from shared memory";
  let example = [{
    %left = attn.ldmatrix %a[%c16] : !attn.smem<64x32xbf16, xor = (3, 0, 1)>
        -> tensor<64x16xbf16, #attn.layout<fragment>>
    %right = attn.ldmatrix transposed %b[%c16] : !attn.smem<32x32xbf16, swizzle = 64>
        -> !attn.fragments<16x32xbf16>
  }];
  let description = [{
    A `fragment` result is A, from an MxK tile. A result of `!attn.fragments` is
    B, from a KxN tile. A `transposed` tile is stored the other way round.

    The result has all of M or N, and a multiple of 16 of K, from the index on.
    That index should be a multiple of 8, and a constant one must be. If the
    compiler cannot see that it is (see `attn.slice`), it may read one element at
    a time.
  }];
  let arguments = (ins Attn_Read<Attn_SmemType, SharedMemory>:$source,
                       Index:$k, UnitAttr:$transposed);
  let results = (outs AnyTypeOf<[Attn_Tile, Attn_FragmentsType]>:$result);
  let assemblyFormat = [{
    (`transposed` $transposed^)? $source `[` $k `]` attr-dict
    `:` qualified(type($source)) `->` type($result)
  }];
  let extraClassDeclaration = [{
    bool isA() { return isTile(getType()); }
    /// Whether K runs along the source's rows.
    bool isKMajor() { return isA() != getTransposed(); }
    /// How much of K the result has.
    int64_t getDepth();
  }];
  let hasVerifier = 1;
}

def MmaSyncOp : Attn_RoleOp<"mma_sync", [
    Attn_Ordered, AllTypesMatch<["accumulator", "result"]>]> {
  let summary = "Adds a product of f16 or bf16 registers to an f32 tile";
  let example = [{
    %next = attn.mma_sync %left, %right plus %sums
        : tensor<64x16xbf16, #attn.layout<fragment>>, !attn.fragments<16x32xbf16>,
          tensor<64x32xf32, #attn.layout<fragment>>
  }];
  let description = [{
    This is `mma.sync`, which every target has. Each warp computes its own rows.
  }];
  let arguments = (ins Attn_Tile:$a, Attn_FragmentsType:$b,
                       Attn_Tile:$accumulator);
  let results = (outs Attn_Tile:$result);
  let assemblyFormat = [{
    $a `,` $b `plus` $accumulator attr-dict
    `:` type($a) `,` qualified(type($b)) `,` type($accumulator)
  }];
  let hasVerifier = 1;
}
