"""Regions as other compilers write them: a kernel agrees with the decomposition."""

import numpy as np
import pytest

from . import host

KERNEL = "attn-lower-to-runtime{target=sm_90a schedule=only=1 cubin=false}"
MATH = [
    "absf",
    "ceil",
    "cos",
    "exp",
    "exp2",
    "floor",
    "log",
    "log2",
    "round",
    "roundeven",
    "rsqrt",
    "sin",
    "sqrt",
    "tanh",
    "trunc",
]

FUNCTION = """
!x = tensor<1x40x2x64xf16>
func.func @main(%x: !x, %table: tensor<3xf16>, %single: tensor<f32>, %wide: i64, %step: index,
                %flag: i1, %double: f64, %bits: f32) -> !x {
  %half = arith.truncf %bits : f32 to f16
  %scale = arith.constant 0.125 : f32
  %new = tensor.empty() : !x
  %out = attn.attention ins(%x, %x, %x : !x, !x, !x) outs(%new : !x) scale(%scale) score {
  ^bb0(%s: f32, %batch: i32, %head: i32, %query: i32, %key: i32):
    %k = arith.index_cast %key : i32 to index
    BODY
    %sum = arith.addf %s, %bias : f32
    attn.yield %sum : f32
  } -> !x
  return %out : !x
}
"""


def compare(body):
    text = FUNCTION.replace("BODY", body)
    x = np.random.default_rng(0).standard_normal((1, 40, 2, 64)).astype(np.float16) / 2
    inputs = [x, np.float16([1, -2, 0.5]), np.array(0.75, np.float32), np.int64(-3), np.int64(5)]
    inputs += [np.True_, np.float64(1.5), np.float32(-0.25)]
    assert "remark: supported" in host.transform(text, "attn-report-support")[1]
    actual, expected = (
        host.evaluate(text, [step], inputs, x) for step in (KERNEL, "attn-decompose")
    )
    np.testing.assert_allclose(actual, expected, rtol=3e-3, atol=1e-3, equal_nan=False)


def test_every_kind_of_captured_value():
    compare("""
    %long = arith.extsi %key : i32 to i64
    %moved = arith.addi %long, %wide : i64
    %at = arith.index_cast %moved : i64 to index
    %clamped = tensor.extract %table[%at] : tensor<3xf16>
    %product = arith.mulf %clamped, %half : f16
    %a = arith.extf %product : f16 to f32
    %b = tensor.extract %single[] : tensor<f32>
    %c = arith.truncf %double : f64 to f32
    %early = arith.cmpi ult, %k, %step : index
    %both = arith.andi %early, %flag : i1
    %factor = arith.select %both, %b, %c : f32
    %bias = arith.mulf %a, %factor : f32""")


@pytest.mark.full
@pytest.mark.parametrize("function", MATH)
def test_what_the_query_accepts_compiles(function):
    compare(f"""
    %real = arith.sitofp %key : i32 to f32
    %step_size = arith.constant 0.046875 : f32
    %positive = math.fma %real, %step_size, %scale : f32
    %bias = math.{function} %positive : f32""")
