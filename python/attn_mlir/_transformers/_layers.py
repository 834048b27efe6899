"""What a model's layers expect of attention, as far as their classes show it."""

import ast
import functools
import inspect
import sys
import textwrap
import warnings
from typing import Any

import torch
from transformers import AttentionInterface, PreTrainedModel
from transformers.utils import output_capturing

from .._errors import UnsupportedError

# Layers pass these to FlashAttention, which takes no mask. The mask says the same.
_IN_THE_MASK = ("sliding_window", "position_ids", "cu_seq_lens_q", "cu_seq_lens_k")


def is_causal_without_mask(module: object, is_causal: bool | None) -> bool:
    """Transformers' own layers never are, whatever they say. Others are taken at their word."""
    claimed = getattr(module, "is_causal", False) if is_causal is None else is_causal
    return bool(claimed) and not _describe_layer(type(module))[0]


def check_extras(module: object, extras: dict[str, Any]) -> None:
    """Refuses what would change the result. Models also pass down much that is not for us."""
    # Not every model passes the flag down. torch.compile cannot read the list of what is recorded.
    recorded = None if torch.compiler.is_compiling() else output_capturing._active_collector.get()
    if extras.get("output_attentions") or any("attentions" in name for name in recorded or ()):
        raise UnsupportedError(
            "attn_mlir never stores attention weights; 'output_attentions' needs eager attention"
        )
    _, eager_takes, layer_passes = _describe_layer(type(module))
    for name, value in extras.items():
        if value is None or value is False or name in _IN_THE_MASK:
            continue
        if name in eager_takes or (name in layer_passes and isinstance(value, torch.Tensor)):
            raise UnsupportedError(
                f"attn_mlir has no attention with '{name}', which {type(module).__name__} passes"
            )


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _describe_layer(layer: type) -> tuple[bool, tuple[str, ...], tuple[str, ...]]:
    return _inspect_layer(layer)


@functools.cache
def _inspect_layer(layer: type) -> tuple[bool, tuple[str, ...], tuple[str, ...]]:
    """Whether a class of layer comes from Transformers, the parameters of its eager attention,
    and the keywords that it spells out when it calls an attention function.
    """
    is_builtin = any(base.__module__.startswith("transformers.") for base in layer.__mro__)
    eager_takes, layer_passes = ["head_mask"], []
    for names in _namespaces(layer):
        for name, value in names.items():
            if "eager_attention" in name and inspect.isfunction(value):
                eager_takes += inspect.signature(value).parameters
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(layer.forward)))  # type: ignore[attr-defined]
    except (AttributeError, OSError, SyntaxError, TypeError):  # There is no source to read.
        tree = ast.parse("")
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            keywords = [keyword.arg for keyword in node.keywords if keyword.arg]
            if "scaling" in keywords or "dropout" in keywords:
                layer_passes += keywords
    return is_builtin, tuple(eager_takes), tuple(layer_passes)


def _namespaces(kind: type) -> list[dict[str, Any]]:
    """The globals of the files that define a class and its bases, apart from the common bases."""
    files = dict.fromkeys(b.__module__ for b in kind.__mro__ if b not in PreTrainedModel.__mro__)
    return [vars(sys.modules[file]) for file in files if file in sys.modules]


def keep_own_attention(model: Any, implementation: str) -> None:
    """Lets layers that never call an attention function run their eager code, and says so."""
    values = [value for names in _namespaces(model) for value in names.values()]
    # Some models look up a class of layer by the implementation's name.
    tables = [x for x in values if type(x) is dict and isinstance(x.get("eager"), type)]
    for table in tables:
        table.setdefault(implementation, table["eager"])
    calls_us = any(isinstance(value, AttentionInterface) for value in values)
    if not calls_us and not model._can_set_attn_implementation():
        warnings.warn(
            f"{model.__name__} computes attention itself, so attn_mlir does not speed it up",
            stacklevel=2,
        )
