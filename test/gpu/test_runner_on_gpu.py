"""Embedded kernels under mlir-runner, on a real GPU."""

import pytest

from conformance import cases
from integration import host, test_decompose

torch = pytest.importorskip("torch")
pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU"),
    pytest.mark.skipif(not host.PLUGIN.exists(), reason="the plugin is not built"),
]


@pytest.mark.parametrize(
    "name",
    ["core/fused-qkv", "core/strided-out", "wide/decode-mla-4-tokens", "variants/every-index"],
)
def test_case(name):
    major, minor = torch.cuda.get_device_capability()
    test_decompose.check(cases.build(name), f"attn-lower-to-runtime{{target=sm_{major}{minor}a}}")
