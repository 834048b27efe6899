# Written by python/generate_operands.py. Edit AttentionOperands.td instead.
"""The operands of `attn.attention`, in the op's order."""

from typing import NamedTuple


class Operand(NamedTuple):
    name: str
    # What this package calls it.
    argument: str
    # None for any float.
    dtype: str | None
    # The names of its dimensions when sequences are neither packed nor paged.
    shape: tuple[str, ...] = ()
    may_be_scalar: bool = False
    is_matrix: bool = False
    is_clause: bool = False


# fmt: off
OPERANDS = (
    Operand("query", "q", None, ("batch", "queries", "heads", "d"),
            is_matrix=True),
    Operand("key", "k", None, ("batch", "keys", "kv_heads", "d"),
            is_matrix=True),
    Operand("value", "v", None, ("batch", "keys", "kv_heads", "dv"),
            is_matrix=True),
    Operand("output", "out", None, ("batch", "queries", "heads", "dv"),
            is_matrix=True),
    Operand("lse", "lse", "float32", ("batch", "heads", "queries")),
    Operand("scale", "scale", "float32", (),
            may_be_scalar=True),
    Operand("cu_seqlens_q", "cu_seqlens_q", "int32", ("batch + 1",),
            is_clause=True),
    Operand("cu_seqlens_k", "cu_seqlens_k", "int32", ("batch + 1",),
            is_clause=True),
    Operand("seqlens_k", "seqlens_k", "int32", ("batch",),
            is_clause=True),
    Operand("page_table", "page_table", "int32", ("batch", "max_pages"),
            is_clause=True),
    Operand("window_left", "window_left", "int32", (),
            may_be_scalar=True, is_clause=True),
    Operand("window_right", "window_right", "int32", (),
            may_be_scalar=True, is_clause=True),
    Operand("softcap", "softcap", "float32", (),
            may_be_scalar=True, is_clause=True),
    Operand("sinks", "sinks", "float32", ("heads",),
            is_clause=True),
    Operand("q_descale", "descale[0]", "float32", ("batch", "kv_heads"),
            may_be_scalar=True, is_clause=True),
    Operand("k_descale", "descale[1]", "float32", ("batch", "kv_heads"),
            may_be_scalar=True, is_clause=True),
    Operand("v_descale", "descale[2]", "float32", ("batch", "kv_heads"),
            may_be_scalar=True, is_clause=True),
    Operand("num_splits", "num_splits", "int32", (),
            may_be_scalar=True, is_clause=True),
    Operand("max_seqlen_q", "max_seqlen_q", "int32", (),
            may_be_scalar=True, is_clause=True),
    Operand("max_seqlen_k", "max_seqlen_k", "int32", (),
            may_be_scalar=True, is_clause=True),
    Operand("dropout_p", "dropout_p", "float32", (),
            may_be_scalar=True, is_clause=True),
    Operand("dropout_seed", "dropout_seed", "int64", ("1",),
            is_clause=True),
    Operand("indices", "indices", "int32", ("batch", "queries", "lists", "topk"),
            is_clause=True),
    Operand("q_scales", "q_scales", None, ("batch", "queries", "heads", "q_runs"),
            is_matrix=True, is_clause=True),
    Operand("k_scales", "k_scales", None, ("batch", "keys", "kv_heads", "k_runs"),
            is_matrix=True, is_clause=True),
    Operand("v_scales", "v_scales", None, ("batch", "keys", "kv_heads", "v_runs"),
            is_matrix=True, is_clause=True),
    Operand("k_tail", "k_tail", None, ("batch", "keys", "kv_heads", "k_tail"),
            is_matrix=True, is_clause=True),
    Operand("v_tail", "v_tail", None, ("batch", "keys", "kv_heads", "v_tail"),
            is_matrix=True, is_clause=True),
)
