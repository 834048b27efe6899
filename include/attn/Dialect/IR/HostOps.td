//===- HostOps.td - Attention, and the ops of a launch plan ---------------===//

class Attn_AttentionOp<string mnemonic> : Attn_Op<mnemonic, [
    AttrSizedOperandSegments, AttentionOpInterface, DestinationStyleOpInterface,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>,
    RecursiveMemoryEffects]> {
  dag sharedArguments = !con(Attn_AttentionOperands.arguments,
      (ins UnitAttr:$causal, UnitAttr:$top_left, UnitAttr:$heads_first,
           UnitAttr:$value_in_key));
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let regions = (region MaxSizedRegion<1>:$score, MaxSizedRegion<1>:$mask);
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
}

def AttentionOp : Attn_AttentionOp<"attention"> {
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
    | `cu_seqlens_q`, `cu_seqlens_k` | `[batch + 1]`: where each packed sequence starts, and where the last one ends |
    | `seqlens_k` | `[batch]`: how many keys of each sequence are in use |
    | `page_table` | `[batch, max_pages]`; needs `seqlens_k` |
    | `sinks` | `[heads]`: one more logit in each row, with no value |
    | `q_descale`, `k_descale`, `v_descale` | A scalar or `[batch, kv_heads]`: stored values times this are the real ones |
    | `dropout_seed` | `[1]` of i64; goes with `dropout_p` |
    | `indices` | `[batch, queries, kv_heads or 1, topk]`, or packed like `query`: the only keys that each query may see. An entry that is negative or beyond the length is ignored |
    | `q_scales`, `k_scales`, `v_scales` | Like the fp8 matrix that they scale, but with `n` columns of f32 or e8m0. Each multiplies one `n`th of a row |
    | `k_tail`, `v_tail` | Like `key` and `value`: more columns for each row, such as MLA's rotary columns. They have no scales |

    `value` and `output` may have another `d` than `query` and `key`, and the
    columns of a tail count towards it. Head counts, head sizes, the page size
    and the columns of scales are static. Everything else may be dynamic. A row
    that sees no key gives 0. Its `lse` is its sink, or minus infinity without
    `sinks`. The weights are rounded to the type of `query` before they multiply
    `value`. For an fp8 query they are f16, or bf16 if the op has scales or
    tails.

    The diagonal joins the last query to the last key, or with `top_left` the
    first to the first. `causal` hides keys to its right; `window_left` and
    `window_right` hide keys further than that from it. For no bound, leave the
    window out or pass 2^31 - 1. `softcap` turns a scaled score `s` into
    `softcap * tanh(s / softcap)`, and a `softcap` of 0 means no cap.

    The `score` region then maps (score, batch, head, query, key) to a new
    score, and the `mask` region says whether (batch, head, query, key) is
    visible. They hold `arith` and `math` ops, and may use scalars and load
    from arrays defined outside. Indices of such loads are clamped. In these
    regions, `index` has 64 bits.

    `dropout_p`, from 0 to 1, is the chance that a weight is set to 0. The
    others are divided by `1 - dropout_p`, and `lse` is unchanged. Which are
    dropped depends only on the seed and on (batch, head, query, key).

    `heads_first` swaps the head and sequence dimensions of `query`, `key`,
    `value`, `output`, the scales and the tails. `value_in_key` says that
    `value` is a view of the first columns of `key`, so that a kernel can load
    it once. `num_splits`, `max_seqlen_q` and `max_seqlen_k` are hints: they
    affect speed and rounding only, and 0 means unknown. With `batch_invariant`,
    the bits of a row depend only on its query and on the keys that it sees, at
    their positions: not on the batch, the other queries, the page size or the
    hints.

    The attribute `attn.ordinary_scale` promises that `scale` and `softcap` lie
    between 2^-63 and 2^63, and a launch checks it. The kernel then needs no
    code for other values, which makes short rows up to 3% faster.

    A launch is refused if dynamic sizes disagree, a window or a hint is
    negative, a float scalar is not finite, `softcap` is negative or subnormal,
    `value_in_key` is untrue, or an output overlaps itself or another operand.
    The batch and the numbers of queries and keys may each be at most 2^29.
    A launch does not read arrays that are on the GPU. The kernel clamps lengths
    and offsets into their tensors, and reads a page that does not exist as zeros.
  }];
  let arguments = sharedArguments;
  let assemblyFormat = !strconcat([{
    `ins` `(` $query `,` $key `,` $value `:`
              type($query) `,` type($key) `,` type($value) `)`
    `outs` `(` $output (`,` $lse^)? `:` type($output) (`,` type($lse)^)? `)`
    `scale` `(` $scale `)`
    oilist( }], Attn_AttentionOperands.clauses, [{ )
    (`score` $score^)? (`mask` $mask^)?
    attr-dict-with-keyword (`->` type($results)^)?
  }]);
  let extraClassDeclaration = Attn_AttentionOperands.declarations # [{
    static constexpr unsigned kFirstShared = 0;
    MutableOperandRange getDpsInitsMutable();
  }];
  let extraClassDefinition = Attn_AttentionOperands.definitions;
}

def AttentionBackwardOp : Attn_AttentionOp<"attention_backward"> {
  let summary = "Computes the gradients of `attn.attention`";
  let example = [{
    %gradients:3 = attn.attention_backward
        ins(%q, %k, %v : tensor<?x?x8x64xf16>, tensor<?x?x2x64xf16>, tensor<?x?x2x64xf16>)
        forward(%out, %lse : tensor<?x?x8x64xf16>, tensor<?x8x?xf32>)
        grads(%grad : tensor<?x?x8x64xf16>)
        outs(%dq, %dk, %dv : tensor<?x?x8x64xf16>, tensor<?x?x2x64xf16>, tensor<?x?x2x64xf16>)
        scale(%scale) attributes {causal}
        -> tensor<?x?x8x64xf16>, tensor<?x?x2x64xf16>, tensor<?x?x2x64xf16>
  }];
  let description = [{
    It takes the operands, regions and attributes of the `attn.attention` that
    it differentiates, and that op's two results as `forward`. `grads` are the
    gradients of those results; that of `lse` may be left out.

    `outs` receive the gradients of `query`, `key` and `value`, and `grad_sinks`
    that of `sinks`. The compiler differentiates the score region. `captured`
    lists the float arrays that it loads from and that need gradients, and
    `grad_captured` has an f32 array of the same shape for each. A load's
    gradient goes to its clamped index. On tensors, the op's results are `outs`,
    then `grad_sinks`, then `grad_captured`.

    Every element of a gradient is written. Rows beyond a length get 0, and
    what they hold reaches no gradient. `value` has a gradient of its own even
    with `value_in_key`. Every run gives the same bits.

    The op refuses `page_table`, descales, scales and tails. There is no kernel
    for the gradients of fp8 inputs.
  }];
  // Its own operands come first, so that the shared list can grow.
  let arguments = !con(Attn_GradientOperands.arguments,
                       (ins Variadic<Attn_Shaped>:$grad_captured,
                            Variadic<Attn_Shaped>:$captured),
                       sharedArguments);
  let assemblyFormat = !strconcat([{
    `ins` `(` $query `,` $key `,` $value `:`
              type($query) `,` type($key) `,` type($value) `)`
    `forward` `(` $output (`,` $lse^)? `:` type($output) (`,` type($lse)^)? `)`
    `grads` `(` $grad_output (`,` $grad_lse^)? `:`
                type($grad_output) (`,` type($grad_lse)^)? `)`
    `outs` `(` $grad_query `,` $grad_key `,` $grad_value `:`
               type($grad_query) `,` type($grad_key) `,` type($grad_value) `)`
    `scale` `(` $scale `)`
    oilist( }], Attn_AttentionOperands.clauses, " | ",
    Attn_GradientOperands.clauses, [{
      | `captured` `(` $captured `:` type($captured) `)`
      | `grad_captured` `(` $grad_captured `:` type($grad_captured) `)` )
    (`score` $score^)? (`mask` $mask^)?
    attr-dict-with-keyword (`->` type($results)^)?
  }]);
  let extraClassDeclaration = [{
    static constexpr unsigned kFirstShared = }] #
        !add(!size(Attn_GradientOperandList), 2) # [{;
    /// Those that `attn.attention` lacks, up to `grad_sinks`.
    static ArrayRef<OperandSpec> getGradientSpecs();
    MutableOperandRange getDpsInitsMutable();
  }];
  let extraClassDefinition = !strconcat([{
    ArrayRef<OperandSpec> $cppClass::getGradientSpecs() {
      static constexpr OperandSpec specs[] = {}],
          Attn_GradientOperands.specs, [{};
      return specs;
    }
  }]);
}

def YieldOp : Attn_Op<"yield", [
    Pure, Terminator,
    ParentOneOf<["AttentionOp", "AttentionBackwardOp", "TileMapOp"]>]> {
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
    The grid has one to three dimensions and counts clusters. A `dependent` kernel
    may start before the one launched just before it ends, and must run
    `attn.await_previous` in each role before that role touches the workspace or
    an argument that the plan writes.

    A memref that the kernel writes may overlap neither itself nor another of
    its memrefs, and each `index` and each size must fit in 32 signed bits. The
    launch is refused otherwise.

    The function around it becomes the manifest's launch plan. It may hold
    integer `arith`, `memref.dim`, memref views, `scf.if` for guards, `cf.assert`
    for checks, and `scf.for` from 0 in steps of 1, whose counter only kernels take.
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
    Its contents are arbitrary. Inside an `scf.if`, it takes room only in the
    launches that take that branch.
  }];
  let arguments = (ins Variadic<Index>:$dynamicSizes);
  let results = (outs Res<AnyMemRef, "", [MemAlloc]>:$result);
  let assemblyFormat = "`(` $dynamicSizes `)` attr-dict `:` type($result)";
  let hasVerifier = 1;
}
