"""The PyTorch and Transformers suites, on a real GPU."""

import pytest

from api.test_torch import *  # noqa: F403
from api.test_transformers import *  # noqa: F403

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
