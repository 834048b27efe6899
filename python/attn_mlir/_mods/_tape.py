"""Records what `score_mod` and `mask_mod` do to their arguments, as a short text.

Recording runs on every call, since what a function reads from its closure may have changed. It
is plain enough for torch.compile to follow, and so to guard. Types are left to `_regions`.

Semicolons separate a tape's steps, each an operator or a function's name, and its operands. An
operand is a literal, or `#n` for the nth value: the score and the indices come first, then each
step's result. The step `aux n` gives an entry of `aux`, to which captured tensors are added.
"""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from .. import _arrays
from .._arrays import Array
from ._tensor_methods import COMPOSITES, STEPS

# Arithmetic on a row of an array is written out for each element.
_LONGEST_ROW = 256

_TORCH_ALIASES = {
    **{f"__i{name}__": f"__{name}__" for name in ("and", "or", "xor", "lshift", "rshift")},
    "matmul": "dot",
    "special_expit": "sigmoid",
    **{f"special_{name}": name for name in ("erf", "erfc", "exp2", "expm1", "log1p", "logit")},
    "__rdiv__": "__rtruediv__",
    # How FlexAttention's examples ask for the GPU's approximate tanh, which a score gets anyway.
    "approx.tanh": "tanh",
}


class Tape:
    def __init__(self, aux: list[Any], query: Array) -> None:
        # The step that gave each value, which is empty for the score and the indices.
        self.steps: list[str] = []
        self.aux = aux
        self.query = query

    def read(self, position: int) -> Traced:
        value = self.aux[position]
        if _arrays.is_array(value):
            value = _arrays.with_attributes(value)
            return Traced(self, f"aux {position}", value.ndim, value)
        scalar = Traced(self, f"aux {position}")
        # PyTorch's dispatcher would drop a NumPy scalar's dtype.
        if isinstance(value, np.generic):
            return scalar.apply("astype", (scalar, value.dtype), {})
        return scalar

    def capture(self, tensor: Array) -> Traced:
        for position, known in enumerate(self.aux):
            if _arrays.is_tensor(known) and known is tensor:
                return self.read(position)
        if _arrays.is_tensor(self.query) and tensor.device != self.query.device:
            if tensor.ndim or tensor.device.type != "cpu":
                raise TypeError(f"it uses a tensor on {tensor.device}, not on {self.query.device}")
            tensor = tensor.to(self.query.device)
        self.aux.append(tensor)
        return self.read(len(self.aux) - 1)


def _refuse(use: str, advice: str) -> Callable[..., NoReturn]:
    def method(*args: object, **kwargs: object) -> NoReturn:
        raise TypeError(f"a traced value has no {use}: {advice}")

    return method


def _method(name: str) -> Callable[..., Any]:
    def method(self: Traced, *others: object, **named: object) -> Any:
        return self.apply(name, (self, *others), named)

    return method


def _in_place(function: Callable[..., Traced]) -> Callable[..., Traced]:
    def method(self: Traced, *others: object, **named: object) -> Traced:
        if self._array is not None:
            raise TypeError("an array cannot be changed in place")
        result = function(self, *others, **named)
        self._step, self._name = result._step, result._name
        return self

    return method


def _binary(name: str, reflected: bool = False) -> Callable[..., Any]:
    def method(self: Traced, other: object) -> Any:
        return self.apply(name, (other, self) if reflected else (self, other), {})

    return method


class Traced:
    """A scalar, or with a positive `rank` an array of `aux`."""

    def __init__(self, tape: Tape, step: str = "", rank: int = 0, array: Any = None) -> None:
        self._array = array
        self._tape = tape
        self._step = len(tape.steps)
        self._name = f"#{self._step}"
        self._rank = rank
        tape.steps.append(step)

    def apply(self, name: str, args: Sequence[object], kwargs: dict[str, object]) -> Traced:
        step, tape = name, self._tape
        for value in args:
            step += " " + _spell(value, tape)
        for key in kwargs:
            step += f" {key}={_spell(kwargs[key], tape)}"
        return Traced(tape, step)

    def adopt(self, value: Any) -> Traced:
        """A tensor or a number, as a value of this one's tape."""
        if _arrays.is_tensor(value):
            return self._tape.capture(value)
        return value if isinstance(value, Traced) else self.apply("literal", (value,), {})

    __add__, __radd__ = _binary("+"), _binary("+", True)
    __sub__, __rsub__ = _binary("-"), _binary("-", True)
    __mul__, __rmul__ = _binary("*"), _binary("*", True)
    __truediv__, __rtruediv__ = _binary("/"), _binary("/", True)
    __floordiv__, __rfloordiv__ = _binary("//"), _binary("//", True)
    __mod__, __rmod__ = _binary("%"), _binary("%", True)
    __pow__, __rpow__ = _binary("**"), _binary("**", True)
    __lshift__, __rlshift__ = _binary("<<"), _binary("<<", True)
    __rshift__, __rrshift__ = _binary(">>"), _binary(">>", True)
    __and__ = __rand__ = _binary("&")
    __or__ = __ror__ = _binary("|")
    __xor__ = __rxor__ = _binary("^")
    __lt__, __le__ = _binary("<"), _binary("<=")
    __gt__, __ge__ = _binary(">"), _binary(">=")
    __eq__, __ne__ = _binary("=="), _binary("!=")
    __neg__, __pos__ = _method("-x"), _method("+x")
    __abs__, __invert__ = _method("|x|"), _method("~x")
    __matmul__ = _binary("dot")

    __bool__ = _refuse("truth value", "use &, |, ~, where, minimum and maximum")
    __float__ = __int__ = _refuse("Python number", "use NumPy's or PyTorch's functions on it")
    __index__ = __array__ = _refuse("concrete value", "pass a NumPy array in 'aux' to index it")

    def __getitem__(self, index: object) -> Traced:
        indices = index if isinstance(index, tuple) else (index,)
        while indices and (indices[-1] is ... or _is_full_slice(indices[-1])):
            indices = indices[:-1]
        if indices and indices[0] is ... and len(indices) == self._rank + 1:
            indices = indices[1:]
        if self._array is None and len(indices) == 1:  # It may be a computed row.
            return self.apply("element", (self, indices[0]), {})
        if len(indices) > self._rank:
            raise IndexError(f"{len(indices)} indices for a value with {self._rank} dimensions")
        step = " ".join(["getitem", self._name, *[_spell(x, self._tape) for x in indices]])
        return Traced(self._tape, step, self._rank - len(indices), self._array)

    @property
    def shape(self) -> tuple[Any, ...]:
        # The kernel gets a stand-in for an empty array, with other sizes.
        if self._rank and 0 in self._array.shape:
            return tuple(self._array.shape)[-self._rank :]
        return tuple([Traced(self._tape, f"size {self._name} {dim}") for dim in range(self._rank)])

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    @property
    def ndim(self) -> int:
        return self._rank

    @property
    def device(self) -> Any:
        return getattr(self._tape.query, "device", "cpu")

    @property
    def dtype(self) -> Any:
        """That of a computed value is not known yet, so the value itself stands for it."""
        if self._array is not None:
            return self._array.dtype
        steps = self._tape.steps
        if steps[self._step]:
            return self
        is_score = self._step == 0 and len(steps) > 4 and not steps[4]
        name = "float32" if is_score else "int64"
        is_torch = _arrays.is_tensor(self._tape.query)
        return getattr(sys.modules["torch"], name) if is_torch else np.dtype(name)

    __iter__ = _refuse("elements to iterate over", "index it")

    def __array_ufunc__(self, ufunc: Any, method: str, *args: object, **kwargs: object) -> Traced:
        return self.apply(ufunc.__name__ if method == "__call__" else method, args, kwargs)

    def __array_function__(self, function: Any, types: object, args: Any, kwargs: Any) -> Traced:
        return self.apply(function.__name__, args, kwargs)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        return call_torch(torch_name(function), args, kwargs or {})


for _name, _function in ({name: _method(STEPS[name]) for name in STEPS} | COMPOSITES).items():
    setattr(Traced, _name, _function)
    setattr(Traced, f"{_name}_", _in_place(_function))


def _is_full_slice(index: object) -> bool:
    return isinstance(index, slice) and index.start is index.stop is index.step is None


def _find_traced(values: Sequence[object]) -> Traced:
    for value in values:
        for part in value if isinstance(value, (tuple, list)) else (value,):
            if isinstance(part, Traced):
                return part
    raise TypeError("a traced value cannot be the bound of a slice")


def call_torch(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    traced = _find_traced((*args, *kwargs.values()))
    if name in STEPS or name == "torch.where":
        return traced.apply(STEPS.get(name, "where"), args, kwargs)
    if not args or not hasattr(Traced, name):
        raise TypeError(f"'{name}' is not among the supported functions")
    if name == "__getitem__" and _arrays.is_tensor(args[0]) and isinstance(args[1], tuple):
        args = _apply_slices(*args)
    return getattr(traced.adopt(args[0]), name)(*args[1:], **kwargs)


def _apply_slices(tensor: Array, index: tuple[Any, ...]) -> tuple[Array, tuple[Any, ...]]:
    """A view whose sliced dimensions come last, and the other indices, which pick from it."""
    parts: list[Any] = []
    for part in index:
        parts += [slice(None)] * (tensor.ndim + 1 - len(index)) if part is ... else [part]
    picked = [dim for dim, part in enumerate(parts) if not isinstance(part, slice)]
    if len(picked) == len(parts) or len(parts) > tensor.ndim:
        return tensor, tuple(parts)
    view = tensor[tuple([part if isinstance(part, slice) else slice(None) for part in parts])]
    order = picked + [dim for dim in range(tensor.ndim) if dim not in picked]
    return view.permute(order), tuple([parts[dim] for dim in picked])


def torch_name(function: Any) -> str:
    """A custom operator keeps its namespace, since it may mean anything."""
    torch = sys.modules["torch"]
    if function is torch.where:
        return "torch.where"  # It starts with the condition, and the method does not.
    name: str = function.__name__
    if isinstance(function, (torch._ops.OpOverload, torch._ops.OpOverloadPacket)):
        name = str(function).removeprefix("aten.").removesuffix(".default")
    return _TORCH_ALIASES.get(name, name)


def _spell(value: Any, tape: Tape) -> str:
    if isinstance(value, Traced):
        if not value._rank:
            return value._name
        length = operator.index(value._array.shape[-1])
        if value._rank > 1 or not 0 < length <= _LONGEST_ROW:
            raise TypeError(
                f"an array must be indexed down to one element, or a row of 1 to {_LONGEST_ROW}"
            )
        return Traced(tape, f"row {value._name} {length}")._name
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and value.ndim == 0):
        return f"{_spell(value.item(), tape)}:{_arrays.dtype_name(value.dtype)}"
    if value is None or isinstance(value, bool):
        return str(value)
    if isinstance(value, int):
        return str(operator.index(value))  # makes torch.compile guard a symbolic integer
    if isinstance(value, float):
        return value.hex()
    if _arrays.is_tensor(value):
        return _spell(tape.capture(value), tape)
    if isinstance(value, np.ndarray):
        raise TypeError("a NumPy array must be passed in 'aux'")
    if isinstance(value, type | np.dtype) or str(value).startswith("torch."):
        return ":" + _arrays.dtype_name(np.dtype(value) if isinstance(value, type) else value)
    if isinstance(value, str) and value.isidentifier():
        return ":" + value
    raise TypeError(f"expected a scalar, not {type(value).__name__}")


class Reference(NamedTuple):
    step: int


class Step(NamedTuple):
    name: str
    args: list[object]
    kwargs: dict[str, object]


def _parse_operand(text: str) -> object:
    """Undoes `_spell`. A dtype comes back as its name."""
    if text[0] == "#":
        return Reference(int(text[1:]))
    number, _, dtype = text.partition(":")
    if dtype:
        return np.dtype(dtype).type(_parse_operand(number)) if number else dtype
    if text.lstrip("-").isdecimal():
        return int(text)
    keywords = {"None": None, "True": True, "False": False}
    return keywords[text] if text in keywords else float.fromhex(text)


@functools.lru_cache(maxsize=256)
def parse(tape: str) -> list[Step]:
    steps = []
    for name, *operands in map(str.split, tape.split(";")):
        args = [_parse_operand(text) for text in operands if "=" not in text]
        pairs = (text.split("=") for text in operands if "=" in text)
        steps.append(Step(name, args, {key: _parse_operand(text) for key, text in pairs}))
    return steps


def record(
    name: str,
    function: Callable[..., object] | None,
    aux: Sequence[Any],
    extended: list[Any] | None = None,
    query: Array = None,
) -> str | None:
    """The tape of `function`, whose last step returns. `name` is "score_mod" or "mask_mod".

    `extended` starts with the entries of `aux`, and receives the tensors that `function` captures.
    """
    if function is None:
        return None
    if not callable(function):
        raise TypeError(f"'{name}' must be a function, not {type(function).__name__}")
    tape = Tape(list(aux) if extended is None else extended, query)
    arguments = [Traced(tape), Traced(tape), Traced(tape), Traced(tape)]
    if name == "score_mod":
        arguments.append(Traced(tape))
    start = len(arguments)
    for position in range(len(aux)):
        arguments.append(tape.read(position))
    torch = sys.modules.get("torch")
    try:
        if torch is not None and torch.compiler.is_dynamo_compiling():
            from . import _dynamo

            result = _dynamo.call(function, arguments)
        else:
            result = function(*arguments)
        last = "return " + _spell(result, tape)
    except Exception as error:
        raise TypeError(f"'{name}' cannot be traced: {error}") from error
    return ";".join([*tape.steps[start:], last])  # Inductor pastes it into a one-line comment.
