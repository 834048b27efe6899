"""PyTorch's methods and functions on traced values, in terms of the steps that a tape has.

torch.compile follows this code too, so it has no `~x`, and no number on the left of a comparison.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

Traced: TypeAlias = Any  # a `_tape.Traced`, which gets its methods from here
Method: TypeAlias = Callable[..., Traced]

_OPERATORS = {
    "abs": "|x|", "absolute": "|x|", "neg": "-x", "negative": "-x", "positive": "+x",
    "bitwise_not": "~x", "mul": "*", "multiply": "*", "true_divide": "/", "floor_divide": "//",
    "remainder": "%", "pow": "**", "lt": "<", "less": "<", "le": "<=", "less_equal": "<=",
    "gt": ">", "greater": ">", "ge": ">=", "greater_equal": ">=", "eq": "==", "ne": "!=",
    "not_equal": "!=", "bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^",
    "bitwise_left_shift": "<<", "bitwise_right_shift": ">>",
}  # fmt: skip
_FUNCTIONS = (
    "square", "sqrt", "exp", "exp2", "log", "log2", "sin", "cos", "tanh", "sigmoid", "floor",
    "ceil", "trunc", "clip", "astype", "minimum", "maximum", "logical_and", "logical_or",
    "logical_xor", "logical_not",
)  # fmt: skip
# The methods that are one step, and its name.
STEPS = {**_OPERATORS, **{name: name for name in _FUNCTIONS}, "clamp": "clip"}

_FLOAT32_MAX = 3.4028234663852886e38
_CASTS = {
    "bool": "bool", "byte": "uint8", "char": "int8", "short": "int16", "int": "int32",
    "long": "int64", "half": "float16", "bfloat16": "bfloat16", "float": "float32",
    "double": "float64",
}  # fmt: skip


def _select(condition: Traced, a: object, b: object) -> Traced:
    return condition.apply("where", (condition, a, b), {})


def _same(x: Traced) -> Traced:
    return x


def _detach(x: Traced) -> Traced:
    """A region cannot stop a gradient, so this step only marks one that should."""
    x.apply("detach", (0,), {})
    return x


def _cast(dtype: str) -> Method:
    return lambda x: x.astype(dtype)


def _is_device(value: object) -> bool:
    if isinstance(value, str):
        return value.startswith(("cpu", "cuda"))
    return type(value).__name__ == "device"


def _to(x: Traced, *targets: Any, dtype: Any = None, device: object = None) -> Traced:
    for target in (*targets, dtype):
        if target is not None and not _is_device(target):
            is_array = not isinstance(target, type) and getattr(target, "ndim", 0) > 0
            x = x.astype(target.dtype if is_array else target)
    return x


def _full_like(x: Traced, fill_value: object, dtype: Any = None, device: object = None) -> Traced:
    return x.apply("astype", (fill_value, x.dtype if dtype is None else dtype), {})


def _new_full(x: Traced, size: Any, fill_value: object, **options: Any) -> Traced:
    if size not in ((), [], 1, (1,), [1]):
        raise TypeError(f"a new tensor must have one element, not the shape {size}")
    return _full_like(x, fill_value, **options)


def _truncated_remainder(x: Traced, other: Any) -> Traced:
    rest = x % other
    return _select((rest != 0) & ((x < 0) != (rest < 0)), rest - other, rest)


def _divide(x: Traced, other: Any, rounding_mode: str | None = None) -> Traced:
    if rounding_mode is None:
        return x / other
    if rounding_mode == "floor":
        return x // other
    if rounding_mode == "trunc":
        floor = x // other
        return _select((floor < 0) & (x % other != 0), floor + 1, floor)
    raise TypeError(f"there is no rounding mode '{rounding_mode}'")


def _reduction(name: str) -> Method:
    def method(x: Traced, dim: int | None = None, keepdim: bool = False) -> Traced:
        if dim not in (None, 0, -1):
            raise IndexError(f"a row has no dimension {dim}")
        return x.apply(name, (x,), {})

    return method


def _extreme(of_two: str, of_row: str) -> Method:
    def method(x: Traced, other: object = None) -> Traced:
        if isinstance(other, int):
            raise TypeError(f"use '{of_row}' along a dimension, or 'clamp' with a number")
        return x.apply(of_row, (x,), {}) if other is None else x.apply(of_two, (x, other), {})

    return method


def _log1p(x: Traced) -> Traced:
    return _select(x.abs() < 2**-26, x, (x.double() + 1).log())


def _softplus(x: Traced, beta: float = 1.0, threshold: float = 20.0) -> Traced:
    return _select(x * beta > threshold, x, ((x * beta).exp() + 1).log() / beta)


def _magnitude(x: Traced) -> Traced:
    """As `abs`, but with a slope of 1 at 0, for functions that are smooth there."""
    return _select(x < 0, x * -1, x)


def _normal_distribution(x: Traced) -> Traced:
    # Formula 26.2.17 of Abramowitz and Stegun gives it to within 7.5e-8.
    t = (_magnitude(x) * 0.2316419 + 1).reciprocal()
    series = t * 1.330274429
    for coefficient in (-1.821255978, 1.781477937, -0.356563782, 0.319381530):
        series = (series + coefficient) * t
    tail = series * (x * x * -0.5).exp() * (2 * math.pi) ** -0.5
    return _select(x < 0, tail, 1 - tail)


def _gelu(x: Traced, approximate: str = "none") -> Traced:
    if approximate == "tanh":
        return x * 0.5 * (((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)).tanh() + 1)
    return x * _normal_distribution(x)


def _atan(x: Traced) -> Traced:
    # Their formula 4.4.49 gives it to within 2e-8, from -1 to 1.
    is_far = x.abs() > 1
    t = _select(is_far, x.reciprocal(), x)
    series = t * t * 0.0028662257
    for coefficient in (
        -0.0161657367, 0.0429096138, -0.0752896400, 0.1065626393, -0.1420889944, 0.1999355085,
        -0.3333314528,
    ):  # fmt: skip
        series = (series + coefficient) * t * t
    near = (series + 1) * t
    return _select(is_far, x.sign() * (math.pi / 2) - near, near)


def _atan2(y: Traced, other: Any) -> Traced:
    angle = _select((y == 0) & (y == other), 0.0, _atan(y / other))
    return angle + _select(y < 0, -math.pi, math.pi) * (y.new_zeros(()) > other)


def _asinh(x: Traced) -> Traced:
    return _select(x < 0, -1, 1) * (_magnitude(x) + (x * x + 1).sqrt()).log()


def _logaddexp(x: Traced, other: Any) -> Traced:
    top = x.maximum(other)
    return _select(top.isinf(), top, top + ((x - top).exp() + ((top - other) * -1).exp()).log())


def _nan_to_num(x: Traced, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Traced:
    x = _select(x == math.inf, _FLOAT32_MAX if posinf is None else posinf, x)
    x = _select(x == -math.inf, -_FLOAT32_MAX if neginf is None else neginf, x)
    return _select(x.isnan(), nan, x)


def _norm(x: Traced, p: Any = None, dim: Any = None, keepdim: bool = False, **named: Any) -> Traced:
    if any(named[key] is not None for key in named if key != "ord"):
        raise TypeError("a norm takes only its order and dimension")
    order = named.get("ord", p)
    if order is None or order == "fro":
        order = 2
    if order == math.inf:
        return x.abs().amax(dim)
    if not order > 0:
        raise TypeError(f"a norm's order must be positive, not {order}")
    return (x.abs() ** order).sum(dim) ** (1 / order)


def _bucketize(
    x: Traced, boundaries: Any, out_int32: bool = False, right: bool = False, side: Any = None
) -> Traced:
    return (x >= boundaries if right or side == "right" else x > boundaries).sum()


def _as_scalar(x: Traced, *shape: Any) -> Traced:
    if x.ndim or any(size not in ((), [], 1, -1, (1,), (-1,)) for size in shape):
        raise TypeError("only a single number can be reshaped")
    return x


def _embedding(
    x: Traced, weight: Any, *ignored: Any, max_norm: Any = None, **others: Any
) -> Traced:
    if max_norm is not None or (len(ignored) > 1 and ignored[1] is not None):
        raise TypeError("an embedding with 'max_norm' changes its weights")
    return x.adopt(weight)[x]


def _activation(function: Method) -> Method:
    def method(x: Traced, *args: Any, inplace: bool = False, **kwargs: Any) -> Traced:
        if inplace:
            raise TypeError("a traced value cannot be changed in place")
        return function(x, *args, **kwargs)

    return method


COMPOSITES: dict[str, Method] = {
    **{name: _cast(dtype) for name, dtype in _CASTS.items()},
    "contiguous": _same,
    "detach": _detach,
    "clone": lambda x: x if x.ndim else x.astype(x),
    **dict.fromkeys(["to", "type", "type_as"], _to),
    "full_like": _full_like,
    "zeros_like": lambda x, **options: _full_like(x, 0, **options),
    "ones_like": lambda x, **options: _full_like(x, 1, **options),
    "new_tensor": _full_like,
    "new_full": _new_full,
    "new_zeros": lambda x, size, **options: _new_full(x, size, 0, **options),
    "new_ones": lambda x, size, **options: _new_full(x, size, 1, **options),
    "add": lambda x, other, alpha=1: x + (other if alpha == 1 else other * alpha),
    "sub": lambda x, other, alpha=1: x - (other if alpha == 1 else other * alpha),
    "subtract": lambda x, other, alpha=1: x.sub(other, alpha),
    "rsub": lambda x, other: x.apply("-", (other, x), {}),
    **dict.fromkeys(["div", "divide"], _divide),
    "fmod": _truncated_remainder,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / x.sqrt(),
    "log1p": _log1p,
    # Rounding to float32 makes it whole at the powers of ten.
    "log10": lambda x: (x.double().log() / math.log(10)).float(),
    "expm1": lambda x: _select(x.abs() < 2**-26, x, x.double().exp() - 1),
    "logaddexp": _logaddexp,
    "logit": lambda x: (x / (1 - x)).log(),
    "xlogy": lambda x, other: _select(x == 0, 0.0, x * x.adopt(other).log()),
    "erf": lambda x: _normal_distribution(x * math.sqrt(2)) * 2 - 1,
    "erfc": lambda x: _normal_distribution(x * -math.sqrt(2)) * 2,
    "tan": lambda x: x.sin() / x.cos(),
    **dict.fromkeys(["atan", "arctan"], _atan),
    **dict.fromkeys(["atan2", "arctan2"], _atan2),
    **dict.fromkeys(["asin", "arcsin"], lambda x: _atan(x / (1 - x * x).sqrt())),
    **dict.fromkeys(["acos", "arccos"], lambda x: _atan(((1 - x) / (x + 1)).sqrt()) * 2),
    "sinh": lambda x: (x.exp() - (x * -1).exp()) / 2,
    "cosh": lambda x: (x.exp() + (x * -1).exp()) / 2,
    "asinh": _asinh,
    "acosh": lambda x: (x + (x * x - 1).sqrt()).log(),
    "atanh": lambda x: ((x + 1) / (1 - x)).log() / 2,
    "hypot": lambda x, other: (x * x + other * other).sqrt(),
    "deg2rad": lambda x: x * (math.pi / 180),
    "lerp": lambda x, end, weight: x - (x - end) * weight,
    "addcmul": lambda x, tensor1, tensor2, value=1: x + x.adopt(tensor1) * tensor2 * value,
    "addcdiv": lambda x, tensor1, tensor2, value=1: x + x.adopt(tensor1) / tensor2 * value,
    "float_power": lambda x, exponent: x.double() ** exponent,
    "frac": lambda x: x - x.trunc(),
    "nan_to_num": _nan_to_num,
    "fmax": lambda x, other: _select(x.isnan() | (x < other), other, x),
    "fmin": lambda x, other: _select(x.isnan() | (x > other), other, x),
    "heaviside": lambda x, values: _select(x == 0, values, (x > 0).astype(x)),
    "round": lambda x: x.apply("rint", (x,), {}).astype(x),
    **dict.fromkeys(["sign", "sgn"], lambda x: ((x > 0).int() - (x < 0).int()).astype(x)),
    "isnan": lambda x: x != x,
    "isinf": lambda x: x.abs() == math.inf,
    "isposinf": lambda x: x == math.inf,
    "isneginf": lambda x: x == -math.inf,
    "isfinite": lambda x: x.abs() < math.inf,
    "where": lambda x, condition, other: x.apply("where", (condition, x, other), {}),
    "masked_fill": lambda x, mask, value: x.apply("where", (mask, value, x), {}),
    "clamp_min": lambda x, min: x.clamp(min=min),
    "clamp_max": lambda x, max: x.clamp(max=max),
    "min": _extreme("minimum", "amin"),
    "max": _extreme("maximum", "amax"),
    **{name: _reduction(name) for name in ("sum", "prod", "any", "all", "amin", "amax")},
    **dict.fromkeys(["dot", "inner"], lambda x, tensor: x.apply("dot", (x, tensor), {})),
    **dict.fromkeys(["norm", "linalg_norm", "linalg_vector_norm"], _norm),
    "mean": lambda x, dim=None, keepdim=False: x.sum(dim) / x.logical_or(True).sum(),
    "count_nonzero": lambda x, dim=None: (x != 0).sum(dim),
    "isin": lambda x, test_elements: (x == test_elements).any(),
    "bucketize": _bucketize,
    "searchsorted": lambda row, input, **options: _bucketize(row.adopt(input), row, **options),
    "embedding": _embedding,
    **dict.fromkeys(["view", "reshape", "flatten"], _as_scalar),
    "squeeze": lambda x, dim=None: _as_scalar(x),
    "expand_as": lambda x, other: _as_scalar(x),
    "unsqueeze": lambda x, dim: x.apply("unsqueeze", (x,), {}),
    "relu": _activation(lambda x: x.clamp(min=0)),
    "leaky_relu": _activation(lambda x, negative_slope=0.01: _select(x > 0, x, x * negative_slope)),
    "elu": _activation(lambda x, alpha=1.0: _select(x > 0, x, (x.exp() - 1) * alpha)),
    "silu": _activation(lambda x: x * x.sigmoid()),
    "relu6": _activation(lambda x: x.clamp(0, 6)),
    "hardtanh": _activation(lambda x, min_val=-1.0, max_val=1.0: x.clamp(min_val, max_val)),
    "selu": _activation(lambda x: x.elu(1.6732632423543772) * 1.0507009873554805),
    "mish": _activation(lambda x: x * _softplus(x).tanh()),
    "softsign": lambda x: x / (x.abs() + 1),
    "gelu": _gelu,
    "softplus": _softplus,
    "log_sigmoid": lambda x: _softplus(x * -1) * -1,
}
