"""Compiles FlashAttention-4's SM100 forward kernel, and records its launch, with no GPU."""

import ctypes
import json
import os
import re
import site
import sys
import types
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np

SM_COUNT = 2


def import_without_torch():
    """Both packages import PyTorch for their wrappers only; the kernel needs none of it."""
    packages = Path(os.environ["PYTHONPATH"])
    site.addsitedir(str(packages))
    os.environ.update(CUTE_DSL_ARCH="sm_100a", CUTE_DSL_KEEP="ptx", CUTE_DSL_DUMP_DIR="scratch")
    Path("scratch").mkdir(exist_ok=True)
    __import__("cutlass.cute")
    for name in ("flash_attn.cute", "quack"):
        sys.modules[name] = types.ModuleType(name)
        sys.modules[name].__path__ = [str(packages / name.replace(".", "/"))]
    sys.modules["torch"] = MagicMock(Tensor=type("Tensor", (), {}))
    sys.modules["torch._subclasses.fake_tensor"] = MagicMock()
    __import__("quack.dsl")
    # The persistent scheduler would ask the driver.
    hardware = sys.modules["cutlass.utils"].HardwareInfo
    hardware.__init__ = lambda *_: None
    hardware.get_device_multiprocessor_count = lambda _: SM_COUNT


class LaunchConfig(ctypes.Structure):
    _fields_ = (
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("shared", ctypes.c_size_t),
    )


def parameter_sizes(ptx):
    header = re.search(r"\.entry \w+\((.*?)\)", ptx, re.DOTALL)[1]
    declared = re.findall(r"\.[bfus](\d+) [^,\[]+(?:\[(\d+)\])?", header)
    return [int(bits) // 8 * int(count or 1) for bits, count in declared]


def record_launch(compiled, arguments):
    """Runs the compiled host function with a callback in place of the CUDA runtime."""
    from cutlass._mlir import execution_engine, ir

    launch = {"ptx": compiled.__ptx__.rstrip("\0")}

    @ctypes.CFUNCTYPE(
        ctypes.c_int, ctypes.POINTER(LaunchConfig), ctypes.c_void_p, ctypes.POINTER(ctypes.c_void_p)
    )
    def callback(config, _kernel, parameters):
        launch.update(grid=config[0].grid[:], block=config[0].block[:], shared=config[0].shared)
        launch["parameters"] = [
            ctypes.string_at(parameters[index], size).hex()
            for index, size in enumerate(parameter_sizes(launch["ptx"]))
        ]
        return 0

    text = str(compiled.ir_module)
    with compiled.ir_module.context:
        engine = execution_engine.ExecutionEngine(
            ir.Module.parse(text.replace("@_cu", "@_mlir_ciface__cu"))
        )
    # Only the launch is reached; the other names belong to the module's loader.
    for name in set(re.findall(r"@(_cu\w+)", text)):
        engine.register_runtime(name, callback)
    pointers, _owners = compiled.generate_execution_args(*arguments)
    pointers = [*pointers, ctypes.addressof(_status := ctypes.c_int())]
    engine.lookup(compiled.function_name)((ctypes.c_void_p * len(pointers))(*pointers))
    return launch


def compile_kernel(shape, options):
    import cutlass
    from cuda.bindings.driver import CUstream
    from cutlass import cute
    from flash_attn.cute.flash_fwd_sm100 import FlashAttentionForwardSm100

    arrays = [np.zeros(shape, np.float16) for _ in "qkvo"]
    tensors = [
        cute.runtime.from_dlpack(array, assumed_align=16).mark_layout_dynamic(leading_dim=3)
        for array in arrays
    ]
    arguments = (*tensors, None, cutlass.Float32(shape[-1] ** -0.5), *[None] * 10)
    arguments += (sys.modules["flash_attn.cute.utils"].AuxData(), *[None] * 8, CUstream(0))
    compiled = cute.compile(FlashAttentionForwardSm100(shape[-1], **options), *arguments)
    return record_launch(compiled, arguments) | {"addresses": [x.ctypes.data for x in arrays]}


if __name__ == "__main__":
    import_without_torch()
    kernels = [compile_kernel(**configuration) for configuration in json.load(sys.stdin)]
    Path(sys.argv[1]).write_text(json.dumps(kernels))
