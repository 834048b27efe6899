"""Times the hand-written GEMM examples for SM90 against cuBLAS, at 4096 cubed in bf16."""

import runpy
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

import attn_mlir

SIDE = 4096
EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


def teraflops(run: Callable[[], object], rounds: int = 7, calls: int = 20) -> float:
    """From the median round. The first rounds are the warm-up."""
    torch.cuda._sleep(2_000_000_000)  # each kernel starts from a rested GPU
    milliseconds = []
    for _ in range(rounds):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(calls):
            run()
        end.record()
        end.synchronize()
        milliseconds.append(start.elapsed_time(end) / calls)
    return 2 * SIDE**3 / statistics.median(milliseconds) / 1e9


def main() -> None:
    torch.manual_seed(0)
    a, b = torch.randn(2, SIDE, SIDE, dtype=torch.bfloat16, device="cuda")
    expected = torch.empty_like(a)
    peer = teraflops(partial(torch.matmul, a, b.T, out=expected))
    print(f"{torch.cuda.get_device_name()}\ncuBLAS: {peer:.0f} TFLOP/s")
    kernels = {
        name: attn_mlir.compile(EXAMPLES / name, "sm_90a")
        for name in ("gemm_staged.mlir", "gemm_sm90.mlir")
    }
    kernels["gemm.py"] = runpy.run_path(str(EXAMPLES / "gemm.py"))["matmul"]
    for name, kernel in kernels.items():
        c = torch.full_like(a, torch.nan)
        rate = teraflops(partial(kernel, a, b, c))
        torch.testing.assert_close(c, expected, rtol=2**-7, atol=2**-7)
        print(f"{name}: {rate:.0f} TFLOP/s, {rate / peer:.2f} of cuBLAS")


if __name__ == "__main__":
    main()
