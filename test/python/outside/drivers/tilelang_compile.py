"""Compiles a one-tile TileLang GEMM, for which TileLang chooses tcgen05.mma.ws, with no GPU."""

import importlib.abc
import importlib.machinery
import json
import subprocess
import sys
from pathlib import Path
from unittest.mock import MagicMock


class AbsentTorch(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """TileLang imports PyTorch throughout, but lowering needs none of it."""

    def find_spec(self, name, path, target=None):
        if name.split(".")[0] == "torch":
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec):
        classes = {name: type(name, (), {}) for name in ("Tensor", "dtype", "device")}
        return MagicMock(__version__="2.11.0", __path__=[], **classes)

    def exec_module(self, module):
        pass


sys.modules["torch"] = None  # TVM's FFI layer copes with its absence, but not with a stand-in.
__import__("tvm_ffi")
del sys.modules["torch"]
sys.meta_path.insert(0, AbsentTorch())

import tilelang  # noqa: E402
import tilelang.language as T  # noqa: E402


def compile_kernel(m, n, k, dtype, b_k_major):
    b_shape = (n, k) if b_k_major else (k, n)

    @T.prim_func
    def gemm(a: T.Tensor((m, k), dtype), b: T.Tensor(b_shape, dtype), d: T.Tensor((m, n), "float")):
        with T.Kernel(1, threads=128):
            left, right = T.alloc_shared((m, k), dtype), T.alloc_shared(b_shape, dtype)
            total = T.alloc_tmem((m, n), "float")
            result = T.alloc_fragment((m, n), "float")
            done = T.alloc_barrier(1)
            T.copy(a, left)
            T.copy(b, right)
            T.tcgen05_gemm(left, right, total, transpose_B=b_k_major, clear_accum=True, mbar=done)
            T.mbarrier_wait_parity(done, 0)
            T.copy(total, result)
            T.copy(result, d)
            T.sync_threads()  # Without it one warp frees TMEM while the others read it.

    target = tilelang.tvm.target.Target({"kind": "cuda", "arch": "sm_100a"})
    with target:
        Path("gemm.cu").write_text(tilelang.lower(gemm, target=target).kernel_source)
    package = Path(tilelang.__file__).parent
    nvcc = [package.parent / "nvidia/cu13/bin/nvcc", "-std=c++20", "-w", "-DNDEBUG"]
    includes = [f"-I{package / 'src'}", f"-I{package / '3rdparty/cutlass/include'}"]
    subprocess.run([*nvcc, *includes, "-arch=sm_100a", "--ptx", "gemm.cu"], check=True)
    return Path("gemm.ptx").read_text()


if __name__ == "__main__":
    kernels = [compile_kernel(*configuration) for configuration in json.load(sys.stdin)]
    Path(sys.argv[1]).write_text(json.dumps(kernels))
