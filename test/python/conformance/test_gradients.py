"""The gradients of score regions, their arrays and dropout, through autograd."""

import numpy as np
import pytest

import attn_mlir

from . import inputs, judge
from .gradient_cases import CASES, FAR_ALIBI


@pytest.mark.full
@pytest.mark.parametrize(
    "name", ["dropout", "shared-table", "ragged-table", "wide-table", "listed-table-dropout"]
)
def test_case(name, where):
    pytest.importorskip("torch")
    from . import gradients

    gradients.check(CASES[name](), where)


@pytest.mark.full
@pytest.mark.parametrize("name", FAR_ALIBI)
def test_slopes_do_not_magnify_the_rounding_of_out(name, where):
    pytest.importorskip("torch")
    from . import gradients

    gradients.check(FAR_ALIBI[name](), where, uses_lse=False)


@pytest.mark.full
def test_gradients_over_some_of_the_keys_add_up(where):
    """As in a ring of GPUs, where `out` and `lse` are of all keys."""
    args = inputs.dense(
        40, 128, d=64, dtype=np.float16, score_mod=lambda s, b, h, i, j, t: s * t[h]
    )
    args |= dict(
        aux=(np.float32([0.5, 1.5]),), grad_out=inputs.normal(*args["q"].shape, dtype=np.float16)
    )
    args = judge.place(args, where)
    grad_out = args.pop("grad_out")
    out, lse = attn_mlir.attention(**args, return_lse=True)

    def over(keys):
        some = args | {name: args[name][:, keys] for name in "kv"}
        found = attn_mlir.attention_backward(**some, out=out, lse=lse, grad_out=grad_out)
        return judge.to_float64(found.aux[0])

    parts = over(slice(90)) + over(slice(90, None))
    np.testing.assert_allclose(parts, over(slice(None)), atol=0.1)
