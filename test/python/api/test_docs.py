"""The manual's examples run."""

import re
from pathlib import Path

import numpy as np


def test_the_python_page():
    page = Path(__file__).parents[3].joinpath("docs/python.md").read_text()
    scope = {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, scope)
        assert np.isfinite(scope["out"]).all()
    assert scope["out"].shape == scope["q"].shape
