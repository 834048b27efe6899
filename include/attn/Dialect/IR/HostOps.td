//===- HostOps.td - Attention, and the ops of a launch plan ---------------===//

def Attn_Shaped : AnyTypeOf<[AnyRankedTensor, AnyStridedMemRef]>;
def Attn_Descale : AnyTypeOf<[F32, AnyRankedTensor, AnyStridedMemRef]>;

def AttentionOp : Attn_Op<"attention", [
    AttrSizedOperandSegments, DestinationStyleOpInterface,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>,
    RecursiveMemoryEffects]> {
  let summary = "Computes softmax(scale * Q K^T) V";
  let example = [{
    %out = attn.attention
        ins(%q, %k, %v : tensor<?x?x8x64xf16>, tensor<?x?x2x64xf16>, tensor<?x?x2x64xf16>)
        outs(%init : tensor<?x?x8x64xf16>) scale(%scale) window_left(%window)
        mask {
        ^bb0(%batch: i32, %head: i32, %query: i32, %key: i32):
          %visible = arith.cmpi ne, %query, %key : i32
          attn.yield %visible : i1
        } attributes {causal} -> tensor<?x?x8x64xf16>
  }];
  let description = [{
    | Operand | Shape |
    |---|---|
    | `query`, `output` | `[batch, queries, heads, d]`; with `cu_seqlens_q`, `[total, heads, d]` |
    | `key`, `value` | `[batch, keys, kv_heads, d]`; with `cu_seqlens_k`, `[total, kv_heads, d]`; with `page_table`, `[pages, page_size, kv_heads, d]` |
    | `lse` | The natural log-sum-exp: `[batch, heads, queries]`, or `[heads, total]` |
    | `cu_seqlens_q`, `cu_seqlens_k` | `[batch + 1]` offsets into packed rows |
    | `seqlens_k` | `[batch]` keys in use |
    | `page_table` | `[batch, max_pages]`; needs `seqlens_k` |
    | `sinks` | `[heads]`: one more logit in each row, with no value |
    | `q_descale`, `k_descale`, `v_descale` | A scalar or `[batch, kv_heads]`: stored values times this are the real ones |

    Head counts, head sizes and the page size are static. Everything else may
    be dynamic. A row that sees no key gives 0, and an `lse` of minus infinity.
    The weights are rounded to the type of `query` before they multiply `value`.

    The diagonal joins the last query to the last key, or with `top_left` the
    first to the first. `causal` hides keys to its right; `window_left` and
    `window_right` hide keys further than that from it. `softcap` turns a
    scaled score `s` into `softcap * tanh(s / softcap)`.

    The `score` region then maps (score, batch, head, query, key) to a new
    score, and the `mask` region says whether (batch, head, query, key) is
    visible. They hold `arith` and `math` ops, and may use scalars and load
    from arrays defined outside. Indices of such loads are clamped.

    `heads_first` swaps the head and sequence dimensions of `query`, `key`,
    `value` and `output`. `value_in_key` promises that `value` is the first
    columns of `key`, which is then loaded once. `num_splits`, `max_seqlen_q`
    and `max_seqlen_k` are hints: they affect speed and rounding only, and 0
    means unknown.
  }];
  let arguments = (ins
    Attn_Shaped:$query, Attn_Shaped:$key, Attn_Shaped:$value,
    Attn_Shaped:$output, Optional<Attn_Shaped>:$lse, F32:$scale,
    Optional<Attn_Shaped>:$cu_seqlens_q, Optional<Attn_Shaped>:$cu_seqlens_k,
    Optional<Attn_Shaped>:$seqlens_k, Optional<Attn_Shaped>:$page_table,
    Optional<I32>:$window_left, Optional<I32>:$window_right,
    Optional<F32>:$softcap, Optional<Attn_Shaped>:$sinks,
    Optional<Attn_Descale>:$q_descale, Optional<Attn_Descale>:$k_descale,
    Optional<Attn_Descale>:$v_descale, Optional<I32>:$num_splits,
    Optional<I32>:$max_seqlen_q, Optional<I32>:$max_seqlen_k,
    UnitAttr:$causal, UnitAttr:$top_left, UnitAttr:$heads_first,
    UnitAttr:$value_in_key);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let regions = (region MaxSizedRegion<1>:$score, MaxSizedRegion<1>:$mask);
  let assemblyFormat = [{
    `ins` `(` $query `,` $key `,` $value `:`
              type($query) `,` type($key) `,` type($value) `)`
    `outs` `(` $output (`,` $lse^)? `:` type($output) (`,` type($lse)^)? `)`
    `scale` `(` $scale `)`
    oilist(
      `cu_seqlens_q` `(` $cu_seqlens_q `:` type($cu_seqlens_q) `)`
    | `cu_seqlens_k` `(` $cu_seqlens_k `:` type($cu_seqlens_k) `)`
    | `seqlens_k` `(` $seqlens_k `:` type($seqlens_k) `)`
    | `page_table` `(` $page_table `:` type($page_table) `)`
    | `window_left` `(` $window_left `)`
    | `window_right` `(` $window_right `)`
    | `softcap` `(` $softcap `)`
    | `sinks` `(` $sinks `:` type($sinks) `)`
    | `q_descale` `(` $q_descale `:` type($q_descale) `)`
    | `k_descale` `(` $k_descale `:` type($k_descale) `)`
    | `v_descale` `(` $v_descale `:` type($v_descale) `)`
    | `num_splits` `(` $num_splits `)`
    | `max_seqlen_q` `(` $max_seqlen_q `)`
    | `max_seqlen_k` `(` $max_seqlen_k `)`)
    (`score` $score^)? (`mask` $mask^)?
    attr-dict-with-keyword (`->` type($results)^)?
  }];
  let extraClassDeclaration = [{
    MutableOperandRange getDpsInitsMutable();
  }];
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
}

def YieldOp : Attn_Op<"yield", [
    Pure, Terminator, ParentOneOf<["AttentionOp", "TileMapOp"]>]> {
  let summary = "Gives the result of a score, mask or map region";
  let example = "attn.yield %product : f32";
  let arguments = (ins AnyType:$value);
  let assemblyFormat = "$value attr-dict `:` type($value)";
}

def LaunchOp : Attn_Op<"launch", [
    AttrSizedOperandSegments,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Launches a kernel";
  let example = "attn.launch @greet(%n) grid(%sms) : index";
  let description = [{
    The grid has one to three sides and counts clusters. A `dependent` kernel
    may start before the one launched just before it ends, and must run
    `attn.await_previous` before it touches that kernel's output.

    The function around it becomes the manifest's launch plan. It may hold
    integer `arith`, `memref.dim`, memref views, `scf.if` for guards and
    `cf.assert` for checks.
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, Variadic<AnyType>:$arguments,
                       Variadic<Index>:$grid, UnitAttr:$dependent);
  let assemblyFormat = [{
    (`dependent` $dependent^)? $kernel `(` $arguments `)` `grid` `(` $grid `)`
    attr-dict (`:` type($arguments)^)?
  }];
}

def SmCountOp : Attn_Op<"sm_count", [Pure]> {
  let summary = "The number of SMs of the device that runs the launch plan";
  let example = "%sms = attn.sm_count";
  let results = (outs Index:$result);
  let assemblyFormat = "attr-dict";
}

def WorkspaceOp : Attn_Op<"workspace"> {
  let summary = "Takes a row-major array from the caller's workspace";
  let example = "%partial = attn.workspace(%n) : memref<?x64xf32>";
  let description = [{
    Its contents are arbitrary. It takes no room unless the guards around it
    hold.
  }];
  let arguments = (ins Variadic<Index>:$dynamicSizes);
  let results = (outs Res<AnyMemRef, "", [MemAlloc]>:$result);
  let assemblyFormat = "`(` $dynamicSizes `)` attr-dict `:` type($result)";
  let hasVerifier = 1;
}
