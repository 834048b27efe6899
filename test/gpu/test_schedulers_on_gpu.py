"""Block lists, tile tables and batch invariance, with the GPU's own arithmetic and SMs."""

import numpy as np
import pytest

from api.test_block_mask import test_the_lists_bind  # noqa: F401
from conformance import inputs, judge
from conformance.test_invariance import test_a_token_has_the_same_bits_in_every_step  # noqa: F401
from schedules.test_batches import short_batch, test_many_sequences  # noqa: F401
from schedules.test_bias_tiles import test_a_bias_with_other_features  # noqa: F401
from schedules.test_block_lists import (  # noqa: F401
    MASKS,
    SIDE,
    test_rough_lists_lose_no_score,
    test_rows_that_are_longer_than_a_list,
)

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.mark.parametrize("name", MASKS)
def test_more_tiles_than_a_section_holds(name):
    mask, table = MASKS[name]
    judge.check(inputs.dense(SIDE, SIDE, d=64, batch=50, mask_mod=mask, aux=(table,)), "cuda")


def test_a_mixed_step():
    rng = np.random.default_rng(0)
    queries = rng.choice([1, 4, 300], 40, p=[0.6, 0.2, 0.2])
    keys = queries + rng.integers(1000, size=40)
    judge.check(inputs.paged(list(queries), keys, 16, hq=8, hkv=2, causal=True), "cuda")


@pytest.mark.parametrize("options", [{}, dict(hq=8, hkv=2, causal=True), dict(d=40)], ids=len)
def test_waves_of_short_sequences(options):
    lengths = np.random.default_rng(0).lognormal(3.5, 1, 400).astype(int)
    judge.check(short_batch(lengths, **options), "cuda", repeat=True)
