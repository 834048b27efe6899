//===- AsyncOps.td - TMA copies, MMAs and tensor-memory access ------------===//

def TmaLoadOp : Attn_RoleOp<"tma.load", [
    AttrSizedOperandSegments, Attn_Ordered, Attn_UsesSlot, TmaOpInterface,
    IndexedOpInterface]> {
  let summary = "Starts copying a box of global memory into a tile";
  let example = [{
    attn.tma.load %A[%n, 0] box [128, 64] into %tile signal %slot
        : memref<?x64xbf16>, !attn.smem<128x64xbf16, swizzle = 128>
    // At most %n rows, and none if the first lies outside the memref.
    attn.tma.load %A[0, 0] box [128, 64] clip 0 to %n into %q
        signal barrier %ready[0] multicast evict first
        : memref<?x64xbf16>, !attn.smem<128x64xbf16, swizzle = 128>
  }];
  let description = [{
    The *box* is the rectangle of the memref that is copied. It starts at the indices
    and has a side for each dimension. Its last side gives the tile's columns;
    the others, in row-major order, give its rows. The memref must be an argument
    of the kernel. The last index must be a multiple of 16 bytes, in a way that
    the compiler can see (see `attn.slice`).

    What lies outside the memref reads as zero. `clip D to %n` also zeroes all
    but the box's first `%n` entries along dimension `D`, without reading them.

    The copy adds its bytes to what the acquired slot, or the barrier, waits
    for. It does not arrive there, so commit the slot after its last copy.

    With `multicast`, every CTA of the cluster must run the same copy. They
    share out the tile's slabs, and all of them receive the whole tile. A CTA
    that is left without a slab fetches nothing, so the others do not learn that
    it has reached the load. `evict` is a hint to the L2 cache.
  }];
  let arguments = (ins Attn_Read<AnyStridedMemRef, GlobalMemory>:$memory,
      Variadic<Index>:$dynamicIndices, DenseI64ArrayAttr:$box,
      OptionalAttr<I32Attr>:$clipDimension, Optional<Index>:$clipLength,
      Attn_Written<Attn_SmemType, SharedMemory>:$tile,
      AnyTypeOf<[Attn_SlotType, Attn_BarrierType]>:$signal,
      Optional<Index>:$dynamicSignalIndex, UnitAttr:$multicast,
      DefaultValuedAttr<Attn_Eviction, "Eviction::Normal">:$eviction,
      Attn_StaticIndices:$staticIndices, Attn_StaticIndices:$staticSignalIndex);
  let assemblyFormat = [{
    $memory `` custom<Indices>($dynamicIndices, $staticIndices)
    `box` $box
    (`clip` $clipDimension^ `to` $clipLength)? `into` $tile
    `signal` custom<Signal>($signal, type($signal), $dynamicSignalIndex,
                            $staticSignalIndex)
    (`multicast` $multicast^)? (`evict` $eviction^)? attr-dict
    `:` type($memory) `,` qualified(type($tile))
  }];
  let extraClassDeclaration = Attn_HasIndicesAndSignal;
  let hasVerifier = 1;
}

def TmaGatherOp : Attn_RoleOp<"tma.gather", [
    AttrSizedOperandSegments, Attn_Ordered, Attn_UsesSlot, TmaOpInterface,
    IndexedOpInterface]> {
  let summary = "Starts copying scattered rows of global memory into a tile, by TMA";
  let example = [{
    attn.tma.gather %A[%low, %high, 0] into %keys signal %slot
        : memref<?x64xbf16>, !attn.smem<64x64xbf16, swizzle = 128>
  }];
  let description = [{
    This is SM100's `tile::gather4`, for a memref of two dimensions. The role has
    one warp. Lane `l`'s first index gives the source of row `l` of the tile, its
    second that of row `32 + l`, and so on. The last index is the column at which
    all rows start. The tile's rows are a multiple of 4. To divide the work between
    warps, give each instance of a role its own slice.

    What lies outside the memref reads as zero, so an index of -1 gives a row of
    zeros. The op has no `clip` or `multicast`, and is otherwise an
    `attn.tma.load`. Unlike `attn.gather`, it can signal a pair's leader.
  }];
  let arguments = (ins Attn_Read<AnyStridedMemRef, GlobalMemory>:$memory,
      Variadic<Index>:$dynamicIndices,
      Attn_Written<Attn_SmemType, SharedMemory>:$tile,
      AnyTypeOf<[Attn_SlotType, Attn_BarrierType]>:$signal,
      Optional<Index>:$dynamicSignalIndex,
      DefaultValuedAttr<Attn_Eviction, "Eviction::Normal">:$eviction,
      Attn_StaticIndices:$staticIndices, Attn_StaticIndices:$staticSignalIndex);
  let assemblyFormat = [{
    $memory `` custom<Indices>($dynamicIndices, $staticIndices) `into` $tile
    `signal` custom<Signal>($signal, type($signal), $dynamicSignalIndex,
                            $staticSignalIndex)
    (`evict` $eviction^)? attr-dict
    `:` type($memory) `,` qualified(type($tile))
  }];
  let extraClassDeclaration = Attn_HasIndicesAndSignal # [{
    /// One row. The tensor map takes its width from the tile.
    ArrayRef<int64_t> getBox() {
      static constexpr int64_t kOneRow[] = {1, 1};
      return kOneRow;
    }
    std::optional<uint32_t> getClipDimension() { return std::nullopt; }
    TypedValue<IndexType> getClipLength() { return {}; }
  }];
  let hasVerifier = 1;
}

def TmaPrefetchOp : Attn_RoleOp<"tma.prefetch", [
    AttrSizedOperandSegments, Attn_Ordered, TmaOpInterface,
    IndexedOpInterface]> {
  let summary = "Starts fetching a box of global memory into L2";
  let example = [{
    attn.tma.prefetch %A[%n, 0] box [128, 64] clip 0 to %n : memref<?x64xbf16>
  }];
  let description = [{
    The box is as for `attn.tma.load`, with a last side of at most 256. This is
    a hint and nothing waits for it. It helps a ring that has too few stages to
    hide the latency of HBM.
  }];
  let arguments = (ins Attn_Read<AnyStridedMemRef, GlobalMemory>:$memory,
      Variadic<Index>:$dynamicIndices, DenseI64ArrayAttr:$box,
      OptionalAttr<I32Attr>:$clipDimension, Optional<Index>:$clipLength,
      Attn_StaticIndices:$staticIndices);
  let assemblyFormat = [{
    $memory `` custom<Indices>($dynamicIndices, $staticIndices)
    `box` $box
    (`clip` $clipDimension^ `to` $clipLength)? attr-dict `:` type($memory)
  }];
  let extraClassDeclaration = Attn_HasIndices # [{
    TypedValue<SmemType> getTile() { return {}; }
  }];
  let hasVerifier = 1;
}

class Attn_TmaStoreOp<string mnemonic> : Attn_RoleOp<mnemonic, [
    AttrSizedOperandSegments, Attn_Ordered, TmaOpInterface,
    IndexedOpInterface]> {
  let arguments = (ins Attn_Written<AnyStridedMemRef, GlobalMemory>:$memory,
      Variadic<Index>:$dynamicIndices, DenseI64ArrayAttr:$box,
      OptionalAttr<I32Attr>:$clipDimension, Optional<Index>:$clipLength,
      Attn_Read<Attn_SmemType, SharedMemory>:$tile,
      Attn_StaticIndices:$staticIndices);
  let assemblyFormat = [{
    $memory `` custom<Indices>($dynamicIndices, $staticIndices)
    `box` $box
    (`clip` $clipDimension^ `to` $clipLength)? `from` $tile attr-dict
    `:` type($memory) `,` qualified(type($tile))
  }];
  let extraClassDeclaration = Attn_HasIndices;
  let hasVerifier = 1;
}

def TmaStoreOp : Attn_TmaStoreOp<"tma.store"> {
  let summary = "Starts copying a tile into a box of global memory";
  let example = [{
    attn.tma.store %A[0, 0] box [128, 64] clip 0 to %n from %q
        : memref<?x64xbf16>, !attn.smem<128x64xbf16, swizzle = 128>
  }];
  let description = [{
    The box is as for `attn.tma.load`, but may not start at a negative index.
    What lies beyond the memref's end, or is clipped, is not written. The tile
    is in use until an `attn.tma.wait`.
  }];
}

def TmaAddOp : Attn_TmaStoreOp<"tma.add"> {
  let summary = "Starts adding a tile to a box of global memory";
  let example = [{
    attn.tma.add %A[%n, 0] box [128, 64] from %q
        : memref<?x64xbf16>, !attn.smem<128x64xbf16, swizzle = 128>
  }];
  let description = [{
    This is `attn.tma.store` with an atomic add in place of each write, and is
    waited for in the same way. Several CTAs may add to one box, in any order.
    The elements are f32, f16, bf16 or i32.
  }];
}

class Attn_TmaWaitOp<string mnemonic>
    : Attn_RoleOp<mnemonic, [Attn_Synchronises]> {
  let arguments = (ins
      DefaultValuedAttr<ConfinedAttr<I32Attr, [IntNonNegative]>, "0">:$pending);
  let assemblyFormat = "(`pending` `=` $pending^)? attr-dict";
}

def TmaWaitOp : Attn_TmaWaitOp<"tma.wait"> {
  let summary = "Waits until the instance's TMA stores have read their tiles";
  let example = "attn.tma.wait pending = 1";
  let description = [{
    The last `pending` stores are not waited for. Only the instance's first warp waits,
    so its other warps need an `attn.sync` before they write those tiles.

    If any op of the kernel reads an array that the role stores to by TMA, the
    wait lasts as long as `attn.tma.wait_landed`.
  }];
}

def TmaWaitLandedOp : Attn_TmaWaitOp<"tma.wait_landed"> {
  let summary = "Waits until the instance's TMA stores have reached global memory";
  let example = "attn.tma.wait_landed";
  let description = [{
    It waits longer than `attn.tma.wait`, and is otherwise the same. Run it
    before setting a flag that tells another CTA that the data is there.
  }];
}

def MmaOp : Attn_RoleOp<"mma", [Attn_EffectsByType, Attn_RunsOnTensorCores]> {
  let summary = "Starts an SM100 matrix product into tensor memory";
  let example = [{
    attn.mma %s, %q, transposed %keys accumulate %started
        : !attn.tmem<128x128xf32>, !attn.smem<128x64xbf16, swizzle = 128>,
          !attn.smem<128x64xbf16, swizzle = 128>
  }];
  let description = [{
    This is `tcgen05.mma`. It computes `accumulator = a * b`, or adds the product
    to the accumulator when `accumulate` is true. To learn that it has finished,
    commit or release a slot `by mma`.

    `a` is MxK and `b` is KxN; a `transposed` tile is stored the other way round.
    K is any multiple of 32 bytes. `b` lies in shared memory, and `a` in shared
    or tensor memory. In tensor memory, `a` must start in the same lane as the
    accumulator and may not overlap it.

    In a pair, the types describe what one CTA has: its rows of `a` and of the
    accumulator, and its half of `b`'s N. `weight_stationary` chooses
    `tcgen05.mma.ws`, which folds an accumulator of 64 rows over all 128 lanes.
  }];
  let arguments = (ins Attn_TmemType:$accumulator, Attn_Storage:$a,
                       Attn_SmemType:$b, Optional<I1>:$accumulate,
                       UnitAttr:$transposeA, UnitAttr:$transposeB,
                       UnitAttr:$weight_stationary);
  let assemblyFormat = [{
    $accumulator `,` (`transposed` $transposeA^)? $a `,`
    (`transposed` $transposeB^)? $b (`accumulate` $accumulate^)?
    (`weight_stationary` $weight_stationary^)? attr-dict
    `:` qualified(type($accumulator)) `,` type($a) `,` qualified(type($b))
  }];
  let hasVerifier = 1;
}

def MmaScaledOp : Attn_RoleOp<"mma.scaled", [
    Attn_EffectsByType, Attn_RunsOnTensorCores]> {
  let summary = "Starts an SM100 matrix product whose operands have block scales";
  let example = [{
    attn.mma.scaled %sum, %a by %a_scales, transposed %b by %b_scales
        : !attn.tmem<128x256xf32>, !attn.smem<128x128xf4E2M1FN, swizzle = 64>,
          !attn.tmem<128x8xf8E4M3FN, scales>, !attn.smem<256x128xf4E2M1FN, swizzle = 64>,
          !attn.tmem<256x8xf8E4M3FN, scales>
  }];
  let description = [{
    This is an `attn.mma` in which each run of K, in each row of `a` and each
    column of `b`, is first multiplied by a scale of its own.

    | Format | Elements | Scales | A run has |
    |---|---|---|---|
    | MXFP8 | `f8E4M3FN` or `f8E5M2` | `f8E8M0FNU` | 32 elements |
    | MXFP4 | `f4E2M1FN` | `f8E8M0FNU` | 32 elements |
    | NVFP4 | `f4E2M1FN` | `f8E4M3FN`, not negative | 16 elements |

    The scales are TMEM tiles of the kind `scales`. They have a column for each
    run, rounded up to a multiple of 4. Those of `a` have 128 rows, as `a` must.
    Those of `b` have N rows, rounded up to 128 or 256. In a pair, each CTA holds
    the scales of its own rows of `a`, and those of all of N.

    4-bit operands lie in shared memory with K along their rows: `a` as it is,
    and `b` transposed.
  }];
  let arguments = (ins Attn_TmemType:$accumulator,
                       Attn_Storage:$a, Attn_TmemType:$aScales,
                       Attn_SmemType:$b, Attn_TmemType:$bScales,
                       Optional<I1>:$accumulate,
                       UnitAttr:$transposeA, UnitAttr:$transposeB);
  let assemblyFormat = [{
    $accumulator `,` (`transposed` $transposeA^)? $a `by` $aScales `,`
    (`transposed` $transposeB^)? $b `by` $bScales
    (`accumulate` $accumulate^)? attr-dict
    `:` qualified(type($accumulator)) `,` type($a) `,` qualified(type($aScales))
    `,` qualified(type($b)) `,` qualified(type($bScales))
  }];
  let extraClassDeclaration = [{
    /// How many elements share a scale.
    int64_t getRun();
  }];
  let hasVerifier = 1;
}

def WgmmaOp : Attn_RoleOp<"wgmma", [Attn_EffectsByType]> {
  let summary = "Starts an SM90 matrix product into registers";
  let example = [{
    %future = attn.wgmma %q, transposed %k
        : !attn.smem<64x64xbf16, swizzle = 128>, !attn.smem<64x64xbf16, swizzle = 128>
        -> !attn.future<tensor<64x64xf32, #attn.layout<fragment>>>
  }];
  let description = [{
    It computes `a * b`, plus the accumulator if one is given. That may be the
    future of an earlier product. The operands are as for `attn.mma`, except
    that `a` lies in shared memory or in a `fragment` register tile. With 8-bit
    elements, `b` must be transposed and `a` must not. Tiles in shared memory
    are in use until the result has been waited for.

    An 8-bit `a` in registers has its columns in another order than the hardware
    wants, so threads first exchange them. `interleaved` saves that exchange: it
    says that `b` has K in the matching order, as `attn.smem.convert` can make it.
  }];
  let arguments = (ins AnyTypeOf<[Attn_SmemType, Attn_Tile]>:$a,
      Attn_SmemType:$b,
      Optional<AnyTypeOf<[Attn_Tile, Attn_FutureType]>>:$accumulator,
      UnitAttr:$transposeA, UnitAttr:$transposeB, UnitAttr:$interleaved);
  let results = (outs Attn_FutureType:$result);
  let assemblyFormat = [{
    (`transposed` $transposeA^)? $a `,` (`transposed` $transposeB^)? $b
    (`interleaved` $interleaved^)? (`plus` $accumulator^)? attr-dict
    `:` type($a) `,` qualified(type($b)) (`,` type($accumulator)^)?
    `->` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def WgmmaWaitOp : Attn_RoleOp<"wgmma.wait", [
    Attn_Synchronises,
    TypesMatchWith<"result is the future's tile", "future", "result",
        "::llvm::cast<::mlir::attn::FutureType>($_self).getTileType()">]> {
  let summary = "Waits for a product and for all that were started before it";
  let example = [{
    %s = attn.wgmma.wait %future
        : !attn.future<tensor<64x64xf32, #attn.layout<fragment>>>
  }];
  let description = [{
    Up to seven later products stay in flight. Those started inside a branch or
    a loop in between do not count, so the wait may cover more. To free the
    operands of a product that a later one accumulates into, wait for its future
    and leave the result unused.
  }];
  let arguments = (ins Attn_FutureType:$future);
  let results = (outs Attn_Tile:$result);
  let assemblyFormat = "$future attr-dict `:` qualified(type($future))";
  let extraClassDeclaration = [{
    /// How many products are started after the awaited one on every path.
    int64_t getPending();
    /// Keeps that count from growing when branches are later folded away, as
    /// the protocol was checked with it.
    void capPending();
  }];
}

def TmemLoadOp : Attn_RoleOp<"tmem.load", [Attn_Ordered]> {
  let summary = "Reads a TMEM tile into registers, and waits for it";
  let example = [{
    %scores = attn.tmem.load %s
        : !attn.tmem<128x128xf32> -> tensor<128x128xf32, #attn.layout<rows>>
  }];
  let description = [{
    A tile of 128 rows loads with the layout `rows` or `lane_fragment`, and one
    of 64 rows with `fragment`. It may have any width that the layout allows.
    8-bit elements need `rows`, and a multiple of 4 columns. Each warp reads
    only its own rows.
  }];
  let arguments = (ins Attn_Read<Attn_TmemType, TensorMemory>:$source);
  let results = (outs Attn_Tile:$result);
  let assemblyFormat = [{
    $source attr-dict `:` qualified(type($source)) `->` type($result)
  }];
  let hasVerifier = 1;
}

def TmemStoreOp : Attn_RoleOp<"tmem.store", [Attn_Ordered]> {
  let summary = "Starts writing a register tile into TMEM";
  let example = [{
    attn.tmem.store %scores, %s
        : tensor<128x128xf32, #attn.layout<rows>>, !attn.tmem<128x128xf32>
  }];
  let description = [{
    Layouts are as for `attn.tmem.load`. The store runs in the background, so run
    `attn.tmem.wait` before signalling that the tile is ready.
  }];
  let arguments = (ins Attn_Tile:$value,
                       Attn_Written<Attn_TmemType, TensorMemory>:$destination);
  let assemblyFormat = [{
    $value `,` $destination attr-dict
    `:` type($value) `,` qualified(type($destination))
  }];
  let hasVerifier = 1;
}

def TmemCopyOp : Attn_RoleOp<"tmem.copy", [
    Attn_Ordered, Attn_RunsOnTensorCores]> {
  let summary = "Starts copying a tile from shared memory into TMEM";
  let example = [{
    attn.tmem.copy %q into %held
        : !attn.smem<128x64xbf16, swizzle = 128>, !attn.tmem<128x64xbf16>
    attn.tmem.copy %packed into %a_scales
        : !attn.smem<4x256xf8E4M3FN>, !attn.tmem<128x8xf8E4M3FN, scales>
  }];
  let description = [{
    This is `tcgen05.cp`. The tensor cores run it, so a signal `by mma` shows
    that it has finished. The instance's own MMAs need no signal: a later one
    sees the copy, and an earlier one has read its A and its scales before the
    copy overwrites them. In a pair, the leader's op runs in both CTAs, and each
    copies its own tile.

    An ordinary destination has 128 rows. The source is swizzled, with the same
    columns and elements. If it has 64 rows, they fill lanes 0 to 63 and again
    lanes 64 to 127, as the A of a folded accumulator must.

    For a destination of `scales`, the source has no swizzle, the same elements
    and any shape with as many. They are packed as cuBLAS packs them. Each 128
    rows of 4 scales take 512 bytes, with scale `k` of row `r` at byte
    `16 * (r % 32) + 4 * (r / 32) + k`. All scales of the first 128 rows come
    first.
  }];
  let arguments = (ins Attn_Read<Attn_SmemType, SharedMemory>:$source,
                       Attn_Written<Attn_TmemType, TensorMemory>:$destination);
  let assemblyFormat = [{
    $source `into` $destination attr-dict
    `:` qualified(type($source)) `,` qualified(type($destination))
  }];
  let hasVerifier = 1;
}

def TmemWaitOp : Attn_RoleOp<"tmem.wait", [Attn_Synchronises]> {
  let summary = "Waits until the warp's TMEM stores have finished";
  let example = "attn.tmem.wait";
  let assemblyFormat = "attr-dict";
}
